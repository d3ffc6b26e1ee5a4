//! Moves images and filters to and from their transforms, in which channels are innermost.

use std::ops::Range;

use bprop_core::Real;
use bprop_core::kernel::vectorize;
use ndarray::{ArrayView2, ArrayViewMut2};

use super::transforms::{Filter, FilterAdjoint, Output, Transform};
use super::{POINTS, TILE};
use crate::compute::conv::lanes::{LANES, Lanes, interleave, separate};
use crate::compute::scratch::with_scratch;
use crate::compute::views::{Disjoint, matrix, matrix_mut};

/// The layout `[row, point, channel]` of transformed squares. A row is a tile of an image, or a channel of a filter.
#[derive(Clone, Copy)]
pub(super) struct Spectra {
    channels: usize,
    /// The vectors that one point takes: an odd number, to spread the points over the cache's sets.
    pitch: usize,
}

impl Spectra {
    pub(super) fn new(channels: usize) -> Self {
        Self { channels, pitch: channels.div_ceil(LANES) | 1 }
    }

    pub(super) fn row_len(self) -> usize {
        POINTS * self.pitch * LANES
    }

    /// The rows by the channels, at one point.
    pub(super) fn at<T>(self, values: &[T], rows: usize, point: usize) -> ArrayView2<'_, T> {
        matrix(&values[point * self.pitch * LANES..], (rows, self.channels), self.row_len())
    }

    pub(super) fn at_mut<T>(self, values: &mut [T], rows: usize, point: usize) -> ArrayViewMut2<'_, T> {
        matrix_mut(&mut values[point * self.pitch * LANES..], (rows, self.channels), self.row_len())
    }

    /// The channels of each vector.
    fn vectors(self) -> impl Iterator<Item = (usize, Range<usize>)> {
        (0..self.channels.div_ceil(LANES)).map(move |i| (i, i * LANES..self.channels.min((i + 1) * LANES)))
    }

    #[inline(always)]
    fn index(self, row: usize, i: usize, j: usize, vector: usize) -> usize {
        (row * POINTS + i * 6 + j) * self.pitch + vector
    }

    /// Transforms into `row` the kernels that start `pitch` apart in `w`, turned half round if `flipped`.
    pub(super) fn transform_kernels<T: Real>(self, row: &mut [T], w: &[T], pitch: usize, flipped: bool) {
        let row = row.as_chunks_mut().0;
        vectorize(
            #[inline(always)]
            || {
                let mut taps = [[T::ZERO; LANES]; 9];
                for (vector, channels) in self.vectors() {
                    interleave(&mut taps, matrix(&w[channels.start * pitch..], (channels.len(), 9), pitch));
                    Filter::square(
                        #[inline(always)]
                        |i, j| Lanes(taps[if flipped { 8 - (3 * i + j) } else { 3 * i + j }]),
                        #[inline(always)]
                        |i, j, value| row[self.index(0, i, j, vector)] = value.0,
                    );
                }
            },
        );
    }

    /// The adjoint of `transform_kernels`, for kernels that are adjacent and not flipped.
    pub(super) fn restore_kernels<T: Real>(self, w: &mut [T], row: &[T]) {
        let row = row.as_chunks().0;
        vectorize(
            #[inline(always)]
            || {
                let mut taps = [[T::ZERO; LANES]; 9];
                for (vector, channels) in self.vectors() {
                    FilterAdjoint::square(
                        #[inline(always)]
                        |i, j| Lanes(row[self.index(0, i, j, vector)]),
                        #[inline(always)]
                        |i, j, value| taps[3 * i + j] = value.0,
                    );
                    separate(matrix_mut(&mut w[channels.start * 9..], (channels.len(), 9), 9), &taps);
                }
            },
        );
    }
}

/// A batch of images cut into tiles. A strip is one row of tiles, and strips are numbered through the batch.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    pub(super) spectra: Spectra,
    /// The height and width of an image.
    pub(super) size: [usize; 2],
    /// The rows above and the columns left of the image at which the first tile starts.
    pub(super) margin: [usize; 2],
    /// The tiles down and across an image.
    pub(super) tiles: [usize; 2],
}

