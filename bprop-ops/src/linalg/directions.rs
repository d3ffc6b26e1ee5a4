//! The derivative of Euclidean distances. Matrix products would give it too, but lose the digits of near points.

use bprop::kernel::{parallel, vectorize};

use super::algebra::Matrices;
use super::pairs::{LANES, Lanes, PIECE, RUN, extents, for_each_row, pack};
use crate::compute::conv::{array, keep_loop_scalar};
use crate::compute::pairwise::sum_slices;
use crate::compute::scratch::with_scratch;
use crate::compute::views::fetch_ahead;
use crate::prelude::*;

/// The gradient that the Euclidean `Cdist` sends to `x2`, where `y` holds the distances.
///
/// Row `j` is the sum over `i` of `weights[i, j] * (x2[j] - x1[i]) / y[i, j]`, without the terms where `y` is 0.
#[primitive(inputs(x1, x2, y, weights), outputs(out), linear(weights), batch(stack(x1, x2, y, weights)), methods())]
pub(super) struct CdistDirections {
    /// Whether it is the adjoint in `weights` instead, which takes them in the shape of `x2` and gives that of `y`.
    #[default(false)]
    pub adjoint: bool,
}

#[forward]
impl CdistDirections {
    fn infer(&self, x1: &Abstract, x2: &Abstract, y: &Abstract, weights: &Abstract) -> Result<Abstract> {
        let distances = super::distance::infer_distances(x1, x2)?;
        let (from, to) = if self.adjoint { (x2, y) } else { (y, x2) };
        ensure!(*y == distances, Value, "`y` must be {distances}, not {y}");
        ensure!(weights == from, Value, "`weights` must be {from}, not {weights}");
        Ok(to.clone())
    }

    fn kernel<T: Real>(&self, x1: In<T>, x2: In<T>, y: In<T>, weights: In<T>, mut out: Out<T>) {
        if !(x1.is_empty() || x2.is_empty()) {
            let routine = if self.adjoint { project } else { combine };
            routine(extents(&x1, &x2), [&x1, &x2, &y, &weights], &mut out);
        }
    }

    fn samples() -> Vec<Sample> {
        let sample = |adjoint, weights: [usize; 3]| {
            let (x1, x2, y) =
                (Sample::floats([2, 2, 4]), Sample::floats([2, 3, 4]), Sample::within([2, 2, 3], 0.5..2.0));
            Sample::new(Self { adjoint }, (x1, x2, y, Sample::floats(weights)))
        };
        vec![sample(false, [2, 2, 3]), sample(true, [2, 3, 4])]
    }
}

#[bprop("CdistDirections")]
fn cdist_directions(x1: Node, x2: Node, y: Node, weights: Node, adjoint: bool, out: Node, dout: Node) -> Grads {
    let dweights = CdistDirections { adjoint: !adjoint }.call((x1, x2, y, dout));
    let (of_pairs, of_rows, projected) = if adjoint { (dout, weights, out) } else { (weights, dout, dweights) };
    let pulls = of_pairs.div_no_nan(y);
    Grads {
        x1: -pulls.dot(of_rows),
        x2: pulls.sum_over(-2).to_column() * of_rows,
        y: -pulls * projected,
        weights: dweights,
    }
}

/// Dividing by a distance is multiplying by this twice. Unlike the reciprocal, it is always in range.
#[inline(always)]
fn half_reciprocal<T: Real>(distance: T) -> T {
    if distance == T::ZERO { T::ZERO } else { distance.sqrt().recip() }
}

/// Adds up the weighted directions to each row of `x2`.
fn combine<T: Real>((m, n, k): (usize, usize, usize), [x1, x2, y, weights]: [&[T]; 4], out: &mut [T]) {
    let (band, matrices) = (PIECE.div_ceil(m * k * LANES) * LANES, PIECE.div_ceil(m * n * k));
    parallel(out.chunks_mut(matrices * n * k).enumerate(), |(piece, out)| {
        for (matrix, out) in (piece * matrices..).zip(out.chunks_mut(n * k)) {
            parallel(out.chunks_mut(band * k).enumerate(), |(index, out)| {
                for (first, out) in (index * band..).step_by(LANES).zip(out.chunks_mut(LANES * k)) {
                    let pairs = matrix * m * n + first;
                    let own = &x2[(matrix * n + first) * k..][..out.len()];
                    combine_panel((m, n, k), [&x1[matrix * m * k..], own, &y[pairs..], &weights[pairs..]], out);
                }
            });
        }
    });
}

