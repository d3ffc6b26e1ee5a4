//! Reading and writing at positions that tensors hold.

use super::arithmetic::counted;
use super::prelude::*;

operators! {
    "Gather" [any_dtype] => gather,
    "GatherElements" => |op| Ok(op.input(0)?.gather_elements(op.input(1)?, op.attribute_or("axis", 0i64)?)),
    "GatherND" => gather_nd,
    "Scatter" => scatter_elements,
    "ScatterElements" => scatter_elements,
    "ScatterND" => scatter_nd,
    "TensorScatter" => tensor_scatter,
    "ReverseSequence" => |op| {
        let (seq_dim, batch_dim) = (op.attribute_or("time_axis", 0)?, op.attribute_or("batch_axis", 1)?);
        Ok(ReverseSequence { seq_dim, batch_dim }.call::<Tensor>((op.input(0)?, op.input(1)?)))
    },
    "NonZero" => |op| Ok(op.input(0)?.nonzero().transpose([1, 0])),
    "Compress" [any_dtype] => |op| {
        let (x, axis) = along_or_flat(op)?;
        Ok(x.gather(op.input(1)?.nonzero().flatten_all(), axis))
    },
    "Unique" => unique,
}

const REDUCTIONS: [&str; 6] = ["none", "add", "mul", "max", "min", "mean"];

/// The mean of each element and its updates, which `add` scatters. Integers round down.
fn mean(x: &Tensor, updates: &Tensor, add: &dyn Fn(&Tensor, &Tensor) -> Tensor) -> Tensor {
    let (sums, counts) = (add(x, updates), add(&x.ones_like(), &updates.ones_like()));
    if x.dtype().is_float() { sums / counts } else { sums.floor_div(counts) }
}

fn gather(op: &Call) -> Result<Tensor> {
    let ([x, indices], axis) = (op.first()?, op.attribute_or("axis", 0i64)?);
    Ok(match number(&indices) {
        // One slice is a view.
        Some(index) if indices.dtype().is_integer() && indices.rank() == 0 && x.meta().is_ok() => {
            x.index_axis(axis, index as i64)
        }
        _ => x.gather(indices, axis),
    })
}

/// The coordinates in the last axis of `indices`, as rows without negative entries, and the other axes.
fn coordinates(indices: &Tensor, within: &[usize]) -> Result<(Tensor, Shape, usize)> {
    let shape = shape_of(indices)?;
    let (&depth, leading) = shape.split_last().ok_or_else(|| error!(Value, "its indices have no axis"))?;
    let extents =
        within.get(..depth).ok_or_else(|| error!(Value, "{depth} coordinates do not fit shape {within:?}"))?;
    Ok((from_start(indices, &integers(extents)).reshape([product(leading), depth]), leading.into(), depth))
}

fn gather_nd(op: &Call) -> Result<Tensor> {
    let ([x, indices], batch_dims) = (op.first()?, op.attribute_or("batch_dims", 0usize)?);
    if batch_dims == 0 && indices.meta().is_err() {
        // So a selection by a mask, whose coordinates `NonZero` gives, can be compiled.
        return Ok(x.gather_nd(indices));
    }
    let shape = shape_of(&x)?;
    let shares_batch = batch_dims < indices.rank() && shape.starts_with(&indices.shape()[..batch_dims]);
    ensure!(shares_batch, Value, "its data and its indices do not share {batch_dims} axes");
    let (batch, within) = shape.split_at(batch_dims);
    let (rows, leading, depth) = coordinates(&indices, within)?;
    let examples = counting(leading.size()).floor_div(product(&leading[batch_dims..]) as i64).expand_dims(1);
    let slices = x.reshape([&[product(batch)], within].concat()).gather_nd(Tensor::concat([examples, rows], 1));
    Ok(slices.reshape([&leading[..], &within[depth..]].concat()))
}