impl Tiling {
    /// Where a row of a channel starts, in the image that has `strip`.
    #[inline(always)]
    fn offset(&self, strip: usize, channel: usize, y: usize) -> usize {
        ((strip / self.tiles[0] * self.spectra.channels + channel) * self.size[0] + y) * self.size[1]
    }

    /// The row of the image that is row `i` of `strip`, unless that is outside.
    #[inline(always)]
    fn row(&self, strip: usize, i: usize) -> Option<usize> {
        (strip % self.tiles[0] * TILE + i).checked_sub(self.margin[0]).filter(|&y| y < self.size[0])
    }

    /// Transforms by `F` the square of side `M` at each tile of `strips`, with zeros around the image.
    pub(super) fn transform<T: Real, F: Transform<M, 6>, const M: usize>(
        &self,
        spectra: &mut [T],
        images: &[T],
        strips: Range<usize>,
    ) {
        let ([height, width], across) = (self.size, self.tiles[1]);
        let line = (across * TILE + 2).max(self.margin[1] + width);
        let spectra = spectra.as_chunks_mut().0;
        with_scratch(M * line * LANES, |lines| {
            lines.fill(T::ZERO);
            let lines = lines.as_chunks_mut().0;
            vectorize(
                #[inline(always)]
                || {
                    for (vector, channels) in self.spectra.vectors() {
                        for (index, strip) in strips.clone().enumerate() {
                            for (i, line) in lines.chunks_exact_mut(line).enumerate() {
                                let Some(y) = self.row(strip, i) else {
                                    line.fill([T::ZERO; LANES]);
                                    continue;
                                };
                                let rows = &images[self.offset(strip, channels.start, y)..];
                                let rows = matrix(rows, (channels.len(), width), height * width);
                                interleave(&mut line[self.margin[1]..], rows);
                            }
                            for tile in 0..across {
                                let row = index * across + tile;
                                F::square(
                                    #[inline(always)]
                                    |i, j| Lanes(lines[i * line + tile * TILE + j]),
                                    #[inline(always)]
                                    |i, j, value| spectra[self.spectra.index(row, i, j, vector)] = value.0,
                                );
                            }
                        }
                    }
                },
            );
        });
    }

    /// Turns `spectra` into the tiles of `strips`, and tells whether all the values are finite.
    ///
    /// # Safety
    /// Nothing else may use these strips of `images` meanwhile.
    pub(super) unsafe fn restore<T: Real>(&self, images: &Disjoint<T>, spectra: &[T], strips: Range<usize>) -> bool {
        let ([height, width], across) = (self.size, self.tiles[1]);
        let line = across * TILE;
        let spectra = spectra.as_chunks().0;
        with_scratch(TILE * line * LANES, |lines| {
            let lines = lines.as_chunks_mut().0;
            vectorize(
                #[inline(always)]
                || {
                    let mut finite = true;
                    for (vector, channels) in self.spectra.vectors() {
                        // Zero times a value is NaN unless the value is finite.
                        let mut probe = Lanes::ZERO;
                        for (index, strip) in strips.clone().enumerate() {
                            for tile in 0..across {
                                let row = index * across + tile;
                                Output::square(
                                    #[inline(always)]
                                    |i, j| Lanes(spectra[self.spectra.index(row, i, j, vector)]),
                                    #[inline(always)]
                                    |i, j, value| {
                                        probe = probe + value * 0.0;
                                        lines[i * line + tile * TILE + j] = value.0;
                                    },
                                );
                            }
                            for (i, line) in lines.chunks_exact(line).enumerate() {
                                let Some(y) = self.row(strip, i) else { break };
                                let offset = self.offset(strip, channels.start, y);
                                // SAFETY: these rows are in the caller's strips.
                                separate(
                                    unsafe { images.matrix(offset, (channels.len(), width), height * width) },
                                    line,
                                );
                            }
                        }
                        finite &= !{ probe.0 }[..channels.len()].iter().any(|value: &T| value.is_nan());
                    }
                    finite
                },
            )
        })
    }
}
