//! The derivatives of a call on 16-bit floats: those of the wide call, rounded once. So no rule meets such a float.

use std::sync::Arc;

use super::narrow::{wide, wide_op};
use super::reformat::reformatted;
use crate::operand::trace_call;
use crate::plan::Call;
use crate::primitive::{Bound, Variant};
use crate::util::CollectCold;
use crate::value::Layout;
use crate::{Abstract, DType, DTypeExt, Operand, Result, Tensor};

/// The call that computes a narrow one.
pub(crate) struct WideCall(pub(crate) Arc<Call>);

impl WideCall {
    /// There is none for a primitive that takes the narrow dtype itself, whose rule does so too.
    pub(crate) fn of(call: &Call) -> Option<Self> {
        let halves = || call.inputs.iter().chain(&call.outputs).filter(|meta| meta.dtype.is_half());
        let is_widened = halves().next().is_some()
            && halves().all(|meta| meta.layout == Layout::Dense)
            && matches!(call.bound, Bound::Composition)
            && !call.declaration.is_internal()
            && call.op.primitive.variant(Variant::Half).is_none();
        is_widened.then_some(())?;
        let widened = |meta: &Abstract| Abstract { dtype: wide(meta.dtype), ..meta.clone() };
        let inputs: Vec<Abstract> = call.tensors().iter().map(widened).collect_cold();
        let found = Call::of(wide_op(call.op.as_ref()).ok()?.as_ref(), &inputs.iter().collect::<Vec<_>>()).ok()?;
        found.outputs.iter().cloned().eq(call.outputs.iter().map(widened)).then_some(Self(found))
    }

    pub(crate) fn widen(all: &[Tensor]) -> Result<Vec<Tensor>> {
        all.iter().map(|x| reformatted(x, wide(x.dtype()), false)).collect_cold()
    }

    pub(crate) fn narrow(x: &Tensor, dtype: DType) -> Result<Tensor> {
        reformatted(x, dtype, false)
    }

    /// The outputs for wide `inputs`. Those that were rounded are computed again, if the rule reads them and the call
    /// can be repeated: a slope such as `1 - out²` would lose most of its digits.
    pub(crate) fn outputs(&self, inputs: &[Tensor], stored: &[Tensor]) -> Result<Vec<Tensor>> {
        let Self(call) = self;
        if call.declaration.effects || call.outputs.iter().any(|meta| meta.layout == Layout::Residual) {
            return Self::widen(stored);
        }
        let again = trace_call(call.op.as_ref(), &inputs.iter().collect::<Vec<_>>(), None, None)?;
        Ok(stored
            .iter()
            .zip(again)
            .map(|(own, wide)| if own.dtype() == wide.dtype() { own.clone() } else { wide })
            .collect_cold())
    }
}
