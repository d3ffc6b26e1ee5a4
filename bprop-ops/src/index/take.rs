//! Gathers and scatters under other conventions.

use crate::checks::{extents, indices_within, require_same_numbers, require_shaped};
use crate::prelude::*;
use crate::ranges::counting;

/// The elements of `x`, of any dtype, at the row-major positions in `index`, whose shape the result has.
///
/// A negative position counts from the end, and one out of range is refused.
#[primitive(inputs(x, index), no_grad(index), linear(x))]
pub struct Take;

#[forward]
impl Take {
    fn compose(x: Node, index: Node) -> Node {
        x.flatten_all().gather(index, 0)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (Sample::floats([2, 2]), Tensor::from([3i64, 0, -1])))]
    }
}

#[bprop("Take")]
fn take(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// `x` with slice `j` of `source` along an axis added to slice `indices[j]`.
///
/// Repeated indices add up, and a negative or too large one is refused.
#[primitive(inputs(x, indices, source), no_grad(indices), linear(x, source))]
pub struct IndexAdd {
    /// The axis, which may be negative.
    pub axis: i64,
}

#[forward]
impl IndexAdd {
    fn compose(&self, x: Node, indices: Node, source: Node) -> Result<Node> {
        require_same_numbers(&[x, source])?;
        let (axis, [count]) = (x.shape().axis(self.axis)?, extents("indices", &indices.shape())?);
        require_shaped("source", source, &x.shape().with(axis, count))?;
        let indices = indices_within("indices", indices, 0, x.shape()[axis] as i64 - 1)?;
        Ok(x + GatherGrad::new(x.shape(), self.axis).call::<Node>((source, indices)))
    }

    fn samples() -> Vec<Sample> {
        let inputs = (Sample::floats([2, 2]), Tensor::from([1i64, 0, 1]), Sample::floats([2, 3]));
        vec![Sample::new(Self { axis: -1 }, inputs)]
    }
}

#[bprop("IndexAdd", complex)]
fn index_add(indices: Node, axis: i64, dout: Node) -> Grads {
    Grads { x: dout, source: dout.gather(indices, axis) }
}

/// `x`, of any dtype, with the first `seq_lengths[i]` entries of each sequence `i` in reverse order.
///
/// A length that is negative or above the extent of the sequences is refused.
#[primitive(inputs(x, seq_lengths), no_grad(seq_lengths), linear(x))]
pub struct ReverseSequence {
    /// The axis along a sequence, which may be negative.
    pub seq_dim: i64,
    /// The axis that lists the sequences, which may be negative.
    #[default(0)]
    pub batch_dim: i64,
}

#[forward]
impl ReverseSequence {
    fn compose(&self, x: Node, seq_lengths: Node) -> Result<Node> {
        let axes = x.shape().axes(&[self.batch_dim, self.seq_dim])?;
        let (count, steps) = (x.shape()[axes[0]], x.shape()[axes[1]]);
        require_shaped("seq_lengths", seq_lengths, &[count])?;
        let (lengths, step) =
            (indices_within("seq_lengths", seq_lengths, 0, steps as i64)?.expand_dims(1), counting(steps));
        let (source, sequence) =
            (step.less(lengths).select(lengths - 1.0 - step, step), counting(count).expand_dims(1));
        let (first, second) = (axes[0].min(axes[1]), axes[0].max(axes[1]));
        // With the two axes side by side and joined, whole slices move.
        let places =
            if first == axes[0] { sequence * steps as f64 + source } else { (source * count as f64 + sequence).t() };
        let adjacent = x.move_axis(second as i64, first as i64 + 1);
        let joined = adjacent.reshape(adjacent.shape().without(first).with(first, count * steps));
        Ok(joined.gather(places, first).move_axis(first as i64 + 1, second as i64))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { seq_dim: 0, batch_dim: -1 }, (Sample::floats([3, 2, 2]), Tensor::from([3i32, 2])))]
    }
}

#[bprop("ReverseSequence", complex)]
fn reverse_sequence(primitive: ReverseSequence, seq_lengths: Node, dout: Node) -> Grads {
    Grads { x: primitive.call((dout, seq_lengths)) }
}
