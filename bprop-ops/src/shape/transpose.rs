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

#[bprop("Transpose")]
fn transpose(dims: &[i64], dout: Node) -> Result<Grads> {
    let order = dout.shape().axes(dims)?;
    let mut inverse: Vec<usize> = (0..order.len()).collect();
    inverse.sort_by_key(|&axis| order[axis]);
    Ok(Grads { x: dout.transpose(inverse) })
}
