//! Convolutions in which each channel has its own kernel. They make no matrix product, so vectors run across channels.

use std::ops::Range;

use bprop_core::Real;
use bprop_core::kernel::{parallel, vectorize};

use super::lanes::{LANES, Lanes, interleave, keep_loop_scalar, separate};
use super::patches::Patches;
use super::shares::sum_shares;
use super::{Geometry, RUN};
use crate::compute::pairwise::sum_slices;
use crate::compute::scratch::{OrFail, collected, with_scratch};
use crate::compute::split::{pairs, ranges, task_count};
use crate::compute::views::{Disjoint, matrix};

/// The output positions whose vectors stay in the first cache, with the input's.
const SPAN: usize = 128;
const MOST_TASKS: usize = 32;
/// The taps are added one by one, so a larger kernel would lose digits.
const MOST_TAPS: usize = 1 << 10;

type Vector<T> = [T; LANES];

/// Whether the convolution is depthwise, with enough channels to fill half a vector.
pub(super) fn pays(geometry: &Geometry) -> bool {
    geometry.group_channels() == (1, 1) && geometry.groups >= LANES / 2 && geometry.taps() <= MOST_TAPS
}

pub(super) fn forward<T: Real>(geometry: &Geometry, y: &mut [T], x: &[T], w: &[T]) {
    let (work, y) = (Work::new(geometry), Disjoint::new(y));
    work.run(|_, images, channels, [of_x, of_w, of_y]| {
        load(of_w, w, &channels, 0);
        for first in images.map(|image| image * geometry.groups) {
            load(of_x, x, &channels, first);
            of_y.fill([T::ZERO; LANES]);
            accumulate(&work.spans, of_y, of_x, of_w, Target::Output);
            // SAFETY: only this task has these channels of this image.
            unsafe { store(&y, of_y, &channels, first) };
        }
    });
}

pub(super) fn input_gradient<T: Real>(geometry: &Geometry, dx: &mut [T], dy: &[T], w: &[T]) {
    let (work, dx) = (Work::new(geometry), Disjoint::new(dx));
    work.run(|_, images, channels, [of_x, of_w, of_y]| {
        load(of_w, w, &channels, 0);
        for first in images.map(|image| image * geometry.groups) {
            load(of_y, dy, &channels, first);
            of_x.fill([T::ZERO; LANES]);
            accumulate(&work.spans, of_y, of_x, of_w, Target::Input);
            // SAFETY: only this task has these channels of this image.
            unsafe { store(&dx, of_x, &channels, first) };
        }
    });
}

pub(super) fn filter_gradient<T: Real>(geometry: &Geometry, dw: &mut [T], dy: &[T], x: &[T]) {
    let work = Work::new(geometry);
    sum_shares(dw, work.shares, |dw| {
        let dw = Disjoint::new(dw);
        work.run(|share, images, channels, [of_x, of_w, of_y]| {
            // A term is a span of an image. It adds to the sums once for each of its rows.
            let (spans, rows) = (work.spans.len(), SPAN.div_ceil(geometry.output()[2]));
            let terms = images.start * spans..images.end * spans;
            sum_slices(of_w.as_flattened_mut(), terms, (4 * RUN).div_ceil(rows), |sums, terms| {
                sums.fill(T::ZERO);
                for term in terms {
                    let (first, span) = (term / spans * geometry.groups, term % spans);
                    if span == 0 {
                        load(of_x, x, &channels, first);
                        load(of_y, dy, &channels, first);
                    }
                    accumulate(&work.spans[span..=span], of_y, of_x, sums.as_chunks_mut().0, Target::Filter);
                }
            });
            // SAFETY: only this task has these channels in this share.
            unsafe { store(&dw, of_w, &channels, share * geometry.groups) };
        });
    });
}

/// Reads `channels`, counted from plane number `first`, of planes that are as long as `vectors`.
fn load<T: Real>(vectors: &mut [Vector<T>], planes: &[T], channels: &Range<usize>, first: usize) {
    let len = vectors.len();
    interleave(vectors, matrix(&planes[(first + channels.start) * len..], (channels.len(), len), len));
}

