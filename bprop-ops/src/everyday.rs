//! Methods that are a call or two of other primitives.

use bprop::{Input, IntoAttribute};
use ndarray::SliceInfoElem;

use crate::prelude::*;

/// The constructors of a tensor beyond its own.
///
/// ```
/// # use bprop::v2::prelude::*;
/// assert_eq!(Tensor::eye(DType::I64, 2).to_vec::<i64>()?, [1, 0, 0, 1]);
/// assert_eq!(Tensor::arange(DType::I32, 5, 0, -2).to_vec::<i32>()?, [5, 3, 1]);
/// assert_eq!(Tensor::linspace(DType::F64, 0.0, 1.0, 3).to_vec::<f64>()?, [0.0, 0.5, 1.0]);
/// # Ok::<(), bprop::Error>(())
/// ```
pub trait TensorExt {
    /// The identity matrix of this side.
    fn eye(dtype: DType, side: usize) -> Self;

    /// The numbers from `start` by `step` up to, but without, `end`.
    fn arange<N: IntoAttribute<ExactNumber>>(dtype: DType, start: N, end: N, step: N) -> Self;

    /// `count` evenly spaced floats from `start` to `stop`, both included.
    fn linspace(dtype: DType, start: f64, stop: f64, count: usize) -> Self;
}

impl TensorExt for Tensor {
    #[track_caller]
    fn eye(dtype: DType, side: usize) -> Self {
        Eye { dtype, ..Eye::new(side) }.call(())
    }

    #[track_caller]
    fn arange<N: IntoAttribute<ExactNumber>>(dtype: DType, start: N, end: N, step: N) -> Self {
        let [start, end, step] = [start, end, step].map(N::into_attribute);
        Arange { start, end, step, dtype }.call(())
    }

    #[track_caller]
    fn linspace(dtype: DType, start: f64, stop: f64, count: usize) -> Self {
        Self::full(dtype, [], start).linspace_to(stop, count)
    }
}

/// Everyday methods of tensors and nodes. An axis may count from the end.
///
/// ```
/// # use bprop::{ndarray::s, v2::prelude::*};
/// let x = Tensor::from([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
/// assert_eq!(x.t().get(-1).to_vec::<f64>()?, [3.0, 6.0]);
/// assert_eq!(x.sliced(s![0, ..;-2]).to_vec::<f64>()?, [3.0, 1.0]);
/// assert_eq!(x.narrow(1, 1, 1).clamp(0.0, 4.0).to_vec::<f64>()?, [2.0, 4.0]);
/// assert_eq!(x.get(0).dot(x.get(1)).item::<f64>()?, 32.0);
/// # Ok::<(), bprop::Error>(())
/// ```
pub trait OperandExt: Operand {
    /// Each element moved into the range from `least` to `most`. NaN stays, and an element at a bound keeps its
    /// gradient.
    #[track_caller]
    fn clamp(&self, least: impl Input<Self>, most: impl Input<Self>) -> Self {
        let raised = self.less(&least).select(least, self);
        raised.greater(&most).select(most, raised)
    }

    /// The transpose of each matrix in the last two axes. A vector or a number stays as it is.
    #[track_caller]
    fn t(&self) -> Self {
        match self.rank() as i64 {
            ..2 => self.clone(),
            rank => self.transpose((0..rank - 2).chain([-1, -2]).collect::<Vec<_>>()),
        }
    }

    /// The same tensor with two axes exchanged.
    #[track_caller]
    fn swap_axes(&self, first: i64, second: i64) -> Self {
        reordered(self, [first, second], |order, first, second| order.swap(first, second))
    }

    /// The same tensor with one axis in another place, and the others in their order.
    #[track_caller]
    fn move_axis(&self, from: i64, to: i64) -> Self {
        reordered(self, [from, to], |order, from, to| {
            let axis = order.remove(from);
            order.insert(to, axis);
        })
    }

    /// The vector of all the elements, in row-major order.
    #[track_caller]
    fn flatten_all(&self) -> Self {
        self.reshape([-1])
    }

    /// `length` positions along an axis, from `start` on.
    #[track_caller]
    fn narrow(&self, axis: i64, start: usize, length: usize) -> Self {
        let shape = self.shape();
        let Ok(at) = shape.axis(axis) else { return refusing(self, axis) };
        self.slice(Shape::from(vec![0; shape.len()]).with(at, start), shape.with(at, length))
    }

    /// The slice at one position of the first axis, which may count from the end.
    #[track_caller]
    fn get(&self, position: i64) -> Self {
        StridedSlice { shrink_axis_mask: 1, ..StridedSlice::new(position, 0, 1) }.call(self)
    }

    /// The slice at one position of any axis, which may count from the end.
    #[track_caller]
    fn index_axis(&self, axis: i64, position: i64) -> Self {
        self.move_axis(axis, 0).get(position)
    }

