//! Finds the call of a primitive on some abstracts, which is inferred only the first time.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHasher;
use smallvec::SmallVec;

use super::context::{CALLS, stamp};
use crate::plan::Call;
use crate::primitive::{Binding, Bound, OpRef};
use crate::rule::expander::compile_composition;
use crate::scope::Scope;
use crate::value::Array;
use crate::{Abstract, Result};

impl Call {
    /// The call of a primitive whose shapes do not depend on data.
    #[inline]
    pub(crate) fn of(op: OpRef<'_>, inputs: &[&Abstract]) -> Result<Arc<Self>> {
        Self::cached(op, inputs, None)
    }

    /// The call of any primitive on concrete inputs.
    #[inline]
    pub(crate) fn on(op: OpRef<'_>, data: &[&Array]) -> Result<Arc<Self>> {
        let inputs: SmallVec<[_; 6]> = data.iter().map(|array| array.meta()).collect();
        let reads_data = op.declaration().shape_depends_on_data;
        Self::cached(
            op,
            &inputs,
            reads_data.then(|| Self::bind(op, &inputs, data, Scope::current(), compile_composition)).transpose()?,
        )
    }

    /// The call that gave these outputs, for its rule. If its shapes depend on data, it cannot be run.
    pub(crate) fn with_outputs(op: OpRef<'_>, inputs: &[&Abstract], outputs: &[&Abstract]) -> Result<Arc<Self>> {
        if !op.declaration().shape_depends_on_data {
            return Self::of(op, inputs);
        }
        let [inputs, outputs] = [inputs, outputs].map(|metas| metas.iter().copied().cloned().collect());
        let unbound =
            Bound::Kernel(Box::new(|_| Err(crate::error!(General, "a call that was made only for its rule"))));
        Ok(Arc::new(Self::new(op, inputs, Binding::of(outputs, unbound), Scope::current())))
    }

    /// Looks a call up. One that is `bound` already is known by its outputs too.
    fn cached(op: OpRef<'_>, inputs: &[&Abstract], bound: Option<Self>) -> Result<Arc<Self>> {
        let mut state = FxHasher::with_seed(op.primitive.fingerprint() as usize);
        inputs
            .iter()
            .copied()
            .chain(bound.iter().flat_map(|call| &call.outputs))
            .for_each(|meta| meta.hash(&mut state));
        let hash = state.finish();
        let matches = |call: &Arc<Self>| {
            call.inputs.iter().eq(inputs.iter().copied())
                && call.op.groups.iter().eq(op.groups)
                && op.primitive.equals(&*call.op.primitive)
                && bound.as_ref().is_none_or(|bound| bound.outputs == call.outputs)
        };
        if let Some(call) = CALLS.read(|calls| calls.get(hash, matches)) {
            return Ok(call);
        }
        let stamp = stamp();
        let call =
            Arc::new(bound.map_or_else(|| Self::bind(op, inputs, &[], Scope::current(), compile_composition), Ok)?);
        if !call.holds_payload() {
            CALLS.write(|calls| calls.insert(hash, stamp, 1, call.clone()));
        }
        Ok(call)
    }
}
