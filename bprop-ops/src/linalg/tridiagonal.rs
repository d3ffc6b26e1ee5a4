//! Tridiagonal systems.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bprop::kernel::parallel;

use super::routines::stack;
use crate::compute::scratch::with_scratch;
use crate::prelude::*;

/// Unknowns that repay a task for another thread.
const PIECE: usize = 1 << 12;

/// Solves `t · y = rhs` for floats in linear time, where `rhs` is `[..., n, k]` and `diagonals` is `[..., 3, n]`.
///
/// Column `i` of `diagonals` holds `t[i, i + 1]`, `t[i, i]` and `t[i, i - 1]`. The two entries outside `t` are never
/// read and get a gradient of 0. A matrix that leaves a pivot of exactly zero is refused.
#[primitive(inputs(diagonals, rhs), linear(rhs), batch(stack(diagonals, rhs)))]
pub struct TridiagonalSolve {
    /// Has no effect: rows are always exchanged where that helps.
    #[default(true)]
    pub partial_pivoting: bool,
}

#[forward]
impl TridiagonalSolve {
    fn infer(diagonals: &Abstract, rhs: &Abstract) -> Result<Abstract> {
        let (leading, n, _) = stack(rhs)?;
        ensure!(stack(diagonals)? == (leading, 3, n), Value, "{diagonals} are not the three diagonals for {rhs}");
        Ok(rhs.clone())
    }

    fn kernel<T: Real>(diagonals: In<T>, rhs: In<T>, mut y: Unfilled<T>) -> Result<()> {
        let (_, n, k) = rhs.shape().around(rhs.shape().len() - 2);
        let (systems, is_singular) = (PIECE.div_ceil((n * k).max(1)), AtomicBool::new(false));
        parallel(y.chunks_mut((systems * n * k).max(1)).enumerate(), |(piece, y)| {
            with_scratch(n * (3 + k), |work: &mut [f64]| {
                for (system, y) in (piece * systems..).zip(y.chunks_exact_mut(n * k)) {
                    let (bands, unknowns) = work.split_at_mut(3 * n);
                    bands.iter_mut().zip(&diagonals[system * 3 * n..]).for_each(|(to, from)| *to = from.to_f64());
                    unknowns.iter_mut().zip(&rhs[system * n * k..]).for_each(|(to, from)| *to = from.to_f64());
                    if !solve(bands, unknowns, k) {
                        is_singular.store(true, Relaxed);
                    }
                    y.iter_mut().zip(unknowns).for_each(|(to, from)| *to = T::of(*from));
                }
            });
        });
        ensure!(!is_singular.into_inner(), Value, "a matrix is singular");
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let diagonals = Tensor::from([[1.0, -0.5, 0.7], [0.25, 3.0, -2.0], [0.3, 2.0, 0.5]]);
        vec![Sample::new(Self::default(), (diagonals, Sample::floats([3, 2])))]
    }
}

#[bprop("TridiagonalSolve")]
fn tridiagonal_solve(diagonals: Node, out: Node, dout: Node) -> Grads {
    let [above, middle, below] = diagonals.unstack(-2).array();
    let rhs = Node::stack([below.shifted(-1, -1), middle, above.shifted(-1, 1)], -2).tridiagonal_solve(dout);
    let band = |offset: i64| -(rhs * out.shifted(-2, -offset)).sum_over(-1);
    Grads { diagonals: Node::stack([band(1), band(0), band(-1)], -2), rhs }
}

/// Replaces `rhs`, of `k` columns, with the solution, and says whether there is one.
#[inline(never)]
fn solve(bands: &mut [f64], rhs: &mut [f64], k: usize) -> bool {
    let n = bands.len() / 3;
    let (above, rest) = bands.split_at_mut(n);
    // An exchange fills a second band above the diagonal, which takes the place of the one below.
    let (middle, third) = rest.split_at_mut(n);
    above[n - 1] = 0.0;
    for i in 0..n - 1 {
        let (mut own, mut next) = ([middle[i], above[i], 0.0], [third[i + 1], middle[i + 1], above[i + 1]]);
        let (own_rhs, next_rhs) = rhs[i * k..][..2 * k].split_at_mut(k);
        if next[0].abs() > own[0].abs() {
            (own, next) = (next, own);
            own_rhs.swap_with_slice(next_rhs);
        }
        let ratio = next[0] / own[0];
        [middle[i], above[i], third[i]] = own;
        (middle[i + 1], above[i + 1]) = (next[1] - ratio * own[1], next[2] - ratio * own[2]);
        next_rhs.iter_mut().zip(own_rhs).for_each(|(next, own)| *next -= ratio * *own);
    }
    for i in (0..n).rev() {
        let (own, solved) = rhs[i * k..].split_at_mut(k);
        for (solved, weight) in solved.chunks_exact(k).zip([above[i], third[i]]) {
            own.iter_mut().zip(solved).for_each(|(own, solved)| *own -= weight * solved);
        }
        own.iter_mut().for_each(|own| *own /= middle[i]);
    }
    !middle.contains(&0.0)
}
