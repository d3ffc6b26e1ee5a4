//! Reductions, running sums and selections by size.

use super::arithmetic::counted;
use super::prelude::*;

operators! {
    "ReduceSum" [constants(1)] => |op| reduced(op, &sum),
    "ReduceSumSquare" [constants(1)] => |op| reduced(op, &|x, over| sum(&x.square(), over)),
    "ReduceL1" [constants(1)] => |op| reduced(op, &|x, over| sum(&x.abs(), over)),
    "ReduceL2" [constants(1)] => |op| reduced(op, &|x, over| on_floats(x, &|x| norm(x, 2, over))),
    "ReduceLogSum" [constants(1)] => |op| reduced(op, &|x, over| on_floats(x, &|x| sum(x, over).log())),
    "ReduceLogSumExp" [constants(1)] => |op| {
        reduced(op, &|x, (axes, keep)| on_floats(x, &|x| LogSumExp { dim: axes.into(), keepdim: keep }.call(x)))
    },
    "ReduceMean" [constants(1)] => |op| {
        reduced(op, &|x, (axes, keep_dims)| on_floats(x, &|x| ReduceMean { axis: axes.into(), keep_dims }.call(x)))
    },
    "ReduceProd" [constants(1)] => |op| {
        reduced(op, &|x, (axes, keep_dims)| ReduceProd { axis: axes.into(), keep_dims }.call(x))
    },
    "ReduceMax" [constants(1)] => |op| {
        extreme(op, f64::NEG_INFINITY, |x, (axes, keep_dims)| ReduceMax { axis: axes.into(), keep_dims }.call(x))
    },
    "ReduceMin" [constants(1)] => |op| {
        extreme(op, f64::INFINITY, |x, (axes, keep_dims)| ReduceMin { axis: axes.into(), keep_dims }.call(x))
    },
    "ArgMax" => |op| position(op, |x, axis, keep_dims| ArgMaxWithValue { axis, keep_dims }.call(x)),
    "ArgMin" => |op| position(op, |x, axis, keep_dims| ArgMinWithValue { axis, keep_dims }.call(x)),
    "TopK" [constants(1)] => top_k,
    "CumSum" [constants(1)] => |op| running(op, |x, axis, exclusive, reverse| CumSum { axis, exclusive, reverse }.call(x)),
    "CumProd" [constants(1)] => |op| running(op, |x, axis, exclusive, reverse| CumProd { axis, exclusive, reverse }.call(x)),
    "LogCumSumExp" => |op| Ok(op.input(0)?.logcumsumexp(op.attribute_or("axis", 0i64)?)),
}

/// The axes, and whether they are kept.
type Over<'a> = (&'a [i64], bool);

fn sum(x: &Tensor, (axes, keep_dims): Over) -> Tensor {
    ReduceSum { axis: axes.into(), keep_dims, skip_mode: false }.call(x)
}

/// Unlike the root of a sum, it has a gradient at 0.
pub fn norm(x: &Tensor, p: usize, (axes, keep_dims): Over) -> Tensor {
    LpNorm { axis: axes.into(), p, keep_dims, epsilon: 0.0 }.call(x)
}

fn reduced(op: &Call, reduce: &dyn Fn(&Tensor, Over) -> Tensor) -> Result<Tensor> {
    let (x, keep) = (op.input(0)?, op.flag("keepdims", true)?);
    let axes = op.setting::<Option<Vec<i64>>>(1, "axes")?.unwrap_or_default();
    Ok(match x.meta().map(|meta| meta.rank() as i64) {
        _ if !axes.is_empty() => reduce(&x, (&axes, keep)),
        // Over no axes, a reduction still takes its squares or logarithms.
        rank if op.flag("noop_with_empty_axes", false)? || matches!(rank, Ok(0)) => {
            reduce(&x.expand_dims(0), (&[0], false))
        }
        rank => reduce(&x, (&Vec::from_iter(0..rank.unwrap_or(0)), keep)),
    })
}

/// The extreme of no elements is `beyond`, or as near to it as the dtype comes.
fn extreme(op: &Call, beyond: f64, reduce: fn(&Tensor, Over) -> Tensor) -> Result<Tensor> {
    let dtype = op.dtype(0).unwrap_or(DType::F32);
    let beyond = Tensor::full(dtype, [], if dtype == DType::Bool { beyond.max(0.0) } else { beyond });
    reduced(op, &|x, over| match x.meta() {
        Ok(meta) if meta.size() == 0 => beyond.broadcast_to(sum(&counted(x.clone()), over).shape()),
        _ if dtype == DType::Bool => reduce(&counted(x.clone()), over).cast(dtype),
        _ => reduce(x, over),
    })
}

fn position(op: &Call, find: fn(&Tensor, i64, bool) -> (Tensor, Tensor)) -> Result<Tensor> {
    let (x, axis, keep) = (op.input(0)?, op.attribute_or("axis", 0i64)?, op.flag("keepdims", true)?);
    if !op.flag("select_last_index", false)? {
        return Ok(find(&x, axis, keep).0);
    }
    let shape = shape_of(&x)?;
    Ok(shape[shape.axis(axis)?] as i64 - 1 - find(&x.reverse(axis), axis, keep).0)
}

fn top_k(op: &Call) -> Result<[Tensor; 2]> {
    let (axis, k) = (op.attribute_or("axis", -1i64)?, op.setting::<usize>(1, "k")?);
    let lines = op.input(0)?.move_axis(axis, -1);
    let (values, indices) = if op.flag("largest", true)? { lines.top_k(k) } else { lines.sort(-1) };
    Ok([values, indices.cast(DType::I64)].map(|y| y.narrow(-1, 0, k).move_axis(-1, axis)))
}

fn running(op: &Call, run: fn(&Tensor, i64, bool, bool) -> Tensor) -> Result<Tensor> {
    Ok(run(&op.input(0)?, op.setting(1, "axis")?, op.flag("exclusive", false)?, op.flag("reverse", false)?))
}
