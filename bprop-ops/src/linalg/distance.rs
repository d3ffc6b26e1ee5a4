//! Distances between the rows of two matrices.

use bprop::kernel::{parallel, vectorize};

use super::algebra::Matrices;
use super::routines::stack;
use crate::prelude::*;

/// The coordinate differences that repay a task for another thread.
const PIECE: usize = 1 << 17;
/// Distances that are accumulated side by side.
const LANES: usize = 32;
/// With more differences than this between two matrices, the Euclidean gradient goes through matrix products. They
/// are much quicker, but lose digits where two rows are far closer to each other than to the rest.
const MOST_DIFFERENCES: usize = 1 << 14;

/// The `p`-norm distance from each row of `x1` to each row of `x2`.
///
/// They are floats of shapes `[..., m, k]` and `[..., n, k]`, and the result is `[..., m, n]`. A coordinate that does
/// not differ passes no gradient. With an infinite `p`, coordinates that tie share it evenly.
#[primitive(inputs(x1, x2), methods(cdist(p)))]
pub struct Cdist {
    /// The order of the norm, 0 or more. 0 counts the differing coordinates, and infinity takes the largest difference.
    #[default(2.0)]
    pub p: f64,
}

#[forward]
impl Cdist {
    fn infer(&self, x1: &Abstract, x2: &Abstract) -> Result<Abstract> {
        ensure!(self.p >= 0.0, Value, "`p` must be 0 or more, not {}", self.p);
        let ((leading, m, k), (other_leading, n, other_k)) = (stack(x1)?, stack(x2)?);
        ensure!(leading == other_leading && k == other_k, Value, "{x1} and {x2} may differ only in their rows");
        Ok(x1.with_shape([leading, &[m, n]].concat()))
    }

    fn kernel<T: Real>(&self, x1: In<T>, x2: In<T>, mut y: Out<T>) {
        let (p, same) = (T::of(self.p), |total: T| total);
        match self.p {
            _ if x1.is_empty() || x2.is_empty() => {}
            0.0 => distances(&x1, &x2, &mut y, |count, gap| count + T::of((gap != T::ZERO).into()), same),
            1.0 => distances(&x1, &x2, &mut y, |sum, gap| sum + gap.abs(), same),
            2.0 => distances(&x1, &x2, &mut y, |sum, gap| gap.mul_add(gap, sum), T::sqrt),
            f64::INFINITY => distances(&x1, &x2, &mut y, |largest, gap| largest.maximum(gap.abs()), same),
            _ => distances(
                &x1,
                &x2,
                &mut y,
                #[inline(always)]
                |sum, gap| sum + gap.abs().powf(p),
                #[inline(always)]
                |sum| sum.powf(p.recip()),
            ),
        }
    }

    fn samples() -> Vec<Sample> {
        let sample = |p| Sample::new(Self { p }, (Sample::floats([2, 2, 3]), Sample::floats([2, 3, 3])));
        [0.0, 1.0, 1.5, 2.0, 3.0, f64::INFINITY].map(sample).into()
    }
}

#[bprop("Cdist")]
fn cdist(x1: Node, x2: Node, p: f64, out: Node, dout: Node) -> Result<Grads> {
    let (m, k) = stack(&x1.meta()?).map(|(_, m, k)| (m, k))?;
    if p == 2.0 && m * k * out.shape()[out.rank() - 1] > MOST_DIFFERENCES {
        let (weights, center) = (dout.div_no_nan(out), x2.mean_keeping(-2).stop_gradient());
        let (a, b) = (x1 - center, x2 - center);
        return Ok(Grads { x1: pulled(a, b, weights), x2: pulled(b, a, weights.t()) });
    }
    let (gaps, norm, dnorm) = (x1.to_row() - x2.expand_dims(-3), out.to_column(), dout.to_column());
    let dgaps = match p {
        f64::INFINITY if k > 0 => shared_among_ties(gaps.abs(), &[-1], norm, dnorm)? * gaps.sign(),
        _ => norm_gradient(gaps, p, norm, dnorm),
    };
    Ok(Grads { x1: dgaps.sum_over(-2), x2: -dgaps.sum_over(-3) })
}

/// For each row of `own`, the weighted sum of its differences from the rows of `others`.
fn pulled(own: Node, others: Node, weights: Node) -> Node {
    own * weights.sum_keeping(-1) - weights.dot(others)
}

/// Folds the differences of each pair of rows with `step`, and writes `finish` of that. No input is empty.
fn distances<T: Real>(
    x1: &In<T>,
    x2: &In<T>,
    y: &mut [T],
    step: impl Fn(T, T) -> T + Sync,
    finish: impl Fn(T) -> T + Sync,
) {
    for_each_row(x1, x2, y, &|point, panels, distances| {
        vectorize(
            #[inline(always)]
            || {
                for (panel, distances) in panels.chunks_exact(point.len()).zip(distances.chunks_mut(LANES)) {
                    let mut totals = [T::ZERO; LANES];
                    for (&own, others) in point.iter().zip(panel) {
                        for (total, &other) in totals.iter_mut().zip(others) {
                            *total = step(*total, own - other);
                        }
                    }
                    for (distance, &total) in distances.iter_mut().zip(&totals) {
                        *distance = finish(total);
                    }
                }
            },
        );
    });
}

/// Takes a row of `x1`, the rows of `x2` in panels that keep each coordinate together, and a row of the result.
type RowKernel<'a, T> = &'a (dyn Fn(&[T], &[[T; LANES]], &mut [T]) + Sync);

fn for_each_row<T: Real>(x1: &In<T>, x2: &In<T>, y: &mut [T], kernel: RowKernel<T>) {
    let rows = x1.shape().len() - 2;
    let (m, (_, n, k)) = (x1.shape()[rows], x2.shape().around(rows));
    let (band, matrices) = (PIECE.div_ceil(n * k), PIECE.div_ceil(m * n * k));
    let inputs = x1.chunks(matrices * m * k).zip(x2.chunks(matrices * n * k));
    parallel(inputs.zip(y.chunks_mut(matrices * m * n)), |((x1, x2), y)| {
        let mut panels = vec![[T::ZERO; LANES]; n.div_ceil(LANES) * k];
        for ((x1, x2), y) in x1.chunks(m * k).zip(x2.chunks(n * k)).zip(y.chunks_mut(m * n)) {
            for (row, point) in x2.chunks(k).enumerate() {
                panels[row / LANES * k..].iter_mut().zip(point).for_each(|(lanes, &value)| lanes[row % LANES] = value);
            }
            parallel(x1.chunks(band * k).zip(y.chunks_mut(band * n)), |(x1, y)| {
                x1.chunks(k).zip(y.chunks_mut(n)).for_each(|(point, y)| kernel(point, &panels, y));
            });
        }
    });
}
