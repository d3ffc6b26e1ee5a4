//! What the primitives that make a sparse tensor, or take one apart, have in common.

use bprop::SparseFormat;
use bprop::kernel::arrays::{Array, Part, part_of};

use crate::prelude::*;

/// The elements of an index part of an array that was just made.
pub(super) fn indices_in(part: &Array) -> &[i64] {
    part.as_slice().unwrap_or_default()
}

pub(super) fn require_below(extent: usize, mut indices: impl Iterator<Item = i64>) -> Result<()> {
    let outside = indices.find(|&index| index < 0 || index as usize >= extent);
    outside.map_or(Ok(()), |index| Err(error!(Value, "`indices` holds {index}, out of range for extent {extent}")))
}

pub(super) fn infer_dense_shape(x: &Abstract, format: SparseFormat) -> Result<Abstract> {
    part_of(x, format, Part::Values).map(|_| Abstract::new(DType::I64, [x.rank()]))
}

pub(super) fn dense_shape(x: &Array) -> Result<Array> {
    let shape = x.meta().shape();
    Array::from_vec([shape.len()].into(), shape.iter().map(|&extent| extent as i64).collect())
}

/// Declares a primitive that reads a part, or the shape, of one sparse tensor, with its forward pass and a sample.
macro_rules! accessor {
    ($(#[$attribute:meta])* $name:ident, $sample:expr, $format:ident, DenseShape) => {
        accessor!(@with $(#[$attribute])* $name, $sample, |x| infer_dense_shape(x, $format), dense_shape(x));
    };
    ($(#[$attribute:meta])* $name:ident, $sample:expr, $format:ident, $part:ident) => {
        accessor!(@with $(#[$attribute])* $name, $sample, |x| part_of(x, $format, Part::$part), x.part(Part::$part));
    };
    (@with $(#[$attribute:meta])* $name:ident, $sample:expr, |$x:ident| $infer:expr, $read:expr) => {
        $(#[$attribute])*
        pub struct $name;

        #[forward]
        impl $name {
            fn handover(_x: &Abstract) -> Handover {
                Handover::Parts
            }

            fn infer($x: &Abstract) -> Result<Abstract> {
                $infer
            }

            fn array_kernel($x: &Array) -> Result<Array> {
                $read
            }

            fn samples() -> Vec<Sample> {
                vec![Sample::new(Self, $sample)]
            }
        }
    };
}
pub(super) use accessor;
