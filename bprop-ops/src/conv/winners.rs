//! Maxima of windows that say where they lie, and putting values back there.

use std::hint::select_unpredictable;

use bprop::kernel::parallel;

use super::adaptive::{infer_pooled, spans};
use super::maxima::{Windows, beats};
use super::spans::planes_a_piece;
use super::window::{Sliding, Window, ending_in, require_images, spatial_rank, three_axes};
use crate::checks::{extents, require_same_floats, require_shape, require_shaped};
use crate::compute::scratch::filled;
use crate::index::rows::require_possible;
use crate::prelude::*;
use crate::ranges::counting;

/// `x` with its last `axes` axes as one.
fn planes(x: Node, axes: usize) -> Node {
    let shape = x.shape();
    let (leading, cells) = shape.split_at(shape.len() - axes);
    x.reshape([leading, &[cells.iter().product()]].concat())
}

/// Adds each entry of `dy` to the cell of `x` that won its window.
fn to_winners(x: Node, axes: usize, winners: Node, dy: Node) -> Node {
    let scatter = GatherDGrad { shape: planes(x, axes).shape().to_vec(), dim: -1 };
    scatter.call::<Node>((planes(dy, axes), planes(winners, axes))).reshape(x.shape())
}

fn require_real_cells(axis: Sliding) -> Result<Sliding> {
    let Window { kernel, stride, dilation } = axis.window;
    let has_cell = |place: usize| {
        let tap = axis.before.saturating_sub(place * stride).div_ceil(dilation);
        tap < kernel && place * stride + tap * dilation < axis.before + axis.size
    };
    ensure!((0..axis.count).all(has_cell), Value, "a window holds no cell of the input");
    Ok(axis)
}

/// Finds the first maximum in each window of the volumes of `x`, tap by tap. Each channel may add a `filter`. A winner
/// is the cell, or with `names_taps` the tap, in row-major order.
#[inline(never)]
fn search<T: Real>(axes: &[Sliding; 3], x: &[T], filter: &[T], names_taps: bool, best: &mut [T], winners: &mut [i64]) {
    let product = |of: fn(&Sliding) -> usize| axes.iter().map(of).product::<usize>();
    let (cells, count, taps) =
        (product(|axis| axis.size), product(|axis| axis.count), product(|axis| axis.window.kernel));
    let ([depth, height, width], each) = (axes, planes_a_piece(count.saturating_mul(taps)));
    winners.fill(-1);
    parallel(
        best.chunks_mut(each * count).zip(winners.chunks_mut(each * count)).enumerate(),
        |(piece, (best, winners))| {
            for (volume, (best, winners)) in (piece * each..).zip(best.chunks_mut(count).zip(winners.chunks_mut(count)))
            {
                for tap in 0..taps {
                    let (row_tap, added) =
                        (tap / width.window.kernel, filter.get((volume * taps + tap) % filter.len().max(1)));
                    let ((layers, layer), (rows, row)) =
                        (depth.reading(row_tap / height.window.kernel), height.reading(row_tap % height.window.kernel));
                    let ((columns, column), added) =
                        (width.reading(tap % width.window.kernel), added.copied().unwrap_or(-T::ZERO));
                    for (k, layer) in layers.zip((layer..).step_by(depth.window.stride)) {
                        for (i, row) in rows.clone().zip((row..).step_by(height.window.stride)) {
                            let (line, mut cell) = (
                                (k * height.count + i) * width.count,
                                (layer * height.size + row) * width.size + column,
                            );
                            for at in line + columns.start..line + columns.end {
                                let value = x[volume * cells + cell] + added;
                                let (wins, name) =
                                    (beats(value, best[at]) | (winners[at] < 0), if names_taps { tap } else { cell });
                                (best[at], winners[at]) =
                                    select_unpredictable(wins, (value, name as i64), (best[at], winners[at]));
                                cell += width.window.stride;
                            }
                        }
                    }
                }
            }
        },
    );
}

/// The maximum of each window of `x [N, C, ...]` over 1, 2 or 3 axes, and its row-major `i64` position in those axes.
///
/// The first maximum wins, and gets the whole gradient of its window. Padding never wins, and a NaN beats every number.
#[primitive(inputs(x), outputs(y, argmax), batch(fold(x)))]
pub struct MaxPoolWithIndices {
    /// The taps of a window.
    pub kernel_size: PerAxis,
    /// The distance between windows, if it is not `kernel_size`.
    #[default(None)]
    pub strides: Option<PerAxis>,
    /// The padding on both sides, at most half of the kernel.
    #[default(PerAxis::All(0))]
    pub pads: PerAxis,
    /// The distance between taps.
    #[default(PerAxis::All(1))]
    pub dilation: PerAxis,
    /// Whether a last window that overhangs the padded input is kept, if it starts at or before the last real cell.
    #[default(false)]
    pub ceil_mode: bool,
}

