//! Putting vectors on the diagonals of matrices.

use super::routines::stack;
use crate::checks::{require_same_numbers, require_shaped};
use crate::prelude::*;
use crate::ranges::counting;

/// For each vector of floats or integers along the last axis, the smallest square matrix that has it on one diagonal
/// and zeros elsewhere.
#[primitive(inputs(x), linear(x))]
pub struct MatrixDiag {
    /// The column less the row, on the diagonal.
    #[default(0)]
    pub k: i64,
}

#[forward]
impl MatrixDiag {
    fn compose(&self, x: Node) -> Result<Node> {
        require_same_numbers(&[x])?;
        let (shape, last) = (x.shape(), x.shape().axis(-1)?);
        let side = shape[last].saturating_add(self.k.unsigned_abs() as usize);
        Ok(DiagonalGrad { shape: [&shape[..last], &[side; 2]].concat(), offset: self.k, dim1: -2, dim2: -1 }.call(x))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { k: -1 }, Sample::floats([2, 2]))]
    }
}

#[bprop("MatrixDiag", complex)]
fn matrix_diag(k: i64, dout: Node) -> Grads {
    Grads { x: dout.diagonal(k, -2, -1) }
}

/// Each matrix of floats or integers in the last two axes, with one diagonal replaced by its vector of `diagonal`.
///
/// The replaced entries are not read, and get a gradient of 0.
#[primitive(inputs(x, diagonal), linear(x, diagonal))]
pub struct MatrixSetDiag {
    /// The column less the row, on the diagonal.
    #[default(0)]
    pub k: i64,
}

#[forward]
impl MatrixSetDiag {
    fn compose(&self, x: Node, diagonal: Node) -> Result<Node> {
        require_same_numbers(&[x, diagonal])?;
        stack(&x.meta()?)?;
        let old = x.diagonal(self.k, -2, -1).shape();
        require_shaped("diagonal", diagonal, &old)?;
        let from = |first: i64| counting(old[old.len() - 1]) + Node::constant(&Tensor::scalar(first.max(0)));
        let places = [from(self.k.saturating_neg()), from(self.k)];
        Ok(IndexPut { axes: Some(vec![-2, -1]), accumulate: false }.call((x, places, diagonal)))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { k: 1 }, (Sample::floats([2, 2, 3]), Sample::floats([2, 2])))]
    }
}

#[bprop("MatrixSetDiag", complex)]
fn matrix_set_diag(diagonal: Node, k: i64, dout: Node) -> Grads {
    Grads { x: MatrixSetDiag { k }.call((dout, diagonal.out_zeros())), diagonal: dout.diagonal(k, -2, -1) }
}
