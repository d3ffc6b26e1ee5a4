//! Operators that only move elements, or measure them.

use super::prelude::*;
use crate::stored::HIGHEST_RANK;

operators! {
    "Shape" [any_dtype, measures(0)] => |op| {
        let (start, end) = (op.attribute_or("start", 0i64)?, op.attribute_or("end", i64::MAX)?);
        Ok(integers(&shape_of(&op.input(0)?)?).strided_slice(start, end, 1))
    },
    "Size" [any_dtype, measures(0)] => |op| Ok(Tensor::scalar(op.input(0)?.meta()?.size() as i64)),
    "Reshape" [any_dtype, constants(1)] => reshape,
    "Flatten" [any_dtype] => flatten,
    "Squeeze" [any_dtype, constants(1)] => squeeze,
    "Unsqueeze" [any_dtype, constants(1)] => unsqueeze,
    "Transpose" [any_dtype] => |op| {
        let x = op.input(0)?;
        Ok(x.transpose(op.attribute::<Option<Vec<i64>>>("perm")?.unwrap_or_else(|| (0..x.rank() as i64).rev().collect())))
    },
    "Expand" [any_dtype, constants(1)] => |op| {
        let x = op.input(0)?;
        Ok(x.broadcast_to(shape_of(&x)?.broadcast(&op.setting::<Vec<usize>>(1, "shape")?)?))
    },
    "Tile" [any_dtype, constants(1)] => |op| Ok(op.input(0)?.tile(op.setting::<Vec<i64>>(1, "repeats")?)),
    "Concat" [any_dtype] => |op| Ok(Tensor::concat(op.all()?, op.attribute("axis")?)),
    "Split" [any_dtype, constants(1)] => split,
    "Slice" [any_dtype, constants(1, 2, 3, 4)] => slice,
    "Pad" [any_dtype, constants(1, 3)] => pad,
    "CenterCropPad" [any_dtype, constants(1)] => center_crop_pad,
    "DepthToSpace" [any_dtype] => depth_to_space,
    "SpaceToDepth" [any_dtype] => space_to_depth,
    "Trilu" [constants(1)] => |op| {
        let (x, k) = (op.input(0)?, op.setting::<Option<i64>>(1, "k")?.unwrap_or(0));
        Ok(if op.flag("upper", true)? { x.triu(k) } else { x.tril(k) })
    },
}

fn reshape(op: &Call) -> Result<Tensor> {
    let (x, mut shape, copies) = (op.input(0)?, op.setting::<Vec<i64>>(1, "shape")?, !op.flag("allowzero", false)?);
    for (axis, extent) in shape.iter_mut().enumerate().filter(|(_, extent)| copies && **extent == 0) {
        let own = shape_of(&x)?;
        *extent = own[own.axis(axis as i64)?] as i64;
    }
    Ok(x.reshape(shape))
}

fn flatten(op: &Call) -> Result<Tensor> {
    let (x, axis) = (op.input(0)?, op.attribute_or("axis", 1i64)?);
    let shape = shape_of(&x)?;
    let (rows, columns) = shape.split_at(if axis == shape.len() as i64 { shape.len() } else { shape.axis(axis)? });
    Ok(x.reshape([product(rows), product(columns)]))
}

fn squeeze(op: &Call) -> Result<Tensor> {
    let (x, axes) = (op.input(0)?, op.setting::<Option<Vec<i64>>>(1, "axes")?);
    if let (Ok(shape), Some(axes)) = (shape_of(&x), &axes) {
        let all_fit = shape.axes(axes)?.iter().all(|&axis| shape[axis] == 1);
        ensure!(all_fit, Value, "the axes {axes:?} of shape {shape:?} do not all have extent 1");
    }
    Ok(if axes.as_ref().is_some_and(Vec::is_empty) { x } else { x.squeeze(axes.unwrap_or_default()) })
}

fn unsqueeze(op: &Call) -> Result<Tensor> {
    let (x, axes) = (op.input(0)?, op.setting::<Vec<i64>>(1, "axes")?);
    if let [only] = axes[..] {
        return Ok(x.expand_dims(only));
    }
    ensure!(axes.len() <= HIGHEST_RANK, Value, "it adds more than {HIGHEST_RANK} axes");
    let old = shape_of(&x)?;
    let mut new = Shape::from(vec![1; old.len() + axes.len()]);
    let added = new.axes(&axes)?;
    (0..new.len()).filter(|axis| !added.contains(axis)).zip(old.iter()).for_each(|(axis, &extent)| new[axis] = extent);
    Ok(x.reshape(new))
}

fn split(op: &Call) -> Result<Vec<Tensor>> {
    let (x, axis, count) = (op.input(0)?, op.attribute_or("axis", 0i64)?, op.output_count());
    let shape = shape_of(&x)?;
    let extent = shape[shape.axis(axis)?];
    let even = |part: usize| extent.div_ceil(count).min(extent.saturating_sub(part * extent.div_ceil(count)));
    parts(&x, axis, &op.setting::<Option<Vec<usize>>>(1, "split")?.unwrap_or_else(|| (0..count).map(even).collect()))
}

