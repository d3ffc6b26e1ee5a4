//! Resizing images.

use super::spans::{Spans, for_planes};
use super::stencil::Direction::{self, Adjoint, Forward};
use super::stencil::{self, Stencil};
use super::window::{ending_in, plane_of, require_images};
use crate::compute::scratch::{OrFail, collected};
use crate::prelude::*;

/// Gives each primitive its `scaling`.
macro_rules! scales {
    ($($name:ident),*) => {$(
        impl $name {
            fn scaling(&self) -> Scaling {
                Scaling { align_corners: self.align_corners, half_pixel_centers: self.half_pixel_centers }
            }
        }
    )*};
}
scales!(ResizeNearestNeighbor, ResizeNearestNeighborGrad, ResizeBilinearV2, ResizeBilinearGrad);

/// How `count` outputs are laid over `size` cells.
#[derive(Clone, Copy)]
pub(super) struct Scaling {
    pub(super) align_corners: bool,
    pub(super) half_pixel_centers: bool,
}

impl Scaling {
    fn infer(self, x: &Abstract, size: [usize; 2]) -> Result<Abstract> {
        require_images("x", x.shape(), 2)?;
        let is_one = !(self.align_corners && self.half_pixel_centers);
        ensure!(is_one, Value, "align_corners and half_pixel_centers cannot both be set");
        let from = plane_of(x.shape());
        ensure!(!from.contains(&0) && !size.contains(&0), Value, "cannot resize between sizes {from:?} and {size:?}");
        Ok(x.with_shape(ending_in(x.shape(), &size)))
    }

    /// Where an output lies among the cells, as an exact fraction with an even denominator.
    fn position(self, size: usize, count: usize, output: usize) -> (u128, u128) {
        let [size, count, output] = [size, count, output].map(|value| value as u128);
        match self {
            Self { align_corners: true, .. } => (2 * output * (size - 1), 2 * (count - 1).max(1)),
            Self { half_pixel_centers: true, .. } => (((2 * output + 1) * size).saturating_sub(count), 2 * count),
            _ => (2 * output * size, 2 * count),
        }
    }

    fn nearest(self, size: usize, count: usize) -> Spans {
        Spans::new(size, count, |output| {
            let (numerator, denominator) = self.position(size, count, output);
            let rounding = if self.align_corners || self.half_pixel_centers { denominator / 2 } else { 0 };
            let cell = ((numerator + rounding) / denominator) as usize;
            cell..cell + 1
        })
    }

    /// The same, as a number that stays inside the cells.
    pub(super) fn place(self, size: usize, count: usize, output: usize) -> f64 {
        let (numerator, denominator) = self.position(size, count, output);
        (numerator as f64 / denominator as f64).min((size - 1) as f64)
    }

    pub(super) fn blending<T: Real>(self, direction: Direction, size: usize, count: usize) -> Stencil<T> {
        blending_at(direction, size, (0..count).map(|output| self.place(size, count, output)))
    }

    fn interpolate<T: Real>(self, direction: Direction, sizes: [usize; 2], counts: [usize; 2], x: &[T], y: &mut [T]) {
        let along = |axis: usize| self.blending(direction, sizes[axis], counts[axis]);
        stencil::apply(y, x, || [Stencil::flat(), along(0), along(1)]);
    }
}

/// Linear interpolation at some places among `size` cells.
pub(super) fn blending_at<T: Real>(direction: Direction, size: usize, places: impl Iterator<Item = f64>) -> Stencil<T> {
    let places = collected(places).or_fail();
    let spans = Spans::new(size, places.len(), |output| places[output] as usize..places[output].ceil() as usize + 1);
    Stencil::new(direction, spans, &|output, _, cell| 1.0 - (places[output] - cell as f64).abs())
}

/// Resizes `x [N, C, H, W]`, of any dtype, by copying cells. Row `i` of `OH` is row `floor(i H / OH)`, and columns
/// likewise.
#[primitive(inputs(x), linear(x), batch(fold(x)), methods(resize_nearest(size)))]
pub struct ResizeNearestNeighbor {
    /// The height and width of the result.
    pub size: [usize; 2],
    /// Whether the row is `i (H - 1) / (OH - 1)` instead, rounded with halves going up.
    #[default(false)]
    pub align_corners: bool,
    /// Whether the row is `floor((i + 1/2) H / OH)` instead. It excludes `align_corners`.
    #[default(false)]
    pub half_pixel_centers: bool,
}

#[forward]
impl ResizeNearestNeighbor {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        self.scaling().infer(x, self.size)
    }

    fn kernel<T: Element>(&self, x: In<T>, mut y: Unfilled<T>) {
        if y.is_empty() {
            return;
        }
        let ([height, width], [lines, length]) = (plane_of(x.shape()), self.size);
        let (rows, columns) =
            (self.scaling().nearest(height, lines).cells, self.scaling().nearest(width, length).cells);
        for_planes(&mut y, lines * length, 0, &|first, planes| {
            for (plane, y) in (first..).zip(planes.chunks_exact_mut(lines * length)) {
                for (line, row) in rows.iter().enumerate() {
                    if line > 0 && rows[line - 1] == *row {
                        y.copy_within((line - 1) * length..line * length, line * length);
                    } else {
                        let x = &x[(plane * height + row.start) * width..][..width];
                        y[line * length..].iter_mut().zip(&columns).for_each(|(y, column)| *y = x[column.start]);
                    }
                }
            }
        });
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { half_pixel_centers: true, ..Self::new([3, 2]) }, Sample::floats([1, 2, 2, 3]))]
    }
}

