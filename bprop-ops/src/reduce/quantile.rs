//! Elements at given places in the sorted order, in which ties keep their order and NaN comes last.

use bprop::kernel::parallel;

use super::loops::rank;
use super::position::sent_back;
use crate::checks::{provided, require_same_floats};
use crate::compute::scratch::{OrFail, reserved};
use crate::index::rows::require_within;
use crate::prelude::*;

/// Elements whose selection repays a task for another thread.
const PIECE: usize = 1 << 12;
/// For more places than this, sorting a row is quicker than selecting each.
const MOST_SELECTED: usize = 8;

/// For each row of `x` along the last axis, the `i64` positions of the elements that a stable sort would put at the
/// `places` in that row of the second input.
#[primitive(inputs(x, places), no_grad(x, places), batch(stack(x, places)), methods())]
struct OrderStatistics;

#[forward]
impl OrderStatistics {
    fn infer(x: &Abstract, places: &Abstract) -> Result<Abstract> {
        let fits = x.rank() == places.rank() && places.shape().starts_with(&x.shape()[..x.shape().axis(-1)?]);
        ensure!(fits, Value, "{x} and {places} must have equal leading axes");
        Ok(places.with_dtype(DType::I64))
    }

    fn kernel<T: Number>(x: In<T>, places: Indices, mut y: Unfilled<i64>) -> Result<()> {
        let length = x.shape()[x.shape().len() - 1];
        select_in_rows(length, &places, &mut y, &|row, ranks| {
            ranks.extend(x[row * length..][..length].iter().map(|&element| rank(element)));
        })
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (Sample::floats([2, 4]), Tensor::from([[2i64, 0], [1, 1]])))]
    }
}

/// `ranks_of` appends the ranks of the elements of a row.
fn select_in_rows(
    length: usize,
    places: &Indices,
    y: &mut [i64],
    ranks_of: &(dyn Fn(usize, &mut Vec<u64>) + Sync),
) -> Result<()> {
    require_within("places", places, 0..length as i64)?;
    let (count, rows) = (places.shape()[places.shape().len() - 1].max(1), PIECE.div_ceil(length.max(1)));
    parallel(y.chunks_mut(rows * count).zip(places.chunks(rows * count)).enumerate(), |(piece, (y, places))| {
        let [mut ranks, mut ordered] = [(); 2].map(|()| reserved(length).or_fail());
        for (row, (y, places)) in (piece * rows..).zip(y.chunks_mut(count).zip(places.chunks(count))) {
            ranks.clear();
            ranks_of(row, &mut ranks);
            if count > MOST_SELECTED {
                let mut keys = reserved(length).or_fail();
                keys.extend(ranks.iter().zip(0u128..).map(|(&rank, at)| u128::from(rank) << 64 | at));
                keys.sort_unstable();
                y.iter_mut().zip(places).for_each(|(y, &place)| *y = keys[place as usize] as i64);
                continue;
            }
            ordered.clone_from(&ranks);
            for (y, &place) in y.iter_mut().zip(places) {
                let (before, &mut found, _) = ordered.select_nth_unstable(place as usize);
                let ties = before.iter().filter(|&&rank| rank == found).count();
                *y = ranks.iter().zip(0..).filter(|pair| *pair.0 == found).nth(ties).map_or(0, |pair| pair.1);
            }
        }
    });
    Ok(())
}

/// The elements at `places` in each row, and their positions. The places broadcast over the rows.
fn at_places(rows: Node, places: Node) -> (Node, Node) {
    let shape = rows.shape().with(rows.rank() - 1, places.shape().last().copied().unwrap_or(1));
    let positions: Node = OrderStatistics.call((rows, places.broadcast_to(shape)));
    (rows.gather_elements(positions, -1), positions)
}

/// The number of elements that are not NaN in each row, as a column.
fn numbers_in(rows: Node) -> Node {
    rows.equal(rows).cast(DType::I64).sum_keeping(-1)
}

/// The element at one place along an axis of `x`, and its position. `place` finds that from the rows.
fn one_along(x: Node, axis: i64, keeps: bool, place: &dyn Fn(Node) -> Node) -> Result<(Node, Node)> {
    let (shape, at, rows) = (x.shape(), x.shape().axis(axis)?, x.move_axis(axis, -1));
    ensure!(shape[at] > 0, Value, "cannot reduce an empty axis of {}", x.meta()?);
    let ((value, position), shape) =
        (at_places(rows, place(rows)), if keeps { shape.with(at, 1) } else { shape.without(at) });
    Ok((value.reshape(&shape), position.reshape(shape)))
}

/// Sends `dout` to the element of `x` at each of the `positions` along an axis.
fn to_chosen(x: Node, axis: i64, positions: Node, dout: Node) -> Result<Node> {
    let kept = x.shape().with(x.shape().axis(axis)?, 1);
    Ok(sent_back(x, axis, positions.reshape(&kept), dout.reshape(kept)))
}

/// The `k`-th smallest float or integer along an axis, and its `i64` index. That element alone gets the gradient.
///
/// Equal elements keep their order, and NaN counts as the largest.
#[primitive(inputs(x), outputs(values, indices), methods(kthvalue(k, dim)))]
pub struct Kthvalue {
    /// The place in the sorted order, from 1 to the extent.
    pub k: usize,
    /// The axis, which may be negative.
    #[default(-1)]
    pub dim: i64,
    /// Whether the axis stays, with extent 1.
    #[default(false)]
    pub keepdim: bool,
}

