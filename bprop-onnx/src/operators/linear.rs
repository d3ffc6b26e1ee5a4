//! Products of matrices, and the weights that they read.

use super::prelude::*;
use crate::registry::{Operator, returned};
use crate::stored::dtype;

operators! {
    "MatMul" [any_dtype] => |op| op.first().map(|[x, w]| matmul(&x, &w)),
    "Gemm" [any_dtype] => gemm,
    "GroupedMatMul" => grouped_matmul,
    "Einsum" => |op| {
        let einsum = Einsum { equation: op.attribute::<String>("equation")?.replace(' ', "") };
        let all = op.all()?;
        Ok(on_floats(&all[0], &|first| einsum.call(Vec::from_iter(all.iter().map(|x| x.cast(first.dtype()))))))
    },
    "Det" => |op| Ok(op.input(0)?.det()),
    "DequantizeLinear" [any_dtype] => dequantize,
}

/// `x · wᵀ + b`, as `fusion` finds it.
pub const DENSE: Operator =
    Operator::new(|call| returned(call, |op| op.first().map(|[x, w]| dense(&x, &w, op.optional(2))))).any_dtype();

pub fn matmul(x: &Tensor, w: &Tensor) -> Tensor {
    if x.dtype().is_float() { x.matmul(w) } else { on_floats(x, &|x| x.matmul(w.cast(DType::F64))) }
}

fn dense(x: &Tensor, w: &Tensor, b: Option<Tensor>) -> Tensor {
    match extents::<2>(w).ok().filter(|_| x.dtype().is_float()) {
        Some([units, _]) if b.iter().all(|b| shape_of(b).is_ok_and(|shape| shape == [units])) => x.dense(w, b),
        Some(_) => b.into_iter().fold(x.dense(w, None::<Tensor>), |y, b| y + b),
        None => b.into_iter().fold(matmul(x, &w.transpose([1, 0])), |y, b| y + b),
    }
}

fn gemm(op: &Call) -> Result<Tensor> {
    let ([a, b], [alpha, beta]) = (op.first()?, [op.attribute_or("alpha", 1.0)?, op.attribute_or("beta", 1.0)?]);
    let times = |x: Tensor, factor: f64| if factor == 1.0 { x } else { on_floats(&x, &|x| factor * x) };
    let a = if op.flag("transA", false)? { a.t() } else { a };
    let c = op.optional(2).filter(|_| beta != 0.0).map(|c| times(c, beta));
    Ok(match op.flag("transB", false)? {
        true if alpha == 1.0 => dense(&a, &b, c),
        turned => c.into_iter().fold(times(matmul(&a, &if turned { b.t() } else { b }), alpha), |y, c| y + c),
    })
}

/// Every row meets every matrix, which takes less memory than a copy of a matrix for each row.
fn grouped_matmul(op: &Call) -> Result<Tensor> {
    let [x, w, groups] = op.first()?;
    let equation = if op.flag("transB", false)? { "mk,gnk->mgn" } else { "mk,gkn->mgn" }.into();
    let all = op.optional(3).into_iter().fold(Einsum { equation }.call::<Tensor>([x, w]), |all, bias| all + bias);
    Ok(Gather { axis: 1, batch_dims: 1 }.call((all, groups)))
}

fn dequantize(op: &Call) -> Result<Tensor> {
    let ([x, scale], block) = (op.first()?, op.attribute_or("block_size", 0usize)?);
    let (shape, axis) = (shape_of(&x)?, op.attribute_or("axis", 1)?);
    let spread = |values: &Tensor| {
        let values = values.cast(DType::F32);
        Ok::<_, bprop::Error>(match block {
            _ if values.size() == 1 => values.reshape(Shape::default()),
            0 => along(&values, shape.axis(axis)?, shape.len()),
            _ => values.gather(counting(shape[shape.axis(axis)?]).floor_div(block as i64), axis),
        })
    };
    let y = (x.cast(DType::F32) - spread(&op.optional(2).unwrap_or(Tensor::scalar(0i32)))?) * spread(&scale)?;
    Ok(y.cast(match op.attribute_or("output_dtype", 0)? {
        0 => scale.dtype(),
        number => dtype(number)?,
    }))
}
