//! The sum of two gradients of a stack.

use crate::ops::Add;
use crate::value::Array;
use crate::{Abstract, Node, Primitive, Result, Tensor, bprop, forward, primitive};

/// The sum of two stacks of one loop.
#[primitive(inputs(x, y), outputs(out), linear(x, y), methods(), sparse_inputs)]
pub(crate) struct StackAdd;

#[forward]
impl StackAdd {
    fn infer(x: &Abstract, _y: &Abstract) -> Abstract {
        x.clone()
    }

    fn array_kernel(x: &Array, y: &Array) -> Result<Array> {
        let (Some(a), Some(b)) = (x.stacked_rows(), y.stacked_rows()) else {
            return Ok(if x.stacked_rows().is_some() { x } else { y }.clone());
        };
        let sum = Add.call::<Tensor>((Tensor::from(a.clone()), Tensor::from(b.clone())));
        Ok(sum.concrete()?.clone().into_stack())
    }
}

#[bprop("StackAdd")]
fn stack_add(dout: Node) -> Grads {
    Grads { x: dout, y: dout }
}
