//! Distances between the rows of two matrices.

use std::ops::Range;

use bprop::kernel::vectorize;

use super::algebra::Matrices;
use super::directions::CdistDirections;
use super::pairs::{LANES, RUN, extents, for_each_row};
use super::routines::stack;
use crate::compute::pairwise::sum_slices;
use crate::compute::scratch::collected;
use crate::index::rows::require_possible;
use crate::prelude::*;

/// The `p`-norm distance from each row of `x1` to each row of `x2`.
///
/// They are floats of shapes `[..., m, k]` and `[..., n, k]`, and the result is `[..., m, n]`. A coordinate that does
/// not differ passes no gradient. With an infinite `p`, coordinates that tie share it evenly.
#[primitive(inputs(x1, x2), batch(stack(x1, x2)), methods(cdist(p)))]
pub struct Cdist {
    /// The order of the norm, 0 or more. 0 counts the differing coordinates, and infinity takes the largest difference.
    #[default(2.0)]
    pub p: f64,
}

#[forward]
impl Cdist {
    fn infer(&self, x1: &Abstract, x2: &Abstract) -> Result<Abstract> {
        ensure!(self.p >= 0.0, Value, "`p` must be 0 or more, not {}", self.p);
        infer_distances(x1, x2)
    }

    fn kernel<T: Real>(&self, x1: In<T>, x2: In<T>, mut y: Out<T>) {
        let p = T::of(self.p);
        match self.p {
            _ if x1.is_empty() || x2.is_empty() => {}
            0.0 => self.distances(&x1, &x2, &mut y, &folding(|count, gap| count + T::of((gap != T::ZERO).into()))),
            1.0 => self.distances(&x1, &x2, &mut y, &folding(|sum, gap: T| sum + gap.abs())),
            2.0 => self.distances(&x1, &x2, &mut y, &folding(|sum, gap: T| gap.mul_add(gap, sum))),
            f64::INFINITY => self.distances(&x1, &x2, &mut y, &folding(|largest: T, gap| largest.maximum(gap.abs()))),
            _ => self.distances(
                &x1,
                &x2,
                &mut y,
                &folding(
                    #[inline(always)]
                    |sum, gap: T| sum + gap.abs().powf(p),
                ),
            ),
        }
    }

    fn samples() -> Vec<Sample> {
        let sample = |p| Sample::new(Self { p }, (Sample::floats([2, 2, 3]), Sample::floats([2, 3, 3])));
        [2.0, 0.0, 1.0, 1.5, 3.0, f64::INFINITY].sampled(sample)
    }
}

#[bprop("Cdist")]
fn cdist(x1: Node, x2: Node, p: f64, out: Node, dout: Node) -> Result<Grads> {
    if p == 2.0 {
        let gradient = |from, to, y, dy| CdistDirections::default().call((from, to, y, dy));
        return Ok(Grads { x1: gradient(x2, x1, out.t(), dout.t()), x2: gradient(x1, x2, out, dout) });
    }
    let k = stack(&x1.meta()?)?.2;
    let (gaps, norm, dnorm) = (x1.to_row() - x2.expand_dims(-3), out.to_column(), dout.to_column());
    let dgaps = match p {
        f64::INFINITY if k > 0 => shared_among_ties(gaps.abs(), &[-1], norm, dnorm)? * gaps.sign(),
        _ => norm_gradient(gaps, p, norm, dnorm),
    };
    Ok(Grads { x1: dgaps.sum_over(-2), x2: -dgaps.sum_over(-3) })
}

/// The distances of `Cdist` between the rows `i < j` of `x [..., n, k]`, in row-major order, as `[..., n (n - 1) / 2]`.
#[primitive(inputs(x), methods(pdist(p)))]
pub struct Pdist {
    /// As in `Cdist`.
    #[default(2.0)]
    pub p: f64,
}

#[forward]
impl Pdist {
    fn compose(&self, x: Node) -> Result<Node> {
        let meta = x.meta()?;
        let (leading, n, _) = stack(&meta)?;
        require_possible(&[n, n], 4)?;
        let places = collected((0..n).flat_map(|i| (i * n + i + 1..(i + 1) * n).map(|place| place as i64)))?;
        Ok(x.cdist(x, self.p).reshape([leading, &[n * n]].concat()).gather(Node::constant(&places.into()), -1))
    }

    fn samples() -> Vec<Sample> {
        [2.0, 1.5, f64::INFINITY].sampled(|p| Sample::new(Self { p }, Sample::floats([3, 2])))
    }
}

