//! Reading images between their cells.

use super::prelude::*;

operators! {
    "GridSample" => grid_sample,
    "AffineGrid" [constants(1)] => |op| {
        let grid = AffineGrid { align_corners: op.flag("align_corners", false)?, output_size: op.setting(1, "size")? };
        Ok(grid.call::<Tensor>(op.input(0)?))
    },
    "RoiAlign" => roi_align,
}

/// Keys's cubic filter, at distances of 0 or more.
pub fn cubic(d: &Tensor, a: f64) -> Tensor {
    let (near, far) = (((a + 2.0) * d - (a + 3.0)) * d.square() + 1.0, a * (((d - 5.0) * d + 8.0) * d - 4.0));
    d.less_equal(1.0).select(near, d.less(2.0).select(far, 0.0))
}

/// The grid of points that lie at these places, in cells, along each axis of `space`.
pub fn at_cells(places: Vec<Tensor>, space: &[usize]) -> Tensor {
    let scaled = places.iter().zip(space).rev().map(|(places, &extent)| (2.0 * places + 1.0) / extent as f64 - 1.0);
    Tensor::stack(Vec::from_iter(scaled), -1)
}

/// The samples `[N, C, points]` of one to three axes, at a `grid [N, ..., axes]`.
pub fn sampled(
    x: &Tensor,
    grid: &Tensor,
    interpolation_mode: GridInterpolation,
    padding_mode: GridPadding,
    align_corners: bool,
) -> Result<Tensor> {
    let (n, c, space) = images(x)?;
    let points = share(grid.meta()?.size(), n.max(1) * space.len(), "points")?;
    let y: Tensor = match space[..] {
        [width] => {
            let (row, grid) =
                (x.reshape([n, c, 1, width]), grid.reshape([n, points, 1]).pad(vec![[0, 0], [0, 0], [0, 1]]));
            return sampled(&row, &grid, interpolation_mode, padding_mode, align_corners);
        }
        [_, _] => {
            GridSampler2D { interpolation_mode, padding_mode, align_corners }.call((x, grid.reshape([n, 1, points, 2])))
        }
        _ => GridSampler3D { interpolation_mode, padding_mode, align_corners }
            .call((x, grid.reshape([n, 1, 1, points, 3]))),
    };
    Ok(y.reshape([n, c, points]))
}

fn grid_sample(op: &Call) -> Result<Tensor> {
    let ([x, grid], corners) = (op.first()?, op.flag("align_corners", false)?);
    let (padding, (n, c, space), shape) =
        (op.attribute_or("padding_mode", GridPadding::Zeros)?, images(&x)?, shape_of(&grid)?);
    let fits = (1..=3).contains(&space.len()) && shape.len() == space.len() + 2 && shape.last() == Some(&space.len());
    ensure!(fits, Value, "a grid of shape {shape:?} does not sample {space:?}");
    let extents = integers(&space).reverse(0).cast(grid.dtype());
    let (unit, centre) =
        (if corners { (&extents - 1.0).maximum(1.0) } else { extents.clone() } / 2.0, (extents - 1.0) / 2.0);
    let places = || grid.reshape([n, 1, product(&shape[1..=space.len()]), space.len()]) * &unit + &centre;
    let read = |cells: &Tensor| sampled(&x, &((cells - &centre) / &unit), GridInterpolation::Nearest, padding, corners);
    let y = match op.choice("mode", &["linear", "bilinear", "nearest", "cubic", "bicubic"])? {
        "linear" | "bilinear" => sampled(&x, &grid, GridInterpolation::Bilinear, padding, corners)?,
        // Here a half goes to the even cell, and in the primitive away from zero.
        "nearest" => read(&places().round())?,
        _ => {
            let (places, mut y) = (places(), x.scalar_like(0.0));
            for tap in 0..1usize << (2 * space.len()) {
                let steps = Vec::from_iter((0..space.len()).map(|axis| tap >> (2 * axis) & 3));
                let cells = places.floor() + (integers(&steps).cast(grid.dtype()) - 1.0);
                y += cubic(&(&cells - &places).abs(), -0.75).prod_over(-1) * read(&cells)?;
            }
            y
        }
    };
    Ok(y.reshape([&[n, c], &shape[1..=space.len()]].concat()))
}

fn roi_align(op: &Call) -> Result<Tensor> {
    let [x, boxes, images] = op.first()?;
    op.choice("mode", &["avg"])?;
    let shifts = op.choice("coordinate_transformation_mode", &["half_pixel", "output_half_pixel"])? == "half_pixel";
    let align = ROIAlign {
        pooled_height: op.attribute_or("output_height", 1)?,
        pooled_width: op.attribute_or("output_width", 1)?,
        spatial_scale: op.attribute_or("spatial_scale", 1.0)?,
        sample_num: op.attribute_or("sampling_ratio", 0)?,
        aligned: shifts && op.opset() >= 16,
    };
    Ok(align.call((x, Tensor::concat([images.cast(boxes.dtype()).expand_dims(1), boxes], 1))))
}
