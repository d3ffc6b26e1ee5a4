//! Weighted sums of cells that serve every channel, and their adjoints.

use bprop::kernel::parallel;

use crate::compute::scratch::{OrFail, collected, reserve, with_scratch};
use crate::prelude::*;

/// The channels that take a point's cells together.
const BAND: usize = 8;

/// The cells and weights of some points in one image.
#[derive(Default)]
pub(super) struct Blends {
    pub(super) image: usize,
    taps: Vec<(usize, f64)>,
    /// Where the taps of each point end.
    ends: Vec<usize>,
}

impl Blends {
    /// Adds a cell to the point that is open. A cell without weight is not read, since it may be infinite.
    #[inline]
    pub(super) fn add(&mut self, cell: usize, weight: f64) {
        if weight != 0.0 {
            reserve(&mut self.taps, 1).or_fail();
            self.taps.push((cell, weight));
        }
    }

    pub(super) fn end_point(&mut self) {
        reserve(&mut self.ends, 1).or_fail();
        self.ends.push(self.taps.len());
    }

    fn points(&self) -> impl Iterator<Item = &[(usize, f64)]> {
        self.ends.iter().scan(0, |start, &end| Some(&self.taps[std::mem::replace(start, end)..end]))
    }
}

/// Maps images `[N, channels, cells]` to samples `[groups, channels, points]`, or with `adjoint` the other way, into
/// zeros.
///
/// `fill` describes a group.
#[inline(never)]
pub(super) fn blend<T: Real>(x: &In<T>, y: &mut Out<T>, adjoint: bool, fill: &(dyn Fn(usize, &mut Blends) + Sync)) {
    if x.is_empty() || y.is_empty() {
        return;
    }
    let (images, samples) = if adjoint { (y.shape(), x.shape()) } else { (x.shape(), y.shape()) };
    let ((count, channels, cells), (groups, _, points)) = (images.around(1), samples.around(1));
    let mut all = collected((0..groups).map(|_| Blends::default())).or_fail();
    parallel(all.iter_mut().enumerate(), |(group, blends)| fill(group, blends));
    let plane = if adjoint { cells } else { points };
    let bands = y.chunks_mut(channels * plane).enumerate().flat_map(|(at, planes)| {
        planes.chunks_mut(BAND * plane).enumerate().map(move |(band, planes)| (at, band * BAND, planes))
    });
    if !adjoint {
        // The samples of each band of each image, whose channels are then laid side by side only once.
        let mut readers = collected((0..count * channels.div_ceil(BAND)).map(|_| Vec::new())).or_fail();
        bands.for_each(|(group, channel, y)| readers[channel / BAND * count + all[group].image].push((group, y)));
        return parallel(readers.into_iter().enumerate().filter(|task| !task.1.is_empty()), |(task, readers)| {
            with_scratch(cells * BAND, |side_by_side: &mut [T]| {
                let (side_by_side, first) = (side_by_side.as_chunks_mut().0, task / count * BAND);
                for lane in 0..BAND {
                    let plane = &x[(task % count * channels + (channels - 1).min(first + lane)) * cells..];
                    side_by_side.iter_mut().zip(plane).for_each(|(lanes, &value)| lanes[lane] = value);
                }
                readers.into_iter().for_each(|(group, y)| gather(&all[group], side_by_side, y));
            });
        });
    }
    parallel(bands, |(image, channel, y)| {
        // Any number of points may read one cell, so the sums are in `f64`.
        with_scratch(cells * BAND, |sums: &mut [f64]| {
            let (sums, lanes) = (sums.as_chunks_mut().0, y.len() / cells);
            sums.fill([0.0; BAND]);
            for (group, blends) in all.iter().enumerate().filter(|group| group.1.image == image) {
                scatter(blends, &x[(group * channels + channel) * points..][..lanes * points], sums);
            }
            for (lane, y) in y.chunks_exact_mut(cells).enumerate() {
                y.iter_mut().zip(&*sums).for_each(|(y, sums)| *y = T::of(sums[lane]));
            }
        });
    });
}

fn gather<T: Real>(blends: &Blends, cells: &[[T; BAND]], y: &mut [T]) {
    let (points, lanes) = (blends.ends.len(), y.len() / blends.ends.len());
    for (point, taps) in blends.points().enumerate() {
        let mut sums = [T::ZERO; BAND];
        for &(cell, weight) in taps {
            sums.iter_mut().zip(cells[cell]).for_each(|(sum, value)| *sum += T::of(weight) * value);
        }
        (0..lanes).for_each(|lane| y[lane * points + point] = sums[lane]);
    }
}

fn scatter<T: Real>(blends: &Blends, samples: &[T], sums: &mut [[f64; BAND]]) {
    for (point, taps) in blends.points().enumerate() {
        let values: [f64; BAND] = std::array::from_fn(|lane| {
            samples.get(lane * blends.ends.len() + point).map_or(0.0, |value| value.to_f64())
        });
        for &(cell, weight) in taps {
            sums[cell].iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value);
        }
    }
}
