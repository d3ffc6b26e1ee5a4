//! Values that no gradient flows through.

use crate::operand::Forward;
use crate::primitive::{Binding, Bound, Signature};
use crate::{Node, Operand, Result, Tensor, forward, primitive};

/// `x` as a constant: derivatives of every order through it are zero.
#[primitive(inputs(x), no_grad(x), sparse_inputs)]
pub struct StopGradient;

#[diagnostic::do_not_recommend]
impl Forward for StopGradient {
    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        Ok(Binding::new(signature.inputs.group(0)[0].clone(), Bound::Alias))
    }
}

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
