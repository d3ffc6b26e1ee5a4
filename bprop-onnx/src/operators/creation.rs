//! Operators that make a tensor from a few numbers.

use super::prelude::*;
use crate::stored::dtype;

operators! {
    "Constant" => constant,
    "ConstantOfShape" [constants(0)] => |op| {
        let value = op.tensor_attribute("value").unwrap_or(Tensor::scalar(0f32));
        Ok(value.reshape(Shape::default()).broadcast_to(op.setting::<Vec<usize>>(0, "shape")?))
    },
    "EyeLike" [any_dtype, measures(0)] => eye_like,
    "Range" [constants(0, 1, 2)] => range,
    "OneHot" [any_dtype, constants(1)] => one_hot,
}

fn constant(op: &Call) -> Result<Tensor> {
    let values = [
        op.tensor_attribute("value"),
        op.attribute::<Option<i64>>("value_int")?.map(Tensor::scalar),
        op.attribute::<Option<Vec<i64>>>("value_ints")?.map(Tensor::from),
        op.attribute::<Option<f64>>("value_float")?.map(|value| Tensor::scalar(value as f32)),
        op.attribute::<Option<Vec<f64>>>("value_floats")?.map(|values| Tensor::from(values).cast(DType::F32)),
    ];
    values.into_iter().flatten().next().ok_or_else(|| error!(Type, "it holds no numbers"))
}

fn eye_like(op: &Call) -> Result<Tensor> {
    let x = op.input(0)?;
    let ([n, m], dtype) = (extents(&x)?, op.attribute::<Option<i64>>("dtype")?.map_or(Ok(x.dtype()), dtype)?);
    Ok(Eye { n, m: Some(m), k: op.attribute_or("k", 0)?, dtype: DType::Bool }.call::<Tensor>(()).cast(dtype))
}

fn range(op: &Call) -> Result<Tensor> {
    let [start, limit, step] = op.first()?.map(|number| number.reshape(Shape::default()));
    if !start.dtype().is_float() {
        let [start, limit, step] =
            [(0, "start"), (1, "limit"), (2, "delta")].map(|(at, name)| op.setting::<i64>(at, name));
        return Ok(Tensor::arange(op.input(0)?.dtype(), start?, limit?, step?));
    }
    // Only the length needs their data, so the start and the step keep their gradients.
    let count = ((limit - &start) / &step).ceil().cast(DType::F64);
    ensure!(count.error().is_some() || has_data(&count), Value, "its length is known only at run time");
    Ok(&start + counting(count.item::<f64>()? as usize).cast(start.dtype()) * step)
}

fn one_hot(op: &Call) -> Result<Tensor> {
    let (depth, axis, values) = (op.setting::<f64>(1, "depth")? as usize, op.attribute_or("axis", -1)?, op.input(2)?);
    let indices = from_start(&op.input(0)?, &Tensor::scalar(depth as i64));
    let is_hot: Tensor = OneHot { depth, axis }.call((indices, Tensor::scalar(1i32), Tensor::scalar(0i32)));
    Ok(is_hot.greater(0.0).select(values.get(1), values.get(0)))
}
