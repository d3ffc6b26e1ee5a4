//! The calls on which a rule is checked.

use std::sync::Arc;

use crate::operand::context::RANDOM;
use crate::operand::dispatch;
use crate::operand::sample::{DEFAULT_DOMAIN, SEED};
use crate::primitive::{Erased, Op};
use crate::{DType, Declaration, Sample, Tensor};

/// The declared samples, and those that an element-wise primitive gets for free.
pub(super) fn all(declaration: &Declaration, instance: Option<Arc<dyn Erased>>) -> Vec<Sample> {
    RANDOM.write(|random| random.seed(SEED));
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
    all(declaration, instance).into_iter().filter_map(|sample| sample.into_call().ok()).collect()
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
    Some(Sample(
        inputs.iter().map(|input| input.concrete().cloned()).collect::<crate::Result<_>>().map(|arrays| (op, arrays)),
    ))
}
