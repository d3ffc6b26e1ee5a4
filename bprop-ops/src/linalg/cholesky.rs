//! The Cholesky factor, and systems that are given by it.

use super::algebra::{Matrices, dominant_sample};
use super::routines::{for_each_matrix, square_stack, triangular};
use super::solve::{infer_solution, substitute};
use crate::prelude::*;

/// The lower triangular `l` with a positive diagonal and `l · lᵀ = x`, for each matrix of floats in the last two axes.
///
/// It factors the symmetric part of `x`, so the gradient is symmetric. One that is not positive definite is an error.
#[primitive(inputs(x), batch(stack(x)))]
pub struct Cholesky {
    /// Whether the result is `lᵀ`.
    #[default(false)]
    pub upper: bool,
}

#[forward]
impl Cholesky {
    fn infer(x: &Abstract) -> Result<Abstract> {
        square_stack(x).map(|_| x.clone())
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        for_each_matrix(&[&x], &mut [&mut y], &|x| Ok(vec![triangular::cholesky(&x[0], self.upper)?]))
    }

    fn samples() -> Vec<Sample> {
        [false, true].map(|upper| Sample::new(Self { upper }, dominant_sample(&[2], 3))).into()
    }
}

#[bprop("Cholesky")]
fn cholesky(upper: bool, out: Node, dout: Node) -> Grads {
    let (l, dl) = if upper { (out.t(), dout.t()) } else { (out, dout) };
    let divide = |rhs| substitute(out, !upper, !upper, rhs);
    Grads { x: divide(divide(l.t().dot(dl).lower_half()).t()).plus_transpose() * 0.5 }
}

/// Solves `l · lᵀ · y = b` for floats, where `l` is the lower triangle of `factor`.
///
/// `b` has shape `[..., n, k]` and `factor` `[..., n, n]`. The other triangle is never read and gets a gradient of 0.
#[primitive(inputs(b, factor), linear(b))]
pub struct CholeskySolve {
    /// Whether `factor` holds `lᵀ` in its upper triangle instead.
    #[default(false)]
    pub upper: bool,
}

#[forward]
impl CholeskySolve {
    fn validate(b: &Abstract, factor: &Abstract) -> Result<()> {
        infer_solution(factor, b, false).map(drop)
    }

    fn compose(&self, b: Node, factor: Node) -> Node {
        substitute(factor, !self.upper, !self.upper, substitute(factor, !self.upper, self.upper, b))
    }

    fn samples() -> Vec<Sample> {
        let sample = |upper| Sample::new(Self { upper }, (Sample::floats([2, 3, 2]), dominant_sample(&[2], 3)));
        [false, true].map(sample).into()
    }
}

#[bprop("CholeskySolve", native, fallback)]
fn cholesky_solve(factor: Node, upper: bool, out: Node, dout: Node) -> Grads {
    let b: Node = CholeskySolve { upper }.call((dout, factor));
    let (dmatrix, read) = (-b.dot(out.t()).plus_transpose(), factor.triangle(!upper, false));
    Grads { b, factor: if upper { read.dot(dmatrix) } else { dmatrix.dot(read) }.triangle(!upper, false) }
}
