//! The part of a recurrent layer that runs step by step: all but the product with its inputs.

use crate::batching::{Larger, joined_along, parted_along};
use crate::checks::{extents, require_shape};
use crate::compute::recurrent::{Cell, Layer};
use crate::prelude::*;

/// The hidden `states [T, N, H]` of an `LSTM` or a `GRU`, from what their inputs add to the `gates`, for one step or
/// more.
///
/// `memory [N, H]` is the cell state of an LSTM, and for a GRU the bias of the product that its reset gate multiplies.
/// `saved` holds what the backward pass reads.
#[primitive(
    inputs(gates, w, hidden, memory),
    outputs(states, last_memory, saved),
    batch(with = steps_of_each),
    methods()
)]
pub(super) struct Recurrence {
    /// The kind of layer.
    pub(super) cell: Cell,
}

/// The abstracts of the states, of the gates and of what is saved.
fn infer_steps(
    cell: Cell,
    steps: &Abstract,
    w: &Abstract,
    hidden: &Abstract,
    memory: &Abstract,
) -> Result<[Abstract; 3]> {
    let ([count, ..], [batch, units]) = (extents::<3>("gates", steps.shape())?, extents("hidden", hidden.shape())?);
    ensure!(count > 0, Value, "takes one step or more");
    require_shape("memory", memory, hidden.shape())?;
    require_shape("w", w, &[cell.gates() * units, units])?;
    Ok([1, cell.gates(), cell.gates() + 1].map(|blocks| hidden.with_shape([count, batch, blocks * units])))
}

fn layer<'a, T: Real>(cell: Cell, [weights, hidden, memory]: [&'a In<T>; 3]) -> Option<Layer<'a, T>> {
    (!hidden.is_empty()).then(|| Layer { cell, units: hidden.shape()[1], weights, hidden, memory })
}

#[forward]
impl Recurrence {
    fn infer(&self, gates: &Abstract, w: &Abstract, hidden: &Abstract, memory: &Abstract) -> Result<Vec<Abstract>> {
        let [states, expected, saved] = infer_steps(self.cell, gates, w, hidden, memory)?;
        require_shape("gates", gates, expected.shape()).map(|()| vec![states, memory.clone(), saved])
    }

    fn kernel<T: Real>(
        &self,
        gates: In<T>,
        w: In<T>,
        hidden: In<T>,
        memory: In<T>,
        mut states: Unfilled<T>,
        mut last_memory: Unfilled<T>,
        mut saved: Unfilled<T>,
    ) -> Result<()> {
        let layer = layer(self.cell, [&w, &hidden, &memory]);
        layer.map_or(Ok(()), |layer| layer.forward(&gates, &mut states, &mut saved, &mut last_memory))
    }

    fn compose(&self, gates: Node, w: Node, hidden: Node, memory: Node) -> (Node, Node, Node) {
        let (mut h, mut memory, mut states, mut saved) = (hidden, memory, Vec::new(), Vec::new());
        for a in gates.unstack(0) {
            let b = h.matmul(w.t());
            saved.push(if self.cell == Cell::Lstm {
                let [i, f, g, o] = (a + b).split(1, 4usize).array();
                let [i, f, g, o] = [i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()];
                memory = f * memory + i * g;
                h = o * memory.tanh();
                Node::concat([i, f, g, o, memory], 1)
            } else {
                let [a, b] = [a, b].map(|all| all.split(1, 3usize));
                let (r, z, gated) = ((a[0] + b[0]).sigmoid(), (a[1] + b[1]).sigmoid(), b[2] + memory);
                let candidate = (a[2] + r * gated).tanh();
                h = (1.0 - z) * candidate + z * h;
                Node::concat([r, z, candidate, gated], 1)
            });
            states.push(h);
        }
        (Node::stack(states, 0), memory, Node::stack(saved, 0))
    }

    fn samples() -> Vec<Sample> {
        let inputs = |gates| [&[2, 2, gates][..], &[gates, 1], &[2, 1], &[2, 1]].map(Sample::floats);
        [Cell::Lstm, Cell::Gru].sampled(|cell| Sample::new(Self { cell }, <(_, _, _, _)>::from(inputs(cell.gates()))))
    }
}

#[bprop("Recurrence")]
fn recurrence(
    w: Node,
    hidden: Node,
    memory: Node,
    cell: Cell,
    out: (Node, Node, Node),
    dout: (Node, Node, Node),
) -> Result<Grads> {
    let ((states, _, saved), dsaved) = (out, Some(dout.2).filter(|dsaved| !dsaved.is_zero()));
    let [steps, batch, units] = extents("states", &states.shape())?;
    let (gates, dhidden, memory) =
        RecurrenceGrad { cell }.call((dout.0, dout.1, states, saved, w, hidden, memory, dsaved));
    let through_reset =
        || gates.narrow(2, 2 * units, units) * saved.narrow(2, 0, units) + dout.2.narrow(2, 3 * units, units);
    let dproducts =
        if cell == Cell::Lstm { gates } else { Node::concat([gates.narrow(2, 0, 2 * units), through_reset()], 2) };
    let before =
        Node::concat([hidden.expand_dims(0), states.narrow(0, 0, steps - 1)], 0).reshape([steps * batch, units]);
    let w = dproducts.reshape([steps * batch, cell.gates() * units]).t().matmul(before);
    Ok(Grads { gates, w, hidden: dhidden, memory })
}

/// The gradients that `Recurrence` sends to its inputs but for `w`.
#[primitive(
    inputs(dstates, dlast_memory, states, saved, w, hidden, memory, dsaved?),
    outputs(dgates, dhidden, dmemory),
    linear(dstates, dlast_memory, dsaved),
    batch(with = gradients_of_each),
    methods()
)]
struct RecurrenceGrad {
    /// The kind of layer.
    cell: Cell,
}

