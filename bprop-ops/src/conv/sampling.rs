//! Reads images at arbitrary points, and adds to them there.

use bprop::kernel::parallel;

use super::window::{plane_of, require_images};
use crate::compute::scratch::with_scratch;
use crate::prelude::*;

/// The points whose cells are worked out at a time, to serve every channel.
const BLOCK: usize = 512;
/// A batch of fewer images is also divided by its channels.
const FEWEST_TASKS: usize = 4;
/// The samples that repay a second thread.
const THREADED: usize = 1 << 13;
/// The index of a cell outside the image.
const OUTSIDE: usize = usize::MAX;

/// How [`GridSampler2D`] reads between the centres of cells.
#[derive(Attribute, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GridInterpolation {
    /// It blends cells `floor(s)` and `floor(s) + 1` on each axis, which also fixes the derivative at a whole `s`.
    Bilinear,
    /// It takes the nearest cell, with halves going away from zero. The grid gets a gradient of 0.
    Nearest,
}

/// What [`GridSampler2D`] finds outside the image.
#[derive(Attribute, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GridPadding {
    /// Zeros.
    Zeros,
    /// The cells at the border. A coordinate at or beyond their centres gets a gradient of 0.
    Border,
    /// Mirror images, about the coordinates -1 and 1. The mirrored point is then treated as in `Border`.
    Reflection,
}

/// A sampling, or a derivative of one by the points.
#[derive(Clone, Copy)]
pub(super) struct Sampling {
    pub(super) interpolation_mode: GridInterpolation,
    pub(super) padding_mode: GridPadding,
    pub(super) align_corners: bool,
    /// Whether it is differentiated by the column coordinate, and by the row coordinate.
    pub(super) derivative: [bool; 2],
}

/// The cells that a point reads, with their weights.
type Taps<T> = [(usize, T); 4];

impl Sampling {
    /// The shape of the samples.
    pub(super) fn shape(x: &[usize], grid: &[usize]) -> Result<Shape> {
        require_images("x", x, 2)?;
        let fits = grid.len() == 4 && grid[0] == x[0] && grid[3] == 2;
        ensure!(fits, Value, "`grid` must have shape [{}, OH, OW, 2], not {grid:?}", x[0]);
        Ok([x[0], x[1], grid[1], grid[2]].into())
    }

    /// A coordinate in cells, and its derivative.
    #[inline]
    fn locate(self, coordinate: f64, size: f64) -> (f64, f64) {
        let (low, reach) = if self.align_corners { (0.0, size - 1.0) } else { (-0.5, size) };
        let (mut distance, mut slope) = ((coordinate + 1.0) * reach / 2.0, reach / 2.0);
        if self.padding_mode == GridPadding::Reflection && reach > 0.0 && !(0.0..=reach).contains(&distance) {
            distance = distance.rem_euclid(2.0 * reach);
            if distance > reach {
                (distance, slope) = (2.0 * reach - distance, -slope);
            }
        }
        let place = low + distance;
        let is_clamped = self.padding_mode != GridPadding::Zeros && (place <= 0.0 || place >= size - 1.0);
        if is_clamped { (place.clamp(0.0, size - 1.0), 0.0) } else { (place, slope) }
    }

    /// Two cells along an axis, with their weights.
    #[inline]
    pub(super) fn neighbours(self, axis: usize, coordinate: f64, size: usize) -> [(Option<usize>, f64); 2] {
        let (place, slope) = self.locate(coordinate, size as f64);
        let cell = |cell: f64| (cell >= 0.0 && cell < size as f64).then_some(cell as usize);
        let below = place.floor();
        match (self.interpolation_mode, self.derivative[axis]) {
            (GridInterpolation::Nearest, false) => [(cell(place.round()), 1.0), (None, 0.0)],
            (GridInterpolation::Nearest, true) => [(None, 0.0); 2],
            (_, false) => [(cell(below), below + 1.0 - place), (cell(below + 1.0), place - below)],
            (_, true) => [(cell(below), -slope), (cell(below + 1.0), slope)],
        }
    }

