//! The windows that a convolution or a pooling slides over the spatial axes.

use super::prelude::*;
use crate::stored::HIGHEST_RANK;

/// The largest kernel, stride, dilation or padding, so that their products fit an `i64`.
const LARGEST: usize = 1 << 30;

/// Along one axis.
#[derive(Clone, Copy)]
pub struct Window {
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The padding before the cells and after them.
    pub pads: [usize; 2],
}

/// A number for each of `count` axes.
pub fn per_axis(op: &Call, name: &str, count: usize, default: usize) -> Result<Vec<usize>> {
    let values = op.attribute_or(name, vec![default; count])?;
    let fit = values.len() == count && values.iter().all(|value| (default..=LARGEST).contains(value));
    ensure!(fit, Value, "`{name}` must be {count} numbers from {default} to {LARGEST}, not {values:?}");
    Ok(values)
}

/// From the padding of an axis to that of its sides.
type Sharing = fn(i64) -> [i64; 2];

/// How an operator that pads by itself shares the padding between the sides, unless it does not.
pub fn sharing(op: &Call) -> Result<Option<Sharing>> {
    Ok(match op.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""])? {
        "SAME_UPPER" => Some(|total| [total >> 1, total - (total >> 1)]),
        "SAME_LOWER" => Some(|total| [total - (total >> 1), total >> 1]),
        _ => None,
    })
}

impl Window {
    /// As the attributes list them.
    pub fn listed(op: &Call, kernel: &[usize]) -> Result<Vec<Self>> {
        let rank = kernel.len();
        let is_sound = (1..=HIGHEST_RANK).contains(&rank) && kernel.iter().all(|taps| (1..=LARGEST).contains(taps));
        ensure!(is_sound, Value, "a kernel cannot have shape {kernel:?}");
        let (strides, dilations) = (per_axis(op, "strides", rank, 1)?, per_axis(op, "dilations", rank, 1)?);
        let pads = per_axis(op, "pads", 2 * rank, 0)?;
        let window = |axis: usize| Self {
            kernel: kernel[axis],
            stride: strides[axis],
            dilation: dilations[axis],
            pads: [pads[axis], pads[rank + axis]],
        };
        Ok((0..rank).map(window).collect())
    }

    /// Over these extents, with the padding that `auto_pad` asks for. The first window may not fit.
    pub fn overhanging(op: &Call, kernel: &[usize], space: &[usize]) -> Result<Vec<Self>> {
        ensure!(kernel.len() == space.len(), Value, "a kernel of shape {kernel:?} does not fit {space:?}");
        let mut windows = Self::listed(op, kernel)?;
        if let Some(share) = sharing(op)? {
            for (window, &extent) in windows.iter_mut().zip(space) {
                let total = window.covers(extent.div_ceil(window.stride)).saturating_sub(extent);
                window.pads = share(total as i64).map(|side| side as usize);
            }
        }
        Ok(windows)
    }

    /// The same, where one window at least must fit.
    pub fn over(op: &Call, kernel: &[usize], space: &[usize]) -> Result<Vec<Self>> {
        let windows = Self::overhanging(op, kernel, space)?;
        let fit = windows.iter().zip(space).all(|(window, &extent)| window.covers(1) <= window.padded(extent));
        ensure!(fit, Value, "a kernel of shape {kernel:?} is larger than {space:?} with its padding");
        Ok(windows)
    }

    /// The cells from the first tap of so many windows to the last.
    pub fn covers(self, count: usize) -> usize {
        let cells = count.saturating_sub(1).saturating_mul(self.stride).min(1 << 61);
        cells + (self.kernel - 1) * self.dilation + 1
    }

    pub fn padded(self, extent: usize) -> usize {
        self.pads[0] + extent + self.pads[1]
    }

    /// How many windows fit.
    pub fn count(self, extent: usize) -> usize {
        (self.padded(extent) - self.covers(1)) / self.stride + 1
    }
}

/// The convolution with these windows.
pub fn convolution(windows: &[Window], groups: usize) -> Convolution {
    let each = |of: fn(&Window) -> usize| PerAxis::Each(windows.iter().map(of).collect());
    let padding = PerAxis::Each(windows.iter().flat_map(|window| window.pads).collect());
    let (stride, dilation) = (each(|window| window.stride), each(|window| window.dilation));
    Convolution { stride, dilation, padding, groups, ..Convolution::default() }
}

/// Padding for the spatial axes, as that of images.
pub fn spatial(sides: impl IntoIterator<Item = [i64; 2]>) -> Vec<[i64; 2]> {
    [[0; 2]; 2].into_iter().chain(sides).collect()
}

/// For each axis, where each tap of each window lies in the padded image, as `[taps, windows]`.
pub fn tap_places(windows: &[Window], space: &[usize]) -> Vec<Tensor> {
    let rank = windows.len();
    let counts = windows.iter().zip(space).map(|(window, &extent)| window.count(extent));
    let shape: Shape = windows.iter().map(|window| window.kernel).chain(counts).collect();
    let steps = |axis: usize, step: usize| along(&counting(shape[axis]), axis, 2 * rank) * step as i64;
    let places = |(axis, window): (usize, &Window)| {
        let places = steps(axis, window.dilation) + steps(rank + axis, window.stride);
        places.broadcast_to(&shape).reshape([product(&shape[..rank]), product(&shape[rank..])])
    };
    windows.iter().enumerate().map(places).collect()
}
