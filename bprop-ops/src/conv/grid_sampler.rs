//! Sampling images at the points of a grid.
//!
//! A sample is linear in each coordinate between kinks, so four derivatives by the points and their adjoints in the
//! images give every order.

use super::sampling::Sampling;
use super::window::{ending_in, plane_of, require_images, require_result_shape};
use crate::prelude::*;

/// Declares a primitive with the attributes of a sampling, and more.
macro_rules! sampler {
    ($(#[$meta:meta])* pub struct $name:ident { $($(#[$doc:meta])* pub $field:ident: $ty:ty,)* }) => {
        $(#[$meta])*
        pub struct $name {
            /// How a point between the centres of cells is read.
            #[default(GridInterpolation::Bilinear)]
            pub interpolation_mode: GridInterpolation,
            /// What lies outside the image.
            #[default(GridPadding::Zeros)]
            pub padding_mode: GridPadding,
            /// Whether -1 and 1 are the centres of the corner cells, and not their outer edges.
            #[default(false)]
            pub align_corners: bool,
            $($(#[$doc])* pub $field: $ty,)*
        }

        impl $name {
            fn sampling(&self, derivative: [bool; 2]) -> Sampling {
                let Self { interpolation_mode, padding_mode, align_corners, .. } = *self;
                Sampling { interpolation_mode, padding_mode, align_corners, derivative }
            }
        }
    };
}

impl Sampling {
    fn read(self, x: Node, grid: Node) -> Node {
        let Self { interpolation_mode, padding_mode, align_corners, derivative } = self;
        GridSampler2DSlope { interpolation_mode, padding_mode, align_corners, derivative }.call((x, grid))
    }

    fn image_gradient(self, x: Node, grid: Node, dy: Node) -> Node {
        let (Self { interpolation_mode, padding_mode, align_corners, derivative }, input_size) =
            (self, plane_of(&x.shape()));
        GridSampler2DGrad { interpolation_mode, padding_mode, align_corners, derivative, input_size }.call((dy, grid))
    }

    fn grid_gradient(self, x: Node, grid: Node, dy: Node) -> Node {
        if self.interpolation_mode == GridInterpolation::Nearest {
            return grid.out_zeros();
        }
        let along = |axis: usize| {
            let once_more = Self { derivative: [0, 1].map(|other| self.derivative[other] || other == axis), ..self };
            let slopes = if self.derivative[axis] { dy.out_zeros() } else { once_more.read(x, grid) };
            (dy * slopes).sum_over(1).reshape(grid.shape().with(3, 1))
        };
        Concat { axis: 3 }.call([along(0), along(1)])
    }
}

fn sample_points() -> Tensor {
    Sample::within([1, 1, 3, 2], -1.3..1.3)
}

sampler! {
    /// Samples `x [N, C, H, W]` at the points of `grid [N, OH, OW, 2]`, giving `[N, C, OH, OW]`. A point is its column
    /// and then its row, each running from -1 to 1 over the image.
    #[primitive(inputs(x, grid), linear(x), batch(fold(x, grid)), methods(grid_sample()))]
    pub struct GridSampler2D {}
}

#[forward]
impl GridSampler2D {
    fn infer(x: &Abstract, grid: &Abstract) -> Result<Abstract> {
        Ok(x.with_shape(Sampling::shape(x.shape(), grid.shape())?))
    }

    fn kernel<T: Real>(&self, x: In<T>, grid: In<T>, y: Unfilled<T>) {
        self.sampling([false; 2]).gather(x, grid, y);
    }

    fn samples() -> Vec<Sample> {
        let padded = |padding_mode| Self { padding_mode, ..Self::default() };
        let nearest = Self { interpolation_mode: GridInterpolation::Nearest, align_corners: true, ..Self::default() };
        let all = [Self::default(), padded(GridPadding::Border), padded(GridPadding::Reflection), nearest];
        all.sampled(|primitive| Sample::new(primitive, (Sample::floats([1, 2, 2, 3]), sample_points())))
    }
}

#[bprop("GridSampler2D")]
fn grid_sampler2d(primitive: GridSampler2D, x: Node, grid: Node, dout: Node) -> Grads {
    let sampling = primitive.sampling([false; 2]);
    Grads { x: sampling.image_gradient(x, grid, dout), grid: sampling.grid_gradient(x, grid, dout) }
}

sampler! {
    /// The derivative of each sample of [`GridSampler2D`] by the coordinates of its own point.
    #[primitive(inputs(x, grid), linear(x), batch(fold(x, grid)), methods())]
    pub struct GridSampler2DSlope {
        /// Whether the sample is differentiated by the column, and whether by the row.
        pub derivative: [bool; 2],
    }
}

#[forward]
impl GridSampler2DSlope {
    fn infer(x: &Abstract, grid: &Abstract) -> Result<Abstract> {
        GridSampler2D::infer(x, grid)
    }

    fn kernel<T: Real>(&self, x: In<T>, grid: In<T>, y: Unfilled<T>) {
        self.sampling(self.derivative).gather(x, grid, y);
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::new([true, false]), (Sample::floats([1, 1, 2, 3]), sample_points()))]
    }
}

#[bprop("GridSampler2DSlope")]
fn grid_sampler2d_slope(primitive: GridSampler2DSlope, x: Node, grid: Node, dout: Node) -> Grads {
    let sampling = primitive.sampling(primitive.derivative);
    Grads { x: sampling.image_gradient(x, grid, dout), grid: sampling.grid_gradient(x, grid, dout) }
}

sampler! {
    /// The gradient that [`GridSampler2D`] or [`GridSampler2DSlope`] sends to its images, from that of its samples.
    #[primitive(inputs(dy, grid), outputs(dx), linear(dy), batch(fold(dy, grid)), methods())]
    pub struct GridSampler2DGrad {
        /// As in [`GridSampler2DSlope`]. Both are false for the samples themselves.
        pub derivative: [bool; 2],
        /// The height and width of the images.
        pub input_size: [usize; 2],
    }
}

#[forward]
impl GridSampler2DGrad {
    fn infer(&self, dy: &Abstract, grid: &Abstract) -> Result<Abstract> {
        require_images("dy", dy.shape(), 2)?;
        let images = ending_in(dy.shape(), &self.input_size);
        require_result_shape(dy.shape(), &Sampling::shape(&images, grid.shape())?)?;
        Ok(dy.with_shape(images))
    }

    fn kernel<T: Real>(&self, dy: In<T>, grid: In<T>, dx: Out<T>) {
        self.sampling(self.derivative).scatter(dy, grid, dx);
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::new([false; 2], [2, 3]), (Sample::floats([1, 2, 1, 3]), sample_points()))]
    }
}

#[bprop("GridSampler2DGrad")]
fn grid_sampler2d_grad(primitive: GridSampler2DGrad, dy: Node, grid: Node, dout: Node) -> Grads {
    let sampling = primitive.sampling(primitive.derivative);
    Grads { dy: sampling.read(dout, grid), grid: sampling.grid_gradient(dout, grid, dy) }
}
