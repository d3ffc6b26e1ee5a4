//! Runs the instructions of a program that compute, on a batch.

use std::sync::{Arc, Mutex};

use super::call::{Rules, batched_call, has_effects, refuse_effects};
use super::{Batched, Unbatchable, examples_of, stacked};
use crate::engine::eager::run_block;
use crate::engine::graph::{Datum, Routine};
use crate::ir::Site;
use crate::operand::context::stamp;
use crate::operand::{Cache, dispatch, trace};
use crate::plan::{Block, Call, Statement};
use crate::primitive::Mask;
use crate::rule::anomaly::checked_outputs;
use crate::rule::expander::trace_function;
use crate::util::{CollectCold, hash_of, lock};
use crate::value::Layout;
use crate::{Abstract, Operand, Result, Tensor, error};

/// What the machine needs to run one program on a batch.
pub(crate) struct Batcher {
    count: usize,
    fused: Mutex<Cache<Arc<Fused>>>,
}

/// A block for the whole batch.
struct Fused {
    block: Arc<Block>,
    inputs: Vec<Abstract>,
    shared_inputs: Mask,
    routine: Routine,
    shared_outputs: Mask,
}

/// The tensors of an instruction, none of which differs in kind between the examples.
fn operands(inputs: &[Datum]) -> Result<(Vec<Batched>, usize)> {
    let count = inputs.iter().find_map(Datum::stack).map_or(1, |stack| stack.count);
    Ok((inputs.iter().map(|input| input.batched(count)).collect_cold::<Result<_>>()?, count))
}

impl Batcher {
    pub(crate) fn new(count: usize) -> Self {
        Self { count, fused: Mutex::new(Cache::new(2048)) }
    }

    pub(crate) fn run(&self, block: &Arc<Block>, inputs: &[Datum]) -> Result<Vec<Datum>> {
        let (inputs, count) = operands(inputs)?;
        let is_plain = !trace::is_active() && inputs.iter().all(|input| input.tensor.live().plain().is_some());
        let outputs = if is_plain && inputs.iter().all(|input| input.is_shared) {
            block.statements.iter().try_for_each(|statement| refuse_effects(&statement.call))?;
            let outputs = run_block(block, &inputs.iter().map(|input| &input.tensor).collect_cold::<Vec<_>>(), false)?;
            return Ok(outputs.into_iter().flatten().map(Datum::Tensor).collect_cold());
        } else if is_plain && count == self.count {
            self.fused(block, &inputs)?.run(&inputs)?
        } else {
            // The parts of a batch that has diverged seldom have the same size twice.
            replay(block, &inputs, count, Rules::Kept)?
        };
        outputs.into_iter().map(Datum::of_batch).collect_cold()
    }

    fn fused(&self, block: &Arc<Block>, given: &[Batched]) -> Result<Arc<Fused>> {
        let inputs = given.iter().map(|input| input.tensor.meta()).collect_cold::<Result<Vec<_>>>()?;
        let shared_inputs: Mask = given.iter().map(|input| input.is_shared).collect_cold();
        let hash = hash_of((Arc::as_ptr(block), &shared_inputs));
        let fits = |fused: &Arc<Fused>| {
            Arc::ptr_eq(&fused.block, block) && fused.shared_inputs == shared_inputs && fused.inputs == inputs
        };
        if let Some(fused) = lock(&self.fused).get(hash, fits) {
            return Ok(fused);
        }
        let (stamp, mut shared_outputs) = (stamp(), Mask::new());
        let graph = trace_function("vmap", &inputs, &mut |parameters| {
            let input = |(tensor, given): (&Tensor, &Batched)| Batched { tensor: tensor.clone(), ..*given };
            let outputs =
                replay(block, &Vec::from_iter(parameters.iter().zip(given).map(input)), self.count, Rules::Dropped)?;
            shared_outputs = outputs.iter().map(|output| output.is_shared).collect_cold();
            Ok(outputs.into_iter().map(|output| output.tensor).collect_cold())
        });
        let fused =
            Arc::new(Fused { block: block.clone(), routine: graph?.compile()?, inputs, shared_inputs, shared_outputs });
        let _evicted = lock(&self.fused).insert(hash, stamp, 1, fused.clone());
        Ok(fused)
    }

