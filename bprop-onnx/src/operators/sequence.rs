//! Sequences and optionals. Their lengths are known while tracing, so they leave nothing in a compiled program.

use super::prelude::*;
use super::shape::parts;
use crate::graph::Value::{self, Absent, Sequence};
use crate::registry::{Operator, returned};

pub const IDENTITY: Operator = Operator::new(|call| returned(call, |op| Ok(first(op)))).any_value();

operators! {
    "Identity" [any_value] => |op| Ok(first(op)),
    "Optional" [any_value] => |op| Ok(first(op)),
    "OptionalHasElement" [any_value, measures(0)] => |op| Ok(Tensor::scalar(!matches!(first(op), Absent))),
    "OptionalGetElement" [any_value] => |op| match first(op) {
        Absent => Err(error!(Value, "its optional is empty")),
        value => Ok(value),
    },
    "SequenceEmpty" => |_| Ok(Sequence(Vec::new())),
    "SequenceConstruct" [any_dtype] => |op| Ok(Sequence(op.all()?)),
    "SequenceLength" [any_value, measures(0)] => |op| Ok(Tensor::scalar(items(op)?.len() as i64)),
    "SequenceAt" [any_value, constants(1)] => |op| items(op).and_then(|all| Ok(all[place(op, 1, all.len(), 0)?].clone())),
    "SequenceInsert" [any_value, constants(2)] => |op| {
        let mut all = items(op)?.to_vec();
        all.insert(place(op, 2, all.len(), 1)?, op.input(1)?);
        Ok(Sequence(all))
    },
    "SequenceErase" [any_value, constants(1)] => |op| {
        let mut all = items(op)?.to_vec();
        all.remove(place(op, 1, all.len(), 0)?);
        Ok(Sequence(all))
    },
    "ConcatFromSequence" [any_value] => |op| {
        let (all, axis) = (items(op)?, op.attribute("axis")?);
        Ok(if op.flag("new_axis", false)? { Tensor::stack(all, axis) } else { Tensor::concat(all, axis) })
    },
    "SplitToSequence" [any_dtype, constants(1)] => split_to_sequence,
    "SequenceMap" [any_value] => sequence_map,
}

/// The most tensors that one is split into. The parts of a view take no memory, but their records do.
const MOST_PARTS: usize = 1 << 20;

fn first(op: &Call) -> Value {
    op.values().first().cloned().unwrap_or(Absent)
}

fn items<'a>(op: &'a Call) -> Result<&'a [Tensor]> {
    let Some(Sequence(all)) = op.values().first() else { return Err(error!(Type, "its first input is no sequence")) };
    Ok(all)
}

/// The position that an input names, or else the last, among `length` and so many `more`.
fn place(op: &Call, input: usize, length: usize, more: usize) -> Result<usize> {
    let (given, count) = (op.setting::<Option<i64>>(input, "position")?, (length + more) as i64);
    let place = given.map_or(count - 1, |given| if given < 0 { given + length as i64 } else { given });
    ensure!((0..count).contains(&place), Value, "a sequence of {length} has no position {}", given.unwrap_or(-1));
    Ok(place as usize)
}

fn split_to_sequence(op: &Call) -> Result<Value> {
    let (x, axis) = (op.input(0)?, op.attribute_or("axis", 0i64)?);
    let (shape, given) = (shape_of(&x)?, op.optional(1).map(|sizes| sizes.rank()));
    let extent = shape[shape.axis(axis)?];
    let sizes = if given.is_some_and(|rank| rank > 0) {
        op.setting(1, "split")?
    } else {
        let size = op.setting::<Option<usize>>(1, "split")?.unwrap_or(1);
        ensure!(
            size > 0 && extent / size <= MOST_PARTS,
            Value,
            "cannot cut an extent of {extent} into parts of {size}"
        );
        Vec::from_iter((0..extent).step_by(size).map(|start| size.min(extent - start)))
    };
    let all = if sizes.is_empty() { Vec::new() } else { parts(&x, axis, &sizes)? };
    let keeps_axis = given.is_some() || op.flag("keepdims", true)?;
    Ok(Sequence(if keeps_axis { all } else { all.iter().map(|part| part.squeeze(axis)).collect() }))
}

fn sequence_map(op: &Call) -> Result<Vec<Value>> {
    let (body, mut results) = (op.graph("body")?, vec![Vec::new(); op.output_count()]);
    for position in 0..items(op)?.len() {
        let item = |value: &Value| match value {
            Sequence(all) => all.get(position).cloned().map_or(Absent, Value::Tensor),
            other => other.clone(),
        };
        for (all, one) in results.iter_mut().zip(op.run(body, op.values().iter().map(item).collect())?) {
            all.push(one.tensor()?);
        }
    }
    Ok(results.into_iter().map(Sequence).collect())
}