    #[inline]
    fn taps<T: Real>(self, point: [T; 2], [height, width]: [usize; 2]) -> Taps<T> {
        let (columns, rows) =
            (self.neighbours(0, point[0].to_f64(), width), self.neighbours(1, point[1].to_f64(), height));
        let tap = |(row, down): (Option<usize>, f64), (column, across): (Option<usize>, f64)| {
            // A cell without weight is not read, since it may be infinite.
            let cell = row.zip(column).filter(|_| down * across != 0.0);
            cell.map_or((OUTSIDE, T::ZERO), |(row, column)| (row * width + column, T::of(down * across)))
        };
        [tap(rows[0], columns[0]), tap(rows[0], columns[1]), tap(rows[1], columns[0]), tap(rows[1], columns[1])]
    }

    /// Calls `body` with block after block of `points` in planes of this size: the number of the first, and their taps.
    fn for_blocks<T: Real>(self, points: &[[T; 2]], size: [usize; 2], mut body: impl FnMut(usize, &[Taps<T>])) {
        let mut taps = Vec::new();
        for (block, points) in points.chunks(BLOCK).enumerate() {
            taps.clear();
            taps.extend(points.iter().map(|&point| self.taps(point, size)));
            body(block * BLOCK, &taps);
        }
    }

    pub(super) fn gather<T: Real>(self, x: In<T>, grid: In<T>, mut y: Unfilled<T>) {
        if x.is_empty() || y.is_empty() {
            return y.fill(T::ZERO);
        }
        let size @ [height, width] = plane_of(x.shape());
        for_bands(&mut y, x.shape(), &grid, &|y, plane, points| {
            self.for_blocks(points, size, |first, taps| {
                let planes = x[plane * height * width..].chunks_exact(height * width);
                for (y, x) in y.chunks_exact_mut(points.len()).zip(planes) {
                    let term = |(cell, weight): (usize, T)| *x.get(cell).unwrap_or(&T::ZERO) * weight;
                    for (y, taps) in y[first..].iter_mut().zip(taps) {
                        *y = (term(taps[0]) + term(taps[1])) + (term(taps[2]) + term(taps[3]));
                    }
                }
            });
        });
    }

    /// The adjoint of `gather` in the images. It sums in `f64`, since any number of points may read one cell.
    pub(super) fn scatter<T: Real>(self, dy: In<T>, grid: In<T>, mut dx: Out<T>) {
        if dx.is_empty() || dy.is_empty() {
            return;
        }
        let (images, size @ [height, width]) = (dx.shape(), plane_of(dx.shape()));
        for_bands(&mut dx, images, &grid, &|dx, plane, points| {
            with_scratch(dx.len(), |sums: &mut [f64]| {
                sums.fill(0.0);
                self.for_blocks(points, size, |first, taps| {
                    let planes = dy[plane * points.len()..].chunks_exact(points.len());
                    for (sums, dy) in sums.chunks_exact_mut(height * width).zip(planes) {
                        for (&dy, taps) in dy[first..].iter().zip(taps) {
                            for &(cell, weight) in taps {
                                if let Some(sum) = sums.get_mut(cell) {
                                    *sum += (dy * weight).to_f64();
                                }
                            }
                        }
                    }
                });
                dx.iter_mut().zip(sums).for_each(|(dx, sum)| *dx = T::of(*sum));
            });
        });
    }
}

/// Takes some planes of one image, the number of the first, and that image's points.
type BandKernel<'a, T> = &'a (dyn Fn(&mut [T], usize, &[[T; 2]]) + Sync);

/// Divides `target` among threads. `images` is the shape of what is sampled.
fn for_bands<T: Real>(target: &mut [T], images: &[usize], grid: &[T], kernel: BandKernel<T>) {
    let (batch, channels, points) = (images[0], images[1], grid.as_chunks::<2>().0);
    let (plane, count) = (target.len() / (batch * channels), points.len() / batch);
    let band = channels.div_ceil(FEWEST_TASKS.div_ceil(batch));
    let tasks = target.chunks_mut(channels * plane).enumerate().flat_map(|(image, planes)| {
        planes.chunks_mut(band * plane).enumerate().map(move |(piece, planes)| (image, piece * band, planes))
    });
    let run = |(image, channel, planes): (usize, usize, &mut [T])| {
        kernel(planes, image * channels + channel, &points[image * count..][..count]);
    };
    if points.len() * channels < THREADED { tasks.for_each(run) } else { parallel(tasks, run) }
}
