//! The Kronecker product.

use crate::checks::require_same_field;
use crate::prelude::*;

/// The Kronecker product of floats of any ranks: a block like `y` for each element of `x`, times that element.
///
/// The lower rank is padded with leading axes of extent 1.
#[primitive(inputs(x, y), outputs(out), linear(x), linear(y))]
pub struct Kron;

#[forward]
impl Kron {
    fn compose(x: Node, y: Node) -> Result<Node> {
        require_same_field(&[x, y])?;
        let rank = x.rank().max(y.rank());
        let [outer, inner] = [x, y].map(|side| [&vec![1; rank - side.rank()], &side.shape()[..]].concat());
        let x = x.reshape(outer.iter().flat_map(|&extent| [extent, 1]).collect::<Shape>());
        let y = y.reshape(inner.iter().flat_map(|&extent| [1, extent]).collect::<Shape>());
        Ok((x * y)
            .reshape(outer.iter().zip(inner).map(|(outer, inner)| outer.saturating_mul(inner)).collect::<Shape>()))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (Sample::floats([2]), Sample::floats([2, 3])))]
    }
}

#[bprop("Kron")]
fn kron(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}
