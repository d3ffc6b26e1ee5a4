//! 3 by 3 convolutions of stride 1 with a quarter of the multiplications, by Winograd's F(4×4, 3×3).
//!
//! Once tiles of the image and the kernels are transformed, the convolution is one product over the channels at each
//! of 36 points. The transforms would spread an infinity, a NaN or a huge value's rounding error over a whole tile, so
//! each routine tells whether its result can be trusted, and the caller starts again by other means if not.

mod contrast;
mod spectra;
mod transforms;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use bprop_core::Real;
use bprop_core::kernel::parallel;

use super::lanes::LANES;
use super::shares::sum_shares;
use super::{Geometry, RUN};
use crate::compute::pairwise::sum_slices;
use crate::compute::product::{Mode, serial_product};
use crate::compute::scratch::with_scratch;
use crate::compute::split::{pairs, ranges};
use crate::compute::views::Disjoint;
use contrast::{filter_is_even, images_are_even};
use spectra::{Spectra, Tiling};
use transforms::{Input, OutputAdjoint};

/// The side of a tile of the output.
const TILE: usize = 4;
const POINTS: usize = 36;
/// The tiles that are transformed and multiplied together.
const BLOCK_TILES: usize = 64;
/// The tiles that repay transforming the filter, or its gradient, once more.
const SHARE_TILES: usize = 128;
/// The most kernels whose transforms, which are four times as large, stay in cache.
const CACHED_KERNELS: usize = 96 * 96;
/// The channels in a block of a larger filter.
const BLOCK_CHANNELS: usize = 64;

/// Whether the method applies, and saves more than its transforms cost.
pub(super) fn pays(geometry: &Geometry) -> bool {
    let Geometry { in_channels, out_channels, input, pad_before, pad_after, .. } = *geometry;
    let applies = (geometry.kernel, geometry.stride, geometry.groups) == ([1, 3, 3], [1; 3], 1)
        && geometry.dilation[1..] == [1, 1]
        && (input[0], pad_before[0], pad_after[0]) == (1, 0, 0)
        && pad_before.iter().chain(&pad_after).all(|&pad| pad <= 2);
    let [_, height, width] = geometry.output();
    let tiles = height.div_ceil(TILE) * width.div_ceil(TILE);
    applies
        && in_channels.min(out_channels) >= LANES
        && in_channels * out_channels >= 512
        && geometry.batch * tiles >= 8
        && 2 * height * width >= tiles * TILE * TILE
}

pub(super) fn forward<T: Real>(geometry: &Geometry, y: &mut [T], x: &[T], w: &[T]) -> bool {
    correlate(geometry, y, x, &Kernels { w, pitches: [9, geometry.in_channels * 9], flipped: false })
}

/// Correlates `dy` with the kernels turned half round, and with the roles of their channels exchanged.
pub(super) fn input_gradient<T: Real>(geometry: &Geometry, dx: &mut [T], dy: &[T], w: &[T]) -> bool {
    correlate(&adjoint(geometry), dx, dy, &Kernels { w, pitches: [geometry.in_channels * 9, 9], flipped: true })
}

/// The correlation that takes the output to the input.
fn adjoint(geometry: &Geometry) -> Geometry {
    Geometry {
        in_channels: geometry.out_channels,
        out_channels: geometry.in_channels,
        input: geometry.output(),
        pad_before: [0, 2 - geometry.pad_before[1], 2 - geometry.pad_before[2]],
        pad_after: [0, 2 - geometry.pad_after[1], 2 - geometry.pad_after[2]],
        ..*geometry
    }
}

pub(super) fn filter_gradient<T: Real>(geometry: &Geometry, dw: &mut [T], dy: &[T], x: &[T]) -> bool {
    if !(images_are_even(geometry, x) && images_are_even(&adjoint(geometry), dy)) {
        return false;
    }
    let (input, output) = tilings(geometry);
    let (strips, across) = (geometry.batch * input.tiles[0], input.tiles[1]);
    let (len, pitch) = (dw.len(), geometry.in_channels * 9);
    let [ins, outs] = [input, output].map(|tiling| ranges(tiling.channels, channel_blocks(tiling.channels), LANES));
    let blocks = ins.len() * outs.len();
    let shares = (strips * across / SHARE_TILES).min(16 / blocks).max(1 + blocks % 2);
    let shares = ranges(strips, 1 << shares.ilog2(), 1);
    let finite = AtomicBool::new(true);
    sum_shares(dw, shares.len(), |dw| {
        let dw = Disjoint::new(dw);
        parallel(pairs(shares.enumerate(), pairs(outs, ins)), |((index, share), (outs, ins))| {
            let (input, output) = (input.only(&ins), output.only(&outs));
            let (x_row, dy_row) = (input.spectra.row_len(), output.spectra.row_len());
            let blocks = (share.len() * across).div_ceil(BLOCK_TILES).min(share.len());
            let (most, edge) = (share.len().div_ceil(blocks) * across, |at| share.start + at * share.len() / blocks);
            with_scratch(outs.len() * x_row + most * (x_row + dy_row), |scratch| {
                let (sums, scratch) = scratch.split_at_mut(outs.len() * x_row);
                let (of_x, of_dy) = scratch.split_at_mut(most * x_row);
                sum_slices(sums, 0..blocks, RUN, |sums, blocks| {
                    for (term, strips) in blocks.map(|block| edge(block)..edge(block + 1)).enumerate() {
                        let tiles = strips.len() * across;
                        input.transform::<T, Input, 6>(of_x, x, strips.clone());
                        output.transform::<T, OutputAdjoint, 4>(of_dy, dy, strips);
                        for point in 0..POINTS {
                            let (dy, x) =
                                (output.spectra.at(of_dy, tiles, point), input.spectra.at(of_x, tiles, point));
                            serial_product(
                                input.spectra.at_mut(sums, outs.len(), point),
                                dy.t(),
                                x,
                                Mode::for_term(term),
                            );
                        }
                    }
                });
                let offset = index * len + outs.start * pitch + ins.start * 9;
                // SAFETY: only this task has these kernels in this share.
                let dw = unsafe { dw.matrix(offset, (outs.len(), ins.len() * 9), pitch) };
                for (dw, row) in dw.into_outer_iter_mut().zip(sums.chunks_exact(x_row)) {
                    if !input.spectra.restore_kernels(dw.into_slice().expect("rows are contiguous"), row) {
                        finite.store(false, Ordering::Relaxed);
                    }
                }
            });
        });
    });
    finite.into_inner()
}

