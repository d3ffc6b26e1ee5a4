//! Sums and extremes of the slices that share an id.

use crate::batching::{Larger, into_joined};
use crate::index::rows::{Rows, require_within};
use crate::prelude::*;

/// Describes the result of reducing `x` to `num_segments` slices.
pub(super) fn reduced(x: &Abstract, segment_ids: &Abstract, num_segments: usize) -> Result<Abstract> {
    let (ids, shape) = (segment_ids.shape(), x.shape());
    ensure!(shape.starts_with(ids), Value, "`segment_ids` has shape {ids:?}, which is not a prefix of {shape:?}");
    Ok(x.with_shape([&[num_segments], &shape[ids.len()..]].concat()))
}

/// The row of `table` for each id.
#[inline(never)]
pub(super) fn segments<'a>(table: &Shape, segment_ids: &'a [i64]) -> Result<Rows<'a>> {
    require_within("segment_ids", segment_ids, i64::MIN..table[0] as i64)?;
    Ok(Rows::leading(segment_ids.into(), table, 1))
}

/// Ids for five slices in four segments, with a dropped slice and an empty segment.
pub(super) fn sample_ids() -> Tensor {
    Tensor::from([3i64, 0, -1, 3, 1])
}

/// For each segment, the sum of the slices of `x` with its id, or 0 if there are none.
///
/// The shape of `segment_ids` is a prefix of that of `x`, and one axis of segments takes its place. A slice with a
/// negative id is left out and gets a gradient of 0; an id that is too large is refused.
#[primitive(
    inputs(x, segment_ids),
    no_grad(segment_ids),
    linear(x),
    batch(with = |p, inputs| with_own_segments(p.num_segments, inputs, |num_segments| UnsortedSegmentSum { num_segments }))
)]
pub struct UnsortedSegmentSum {
    /// The number of segments.
    pub num_segments: usize,
}

#[forward]
impl UnsortedSegmentSum {
    fn infer(&self, x: &Abstract, segment_ids: &Abstract) -> Result<Abstract> {
        reduced(x, segment_ids, self.num_segments)
    }

    fn kernel<T: Number>(x: In<T>, segment_ids: Indices, mut y: Out<T>) -> Result<()> {
        segments(y.shape(), &segment_ids).map(|rows| rows.add(&x, &mut y))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { num_segments: 4 }, (Sample::floats([5, 2]), sample_ids()))]
    }
}

/// Each example gets its own `segments`, of which `primitive` takes the number for them all.
pub(super) fn with_own_segments<P: Primitive<Output<Tensor> = Tensor>>(
    segments: usize,
    inputs: &[Batched],
    primitive: fn(usize) -> P,
) -> Larger {
    let larger = primitive(segments.checked_mul(inputs[0].count())?);
    Some(vec![larger.call((inputs[0].stacked(), into_joined(&inputs[1], &[segments])))])
}

#[bprop("UnsortedSegmentSum", complex)]
fn unsorted_segment_sum(segment_ids: Node, dout: Node) -> Grads {
    Grads { x: spread(dout, segment_ids) }
}

/// The gradient of `UnsortedSegmentSum`: for each id, that slice of `dy` along the first axis, or zeros if the id is
/// negative.
#[primitive(inputs(dy, segment_ids), no_grad(segment_ids), linear(dy), batch(with = spread_for_each), methods())]
pub struct UnsortedSegmentSumGrad;

/// Gives each member of a segment that segment's value.
pub(super) fn spread(values: Node, segment_ids: Node) -> Node {
    UnsortedSegmentSumGrad.call((values, segment_ids))
}

#[forward]
impl UnsortedSegmentSumGrad {
    fn infer(dy: &Abstract, segment_ids: &Abstract) -> Result<Abstract> {
        ensure!(dy.rank() > 0, Value, "`dy` must have rank 1 or more, not 0");
        Ok(dy.with_shape([&segment_ids.shape()[..], &dy.shape()[1..]].concat()))
    }

    fn kernel<T: Element>(dy: In<T>, segment_ids: Indices, mut y: Unfilled<T>) -> Result<()> {
        segments(dy.shape(), &segment_ids).map(|rows| rows.gather(&dy, &mut y))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (Sample::floats([4, 2]), sample_ids()))]
    }
}

