//! Recurrent layers.

use super::recurrence::Recurrence;
use crate::checks::{extents, require_same_floats, require_shaped};
use crate::compute::recurrent::Cell;
use crate::prelude::*;

/// Checks the inputs of a layer, and gives its two biases and two first states, with zeros for those left out.
fn completed(cell: Cell, [x, w_ih, w_hh]: [Node; 3], optional: [Option<Node>; 4]) -> Result<[Node; 4]> {
    require_same_floats(&[x, w_ih, w_hh].into_iter().chain(optional.into_iter().flatten()).collect::<Vec<_>>())?;
    let ([_, batch, features], [_, units]) = (extents("x", &x.shape())?, extents("w_hh", &w_hh.shape())?);
    let (bias, state) = ([cell.gates() * units], [batch, units]);
    require_shaped("w_ih", w_ih, &[bias[0], features])?;
    require_shaped("w_hh", w_hh, &[bias[0], units])?;
    let mut all = [x; 4];
    for (at, (name, shape)) in
        [("b_ih", &bias[..]), ("b_hh", &bias), ("h0", &state), ("c0", &state)].into_iter().enumerate()
    {
        all[at] = optional[at].unwrap_or_else(|| x.scalar_like(0.0).broadcast_to(shape));
        require_shaped(name, all[at], shape)?;
    }
    Ok(all)
}

/// The states after each step, the last of them, and the last memory.
fn run(cell: Cell, gates: Node, w_hh: Node, hidden: Node, memory: Node) -> (Node, Node, Node) {
    if gates.shape().first() == Some(&0) {
        return (gates.narrow(2, 0, hidden.shape()[1]), hidden, memory);
    }
    let (states, memory, _) = Recurrence { cell }.call::<Node>((gates, w_hh, hidden, memory));
    (states, states.get(-1), memory)
}

/// The inputs, but for the first states, of a layer of two units.
fn sample_inputs(cell: Cell) -> [Tensor; 5] {
    let rows = 2 * cell.gates();
    [&[2, 1, 1][..], &[rows, 1], &[rows, 2], &[rows], &[rows]].map(|shape| Sample::within(shape, -1.0..1.0))
}

/// One layer of long short-term memory over `x [T, N, I]`, with PyTorch's weights `w_ih [4H, I]` and `w_hh [4H, H]`.
///
/// `x[t] · w_ihᵀ + b_ih + h · w_hhᵀ + b_hh` has the blocks `i`, `f`, `g` and `o`. Then `c` becomes
/// `sigmoid(f) c + sigmoid(i) tanh(g)`, and `h` becomes `sigmoid(o) tanh(c)`. `y [T, N, H]` holds each `h`. The biases
/// are `[4H]` and the states `[N, H]`, and what is left out is zeros.
#[primitive(inputs(x, w_ih, w_hh, b_ih?, b_hh?, h0?, c0?), outputs(y, h_n, c_n), methods(lstm()))]
pub struct LSTM;

#[forward]
impl LSTM {
    fn compose(
        x: Node,
        w_ih: Node,
        w_hh: Node,
        b_ih: Option<Node>,
        b_hh: Option<Node>,
        h0: Option<Node>,
        c0: Option<Node>,
    ) -> Result<(Node, Node, Node)> {
        let [b_ih, b_hh, h0, c0] = completed(Cell::Lstm, [x, w_ih, w_hh], [b_ih, b_hh, h0, c0])?;
        Ok(run(Cell::Lstm, x.dense(w_ih, b_ih + b_hh), w_hh, h0, c0))
    }

    fn samples() -> Vec<Sample> {
        let [x, w_ih, w_hh, b_ih, b_hh] = sample_inputs(Cell::Lstm);
        vec![Sample::new(Self, (x, w_ih, w_hh, b_ih, b_hh, Sample::floats([1, 2]), Sample::floats([1, 2])))]
    }
}

#[bprop("LSTM")]
fn lstm(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// One layer of gated recurrent units over `x [T, N, I]`, with PyTorch's weights `w_ih [3H, I]` and `w_hh [3H, H]`.
///
/// `a = x[t] · w_ihᵀ + b_ih` and `b = h · w_hhᵀ + b_hh` have three blocks each. With `r = sigmoid(a₁ + b₁)` and
/// `z = sigmoid(a₂ + b₂)`, `h` becomes `(1 - z) tanh(a₃ + r b₃) + z h`. `y [T, N, H]` holds each `h`. The biases are
/// `[3H]` and the state is `[N, H]`, and what is left out is zeros.
#[primitive(inputs(x, w_ih, w_hh, b_ih?, b_hh?, h0?), outputs(y, h_n), methods(gru()))]
pub struct GRU;

#[forward]
impl GRU {
    fn compose(
        x: Node,
        w_ih: Node,
        w_hh: Node,
        b_ih: Option<Node>,
        b_hh: Option<Node>,
        h0: Option<Node>,
    ) -> Result<(Node, Node)> {
        let [b_ih, b_hh, h0, _] = completed(Cell::Gru, [x, w_ih, w_hh], [b_ih, b_hh, h0, None])?;
        let units = b_hh.size() / 3;
        // Only the third block of `b_hh` passes through a gate.
        let (plain, gated) = (b_hh.narrow(0, 0, 2 * units).pad(vec![[0, units]]), b_hh.narrow(0, 2 * units, units));
        let (y, h_n, _) = run(Cell::Gru, x.dense(w_ih, b_ih + plain), w_hh, h0, gated.broadcast_to(h0.shape()));
        Ok((y, h_n))
    }

    fn samples() -> Vec<Sample> {
        let [x, w_ih, w_hh, b_ih, b_hh] = sample_inputs(Cell::Gru);
        vec![Sample::new(Self, (x, w_ih, w_hh, b_ih, b_hh, Sample::floats([1, 2])))]
    }
}

#[bprop("GRU")]
fn gru(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}
