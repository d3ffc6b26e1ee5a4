//! Where a sliding window lies along one axis.

use std::ops::Range;

use crate::prelude::*;

/// The largest kernel, stride, dilation or padding, which keeps all arithmetic on them from overflowing.
pub(super) const LARGEST: usize = i32::MAX as usize;

/// How a convolution or a pooling pads its input.
#[derive(Attribute, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WindowPadding {
    /// Not at all.
    Valid,
    /// Just enough for `ceil(size / stride)` windows, half on each side. An odd cell goes after the input.
    Same,
    /// By the amounts in another attribute.
    Pad,
}

/// A window, before it meets an input.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub(super) kernel: usize,
    pub(super) stride: usize,
    pub(super) dilation: usize,
}

/// A window that fits an axis of `size` cells, with its padding, in `count` places.
#[derive(Clone, Copy)]
pub(super) struct Sliding {
    pub(super) window: Window,
    pub(super) size: usize,
    pub(super) before: usize,
    pub(super) after: usize,
    pub(super) count: usize,
}

impl Window {
    pub(super) fn slide(self, size: usize, mode: WindowPadding, pad: [usize; 2]) -> Result<Sliding> {
        let Self { kernel, stride, dilation } = self;
        for (name, value) in [("kernel size", kernel), ("stride", stride), ("dilation", dilation)] {
            ensure!((1..=LARGEST).contains(&value), Value, "a {name} must be from 1 to {LARGEST}, not {value}");
        }
        ensure!(pad.iter().all(|&pad| pad <= LARGEST), Value, "the padding {pad:?} exceeds {LARGEST}");
        ensure!(size <= isize::MAX as usize / 2, Value, "an axis of {size} cells is too large");
        ensure!(mode == WindowPadding::Pad || pad == [0, 0], Value, "the padding {pad:?} needs pad_mode \"pad\"");
        let span = (kernel - 1) * dilation + 1;
        let [before, after] = match mode {
            WindowPadding::Same => {
                let total = (size.next_multiple_of(stride) + span).saturating_sub(stride + size);
                [total / 2, total - total / 2]
            }
            _ => pad,
        };
        let padded = before + size + after;
        ensure!(span <= padded, Value, "the kernel spans {span} cells, but the padded input has only {padded}");
        Ok(Sliding { window: self, size, before, after, count: (padded - span) / stride + 1 })
    }
}

impl Sliding {
    /// The depth of an input that has none.
    pub(super) const FLAT: Self =
        Self { window: Window { kernel: 1, stride: 1, dilation: 1 }, size: 1, before: 0, after: 0, count: 1 };

    /// The places at which one tap of the kernel reads a real cell, and the first of those cells.
    pub(super) fn reading(&self, tap: usize) -> (Range<usize>, usize) {
        let Window { stride, dilation, .. } = self.window;
        let first_at = |padded: usize| padded.saturating_sub(tap * dilation).div_ceil(stride).min(self.count);
        let places = first_at(self.before)..first_at(self.before + self.size);
        let first = (places.start * stride + tap * dilation).saturating_sub(self.before);
        (places, first)
    }
}

/// Depth, height and width, of which `slide` gives the last `rank`.
pub(super) fn three_axes(rank: usize, slide: impl Fn(usize) -> Result<Sliding>) -> Result<[Sliding; 3]> {
    let mut axes = [Sliding::FLAT; 3];
    for (axis, sliding) in axes[3 - rank..].iter_mut().enumerate() {
        *sliding = slide(axis)?;
    }
    Ok(axes)
}

/// The number of axes behind the batch and the channels, if it is 1, 2 or 3.
pub(super) fn spatial_rank(x: &[usize]) -> Result<usize> {
    ensure!((3..=5).contains(&x.len()), Value, "`x` must have rank 3, 4 or 5, not shape {x:?}");
    Ok(x.len() - 2)
}

/// Refuses a shape that is not a batch of channels with `rank` spatial axes.
pub(super) fn require_images(name: &str, shape: &[usize], rank: usize) -> Result<()> {
    ensure!(shape.len() == rank + 2, Value, "`{name}` must have rank {}, not shape {shape:?}", rank + 2);
    Ok(())
}

/// Refuses a gradient, or the input of a transposed operation, that does not have the shape of the forward result.
pub(super) fn require_result_shape(found: &Shape, expected: &Shape) -> Result<()> {
    ensure!(found == expected, Value, "the forward operation gives shape {expected:?}, not {found:?}");
    Ok(())
}

/// `shape` with other extents on its last axes.
pub(super) fn ending_in(shape: &[usize], extents: &[usize]) -> Shape {
    shape[..shape.len() - extents.len()].iter().chain(extents).copied().collect()
}

/// The last two extents.
pub(super) fn plane_of(shape: &[usize]) -> [usize; 2] {
    shape.last_chunk().copied().unwrap_or_default()
}