    /// The view that `ndarray`'s `s![]` describes. Axes that it leaves out stay whole, and a range stops at the ends.
    #[track_caller]
    fn sliced(&self, entries: impl AsRef<[SliceInfoElem]>) -> Self {
        let [ranges, steps] = slicings(entries.as_ref());
        let within: Self = ranges.call(self);
        if steps.strides.iter().all(|&step| step == 1) { within } else { steps.call(within) }
    }

    /// [`Index`](AdvancedIndex) on the first axes. Without a mask among the `indices`, `jit` and `vmap` know its shape.
    #[track_caller]
    fn index(&self, indices: &[Self]) -> Self {
        crate::index::indexed(self, indices)
    }

    /// [`matmul`](MatMulExt::matmul) under `ndarray`'s name: for two vectors, the sum of their products.
    #[track_caller]
    fn dot(&self, other: impl Input<Self>) -> Self {
        self.matmul(other)
    }

    /// Each element of this tensor times each of `other`, whose axes come last.
    #[track_caller]
    fn outer(&self, other: impl Input<Self>) -> Self {
        let other: Self = Identity.call(other);
        self.reshape([&self.shape()[..], &vec![1; other.rank()]].concat()) * other
    }

    /// The unbiased variance over some axes.
    #[track_caller]
    fn var_over(&self, axes: impl IntoAttribute<Vec<i64>>) -> Self {
        Var { dim: Some(axes.into_attribute()), ..Var::default() }.call(self)
    }

    /// The same tensor with its entries `steps` places further along an axis, and zeros where they left.
    #[track_caller]
    fn shifted(&self, axis: i64, steps: i64) -> Self {
        let shape = self.shape();
        let Ok(at) = shape.axis(axis) else { return refusing(self, axis) };
        let (gone, mut paddings) = (shape[at].min(steps.unsigned_abs() as usize), vec![[0; 2]; shape.len()]);
        paddings[at][usize::from(steps < 0)] = gone;
        if gone == 0 { self.clone() } else { self.narrow(axis, paddings[at][1], shape[at] - gone).pad(paddings) }
    }

    /// The `i32` positions that put the elements along an axis in ascending order.
    #[track_caller]
    fn argsort(&self, axis: i64) -> Self {
        self.sort(axis).1
    }

    /// Some tensors joined along an axis that they have.
    #[track_caller]
    fn concat(parts: impl Input<Self>, axis: i64) -> Self {
        Concat { axis }.call(parts)
    }

    /// Some tensors of one shape along a new axis.
    #[track_caller]
    fn stack(parts: impl Input<Self>, axis: i64) -> Self {
        Stack { axis }.call(parts)
    }
}

impl<V: Operand> OperandExt for V {}

#[track_caller]
fn reordered<V: Operand>(x: &V, axes: [i64; 2], change: fn(&mut Vec<usize>, usize, usize)) -> V {
    let shape = x.shape();
    match axes.map(|axis| shape.axis(axis).map_err(|_| axis)) {
        [Err(axis), _] | [_, Err(axis)] => refusing(x, axis),
        [Ok(first), Ok(second)] if first == second => x.clone(),
        [Ok(first), Ok(second)] => {
            let mut order = (0..shape.len()).collect();
            change(&mut order, first, second);
            x.transpose(order)
        }
    }
}

/// The failed result of asking `x` for an axis that it lacks.
#[track_caller]
fn refusing<V: Operand>(x: &V, axis: i64) -> V {
    x.transpose(vec![axis; x.rank().max(1)])
}

/// In `ndarray` a negative step starts from the end of its range, so the ranges are taken first and then the steps.
fn slicings(entries: &[SliceInfoElem]) -> [StridedSlice; 2] {
    let whole = |strides: Vec<i64>| StridedSlice::new(vec![0i64; strides.len()], vec![0i64; strides.len()], strides);
    let (mut ranges, mut steps) = (whole(vec![1; entries.len()]), Vec::new());
    for (at, entry) in entries.iter().enumerate() {
        let bit = 1usize.unbounded_shl(at as u32);
        match *entry {
            SliceInfoElem::Slice { start, end, step } => {
                (ranges.begin[at], ranges.end[at]) = (start as i64, end.map_or(i64::MAX, |end| end as i64));
                steps.push(step as i64);
            }
            SliceInfoElem::Index(position) => {
                (ranges.begin[at], ranges.shrink_axis_mask) = (position as i64, ranges.shrink_axis_mask | bit);
            }
            SliceInfoElem::NewAxis => {
                ranges.new_axis_mask |= bit;
                steps.push(1);
            }
        }
    }
    [ranges, StridedSlice { begin_mask: usize::MAX, end_mask: usize::MAX, ..whole(steps) }]
}
