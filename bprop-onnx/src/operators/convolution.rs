//! Convolutions.

use super::prelude::*;
use super::sampling::{at_cells, sampled};
use super::windows::{Window, convolution, per_axis, sharing, spatial, tap_places};

operators! {
    "Conv" [any_dtype] => |op| {
        let [x, w] = op.first()?;
        let windows = Window::over(op, &images(&w)?.2, &images(&x)?.2)?;
        Ok(convolution(&windows, op.attribute_or("group", 1)?).call::<Tensor>((x, w, op.optional(2))))
    },
    "ConvTranspose" => conv_transpose,
    "CausalConvWithState" => causal_conv,
    "DeformConv" => deform_conv,
    "Col2Im" [constants(1, 2)] => col2im,
}

fn biased(y: Tensor, bias: Option<Tensor>) -> Result<Tensor> {
    let rank = images(&y)?.2.len() + 2;
    Ok(bias.into_iter().fold(y, |y, bias| y + along(&bias, 1, rank)))
}

/// The whole adjoint, from which the padding is then cut. An `output_shape` may also ask for more than that has.
fn conv_transpose(op: &Call) -> Result<Tensor> {
    let [x, w] = op.first()?;
    let (space, windows) = (images(&x)?.2, Window::listed(op, &images(&w)?.2)?);
    let whole = Convolution {
        transposed: true,
        padding: PerAxis::All(0),
        ..convolution(&windows, op.attribute_or("group", 1)?)
    };
    let y: Tensor = whole.call((x, w, None::<Tensor>));
    let (reached, extra, sharing) = (images(&y)?.2, per_axis(op, "output_padding", space.len(), 0)?, sharing(op)?);
    let wanted = op.attribute::<Option<Vec<usize>>>("output_shape")?;
    let wanted = wanted.map(|shape| shape[shape.len().saturating_sub(space.len())..].to_vec());
    let sides = windows.iter().enumerate().map(|(axis, window)| {
        let total = |size: usize| (reached[axis] + extra[axis]) as i64 - size as i64;
        let [before, after] = match (wanted.as_ref().and_then(|shape| shape.get(axis)), sharing) {
            (Some(&size), None) => [total(size).max(0) - total(size).max(0) / 2, total(size).min(total(size) / 2)],
            (Some(&size), Some(share)) => share(total(size)),
            (None, Some(share)) => share(total(space[axis] * window.stride)),
            (None, None) => window.pads.map(|side| side as i64),
        };
        [-before, (extra[axis] as i64).saturating_sub(after)]
    });
    biased(padded(&y, &spatial(sides), None)?, op.optional(2))
}

fn causal_conv(op: &Call) -> Result<[Tensor; 2]> {
    let ([x, w], dilation) = (op.first()?, op.attribute_or("dilation", 1usize)?);
    let ([n, c, length], [_, _, taps]) = (extents(&x)?, extents(&w)?);
    let memory = taps.saturating_sub(1).saturating_mul(dilation);
    let all = Tensor::concat([op.optional(3).unwrap_or(Tensor::zeros(x.dtype(), [n, c, memory])), x.clone()], 2);
    let depthwise = Convolution { dilation: PerAxis::All(dilation), groups: c, ..Convolution::default() };
    let y = if length == 0 { x } else { depthwise.call((&all, w, op.optional(2))) };
    let is_plain = op.choice("activation", &["none", "silu", "swish"])? == "none";
    Ok([if is_plain { y } else { y.silu() }, all.narrow(2, length, memory)])
}

/// Samples the image at each tap, moved by its offset, and multiplies by the filters.
fn deform_conv(op: &Call) -> Result<Tensor> {
    let [x, w, offsets] = op.first()?;
    let ((n, c, space), (filters, _, kernel), out) = (images(&x)?, images(&w)?, images(&offsets)?.2);
    let (windows, moved, groups) =
        (Window::over(op, &kernel, &space)?, op.attribute_or("offset_group", 1)?, op.attribute_or("group", 1)?);
    let (each, taps, cells) = (share(c, moved, "groups of offsets")?, kernel.size(), out.size());
    let planes = n.saturating_mul(moved);
    let offsets = offsets.reshape([planes, taps, space.len(), cells]);
    let places = tap_places(&windows, &space).into_iter().zip(&windows).enumerate().map(|(axis, (places, window))| {
        (places - window.pads[0] as i64).cast(x.dtype()) + offsets.index_axis(2, axis as i64)
    });
    let x = x.reshape([&[planes, each], &space[..]].concat());
    let samples =
        sampled(&x, &at_cells(places.collect(), &space), GridInterpolation::Bilinear, GridPadding::Zeros, false)?;
    let samples = samples.reshape([planes, each, taps, cells]);
    let samples = op.optional(4).into_iter().fold(samples, |all, mask| all * mask.reshape([planes, 1, taps, cells]));
    let depth = share(c, groups, "groups")?.saturating_mul(taps);
    let y = w
        .reshape([groups, share(filters, groups, "groups")?, depth])
        .matmul(samples.reshape([n, groups, depth, cells]));
    biased(y.reshape([&[n, filters], &out[..]].concat()), op.optional(3))
}

/// Adds each tap of each window to the cell where it lies.
fn col2im(op: &Call) -> Result<Tensor> {
    let (x, space) = (op.input(0)?, op.setting::<Vec<usize>>(1, "image_shape")?);
    let kernel = op.setting::<Vec<usize>>(2, "block_shape")?;
    Tensor::zeros(x.dtype(), &space).meta()?;
    let ([n, rows, count], windows) = (extents(&x)?, Window::over(op, &kernel, &space)?);
    let c = share(rows, product(&kernel), "taps")?;
    let whole: Shape = windows.iter().zip(&space).map(|(window, &extent)| window.padded(extent)).collect();
    let axes = tap_places(&windows, &space).into_iter().zip(whole.iter());
    let cells = axes.fold(Tensor::scalar(0i64), |cells, (places, &extent)| cells * extent as i64 + places);
    let taps = x.reshape([n, c, product(&kernel).saturating_mul(count)]);
    let sums = Tensor::zeros(x.dtype(), [n, c, whole.size()]).index_add(cells.flatten_all(), taps, 2);
    let cut = spatial(windows.iter().map(|window| window.pads.map(|side| -(side as i64))));
    padded(&sums.reshape([&[n, c], &whole[..]].concat()), &cut, None)
}