/// A filter as a correlation sees it.
struct Kernels<'a, T> {
    w: &'a [T],
    /// The distances between the kernels of adjacent input channels, and of adjacent output channels.
    pitches: [usize; 2],
    flipped: bool,
}

impl<T: Real> Kernels<'_, T> {
    /// Writes a row of spectra over the channels `outs` for each of the channels `ins`.
    fn transform(&self, rows: &mut [T], ins: Range<usize>, outs: &Range<usize>) {
        let spectra = Spectra::new(outs.len());
        // Kernels that are adjacent in memory are read together.
        let together = if self.pitches[0] == 9 { 8 } else { 1 };
        for (rows, first) in rows.chunks_mut(together * spectra.row_len()).zip(ins.clone().step_by(together)) {
            let w = &self.w[first * self.pitches[0] + outs.start * self.pitches[1]..];
            spectra.transform_kernels(rows, together.min(ins.end - first), w, self.pitches[1], self.flipped);
        }
    }
}

fn correlate<T: Real>(geometry: &Geometry, y: &mut [T], x: &[T], kernels: &Kernels<T>) -> bool {
    if !(filter_is_even(kernels.w) && images_are_even(geometry, x)) {
        return false;
    }
    let (input, output) = tilings(geometry);
    let (strips, across) = (geometry.batch * input.tiles[0], input.tiles[1]);
    let (y, finite) = (Disjoint::new(y), AtomicBool::new(true));

    // A small filter is transformed once for all the tasks. Each task transforms blocks of a large one as it goes.
    let shared = input.channels * output.channels <= CACHED_KERNELS;
    let blocks = |channels| ranges(channels, if shared { 1 } else { channel_blocks(channels) }, LANES);
    let (ins, outs) = (blocks(input.channels), blocks(output.channels));
    let cuts = (strips * across).div_ceil(if shared { BLOCK_TILES } else { SHARE_TILES });
    let strips = ranges(strips, cuts.next_multiple_of(1 + outs.len() % 2), 1);

    with_scratch(if shared { input.channels * output.spectra.row_len() } else { 0 }, |whole_filter| {
        parallel(whole_filter.chunks_mut(8 * output.spectra.row_len()).enumerate(), |(index, rows)| {
            kernels.transform(rows, 8 * index..input.channels.min(8 * index + 8), &(0..output.channels));
        });
        let most_ins = ins.clone().map(|ins| ins.len()).max().unwrap_or(0);
        parallel(pairs(strips, outs), |(strips, outs)| {
            let (tiles, output) = (strips.len() * across, output.only(&outs));
            let (x_len, y_row) = (tiles * Spectra::new(most_ins).row_len(), output.spectra.row_len());
            with_scratch(x_len + (tiles + if shared { 0 } else { most_ins }) * y_row, |scratch| {
                let (of_x, scratch) = scratch.split_at_mut(x_len);
                let (of_y, of_w) = scratch.split_at_mut(tiles * y_row);
                for (term, ins) in ins.clone().enumerate() {
                    let input = input.only(&ins);
                    input.transform::<T, Input, 6>(of_x, x, strips.clone());
                    let of_w = if shared {
                        &*whole_filter
                    } else {
                        kernels.transform(of_w, ins.clone(), &outs);
                        &*of_w
                    };
                    for point in 0..POINTS {
                        let (x, w) = (input.spectra.at(of_x, tiles, point), output.spectra.at(of_w, ins.len(), point));
                        serial_product(output.spectra.at_mut(of_y, tiles, point), x, w, Mode::for_term(term));
                    }
                }
                // SAFETY: only this task has these strips of these channels.
                if !unsafe { output.restore(&y, of_y, strips) } {
                    finite.store(false, Ordering::Relaxed);
                }
            });
        });
    });
    finite.into_inner()
}

/// The number of blocks for so many channels. A little over one block's worth stays one block.
fn channel_blocks(channels: usize) -> usize {
    (channels + BLOCK_CHANNELS / 2 - 1) / BLOCK_CHANNELS
}

/// The tilings of the input and of the output.
fn tilings(geometry: &Geometry) -> (Tiling, Tiling) {
    let spatial = |[_, height, width]: [usize; 3]| [height, width];
    let tiles = spatial(geometry.output()).map(|len| len.div_ceil(TILE));
    let tiling = |channels, size, margin| {
        let (size, margin) = (spatial(size), spatial(margin));
        Tiling { spectra: Spectra::new(channels), first_channel: 0, channels, size, margin, tiles }
    };
    (
        tiling(geometry.in_channels, geometry.input, geometry.pad_before),
        tiling(geometry.out_channels, geometry.output(), [0; 3]),
    )
}
