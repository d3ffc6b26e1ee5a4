//! Blocks of consecutive positions, at constant offsets or at one that a tensor holds.

use super::route::{Route, Span};
use crate::batching::Larger;
use crate::index::gather::without_wrapping;
use crate::prelude::*;

/// A block of `x`, without a copy. It must lie inside `x`.
#[primitive(inputs(x), linear(x))]
pub struct Slice {
    /// The first position on each axis, 0 or more.
    pub begin: Vec<i64>,
    /// The extent on each axis. -1 runs to the end.
    pub size: Vec<i64>,
}

impl Slice {
    /// The number of positions that are left out before and after the block, on each axis.
    fn margins(&self, shape: &Shape) -> Result<Vec<[usize; 2]>> {
        let Self { begin, size } = self;
        let is_complete = begin.len() == shape.len() && size.len() == shape.len();
        ensure!(is_complete, Value, "`begin` {begin:?} and `size` {size:?} need an entry for each axis of {shape:?}");
        let margin = |axis: usize| {
            let before = usize::try_from(begin[axis]).ok()?;
            let rest = shape[axis].checked_sub(before)?;
            Some([before, if size[axis] == -1 { 0 } else { rest.checked_sub(size[axis].try_into().ok()?)? }])
        };
        let margins: Option<_> = (0..shape.len()).map(margin).collect();
        margins.ok_or_else(|| error!(Value, "the block of size {size:?} at {begin:?} is not inside shape {shape:?}"))
    }
}

#[forward]
impl Slice {
    fn view(&self, x: View) -> Result<View> {
        let mut margins = self.margins(x.shape())?.into_iter().enumerate();
        margins.try_fold(x, |x, (axis, [before, after])| x.slice(axis, before, x.shape()[axis] - before - after, 1))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { begin: vec![1, 1], size: vec![-1, 2] }, Sample::floats([3, 4]))]
    }
}

#[bprop("Slice", complex)]
fn slice(primitive: Slice, x: Node, dout: Node) -> Result<Grads> {
    Ok(Grads { x: dout.pad(primitive.margins(&x.shape())?) })
}

/// `size` consecutive slices of `x` along an axis, from the position that `offset`, an integer of rank 0, holds.
///
/// The offset is data, so one compiled function serves every offset. A window that leaves the axis is refused.
#[primitive(inputs(x, offset), no_grad(offset), linear(x), batch(stack(x), axes(axis), with = own_windows))]
pub struct DynamicSlice {
    /// The axis, which may be negative.
    pub axis: i64,
    /// The extent of the result on that axis.
    pub size: usize,
}

/// `x` with another extent on the axis along which a window slides.
fn resized(x: &Abstract, offset: &Abstract, axis: i64, extent: usize) -> Result<Abstract> {
    ensure!(offset.rank() == 0, Value, "`offset` must have rank 0, not shape {:?}", offset.shape());
    Ok(x.with_shape(x.shape().with(x.shape().axis(axis)?, extent)))
}

/// For each axis, the span from a tensor of shape `whole` to its window.
fn window_spans(whole: &Shape, window: &Shape, axis: i64, offset: i64) -> Result<impl Fn(usize) -> Span> {
    let axis = whole.axis(axis)?;
    let (size, last) = (window[axis], whole[axis] as i64 - window[axis] as i64);
    ensure!((0..=last).contains(&offset), Value, "{size} positions from {offset} leave axis {axis} of shape {whole:?}");
    Ok(move |at| Span::consecutive(window[at], if at == axis { offset as usize } else { 0 }, 0))
}

#[forward]
impl DynamicSlice {
    fn infer(&self, x: &Abstract, offset: &Abstract) -> Result<Abstract> {
        let window = resized(x, offset, self.axis, self.size)?;
        let fits = self.size <= x.shape()[x.shape().axis(self.axis)?];
        ensure!(fits, Value, "`size` {} exceeds axis {} of shape {:?}", self.size, self.axis, x.shape());
        Ok(window)
    }

    fn kernel<T: Element>(&self, x: In<T>, offset: Indices, mut y: Unfilled<T>) -> Result<()> {
        let span = window_spans(x.shape(), y.shape(), self.axis, offset[0])?;
        Route::between(x.shape(), y.shape(), |axis| vec![span(axis)]).copy(&x, &mut y);
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { axis: 1, size: 2 }, (Sample::floats([2, 4]), Tensor::scalar(1i64)))]
    }
}

/// The positions in each example's window along an axis of this `extent`, unless they share one.
fn window_positions(offset: &Batched, size: usize, extent: usize) -> Option<Tensor> {
    let steps = Tensor::from((0..size as i64).collect::<Vec<_>>());
    offset.shared().is_none().then(|| without_wrapping(offset.aligned(1).cast(DType::I64) + steps, extent))
}

fn own_windows(&DynamicSlice { axis, size }: &DynamicSlice, inputs: &[Batched]) -> Larger {
    let shape = inputs[0].shape();
    Gather::new(axis).batched(&inputs[0], &window_positions(&inputs[1], size, shape[shape.axis(axis).ok()?])?, None)
}

#[bprop("DynamicSlice", complex)]
fn dynamic_slice(x: Node, offset: Node, axis: i64, dout: Node) -> Result<Grads> {
    Ok(Grads { x: DynamicSliceGrad { axis, extent: x.shape()[x.shape().axis(axis)?] }.call((dout, offset)) })
}

/// The gradient of `DynamicSlice`: zeros, with `dy` in the window that starts at `offset`.
#[primitive(
    inputs(dy, offset),
    no_grad(offset),
    linear(dy),
    adds_to_output,
    batch(stack(dy), axes(axis), with = into_own_windows),
    methods()
)]
pub struct DynamicSliceGrad {
    /// The axis, which may be negative.
    pub axis: i64,
    /// The extent of the result on that axis.
    pub extent: usize,
}

#[forward]
impl DynamicSliceGrad {
    fn infer(&self, dy: &Abstract, offset: &Abstract) -> Result<Abstract> {
        resized(dy, offset, self.axis, self.extent)
    }

    fn kernel<T: Element>(&self, dy: In<T>, offset: Indices, mut y: Out<T>) -> Result<()> {
        let span = window_spans(y.shape(), dy.shape(), self.axis, offset[0])?;
        Route::between(dy.shape(), y.shape(), |axis| vec![span(axis).reversed()]).spread(&dy, &mut y);
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { axis: 0, extent: 5 }, (Sample::floats([2, 2]), Tensor::scalar(3i32)))]
    }
}

fn into_own_windows(&DynamicSliceGrad { axis, extent }: &DynamicSliceGrad, inputs: &[Batched]) -> Larger {
    let (window, at) = (inputs[0].shape(), inputs[0].shape().axis(axis).ok()?);
    let positions = window_positions(&inputs[1], window[at], extent)?;
    GatherGrad::new(window.with(at, extent).to_vec(), axis).batched(&inputs[0], &positions, None)
}

#[bprop("DynamicSliceGrad", complex)]
fn dynamic_slice_grad(dy: Node, offset: Node, axis: i64, dout: Node) -> Result<Grads> {
    Ok(Grads { dy: dout.dynamic_slice(offset, axis, dy.shape()[dy.shape().axis(axis)?]) })
}
