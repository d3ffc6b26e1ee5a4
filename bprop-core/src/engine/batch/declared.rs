//! The larger call that a primitive's `batch(...)` declares.

use std::any::Any;

use super::{Batched, reshaped};
use crate::operand::dispatch;
use crate::plan::Call;
use crate::primitive::{BatchAxes, OpRef};
use crate::util::CollectCold;
use crate::{AttributeValue, Primitive, Tensor};

/// What `batch(with = function)` leaves in a declaration.
#[doc(hidden)]
pub struct BatchFunction(pub fn(&dyn Any, &[Batched]) -> Option<Vec<Tensor>>);

impl BatchFunction {
    pub fn typed<P: Primitive>(
        function: fn(&P, &[Batched]) -> Option<Vec<Tensor>>,
        primitive: &dyn Any,
        inputs: &[Batched],
    ) -> Option<Vec<Tensor>> {
        function(primitive.downcast_ref()?, inputs)
    }
}

/// The stack of each output, unless the declaration does not cover these inputs.
///
/// A larger call that fails is dropped, so that the error is that of one example.
pub(super) fn larger_call(call: &Call, inputs: &[Batched]) -> Option<Vec<Tensor>> {
    let declared = call.declaration.batch?;
    let by_function = || {
        let function = (declared.function? as &dyn Any).downcast_ref::<BatchFunction>()?;
        in_shape(call, inputs[0].count, function.0(&*call.op.primitive, inputs)?)
    };
    by_function().or_else(|| in_shape(call, inputs[0].count, by_axes(call, declared, inputs)?))
}

fn in_shape(call: &Call, count: usize, outputs: Vec<Tensor>) -> Option<Vec<Tensor>> {
    let shaped = |(output, example): (&Tensor, &crate::Abstract)| {
        let (found, shape) = (output.known_meta()?, example.shape.inserting(0, count));
        let fits = *found == example.with_shape(&found.shape) && found.size() == shape.size();
        fits.then(|| reshaped(output, &shape))
    };
    (outputs.len() == call.outputs.len()).then(|| outputs.iter().zip(&call.outputs).map(shaped).collect_cold())?
}

fn by_axes(call: &Call, declared: &BatchAxes, inputs: &[Batched]) -> Option<Vec<Tensor>> {
    let (op, count) = (call.op.as_ref(), inputs[0].count);
    let (mut larger, mut rank) = (Vec::new(), None);
    for (index, (_, positions)) in op.inputs().enumerate() {
        for input in &inputs[positions] {
            let tensor = match declared.inputs.contains(&index) {
                false => input.shared()?.clone(),
                true if declared.folds => input.shape().first().map(|_| input.folded())?,
                true => input.stacked(),
            };
            rank = rank.or(declared.inputs.contains(&index).then(|| input.shape().len()));
            larger.push(tensor.checked().ok()?);
        }
    }
    let rank = rank?;
    let changed = |(index, (attribute, value)): (usize, (&crate::AttributeDeclaration, AttributeValue))| {
        let value = match value {
            value if declared.axes.contains(&index) => shifted(value, rank)?,
            value if declared.shapes.contains(&index) => enlarged(value, count as i64, declared.folds)?,
            value => value,
        };
        Some((attribute.name, value))
    };
    let attributes = call.declaration.attributes.iter().zip(op.primitive.values()).enumerate().map(changed);
    let primitive = call.declaration.instantiate(&attributes.collect_cold::<Option<Vec<_>>>()?).ok()?;
    let op = OpRef { primitive: &*primitive, ..op };
    Some(dispatch(op, &larger.iter().collect::<Vec<_>>(), None, None).ok()?.into_vec())
}

/// The same axes behind a new first one. An empty list, or none, stands for all `rank` of them.
fn shifted(axes: AttributeValue, rank: usize) -> Option<AttributeValue> {
    let all = || (rank > 0).then(|| AttributeValue::List((1..=rank as i64).map(AttributeValue::Int).collect_cold()));
    match axes {
        // What a tensor of rank 0 takes for an axis would now be that of the examples.
        AttributeValue::Int(axis) => (rank > 0).then_some(AttributeValue::Int(axis + i64::from(axis >= 0))),
        AttributeValue::List(axes) if !axes.is_empty() => {
            axes.into_iter().map(|axis| shifted(axis, rank)).collect_cold::<Option<_>>().map(AttributeValue::List)
        }
        AttributeValue::List(_) | AttributeValue::Null => all(),
        _ => None,
    }
}

fn enlarged(shape: AttributeValue, count: i64, folds: bool) -> Option<AttributeValue> {
    let AttributeValue::List(mut extents) = shape else { return None };
    match extents.first_mut() {
        Some(AttributeValue::Int(rows)) if folds => *rows = rows.checked_mul(count)?,
        _ if folds => return None,
        _ => extents.insert(0, AttributeValue::Int(count)),
    }
    Some(AttributeValue::List(extents))
}
