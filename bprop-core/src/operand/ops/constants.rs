//! Values that no gradient flows through.

use crate::{Node, Operand, Tensor, forward, primitive};

/// Zeros with the dtype and shape of `x`, whatever it holds.
#[primitive(inputs(x), no_grad(x), sparse_inputs)]
pub struct ZerosLike;

#[forward]
impl ZerosLike {
    fn compose(x: Node) -> Node {
        Node::constant(&Tensor::zeros(x.dtype(), x.shape()))
    }
}

/// Ones with the dtype and shape of `x`, whatever it holds.
#[primitive(inputs(x), no_grad(x))]
pub struct OnesLike;

#[forward]
impl OnesLike {
    fn compose(x: Node) -> Node {
        Node::constant(&Tensor::ones(x.dtype(), x.shape()))
    }
}

/// A constant of rank 0 with the dtype of `x`. A plain number becomes this where that dtype is not known yet.
#[primitive(inputs(x), no_grad(x), methods(), sparse_inputs)]
pub struct ScalarLike {
    /// The constant.
    pub value: f64,
}

#[forward]
impl ScalarLike {
    fn compose(&self, x: Node) -> Node {
        x.scalar_like(self.value)
    }
}