fn spread_for_each(_: &UnsortedSegmentSumGrad, inputs: &[Batched]) -> Larger {
    Some(vec![UnsortedSegmentSumGrad.call((inputs[0].folded(), into_joined(&inputs[1], &inputs[0].shape()[..1])))])
}

#[bprop("UnsortedSegmentSumGrad", complex)]
fn unsorted_segment_sum_grad(dy: Node, segment_ids: Node, dout: Node) -> Grads {
    Grads { dy: dout.unsorted_segment_sum(segment_ids, dy.shape()[0]) }
}

/// Keeps the element that `beats` the others in each segment, or a NaN. An empty segment holds `empty`.
pub(super) fn keep_extremes<T: Number>(
    x: &[T],
    ids: &[i64],
    y: &mut Out<T>,
    empty: T,
    beats: impl Fn(&T, &T) -> bool + Sync,
) -> Result<()> {
    let rows = segments(y.shape(), ids)?;
    y.fill(empty);
    // A member to start from, since `empty` is finite and would beat an infinite one.
    rows.assign(x, y);
    rows.scatter(x, y, |best, value| *best = if beats(&value, best) | value.is_nan() { value } else { *best });
    Ok(())
}

/// Divides the gradient of each segment equally among the members that equal its result.
pub(super) fn share_among_ties(x: Node, segment_ids: Node, out: Node, dout: Node) -> Node {
    let ties = x.equal(spread(out, segment_ids));
    let counts = ties.cast(x.dtype()).unsorted_segment_sum(segment_ids, out.shape()[0]);
    ties.select(spread(dout / at_least_one(counts), segment_ids), 0.0)
}

/// Counts that are safe to divide by.
pub(super) fn at_least_one(counts: Node) -> Node {
    counts.less(1.0).select(1.0, counts)
}

/// As `UnsortedSegmentSum`, with the largest element, or NaN if there is one. An empty segment gives the lowest
/// finite value.
///
/// Elements that tie share the gradient equally.
#[primitive(
    inputs(x, segment_ids),
    no_grad(segment_ids),
    batch(with = |p, inputs| with_own_segments(p.num_segments, inputs, |num_segments| UnsortedSegmentMax { num_segments }))
)]
pub struct UnsortedSegmentMax {
    /// The number of segments.
    pub num_segments: usize,
}

#[forward]
impl UnsortedSegmentMax {
    fn infer(&self, x: &Abstract, segment_ids: &Abstract) -> Result<Abstract> {
        reduced(x, segment_ids, self.num_segments)
    }

    fn kernel<T: Number>(x: In<T>, segment_ids: Indices, mut y: Unfilled<T>) -> Result<()> {
        keep_extremes(&x, &segment_ids, &mut y, T::MIN, T::gt)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { num_segments: 2 }, (Sample::floats([4, 2]), Tensor::from([1i64, 0, -1, 1])))]
    }
}

#[bprop("UnsortedSegmentMax")]
fn unsorted_segment_max(x: Node, segment_ids: Node, out: Node, dout: Node) -> Grads {
    Grads { x: share_among_ties(x, segment_ids, out, dout) }
}

/// As `UnsortedSegmentSum`, with the smallest element, or NaN if there is one. An empty segment gives the highest
/// finite value.
///
/// Elements that tie share the gradient equally.
#[primitive(
    inputs(x, segment_ids),
    no_grad(segment_ids),
    batch(with = |p, inputs| with_own_segments(p.num_segments, inputs, |num_segments| UnsortedSegmentMin { num_segments }))
)]
pub struct UnsortedSegmentMin {
    /// The number of segments.
    pub num_segments: usize,
}

#[forward]
impl UnsortedSegmentMin {
    fn infer(&self, x: &Abstract, segment_ids: &Abstract) -> Result<Abstract> {
        reduced(x, segment_ids, self.num_segments)
    }

    fn kernel<T: Number>(x: In<T>, segment_ids: Indices, mut y: Unfilled<T>) -> Result<()> {
        keep_extremes(&x, &segment_ids, &mut y, T::MAX, T::lt)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { num_segments: 2 }, (Sample::floats([5]), Tensor::from([0i32, 0, 1, -2, 0])))]
    }
}

#[bprop("UnsortedSegmentMin")]
fn unsorted_segment_min(x: Node, segment_ids: Node, out: Node, dout: Node) -> Grads {
    Grads { x: share_among_ties(x, segment_ids, out, dout) }
}
