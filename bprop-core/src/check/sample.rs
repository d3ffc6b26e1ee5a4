//! The calls on which a rule is checked.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use crate::operand::{InputList, dispatch};
use crate::primitive::{Erased, Op};
use crate::{DType, Declaration, Input, Primitive, Result, Shape, Tensor};

/// Where the inputs of an element-wise primitive are drawn unless it states a domain.
const DEFAULT_DOMAIN: Range<f64> = -2.0..2.0;
const SEED: u64 = 7;

thread_local!(static RANDOM: RefCell<fastrand::Rng> = const { RefCell::new(fastrand::Rng::with_seed(SEED)) });

/// One call of a primitive, for the checker. Keep it to a few dozen elements, in `f64`, and away from kinks.
pub struct Sample(pub(super) Result<(Op, Vec<Tensor>)>);

impl Sample {
    /// A primitive with its attributes, and inputs as for [`Primitive::call`].
    pub fn new(primitive: impl Primitive, inputs: impl Input<Tensor>) -> Self {
        let mut list = InputList::default();
        inputs.append(&mut list);
        Self::of(Arc::new(primitive), list)
    }

    fn of(primitive: Arc<dyn Erased>, mut list: InputList<'_>) -> Self {
        let fitted = list.fit(primitive.declared());
        Self(fitted.map(|()| (Op { primitive, groups: list.groups.clone() }, list.tensors().cloned().collect())))
    }

    /// Random `f64` values between -2 and 2. Each check draws the same ones.
    pub fn floats(shape: impl Into<Shape>) -> Tensor {
        Self::within(shape, DEFAULT_DOMAIN)
    }

    /// Random `f64` values in a range.
    pub fn within(shape: impl Into<Shape>, range: Range<f64>) -> Tensor {
        let shape = shape.into();
        let draw = |_| range.start + (range.end - range.start) * RANDOM.with_borrow_mut(fastrand::Rng::f64);
        Tensor::from_vec(&shape, (0..shape.size()).map(draw).collect())
    }
}

/// The declared samples, and those that an element-wise primitive gets for free.
pub(super) fn all(declaration: &Declaration, instance: Option<Arc<dyn Erased>>) -> Vec<Sample> {
    RANDOM.set(fastrand::Rng::with_seed(SEED));
    let mut samples = (declaration.samples)();
    if let Some(primitive) = instance.filter(|_| declaration.elementwise) {
        let shapes: [[&[usize]; 2]; 2] = [[&[12], &[12]], [&[2, 1], &[3]]];
        let dtypes = [DType::F64, DType::F32].map(|float| [float, DType::Bool, DType::I64].map(|other| (float, other)));
        for shapes in shapes {
            samples.extend(dtypes.as_flattened().iter().find_map(|&dtypes| drawn(&primitive, shapes, dtypes)));
        }
    }
    samples
}

/// The primitive and the inputs of each sample that is well formed.
pub(crate) fn sample_calls(declaration: &Declaration, instance: Option<Arc<dyn Erased>>) -> Vec<(Op, Vec<Tensor>)> {
    all(declaration, instance).into_iter().filter_map(|sample| sample.0.ok()).collect()
}

/// A sample from the stated domains, if the primitive takes these shapes, and these dtypes for the inputs with and
/// without a gradient.
fn drawn(primitive: &Arc<dyn Erased>, [first, rest]: [&[usize]; 2], (float, other): (DType, DType)) -> Option<Sample> {
    let draw = |(position, input): (usize, &crate::primitive::InputDeclaration)| {
        let values =
            Sample::within(if position == 0 { first } else { rest }, input.domain.clone().unwrap_or(DEFAULT_DOMAIN));
        let dtype = if input.differentiable { float } else { other };
        let rounded = |value: f64| if dtype == DType::Bool { value.max(0.0) } else { value };
        Some(super::compare::tensor_of(
            dtype,
            values.known_meta()?.shape(),
            values.to_vec().ok()?.into_iter().map(rounded),
        ))
    };
    let inputs: Vec<Tensor> = primitive.declared().inputs.iter().enumerate().map(draw).collect::<Option<_>>()?;
    let op = Op { primitive: primitive.clone(), groups: inputs.iter().map(|_| 1).collect() };
    dispatch(op.as_ref(), &inputs.iter().collect::<Vec<_>>(), None, None).ok()?;
    Some(Sample(Ok((op, inputs))))
}
