//! Activations.

use std::f64::consts::FRAC_1_SQRT_2;

use super::prelude::*;

operators! {
    "Relu" => |op| Ok(op.input(0)?.relu()),
    "LeakyRelu" => |op| Ok(op.input(0)?.leaky_relu(op.attribute_or("alpha", 0.01)?)),
    "PRelu" => |op| op.first().map(|[x, slope]| x.greater(0.0).select(&x, slope * &x)),
    "ThresholdedRelu" => |op| Ok(op.input(0)?.threshold(op.attribute_or("alpha", 1.0)?, 0.0)),
    "Elu" => |op| Ok(op.input(0)?.elu(op.attribute_or("alpha", 1.0)?)),
    "Celu" => |op| Ok(op.input(0)?.celu(op.attribute_or("alpha", 1.0)?)),
    "Selu" => |op| {
        let (alpha, gamma) = (op.attribute_or("alpha", 1.6732632423543772)?, op.attribute_or("gamma", 1.0507009873554805)?);
        Ok(gamma * op.input(0)?.elu(alpha))
    },
    "Sigmoid" => |op| Ok(op.input(0)?.sigmoid()),
    "HardSigmoid" => |op| Ok(hard_sigmoid(&op.input(0)?, op.attribute_or("alpha", 0.2)?, op.attribute_or("beta", 0.5)?)),
    "HardSwish" => |op| Ok(op.input(0)?.hard_swish()),
    "Softplus" => |op| Ok(op.input(0)?.softplus()),
    "Softsign" => |op| Ok(op.input(0)?.softsign()),
    "Mish" => |op| Ok(op.input(0)?.mish()),
    "Gelu" => gelu,
    "GeGLU" => |op| Ok(gelu(op)? * op.input(1)?),
    "Swish" => swish,
    "SwiGLU" => |op| Ok(swish(op)? * op.input(1)?),
    "Shrink" => shrink,
    "Softmax" => |op| softmax(op, &op.input(0)?),
    "LogSoftmax" => |op| on_lines(op, &op.input(0)?, |x, axis| Ok(x.log_softmax(axis))),
    "Hardmax" => |op| on_lines(op, &op.input(0)?, hardmax),
    "Dropout" [any_dtype, constants(1, 2)] => dropout,
}

pub fn hard_sigmoid(x: &Tensor, alpha: f64, beta: f64) -> Tensor {
    (alpha * x + beta).clamp(0.0, 1.0)
}

fn gelu(op: &Call) -> Result<Tensor> {
    let x = op.input(0)?;
    Ok(match op.choice("approximate", &["none", "tanh"])? {
        "none" => 0.5 * &x * (1.0 + (FRAC_1_SQRT_2 * &x).erf()),
        _ => x.gelu(),
    })
}

fn swish(op: &Call) -> Result<Tensor> {
    let (x, alpha) = (op.input(0)?, op.attribute_or("alpha", 1.0)?);
    Ok(if alpha == 1.0 { x.silu() } else { &x * (alpha * &x).sigmoid() })
}

fn shrink(op: &Call) -> Result<Tensor> {
    let (bias, lambda) = (op.attribute_or("bias", 0.0)?, op.attribute_or("lambd", 0.5)?);
    Ok(on_floats(&op.input(0)?, &|x| x.abs().greater(lambda).select(x - bias * x.sign(), 0.0)))
}

pub fn softmax_axis(op: &Call) -> Result<i64> {
    op.attribute_or("axis", if op.opset() < 13 { 1 } else { -1 })
}

pub fn softmax(op: &Call, x: &Tensor) -> Result<Tensor> {
    on_lines(op, x, |x, axis| Ok(x.softmax(axis)))
}

/// Before opset 13, a line runs through all the axes from `axis` on.
fn on_lines(op: &Call, x: &Tensor, apply: fn(&Tensor, i64) -> Result<Tensor>) -> Result<Tensor> {
    let axis = softmax_axis(op)?;
    if op.opset() >= 13 || axis == -1 {
        return apply(x, axis);
    }
    let shape = shape_of(x)?;
    let (rows, line) = shape.split_at(shape.axis(axis)?);
    Ok(apply(&x.reshape([product(rows), product(line)]), 1)?.reshape(shape))
}

fn hardmax(x: &Tensor, axis: i64) -> Result<Tensor> {
    let shape = shape_of(x)?;
    let depth = shape[shape.axis(axis)?];
    Ok(OneHot { depth, axis }.call((x.argmax(axis), x.scalar_like(1.0), x.scalar_like(0.0))))
}

fn dropout(op: &Call) -> Result<Vec<Tensor>> {
    let is_training = op.setting::<Option<i64>>(2, "training_mode")?.is_some_and(|flag| flag != 0);
    let drops = is_training && op.setting::<Option<f64>>(1, "ratio")? != Some(0.0);
    ensure!(!drops, Value, "a model has no source of random numbers; export it in evaluation mode");
    let x = op.input(0)?;
    let mask = op.wants(1).then(|| Tensor::ones(DType::Bool, x.shape()));
    Ok([x].into_iter().chain(mask).collect())
}