    /// A call whose shapes are known only now.
    pub(crate) fn primitive(site: &Site, inputs: &[Datum]) -> Result<Vec<Datum>> {
        let ((inputs, count), op) = (operands(inputs)?, site.op.as_ref());
        if !op.declaration().shape_depends_on_data {
            let metas = inputs.iter().map(Batched::example).collect_cold::<Result<Vec<_>>>()?;
            let call = Call::of(op, &metas.iter().collect::<Vec<_>>())?;
            let outputs = batched_call(&call, &inputs, Rules::Kept, site.caller)?;
            let [given, made] = [&inputs, &outputs].map(|all| all.iter().map(|one| &one.tensor));
            checked_outputs(op, &given.collect_cold::<Vec<_>>(), made.cloned().collect_cold())?;
            return outputs.into_iter().map(Datum::of_batch).collect_cold();
        }
        let in_turn = |cause: &dyn std::fmt::Display| Unbatchable::because(cause).within(op.declaration().name, None);
        let has_residual = |input: &Batched| input.example().is_ok_and(|meta| meta.layout == Layout::Residual);
        if has_effects(op.declaration()) || inputs.iter().any(has_residual) {
            return Err(in_turn(&"its shapes depend on data"));
        }
        let one = |inputs: Vec<&Tensor>| checked_outputs(op, &inputs, dispatch(op, &inputs, None, site.caller)?);
        if inputs.iter().all(|input| input.is_shared) {
            return Ok(one(inputs.iter().map(|input| &input.tensor).collect_cold())?
                .into_iter()
                .map(Datum::Tensor)
                .collect_cold());
        }
        let examples = inputs.iter().map(examples_of).collect_cold::<Result<Vec<_>>>()?;
        let results = (0..count).map(|index| one(examples.iter().map(|input| &input[index]).collect_cold()));
        let results = results.collect_cold::<Result<Vec<_>>>()?;
        let output = |at: usize| {
            let all: Vec<Tensor> = results.iter().filter_map(|outputs| outputs.get(at).cloned()).collect_cold();
            let stack =
                stacked(&all).map_err(|cause| in_turn(&format_args!("its shape depends on batched data: {cause}")));
            Datum::of_batch(Batched::each(stack?, count))
        };
        (0..results.first().ok_or_else(|| in_turn(&"there is no example to find its shape by"))?.len())
            .map(output)
            .collect_cold()
    }
}

impl Fused {
    fn run(&self, inputs: &[Batched]) -> Result<Vec<Batched>> {
        let read: Vec<&Tensor> = self.routine.reads().iter().map(|&leaf| &inputs[leaf].tensor).collect_cold();
        let output = |(tensor, &is_shared): (Option<Tensor>, &bool)| {
            let tensor = tensor.ok_or_else(|| error!(General, "a result is missing"))?;
            Ok(Batched { tensor, count: inputs[0].count, is_shared })
        };
        self.routine.run(&read)?.into_iter().zip(&self.shared_outputs).map(output).collect_cold()
    }
}

/// [`replay`], for calls that may be differentiated.
pub(crate) fn replay_keeping_rules(block: &Block, inputs: &[Batched], count: usize) -> Result<Vec<Batched>> {
    replay(block, inputs, count, Rules::Kept)
}

/// Makes the calls of a block one by one, for `count` examples.
pub(super) fn replay(block: &Block, inputs: &[Batched], count: usize, rules: Rules) -> Result<Vec<Batched>> {
    let mut last_read = vec![0; block.register_count()];
    for (at, statement) in block.statements.iter().enumerate() {
        statement.inputs.iter().for_each(|&reg| last_read[reg as usize] = at);
    }
    block.outputs.iter().for_each(|&reg| last_read[reg as usize] = usize::MAX);
    let constants = block.constants.iter().map(|array| Batched::common(Tensor::from_concrete(array.clone()), count));
    let mut values: Vec<Option<Batched>> = inputs.iter().cloned().chain(constants).map(Some).collect_cold();
    for (at, Statement { call, inputs, origin, .. }) in block.statements.iter().enumerate() {
        let operands: Vec<Batched> = inputs.iter().filter_map(|&reg| values[reg as usize].clone()).collect_cold();
        inputs.iter().filter(|&&reg| last_read[reg as usize] == at).for_each(|&reg| values[reg as usize] = None);
        let outputs = batched_call(call, &operands, rules, origin.caller).map_err(|error| origin.blame(error))?;
        values.extend(outputs.into_iter().map(|output| Some(Batched { count, ..output })));
    }
    Ok(block.outputs.iter().filter_map(|&reg| values[reg as usize].clone()).collect_cold())
}
