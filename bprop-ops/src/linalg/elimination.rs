//! The factors of Gaussian elimination.

use super::algebra::Matrices;
use super::routines::{for_each_matrix, lu, stack};
use crate::compute::scratch::filled;
use crate::prelude::*;
use crate::reduce::with_indices;

/// Gaussian elimination of each `[m, n]` matrix of floats: row `p[i]` of `x` is row `i` of `l · u`.
///
/// `lu` holds `l` below the diagonal, without its ones, and `u` on and above it. Each step takes the first row whose
/// entry is largest in magnitude, and does nothing if that is 0. Derivatives hold `p` fixed, and need a matrix of full
/// rank.
#[primitive(inputs(x), outputs(lu, p), batch(stack(x)), methods(lu()))]
pub struct Lu {
    /// The dtype of `p`: `i32` or `i64`.
    #[default(DType::I32)]
    pub output_idx_type: DType,
}

#[forward]
impl Lu {
    fn infer(&self, x: &Abstract) -> Result<(Abstract, Abstract)> {
        stack(x)?;
        with_indices(x, -2, self.output_idx_type).map(|(lu, p)| (lu, p.with_shape(&x.shape()[..x.rank() - 1])))
    }

    fn kernel<T: Real, I: Number>(x: In<T>, mut lu: Unfilled<T>, mut p: Unfilled<I>) -> Result<()> {
        let order = factored(&x, &mut lu, p.len())?;
        p.iter_mut().zip(order).for_each(|(p, row)| *p = I::of_integer(row));
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let x = Tensor::from([[0.5, 2.0, -1.0], [3.0, 0.25, 1.0]]);
        [x.clone(), x.t()].sampled(|x| Sample::new(Self::default(), x))
    }
}

/// Writes the factors, and returns the order of all the `rows`.
#[inline(never)]
fn factored<T: Real>(x: &In<T>, factors: &mut [T], rows: usize) -> Result<Vec<i64>> {
    // Each row's number comes as two floats, since one `f32` would round it.
    let mut halves = filled(T::ZERO, 2 * rows)?;
    for_each_matrix(&[x], &mut [factors, &mut halves], &|mut x| Ok(lu::any_factors(x.remove(0)).into()))?;
    Ok(halves.as_chunks().0.iter().map(|[high, low]| high.cast::<i64>() << lu::LOW_BITS | low.cast::<i64>()).collect())
}

#[bprop("Lu")]
fn lu(out: (Node, Node), dout: (Node, Node)) -> Result<Grads> {
    let (_, m, n) = stack(&out.0.meta()?)?;
    let side = m.min(n);
    // The square of both factors, what `u` has to its right, and what `l` has below it.
    let blocks = |x: Node| {
        let [top, below] = [x.narrow(-2, 0, side), x.narrow(-2, side, m - side)];
        [top.narrow(-1, 0, side), top.narrow(-1, side, n - side), below.narrow(-1, 0, side)]
    };
    let ([square, right, below], [dsquare, dright, dbelow]) = (blocks(out.0), blocks(dout.0));
    let over_l = |x: Node| SolveTriangular { trans: 1, lower: true, unit_diagonal: true }.call::<Node>((square, x));
    let over_u = |x: Node| SolveTriangular::default().call::<Node>((square, x.t())).t();
    let (dright, dbelow) = (over_l(dright), over_u(dbelow));
    let dl = (dsquare - dright.dot(right.t())).triangle(true, true);
    let du = (dsquare - below.t().dot(dbelow)).triangle(false, false);
    let of_l = (dl + square.triangle(true, true).t().dot(dl)).triangle(true, true);
    let dsquare = over_u(over_l(of_l + du.dot(square.triangle(false, false).t()).triangle(false, false)));
    let rows = if m < n { Node::concat([dsquare, dright], -1) } else { Node::concat([dsquare, dbelow], -2) };
    let axis = rows.rank() as i64 - 2;
    Ok(Grads { x: GatherGrad { shape: rows.shape().to_vec(), axis, batch_dims: axis }.call((rows, out.1)) })
}
