//! Resizing, one axis after another. Where each result is read depends only on shapes, so that work folds away.

use super::prelude::*;
use super::sampling::cubic;

operators! {
    "Resize" [constants(1, 2, 3)] => |op| resize(op, op.opset() < 11),
    "Upsample" [constants(1)] => |op| resize(op, true),
}

/// An axis that goes from `from` cells to `to`.
#[derive(Clone, Copy)]
struct Axis {
    axis: usize,
    from: usize,
    to: usize,
    /// `to` before it was rounded.
    exact: f64,
    /// The part of the axis that `tf_crop_and_resize` reads.
    region: [f64; 2],
}

struct Method {
    filter: &'static str,
    placing: &'static str,
    rounding: &'static str,
    antialias: bool,
    excludes_outside: bool,
    cubic_a: f64,
}

const PLACINGS: [&str; 7] = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
];

/// Before opset 11 there are only scales, and one way to place the cells.
fn resize(op: &Call, is_old: bool) -> Result<Tensor> {
    let rounding = op.choice("nearest_mode", &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])?;
    let method = Method {
        filter: op.choice("mode", &["nearest", "linear", "cubic"])?,
        placing: if is_old { "asymmetric" } else { op.choice("coordinate_transformation_mode", &PLACINGS)? },
        rounding: if is_old { "floor" } else { rounding },
        antialias: op.flag("antialias", false)?,
        excludes_outside: op.flag("exclude_outside", false)?,
        cubic_a: op.attribute_or("cubic_coeff_a", -0.75)?,
    };
    let (x, outside) = (op.input(0)?, op.attribute_or("extrapolation_value", 0.0)?);
    let mut shape = shape_of(&x)?;
    let mut axes = axes(op, &shape, is_old, method.placing == "tf_crop_and_resize")?;
    axes.retain(|axis| axis.exact != axis.from as f64 || axis.to != axis.from || axis.region != [0.0, 1.0]);
    axes.iter().for_each(|axis| shape[axis.axis] = axis.to);
    if let Some(primitive) = method.primitive(&axes, &shape).filter(|_| x.dtype().is_float()) {
        return Ok(primitive.call(x));
    }
    let resized = |x: &Tensor| axes.iter().fold(x.clone(), |x, &axis| method.resized(&x, axis, shape.len(), outside));
    Ok(match method.filter {
        _ if x.dtype().is_float() => resized(&x),
        "nearest" => resized(&x),
        _ => on_floats(&x, &|x| resized(x).round()),
    })
}

fn axes(op: &Call, shape: &Shape, is_old: bool, crops: bool) -> Result<Vec<Axis>> {
    let list = |position, name| op.setting::<Option<Vec<f64>>>(position, name).map(Option::unwrap_or_default);
    let axes = shape.axes(&op.attribute_or("axes", Vec::from_iter(0..shape.len() as i64))?)?;
    let (scales, sizes) = (list(if is_old { 1 } else { 2 }, "scales")?, list(3, "sizes")?);
    let (count, region) = (axes.len(), if crops { list(1, "roi")? } else { Vec::new() });
    let is_one = scales.len() + sizes.len() == count && (scales.is_empty() || sizes.is_empty());
    ensure!(is_one && scales.iter().all(|&scale| scale > 0.0), Value, "it needs {count} sizes or positive scales");
    ensure!(region.is_empty() || region.len() == 2 * count, Value, "`roi` must have {} numbers", 2 * count);
    let ratios = sizes.iter().zip(&axes).map(|(size, &axis)| size / shape[axis] as f64);
    let common = match op.choice("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])? {
        "stretch" => None,
        "not_larger" => ratios.reduce(f64::min),
        _ => ratios.reduce(f64::max),
    };
    let axis = |(entry, &axis): (usize, &usize)| {
        let from = shape[axis];
        let (exact, to) = match (scales.get(entry), common) {
            // In `f64`, 0.7 of 10 cells would be 6.
            (Some(&scale), _) => (scale * from as f64, (scale as f32 * from as f32) as usize),
            (_, Some(scale)) => (scale * from as f64, (scale * from as f64).round() as usize),
            _ => (sizes[entry], sizes[entry] as usize),
        };
        let region = if region.is_empty() { [0.0, 1.0] } else { [region[entry], region[count + entry]] };
        Axis { axis, from, to, exact, region }
    };
    Ok(axes.iter().enumerate().map(axis).collect())
}

