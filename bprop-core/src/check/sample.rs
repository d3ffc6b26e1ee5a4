//! The calls on which a rule is checked.

use std::sync::Arc;

use super::numbers::tensor_of;
use super::trial::Origin;
use crate::operand::context::RANDOM;
use crate::operand::dispatch;
use crate::operand::sample::{DEFAULT_DOMAIN, SEED};
use crate::primitive::{Erased, Op};
use crate::util::CollectCold;
use crate::{DType, Declaration, Result, Sample, Tensor};

/// A call, and who chose it.
pub(super) type Case = (Op, Vec<Tensor>, Origin);

/// The elements of a sample that is spread over a whole domain.
const SPREAD: usize = 48;

/// The calls that a check starts from. If the `instance` `is_given`, it also takes the place of each sample's own.
pub(super) fn cases(
    declaration: &Declaration,
    instance: Option<Arc<dyn Erased>>,
    is_given: bool,
    seed: u64,
) -> Result<Vec<Case>> {
    let own = |sample: Sample| sample.into_call().map(|(op, inputs)| (op, inputs, Origin::Given));
    let mut cases = all(declaration, instance.clone(), seed).into_iter().map(own).collect_cold::<Result<Vec<_>>>()?;
    let Some(primitive) = instance else { return Ok(cases) };
    if declaration.elementwise {
        let shapes: [[&[usize]; 2]; 3] = [[&[SPREAD]; 2], [&[3, 1], &[2, 1, 2]], [&[2, 1, 2], &[3, 1]]];
        let count = if declaration.inputs.len() > 1 { shapes.len() } else { 1 };
        let more = shapes[..count].iter().filter_map(|&shapes| drawn(&primitive, shapes)?.into_call().ok());
        cases.extend(more.map(|(op, inputs)| (op, inputs, Origin::Adapted)));
    }
    if is_given && !cases.iter().any(|(op, ..)| op.primitive.equals(&*primitive)) {
        let adapt = |(op, inputs, _): Case| (Op { primitive: primitive.clone(), ..op }, inputs, Origin::Adapted);
        cases.extend(cases.clone().into_iter().map(adapt));
    }
    Ok(cases)
}

/// The declared samples, and those that an element-wise primitive gets for free.
fn all(declaration: &Declaration, instance: Option<Arc<dyn Erased>>, seed: u64) -> Vec<Sample> {
    RANDOM.write(|random| random.seed(seed));
    let mut samples = (declaration.extras.samples)();
    if let Some(primitive) = instance.filter(|_| declaration.elementwise) {
        let shapes: [[&[usize]; 2]; 2] = [[&[12], &[12]], [&[2, 1], &[3]]];
        samples.extend(shapes.into_iter().filter_map(|shapes| drawn(&primitive, shapes)));
    }
    samples
}

/// The primitive and the inputs of each sample that is well formed.
pub(crate) fn sample_calls(declaration: &Declaration, instance: Option<Arc<dyn Erased>>) -> Vec<(Op, Vec<Tensor>)> {
    all(declaration, instance, SEED).into_iter().filter_map(|sample| sample.into_call().ok()).collect_cold()
}

/// A sample from the stated domains, in the first dtypes that the primitive takes.
fn drawn(primitive: &Arc<dyn Erased>, shapes: [&[usize]; 2]) -> Option<Sample> {
    let dtypes = [DType::F64, DType::F32].map(|float| [float, DType::Bool, DType::I64].map(|other| (float, other)));
    dtypes.as_flattened().iter().find_map(|&dtypes| drawn_as(primitive, shapes, dtypes))
}

/// A sample from the stated domains, if the primitive takes these shapes, and these dtypes for the inputs with and
/// without a gradient.
fn drawn_as(
    primitive: &Arc<dyn Erased>,
    [first, rest]: [&[usize]; 2],
    (float, other): (DType, DType),
) -> Option<Sample> {
    let draw = |(position, input): (usize, &crate::primitive::InputDeclaration)| {
        let values =
            Sample::within(if position == 0 { first } else { rest }, input.domain.clone().unwrap_or(DEFAULT_DOMAIN));
        let dtype = if input.differentiable { float } else { other };
        let rounded = |value: f64| if dtype == DType::Bool { value.max(0.0) } else { value };
        let elements: Vec<f64> = values.to_vec().ok()?.into_iter().map(rounded).collect_cold();
        Some(tensor_of(dtype, values.known_meta()?.shape(), &elements))
    };
    let inputs: Vec<Tensor> = primitive.declared().inputs.iter().enumerate().map(draw).collect_cold::<Option<_>>()?;
    let op = Op { primitive: primitive.clone(), groups: inputs.iter().map(|_| 1).collect_cold() };
    dispatch(op.as_ref(), &inputs.iter().collect::<Vec<_>>(), None, None).ok()?;
    Some(Sample(
        inputs.iter().map(|input| input.concrete().cloned()).collect_cold::<Result<_>>().map(|arrays| (op, arrays)),
    ))
}
