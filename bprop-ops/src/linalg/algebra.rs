//! The notation in which the rules of this family are written.

use crate::prelude::*;

/// Operations on the matrices in the last two axes.
pub(super) trait Matrices {
    /// The matrix product.
    fn dot(self, other: Self) -> Self;
    /// Zero outside one triangle, to which the diagonal belongs unless it is `strict`.
    fn triangle(self, lower: bool, strict: bool) -> Self;
    /// The lower triangle, with half of the diagonal.
    fn lower_half(self) -> Self;
    /// The conjugate transpose.
    fn h(self) -> Self;
    /// The quotient by real numbers, and 0 where one is 0.
    fn over(self, divisor: Self) -> Self;
    /// The sum with the conjugate transpose.
    fn plus_transpose(self) -> Self;
    /// The difference from it.
    fn minus_transpose(self) -> Self;
    /// The first `count` columns, and the others.
    fn split_columns(self, count: usize) -> [Node; 2];
    /// Each vector as a matrix of one row.
    fn to_row(self) -> Self;
    /// Each vector as a matrix of one column.
    fn to_column(self) -> Self;
    /// Each number as a matrix of one entry.
    fn to_entry(self) -> Self;
    /// Each vector as a diagonal matrix.
    fn to_diagonal(self) -> Self;
}

impl Matrices for Node {
    fn dot(self, other: Self) -> Self {
        self.batch_matmul(other)
    }

    fn triangle(self, lower: bool, strict: bool) -> Self {
        let offset = i64::from(strict);
        if lower { Tril { diagonal: -offset }.call(self) } else { Triu { diagonal: offset }.call(self) }
    }

    fn lower_half(self) -> Self {
        on_diagonal(self).select(self * 0.5, self.triangle(true, true))
    }

    fn h(self) -> Self {
        conjugated(self).t()
    }

    fn over(self, divisor: Self) -> Self {
        let divided = |x: Self| x.div_no_nan(divisor);
        if self.dtype().is_complex() { divided(self.real()).with_imag(divided(self.imag())) } else { divided(self) }
    }

    fn plus_transpose(self) -> Self {
        self + self.h()
    }

    fn minus_transpose(self) -> Self {
        self - self.h()
    }

    fn split_columns(self, count: usize) -> [Node; 2] {
        SplitV { size_splits: vec![count as i64, -1], split_dim: -1, num_split: 2 }.call(self).array()
    }

    fn to_row(self) -> Self {
        ExpandDims { axis: -2 }.call(self)
    }

    fn to_column(self) -> Self {
        ExpandDims { axis: -1 }.call(self)
    }

    fn to_entry(self) -> Self {
        self.to_column().to_column()
    }

    fn to_diagonal(self) -> Self {
        on_diagonal(self).select(self.to_row(), 0.0)
    }
}

pub(super) fn conjugated(x: Node) -> Node {
    if x.dtype().is_complex() { x.conj() } else { x }
}

/// Real numbers in the dtype of `x`, which may be complex.
pub(super) fn like(x: Node, real: Node) -> Node {
    if x.dtype().is_complex() { real.with_imag(real.out_zeros()) } else { real }
}

/// The bool identity matrix whose side is the last extent of `x`.
pub(super) fn on_diagonal(x: Node) -> Node {
    let side = x.shape().last().copied().unwrap_or(1);
    let positions = Node::constant(&Tensor::from_vec([side], (0..side as i64).collect()));
    positions.to_column().equal(positions)
}

/// The identity for each square matrix of `x`.
pub(super) fn identity_like(x: Node) -> Node {
    on_diagonal(x).cast(x.dtype()).broadcast_to(x.shape())
}

/// Random square matrices that are far from singular, and whose symmetric parts are positive definite.
pub(super) fn dominant_sample(leading: &[usize], side: usize) -> Tensor {
    let diagonal = (0..side * side).map(|at| if at % (side + 1) == 0 { side as f64 + 1.0 } else { 0.0 });
    Sample::within([leading, &[side, side]].concat(), -1.0..1.0) + Tensor::from_vec([side, side], diagonal.collect())
}

/// The first `count` columns of an orthonormal `basis`, and their gradient. The others turn just enough to stay
/// orthogonal to those, and pass their own gradient on in that way.
pub(super) fn leading_columns(basis: Node, dbasis: Node, count: usize) -> [Node; 2] {
    let [[first, others], [dfirst, dothers]] = [basis, dbasis].map(|matrix| matrix.split_columns(count));
    [first, if others.size() == 0 { dfirst } else { dfirst - others.dot(dothers.h().dot(first)) }]
}