impl Method {
    /// The one primitive that does the same, for what PyTorch's `interpolate` exports most often.
    fn primitive(&self, axes: &[Axis], shape: &Shape) -> Option<Resize> {
        let is_whole = |axis: &Axis| axis.axis >= 2 && axis.to > 1 && axis.exact == axis.to as f64;
        let mode = match (self.filter, self.placing, self.rounding) {
            _ if self.antialias || !(3..=5).contains(&shape.len()) || !axes.iter().all(is_whole) => return None,
            ("nearest", "asymmetric", "floor") => ResizeMode::Nearest,
            ("linear", "half_pixel" | "pytorch_half_pixel" | "align_corners", _) => ResizeMode::Linear,
            _ => return None,
        };
        let (size, align_corners) = (PerAxis::Each(shape[2..].into()), self.placing == "align_corners");
        Some(Resize { size, mode, align_corners, antialias: false })
    }

    /// Where each cell of the result lies among those of the input.
    fn places(&self, Axis { from, to, exact, region: [start, end], .. }: Axis) -> Tensor {
        let (cells, from, to) = (counting(to).cast(DType::F64), from as f64, to as f64);
        let centres = (&cells + 0.5) * from / exact;
        match self.placing {
            "tf_crop_and_resize" if to <= 1.0 => cells + 0.5 * (start + end) * (from - 1.0),
            "pytorch_half_pixel" | "align_corners" if to <= 1.0 => cells,
            "tf_crop_and_resize" | "align_corners" => {
                start * (from - 1.0) + cells * (end - start) * (from - 1.0) / (to - 1.0)
            }
            "half_pixel_symmetric" => centres - 0.5 + 0.5 * from * (1.0 - to / exact),
            "asymmetric" => cells * from / exact,
            "tf_half_pixel_for_nn" => centres,
            _ => centres - 0.5,
        }
    }

    fn resized(&self, x: &Tensor, axis: Axis, rank: usize, outside: f64) -> Tensor {
        let (places, last, at) = (self.places(axis), axis.from as f64 - 1.0, axis.axis as i64);
        let read = |cells: &Tensor| x.gather(cells.clamp(0.0, last).cast(DType::I64), at);
        let is_inside = |cells: &Tensor| cells.greater_equal(0.0).logical_and(cells.less_equal(last));
        let y = match (self.filter, self.rounding) {
            ("nearest", "floor") => read(&places.floor()),
            ("nearest", "ceil") => read(&places.ceil()),
            ("nearest", "round_prefer_floor") => read(&(&places - 0.5).ceil()),
            ("nearest", _) => read(&(&places + 0.5).floor()),
            (filter, _) => {
                let width = if self.antialias { (axis.from as f64 / axis.exact).clamp(1.0, 1e9) } else { 1.0 };
                let (reach, places) =
                    ((width * if filter == "cubic" { 2.0 } else { 1.0 }).ceil(), places.expand_dims(1));
                let cells = places.floor() + Tensor::arange(DType::F64, 1.0 - reach, 1.0 + reach, 1.0);
                let distances = (&cells - places).abs() / width;
                let weights =
                    if filter == "cubic" { cubic(&distances, self.cubic_a) } else { (1.0 - distances).relu() };
                let weights = if self.excludes_outside { is_inside(&cells).select(weights, 0.0) } else { weights };
                let shape = [&weights.shape()[..], &vec![1; rank - 1 - axis.axis]].concat();
                (read(&cells) * (&weights / weights.sum_keeping(1)).reshape(shape).cast(x.dtype())).sum_over(at + 1)
            }
        };
        let crops = self.placing == "tf_crop_and_resize";
        if crops { along(&is_inside(&places), axis.axis, rank).select(&y, y.scalar_like(outside)) } else { y }
    }
}
