//! Powers and square roots of matrices.

use super::algebra::{Matrices, dominant_sample, identity_like};
use super::routines::square_stack;
use crate::checks::{provided, require_same_floats, require_shaped};
use crate::prelude::*;

/// Each square matrix of floats in the last two axes to a whole power, by repeated squaring.
#[primitive(inputs(x))]
pub struct MatrixPower {
    /// The power. 0 gives the identity, and a negative one refuses a singular matrix.
    pub n: i64,
}

#[forward]
impl MatrixPower {
    fn compose(&self, x: Node) -> Result<Node> {
        require_same_floats(&[x])?;
        square_stack(&x.meta()?)?;
        let (base, n) = (if self.n < 0 { x.inverse() } else { x }, self.n.unsigned_abs());
        let Some(highest) = n.checked_ilog2() else { return Ok(identity_like(x)) };
        let step =
            |power: Node, bit: u32| if n >> bit & 1 == 1 { power.dot(power).dot(base) } else { power.dot(power) };
        Ok((0..highest).rev().fold(base, step))
    }

    fn samples() -> Vec<Sample> {
        [-2, 3].sampled(|n| Sample::new(Self { n }, dominant_sample(&[2], 2)))
    }
}

#[bprop("MatrixPower")]
fn matrix_power(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

fn symmetric_part(x: Node) -> Node {
    (0.5 * x).plus_transpose()
}

/// The symmetric positive definite `y` with `y · y = x`, for each matrix of floats in the last two axes.
///
/// It takes the root of the symmetric part of `x`, and refuses one that is not positive definite. Its derivatives hold
/// also where eigenvalues repeat.
#[primitive(inputs(x))]
pub struct MatrixSqrt;

#[forward]
impl MatrixSqrt {
    fn compose(x: Node) -> Result<Node> {
        square_stack(&x.meta()?)?;
        // The factorisation refuses a singular matrix whose least eigenvalue is rounded up.
        let [w, v] = Eigh::default().call(symmetric_part(x).depend(x.cholesky())).array();
        let w = provided(w, w.greater(0.0), "a matrix is not positive definite");
        Ok(symmetric_part((v * w.sqrt().to_row()).dot(v.t())))
    }

    fn samples() -> Vec<Sample> {
        [dominant_sample(&[2], 2), Tensor::eye(DType::F64, 3)].sampled(|x| Sample::new(Self, x))
    }
}

#[bprop("MatrixSqrt")]
fn matrix_sqrt(out: Node, dout: Node) -> Grads {
    Grads { x: Lyapunov.call((out, symmetric_part(dout))) }
}

/// The `y` with `s · y + y · s = c`, where `s` is the symmetric part of `a`, and is positive definite.
#[primitive(inputs(a, c), linear(c), methods())]
struct Lyapunov;

#[forward]
impl Lyapunov {
    fn compose(a: Node, c: Node) -> Result<Node> {
        square_stack(&a.meta()?)?;
        require_shaped("c", c, &a.shape())?;
        let [w, v] = Eigh::default().call(symmetric_part(a)).array();
        Ok(v.dot(v.t().dot(c).dot(v) / (w.to_row() + w.to_column())).dot(v.t()))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (dominant_sample(&[], 3), Sample::floats([3, 3])))]
    }
}

#[bprop("Lyapunov")]
fn lyapunov(a: Node, out: Node, dout: Node) -> Grads {
    let c: Node = Lyapunov.call((a, dout));
    Grads { a: -symmetric_part(c.dot(out.t()) + out.t().dot(c)), c }
}