impl MaxPoolWithIndices {
    fn axes(&self, x: &[usize]) -> Result<[Sliding; 3]> {
        let rank = spatial_rank(x)?;
        let of = |name, values: &PerAxis| values.of_three(name, rank, 0);
        let (kernels, strides) =
            (of("kernel_size", &self.kernel_size)?, of("strides", self.strides.as_ref().unwrap_or(&self.kernel_size))?);
        let (pads, dilations) = (of("pads", &self.pads)?, of("dilation", &self.dilation)?);
        three_axes(rank, |axis| {
            let [kernel, stride, pad, dilation] = [kernels, strides, pads, dilations].map(|all| all[3 - rank + axis]);
            ensure!(pad <= kernel / 2, Value, "the padding {pad} is above half of the kernel size {kernel}");
            // Rounding up is rounding down with all but a stride more room.
            let after = pad.saturating_add(if self.ceil_mode { stride.saturating_sub(1) } else { 0 });
            let mut sliding =
                Window { kernel, stride, dilation }.slide(x[2 + axis], WindowPadding::Pad, [pad, after])?;
            sliding.count -=
                usize::from(self.ceil_mode && sliding.count > 1 && (sliding.count - 1) * stride >= pad + sliding.size);
            require_real_cells(sliding)
        })
    }
}

#[forward]
impl MaxPoolWithIndices {
    fn infer(&self, x: &Abstract) -> Result<(Abstract, Abstract)> {
        let y = x.with_shape(ending_in(x.shape(), &self.axes(x.shape())?.map(|axis| axis.count)[5 - x.rank()..]));
        Ok((y.clone(), y.with_dtype(DType::I64)))
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>, mut argmax: Unfilled<i64>) -> Result<()> {
        match self.axes(x.shape())? {
            axes if axes.iter().any(|axis| axis.window.dilation > 1) => {
                search(&axes, &x, &[], false, &mut y, &mut argmax)
            }
            axes => Windows::new(axes.map(|axis| axis.spans())).maxima_and_winners(&mut y, &mut argmax, &x),
        }
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let sample =
            |dilation| Self { pads: PerAxis::Each(vec![1, 0]), dilation: PerAxis::All(dilation), ..Self::new(2) };
        [1, 2].sampled(|dilation| Sample::new(sample(dilation), Sample::floats([1, 1, 3, 4])))
    }
}

#[bprop("MaxPoolWithIndices")]
fn max_pool_with_indices(x: Node, out: (Node, Node), dout: (Node, Node)) -> Grads {
    Grads { x: to_winners(x, x.rank() - 2, out.1, dout.0) }
}

/// The maximum of each window of `AdaptiveAvgPool3D`, and its row-major `i64` position in the volume.
///
/// The first maximum wins, and gets the whole gradient of its window. A NaN beats every number.
#[primitive(inputs(x), outputs(y, indices), batch(fold(x)), methods(adaptive_max_pool3d(output_size)))]
pub struct AdaptiveMaxPool3D {
    /// The depth, height and width of the result.
    pub output_size: [usize; 3],
}

#[forward]
impl AdaptiveMaxPool3D {
    fn infer(&self, x: &Abstract) -> Result<(Abstract, Abstract)> {
        infer_pooled(x, self.output_size).map(|y| (y.clone(), y.with_dtype(DType::I64)))
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>, mut indices: Unfilled<i64>) {
        if !x.is_empty() {
            let along = |axis: usize| spans(x.shape()[x.shape().len() - 3 + axis], self.output_size[axis]);
            Windows::new([0, 1, 2].map(along)).maxima_and_winners(&mut y, &mut indices, &x);
        }
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { output_size: [2, 1, 2] }, Sample::floats([1, 3, 2, 3]))]
    }
}

#[bprop("AdaptiveMaxPool3D")]
fn adaptive_max_pool3d(x: Node, out: (Node, Node), dout: (Node, Node)) -> Grads {
    Grads { x: to_winners(x, 3, out.1, dout.0) }
}

/// Zeros, with each float of `x [N, C, H, W]` in its own plane at the row-major position that `argmax` holds for it.
///
/// Of entries at one position the last wins, and the others get a gradient of 0.
#[primitive(inputs(x, argmax), no_grad(argmax), linear(x), methods(max_unpool2d(output_shape)))]
pub struct MaxUnpool2D {
    /// The height and width of the result.
    pub output_shape: [usize; 2],
}

