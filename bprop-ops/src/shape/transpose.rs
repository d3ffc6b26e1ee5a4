//! Permuting axes.

use crate::prelude::*;

/// Permutes the axes of `x`, without a copy.
#[primitive(inputs(x), linear(x))]
pub struct Transpose {
    /// For each axis of the result, the axis of `x` that it is. Negative entries count from the end.
    pub dims: Vec<i64>,
}

#[forward]
impl Transpose {
    fn view(&self, x: View) -> Result<View> {
        x.permute(&x.shape().axes(&self.dims)?)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { dims: vec![1, -1, 0] }, Sample::floats([2, 3, 2]))]
    }
}

#[bprop("Transpose", complex)]
fn transpose(dims: &[i64], dout: Node) -> Result<Grads> {
    Ok(Grads { x: dout.transpose(undoing(&dout.shape().axes(dims)?)) })
}

/// The inverse of a permutation of the axes.
pub(crate) fn undoing(order: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; order.len()];
    order.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
    inverse
}