/// [`combine`] for at most one panel of rows, at which each operand starts.
fn combine_panel<T: Real>((m, n, k): (usize, usize, usize), [x1, x2, y, weights]: [&[T]; 4], out: &mut [T]) {
    let (count, run) = (out.len() / k, m.min(RUN / 4));
    with_scratch(2 * (k + run) * LANES, |scratch| {
        scratch.fill(T::ZERO);
        let (sums, rest) = scratch.split_at_mut(k * LANES);
        let (panel, factors) = rest.as_chunks_mut().0.split_at_mut(k);
        let factors: &mut [[Lanes<T>; 2]] = factors.as_chunks_mut().0;
        pack(panel, x2, k);
        sum_slices(sums, 0..m, run, |sums, rows| {
            vectorize(
                #[inline(always)]
                || {
                    // Whether the two factors of each direction can be taken as one, whose product is in range.
                    let mut can_join = true;
                    for (row, [scales, pulls]) in rows.clone().zip(&mut *factors) {
                        // A panel takes too little of each row for the processor to foresee the next.
                        for later in [y, weights] {
                            fetch_ahead(later.get((row + run) * n..(row + run) * n + count).unwrap_or_default());
                        }
                        let pairs = y[row * n..][..count].iter().zip(&weights[row * n..]);
                        for ((scale, pull), (&y, &weight)) in scales.iter_mut().zip(pulls).zip(pairs) {
                            *scale = half_reciprocal(y);
                            *pull = if y == T::ZERO { T::ZERO } else { weight * *scale };
                            let both = (*scale * *pull).abs();
                            let is_zero = (y == T::ZERO) | (weight == T::ZERO);
                            can_join &=
                                (both < T::INFINITY) & (y < T::INFINITY) & ((both >= T::MIN_POSITIVE) | is_zero);
                        }
                    }
                    if can_join {
                        factors.iter_mut().for_each(|[scales, pulls]| *pulls = array(|j| scales[j] * pulls[j]));
                    }
                    let (sums, points) = (sums.as_chunks_mut().0, x1[rows.start * k..rows.end * k].chunks_exact(k));
                    // Two axes at a time keep the adders busy. An odd one out is done twice.
                    for axis in (0..k).step_by(2) {
                        let (next, mut totals) = ((axis + 1).min(k - 1), [[T::ZERO; LANES]; 2]);
                        let own = [panel[axis], panel[next]];
                        let terms =
                            points.clone().zip(&*factors).map(|(point, both)| ([point[axis], point[next]], both));
                        if can_join {
                            for (other, [_, joined]) in terms {
                                keep_loop_scalar();
                                for a in 0..2 {
                                    totals[a] = array(|j| (own[a][j] - other[a]).mul_add(joined[j], totals[a][j]));
                                }
                            }
                        } else {
                            for (other, [scales, pulls]) in terms {
                                keep_loop_scalar();
                                for a in 0..2 {
                                    totals[a] =
                                        array(|j| ((own[a][j] - other[a]) * scales[j]).mul_add(pulls[j], totals[a][j]));
                                }
                            }
                        }
                        [sums[axis], sums[next]] = totals;
                    }
                },
            );
        });
        for (lane, row) in out.chunks_mut(k).enumerate() {
            row.iter_mut().zip(sums.chunks(LANES)).for_each(|(out, sums)| *out = sums[lane]);
        }
    });
}

/// Projects each row of `vectors` on the directions to that row of `x2`.
fn project<T: Real>((m, n, k): (usize, usize, usize), [x1, x2, y, vectors]: [&[T]; 4], out: &mut [T]) {
    for_each_row((m, n, k), &[x2, vectors], out, &|row, panels, out| {
        let (points, vectors) = panels.split_at(panels.len() / 2);
        sum_slices(out, 0..k, RUN, |out, axes| {
            let others = &x1[row * k..][axes.clone()];
            vectorize(
                #[inline(always)]
                || {
                    for (index, (out, y)) in out.chunks_mut(LANES).zip(y[row * n..][..n].chunks(LANES)).enumerate() {
                        let ([mut scales, mut totals], first) = ([[T::ZERO; LANES]; 2], index * k + axes.start);
                        scales.iter_mut().zip(y).for_each(|(scale, &y)| *scale = half_reciprocal(y));
                        for ((&other, own), vector) in others.iter().zip(&points[first..]).zip(&vectors[first..]) {
                            keep_loop_scalar();
                            totals = array(|j| ((own[j] - other) * scales[j]).mul_add(vector[j], totals[j]));
                        }
                        out.copy_from_slice(&array::<T, LANES>(|j| totals[j] * scales[j])[..y.len()]);
                    }
                },
            );
        });
    });
}
