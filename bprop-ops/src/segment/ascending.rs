//! Reductions over segments whose ids ascend, so that the last one gives their number.

use super::unsorted::{at_least_one, keep_extremes, reduced, segments, share_among_ties, spread};
use crate::checks::extents;
use crate::prelude::*;

fn infer_segments(x: &Abstract, segment_ids: &Indices) -> Result<Abstract> {
    extents::<1>("segment_ids", segment_ids.shape())?;
    let ascends = segment_ids.is_sorted() && segment_ids.first().is_none_or(|&first| first >= 0);
    ensure!(ascends, Value, "`segment_ids` must not be negative or descend");
    reduced(x, &Abstract::new(DType::I64, segment_ids.shape()), segment_ids.last().map_or(0, |&last| last as usize + 1))
}

/// Declares a reduction with the bound of its dtypes and its kernel.
macro_rules! reduction {
    ($(#[$meta:meta])* $name:ident, $bound:ident, |$x:ident, $ids:ident, $y:ident| $kernel:expr) => {
        $(#[$meta])*
        pub struct $name;

        #[forward]
        impl $name {
            fn infer(x: &Abstract, segment_ids: Indices) -> Result<Abstract> {
                infer_segments(x, &segment_ids)
            }

            fn kernel<T: $bound>(x: In<T>, segment_ids: Indices, mut y: Out<T>) -> Result<()> {
                let ($x, $ids, $y) = (&x, &segment_ids, &mut y);
                $kernel
            }

            fn samples() -> Vec<Sample> {
                vec![Sample::new(Self, (Sample::floats([4, 2]), Tensor::from([0i64, 0, 2, 2])))]
            }
        }
    };
}

reduction! {
    /// For each number up to the last of the `segment_ids`, the sum of the slices of `x` with that id, or 0.
    ///
    /// There is one id for each slice along the first axis. Ids that are negative or descend are refused.
    #[primitive(inputs(x, segment_ids), no_grad(segment_ids), linear(x))]
    SegmentSum, Number, |x, ids, y| segments(y.shape(), ids).map(|rows| rows.add(x, y))
}

#[bprop("SegmentSum", complex)]
fn segment_sum(segment_ids: Node, dout: Node) -> Grads {
    Grads { x: spread(dout, segment_ids) }
}

reduction! {
    /// As `SegmentSum`, with the mean of floats. An empty segment gives 0.
    #[primitive(inputs(x, segment_ids), no_grad(segment_ids), linear(x))]
    SegmentMean, Real, |x, ids, y| {
        segments(y.shape(), ids)?.add(x, y);
        let width = x.len() / ids.len().max(1);
        for members in ids.chunk_by(i64::eq) {
            y[members[0] as usize * width..][..width].iter_mut().for_each(|sum| *sum /= T::of(members.len() as f64));
        }
        Ok(())
    }
}

#[bprop("SegmentMean")]
fn segment_mean(segment_ids: Node, dout: Node) -> Grads {
    let column = Shape::from(vec![1; dout.rank()]).with(0, segment_ids.size());
    let counts = segment_ids.ones_like().reshape(column).unsorted_segment_sum(segment_ids, dout.shape()[0]);
    Grads { x: spread(dout / at_least_one(counts.cast(dout.dtype())), segment_ids) }
}

reduction! {
    /// As `SegmentSum`, with the largest element. An empty segment gives 0, and ties share the gradient evenly.
    #[primitive(inputs(x, segment_ids), no_grad(segment_ids))]
    SegmentMax, Number, |x, ids, y| keep_extremes(x, ids, y, T::ZERO, T::gt)
}

#[bprop("SegmentMax")]
fn segment_max(x: Node, segment_ids: Node, out: Node, dout: Node) -> Grads {
    Grads { x: share_among_ties(x, segment_ids, out, dout) }
}

reduction! {
    /// As `SegmentSum`, with the smallest element. An empty segment gives 0, and ties share the gradient evenly.
    #[primitive(inputs(x, segment_ids), no_grad(segment_ids))]
    SegmentMin, Number, |x, ids, y| keep_extremes(x, ids, y, T::ZERO, T::lt)
}

#[bprop("SegmentMin")]
fn segment_min(x: Node, segment_ids: Node, out: Node, dout: Node) -> Grads {
    Grads { x: share_among_ties(x, segment_ids, out, dout) }
}
