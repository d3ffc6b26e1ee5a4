//! 3 by 3 convolutions of stride 1 with a quarter of the multiplications, by Winograd's F(4×4, 3×3).
//!
//! Once tiles of the image and the kernels are transformed, the convolution is one product over the channels at each
//! of 36 points. The transforms would spread an infinity or a NaN over a whole tile, so each routine tells whether its
//! result is finite, and the caller starts again by other means if it is not.

mod spectra;
mod transforms;

use std::sync::atomic::{AtomicBool, Ordering};

use bprop_core::Real;
use bprop_core::kernel::parallel;

use super::Geometry;
use super::shares::sum_shares;
use crate::compute::product::{Mode, serial_product};
use crate::compute::scratch::with_scratch;
use crate::compute::split::ranges;
use crate::compute::views::Disjoint;
use spectra::{Spectra, Tiling};
use transforms::{Input, OutputAdjoint};

/// The side of a tile of the output.
const TILE: usize = 4;
const POINTS: usize = 36;
/// The tiles that are transformed and multiplied together.
const BLOCK_TILES: usize = 32;
/// The tiles that repay a share of the filter's gradient, which must be transformed back.
const SHARE_TILES: usize = 256;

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
        && in_channels.min(out_channels) >= 16
        // The transformed filter is four times as large, and every block of tiles reads it.
        && (512..=1 << 16).contains(&(in_channels * out_channels))
        && geometry.batch * tiles >= 48
        && 2 * height * width >= tiles * TILE * TILE
}

pub(super) fn forward<T: Real>(geometry: &Geometry, y: &mut [T], x: &[T], w: &[T]) -> bool {
    let (from, to) = tilings(geometry);
    let pitch = geometry.in_channels * 9;
    correlate(geometry.batch, (y, to), (x, from), geometry.in_channels, |channel, row| {
        to.spectra.transform_kernels(row, &w[channel * 9..], pitch, false);
    })
}

/// Correlates `dy` with the kernels turned half round, and with the roles of their channels exchanged.
pub(super) fn input_gradient<T: Real>(geometry: &Geometry, dx: &mut [T], dy: &[T], w: &[T]) -> bool {
    let (from, to) = tilings(&Geometry {
        in_channels: geometry.out_channels,
        out_channels: geometry.in_channels,
        input: geometry.output(),
        pad_before: [0, 2 - geometry.pad_before[1], 2 - geometry.pad_before[2]],
        pad_after: [0, 2 - geometry.pad_after[1], 2 - geometry.pad_after[2]],
        ..*geometry
    });
    correlate(geometry.batch, (dx, to), (dy, from), geometry.out_channels, |channel, row| {
        to.spectra.transform_kernels(row, &w[channel * geometry.in_channels * 9..], 9, true);
    })
}

pub(super) fn filter_gradient<T: Real>(geometry: &Geometry, dw: &mut [T], dy: &[T], x: &[T]) -> bool {
    let (input, output) = tilings(geometry);
    let (strips, across) = (geometry.batch * input.tiles[0], input.tiles[1]);
    let (len, outs) = (dw.len(), geometry.out_channels);
    let (x_row, dy_row) = (input.spectra.row_len(), output.spectra.row_len());
    let shares = ranges(strips, 1 << (strips * across / SHARE_TILES).clamp(2, 16).ilog2(), 1);
    sum_shares(dw, shares.len(), |dw| {
        parallel(dw.chunks_exact_mut(len).zip(shares), |(dw, share)| {
            let blocks = ranges(share.len(), (share.len() * across).div_ceil(BLOCK_TILES), 1);
            let most = share.len().div_ceil(blocks.len()) * across;
            with_scratch(outs * x_row + most * (x_row + dy_row), |scratch| {
                let (sums, scratch) = scratch.split_at_mut(outs * x_row);
                let (of_x, of_dy) = scratch.split_at_mut(most * x_row);
                for (term, block) in blocks.enumerate() {
                    let (strips, tiles) = (share.start + block.start..share.start + block.end, block.len() * across);
                    input.transform::<T, Input, 6>(of_x, x, strips.clone());
                    output.transform::<T, OutputAdjoint, 4>(of_dy, dy, strips);
                    for point in 0..POINTS {
                        let (dy, x) = (output.spectra.at(of_dy, tiles, point), input.spectra.at(of_x, tiles, point));
                        serial_product(input.spectra.at_mut(sums, outs, point), dy.t(), x, Mode::for_term(term));
                    }
                }
                for (dw, row) in dw.chunks_exact_mut(len / outs).zip(sums.chunks_exact(x_row)) {
                    input.spectra.restore_kernels(dw, row);
                }
            });
        });
    });
    dw.iter().fold(true, |finite, &value| finite & (value * T::ZERO == T::ZERO))
}

/// The tilings of the input and of the output.
fn tilings(geometry: &Geometry) -> (Tiling, Tiling) {
    let spatial = |[_, height, width]: [usize; 3]| [height, width];
    let size = spatial(geometry.output());
    let tiles = size.map(|len| len.div_ceil(TILE));
    let (spectra, margin) = (Spectra::new(geometry.in_channels), spatial(geometry.pad_before));
    (
        Tiling { spectra, size: spatial(geometry.input), margin, tiles },
        Tiling { spectra: Spectra::new(geometry.out_channels), size, margin: [0; 2], tiles },
    )
}

/// Correlates `x` with the filter whose transform for each of the input's `channels` is written by `kernels`.
fn correlate<T: Real>(
    batch: usize,
    (y, output): (&mut [T], Tiling),
    (x, input): (&[T], Tiling),
    channels: usize,
    kernels: impl Fn(usize, &mut [T]) + Sync,
) -> bool {
    let (strips, across) = (batch * input.tiles[0], input.tiles[1]);
    let (x_row, y_row) = (input.spectra.row_len(), output.spectra.row_len());
    let (y, finite) = (Disjoint::new(y), AtomicBool::new(true));
    with_scratch(channels * y_row, |filter| {
        parallel(filter.chunks_mut(8 * y_row).enumerate(), |(index, rows)| {
            rows.chunks_exact_mut(y_row).enumerate().for_each(|(i, row)| kernels(8 * index + i, row));
        });
        // The larger the filter, the more tiles should share each reading of it.
        let block = BLOCK_TILES.max(channels / 2);
        parallel(ranges(strips, (strips * across).div_ceil(block).next_multiple_of(2), 1), |strips| {
            let tiles = strips.len() * across;
            with_scratch(tiles * (x_row + y_row), |scratch| {
                let (of_x, of_y) = scratch.split_at_mut(tiles * x_row);
                input.transform::<T, Input, 6>(of_x, x, strips.clone());
                for point in 0..POINTS {
                    let (x, w) = (input.spectra.at(of_x, tiles, point), output.spectra.at(filter, channels, point));
                    serial_product(output.spectra.at_mut(of_y, tiles, point), x, w, Mode::Overwrite);
                }
                // SAFETY: each task has its own strips.
                if !unsafe { output.restore(&y, of_y, strips) } {
                    finite.store(false, Ordering::Relaxed);
                }
            });
        });
    });
    finite.into_inner()
}
