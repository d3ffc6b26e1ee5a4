//! Moves values between an image and the matrix of its patches, which has a row for each channel and tap of the kernel,
//! and a column for each output position.

use std::ops::Range;

use bprop_core::Real;
use bprop_core::kernel::vectorize;
use ndarray::indices;

use super::Geometry;
use super::lanes::{array, keep_loop_scalar};
use crate::compute::scratch::{OrFail, reserve};

/// The part of a row of patches that comes from one row of the image.
pub(super) struct Run {
    pub(super) tap: usize,
    pub(super) in_patches: usize,
    pub(super) in_image: usize,
    pub(super) len: usize,
}

/// Where the patches of some output positions lie in a channel. The same runs serve every channel of every image.
pub(super) struct Patches {
    pub(super) positions: Range<usize>,
    pub(super) runs: Vec<Run>,
    /// The distance in the image between the elements of a run.
    pub(super) step: usize,
    /// The elements that one channel takes in the image, and in the matrix.
    plane: usize,
    block: usize,
    /// Whether some patches reach into the padding, which no run covers.
    pub(super) padded: bool,
}

impl Patches {
    /// Locates the patches of `positions`, for a matrix whose rows start `pitch` apart.
    pub(super) fn new(geometry: &Geometry, positions: Range<usize>, pitch: usize) -> Self {
        let Geometry { input, kernel, stride, dilation, pad_before, .. } = *geometry;
        let [_, height, width] = geometry.output();
        let mut runs = Vec::new();
        for (row, tap) in indices(kernel).into_iter().enumerate() {
            let tap = [tap.0, tap.1, tap.2];
            let source = |axis: usize, at: usize| {
                (at * stride[axis] + tap[axis] * dilation[axis])
                    .checked_sub(pad_before[axis])
                    .filter(|&i| i < input[axis])
            };
            let first_reading = |padded: usize| padded.saturating_sub(tap[2] * dilation[2]).div_ceil(stride[2]);
            let inside = first_reading(pad_before[2])..first_reading(pad_before[2] + input[2]).min(width);
            for line in positions.start / width..positions.end.div_ceil(width) {
                let start = (line * width + inside.start).max(positions.start);
                let end = (line * width + inside.end).min(positions.end);
                if start < end
                    && let Some(z) = source(0, line / height)
                    && let Some(y) = source(1, line % height)
                    && let Some(x) = source(2, start - line * width)
                {
                    let in_image = (z * input[1] + y) * input[2] + x;
                    reserve(&mut runs, 1).or_fail();
                    runs.push(Run {
                        tap: row,
                        in_patches: row * pitch + start - positions.start,
                        in_image,
                        len: end - start,
                    });
                }
            }
        }
        let padded = runs.iter().map(|run| run.len).sum::<usize>() < geometry.taps() * positions.len();
        Self { positions, runs, step: stride[2], plane: geometry.in_plane(), block: geometry.taps() * pitch, padded }
    }

    /// Copies the patches of all the channels in `image` into `matrix`, leaving the padding's places as they are.
    pub(super) fn unfold<T: Real>(&self, matrix: &mut [T], image: &[T]) {
        vectorize(
            #[inline(always)]
            || {
                for (matrix, image) in matrix.chunks_mut(self.block).zip(image.chunks_exact(self.plane)) {
                    for run in &self.runs {
                        let (to, from) = (&mut matrix[run.in_patches..][..run.len], &image[run.in_image..]);
                        match self.step {
                            1 => gather::<T, 1>(to, from),
                            2 if from.len() >= 2 * run.len => gather::<T, 2>(to, from),
                            step => to.iter_mut().enumerate().for_each(|(i, to)| *to = from[i * step]),
                        }
                    }
                }
            },
        );
    }

    /// Adds the patches in `matrix` to their places in all the channels of `image`: the adjoint of `unfold`.
    pub(super) fn fold<T: Real>(&self, image: &mut [T], matrix: &[T]) {
        vectorize(
            #[inline(always)]
            || {
                for (matrix, image) in matrix.chunks(self.block).zip(image.chunks_exact_mut(self.plane)) {
                    for run in &self.runs {
                        let (to, from) = (&mut image[run.in_image..], &matrix[run.in_patches..][..run.len]);
                        match self.step {
                            1 => add(&mut to[..run.len], from),
                            step => from.iter().enumerate().for_each(|(i, &from)| to[i * step] += from),
                        }
                    }
                }
            },
        );
    }
}

// Runs are short, so a call to `memcpy` or a scalar tail would take most of their time. These loops move whole vectors,
// of which the last overlaps the one before it.

/// `to[i] = from[i * STEP]`
#[inline(always)]
fn gather<T: Real, const STEP: usize>(to: &mut [T], from: &[T]) {
    #[inline(always)]
    fn by<T: Real, const STEP: usize, const N: usize>(to: &mut [T], from: &[T]) {
        let last = to.len() - N;
        let mut at = 0;
        loop {
            keep_loop_scalar();
            let start = at.min(last);
            let from = &from[start * STEP..][..N * STEP];
            to[start..][..N].copy_from_slice(&array::<T, N>(|i| from[i * STEP]));
            if at >= last {
                break;
            }
            at += N;
        }
    }
    match to.len() {
        16.. => by::<T, STEP, 16>(to, from),
        8.. => by::<T, STEP, 8>(to, from),
        4.. => by::<T, STEP, 4>(to, from),
        _ => by::<T, STEP, 1>(to, from),
    }
}

/// `to[i] += from[i]`
#[inline(always)]
fn add<T: Real>(to: &mut [T], from: &[T]) {
    #[inline(always)]
    fn sum<T: Real, const N: usize>(a: &[T], b: &[T]) -> [T; N] {
        let (a, b) = (&a[..N], &b[..N]);
        array(|i| a[i] + b[i])
    }
    #[inline(always)]
    fn by<T: Real, const N: usize>(to: &mut [T], from: &[T]) {
        // Summed first, so that the overlap is added once.
        let last = to.len() - N;
        let tail = sum::<T, N>(&to[last..], &from[last..]);
        let mut at = 0;
        while at < last {
            keep_loop_scalar();
            let sums = sum::<T, N>(&to[at..], &from[at..]);
            to[at..][..N].copy_from_slice(&sums);
            at += N;
        }
        to[last..].copy_from_slice(&tail);
    }
    match to.len() {
        16.. => by::<T, 16>(to, from),
        8.. => by::<T, 8>(to, from),
        4.. => by::<T, 4>(to, from),
        _ => by::<T, 1>(to, from),
    }
}
