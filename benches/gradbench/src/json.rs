//! Tensors as nested lists.

use anyhow::{Context, Result};
use bprop::v2::prelude::{CastExt, DType, Operand, Tensor};
use serde_json::Value;

fn flatten(value: &Value, into: &mut Vec<f64>) -> Result<()> {
    match value.as_array() {
        Some(items) => items.iter().try_for_each(|item| flatten(item, into))?,
        None => into.push(value.as_f64().with_context(|| format!("expected a number, found {value}"))?),
    }
    Ok(())
}

pub fn floats(value: &Value) -> Result<Tensor> {
    let firsts = std::iter::successors(Some(value), |outer| outer.get(0));
    let (shape, mut elements): (Vec<usize>, _) =
        (firsts.filter_map(|list| Some(list.as_array()?.len())).collect(), Vec::new());
    flatten(value, &mut elements)?;
    Ok(Tensor::from_vec(shape, elements))
}

pub fn integers(value: &Value) -> Result<Tensor> {
    Ok(floats(value)?.cast(DType::I64))
}

pub fn count(value: &Value) -> Result<usize> {
    Ok(value.as_u64().with_context(|| format!("expected a count, found {value}"))?.try_into()?)
}

pub fn nested(tensor: &Tensor) -> Result<Value> {
    fn nest(shape: &[usize], elements: &[f64]) -> Value {
        let Some((&rows, inner)) = shape.split_first() else { return elements[0].into() };
        let width = inner.iter().product::<usize>();
        (0..rows).map(|row| nest(inner, &elements[row * width..][..width])).collect()
    }
    Ok(nest(&tensor.shape(), &tensor.to_vec()?))
}
