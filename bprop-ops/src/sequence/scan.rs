//! The linear recurrence of state-space models.

use bprop::kernel::parallel;

use crate::batching::{Larger, behind};
use crate::checks::{require_broadcasts, require_shape};
use crate::prelude::*;
use crate::shape::route::stretched;

/// Elements that repay a task for another thread.
const PIECE: usize = 1 << 15;

/// `h[t] = a[t] h[t - 1] + b[t]` along an axis of floats, where `h[-1]` is `initial` or zeros.
///
/// `a` broadcasts to the shape of `b`, and `initial` has that shape without the axis. Nothing is divided, so values and
/// derivatives hold where `a` is 0.
#[primitive(inputs(a, b, initial?), outputs(h), linear(b, initial), batch(with = scan_each))]
pub struct LinearScan {
    /// The axis, which may be negative.
    pub axis: i64,
    /// Whether it runs from the far end.
    #[default(false)]
    pub reverse: bool,
}

#[forward]
impl LinearScan {
    fn infer(&self, a: &Abstract, b: &Abstract, initial: Option<&Abstract>) -> Result<Abstract> {
        let state = b.shape().without(b.shape().axis(self.axis)?);
        require_broadcasts("a", a.shape(), b.shape())?;
        initial.map_or(Ok(()), |initial| require_shape("initial", initial, &state)).map(|()| b.clone())
    }

    fn kernel<T: Real>(&self, a: In<T>, b: In<T>, initial: Option<In<T>>, mut h: Unfilled<T>) -> Result<()> {
        let (_, steps, width) = b.shape().around(b.shape().axis(self.axis)?);
        if h.is_empty() {
            return Ok(());
        }
        let (a, slab) = (stretched(&a, b.shape()), steps * width);
        parallel(h.chunks_mut(PIECE.next_multiple_of(slab)).enumerate(), |(piece, h)| {
            for (at, h) in (piece * PIECE.div_ceil(slab)..).zip(h.chunks_exact_mut(slab)) {
                let initial = initial.as_ref().map(|initial| &initial[at * width..][..width]);
                scan_slab([&a[at * slab..], &b[at * slab..]], initial, h, width, self.reverse);
            }
        });
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        vec![
            Sample::new(Self::new(0), (Sample::floats([3, 1]), Sample::floats([3, 2]), Sample::floats([2]))),
            Sample::new(Self { axis: -1, reverse: true }, (Sample::floats([2, 3]), Sample::floats([2, 3]))),
        ]
    }
}

/// Scans rows of `width` elements.
fn scan_slab<T: Real>([a, b]: [&[T]; 2], initial: Option<&[T]>, h: &mut [T], width: usize, reverse: bool) {
    let steps = h.len() / width;
    let position = |turn: usize| if reverse { steps - 1 - turn } else { turn } * width;
    let first = position(0);
    for at in 0..width {
        h[first + at] = initial.map_or(b[first + at], |initial| a[first + at] * initial[at] + b[first + at]);
    }
    if width == 1 {
        let mut state = h[first];
        return (1..steps).map(position).for_each(|at| (state, h[at]) = (a[at] * state + b[at], a[at] * state + b[at]));
    }
    for at in (1..steps).map(position) {
        let (low, high) = h.split_at_mut(if reverse { at + width } else { at });
        let (before, own) =
            if reverse { (&high[..width], &mut low[at..]) } else { (&low[at - width..], &mut high[..width]) };
        for ((own, &before), (&a, &b)) in own.iter_mut().zip(before).zip(a[at..].iter().zip(&b[at..])) {
            *own = a * before + b;
        }
    }
}

fn scan_each(primitive: &LinearScan, inputs: &[Batched]) -> Larger {
    let (a, initial) = (inputs[0].aligned(inputs[1].shape().len()), inputs.get(2).map(Batched::stacked));
    Some(vec![LinearScan { axis: behind(primitive.axis), ..*primitive }.call((a, inputs[1].stacked(), initial))])
}

#[bprop("LinearScan")]
fn linear_scan(a: Node, initial: Option<Node>, axis: i64, reverse: bool, out: Node, dout: Node) -> Result<Grads> {
    let (shape, onward, first) = if reverse { (out.shape(), -1, -1) } else { (out.shape(), 1, 0) };
    let (factors, steps) = (a.broadcast_to(&shape), shape[shape.axis(axis)?]);
    if steps == 0 {
        return Ok(Grads { a: a.out_zeros(), b: dout, initial: initial.map(Node::out_zeros) });
    }
    let b: Node = LinearScan { axis, reverse: !reverse }.call((factors.shifted(axis, -onward), dout));
    let before = initial.map_or(out.shifted(axis, onward), |initial| {
        let (initial, others) = (initial.expand_dims(axis), out.narrow(axis, reverse.into(), steps - 1));
        Node::concat(if reverse { [others, initial] } else { [initial, others] }, axis)
    });
    let initial = initial.map(|_| factors.index_axis(axis, first) * b.index_axis(axis, first));
    Ok(Grads { a: (b * before).sum_to(a.shape()), b, initial })
}