fn scatter_nd(op: &Call) -> Result<Tensor> {
    let [x, indices, updates] = op.first()?;
    let shape = shape_of(&x)?;
    let (rows, leading, depth) = coordinates(&indices, &shape)?;
    let updates = updates.reshape([&[leading.size()], &shape[depth..]].concat());
    let (dtype, x, updates) = (x.dtype(), counted(x), counted(updates));
    let y = match op.choice("reduction", &REDUCTIONS)? {
        "none" => x.scatter_nd_update(rows, updates),
        "add" => x.scatter_nd_add(rows, updates),
        "mul" => x.scatter_nd_mul(rows, updates),
        "max" => x.scatter_nd_max(rows, updates),
        "min" => x.scatter_nd_min(rows, updates),
        _ => mean(&x, &updates, &|x, updates| x.scatter_nd_add(&rows, updates)),
    };
    Ok(if dtype == DType::Bool { y.cast(dtype) } else { y })
}

fn scatter_elements(op: &Call) -> Result<Tensor> {
    let ([x, indices, updates], axis) = (op.first()?, op.attribute_or("axis", 0i64)?);
    let shape = shape_of(&x)?;
    let indices = from_start(&indices, &Tensor::scalar(shape[shape.axis(axis)?] as i64));
    Ok(match op.choice("reduction", &REDUCTIONS)? {
        "none" => x.scatter(indices, updates, axis),
        "add" => x.scatter_add(indices, updates, axis),
        "mul" => x.scatter_reduce(indices, updates, axis, PlaceReduction::Prod),
        "max" => x.scatter_reduce(indices, updates, axis, PlaceReduction::Amax),
        "min" => x.scatter_reduce(indices, updates, axis, PlaceReduction::Amin),
        _ => mean(&x, &updates, &|x, updates| x.scatter_add(&indices, updates, axis)),
    })
}

/// Writes a run of each example into a cache.
fn tensor_scatter(op: &Call) -> Result<Tensor> {
    let [cache, update] = op.first()?;
    let (shape, run) = (shape_of(&cache)?, shape_of(&update)?);
    let axis = shape.axis(op.attribute_or("axis", -2)?)?;
    ensure!(axis > 0 && run.len() == shape.len(), Value, "cannot write shape {run:?} into axis {axis} of {shape:?}");
    let starts = op.optional(2).unwrap_or(Tensor::scalar(0i64));
    let mut places = along(&starts, 0, run.len()) + along(&counting(run[axis]), axis, run.len());
    if op.choice("mode", &["linear", "circular"])? == "circular" {
        places = places.floor_mod(shape[axis] as i64);
    }
    Ok(cache.scatter(places.broadcast_to(run), update, axis as i64))
}

fn along_or_flat(op: &Call) -> Result<(Tensor, i64)> {
    let x = op.input(0)?;
    Ok(op.attribute::<Option<i64>>("axis")?.map_or_else(|| (x.flatten_all(), 0), |axis| (x.clone(), axis)))
}

/// It reads no shape that depends on the data, so it can be compiled.
fn unique(op: &Call) -> Result<[Tensor; 4]> {
    let (x, axis) = along_or_flat(op)?;
    let shape = shape_of(&x)?;
    let (before, count, after) = shape.around(shape.axis(axis)?);
    let columns = counted(x.move_axis(axis, 0).reshape([count, before * after])).stop_gradient();
    // Slices are ranked by one element after another.
    let (mut ranks, mut counts) = (Tensor::zeros(DType::I64, [count]), integers(&[count][..count.min(1)]));
    for column in 0..(before * after * count.min(1)) as i64 {
        (_, ranks, counts) = (ranks * count as i64 + columns.index_axis(1, column).unique().1).unique();
    }
    let order = |keys: &Tensor| keys.argsort(0).cast(DType::I64);
    let mut firsts = order(&ranks).gather(counts.cumsum(0) - &counts, 0);
    if !op.flag("sorted", true)? {
        let by_first = order(&firsts);
        (firsts, counts, ranks) =
            (firsts.gather(&by_first, 0), counts.gather(&by_first, 0), order(&by_first).gather(ranks, 0));
    }
    Ok([x.gather(&firsts, axis), firsts, ranks, counts])
}