#[bprop("Pdist")]
fn pdist(x: Node, p: f64, out: Node, dout: Node) -> Result<Grads> {
    let n = x.shape()[x.rank() - 2];
    // The pair of each entry of the whole matrix, counted from 1, and 0 on the diagonal.
    let pair = |i: usize, j: usize| if i == j { 0 } else { (i * (2 * n - i - 1) / 2 + j - i) as i64 };
    let pairs = collected((0..n * n).map(|at| pair((at / n).min(at % n), (at / n).max(at % n))))?;
    let (pairs, paddings) =
        (Node::constant(&Tensor::from_vec([n, n], pairs)), [vec![[0, 0]; x.rank() - 2], vec![[1, 0]]].concat());
    let [distances, weights] = [out, dout].map(|half| half.pad(paddings.clone()).gather(pairs, -1));
    Ok(Grads { x: cdist(x, x, p, distances, weights)?.x2 })
}

pub(super) fn infer_distances(x1: &Abstract, x2: &Abstract) -> Result<Abstract> {
    let ((leading, m, k), (other_leading, n, other_k)) = (stack(x1)?, stack(x2)?);
    ensure!(leading == other_leading && k == other_k, Value, "{x1} and {x2} may differ only in their rows");
    Ok(x1.with_shape([leading, &[m, n]].concat()))
}

/// Writes a total for each row in the panels, over some axes of its differences from a point.
trait Fold<T>: Fn(&[T], &[[T; LANES]], Range<usize>, &mut [T]) + Sync {}

impl<T, F: Fn(&[T], &[[T; LANES]], Range<usize>, &mut [T]) + Sync> Fold<T> for F {}

fn folding<T: Real>(step: impl Fn(T, T) -> T + Sync) -> impl Fold<T> {
    move |point: &[T], panels: &[[T; LANES]], axes: Range<usize>, y: &mut [T]| {
        vectorize(
            #[inline(always)]
            || {
                for (panel, y) in panels.chunks_exact(point.len()).zip(y.chunks_mut(LANES)) {
                    let mut totals = [T::ZERO; LANES];
                    for (&own, others) in point[axes.clone()].iter().zip(&panel[axes.start..]) {
                        for (total, &other) in totals.iter_mut().zip(others) {
                            *total = step(*total, own - other);
                        }
                    }
                    y.iter_mut().zip(&totals).for_each(|(y, &total)| *y = total);
                }
            },
        );
    }
}

impl Cdist {
    /// Writes the `p`-th root of what `fold` gives for each pair of rows. No input is empty.
    #[inline(never)]
    fn distances<T: Real>(&self, x1: &In<T>, x2: &In<T>, y: &mut [T], fold: &dyn Fold<T>) {
        let (m, n, k) = extents(x1, x2);
        let run = if self.p.is_finite() { RUN } else { k };
        for_each_row((m, n, k), &[x2], y, &|row, panels, y| {
            let (point, others, p) = (&x1[row * k..][..k], &x2[row / m * n * k..], T::of(self.p));
            sum_slices(y, 0..k, run, |y, axes| fold(point, panels, axes, y));
            match self.p {
                0.0 | 1.0 | f64::INFINITY => {}
                2.0 => self.take_roots(point, others, y, T::sqrt),
                _ => self.take_roots(
                    point,
                    others,
                    y,
                    #[inline(always)]
                    |sum| sum.powf(p.recip()),
                ),
            }
        });
    }

    /// Turns sums of powers into distances, and works out again those that have left the range.
    fn take_roots<T: Real>(&self, point: &[T], others: &[T], y: &mut [T], root: impl Fn(T) -> T) {
        let is_sound = |total: T| (total >= T::MIN_POSITIVE / T::EPSILON) & (total < T::INFINITY);
        vectorize(
            #[inline(always)]
            || {
                for (y, others) in y.chunks_mut(LANES).zip(others.chunks(LANES * point.len())) {
                    if self.p > 1.0 && !y.iter().fold(true, |all, &total| all & is_sound(total)) {
                        for (y, other) in y.iter_mut().zip(others.chunks(point.len())) {
                            *y = if is_sound(*y) { root(*y) } else { self.scaled_distance(point, other) };
                        }
                    } else {
                        for y in y {
                            *y = root(*y);
                        }
                    }
                }
            },
        );
    }

    /// One distance, in units of the largest difference so that no power leaves the range.
    #[inline(never)]
    fn scaled_distance<T: Real>(&self, a: &[T], b: &[T]) -> T {
        if a == b && a.iter().all(|value| value.is_finite()) {
            return T::ZERO;
        }
        let gaps = a.iter().zip(b).map(|(a, b)| (a.to_f64() - b.to_f64()).abs());
        let unit = gaps.clone().fold(0.0, Real::maximum);
        let norm = || gaps.map(|gap| (gap / unit).powf(self.p)).sum::<f64>().powf(self.p.recip());
        T::of(if unit.is_finite() { unit * norm() } else { unit })
    }
}
