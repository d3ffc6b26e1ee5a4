//! Makes the calls on which a rule is checked.

use std::ops::Range;

use super::InputList;
use super::context::RANDOM;
use crate::primitive::{Erased, Op};
use crate::util::CollectCold;
use crate::{Input, Primitive, Result, Sample, Shape, Tensor};

/// Where the inputs of an element-wise primitive are drawn unless it states a domain.
pub(crate) const DEFAULT_DOMAIN: Range<f64> = -2.0..2.0;
pub(crate) const SEED: u64 = 7;

impl Sample {
    /// A primitive with its attributes, and inputs as for [`Primitive::call`].
    pub fn new(primitive: impl Primitive, inputs: impl Input<Tensor>) -> Self {
        Self::of(primitive.__erased(), &inputs)
    }

    pub(crate) fn of(primitive: &dyn Erased, inputs: &dyn Input<Tensor>) -> Self {
        let (primitive, mut list) = (primitive.shared(), InputList::default());
        inputs.append(&mut list);
        let arrays =
            list.fit(primitive.declared()).and_then(|()| list.tensors().map(|x| x.concrete().cloned()).collect_cold());
        Self(arrays.map(|arrays| (Op { primitive, groups: list.groups.clone() }, arrays)))
    }

    pub(crate) fn into_call(self) -> Result<(Op, Vec<Tensor>)> {
        self.0.map(|(op, arrays)| (op, arrays.into_iter().map(Tensor::from_concrete).collect_cold()))
    }

    /// Random `f64` values between -2 and 2. A check draws the same ones for the same seed.
    #[inline(never)]
    pub fn floats(shape: impl Into<Shape>) -> Tensor {
        Self::within(shape, DEFAULT_DOMAIN)
    }

    /// Random `f64` values in a range.
    #[inline(never)]
    pub fn within(shape: impl Into<Shape>, range: Range<f64>) -> Tensor {
        Self::drawn(shape.into(), range)
    }

    #[inline(never)]
    fn drawn(shape: Shape, range: Range<f64>) -> Tensor {
        let draw = |_| range.start + (range.end - range.start) * RANDOM.write(fastrand::Rng::f64);
        Tensor::from_vec(&shape, (0..shape.size()).map(draw).collect_cold())
    }
}
