//! Finding places in sorted rows, and interpolating between them.

use std::hint::select_unpredictable;

use bprop::kernel::parallel;

use crate::batching::Larger;
use crate::checks::{extents, provided, require_same_floats, require_shaped};
use crate::prelude::*;
use crate::reduce::with_indices;

/// Searches that repay handing them to a thread.
const PIECE: usize = 1 << 11;
/// Searches that take their steps together, so that their loads overlap.
const LANES: usize = 8;

/// For each of the `values`, the number of elements before it in an ascending row of `sorted_sequence`.
///
/// A vector serves values of any shape. Otherwise the two have equal leading axes, and each row serves its own. NaN
/// comes last and equals itself.
#[primitive(inputs(sorted_sequence, values), no_grad(sorted_sequence, values), methods(search_sorted()))]
pub struct SearchSorted {
    /// `i32` or `i64`.
    #[default(DType::I64)]
    pub dtype: DType,
    /// Whether equal elements count too.
    #[default(false)]
    pub right: bool,
}

#[forward]
impl SearchSorted {
    fn compose(&self, sorted_sequence: Node, values: Node) -> Result<Node> {
        with_indices(&sorted_sequence.meta()?, -1, self.dtype)?;
        let places: Node = Bisect { right: self.right }.call((sorted_sequence, values));
        Ok(if self.dtype == DType::I64 { places } else { places.cast(self.dtype) })
    }
}

/// `SearchSorted` in `i64`.
#[primitive(inputs(sorted, values), no_grad(sorted, values), batch(with = bisect_each), methods())]
struct Bisect {
    /// Whether equal elements count too.
    right: bool,
}

#[forward]
impl Bisect {
    fn infer(sorted: &Abstract, values: &Abstract) -> Result<Abstract> {
        let rows = &sorted.shape()[..sorted.shape().axis(-1)?];
        let fits = rows.is_empty() || values.rank() == sorted.rank() && values.shape().starts_with(rows);
        ensure!(fits, Value, "{sorted} and {values} must have equal leading axes");
        Ok(values.with_dtype(DType::I64))
    }

    fn kernel<T: Number>(&self, sorted: In<T>, values: In<T>, mut y: Out<i64>) {
        if !sorted.is_empty() && !y.is_empty() {
            let length = sorted.shape()[sorted.shape().len() - 1];
            for_searches(&mut y, sorted.len() / length, &|row, first, y| {
                bisect(&sorted[row * length..][..length], &values[first..], self.right, y);
            });
        }
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { right: false }, (Tensor::from([-1.0, 0.5, 1.0]), Sample::floats([2, 2])))]
    }
}

fn bisect_each(primitive: &Bisect, inputs: &[Batched]) -> Larger {
    let [sorted, values] = inputs else { return None };
    Some(vec![match (sorted.shape().len(), sorted.shared()) {
        (1, Some(sorted)) => primitive.call((sorted, values.stacked())),
        (1, None) => {
            primitive.call((sorted.stacked(), values.stacked().reshape([values.count(), values.shape().size()])))
        }
        _ => primitive.call((sorted.stacked(), values.stacked())),
    }])
}

/// Takes a row, the position of the first of some values, and their results.
type Searches<'a> = &'a (dyn Fn(usize, usize, &mut [i64]) + Sync);

fn for_searches(y: &mut [i64], rows: usize, search: Searches) {
    let each = y.len() / rows;
    parallel(y.chunks_mut(PIECE).enumerate(), |(piece, mut rest)| {
        let mut first = piece * PIECE;
        while let Some(own) = rest.split_off_mut(..rest.len().min(each - first % each).max(1)) {
            search(first / each, first, own);
            first += own.len();
        }
    });
}

/// Searches a row that is not empty.
fn bisect<T: Number>(row: &[T], values: &[T], right: bool, y: &mut [i64]) {
    for (y, values) in y.chunks_mut(LANES).zip(values.chunks(LANES)) {
        let values: [T; LANES] = std::array::from_fn(|lane| values[lane.min(y.len() - 1)]);
        let is_before = |at: usize, value: T| match right {
            true => (row[at] <= value) | value.is_nan(),
            false => (row[at] < value) | (value.is_nan() & !row[at].is_nan()),
        };
        let (mut starts, mut length) = ([0; LANES], row.len());
        while length > 1 {
            for (start, value) in starts.iter_mut().zip(values) {
                *start = select_unpredictable(is_before(*start + length / 2, value), *start + length / 2, *start);
            }
            length -= length / 2;
        }
        for (lane, y) in y.iter_mut().enumerate() {
            *y = starts[lane] as i64 + i64::from(is_before(starts[lane], values[lane]));
        }
    }
}

/// The broken line through the points `(xp[i], fp[i])`, at each float of `x`. `xp` must strictly ascend.
///
/// A point belongs to the piece on its right, and the last point to the last piece. All inputs get gradients.
#[primitive(inputs(x, xp, fp))]
pub struct Interp {
    /// The value below the first point, if it is not the first of `fp`.
    #[default(None)]
    pub left: Option<f64>,
    /// The value above the last point, if it is not the last of `fp`.
    #[default(None)]
    pub right: Option<f64>,
}

#[forward]
impl Interp {
    fn compose(&self, x: Node, xp: Node, fp: Node) -> Result<Node> {
        require_same_floats(&[x, xp, fp])?;
        let [count] = extents("xp", &xp.shape())?;
        ensure!(count > 0, Value, "`xp` needs one point or more");
        require_shaped("fp", fp, &[count])?;
        let steps = |x: Node| x.narrow(0, 1, count - 1) - x.narrow(0, 0, count - 1);
        let xp = provided(xp, steps(xp).greater(0.0), "`xp` must strictly ascend");
        let (is_below, is_above) = (x.less(xp.get(0)), x.greater(xp.get(-1)));
        let inside = if count == 1 {
            x.is_nan().select(x, fp.get(0))
        } else {
            let piece: Node = Bisect { right: true }.call((xp.narrow(0, 1, count - 2), x));
            // Far outside, the distance would send an infinity or NaN into the gradients.
            let distance = is_below.logical_or(is_above).select(0.0, x - xp.gather(piece, 0));
            fp.gather(piece, 0) + distance * (steps(fp) / steps(xp)).gather(piece, 0)
        };
        let beyond = |given: Option<f64>, end| given.map_or_else(|| fp.get(end), |value| x.scalar_like(value));
        Ok(is_below.select(beyond(self.left, 0), is_above.select(beyond(self.right, -1), inside)))
    }

    fn samples() -> Vec<Sample> {
        let inputs = (Tensor::from([-3.0, -0.4, 0.9, 2.5]), Tensor::from([-1.0, 0.3, 1.5]), Sample::floats([3]));
        vec![Sample::new(Self { left: Some(0.5), right: None }, inputs)]
    }
}

#[bprop("Interp")]
fn interp(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}
