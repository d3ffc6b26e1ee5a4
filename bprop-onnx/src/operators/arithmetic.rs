//! Element-wise mathematics, logic and casts.

use super::prelude::*;
use crate::stored::dtype;

operators! {
    "Abs" => |op| Ok(op.input(0)?.abs()),
    "Acos" => |op| Ok(op.input(0)?.acos()),
    "Acosh" => |op| Ok(op.input(0)?.acosh()),
    "Asin" => |op| Ok(op.input(0)?.asin()),
    "Asinh" => |op| Ok(op.input(0)?.asinh()),
    "Atan" => |op| Ok(op.input(0)?.atan()),
    "Atanh" => |op| Ok(op.input(0)?.atanh()),
    "Ceil" => |op| Ok(op.input(0)?.ceil()),
    "Cos" => |op| Ok(op.input(0)?.cos()),
    "Cosh" => |op| Ok(op.input(0)?.cosh()),
    "Erf" => |op| Ok(op.input(0)?.erf()),
    "Exp" => |op| Ok(op.input(0)?.exp()),
    "Expm1" => |op| Ok(op.input(0)?.expm1()),
    "Floor" => |op| Ok(op.input(0)?.floor()),
    "Log" => |op| Ok(op.input(0)?.log()),
    "Log1p" => |op| Ok(op.input(0)?.log1p()),
    "Neg" => |op| Ok(-op.input(0)?),
    "Reciprocal" => |op| Ok(op.input(0)?.reciprocal()),
    "Round" => |op| Ok(op.input(0)?.round()),
    "Sign" => |op| Ok(op.input(0)?.sign()),
    "Sin" => |op| Ok(op.input(0)?.sin()),
    "Sinh" => |op| Ok(op.input(0)?.sinh()),
    "Sqrt" => |op| Ok(op.input(0)?.sqrt()),
    "Tan" => |op| Ok(op.input(0)?.tan()),
    "Tanh" => |op| Ok(op.input(0)?.tanh()),

    "Add" => |op| op.first().map(|[x, y]| x + y),
    "Sub" => |op| op.first().map(|[x, y]| x - y),
    "Mul" => |op| op.first().map(|[x, y]| x * y),
    "Div" => |op| op.first().map(|[x, y]| if x.dtype().is_float() { x / y } else { (&x - x.fmod(&y)).floor_div(y) }),
    "Mod" => modulo,
    "Pow" => pow,
    "Max" => |op| folded(op, |x, y| x.maximum(y)),
    "Min" => |op| folded(op, |x, y| x.minimum(y)),
    "Sum" => |op| folded(op, |x, y| x + y),
    "Mean" => |op| Ok(folded(op, |x, y| x + y)? / op.input_count() as f64),
    "Clip" => clip,

    "Equal" => |op| op.first().map(|[x, y]| counted(x).equal(counted(y))),
    "Greater" => |op| op.first().map(|[x, y]| x.greater(y)),
    "GreaterOrEqual" => |op| op.first().map(|[x, y]| x.greater_equal(y)),
    "Less" => |op| op.first().map(|[x, y]| x.less(y)),
    "LessOrEqual" => |op| op.first().map(|[x, y]| x.less_equal(y)),
    "IsNaN" => |op| Ok(op.input(0)?.is_nan()),
    "IsInf" => is_inf,
    "Where" [any_dtype] => |op| op.first().map(|[condition, x, y]| condition.select(x, y)),

    "Not" => |op| Ok(op.input(0)?.logical_not()),
    "And" => |op| op.first().map(|[x, y]| x.logical_and(y)),
    "Or" => |op| op.first().map(|[x, y]| x.logical_or(y)),
    "Xor" => |op| op.first().map(|[x, y]| x.bitwise_xor(y)),
    "BitwiseNot" => |op| Ok(op.input(0)?.bitwise_not()),
    "BitwiseAnd" => |op| op.first().map(|[x, y]| x.bitwise_and(y)),
    "BitwiseOr" => |op| op.first().map(|[x, y]| x.bitwise_or(y)),
    "BitwiseXor" => |op| op.first().map(|[x, y]| x.bitwise_xor(y)),
    "BitShift" [any_dtype] => bit_shift,

    "Cast" [any_dtype] => |op| Ok(converted(op.input(0)?, dtype(op.attribute("to")?)?)),
    "CastLike" [any_dtype, measures(1)] => |op| op.first().map(|[x, model]| converted(x, model.dtype())),
}

fn converted(x: Tensor, dtype: DType) -> Tensor {
    if bprop::__bindings::known_dtype(&x) == Some(dtype) { x } else { x.cast(dtype) }
}

/// Bools as integers, for primitives that take only numbers.
pub fn counted(x: Tensor) -> Tensor {
    if x.dtype() == DType::Bool { x.cast(DType::I32) } else { x }
}

fn folded(op: &Call, combine: fn(Tensor, &Tensor) -> Tensor) -> Result<Tensor> {
    Ok(op.all()?[1..].iter().fold(op.input(0)?, combine))
}

fn modulo(op: &Call) -> Result<Tensor> {
    let [x, y] = op.first()?;
    Ok(if op.flag("fmod", false)? { x.fmod(y) } else { x.floor_mod(y) })
}

/// The exponent may have another dtype. Exporters write squares and cubes so, which are far quicker as products.
fn pow(op: &Call) -> Result<Tensor> {
    let [x, y] = op.first()?;
    Ok(match number(&y).filter(|_| y.rank() == 0) {
        Some(2.0) => x.square(),
        Some(3.0) => x.square() * x,
        _ if y.dtype().is_float() => on_floats(&x, &|x| x.pow(converted(y.clone(), x.dtype()))),
        _ => x.pow(converted(y, x.dtype())),
    })
}

fn clip(op: &Call) -> Result<Tensor> {
    let mut x = op.input(0)?;
    for (position, name) in [(1, "min"), (2, "max")] {
        let Some(bound) = op.optional(position).or(op.attribute::<Option<f64>>(name)?.map(|at| x.scalar_like(at)))
        else {
            continue;
        };
        x = if name == "min" { x.less(&bound) } else { x.greater(&bound) }.select(bound, x);
    }
    Ok(x)
}

fn is_inf(op: &Call) -> Result<Tensor> {
    let infinity = |name, sign: f64| op.flag(name, true).map(|on| if on { sign * f64::INFINITY } else { f64::NAN });
    let (x, above, below) = (op.input(0)?, infinity("detect_positive", 1.0)?, infinity("detect_negative", -1.0)?);
    Ok(x.equal(above).logical_or(x.equal(below)))
}

/// A shift by a negative number, or by all the bits, leaves only what the sign fills in.
fn bit_shift(op: &Call) -> Result<Tensor> {
    let dtype = op.input(0)?.dtype();
    let ([x, by], bits) = (op.first()?.map(|input| input.cast(DType::I64)), 8 * dtype.size() as i64);
    let (is_below, factor) =
        (|bits: i64| by.greater_equal(0.0).logical_and(by.less(bits)), Tensor::scalar(2i64).pow(&by));
    let y = match op.choice("direction", &["LEFT", "RIGHT"])? {
        "LEFT" => is_below(bits).select(x * factor, 0.0),
        _ => is_below(bits.min(63)).select(x.floor_div(factor), -x.less(0.0).cast(DType::I64)),
    };
    Ok(y.cast(dtype))
}
