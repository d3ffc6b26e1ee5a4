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

    /// Transforms `count` adjacent kernels of each channel into as many `rows`, turned half round if `flipped`. The
    /// channels start `pitch` apart in `w`.
    pub(super) fn transform_kernels<T: Real>(self, rows: &mut [T], count: usize, w: &[T], pitch: usize, flipped: bool) {
        let rows = rows.as_chunks_mut().0;
        with_scratch(self.pitch * count * 9 * LANES, |kernels| {
            let kernels = kernels.as_chunks_mut().0;
            vectorize(
                #[inline(always)]
                || {
                    // All come first, since a vector that was just stored in parts is slow to load.
                    for ((_, channels), kernels) in self.vectors().zip(kernels.chunks_exact_mut(count * 9)) {
                        interleave(kernels, matrix(&w[channels.start * pitch..], (channels.len(), count * 9), pitch));
                    }
                    for row in 0..count {
                        for (vector, _) in self.vectors() {
                            let taps = &kernels[(vector * count + row) * 9..][..9];
                            Filter::square(
                                #[inline(always)]
                                |i, j| &taps[if flipped { 8 - (3 * i + j) } else { 3 * i + j }],
                                #[inline(always)]
                                |i, j, value| rows[self.index(row, i, j, vector)] = value,
                            );
                        }
                    }
                },
            );
        });
    }

    /// The adjoint of `transform_kernels`, for one kernel of each channel, not flipped. Tells whether they are finite.
    pub(super) fn restore_kernels<T: Real>(self, w: &mut [T], row: &[T]) -> bool {
        let row = row.as_chunks().0;
        vectorize(
            #[inline(always)]
            || {
                let mut taps = [[T::ZERO; LANES]; 9];
                for (vector, channels) in self.vectors() {
                    FilterAdjoint::square(
                        #[inline(always)]
                        |i, j| &row[self.index(0, i, j, vector)],
                        #[inline(always)]
                        |i, j, value| taps[3 * i + j] = value,
                    );
                    separate(matrix_mut(&mut w[channels.start * 9..], (channels.len(), 9), 9), &taps);
                }
                w.iter().fold(true, |finite, &value| finite & (value * T::ZERO == T::ZERO))
            },
        )
    }
}

/// A batch of images cut into tiles. A strip is one row of tiles, and strips are numbered through the batch.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    /// The layout for the channels in use, the first of these, and the number that an image has.
    pub(super) spectra: Spectra,
    pub(super) first_channel: usize,
    pub(super) channels: usize,
    /// The height and width of an image.
    pub(super) size: [usize; 2],
    /// The rows above and the columns left of the image at which the first tile starts.
    pub(super) margin: [usize; 2],
    /// The tiles down and across an image.
    pub(super) tiles: [usize; 2],
}

impl Tiling {
    /// The same tiles of some of the channels.
    pub(super) fn only(&self, channels: &Range<usize>) -> Self {
        Self { spectra: Spectra::new(channels.len()), first_channel: channels.start, ..*self }
    }

    /// Where a row of a channel starts, in the image that has `strip`.
    #[inline(always)]
    fn offset(&self, strip: usize, channel: usize, y: usize) -> usize {
        ((strip / self.tiles[0] * self.channels + self.first_channel + channel) * self.size[0] + y) * self.size[1]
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
        with_scratch(self.spectra.pitch * M * line * LANES, |lines| {
            lines.fill(T::ZERO);
            let lines = lines.as_chunks_mut().0;
            vectorize(
                #[inline(always)]
                || {
                    for (index, strip) in strips.enumerate() {
                        for i in 0..M {
                            let y = self.row(strip, i);
                            for (vector, channels) in self.spectra.vectors() {
                                let line = &mut lines[(vector * M + i) * line..][..line];
                                if let Some(y) = y {
                                    let rows = &images[self.offset(strip, channels.start, y)..];
                                    let rows = matrix(rows, (channels.len(), width), height * width);
                                    interleave(&mut line[self.margin[1]..], rows);
                                } else {
                                    line.fill([T::ZERO; LANES]);
                                }
                            }
                        }
                        for tile in 0..across {
                            for (vector, _) in self.spectra.vectors() {
                                let row = index * across + tile;
                                F::square(
                                    #[inline(always)]
                                    |i, j| &lines[(vector * M + i) * line + tile * TILE..][..M][j],
                                    #[inline(always)]
                                    |i, j, value| spectra[self.spectra.index(row, i, j, vector)] = value,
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
    /// Nothing else may use these strips of these channels of `images` meanwhile.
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
                        let mut probe = Lanes::<T>::ZERO;
                        for (index, strip) in strips.clone().enumerate() {
                            for tile in 0..across {
                                let row = index * across + tile;
                                Output::square(
                                    #[inline(always)]
                                    |i, j| &spectra[self.spectra.index(row, i, j, vector)],
                                    #[inline(always)]
                                    |i, j, value| {
                                        probe = probe + Lanes(value) * Lanes::ZERO;
                                        lines[i * line + tile * TILE + j] = value;
                                    },
                                );
                            }
                            for (i, line) in lines.chunks_exact(line).enumerate() {
                                let Some(y) = self.row(strip, i) else { break };
                                let offset = self.offset(strip, channels.start, y);
                                // SAFETY: these rows are in the caller's strips and channels.
                                separate(
                                    unsafe { images.matrix(offset, (channels.len(), width), height * width) },
                                    line,
                                );
                            }
                        }
                        finite &= !probe.0[..channels.len()].iter().any(|value| value.is_nan());
                    }
                    finite
                },
            )
        })
    }
}
