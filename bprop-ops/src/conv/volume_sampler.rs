//! Sampling volumes at the points of a grid.

use super::blends::blend;
use super::sampling::Sampling;
use super::window::{ending_in, require_images, require_result_shape};
use crate::checks::extents;
use crate::prelude::*;

/// `GridSampler2D` for volumes: samples `x [N, C, D, H, W]` at the points of `grid [N, OD, OH, OW, 3]`, giving
/// `[N, C, OD, OH, OW]`. A point is its column, its row and its layer, each running from -1 to 1.
#[primitive(inputs(x, grid), linear(x), methods(grid_sample3d()))]
pub struct GridSampler3D {
    /// How a point between the centres of cells is read.
    #[default(GridInterpolation::Bilinear)]
    pub interpolation_mode: GridInterpolation,
    /// What lies outside the volume.
    #[default(GridPadding::Zeros)]
    pub padding_mode: GridPadding,
    /// Whether -1 and 1 are the centres of the corner cells, and not their outer faces.
    #[default(false)]
    pub align_corners: bool,
}

#[forward]
impl GridSampler3D {
    fn compose(&self, x: Node, grid: Node) -> Node {
        let Self { interpolation_mode, padding_mode, align_corners } = *self;
        VolumeSamples { interpolation_mode, padding_mode, align_corners, derivative: [false; 3], adjoint: None }
            .call((x, grid))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::default(), (Sample::floats([1, 2, 2, 2, 3]), sample_points()))]
    }
}

fn sample_points() -> Tensor {
    Sample::within([1, 1, 1, 2, 3], -1.1..1.1)
}

#[bprop("GridSampler3D")]
fn grid_sampler3d(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The samples of `GridSampler3D`, a derivative of each by its own point, or the adjoint of either in the volumes.
///
/// A sample is linear in each coordinate between kinks, so these give every order.
#[primitive(inputs(x, grid), linear(x), batch(fold(x, grid)), methods())]
struct VolumeSamples {
    /// As in `GridSampler3D`.
    interpolation_mode: GridInterpolation,
    /// As in `GridSampler3D`.
    padding_mode: GridPadding,
    /// As in `GridSampler3D`.
    align_corners: bool,
    /// Whether it is differentiated by each coordinate.
    derivative: [bool; 3],
    /// For the adjoint, the depth, height and width of the volumes.
    adjoint: Option<[usize; 3]>,
}

impl VolumeSamples {
    #[inline(never)]
    fn add_point(&self, point: [f64; 3], volume: &[usize], blends: &mut super::blends::Blends) {
        let Self { interpolation_mode, padding_mode, align_corners, .. } = *self;
        let [columns, rows, layers] = [0, 1, 2].map(|axis| {
            let sampling =
                Sampling { interpolation_mode, padding_mode, align_corners, derivative: [self.derivative[axis]; 2] };
            sampling.neighbours(0, point[axis], volume[2 - axis])
        });
        for corner in 0..8 {
            if let [(Some(layer), deep), (Some(row), down), (Some(column), across)] =
                [layers[corner / 4], rows[corner / 2 % 2], columns[corner % 2]]
            {
                blends.add((layer * volume[1] + row) * volume[2] + column, deep * down * across);
            }
        }
        blends.end_point();
    }
}

#[forward]
impl VolumeSamples {
    fn infer(&self, x: &Abstract, grid: &Abstract) -> Result<Abstract> {
        require_images("x", x.shape(), 3)?;
        let [batch, depth, height, width, coordinates] = extents("grid", grid.shape())?;
        ensure!(
            (batch, coordinates) == (x.shape()[0], 3),
            Value,
            "{grid} has no three coordinates for each volume of {x}"
        );
        let samples = ending_in(x.shape(), &[depth, height, width]);
        let Some(volume) = self.adjoint else { return Ok(x.with_shape(samples)) };
        require_result_shape(x.shape(), &samples).map(|()| x.with_shape(ending_in(x.shape(), &volume)))
    }

    fn kernel<T: Real>(&self, x: In<T>, grid: In<T>, mut y: Out<T>) {
        let volume = &if self.adjoint.is_some() { y.shape() } else { x.shape() }[2..];
        blend(&x, &mut y, self.adjoint.is_some(), &|image, blends| {
            let each = grid.len() / grid.shape()[0];
            blends.image = image;
            for point in grid[image * each..][..each].as_chunks::<3>().0 {
                self.add_point(point.map(T::to_f64), volume, blends);
            }
        });
    }

    fn samples() -> Vec<Sample> {
        let primitive = Self {
            interpolation_mode: GridInterpolation::Bilinear,
            padding_mode: GridPadding::Reflection,
            align_corners: true,
            derivative: [true, false, false],
            adjoint: Some([2, 2, 2]),
        };
        vec![Sample::new(primitive, (Sample::floats([1, 1, 1, 1, 2]), sample_points()))]
    }
}

#[bprop("VolumeSamples")]
fn volume_samples(primitive: VolumeSamples, x: Node, grid: Node, dout: Node) -> Grads {
    let (volumes, samples, adjoint) =
        if primitive.adjoint.is_some() { (dout, x, None) } else { (x, dout, x.shape().last_chunk().copied()) };
    let along = |axis: usize| {
        let further = VolumeSamples {
            derivative: [0, 1, 2].map(|own| primitive.derivative[own] || own == axis),
            adjoint: None,
            ..primitive
        };
        let is_flat = primitive.derivative[axis] || primitive.interpolation_mode == GridInterpolation::Nearest;
        (samples * if is_flat { samples.out_zeros() } else { further.call((volumes, grid)) }).sum_over(1)
    };
    Grads { x: VolumeSamples { adjoint, ..primitive }.call((dout, grid)), grid: Node::stack([0, 1, 2].map(along), -1) }
}
