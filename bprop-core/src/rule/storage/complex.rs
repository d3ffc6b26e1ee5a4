//! A linear or bilinear call on complex numbers as calls on their parts, and which rules may take complex numbers.

use super::Emit;
use crate::operand::Tensors;
use crate::ops::{ImagPartExt, MakeComplexExt, RealPartExt};
use crate::plan::Call;
use crate::primitive::OpRef;
use crate::rule::registry::OnComplex;
use crate::util::CollectCold;
use crate::{Abstract, BpropHandle, DType, DTypeExt, Result, Tensor, ensure};

/// The outputs, unless the primitive's `linear` leaves open what it does to complex numbers.
pub(super) fn by_parts(
    op: OpRef<'_>,
    inputs: &[Tensor],
    metas: &[Abstract],
    emit: Emit<'_>,
) -> Result<Option<Tensors>> {
    let complex: Vec<usize> = (0..metas.len()).filter(|&at| metas[at].dtype.is_complex()).collect_cold();
    let parts = |(x, meta): (&Tensor, &Abstract)| {
        if meta.dtype.is_complex() { [x.real(), x.imag()] } else { [x.clone(), x.clone()] }
    };
    // They are all taken before the first kernel, so that one pass does it.
    let split = || inputs.iter().zip(metas).map(parts).collect_cold::<Vec<_>>();
    let call = |inputs: &mut dyn Iterator<Item = &Tensor>| emit(op, &inputs.collect_cold::<Vec<_>>());
    let sets: Vec<_> = op.linear_sets().collect_cold();
    let (real, imag) = match &sets[..] {
        _ if sets.iter().any(|set| complex.iter().all(|at| set.contains(at))) => {
            let parts = split();
            (call(&mut parts.iter().map(|parts| &parts[0]))?, call(&mut parts.iter().map(|parts| &parts[1]))?)
        }
        // A product of two factors, plus the terms that are in both sets.
        [left, right] if complex.iter().all(|at| left.contains(at) || right.contains(at)) => {
            let parts = split();
            let zeros: Vec<Tensor> =
                metas.iter().map(|meta| Tensor::zeros(meta.dtype.part(), &meta.shape)).collect_cold();
            let product = |of_left: usize, of_right: usize| {
                call(&mut (0..inputs.len()).map(|at| match (left.contains(&at), right.contains(&at)) {
                    (true, true) if of_left == 1 => &zeros[at],
                    (true, false) => &parts[at][of_left],
                    _ => &parts[at][of_right],
                }))
            };
            let [straight, crossed] = [[product(0, 0)?, product(1, 1)?], [product(0, 1)?, product(1, 0)?]];
            let real = straight[0].iter().zip(&straight[1]).map(|(a, b)| a - b).collect_cold();
            (real, crossed[0].iter().zip(&crossed[1]).map(|(a, b)| a + b).collect_cold())
        }
        _ => return Ok(None),
    };
    let is_float = |part: &Tensor| part.known_dtype().is_none_or(DType::is_float);
    let join = |(real, imag): (&Tensor, &Tensor)| is_float(real).then(|| real.with_imag(imag).checked());
    real.iter().zip(&imag).map(join).collect_cold::<Option<Result<Tensors>>>().transpose()
}

pub(crate) fn is_complex_call(call: &Call) -> bool {
    call.inputs.iter().chain(&call.outputs).any(|meta| meta.dtype.is_complex())
}

/// Refuses a rule that was written for real numbers alone. Those of the engines only hand gradients on.
pub(crate) fn require_complex_rule(call: &Call, handle: &BpropHandle) -> Result<()> {
    ensure!(
        handle.on_complex() != OnComplex::Refuses || !is_complex_call(call) || call.declaration.is_internal(),
        Type,
        "it does not say that it takes complex numbers; mark it `holomorphic` if the primitive is, or else `complex` \
         once it has its conjugates"
    );
    Ok(())
}
