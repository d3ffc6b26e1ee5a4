//! The points of a regular grid under affine maps.

use super::spans::for_planes;
use super::window::require_result_shape;
use crate::compute::scratch::{OrFail, collected};
use crate::prelude::*;

/// The shapes of `theta` and of the grid.
fn shapes(output_size: &[usize]) -> Result<(Shape, Shape)> {
    ensure!(matches!(output_size.len(), 4 | 5), Value, "output_size must have 4 or 5 entries, not be {output_size:?}");
    let (batch, rank) = (output_size[0], output_size.len() - 2);
    Ok(([batch, rank, rank + 1].into(), Shape::from(output_size).without(1).inserting(rank + 1, rank)))
}

/// The coordinates of the cells of one image, from -1 to 1.
struct Lattice {
    rank: usize,
    layers: Vec<f64>,
    rows: Vec<f64>,
    columns: Vec<f64>,
}

impl Lattice {
    fn new(output_size: &[usize], align_corners: bool) -> Self {
        let along = |size: usize| {
            let reach = if align_corners { size.max(2) - 1 } else { size } as f64;
            collected((0..size).map(|cell| ((2 * cell + 1) as f64 - size as f64) / reach)).or_fail()
        };
        let rank = output_size.len() - 2;
        let depth = if rank == 3 { output_size[2] } else { 1 };
        Self { rank, layers: along(depth), rows: along(output_size[rank]), columns: along(output_size[rank + 1]) }
    }

    /// For each line of cells, what the columns of `theta` after the first are multiplied by.
    fn lines(&self) -> impl Iterator<Item = [f64; 3]> {
        let line = |layer: f64, row: f64| if self.rank == 3 { [row, layer, 1.0] } else { [row, 1.0, 0.0] };
        self.layers.iter().flat_map(move |&layer| self.rows.iter().map(move |&row| line(layer, row)))
    }

    /// The entries of the grid in a line and in an image, and those of one map.
    fn sizes(&self) -> (usize, usize, usize) {
        let line = self.columns.len() * self.rank;
        (line, line * self.rows.len() * self.layers.len(), self.rank * (self.rank + 1))
    }
}

/// The centres of the cells of an image, in coordinates from -1 to 1, under an affine map for each image of a batch.
///
/// `theta [N, 2, 3]` maps `(column, row, 1)` and gives `[N, H, W, 2]`. `theta [N, 3, 4]` maps `(column, row, layer, 1)`
/// and gives `[N, D, H, W, 3]`. An axis of one cell has the coordinate 0.
#[primitive(inputs(theta), outputs(grid), linear(theta), batch(fold(theta), shapes(output_size)))]
pub struct AffineGrid {
    /// Whether -1 and 1 are the centres of the corner cells, and not their outer edges.
    #[default(false)]
    pub align_corners: bool,
    /// `[N, C, H, W]` or `[N, C, D, H, W]`. `C` is not used.
    pub output_size: Vec<usize>,
}

#[forward]
impl AffineGrid {
    fn infer(&self, theta: &Abstract) -> Result<Abstract> {
        let (maps, grid) = shapes(&self.output_size)?;
        let size = &self.output_size;
        ensure!(*theta.shape() == maps, Value, "output_size {size:?} needs a `theta` of shape {maps:?}, not {theta}");
        Ok(theta.with_shape(grid))
    }

    fn kernel<T: Real>(&self, theta: In<T>, mut grid: Unfilled<T>) {
        if grid.is_empty() {
            return;
        }
        let lattice = Lattice::new(&self.output_size, self.align_corners);
        let ((line, image, map), rank) = (lattice.sizes(), lattice.rank);
        for_planes(&mut grid, image, 0, &|first, images| {
            for (grid, theta) in images.chunks_exact_mut(image).zip(theta[first * map..].chunks_exact(map)) {
                for (points, factors) in grid.chunks_exact_mut(line).zip(lattice.lines()) {
                    for (axis, row) in theta.chunks_exact(rank + 1).enumerate() {
                        let offset: f64 = row[1..].iter().zip(factors).map(|(entry, by)| entry.to_f64() * by).sum();
                        for (point, column) in points.chunks_exact_mut(rank).zip(&lattice.columns) {
                            point[axis] = T::of(row[0].to_f64() * column + offset);
                        }
                    }
                }
            }
        });
    }

    fn samples() -> Vec<Sample> {
        let volume = Self { align_corners: true, output_size: vec![1, 1, 2, 1, 3] };
        vec![
            Sample::new(Self::new(vec![2, 1, 2, 3]), Sample::floats([2, 2, 3])),
            Sample::new(volume, Sample::floats([1, 3, 4])),
        ]
    }
}

#[bprop("AffineGrid", native, fallback)]
fn affine_grid(align_corners: bool, output_size: Vec<usize>, dout: Node) -> Grads {
    Grads { theta: AffineGridGrad { align_corners, output_size }.call(dout) }
}

/// The gradient that [`AffineGrid`] sends to `theta` when `dgrid` is that of the grid.
#[primitive(inputs(dgrid), outputs(dtheta), linear(dgrid), batch(fold(dgrid), shapes(output_size)), methods())]
pub struct AffineGridGrad {
    /// As in [`AffineGrid`].
    #[default(false)]
    pub align_corners: bool,
    /// As in [`AffineGrid`].
    pub output_size: Vec<usize>,
}

#[forward]
impl AffineGridGrad {
    fn infer(&self, dgrid: &Abstract) -> Result<Abstract> {
        let (maps, grid) = shapes(&self.output_size)?;
        require_result_shape(dgrid.shape(), &grid)?;
        Ok(dgrid.with_shape(maps))
    }

    fn kernel<T: Real>(&self, dgrid: In<T>, mut dtheta: Out<T>) {
        if dgrid.is_empty() {
            return;
        }
        let lattice = Lattice::new(&self.output_size, self.align_corners);
        let ((line, image, map), rank) = (lattice.sizes(), lattice.rank);
        for_planes(&mut dtheta, map, image, &|first, maps| {
            for (dtheta, dgrid) in maps.chunks_exact_mut(map).zip(dgrid[first * image..].chunks_exact(image)) {
                let mut rows = [[0.0; 4]; 3];
                for (points, factors) in dgrid.chunks_exact(line).zip(lattice.lines()) {
                    for (axis, row) in rows[..rank].iter_mut().enumerate() {
                        let terms = points.chunks_exact(rank).map(|point| point[axis].to_f64()).zip(&lattice.columns);
                        let (sum, moment) = terms.fold((0.0, 0.0), |(sum, moment), (d, at)| (sum + d, moment + d * at));
                        row[0] += moment;
                        row[1..].iter_mut().zip(factors).for_each(|(entry, by)| *entry += sum * by);
                    }
                }
                dtheta
                    .iter_mut()
                    .zip(rows.iter().flat_map(|row| &row[..=rank]))
                    .for_each(|(to, &sum)| *to = T::of(sum));
            }
        });
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::new(vec![1, 1, 2, 3]), Sample::floats([1, 2, 3, 2]))]
    }
}

#[bprop("AffineGridGrad")]
fn affine_grid_grad(align_corners: bool, output_size: Vec<usize>, dout: Node) -> Grads {
    Grads { dgrid: AffineGrid { align_corners, output_size }.call(dout) }
}
