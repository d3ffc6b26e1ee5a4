//! The singular value decomposition.

use super::algebra::{Matrices, leading_columns, like};
use super::complex::{Routine, by_routine, turns, with_fixed_phases};
use super::routines::{for_each_matrix, orthogonal, stack};
use crate::batching::Larger;
use crate::prelude::*;

/// `x = u · diag(s) · vᵀ` for each `[m, n]` matrix of finite floats in the last two axes.
///
/// With `p = min(m, n)`, `s` is `[p]` and descending, `u` is `[m, p]` and `v` is `[n, p]`. The entry of largest
/// magnitude in each column of `v` is positive. Singular values that are equal up to rounding leave `u` and `v` free to
/// turn together. That turn passes no gradient: `u · vᵀ` still gets its own, but `u · diag(s) · vᵀ` does not.
///
/// For complex numbers, `vᵀ` is the conjugate transpose, and `s` is real.
#[primitive(inputs(x), outputs(s, u, v), batch(with = svd_of_each))]
pub struct Svd {
    /// Whether `u` and `v` gain the columns that make them square. Each of those has its entry of largest magnitude
    /// positive. Two or more are free to turn together, and that turn passes no gradient.
    #[default(false)]
    pub full_matrices: bool,
    /// Whether `u` and `v` are computed. If not, each is a constant zero of shape `[1]`.
    #[default(true)]
    pub compute_uv: bool,
}

#[forward]
impl Svd {
    pub(super) fn infer(&self, x: &Abstract) -> Result<(Abstract, Abstract, Abstract)> {
        let (leading, m, n) = stack(x)?;
        let vectors = |side| [leading, &[side, if self.full_matrices { side } else { m.min(n) }]].concat();
        let [u, v] = [m, n].map(|side| x.with_shape(if self.compute_uv { vectors(side) } else { vec![1] }));
        Ok((x.with_shape([leading, &[m.min(n)]].concat()), u, v))
    }

    fn kernel<T: Real>(&self, x: In<T>, mut s: Unfilled<T>, mut u: Out<T>, mut v: Out<T>) -> Result<()> {
        if !self.compute_uv {
            return for_each_matrix(&[&x], &mut [&mut s], &|mut x| Ok(vec![orthogonal::singular_values(x.remove(0))?]));
        }
        let routine = |mut x: Vec<_>| orthogonal::svd(x.remove(0), self.full_matrices).map(Vec::from);
        for_each_matrix(&[&x], &mut [&mut s, &mut u, &mut v], &routine)
    }

    #[complex]
    fn of_complex(&self, x: Node) -> Result<Vec<Node>> {
        let routine = if self.full_matrices && self.compute_uv { Routine::FullSvd } else { Routine::ThinSvd };
        let (factors, unused) = (by_routine(routine, &[x], 1)?, Node::constant(&Tensor::zeros(x.dtype(), [1])));
        Ok(if self.compute_uv { factors } else { vec![factors[0], unused, unused] })
    }

    fn samples() -> Vec<Sample> {
        let sample = |shape: &[usize], full_matrices, compute_uv| {
            Sample::new(Self { full_matrices, compute_uv }, Sample::floats(shape))
        };
        let thin = [&[2, 3, 2][..], &[2, 4]].map(|shape| sample(shape, false, true));
        thin.into_iter().chain([sample(&[3, 3], true, true), sample(&[3, 2], true, false)]).collect()
    }
}

fn svd_of_each(primitive: &Svd, inputs: &[Batched]) -> Larger {
    let (s, u, v) = primitive.call(inputs[0].stacked());
    let each = |vectors: Tensor| if primitive.compute_uv { vectors } else { vectors.broadcast_to([inputs[0].count()]) };
    Some(vec![s, each(u), each(v)])
}

#[bprop("Svd", complex)]
fn svd(x: Node, compute_uv: bool, out: (Node, Node, Node), dout: (Node, Node, Node)) -> Grads {
    let ((s, u, v), (ds, du, dv)) = (if compute_uv { out } else { Svd::default().call(x) }, dout);
    let (du, dv) = if compute_uv { (du, dv) } else { (u.out_zeros(), v.out_zeros()) };
    let count = s.shape()[s.rank() - 1];
    let [du, dv] = if x.dtype().is_complex() { with_common_phases(count, [u, du], [v, dv]) } else { [du, dv] };
    let [[u, du], [v, dv]] = [(u, du), (v, dv)].map(|(basis, dbasis)| leading_columns(basis, dbasis, count));
    let (row, column) = (s.to_row(), s.to_column());
    let (of_u, of_v) = (u.h().dot(du).minus_transpose(), v.h().dot(dv).minus_transpose());
    // `(of_u * row + column * of_v) / (row² - column²)` in partial fractions, which square nothing.
    let (gap, mean) = (row - column, row * 0.5 + column * 0.5);
    let tie = if s.dtype() == DType::F32 { 32.0 * f64::from(f32::EPSILON) } else { 4096.0 * f64::EPSILON };
    let together = ((of_u + of_v) * 0.5).over(gap.abs().less(mean * tie).select(0.0, gap));
    let inner = like(x, ds.to_diagonal()) + together + ((of_u - of_v) * 0.25).over(mean);
    Grads { x: (u.dot(inner) + outside_span(u, du, row)).dot(v.h()) + u.dot(outside_span(v, dv, row).h()) }
}

/// `du` and `dv`, given that each of the first `count` columns of `u` takes its phase from that of `v`.
fn with_common_phases(count: usize, [u, du]: [Node; 2], [v, dv]: [Node; 2]) -> [Node; 2] {
    let [[first_u, other_u], [first_v, other_v]] = [turns(u, du), turns(v, dv)].map(|all| all.split_columns(count));
    let of_u = Node::concat([first_u.out_zeros(), other_u], -1);
    [with_fixed_phases(u, du, of_u), with_fixed_phases(v, dv, Node::concat([first_u + first_v, other_v], -1))]
}

/// The part of `dvectors` that leaves the span of `vectors`, over the singular values.
fn outside_span(vectors: Node, dvectors: Node, s: Node) -> Node {
    let is_square = matches!(vectors.shape()[..], [.., rows, columns] if rows == columns);
    if is_square { vectors.out_zeros() } else { (dvectors - vectors.dot(vectors.h().dot(dvectors))).over(s) }
}
