//! Adding a value to each channel.

use crate::prelude::*;

/// Adds `bias [C]` along axis 1 of `x [N, C, ...]`, whose rank is 2 to 5.
#[primitive(inputs(x, bias), linear(x, bias))]
pub struct BiasAdd;

#[forward]
impl BiasAdd {
    fn validate(x: &Abstract, bias: &Abstract) -> Result<()> {
        ensure!((2..=5).contains(&x.rank()), Value, "`x` must have rank 2 to 5, not shape {:?}", x.shape());
        ensure!(*bias.shape() == [x.shape()[1]], Value, "`bias` must have one value a channel of {x}, not be {bias}");
        Ok(())
    }

    fn compose(x: Node, bias: Node) -> Node {
        x + along_channels(bias, x)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (Sample::floats([2, 3, 2]), Sample::floats([3])))]
    }
}

#[bprop("BiasAdd", complex)]
fn bias_add(dout: Node) -> Grads {
    Grads { x: dout, bias: channel_sums(dout) }
}

/// `values [C]` in a shape that broadcasts along axis 1 of `x`.
pub(crate) fn along_channels(values: Node, x: Node) -> Node {
    values.reshape((1..x.rank()).map(|axis| if axis == 1 { values.size() } else { 1 }).collect::<Shape>())
}

/// The sum over every axis but axis 1.
pub(crate) fn channel_sums(x: Node) -> Node {
    x.sum_over((0..x.rank()).filter(|&axis| axis != 1).collect::<Vec<_>>())
}