#[forward]
impl Kthvalue {
    fn compose(&self, x: Node) -> Result<(Node, Node)> {
        let (k, extent) = (self.k, x.shape()[x.shape().axis(self.dim)?]);
        ensure!((1..=extent).contains(&k), Value, "`k` must lie from 1 to the extent {extent}, not be {k}");
        one_along(x, self.dim, self.keepdim, &|_| Node::constant(&Tensor::scalar(k as i64 - 1)))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { k: 2, dim: 0, keepdim: false }, Sample::floats([3, 2]))]
    }
}

#[bprop("Kthvalue")]
fn kthvalue(x: Node, dim: i64, out: (Node, Node), dout: (Node, Node)) -> Result<Grads> {
    Ok(Grads { x: to_chosen(x, dim, out.1, dout.0)? })
}

/// The middle float or integer along an axis, or the lower of two, and its `i64` index. That element alone gets the
/// gradient. Where there is a NaN it is the first NaN. An empty axis is refused.
#[primitive(inputs(x), outputs(y, indices), methods(median(global_median = true), median_over(axis)))]
pub struct Median {
    /// Whether it is taken over all elements, whatever `axis` and `keep_dims` say.
    #[default(false)]
    pub global_median: bool,
    /// The axis, which may be negative.
    #[default(0)]
    pub axis: i64,
    /// Whether the axis stays, with extent 1.
    #[default(false)]
    pub keep_dims: bool,
    /// Whether NaN is left out, as long as something else is left.
    #[default(false)]
    pub ignore_nan: bool,
}

impl Median {
    fn operand(&self, x: Node) -> (Node, i64) {
        if self.global_median { (x.flatten_all(), 0) } else { (x, self.axis) }
    }
}

#[forward]
impl Median {
    fn compose(&self, x: Node) -> Result<(Node, Node)> {
        let (x, axis) = self.operand(x);
        one_along(x, axis, self.keep_dims && !self.global_median, &|rows| {
            let (count, length) = (numbers_in(rows), rows.shape()[rows.rank() - 1] as i64);
            let middle = (count - 1.0).maximum(0).floor_div(2);
            if self.ignore_nan { middle } else { count.less(length).select(count, middle) }
        })
    }

    fn samples() -> Vec<Sample> {
        let sample = |global_median| Sample::new(Self { global_median, ..Self::default() }, Sample::floats([3, 2]));
        [false, true].sampled(sample)
    }
}

#[bprop("Median")]
fn median(primitive: Median, x: Node, out: (Node, Node), dout: (Node, Node)) -> Result<Grads> {
    let (operand, axis) = primitive.operand(x);
    Ok(Grads { x: to_chosen(operand, axis, out.1, dout.0)?.reshape(x.shape()) })
}

/// What `Quantile` gives between two elements.
#[derive(Attribute, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum QuantileInterpolation {
    /// The point on the line between them.
    Linear,
    /// The lower one.
    Lower,
    /// The higher one.
    Higher,
    /// Their mean.
    Midpoint,
    /// The nearer one, or at a tie that at an even place.
    Nearest,
}

/// The quantiles `q`, from 0 to 1, of `n` floats: the sorted elements at the places `q (n - 1)`.
///
/// `q` has rank 0 or 1, and its axis comes first in the result. It gets a gradient too, which is 0 at a whole place.
/// A NaN among the elements gives NaN, and an empty axis is refused.
#[primitive(inputs(x, q))]
pub struct Quantile {
    /// The axis, which may be negative. Without it, all elements count.
    #[default(None)]
    pub dim: Option<i64>,
    /// Whether each reduced axis stays, with extent 1.
    #[default(false)]
    pub keep_dims: bool,
    /// What lies between two elements.
    #[default(QuantileInterpolation::Linear)]
    pub interpolation: QuantileInterpolation,
    /// Whether NaN is left out, as long as something else is left.
    #[default(false)]
    pub ignore_nan: bool,
}

#[forward]
impl Quantile {
    fn compose(&self, x: Node, q: Node) -> Result<Node> {
        require_same_floats(&[x, q])?;
        ensure!(q.rank() <= 1, Value, "`q` must have rank 0 or 1, not shape {:?}", q.shape());
        let axes = super::axes::Axes::new(&x.shape(), self.dim.as_slice())?;
        ensure!(axes.count() > 0, Value, "cannot reduce an empty axis of {}", x.meta()?);
        let rows = self.dim.map_or_else(|| x.flatten_all(), |dim| x.move_axis(dim, -1));
        let fractions = provided(q, q.greater_equal(0.0).logical_and(q.less_equal(1.0)), "`q` must lie from 0 to 1");
        let (count, last) = (numbers_in(rows), axes.count() as i64 - 1);
        let (top, is_nan) = ((count - 1.0).maximum(0), count.less_equal(if self.ignore_nan { 0 } else { last }));
        let place = fractions.flatten_all() * top.cast(x.dtype());
        // A NaN, if there is one, lies at the last place.
        let at = |whole: Node| at_places(rows, is_nan.select(last, whole.cast(DType::I64).minimum(top))).0;
        let both = || at(Node::concat([place.floor(), place.ceil()], -1)).split(-1, 2usize).array();
        let found = match self.interpolation {
            QuantileInterpolation::Lower => at(place.floor()),
            QuantileInterpolation::Higher => at(place.ceil()),
            QuantileInterpolation::Nearest => at(place.round()),
            between => {
                let [a, b] = both();
                if between == QuantileInterpolation::Linear { a + place.frac() * (b - a) } else { 0.5 * a + 0.5 * b }
            }
        };
        Ok(found.move_axis(-1, 0).reshape([&q.shape()[..], &axes.result(self.keep_dims)].concat()))
    }

    fn samples() -> Vec<Sample> {
        let inputs = (Sample::floats([4, 2]), Tensor::from([0.2, 0.8]));
        vec![Sample::new(Self { dim: Some(0), ..Self::default() }, inputs)]
    }
}

#[bprop("Quantile")]
fn quantile(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}
