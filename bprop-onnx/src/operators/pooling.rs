//! Poolings.

use super::prelude::*;
use super::reduce::norm;
use super::windows::{Window, convolution, spatial};

operators! {
    "MaxPool" => max_pool,
    "AveragePool" => average_pool,
    "LpPool" => |op| {
        let (x, p) = (op.input(0)?, op.attribute_or("p", 2.0)?);
        Ok(sums(&x.abs().pow(p), &pooled(op, &x)?.1)?.pow(1.0 / p))
    },
    "GlobalAveragePool" => |op| global(op, &|x, axes| x.mean_keeping(axes)),
    "GlobalMaxPool" => |op| global(op, &|x, axes| x.max_keeping(axes)),
    "GlobalLpPool" => |op| op.attribute_or("p", 2).and_then(|p| global(op, &|x, axes| norm(x, p, (axes, true)))),
    "MaxUnpool" [constants(2)] => max_unpool,
}

fn global(op: &Call, reduce: &dyn Fn(&Tensor, &[i64]) -> Tensor) -> Result<Tensor> {
    let x = op.input(0)?;
    let rank = images(&x)?.2.len() as i64;
    Ok(if rank == 0 { x } else { reduce(&x, &Vec::from_iter(2..2 + rank)) })
}

/// The windows, and the same with more padding at the end if `ceil_mode` keeps one that overhangs.
fn pooled(op: &Call, x: &Tensor) -> Result<(Vec<Window>, Vec<Window>)> {
    let (space, kernel) = (images(x)?.2, op.attribute::<Vec<usize>>("kernel_shape")?);
    let rounds_up = op.flag("ceil_mode", false)?;
    let windows =
        if rounds_up { Window::overhanging(op, &kernel, &space)? } else { Window::over(op, &kernel, &space)? };
    let extended = |(window, &extent): (&Window, &usize)| {
        let ([before, after], whole) = (window.pads, window.padded(extent));
        let fitting = whole.saturating_sub(window.covers(1)).div_ceil(window.stride) + 1;
        // A window that would start in the padding at the end is dropped.
        let count = fitting.min((before + extent).div_ceil(window.stride));
        let after = if rounds_up { window.covers(count).saturating_sub(before + extent) } else { after };
        Window { pads: [before, after], ..*window }
    };
    let extended = windows.iter().zip(space.iter()).map(extended).collect();
    Ok((windows, extended))
}

/// The sum of each window.
fn sums(x: &Tensor, windows: &[Window]) -> Result<Tensor> {
    let channels = images(x)?.1;
    let ones =
        Tensor::ones(x.dtype(), Shape::from_iter([channels, 1].into_iter().chain(windows.iter().map(|w| w.kernel))));
    Ok(convolution(windows, channels).call((x, ones, None::<Tensor>)))
}

fn average_pool(op: &Call) -> Result<Tensor> {
    let x = op.input(0)?;
    let ((windows, extended), mut cells) = (pooled(op, &x)?, images(&x)?.2);
    let mut counted = extended.clone();
    if op.flag("count_include_pad", false)? {
        // The padding then counts as cells. An overhang never does.
        for (axis, (window, own)) in counted.iter_mut().zip(windows).enumerate() {
            let after = own.pads[1].min(window.pads[1]);
            (cells[axis], window.pads) = (window.pads[0] + cells[axis] + after, [0, window.pads[1] - after]);
        }
    }
    Ok(sums(&x, &extended)? / sums(&Tensor::ones(x.dtype(), [&[1, 1], &cells[..]].concat()), &counted)?)
}

fn max_pool(op: &Call) -> Result<Vec<Tensor>> {
    let stored = op.input(0)?;
    let x = if stored.dtype().is_float() { stored.clone() } else { stored.cast(DType::F64) };
    let ((n, c, space), (_, windows)) = (images(&x)?, pooled(op, &x)?);
    let is_plain =
        |w: &Window| w.dilation == 1 && w.pads.iter().all(|&side| side < w.kernel) && w.padded(0) <= w.kernel;
    if !op.wants(1) && space.len() <= 3 && windows.iter().all(is_plain) {
        return Ok(vec![plain_max_pool(&x, &windows)?.cast(stored.dtype())]);
    }
    let sides = spatial(windows.iter().map(|window| window.pads.map(|side| side as i64)));
    let each = |of: fn(&Window) -> usize| PerAxis::Each(windows.iter().map(of).collect());
    let (kernel_size, strides, dilation) = (each(|w| w.kernel), Some(each(|w| w.stride)), each(|w| w.dilation));
    let pool = MaxPoolWithIndices { kernel_size, strides, pads: PerAxis::All(0), dilation, ceil_mode: false };
    let (y, winners): (Tensor, Tensor) = pool.call(padded(&x, &sides, Some(&x.scalar_like(f64::NEG_INFINITY)))?);
    // Indices count all the cells of the batch, and no padding.
    let cells = match op.flag("storage_order", false)? {
        false => counting(space.size()).reshape(&space),
        true => {
            let (backwards, axes) = (Shape::from_iter(space.iter().rev().copied()), (0..space.len()).rev());
            counting(space.size()).reshape(backwards).transpose(Vec::from_iter(axes))
        }
    };
    let planes = (counting(n * c) * space.size() as i64).reshape([&[n, c], &vec![1; space.len()][..]].concat());
    Ok(vec![y.cast(stored.dtype()), planes + padded(&cells, &sides[2..], None)?.take(winners)])
}

/// Without a padded copy, and without indices to save.
fn plain_max_pool(x: &Tensor, windows: &[Window]) -> Result<Tensor> {
    let ((n, c, space), flat) = (images(x)?, 3 - windows.len());
    let mut pool = MaxPool3D { pad_mode: WindowPadding::Pad, ..MaxPool3D::default() };
    for (axis, window) in (flat..).zip(windows) {
        (pool.kernel_size[axis], pool.strides[axis]) = (window.kernel, window.stride);
        pool.pad_list[2 * axis..][..2].copy_from_slice(&window.pads);
    }
    let y: Tensor = pool.call(x.reshape([&[n, c], &[1; 3][..flat], &space[..]].concat()));
    Ok(y.reshape([&[n, c], &images(&y)?.2[flat..]].concat()))
}

fn max_unpool(op: &Call) -> Result<Tensor> {
    let [x, indices] = op.first()?;
    let ((n, c, space), windows) = (images(&x)?, Window::listed(op, &op.attribute::<Vec<usize>>("kernel_shape")?)?);
    let extents =
        windows.iter().zip(space.iter()).map(|(window, &count)| window.covers(count).saturating_sub(window.padded(0)));
    let shape =
        op.setting::<Option<Vec<usize>>>(2, "output_shape")?.unwrap_or([n, c].into_iter().chain(extents).collect());
    Ok(Tensor::zeros(x.dtype(), [product(&shape)]).scatter(indices.flatten_all(), x.flatten_all(), 0).reshape(shape))
}
