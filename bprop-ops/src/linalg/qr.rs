//! The QR decomposition.

use super::algebra::{Matrices, leading_columns};
use super::routines::{for_each_matrix, orthogonal, stack};
use super::solve::substitute;
use crate::prelude::*;

/// `x = q · r` for each `[m, n]` matrix of finite floats in the last two axes.
///
/// With `p = min(m, n)`, `q` is `[m, p]` with orthonormal columns, and `r` is `[p, n]` and upper triangular. The
/// diagonal of `r` is positive, and the gradient finite, if the first `p` columns of `x` are independent.
#[primitive(inputs(x), outputs(q, r), batch(stack(x)))]
pub struct Qr {
    /// Whether `r` gains rows of zeros, and `q` the columns that make it square. Each of those has its entry of
    /// largest magnitude positive. Two or more are free to turn together, and that turn passes no gradient.
    #[default(false)]
    pub full_matrices: bool,
}

#[forward]
impl Qr {
    fn infer(&self, x: &Abstract) -> Result<(Abstract, Abstract)> {
        let (leading, m, n) = stack(x)?;
        let p = if self.full_matrices { m } else { m.min(n) };
        Ok((x.with_shape([leading, &[m, p]].concat()), x.with_shape([leading, &[p, n]].concat())))
    }

    fn kernel<T: Real>(&self, x: In<T>, mut q: Unfilled<T>, mut r: Unfilled<T>) -> Result<()> {
        let routine = |mut x: Vec<_>| orthogonal::qr(x.remove(0), self.full_matrices).map(Vec::from);
        for_each_matrix(&[&x], &mut [&mut q, &mut r], &routine)
    }

    fn samples() -> Vec<Sample> {
        let sample = |shape: &[usize], full_matrices| Sample::new(Self { full_matrices }, Sample::floats(shape));
        vec![sample(&[2, 3, 2], false), sample(&[3, 3], true), sample(&[2, 4], false)]
    }
}

#[bprop("Qr")]
fn qr(x: Node, out: (Node, Node), dout: (Node, Node)) -> Result<Grads> {
    let (p, is_wide) = stack(&x.meta()?).map(|(_, m, n)| (m.min(n), m < n))?;
    let [q, dq] = leading_columns(out.0, dout.0, p);
    let [[r, _], [dr, drest]] = [out.1, dout.1].map(|r| r.t().split_columns(p)[0].t().split_columns(p));
    if !is_wide {
        return Ok(Grads { x: tall_gradient(q, r, dq, dr) });
    }
    // The columns of `r` past its square are `qᵀ` times those of `x`.
    let dsquare = tall_gradient(q, r, dq + x.split_columns(p)[1].dot(drest.t()), dr);
    Ok(Grads { x: Concat { axis: -1 }.call([dsquare, q.dot(drest)]) })
}

/// The gradient where `r` is square.
fn tall_gradient(q: Node, r: Node, dq: Node, dr: Node) -> Node {
    let symmetric = (r.dot(dr.t()) - dq.t().dot(q)).lower_half().plus_transpose();
    substitute(r, false, false, (dq + q.dot(symmetric)).t()).t()
}