#[forward]
impl MaxUnpool2D {
    fn compose(&self, x: Node, argmax: Node) -> Result<Node> {
        require_same_floats(&[x])?;
        require_images("x", &x.shape(), 2)?;
        require_shaped("argmax", argmax, &x.shape())?;
        let shape = ending_in(&x.shape(), &self.output_shape);
        require_possible(&shape, 1)?;
        let (table, places) = (vec![shape[0], shape[1], shape[2] * shape[3]], planes(argmax, 2));
        let zeros = x.scalar_like(0.0).broadcast_to(&table[..]);
        Ok(zeros.scatter(places, planes(x, 2), -1).reshape(shape))
    }

    fn samples() -> Vec<Sample> {
        let argmax = Tensor::from_vec([1, 1, 2, 2], vec![5i64, 0, 3, 0]);
        vec![Sample::new(Self { output_shape: [2, 3] }, (Sample::floats([1, 1, 2, 2]), argmax))]
    }
}

#[bprop("MaxUnpool2D")]
fn max_unpool2d(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// Declares a primitive with the attributes of a grey-scale dilation.
macro_rules! dilation {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident;) => {
        $(#[$meta])*
        $visibility struct $name {
            /// The distance between windows, down and across.
            #[default([1, 1])]
            pub stride: [usize; 2],
            /// The distance between the taps of the filter, down and across.
            #[default([1, 1])]
            pub dilation: [usize; 2],
            /// `Valid` or `Same`.
            #[default(WindowPadding::Same)]
            pub pad_mode: WindowPadding,
        }
    };
}

dilation! {
    /// The maximum over each window of `x [N, C, H, W]` plus its channel's `filter [C, KH, KW]`. Padding never wins.
    ///
    /// The first maximum in row-major order passes the whole gradient to its cell of each.
    #[primitive(inputs(x, filter), methods(dilation2d()))]
    pub struct Dilation2D;
}

#[forward]
impl Dilation2D {
    fn compose(&self, x: Node, filter: Node) -> Result<Node> {
        let winners = Dilation2DWinners { stride: self.stride, dilation: self.dilation, pad_mode: self.pad_mode };
        let (taps, [_, height, width]) =
            (winners.call::<Node>((x, filter)), winners.axes(&x.meta()?, &filter.meta()?)?);
        let place = |axis: Sliding, tap: Node, window: Node| {
            window * axis.window.stride as f64 + tap * axis.window.dilation as f64 - axis.before as f64
        };
        let (shape, across) = (taps.meta()?.shape().clone(), width.window.kernel as i64);
        let rows = place(height, taps.floor_div(across), counting(height.count).expand_dims(1));
        let cells = rows * width.size as f64 + place(width, taps.floor_mod(across), counting(width.count));
        let pick = |table: Node, places: Node| planes(table, 2).gather_elements(planes(places, 2), -1).reshape(&shape);
        Ok(pick(x, cells) + pick(filter.broadcast_to(filter.shape().inserting(0, shape[0])), taps))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(
            Self { stride: [1, 2], ..Self::default() },
            (Sample::floats([1, 2, 2, 3]), Sample::floats([2, 2, 2])),
        )]
    }
}

#[bprop("Dilation2D")]
fn dilation2d(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

dilation! {
    /// For each window of `Dilation2D`, the row-major `i64` position in the filter of the tap that wins.
    #[primitive(inputs(x, filter), no_grad(x, filter), batch(fold(x)), methods())]
    struct Dilation2DWinners;
}

impl Dilation2DWinners {
    fn axes(&self, x: &Abstract, filter: &Abstract) -> Result<[Sliding; 3]> {
        let ([_, channels, height, width], [_, down, across]) =
            (extents("x", x.shape())?, extents("filter", filter.shape())?);
        require_shape("filter", filter, &[channels, down, across])?;
        ensure!(self.pad_mode != WindowPadding::Pad, Value, "pad_mode must be \"valid\" or \"same\", not \"pad\"");
        three_axes(2, |axis| {
            let window =
                Window { kernel: [down, across][axis], stride: self.stride[axis], dilation: self.dilation[axis] };
            require_real_cells(window.slide([height, width][axis], self.pad_mode, [0; 2])?)
        })
    }
}

#[forward]
impl Dilation2DWinners {
    fn infer(&self, x: &Abstract, filter: &Abstract) -> Result<Abstract> {
        let [_, height, width] = self.axes(x, filter)?;
        Ok(Abstract::new(DType::I64, ending_in(x.shape(), &[height.count, width.count])))
    }

    fn kernel<T: Real>(&self, x: In<T>, filter: In<T>, mut y: Unfilled<i64>) -> Result<()> {
        let [of_x, of_filter] = [&x, &filter].map(|input| Abstract::new(T::DTYPE, input.shape()));
        search(&self.axes(&of_x, &of_filter)?, &x, &filter, true, &mut filled(T::ZERO, y.len())?, &mut y);
        Ok(())
    }
}
