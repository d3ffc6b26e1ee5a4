//! The Cholesky factor, and systems that are given by it.

use super::algebra::{Matrices, dominant_sample, identity_like};
use super::complex::{embedded, extracted, with_real_diagonal};
use super::routines::{for_each_matrix, square_stack, triangular};
use super::solve::{infer_solution, substitute};
use crate::checks::provided;
use crate::compute::scratch::filled;
use crate::prelude::*;

/// The lower triangular `l` with a positive diagonal and `l · lᵀ = x`, for each matrix of floats in the last two axes.
///
/// It factors the symmetric part of `x`, so the gradient is symmetric. One that is not positive definite is an error.
/// For complex numbers, each transpose is the conjugate one.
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

    #[complex]
    fn of_complex(&self, x: Node) -> Result<Node> {
        square_stack(&x.meta()?)?;
        Ok(with_real_diagonal(extracted(self.call(embedded(x)?))))
    }

    fn samples() -> Vec<Sample> {
        [false, true].sampled(|upper| Sample::new(Self { upper }, dominant_sample(&[2], 3)))
    }
}

#[bprop("Cholesky", complex)]
fn cholesky(upper: bool, out: Node, dout: Node) -> Grads {
    Grads { x: through_factor(upper, out, dout) }
}

fn through_factor(upper: bool, out: Node, dout: Node) -> Node {
    let (l, dl) = if upper { (out.h(), dout.h()) } else { (out, dout) };
    let divide = |rhs| substitute(out, !upper, !upper, rhs);
    divide(divide(l.h().dot(dl).lower_half()).h()).plus_transpose() * 0.5
}

/// The lower factor of `Cholesky`, and for each matrix whether it is positive definite.
///
/// One that is not is no error, so a line search can go on. Its factor is the identity, and passes no gradient.
#[primitive(inputs(x), outputs(y, succeeded), batch(stack(x)))]
pub struct TryCholesky;

#[forward]
impl TryCholesky {
    fn infer(x: &Abstract) -> Result<(Abstract, Abstract)> {
        square_stack(x).map(|(leading, _)| (x.clone(), Abstract::new(DType::Bool, leading)))
    }

    fn kernel<T: Real>(x: In<T>, mut y: Unfilled<T>, mut succeeded: Unfilled<bool>) -> Result<()> {
        let mut flags = filled(T::ZERO, succeeded.len())?;
        for_each_matrix(&[&x], &mut [&mut y, &mut flags], &|x| Ok(triangular::cholesky_or_identity(&x[0]).into()))?;
        succeeded.iter_mut().zip(flags).for_each(|(succeeded, flag)| *succeeded = flag.cast());
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, dominant_sample(&[2], 2) * Tensor::from([[[1.0]], [[-1.0]]]))]
    }
}

#[bprop("TryCholesky")]
fn try_cholesky(out: (Node, Node), dout: (Node, Node)) -> Grads {
    Grads { x: through_factor(false, out.0, out.1.to_entry().select(dout.0, 0.0)) }
}

/// The inverse of `l · lᵀ`, where `l` is the lower triangle of each square matrix of floats.
///
/// For complex numbers `lᵀ` is also conjugated. The other triangle is never read and gets a gradient of 0. A zero on the
/// diagonal is refused.
#[primitive(inputs(x))]
pub struct CholeskyInverse {
    /// Whether `x` holds `lᵀ` in its upper triangle instead.
    #[default(false)]
    pub upper: bool,
}

#[forward]
impl CholeskyInverse {
    fn compose(&self, x: Node) -> Result<Node> {
        square_stack(&x.meta()?)?;
        let x = provided(x, x.diagonal(0, -2, -1).not_equal(0.0), "a factor has a zero on its diagonal");
        let inverse = substitute(x, !self.upper, self.upper, identity_like(x));
        Ok(inverse.h().dot(inverse))
    }

    fn samples() -> Vec<Sample> {
        [false, true].sampled(|upper| Sample::new(Self { upper }, dominant_sample(&[2], 2)))
    }
}

#[bprop("CholeskyInverse", complex)]
fn cholesky_inverse(x: Node, upper: bool, out: Node, dout: Node) -> Grads {
    Grads { x: through_product(x, upper, -out.dot(dout.plus_transpose()).dot(out)) }
}

/// The gradient of a triangular factor, from the sum of that of `l · lᵀ` and its transpose.
fn through_product(factor: Node, upper: bool, dmatrix: Node) -> Node {
    let read = factor.triangle(!upper, false);
    if upper { read.dot(dmatrix) } else { dmatrix.dot(read) }.triangle(!upper, false)
}

/// Solves `l · lᵀ · y = b` for floats, where `l` is the lower triangle of `factor`.
///
/// For complex numbers `lᵀ` is also conjugated. `b` has shape `[..., n, k]` and `factor` `[..., n, n]`. The other triangle
/// is never read and gets a gradient of 0.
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
        [false, true].sampled(sample)
    }
}

#[bprop("CholeskySolve", native, fallback, complex)]
fn cholesky_solve(factor: Node, upper: bool, out: Node, dout: Node) -> Grads {
    let b: Node = CholeskySolve { upper }.call((dout, factor));
    Grads { b, factor: through_product(factor, upper, -b.dot(out.h()).plus_transpose()) }
}
