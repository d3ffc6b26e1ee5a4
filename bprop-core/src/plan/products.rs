//! Turns a sum of thin products, such as the gradient of a weight that is used many times, into one deep product.

use std::sync::Arc;

use super::{Call, Emitter, Facts, Reg, Regs, Statement};
use crate::primitive::{Erased, OpRef};
use crate::util::CollectCold;
use crate::{Abstract, Result, error};

/// Other terms wait for the merged product, and would pile up if there were many.
const MOST_OTHER_TERMS: usize = 4;

/// The axis that a call sums over in each of its two inputs, if writing its result costs more than reading those.
pub(crate) fn thin_contraction(call: &Call) -> Option<[usize; 2]> {
    let (axes, [a, b], [out]) = (call.op.primitive.contracted()?.axes, &call.inputs[..], &call.outputs[..]) else {
        return None;
    };
    let axes = [a.shape.axis(axes[0]).ok()?, b.shape.axis(axes[1]).ok()?];
    (a.size() + b.size() < out.size()).then_some(axes)
}

/// The statements with merged products added. Those that they replace are left as dead code.
pub(super) fn merge_products(emitter: &mut Emitter, statements: Vec<Statement>, outputs: &[Reg]) -> Vec<Statement> {
    if !statements.iter().any(|statement| thin_contraction(&statement.call).is_some()) {
        return statements;
    }
    let mut uses = vec![0u32; emitter.register_count()];
    statements.iter().flat_map(|statement| &statement.inputs).chain(outputs).for_each(|&reg| uses[reg as usize] += 1);
    // The statement behind each value that is used once, and whether that use is as a term.
    let (mut makers, mut is_term) = (vec![None; uses.len()], vec![false; uses.len()]);
    for statement in &statements {
        statement
            .outputs()
            .filter(|&reg| uses[reg as usize] == 1)
            .for_each(|reg| makers[reg as usize] = Some(statement));
        statement
            .inputs
            .iter()
            .for_each(|&reg| is_term[reg as usize] = uses[reg as usize] == 1 && statement.call.is_plain_sum());
    }
    let mut merged = Vec::new();
    for statement in &statements {
        let is_whole_sum = statement.call.is_plain_sum() && !is_term[statement.first as usize];
        match is_whole_sum.then(|| merge(emitter, statement, &makers)).flatten() {
            Some(replacement) => merged.extend(replacement),
            None => merged.push(statement.clone()),
        }
    }
    merged
}

fn merge(emitter: &mut Emitter, sum: &Statement, makers: &[Option<&Statement>]) -> Option<Vec<Statement>> {
    let (mut products, mut others, mut pending) = (Vec::<&Statement>::new(), Vec::new(), sum.inputs.to_vec());
    while let Some(term) = pending.pop() {
        let is_alike = |maker: &Statement| products.first().is_none_or(|first| first.call.id == maker.call.id);
        match makers[term as usize] {
            Some(maker) if maker.call.is_plain_sum() => pending.extend(&maker.inputs),
            Some(maker) if is_alike(maker) && thin_contraction(&maker.call).is_some() => products.push(maker),
            _ => others.push(term),
        }
    }
    let first = products.first().filter(|_| products.len() > 1 && others.len() <= MOST_OTHER_TERMS)?;
    let (axes, mut made) = (thin_contraction(&first.call)?, Vec::new());
    let mut emit = |primitive: &dyn Erased, groups: &[u32], inputs: Regs| -> Result<Reg> {
        let metas: Vec<&Abstract> = inputs.iter().filter_map(|&reg| emitter.meta(reg)).collect_cold();
        let call: Arc<Call> =
            Arc::new(Call::bind(OpRef { primitive, groups }, &metas, &[], sum.call.scope.clone(), |_, _| {
                Err(error!(General, "no kernel"))
            })?);
        let result = emitter.unknown(Some(call.outputs[0].clone()));
        made.push(Statement { call, inputs, first: result, origin: first.origin });
        Ok(result)
    };
    let mut join = |side: usize| {
        let parts = products.iter().map(|product| product.inputs[side]).collect_cold();
        emit(&*(first.call.op.primitive.contracted()?.join)(axes[side] as i64), &[products.len() as u32], parts).ok()
    };
    let joined = Regs::from_slice(&[join(0)?, join(1)?]);
    let product = emit(&*first.call.op.primitive, &[1, 1], joined).ok()?;
    others
        .into_iter()
        .try_fold(product, |total, term| emit(&*sum.call.op.primitive, &[1, 1], Regs::from_slice(&[total, term])))
        .ok()?;
    // Wrong `contracted_axes` must not give the sum another shape.
    made.last_mut().filter(|last| last.call.outputs == sum.call.outputs)?.first = sum.first;
    Some(made)
}
