//! Has fused groups read through a kernel that only moves elements, so that its result is never stored.

use std::sync::Arc;

use smallvec::smallvec;

use crate::ensure;
use crate::plan::code::is_small;
use crate::plan::routes::{Router, Routes};
use crate::plan::schedule::domain;
use crate::plan::{Call, Emitter, Facts, Reg, Statement};
use crate::primitive::{Binding, Bound};
use crate::value::Array;

/// The elements that a stretch must have on average.
const SHORTEST: usize = 32;

pub(super) fn read_through_routes(emitter: &Emitter, statements: &mut [Statement], outputs: &[Reg]) {
    let (mut is_stored, mut router) = (vec![false; emitter.register_count()], Router::default());
    outputs.iter().for_each(|&reg| is_stored[reg as usize] = true);
    for statement in statements.iter_mut().rev() {
        if let (Bound::Kernel(_), [only]) = (&statement.call.bound, &statement.call.outputs[..])
            && !is_small(only)
            && !is_stored[statement.first as usize]
            && let Some(routes) = router.routes(emitter, statement, only.size() / SHORTEST)
        {
            statement.call = routed(&statement.call, routes);
        }
        let call = &statement.call;
        for (&reg, meta) in statement.inputs.iter().zip(&call.inputs) {
            is_stored[reg as usize] |= domain(call) != Some(&meta.shape);
        }
    }
}

fn routed(call: &Call, routes: Arc<Routes>) -> Arc<Call> {
    let (planned, meta) = (call.inputs.clone(), call.outputs[0].clone());
    let run = move |inputs: &[&Array]| {
        ensure!(
            inputs.iter().map(|input| input.meta()).eq(&planned),
            General,
            "the inputs differ from those that were planned for"
        );
        let sources = &mut routes.moved.iter().map(|&at| inputs[at]);
        // SAFETY: the routes were found for these abstracts.
        Ok(smallvec![unsafe { Array::routed(meta.clone(), routes.outputs[0].clone(), sources) }?])
    };
    let binding = Binding::new(call.outputs[0].clone(), Bound::View(Box::new(run), Vec::new())).labelled(call.label);
    Arc::new(Call::new(call.op.as_ref(), call.inputs.clone(), binding, call.scope.clone()))
}