#[forward]
impl RecurrenceGrad {
    fn infer(
        &self,
        dstates: &Abstract,
        dlast_memory: &Abstract,
        states: &Abstract,
        saved: &Abstract,
        w: &Abstract,
        hidden: &Abstract,
        memory: &Abstract,
        dsaved: Option<&Abstract>,
    ) -> Result<Vec<Abstract>> {
        let [of_states, gates, of_saved] = infer_steps(self.cell, states, w, hidden, memory)?;
        require_shape("dstates", dstates, of_states.shape())?;
        require_shape("dlast_memory", dlast_memory, memory.shape())?;
        require_shape("dsaved", dsaved.unwrap_or(&of_saved), of_saved.shape())?;
        require_shape("states", states, of_states.shape())?;
        require_shape("saved", saved, of_saved.shape()).map(|()| vec![gates, hidden.clone(), memory.clone()])
    }

    fn kernel<T: Real>(
        &self,
        dstates: In<T>,
        dlast_memory: In<T>,
        states: In<T>,
        saved: In<T>,
        w: In<T>,
        hidden: In<T>,
        memory: In<T>,
        dsaved: Option<In<T>>,
        mut dgates: Unfilled<T>,
        mut dhidden: Unfilled<T>,
        mut dmemory: Unfilled<T>,
    ) -> Result<()> {
        dmemory.copy_from_slice(&dlast_memory);
        let Some(layer) = layer(self.cell, [&w, &hidden, &memory]) else { return Ok(()) };
        layer.backward([&states, &saved, &dstates], dsaved.as_deref(), [&mut dgates, &mut dhidden, &mut dmemory])
    }

    fn compose(
        &self,
        dstates: Node,
        dlast_memory: Node,
        states: Node,
        saved: Node,
        w: Node,
        hidden: Node,
        memory: Node,
        dsaved: Option<Node>,
    ) -> (Node, Node, Node) {
        let by_step = |all: Node| all.unstack(0).into_iter().map(|step| step.split(1, self.cell.gates() + 1));
        let [saved, dsaved] = [saved, dsaved.unwrap_or(saved.out_zeros())].map(|all| Vec::from_iter(by_step(all)));
        let (states, mut dh, mut dmemory, mut dgates) =
            (states.unstack(0), hidden.out_zeros(), dlast_memory, Vec::new());
        let slope = |gate: Node| gate * (1.0 - gate);
        for (step, dstate) in dstates.unstack(0).iter().enumerate().rev() {
            let (dstate, earlier, own) = (dh + *dstate, step.checked_sub(1), &dsaved[step]);
            dgates.push(if let [i, f, g, o, c] = *saved[step] {
                let dc = dmemory + own[4] + dstate * o * (1.0 - c.tanh().square());
                let all = [
                    (dc * g + own[0]) * slope(i),
                    (dc * earlier.map_or(memory, |at| saved[at][4]) + own[1]) * slope(f),
                    (dc * i + own[2]) * (1.0 - g * g),
                    (dstate * c.tanh() + own[3]) * slope(o),
                ];
                (dh, dmemory) = (Node::concat(all, 1).matmul(w), dc * f);
                Node::concat(all, 1)
            } else {
                let ([r, z, new, gated], before) =
                    (saved[step].clone().array(), earlier.map_or(hidden, |at| states[at]));
                let dnew = (dstate * (1.0 - z) + own[2]) * (1.0 - new * new);
                let (dr, dz) = ((dnew * gated + own[0]) * slope(r), (dstate * (before - new) + own[1]) * slope(z));
                let dgated = dnew * r + own[3];
                (dh, dmemory) = (dstate * z + Node::concat([dr, dz, dgated], 1).matmul(w), dmemory + dgated);
                Node::concat([dr, dz, dnew], 1)
            });
        }
        dgates.reverse();
        (Node::stack(dgates, 0), dh, dmemory)
    }

    fn samples() -> Vec<Sample> {
        let sample = |cell: Cell| {
            let (steps, state) = (&[2, 1, 1][..], &[1, 1][..]);
            let saved = &[2, 1, cell.gates() + 1][..];
            let shapes = [steps, state, steps, saved, &[cell.gates(), 1], state, state, saved];
            Sample::new(
                Self { cell },
                <(_, _, _, _, _, _, _, _)>::from(shapes.map(|shape| Sample::within(shape, 0.1..0.9))),
            )
        };
        [Cell::Lstm, Cell::Gru].sampled(sample)
    }
}

#[bprop("RecurrenceGrad")]
fn recurrence_grad(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// Examples that share their weights are a larger batch.
fn steps_of_each(primitive: &Recurrence, inputs: &[Batched]) -> Larger {
    let ([gates, w, hidden, memory], count) = (inputs.first_chunk()?, inputs[0].count());
    let (states, memory, saved) =
        primitive.call((joined_along(gates, 1), w.shared()?, hidden.folded(), memory.folded()));
    Some(vec![parted_along(&states, 1, count), memory, parted_along(&saved, 1, count)])
}

fn gradients_of_each(primitive: &RecurrenceGrad, inputs: &[Batched]) -> Larger {
    let ([dlast, hidden, memory], w) = ([1, 5, 6].map(|at| inputs[at].folded()), inputs[4].shared()?);
    let [dstates, states, saved] = [0, 2, 3].map(|at| joined_along(&inputs[at], 1));
    let dsaved = inputs.get(7).map(|dsaved| joined_along(dsaved, 1));
    let (dgates, dhidden, dmemory) = primitive.call((dstates, dlast, states, saved, w, hidden, memory, dsaved));
    Some(vec![parted_along(&dgates, 1, inputs[0].count()), dhidden, dmemory])
}
