//! The sliding patches of images, as columns.

use std::ops::Range;

use super::spans::for_planes;
use super::window::{Sliding, Window, ending_in, plane_of, require_images, require_result_shape};
use crate::prelude::*;

/// The windows down and across a plane.
struct Patches([Sliding; 2]);

impl Patches {
    fn shape(&self, images: &[usize]) -> Shape {
        let [down, across] = self.0;
        let taps = down.window.kernel * across.window.kernel;
        [images[0], images[1], taps, down.count.saturating_mul(across.count)].into()
    }

    /// Pairs each stretch of a plane's columns with the first cell that it reads. Its cells are a stride apart.
    fn for_stretches(&self, mut body: impl FnMut(Range<usize>, usize)) {
        let [down, across] = self.0;
        for tap_row in 0..down.window.kernel {
            let (lines, first_row) = down.reading(tap_row);
            for tap_column in 0..across.window.kernel {
                let ((places, column), tap) = (across.reading(tap_column), tap_row * across.window.kernel + tap_column);
                for (step, line) in lines.clone().enumerate().filter(|_| !places.is_empty()) {
                    let start = (tap * down.count + line) * across.count;
                    let row = first_row + step * down.window.stride;
                    body(start + places.start..start + places.end, row * across.size + column);
                }
            }
        }
    }
}

/// Copies the sliding patches of `x [N, C, H, W]`, of any dtype, into `[N, C, KH * KW, OH * OW]`.
#[primitive(inputs(x), linear(x), batch(fold(x)), methods(im2col(ksizes, strides)))]
pub struct Im2Col {
    /// The height and width of a patch.
    pub ksizes: [usize; 2],
    /// The distance between patches, down and across.
    #[default([1, 1])]
    pub strides: [usize; 2],
    /// The distance between the cells of a patch.
    #[default([1, 1])]
    pub dilations: [usize; 2],
    /// The rows of zeros above and below the image, and the columns of zeros on each side.
    #[default([0, 0])]
    pub pads: [usize; 2],
}

impl Im2Col {
    fn patches(&self, plane: [usize; 2]) -> Result<Patches> {
        let slide = |axis: usize| {
            let window =
                Window { kernel: self.ksizes[axis], stride: self.strides[axis], dilation: self.dilations[axis] };
            window.slide(plane[axis], WindowPadding::Pad, [self.pads[axis]; 2])
        };
        Ok(Patches([slide(0)?, slide(1)?]))
    }
}

#[forward]
impl Im2Col {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        require_images("x", x.shape(), 2)?;
        Ok(x.with_shape(self.patches(plane_of(x.shape()))?.shape(x.shape())))
    }

    fn kernel<T: Element>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        let (patches, stride) = (self.patches(plane_of(x.shape()))?, self.strides[1]);
        let [cells, entries] = [x.shape(), y.shape()].map(|shape| shape[2] * shape[3]);
        for_planes(&mut y, entries, cells, &|first, planes| {
            for (plane, y) in (first..).zip(planes.chunks_exact_mut(entries)) {
                if self.pads != [0, 0] {
                    y.fill(T::ZERO);
                }
                let x = &x[plane * cells..][..cells];
                patches.for_stretches(|stretch, cell| match stride {
                    1 => y[stretch.clone()].copy_from_slice(&x[cell..][..stretch.len()]),
                    _ => y[stretch].iter_mut().enumerate().for_each(|(step, y)| *y = x[cell + step * stride]),
                });
            }
        });
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let primitive = Self { ksizes: [2, 2], strides: [2, 1], dilations: [1, 2], pads: [1, 0] };
        vec![Sample::new(primitive, Sample::floats([1, 1, 3, 4]))]
    }
}

#[bprop("Im2Col")]
fn im2col(primitive: Im2Col, x: Node, dout: Node) -> Grads {
    let Im2Col { ksizes: kernel_size, strides: stride, dilations: dilation, pads: padding } = primitive;
    Grads { x: Col2Im { kernel_size, dilation, padding, stride, output_size: plane_of(&x.shape()) }.call(dout) }
}

/// The adjoint of [`Im2Col`]: adds each entry of `x [N, C, KH * KW, OH * OW]` to the cell that it would be copied from.
/// Entries in the padding are dropped, and cells that no patch covers are 0.
#[primitive(inputs(x), linear(x), batch(fold(x)), methods(col2im(kernel_size, stride, output_size)))]
pub struct Col2Im {
    /// The height and width of a patch.
    pub kernel_size: [usize; 2],
    /// The distance between the cells of a patch.
    #[default([1, 1])]
    pub dilation: [usize; 2],
    /// The rows of padding above and below the image, and the columns on each side.
    #[default([0, 0])]
    pub padding: [usize; 2],
    /// The distance between patches, down and across.
    #[default([1, 1])]
    pub stride: [usize; 2],
    /// The height and width of the result.
    pub output_size: [usize; 2],
}

impl Col2Im {
    fn adjoint(&self) -> Im2Col {
        Im2Col { ksizes: self.kernel_size, strides: self.stride, dilations: self.dilation, pads: self.padding }
    }
}

#[forward]
impl Col2Im {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        require_images("x", x.shape(), 2)?;
        require_result_shape(x.shape(), &self.adjoint().patches(self.output_size)?.shape(x.shape()))?;
        Ok(x.with_shape(ending_in(x.shape(), &self.output_size)))
    }

    fn kernel<T: Number>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        let (patches, stride) = (self.adjoint().patches(self.output_size)?, self.stride[1]);
        let [entries, cells] = [x.shape(), y.shape()].map(|shape| shape[2] * shape[3]);
        let add = |sum: &mut T, term: T| *sum = sum.plus(term);
        for_planes(&mut y, cells, entries, &|first, planes| {
            planes.fill(T::ZERO);
            for (y, x) in planes.chunks_exact_mut(cells).zip(x[first * entries..].chunks_exact(entries)) {
                patches.for_stretches(|stretch, cell| match stride {
                    1 => y[cell..].iter_mut().zip(&x[stretch]).for_each(|(y, &x)| add(y, x)),
                    _ => x[stretch].iter().enumerate().for_each(|(step, &x)| add(&mut y[cell + step * stride], x)),
                });
            }
        });
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { padding: [0, 1], ..Self::new([2, 2], [2, 2]) }, Sample::floats([1, 1, 4, 3]))]
    }
}

#[bprop("Col2Im")]
fn col2im(primitive: Col2Im, dout: Node) -> Grads {
    Grads { x: primitive.adjoint().call(dout) }
}
