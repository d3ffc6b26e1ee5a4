//! Pooling down, or up, to a given size.

use super::maxima::Windows;
use super::spans::{Spans, for_planes};
use super::stencil::Direction::{self, Adjoint, Forward};
use super::stencil::{self, Stencil};
use super::window::{ending_in, plane_of};
use crate::compute::pairwise::sum_slices;
use crate::prelude::*;

pub(super) fn infer_pooled<const N: usize>(x: &Abstract, size: [usize; N]) -> Result<Abstract> {
    let (ranks, shape) = ([N + 1, N + 2], x.shape());
    ensure!(ranks.contains(&x.rank()), Value, "the input must have rank {} or {}, not shape {shape:?}", N + 1, N + 2);
    let from = &shape[x.rank() - N..];
    ensure!(!from.contains(&0) && !size.contains(&0), Value, "cannot pool between sizes {from:?} and {size:?}");
    Ok(x.with_shape(ending_in(x.shape(), &size)))
}

pub(super) fn spans(size: usize, count: usize) -> Spans {
    let scaled = |place: usize| place as u128 * size as u128;
    Spans::new(size, count, |place| {
        (scaled(place) / count as u128) as usize..scaled(place + 1).div_ceil(count as u128) as usize
    })
}

fn average<T: Real>(direction: Direction, sizes: [usize; 2], counts: [usize; 2], x: &[T], y: &mut [T]) {
    let along =
        |axis: usize| Stencil::new(direction, spans(sizes[axis], counts[axis]), &|_, span, _| 1.0 / span as f64);
    stencil::apply(y, x, || [Stencil::flat(), along(0), along(1)]);
}

/// Averages the last two axes of `x`, whose rank is 3 or 4, to a given size.
///
/// Row `i` of `OH` covers the rows from `floor(i H / OH)` up to `ceil((i + 1) H / OH)`, and columns likewise.
#[primitive(inputs(x), linear(x), batch(fold(x)), methods(adaptive_avg_pool2d(output_size)))]
pub struct AdaptiveAvgPool2D {
    /// The height and width of the result.
    pub output_size: [usize; 2],
}

#[forward]
impl AdaptiveAvgPool2D {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        infer_pooled(x, self.output_size)
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>) {
        average(Forward, plane_of(x.shape()), self.output_size, &x, &mut y);
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { output_size: [3, 2] }, Sample::floats([2, 2, 3]))]
    }
}

#[bprop("AdaptiveAvgPool2D")]
fn adaptive_avg_pool2d(x: Node, dout: Node) -> Grads {
    Grads { x: AdaptiveAvgPool2DGrad { input_size: plane_of(&x.shape()) }.call(dout) }
}

/// The gradient of [`AdaptiveAvgPool2D`]: shares each entry of `dy` equally among the cells of its window.
#[primitive(inputs(dy), outputs(dx), linear(dy), batch(fold(dy)), methods())]
pub struct AdaptiveAvgPool2DGrad {
    /// The height and width of the pooling's input.
    pub input_size: [usize; 2],
}

#[forward]
impl AdaptiveAvgPool2DGrad {
    fn infer(&self, dy: &Abstract) -> Result<Abstract> {
        infer_pooled(dy, self.input_size)
    }

    fn kernel<T: Real>(&self, dy: In<T>, mut dx: Unfilled<T>) {
        average(Adjoint, self.input_size, plane_of(dy.shape()), &dy, &mut dx);
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { input_size: [2, 3] }, Sample::floats([2, 3, 2]))]
    }
}

#[bprop("AdaptiveAvgPool2DGrad")]
fn adaptive_avg_pool2d_grad(dy: Node, dout: Node) -> Grads {
    Grads { dy: dout.adaptive_avg_pool2d(plane_of(&dy.shape())) }
}

/// The maximum of each window of [`AdaptiveAvgPool2D`], and its position in the plane, `row * W + column`, as `i64`.
///
/// The first maximum in row-major order wins, and gets the whole gradient of its window. A NaN beats every number.
#[primitive(inputs(x), outputs(y, indices), batch(fold(x)), methods(adaptive_max_pool2d(output_size)))]
pub struct AdaptiveMaxPool2D {
    /// The height and width of the result.
    pub output_size: [usize; 2],
}

#[forward]
impl AdaptiveMaxPool2D {
    fn infer(&self, x: &Abstract) -> Result<(Abstract, Abstract)> {
        infer_pooled(x, self.output_size).map(|y| (y.clone(), y.with_dtype(DType::I64)))
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>, mut indices: Unfilled<i64>) {
        let along = |axis: usize| spans(plane_of(x.shape())[axis], self.output_size[axis]);
        if !x.is_empty() {
            Windows::new([Spans::flat(), along(0), along(1)]).maxima_and_winners(&mut y, &mut indices, &x);
        }
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { output_size: [2, 2] }, Sample::floats([2, 3, 3]))]
    }
}

#[bprop("AdaptiveMaxPool2D")]
fn adaptive_max_pool2d(x: Node, out: (Node, Node), dout: (Node, Node)) -> Grads {
    Grads { x: AdaptiveMaxPool2DGrad { input_size: plane_of(&x.shape()) }.call((dout.0, out.1)) }
}

/// The gradient of [`AdaptiveMaxPool2D`]: adds each entry of `dy` to the cell of its plane that `indices` names.
#[primitive(inputs(dy, indices), outputs(dx), no_grad(indices), linear(dy), batch(fold(dy, indices)), methods())]
pub struct AdaptiveMaxPool2DGrad {
    /// The height and width of the pooling's input.
    pub input_size: [usize; 2],
}

#[forward]
impl AdaptiveMaxPool2DGrad {
    fn infer(&self, dy: &Abstract, indices: &Abstract) -> Result<Abstract> {
        ensure!(dy.shape() == indices.shape(), Value, "`indices` must have the shape of {dy}, not be {indices}");
        infer_pooled(dy, self.input_size)
    }

    fn kernel<T: Real>(&self, dy: In<T>, indices: Indices, mut dx: Unfilled<T>) -> Result<()> {
        let [cells, count] = [self.input_size, plane_of(dy.shape())].map(|[height, width]| height * width);
        if let Some(index) = indices.iter().find(|&&index| index as u64 >= cells as u64) {
            return Err(error!(Value, "index {index} is outside a plane of {cells} cells"));
        }
        for_planes(&mut dx, cells, count, &|first, planes| {
            for (plane, dx) in (first..).zip(planes.chunks_exact_mut(cells)) {
                // A plane that was pooled up gets many entries in each cell.
                sum_slices(dx, plane * count..(plane + 1) * count, 256 * cells, |dx, entries| {
                    dx.fill(T::ZERO);
                    indices[entries.clone()].iter().zip(&dy[entries]).for_each(|(&cell, &dy)| dx[cell as usize] += dy);
                });
            }
        });
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let indices = Tensor::from_vec([2, 1, 2], vec![3i64, 3, 0, 2]);
        vec![Sample::new(Self { input_size: [2, 2] }, (Sample::floats([2, 1, 2]), indices))]
    }
}

#[bprop("AdaptiveMaxPool2DGrad")]
fn adaptive_max_pool2d_grad(indices: Node, dout: Node) -> Grads {
    let as_rows = |x: Node| x.reshape([-1, plane_of(&x.shape()).iter().product::<usize>() as i64]);
    Grads { dy: GatherD { dim: 1 }.call((as_rows(dout), as_rows(indices))).reshape(indices.shape()) }
}
