//! One rank's share of a bilinear resize whose width is split across ranks.

use super::resize::{Scaling, blending_at};
use super::stencil::Direction::{self, Adjoint, Forward};
use super::stencil::{self, Stencil};
use super::window::{ending_in, plane_of, require_images};
use crate::prelude::*;

/// Some columns of what [`ResizeBilinearV2`] makes of a whole image, from the columns `x [N, C, H, w]` of that image.
///
/// `x` must hold every column that they blend, so the inputs of neighbouring ranks overlap. Nothing is communicated.
#[primitive(inputs(x), linear(x), batch(fold(x)), methods())]
pub struct ParallelResizeBilinear {
    /// The height and width of the whole image, or its whole shape.
    pub ori_image_size: Vec<usize>,
    /// The height and width of this rank's result. The height is that of the whole result.
    pub split_size: [usize; 2],
    /// The column of the whole image at which `x` starts.
    pub src_start_w: usize,
    /// The column of the whole result at which this rank's result starts.
    pub dst_start_w: usize,
    /// As in `ResizeBilinearV2`.
    #[default(false)]
    pub align_corners: bool,
    /// The height and width of the whole result.
    pub size: [usize; 2],
}

impl ParallelResizeBilinear {
    fn scaling(&self) -> Scaling {
        Scaling { align_corners: self.align_corners, half_pixel_centers: false }
    }

    /// Where a column of this rank's result lies among those of the whole image.
    fn place(&self, column: usize) -> f64 {
        self.scaling().place(plane_of(&self.ori_image_size)[1], self.size[1], self.dst_start_w + column)
    }

    fn result_shape(&self, x: &[usize]) -> Result<Shape> {
        let Self { ori_image_size, split_size, src_start_w, dst_start_w, size, .. } = self;
        require_images("x", x, 2)?;
        let is_image = matches!(ori_image_size.len(), 2 | 4);
        ensure!(is_image, Value, "`ori_image_size` must have 2 or 4 extents, not {ori_image_size:?}");
        let (image, own) = (plane_of(ori_image_size), plane_of(x));
        // Places are computed exactly only for extents that a tensor can have.
        let is_possible = image.iter().chain(size).all(|extent| (1..1 << 48).contains(extent));
        ensure!(is_possible, Value, "cannot resize between sizes {image:?} and {size:?}");
        for (part, start, whole) in [(own, src_start_w, image), (*split_size, dst_start_w, *size)] {
            let fits = part[0] == whole[0] && part[1] > 0 && start.saturating_add(part[1]) <= whole[1];
            ensure!(fits, Value, "size {part:?} from column {start} is not a band of columns of size {whole:?}");
        }
        let (first, last) = (self.place(0) as usize, self.place(split_size[1] - 1).ceil() as usize);
        let (start, end) = (*src_start_w, src_start_w + own[1] - 1);
        ensure!(start <= first && last <= end, Value, "needs columns {first} to {last}, but `x` has {start} to {end}");
        Ok(ending_in(x, split_size))
    }

    fn interpolate<T: Real>(&self, direction: Direction, [height, width]: [usize; 2], from: &[T], to: &mut [T]) {
        stencil::apply(to, from, || {
            let places = (0..self.split_size[1]).map(|column| self.place(column) - self.src_start_w as f64);
            let rows = self.scaling().blending(direction, height, self.size[0]);
            [Stencil::flat(), rows, blending_at(direction, width, places)]
        });
    }
}

#[forward]
impl ParallelResizeBilinear {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        Ok(x.with_shape(self.result_shape(x.shape())?))
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>) {
        self.interpolate(Forward, plane_of(x.shape()), &x, &mut y);
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::new([2, 4], [3, 3], 1, 3, [3, 7]), Sample::floats([1, 2, 2, 3]))]
    }
}

#[bprop("ParallelResizeBilinear", native, fallback)]
fn parallel_resize_bilinear(primitive: ParallelResizeBilinear, x: Node, dout: Node) -> Grads {
    let ParallelResizeBilinear { ori_image_size, src_start_w, dst_start_w, align_corners, size, .. } = primitive;
    let input_size = plane_of(&x.shape());
    let adjoint =
        ParallelResizeBilinearGrad { ori_image_size, input_size, src_start_w, dst_start_w, align_corners, size };
    Grads { x: adjoint.call(dout) }
}

/// The gradient of [`ParallelResizeBilinear`]: spreads each entry of `dy` over the cells that it blends.
#[primitive(inputs(dy), outputs(dx), linear(dy), batch(fold(dy)), methods())]
pub struct ParallelResizeBilinearGrad {
    /// As in the resizing.
    pub ori_image_size: Vec<usize>,
    /// The height and width of this rank's input.
    pub input_size: [usize; 2],
    /// As in the resizing.
    pub src_start_w: usize,
    /// As in the resizing.
    pub dst_start_w: usize,
    /// As in the resizing.
    #[default(false)]
    pub align_corners: bool,
    /// As in the resizing.
    pub size: [usize; 2],
}

impl ParallelResizeBilinearGrad {
    fn transposed(&self, dy: &[usize]) -> ParallelResizeBilinear {
        let Self { ori_image_size, src_start_w, dst_start_w, align_corners, size, .. } = self.clone();
        ParallelResizeBilinear {
            ori_image_size,
            split_size: plane_of(dy),
            src_start_w,
            dst_start_w,
            align_corners,
            size,
        }
    }
}

#[forward]
impl ParallelResizeBilinearGrad {
    fn infer(&self, dy: &Abstract) -> Result<Abstract> {
        require_images("dy", dy.shape(), 2)?;
        let input = ending_in(dy.shape(), &self.input_size);
        self.transposed(dy.shape()).result_shape(&input).map(|_| dy.with_shape(input))
    }

    fn kernel<T: Real>(&self, dy: In<T>, mut dx: Unfilled<T>) {
        self.transposed(dy.shape()).interpolate(Adjoint, self.input_size, &dy, &mut dx);
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::new([2, 4], [2, 3], 0, 0, [3, 7]), Sample::floats([1, 2, 3, 2]))]
    }
}

#[bprop("ParallelResizeBilinearGrad")]
fn parallel_resize_bilinear_grad(primitive: ParallelResizeBilinearGrad, dy: Node, dout: Node) -> Grads {
    Grads { dy: primitive.transposed(&dy.shape()).call(dout) }
}
