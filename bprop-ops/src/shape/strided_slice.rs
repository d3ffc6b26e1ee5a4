//! Python's indexing with slices, single positions, `None` and `...`.

use super::route::{Route, Span, Steps};
use crate::batching::{Larger, stack_of};
use crate::prelude::*;

/// What Python's `x[begin[0]:end[0]:strides[0], ...]` gives, without a copy.
///
/// Negative bounds count from the end, bounds are clamped, and axes beyond the last entry stay whole. Bit `i` of a
/// mask changes entry `i`; `ellipsis_mask` goes first, then `new_axis_mask`, then `shrink_axis_mask`.
#[primitive(inputs(x), linear(x))]
pub struct StridedSlice {
    /// Where each entry starts.
    pub begin: Vec<i64>,
    /// Where each entry stops, not included.
    pub end: Vec<i64>,
    /// The step of each entry, which may be negative but not 0.
    pub strides: Vec<i64>,
    /// Entries without a start, as in `:end`.
    #[default(0)]
    pub begin_mask: usize,
    /// Entries without a stop, as in `begin:`.
    #[default(0)]
    pub end_mask: usize,
    /// The entry, at most one, that is `...` and stands for as many whole axes as are left.
    #[default(0)]
    pub ellipsis_mask: usize,
    /// Entries that are `None` and add an axis of extent 1.
    #[default(0)]
    pub new_axis_mask: usize,
    /// Entries that are the single position `begin[i]`, whose axis is removed.
    #[default(0)]
    pub shrink_axis_mask: usize,
}

/// The first position, the number of positions and the step that are taken from one axis.
type Taken = (usize, usize, isize);

fn has(mask: usize, entry: usize) -> bool {
    entry < usize::BITS as usize && mask >> entry & 1 == 1
}

impl StridedSlice {
    /// What is taken from each axis of `shape`, and the shape of the result.
    fn resolve(&self, shape: &Shape) -> Result<(Vec<Taken>, Vec<usize>)> {
        let Self { begin, end, strides, .. } = self;
        let entries = 0..begin.len();
        let is_complete = end.len() == begin.len() && strides.len() == begin.len();
        ensure!(is_complete, Value, "`begin` {begin:?}, `end` {end:?} and `strides` {strides:?} differ in length");
        ensure!(self.ellipsis_mask.count_ones() <= 1, Value, "`ellipsis_mask` may have only one bit set");
        let used = entries.clone().filter(|&entry| !has(self.ellipsis_mask | self.new_axis_mask, entry)).count();
        ensure!(used <= shape.len(), Value, "{used} entries are too many for shape {shape:?}");

        let (mut taken, mut result) = (Vec::new(), Vec::new());
        let keep_whole = |taken: &mut Vec<Taken>, result: &mut Vec<usize>, count: usize| {
            let extents = &shape[taken.len()..][..count];
            taken.extend(extents.iter().map(|&extent| (0, extent, 1)));
            result.extend(extents);
        };
        for entry in entries {
            if has(self.ellipsis_mask, entry) {
                keep_whole(&mut taken, &mut result, shape.len() - used);
            } else if has(self.new_axis_mask, entry) {
                result.push(1);
            } else if has(self.shrink_axis_mask, entry) {
                let (index, extent) = (begin[entry], shape[taken.len()] as i64);
                ensure!((-extent..extent).contains(&index), Value, "index {index} is out of range for extent {extent}");
                taken.push((index.rem_euclid(extent) as usize, 1, 1));
            } else {
                let range = self.range(entry, shape[taken.len()] as i64)?;
                taken.push(range);
                result.push(range.1);
            }
        }
        let rest = shape.len() - taken.len();
        keep_whole(&mut taken, &mut result, rest);
        Ok((taken, result))
    }

    fn range(&self, entry: usize, extent: i64) -> Result<Taken> {
        let step = self.strides[entry];
        ensure!(step != 0, Value, "`strides` must not hold 0, as {:?} does", self.strides);
        let (first, stop) = if step > 0 { (0, extent) } else { (extent - 1, -1) };
        let clamped = |at: i64| (if at < 0 { at + extent } else { at }).clamp(first.min(stop), first.max(stop));
        let first = if has(self.begin_mask, entry) { first } else { clamped(self.begin[entry]) };
        let stop = if has(self.end_mask, entry) { stop } else { clamped(self.end[entry]) };
        let count = (((stop - first) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs()) as usize;
        Ok((first.max(0) as usize, count, if count > 1 { step as isize } else { 1 }))
    }
}

#[forward]
impl StridedSlice {
    fn view(&self, x: View) -> Result<View> {
        let (taken, shape) = self.resolve(x.shape())?;
        let mut axes = taken.into_iter().enumerate();
        // Only axes of extent 1 come and go, which strides always express.
        axes.try_fold(x, |x, (axis, (first, count, step))| x.slice(axis, first, count, step))?.reshape(shape)
    }

