//! The operators of the default domain, a file for each family.

mod activation;
mod arithmetic;
mod attention;
mod control;
mod convolution;
mod creation;
mod index;
mod linear;
mod loss;
mod norm;
mod pooling;
mod recurrent;
mod reduce;
mod resize;
mod sampling;
mod sequence;
mod shape;
mod signal;
mod windows;

pub use attention::ATTEND;
pub use linear::DENSE;
pub use sequence::IDENTITY;

/// What the file of a family needs.
mod prelude {
    pub use bprop::prelude::*;
    pub use bprop_ops::*;

    pub use crate::call::{has_data, wide};
    pub(crate) use crate::{Call, operators};

    /// The shape, or the error of a tensor that has failed or whose shape is not known.
    pub fn shape_of(x: &Tensor) -> Result<Shape> {
        Ok(x.meta()?.shape().clone())
    }

    pub fn extents<const N: usize>(x: &Tensor) -> Result<[usize; N]> {
        let meta = x.meta()?;
        meta.shape()[..].try_into().map_err(|_| error!(Value, "expected {N} axes, found {meta}"))
    }

    /// The batch, the channels and the other extents.
    pub fn images(x: &Tensor) -> Result<(usize, usize, Shape)> {
        match &shape_of(x)?[..] {
            [batch, channels, space @ ..] => Ok((*batch, *channels, space.into())),
            shape => Err(error!(Value, "expected a batch and channels, found shape {shape:?}")),
        }
    }

    /// The number of elements of a shape, which saturates.
    pub fn product(extents: &[usize]) -> usize {
        Shape::from(extents).size()
    }

    /// `whole / count`, which must come out even.
    pub fn share(whole: usize, count: usize, of: &str) -> Result<usize> {
        ensure!(count > 0 && whole.is_multiple_of(count), Value, "an extent of {whole} does not make {count} {of}");
        Ok(whole / count)
    }

    /// The `i64` numbers from 0 to `count - 1`.
    pub fn counting(count: usize) -> Tensor {
        Tensor::arange(DType::I64, 0, i64::try_from(count).unwrap_or(i64::MAX), 1)
    }

    /// A vector as the given axis of so many.
    pub fn along(vector: &Tensor, axis: usize, rank: usize) -> Tensor {
        vector.reshape(Shape::from(vec![1; rank]).with(axis, vector.size()))
    }

    /// Applies a function of floats. Integers go through `f64`.
    pub fn on_floats(x: &Tensor, apply: &dyn Fn(&Tensor) -> Tensor) -> Tensor {
        if x.dtype().is_float() { apply(x) } else { apply(&x.cast(DType::F64)).cast(x.dtype()) }
    }

    /// The value of a constant with one element. One that is being differentiated has none.
    pub fn number(x: &Tensor) -> Option<f64> {
        let is_constant = !bprop::__bindings::is_transformed(x) && x.meta().is_ok_and(|meta| meta.size() == 1);
        is_constant.then(|| x.cast(DType::F64).item().ok()).flatten()
    }

    /// Indices into an axis of this extent, of which the negative ones counted from its end.
    pub fn from_start(indices: &Tensor, extent: &Tensor) -> Tensor {
        let indices = indices.cast(DType::I64);
        indices.less(0.0).select(&indices + extent, &indices)
    }

    pub fn integers(values: &[usize]) -> Tensor {
        Vec::from_iter(values.iter().map(|&value| value as i64)).into()
    }

    /// `x` with so many elements of `fill`, or zeros, before and after each axis. A negative number takes some away.
    pub fn padded(x: &Tensor, sides: &[[i64; 2]], fill: Option<&Tensor>) -> Result<Tensor> {
        let added = Vec::from_iter(sides.iter().map(|sides| sides.map(|side| side.max(0) as usize)));
        let mut y = match fill.filter(|fill| number(fill).is_none_or(|fill| fill.to_bits() != 0)) {
            _ if added.as_flattened().iter().all(|&side| side == 0) => x.clone(),
            None => x.pad(added),
            Some(fill) => {
                let is_inside = Tensor::ones(DType::Bool, x.shape()).pad(added.clone());
                is_inside.select(x.pad(added), fill.reshape(Shape::default()))
            }
        };
        for (axis, (&extent, sides)) in shape_of(&y)?.iter().zip(sides).enumerate() {
            let [start, end] = sides.map(|side| side.min(0).unsigned_abs() as usize);
            let left = extent.checked_sub(start).and_then(|left| left.checked_sub(end));
            let left = left.ok_or_else(|| error!(Value, "cannot take {start} and {end} from an extent of {extent}"))?;
            y = if left < extent { y.narrow(axis as i64, start, left) } else { y };
        }
        Ok(y)
    }
}
