//! Positions as rotations.

use crate::checks::{require_broadcasts, require_same_floats};
use crate::prelude::*;

/// `x cos + r sin`, where `r` has `(-x[j], x[i])` for each pair `(i, j)` of the last axis, whose extent is even.
///
/// `cos` and `sin` broadcast to the shape of `x`, and may hold any floats.
#[primitive(inputs(x, cos, sin), linear(x), linear(cos, sin), methods(rotary_position_embedding()))]
pub struct RotaryPositionEmbedding {
    /// 0 pairs the two halves of the axis, and 1 pairs neighbours.
    #[default(0)]
    pub mode: usize,
}

impl RotaryPositionEmbedding {
    /// Each pair turned by a right angle.
    fn turned(&self, x: Node) -> Node {
        let (shape, last) = (x.shape(), x.rank() - 1);
        let pairs = x.reshape(shape.with(last, shape[last] / 2).inserting(last + self.mode, 2));
        let [first, second] = pairs.unstack(last + self.mode).array();
        Node::stack([-second, first], (last + self.mode) as i64).reshape(shape)
    }
}

#[forward]
impl RotaryPositionEmbedding {
    fn compose(&self, x: Node, cos: Node, sin: Node) -> Result<Node> {
        require_same_floats(&[x, cos, sin])?;
        let shape = x.shape();
        ensure!(self.mode <= 1, Value, "`mode` must be 0 or 1, not {}", self.mode);
        ensure!(shape[shape.axis(-1)?].is_multiple_of(2), Value, "the last axis of shape {shape:?} must be even");
        require_broadcasts("cos", &cos.shape(), &shape)?;
        require_broadcasts("sin", &sin.shape(), &shape)?;
        Ok(x * cos + self.turned(x) * sin)
    }

    fn samples() -> Vec<Sample> {
        let inputs = (Sample::floats([2, 4]), Sample::floats([4]), Sample::floats([2, 1]));
        [0, 1].sampled(|mode| Sample::new(Self { mode }, &inputs))
    }
}

#[bprop("RotaryPositionEmbedding")]
fn rotary_position_embedding(primitive: RotaryPositionEmbedding, x: Node, cos: Node, sin: Node, dout: Node) -> Grads {
    let (dcos, dsin) = ((dout * x).sum_to(cos.shape()), (dout * primitive.turned(x)).sum_to(sin.shape()));
    Grads { x: dout * cos - primitive.turned(dout * sin), cos: dcos, sin: dsin }
}