pub fn parts(x: &Tensor, axis: i64, sizes: &[usize]) -> Result<Vec<Tensor>> {
    let size_splits = sizes.iter().map(|&size| size as i64).collect();
    let parts: Many<Tensor> = SplitV { size_splits, split_dim: axis, num_split: sizes.len() }.call(x);
    parts.iter().find_map(Tensor::error).cloned().map_or(Ok(parts.into()), Err)
}

/// The axes that a setting names, or else the first `count`.
fn axes_of(op: &Call, position: usize, shape: &Shape, count: usize) -> Result<Vec<usize>> {
    let axes = op.setting::<Option<Vec<i64>>>(position, "axes")?.unwrap_or_else(|| (0..count as i64).collect());
    ensure!(axes.len() == count, Value, "it has {} axes, and settings for {count}", axes.len());
    shape.axes(&axes)
}

fn slice(op: &Call) -> Result<Tensor> {
    let (x, starts, ends) = (op.input(0)?, op.setting::<Vec<i64>>(1, "starts")?, op.setting::<Vec<i64>>(2, "ends")?);
    let (shape, steps) = (shape_of(&x)?, op.setting::<Option<Vec<i64>>>(4, "steps")?.unwrap_or(vec![1; starts.len()]));
    ensure!([ends.len(), steps.len()] == [starts.len(); 2], Value, "its starts, ends and steps differ in number");
    let [mut begin, mut end, mut strides] = [0, i64::MAX, 1].map(|whole| vec![whole; shape.len()]);
    for (entry, axis) in axes_of(op, 3, &shape, starts.len())?.into_iter().enumerate() {
        (begin[axis], end[axis], strides[axis]) = (starts[entry], ends[entry], steps[entry]);
    }
    Ok(x.strided_slice(begin, end, strides))
}

fn pad(op: &Call) -> Result<Tensor> {
    let (x, pads) = (op.input(0)?, op.setting::<Vec<i64>>(1, "pads")?);
    let (shape, count) = (shape_of(&x)?, share(pads.len(), 2, "sides")?);
    let mut sides = vec![[0; 2]; shape.len()];
    for (entry, axis) in axes_of(op, 3, &shape, count)?.into_iter().enumerate() {
        sides[axis] = [pads[entry], pads[count + entry]];
    }
    let mode = op.choice("mode", &["constant", "reflect", "edge", "wrap"])?;
    if mode == "constant" {
        let fill = op.optional(2).or(op.attribute::<Option<f64>>("value")?.map(|value| x.scalar_like(value)));
        return padded(&x, &sides, fill.as_ref());
    }
    let mut x = padded(&x, &Vec::from_iter(sides.iter().map(|sides| sides.map(|side| side.min(0)))), None)?;
    for (axis, [before, after]) in sides.into_iter().enumerate().filter(|(_, [a, b])| *a > 0 || *b > 0) {
        let last = shape_of(&x)?[axis] as i64 - 1;
        let places = Tensor::arange(DType::I64, -before.max(0), after.max(0).saturating_add(last + 1), 1);
        let sources = match mode {
            "edge" => places.clamp(0.0, last),
            "wrap" => places.floor_mod(last + 1),
            _ => last - (places.floor_mod(2 * last) - last).abs(),
        };
        x = x.gather(sources, axis as i64);
    }
    Ok(x)
}

fn center_crop_pad(op: &Call) -> Result<Tensor> {
    let (x, sizes) = (op.input(0)?, op.setting::<Vec<usize>>(1, "shape")?);
    let shape = shape_of(&x)?;
    let mut sides = vec![[0; 2]; shape.len()];
    for (&size, axis) in sizes.iter().zip(axes_of(op, 2, &shape, sizes.len())?) {
        let added = size as i64 - shape[axis] as i64;
        sides[axis] = [added / 2, added - added / 2];
    }
    padded(&x, &sides, None)
}

/// The side of a block, and whether a channel's blocks are neighbours.
fn blocks(op: &Call) -> Result<(usize, bool)> {
    Ok((op.attribute("blocksize")?, op.choice("mode", &["DCR", "CRD"])? == "CRD"))
}

fn depth_to_space(op: &Call) -> Result<Tensor> {
    let (x, (side, channels_first)) = (op.input(0)?, blocks(op)?);
    let [n, depth, h, w] = extents(&x)?;
    let c = share(depth, side.saturating_mul(side), "cells of a block")?;
    let cells = match channels_first {
        true => x.reshape([n, c, side, side, h, w]).transpose([0, 1, 4, 2, 5, 3]),
        false => x.reshape([n, side, side, c, h, w]).transpose([0, 3, 4, 1, 5, 2]),
    };
    Ok(cells.reshape([n, c, h.saturating_mul(side), w.saturating_mul(side)]))
}

fn space_to_depth(op: &Call) -> Result<Tensor> {
    let (x, (side, channels_first)) = (op.input(0)?, blocks(op)?);
    let [n, c, height, width] = extents(&x)?;
    let (h, w) = (share(height, side, "rows of a block")?, share(width, side, "columns of a block")?);
    let order = if channels_first { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
    Ok(x.reshape([n, c, h, side, w, side]).transpose(order).reshape([n, product(&[c, side, side]), h, w]))
}
