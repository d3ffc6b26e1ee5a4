//! Scatters that keep the largest or the smallest term of each place.

use bprop::kernel::Updated;

use super::along_axis::{update_sample, updated};
use super::elements::Elements;
use super::rows::plain;
use crate::prelude::*;

/// `x` with each element of `updates` put where `GatherD` would read it, if it is larger, or else if it is smaller.
#[primitive(inputs(x, indices, updates), no_grad(indices), batch(stack(x, indices, updates), axes(axis)), methods())]
pub(crate) struct ScatterExtremes {
    /// The axis, which may be negative.
    pub axis: i64,
    /// Whether the largest stays.
    pub largest: bool,
}

#[forward]
impl ScatterExtremes {
    fn infer(&self, x: &Abstract, indices: &Abstract, updates: &Abstract) -> Result<Abstract> {
        updated(x, indices, updates, self.axis)
    }

    fn kernel<T: Number>(&self, x: Updated<T>, indices: Indices, updates: In<T>, mut y: Unfilled<T>) -> Result<()> {
        let places = Elements::new(x.shape(), "indices", &indices, self.axis, plain)?;
        x.copy_to(&mut y).map(|()| places.keep_extremes(&updates, &mut y, self.largest))
    }

    fn samples() -> Vec<Sample> {
        [(0, true), (-1, false)].sampled(|(axis, largest)| update_sample(Self { axis, largest }))
    }
}

#[bprop("ScatterExtremes")]
fn scatter_extremes(x: Node, indices: Node, updates: Node, axis: i64, out: Node, dout: Node) -> Grads {
    let [x, updates] = shared_among_extremes(is_extreme(x, out), indices, updates, axis, out, dout);
    Grads { x, updates }
}

pub(crate) fn is_extreme(term: Node, extreme: Node) -> Node {
    term.equal(extreme).logical_or(term.is_nan())
}

/// The gradients of the table, whose elements count where they `stay`, and of the updates. Ties share evenly.
pub(crate) fn shared_among_extremes(
    stay: Node,
    indices: Node,
    updates: Node,
    axis: i64,
    out: Node,
    dout: Node,
) -> [Node; 2] {
    let wins = is_extreme(updates, out.gather_elements(indices, axis));
    let ties = stay.cast(DType::I32).scatter_add(indices, wins.cast(DType::I32), axis);
    let share = dout / ties.maximum(1).cast(out.dtype());
    [stay.select(share, 0.0), wins.select(share.gather_elements(indices, axis), 0.0)]
}
