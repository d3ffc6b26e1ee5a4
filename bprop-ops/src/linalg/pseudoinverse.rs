//! The pseudoinverse, and least squares.

use super::algebra::Matrices;
use super::routines::stack;
use crate::checks::require_same_floats;
use crate::prelude::*;

/// The Moore-Penrose pseudoinverse, `[n, m]`, of each `[m, n]` matrix of finite floats in the last two axes.
///
/// Its derivatives are those at constant rank, which are finite also where singular values repeat or are 0.
#[primitive(inputs(x))]
pub struct Pinv {
    /// A singular value of at most this times the largest counts as 0. Without it, it is `max(m, n)` rounding errors.
    #[default(None)]
    pub rtol: Option<f64>,
}

#[forward]
impl Pinv {
    fn compose(&self, x: Node) -> Result<Node> {
        require_same_floats(&[x])?;
        let (_, m, n) = stack(&x.meta()?)?;
        let epsilon = if x.dtype() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let (s, u, v) = Svd::default().call(x);
        let least = s.narrow(-1, 0, m.min(n).min(1)) * self.rtol.unwrap_or(m.max(n) as f64 * epsilon).max(0.0);
        Ok(v.div_no_nan(s.greater(least).select(s, 0.0).to_row()).dot(u.t()))
    }

    fn samples() -> Vec<Sample> {
        let x = Tensor::from([[0.5, 2.0, -1.0], [1.5, 0.25, 1.0]]);
        [x.clone(), x.t()].sampled(|x| Sample::new(Self::default(), x))
    }
}

#[bprop("Pinv")]
fn pinv(x: Node, out: Node, dout: Node) -> Grads {
    // `-yᵀ·dy·yᵀ + (I - x·y)·dyᵀ·y·yᵀ + yᵀ·y·dyᵀ·(I - y·x)`, with no square matrix of the longer side.
    let is_wide = x.shape()[x.rank() - 2] < x.shape()[x.rank() - 1];
    let [x, y, dy] = [x, out, dout].map(|matrix| if is_wide { matrix.t() } else { matrix });
    let (left, right) = (dy.t().dot(y.dot(y.t())), y.dot(dy.t()));
    let dx = left - x.dot(y.dot(left)) + y.t().dot(right - right.dot(y.dot(x)) - right.t());
    Grads { x: if is_wide { dx.t() } else { dx } }
}

/// `Pinv(a) · b`: for each column of `b`, the shortest of the solutions with the least squared error.
///
/// `a` is `[..., m, n]`, of any rank, and `b` is `[..., m, k]` with equal leading axes.
#[primitive(inputs(a, b), linear(b))]
pub struct Lstsq {
    /// As in `Pinv`.
    #[default(None)]
    pub rtol: Option<f64>,
}

#[forward]
impl Lstsq {
    fn compose(&self, a: Node, b: Node) -> Result<Node> {
        let (matrix, rhs) = (a.meta()?, b.meta()?);
        let ((leading, m, _), (of_b, rows, _)) = (stack(&matrix)?, stack(&rhs)?);
        ensure!((leading, m) == (of_b, rows), Value, "{rhs} is not a right-hand side for {matrix}");
        Ok(Pinv { rtol: self.rtol }.call::<Node>(a).dot(b))
    }

    fn samples() -> Vec<Sample> {
        let a = Tensor::from([[0.5, 1.5], [2.0, 0.25], [-1.0, 1.0]]);
        vec![Sample::new(Self::default(), (a, Sample::floats([3, 2])))]
    }
}

#[bprop("Lstsq")]
fn lstsq(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}
