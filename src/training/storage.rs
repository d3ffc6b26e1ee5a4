//! Updates a parameter of 16-bit floats or complex numbers with a step that is written for `f32` and `f64`.

use std::sync::LazyLock;

use crate::v2::prelude::*;

/// Takes a weight, its gradient and its state, and gives the next weight and state.
type Update<'a, const N: usize> = &'a dyn Fn(&Tensor, &Tensor, &[Tensor; N]) -> Result<(Tensor, [Tensor; N])>;

/// The dtype of what an optimiser keeps for a parameter.
pub(super) fn state_of(dtype: DType) -> DType {
    if dtype.is_half() { DType::F32 } else { dtype }
}

/// Room for an `f32` copy of each 16-bit weight, in which steps that are too small for it add up.
pub(super) fn initial_masters(weights: &[&Tensor]) -> Vec<Tensor> {
    let halves = weights.iter().filter(|weight| weight.dtype().is_half());
    halves.map(|weight| Tensor::zeros(DType::F32, weight.shape())).collect()
}

type OfPair = dyn Fn(&[Tensor; 2]) -> Result<Tensor> + Send + Sync;

/// The master copy where a weight is still its rounding, and otherwise the weight: it is new, or the user changed it.
static CURRENT: LazyLock<Box<OfPair>> = LazyLock::new(|| {
    Box::new(jit(|[weight, master]: &[Tensor; 2]| {
        master.cast(weight.dtype()).equal(weight).select(master, weight.cast(DType::F32))
    }))
});

/// The two parts of a complex weight are two real ones.
pub(super) fn in_working_dtype<const N: usize>(
    update: Update<'_, N>,
    weight: &Tensor,
    gradient: &Tensor,
    state: &[Tensor; N],
    master: Option<&mut Tensor>,
) -> Result<(Tensor, [Tensor; N])> {
    if let Some(master) = master {
        let (wide, state) = update(&CURRENT(&[weight.clone(), master.clone()])?, &gradient.cast(DType::F32), state)?;
        *master = wide;
        return Ok((master.cast(weight.dtype()), state));
    } else if !weight.dtype().is_complex() {
        return update(weight, gradient, state);
    }
    let of = |part: fn(&Tensor) -> Tensor| update(&part(weight), &part(gradient), &state.each_ref().map(part));
    let (real, imag) = (of(Tensor::real)?, of(Tensor::imag)?);
    Ok((real.0.with_imag(imag.0), std::array::from_fn(|at| real.1[at].with_imag(&imag.1[at]))))
}