    fn samples() -> Vec<Sample> {
        let plain = Self::new([-1, 1], [0, 9], [-2, 2]);
        let masked =
            Self { ellipsis_mask: 1, new_axis_mask: 2, shrink_axis_mask: 4, ..Self::new([0, 0, -2], [0; 3], [1; 3]) };
        [plain, masked].sampled(|slice| Sample::new(slice, Sample::floats([4, 4])))
    }
}

#[bprop("StridedSlice", complex)]
fn strided_slice(primitive: StridedSlice, x: Node, dout: Node) -> Result<Grads> {
    let (begin, (size, strides)): (_, (Vec<usize>, Vec<i64>)) =
        primitive.resolve(&x.shape())?.0.into_iter().map(|(first, count, step)| (first, (count, step as i64))).unzip();
    let (shape, dy) = (x.shape().to_vec(), dout.reshape(&size));
    // An index that only adds or removes axes leaves no gaps to fill.
    let takes_all = size == shape && strides.iter().all(|&step| step == 1);
    Ok(Grads { x: if takes_all { dy } else { StridedSliceGrad { shape, begin, strides }.call(dy) } })
}

/// The gradient of `StridedSlice`: zeros, with the elements of `dy` spread evenly along each axis.
#[primitive(inputs(dy), linear(dy), adds_to_output, batch(with = spread_each), methods())]
pub struct StridedSliceGrad {
    /// The shape of the result, which has the rank of `dy`.
    pub shape: Vec<usize>,
    /// Where the first element goes on each axis.
    pub begin: Vec<usize>,
    /// The step along each axis, which may be negative but not 0.
    pub strides: Vec<i64>,
}

#[forward]
impl StridedSliceGrad {
    fn infer(&self, dy: &Abstract) -> Result<Abstract> {
        let Self { shape, begin, strides } = self;
        let fits = |axis: usize| {
            let (first, count, step) = (begin[axis] as i128, dy.shape()[axis] as i128, i128::from(strides[axis]));
            let inside = [first, first + (count - 1) * step].iter().all(|at| (0..shape[axis] as i128).contains(at));
            step != 0 && (count == 0 || inside)
        };
        let is_valid = [shape.len(), begin.len(), strides.len()] == [dy.rank(); 3] && (0..dy.rank()).all(fits);
        ensure!(is_valid, Value, "{dy} does not fit in shape {shape:?} from {begin:?} with strides {strides:?}");
        Ok(dy.with_shape(shape))
    }

    fn kernel<T: Element>(&self, dy: In<T>, mut y: Out<T>) {
        let span = |axis: usize| {
            let count = dy.shape()[axis];
            let step = if count > 1 { self.strides[axis] as isize } else { 1 };
            vec![Span { count, from: Steps::up_from(0), to: Steps { start: self.begin[axis] as isize, step } }]
        };
        if !dy.is_empty() {
            Route::between(dy.shape(), y.shape(), span).spread(&dy, &mut y);
        }
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { shape: vec![3, 4], begin: vec![2, 1], strides: vec![-2, 1] }, Sample::floats([2, 2]))]
    }
}

fn spread_each(StridedSliceGrad { shape, begin, strides }: &StridedSliceGrad, inputs: &[Batched]) -> Larger {
    let (shape, begin, strides) =
        (stack_of(inputs[0].count(), shape), [&[0], &begin[..]].concat(), [&[1], &strides[..]].concat());
    Some(vec![StridedSliceGrad { shape, begin, strides }.call(inputs[0].stacked())])
}

#[bprop("StridedSliceGrad", complex)]
fn strided_slice_grad(dy: Node, begin: &[usize], strides: &[i64], dout: Node) -> Grads {
    // An open end runs too far, and the block at the origin is what `dy` covers.
    let ends = strides.iter().map(|&step| if step > 0 { i64::MAX } else { i64::MIN }).collect::<Vec<_>>();
    Grads { dy: dout.strided_slice(begin, ends, strides).slice(vec![0i64; dy.rank()], dy.shape()) }
}
