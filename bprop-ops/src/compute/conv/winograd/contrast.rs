//! Finds data on which the method would be less accurate than the definition.
//!
//! Its rounding errors follow the largest value of a tile and of a kernel, where the definition's follow only the
//! products within a window.

use std::sync::atomic::{AtomicBool, Ordering};

use bprop_core::Real;
use bprop_core::kernel::{parallel, vectorize};

use super::{TILE, tilings};
use crate::compute::conv::Geometry;
use crate::compute::conv::lanes::LANES;
use crate::compute::scratch::with_scratch;
use crate::compute::split::{pairs, ranges, task_count};

/// How many times larger than its surroundings a value may be.
const CONTRAST: f64 = 256.0;
const MOST_TASKS: usize = 32;

/// Whether no tile of the images `x` dwarfs one of its windows, each measured by its largest value in any channel.
pub(super) fn images_are_even<T: Real>(geometry: &Geometry, x: &[T]) -> bool {
    let (input, output) = tilings(geometry);
    let ([height, width], [top, left], [strips, across]) = (input.size, input.margin, input.tiles);
    let (pitch, image_len) = (across * TILE + 2, input.channels * height * width);
    // Reading a value takes as long as several multiply-adds.
    let tasks = task_count(8 * x.len(), MOST_TASKS);
    let bands = ranges(strips, tasks.div_ceil(geometry.batch), 1);
    let even = AtomicBool::new(true);
    parallel(pairs(ranges(geometry.batch, tasks, 1), bands), |(images, band)| {
        let (first, lines) = (band.start * TILE, band.len() * TILE + 2);
        let rows = first.saturating_sub(top)..(first + lines - top).min(height);
        with_scratch(rows.len() * width + 2 * lines * pitch, |scratch| {
            let (peaks, scratch) = scratch.split_at_mut(rows.len() * width);
            let (padded, windows) = scratch.split_at_mut(lines * pitch);
            padded.fill(T::ZERO);
            for image in x.chunks_exact(image_len).take(images.end).skip(images.start) {
                fill_with_peaks(peaks, &image[rows.start * width..], height * width);
                for (row, peaks) in rows.clone().zip(peaks.chunks_exact(width)) {
                    padded[(row + top - first) * pitch + left..][..width].copy_from_slice(peaks);
                }
                fill_with_window_peaks(windows, padded, pitch);
                let is_even = pairs(band.clone(), 0..across).all(|(strip, tile)| {
                    let outputs = |axis: usize, at: usize| at * TILE..output.size[axis].min((at + 1) * TILE);
                    let (mut least, mut most) = (T::INFINITY, T::ZERO);
                    for i in outputs(0, strip) {
                        for j in outputs(1, tile) {
                            let peak = windows[(i - first) * pitch + j];
                            // A window that is mostly padding is often blank by chance.
                            let is_rim =
                                || i + 2 == top || j + 2 == left || i + 1 == top + height || j + 1 == left + width;
                            least = if peak < least && !(peak == T::ZERO && is_rim()) { peak } else { least };
                            most = larger(peak, most);
                        }
                    }
                    most <= least * T::of(CONTRAST)
                });
                if !is_even {
                    return even.store(false, Ordering::Relaxed);
                }
            }
        });
    });
    even.into_inner()
}

/// Whether no weight dwarfs the mean of a tap over all the kernels. A tap that is masked throughout does not count.
pub(super) fn filter_is_even<T: Real>(w: &[T]) -> bool {
    let (mut sums, mut peaks) = ([T::ZERO; 9 * LANES], [T::ZERO; 9 * LANES]);
    vectorize(
        #[inline(always)]
        || {
            for kernels in w.chunks(9 * LANES) {
                for ((sum, peak), weight) in sums.iter_mut().zip(&mut peaks).zip(kernels) {
                    (*sum, *peak) = (*sum + weight.abs(), larger(weight.abs(), *peak));
                }
            }
        },
    );
    let most = peaks.into_iter().fold(T::ZERO, larger).to_f64();
    let mean = |tap: usize| sums[tap..].iter().step_by(9).map(|sum| sum.to_f64()).sum::<f64>() / (w.len() / 9) as f64;
    (0..9).map(mean).all(|mean| mean == 0.0 || most <= mean * CONTRAST)
}

/// The largest magnitude at each position of channels that start `plane` apart.
fn fill_with_peaks<T: Real>(peaks: &mut [T], channels: &[T], plane: usize) {
    peaks.fill(T::ZERO);
    vectorize(
        #[inline(always)]
        || {
            for channel in channels.chunks(plane) {
                for (peak, value) in peaks.iter_mut().zip(channel) {
                    *peak = larger(value.abs(), *peak);
                }
            }
        },
    );
}

/// The largest value of each window, at the place of its first.
fn fill_with_window_peaks<T: Real>(windows: &mut [T], values: &[T], pitch: usize) {
    windows.copy_from_slice(values);
    vectorize(
        #[inline(always)]
        || {
            for tap in 1..9 {
                for (peak, &value) in windows.iter_mut().zip(&values[tap / 3 * pitch + tap % 3..]) {
                    *peak = larger(value, *peak);
                }
            }
        },
    );
}

/// One instruction. A NaN may go unnoticed here, since it shows in the result.
#[inline(always)]
fn larger<T: Real>(value: T, peak: T) -> T {
    if value > peak { value } else { peak }
}