#[bprop("ResizeNearestNeighbor")]
fn resize_nearest_neighbor(x: Node, align_corners: bool, half_pixel_centers: bool, dout: Node) -> Grads {
    let input_size = plane_of(&x.shape());
    Grads { x: ResizeNearestNeighborGrad { input_size, align_corners, half_pixel_centers }.call(dout) }
}

/// The gradient of [`ResizeNearestNeighbor`]: adds each entry of `dy` to the cell that it was copied from.
#[primitive(inputs(dy), outputs(dx), linear(dy), batch(fold(dy)), methods())]
pub struct ResizeNearestNeighborGrad {
    /// The height and width before resizing.
    pub input_size: [usize; 2],
    /// As in the resizing.
    #[default(false)]
    pub align_corners: bool,
    /// As in the resizing.
    #[default(false)]
    pub half_pixel_centers: bool,
}

#[forward]
impl ResizeNearestNeighborGrad {
    fn infer(&self, dy: &Abstract) -> Result<Abstract> {
        self.scaling().infer(dy, self.input_size)
    }

    fn kernel<T: Real>(&self, dy: In<T>, mut dx: Unfilled<T>) {
        let spans = |axis: usize| self.scaling().nearest(self.input_size[axis], dy.shape()[2 + axis]);
        let along = |axis| Stencil::new(Adjoint, spans(axis), &|_, _, _| 1.0);
        stencil::apply(&mut dx, &dy, || [Stencil::flat(), along(0), along(1)]);
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { align_corners: true, ..Self::new([2, 3]) }, Sample::floats([1, 2, 3, 2]))]
    }
}

#[bprop("ResizeNearestNeighborGrad")]
fn resize_nearest_neighbor_grad(dy: Node, align_corners: bool, half_pixel_centers: bool, dout: Node) -> Grads {
    Grads { dy: ResizeNearestNeighbor { size: plane_of(&dy.shape()), align_corners, half_pixel_centers }.call(dout) }
}

/// Resizes `x [N, C, H, W]` by linear interpolation along both axes, without antialiasing. Row `i` of `OH` lies at
/// `i H / OH`, clamped to the image, and columns likewise.
#[primitive(inputs(x), linear(x), batch(fold(x)), methods(resize_bilinear(size)))]
pub struct ResizeBilinearV2 {
    /// Whether the row lies at `i (H - 1) / (OH - 1)` instead.
    #[default(false)]
    pub align_corners: bool,
    /// Whether the row lies at `(i + 1/2) H / OH - 1/2` instead. It excludes `align_corners`.
    #[default(false)]
    pub half_pixel_centers: bool,
    /// The height and width of the result.
    pub size: [usize; 2],
}

#[forward]
impl ResizeBilinearV2 {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        self.scaling().infer(x, self.size)
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>) {
        self.scaling().interpolate(Forward, plane_of(x.shape()), self.size, &x, &mut y);
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { half_pixel_centers: true, ..Self::new([3, 2]) }, Sample::floats([1, 2, 2, 3]))]
    }
}

#[bprop("ResizeBilinearV2")]
fn resize_bilinear_v2(x: Node, align_corners: bool, half_pixel_centers: bool, dout: Node) -> Grads {
    Grads { x: ResizeBilinearGrad { align_corners, half_pixel_centers, input_size: plane_of(&x.shape()) }.call(dout) }
}

/// The gradient of [`ResizeBilinearV2`]: spreads each entry of `dy` over the cells that it blends.
#[primitive(inputs(dy), outputs(dx), linear(dy), batch(fold(dy)), methods())]
pub struct ResizeBilinearGrad {
    /// As in the resizing.
    #[default(false)]
    pub align_corners: bool,
    /// As in the resizing.
    #[default(false)]
    pub half_pixel_centers: bool,
    /// The height and width before resizing.
    pub input_size: [usize; 2],
}

#[forward]
impl ResizeBilinearGrad {
    fn infer(&self, dy: &Abstract) -> Result<Abstract> {
        self.scaling().infer(dy, self.input_size)
    }

    fn kernel<T: Real>(&self, dy: In<T>, mut dx: Unfilled<T>) {
        self.scaling().interpolate(Adjoint, self.input_size, plane_of(dy.shape()), &dy, &mut dx);
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::new([2, 3]), Sample::floats([1, 2, 3, 2]))]
    }
}

#[bprop("ResizeBilinearGrad")]
fn resize_bilinear_grad(dy: Node, align_corners: bool, half_pixel_centers: bool, dout: Node) -> Grads {
    Grads { dy: ResizeBilinearV2 { align_corners, half_pixel_centers, size: plane_of(&dy.shape()) }.call(dout) }
}