/// The inverse of `load`.
///
/// # Safety
/// Nothing else may use these planes meanwhile.
unsafe fn store<T: Real>(planes: &Disjoint<T>, vectors: &[Vector<T>], channels: &Range<usize>, first: usize) {
    let len = vectors.len();
    // SAFETY: the caller has them to itself.
    separate(unsafe { planes.matrix((first + channels.start) * len, (channels.len(), len), len) }, vectors);
}

/// The operand that receives the products of the other two.
#[derive(Clone, Copy)]
enum Target {
    Output,
    Input,
    Filter,
}

struct Work<'a> {
    geometry: &'a Geometry,
    spans: Vec<Patches>,
    /// The number of tasks that the work repays, and the parts that the batch is cut into for them.
    tasks: usize,
    shares: usize,
}

impl<'a> Work<'a> {
    fn new(geometry: &'a Geometry) -> Self {
        let ([.., width], plane) = (geometry.output(), geometry.out_plane());
        let spans = ranges(plane, plane.div_ceil(SPAN), if width > 4 * SPAN { SPAN } else { width });
        let spans = collected(spans.map(|span| Patches::new(geometry, span, 0))).or_fail();
        // Loads and stores make each multiply-add several times as slow as in a product.
        let tasks = task_count(geometry.work().saturating_mul(8), MOST_TASKS);
        let shares = tasks.div_ceil(geometry.groups.div_ceil(LANES)).min(geometry.batch);
        Self { geometry, spans, tasks, shares }
    }

    /// Calls `body` with each share's number and images, a vector's channels, and room for an input, kernel and output.
    fn run<T: Real>(&self, body: impl Fn(usize, Range<usize>, Range<usize>, [&mut [Vector<T>]; 3]) + Sync) {
        let Geometry { batch, groups, .. } = *self.geometry;
        let (input, taps, output) = (self.geometry.in_plane(), self.geometry.taps(), self.geometry.out_plane());
        let tasks = pairs(ranges(batch, self.shares, 1).enumerate(), ranges(groups, groups, LANES));
        let run = |((share, images), channels): ((usize, Range<usize>), Range<usize>)| {
            with_scratch((input + taps + output) * LANES, |scratch| {
                if channels.len() < LANES {
                    // Stale values in the unused lanes could be subnormal, which is slow.
                    scratch.fill(T::ZERO);
                }
                let (x, rest) = scratch.as_chunks_mut().0.split_at_mut(input);
                let (w, y) = rest.split_at_mut(taps);
                body(share, images, channels, [x, w, y]);
            });
        };
        if self.tasks == 1 { tasks.for_each(run) } else { parallel(tasks, run) }
    }
}

fn accumulate<T: Real>(
    spans: &[Patches],
    y: &mut [Vector<T>],
    x: &mut [Vector<T>],
    w: &mut [Vector<T>],
    target: Target,
) {
    vectorize(
        #[inline(always)]
        || {
            for span in spans {
                for run in &span.runs {
                    let y = &mut y[span.positions.start + run.in_patches..][..run.len];
                    let (x, weight, step) = (&mut x[run.in_image..], Lanes(w[run.tap]), span.step);
                    match target {
                        Target::Output => {
                            for (i, y) in y.iter_mut().enumerate() {
                                keep_loop_scalar();
                                *y = (Lanes(*y) + weight * Lanes(x[i * step])).0;
                            }
                        }
                        Target::Input => {
                            for (i, y) in y.iter().enumerate() {
                                keep_loop_scalar();
                                x[i * step] = (Lanes(x[i * step]) + weight * Lanes(*y)).0;
                            }
                        }
                        Target::Filter => {
                            let mut sum = Lanes::ZERO;
                            for (i, y) in y.iter().enumerate() {
                                keep_loop_scalar();
                                sum = sum + Lanes(*y) * Lanes(x[i * step]);
                            }
                            w[run.tap] = (weight + sum).0;
                        }
                    }
                }
            }
        },
    );
}
