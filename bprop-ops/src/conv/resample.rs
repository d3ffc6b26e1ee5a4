//! Resampling one to three axes with a filter.

use std::ops::Range;

use super::adaptive::{infer_pooled, spans};
use super::per_axis::last_of_three;
use super::spans::Spans;
use super::stencil::{self, Direction, Stencil};
use super::window::{ending_in, spatial_rank};
use crate::prelude::*;

/// How `Resize` reads `n` cells to make `m`.
#[derive(Attribute, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ResizeMode {
    /// Output `i` copies cell `floor(i n / m)`.
    Nearest,
    /// Output `i` copies cell `floor((i + 1/2) n / m)`.
    #[attribute(name = "nearest-exact")]
    NearestExact,
    /// The line through the two nearest cells.
    Linear,
    /// Keys' cubic through the four nearest cells.
    Cubic,
}

/// Resamples the 1, 2 or 3 spatial axes of the floats `x [N, C, ...]`, as PyTorch's `interpolate` does.
///
/// Between cells, output `i` lies at `(i + 1/2) n / m - 1/2`, and the border cells go on outside.
#[primitive(inputs(x), linear(x), methods(resize(size, mode)))]
pub struct Resize {
    /// The extent of each spatial axis of the result.
    pub size: PerAxis,
    /// The filter. A nearest one takes neither flag.
    #[default(ResizeMode::Nearest)]
    pub mode: ResizeMode,
    /// Whether output `i` lies at `i (n - 1) / (m - 1)` instead.
    #[default(false)]
    pub align_corners: bool,
    /// Whether the filter widens where the axis shrinks, and reads only real cells. It excludes `align_corners`.
    #[default(false)]
    pub antialias: bool,
}

#[forward]
impl Resize {
    fn compose(&self, x: Node) -> Result<Node> {
        let (Self { size, mode, align_corners, antialias }, rank) = (self.clone(), spatial_rank(&x.shape())?);
        let most_flags = u8::from(matches!(mode, ResizeMode::Linear | ResizeMode::Cubic));
        let is_allowed = u8::from(align_corners) + u8::from(antialias) <= most_flags;
        ensure!(is_allowed, Value, "`align_corners` and `antialias` exclude each other and the nearest modes");
        let size = size.of_three("size", rank, 1)?[3 - rank..].to_vec();
        Ok(Resample { size, mode: Some(mode), align_corners, antialias, adjoint: false }.call(x))
    }

    fn samples() -> Vec<Sample> {
        let sample = |mode| Sample::new(Self { mode, ..Self::new([3, 2]) }, Sample::floats([1, 1, 2, 3]));
        [ResizeMode::Nearest, ResizeMode::Cubic].sampled(sample)
    }
}

#[bprop("Resize")]
fn resize(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// `AdaptiveAvgPool2D` over the last three axes of `x`, whose rank is 4 or 5.
#[primitive(inputs(x), linear(x), methods(adaptive_avg_pool3d(output_size)))]
pub struct AdaptiveAvgPool3D {
    /// The depth, height and width of the result.
    pub output_size: [usize; 3],
}

#[forward]
impl AdaptiveAvgPool3D {
    fn compose(&self, x: Node) -> Result<Node> {
        infer_pooled(&x.meta()?, self.output_size)?;
        let size = self.output_size.into();
        Ok(Resample { size, mode: None, align_corners: false, antialias: false, adjoint: false }.call(x))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { output_size: [2, 1, 3] }, Sample::floats([1, 3, 2, 2]))]
    }
}

#[bprop("AdaptiveAvgPool3D")]
fn adaptive_avg_pool3d(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The map of `Resize` or of an adaptive mean over the last one to three axes, or its adjoint.
#[primitive(inputs(x), linear(x), batch(stack(x)), methods())]
struct Resample {
    /// The last extents of the result.
    size: Vec<usize>,
    /// The filter. Without one, it is the mean.
    mode: Option<ResizeMode>,
    /// As in `Resize`.
    align_corners: bool,
    /// As in `Resize`.
    antialias: bool,
    /// Whether it is the adjoint of the map from `size` to the extents of `x`.
    adjoint: bool,
}

/// Of an output, the length of its span, and a cell.
type Weight<'a> = Box<dyn Fn(usize, usize, usize) -> f64 + 'a>;

/// The weights of one axis that goes from `size` cells to `count`.
struct Filter<'a> {
    of: &'a Resample,
    size: usize,
    count: usize,
}

impl Filter<'_> {
    /// Where an output lies among the cells, how wide a cell counts, and how far the filter reaches.
    fn around(&self, output: usize) -> [f64; 3] {
        let [i, n, m] = [output, self.size, self.count].map(|whole| whole as f64);
        let place = if self.of.align_corners { i * (n - 1.0) / (m - 1.0).max(1.0) } else { (i + 0.5) * n / m - 0.5 };
        let width = if self.of.antialias { (n / m).max(1.0) } else { 1.0 };
        [place, width, if self.of.mode == Some(ResizeMode::Cubic) { 2.0 * width } else { width }]
    }

    fn span(&self, output: usize) -> Range<usize> {
        let nearest =
            |half: u128| ((2 * output as u128 + half) * self.size as u128 / (2 * self.count as u128)) as usize;
        let [place, _, reach] = self.around(output);
        let (first, last) = match self.of.mode {
            Some(ResizeMode::Nearest) => (nearest(0), nearest(0)),
            Some(ResizeMode::NearestExact) => (nearest(1), nearest(1)),
            _ => ((place - reach + 1.0).floor() as usize, (place + reach - 1.0).ceil() as usize),
        };
        first.min(self.size - 1)..last.min(self.size - 1) + 1
    }

    fn at(&self, distance: f64) -> f64 {
        let (t, a) = (distance.abs(), if self.of.antialias { -0.5 } else { -0.75 });
        match self.of.mode {
            Some(ResizeMode::Linear) => (1.0 - t).max(0.0),
            Some(ResizeMode::Cubic) if t <= 1.0 => ((a + 2.0) * t - (a + 3.0)) * t * t + 1.0,
            Some(ResizeMode::Cubic) if t < 2.0 => a * (((t - 5.0) * t + 8.0) * t - 4.0),
            Some(ResizeMode::Cubic) => 0.0,
            _ => 1.0,
        }
    }

    /// The weight of a cell, before it is divided by that of its span. A border cell has those outside too.
    fn weight(&self, output: usize, cell: usize) -> f64 {
        let [place, width, _] = self.around(output);
        let outside = |is_border: bool| if is_border && !self.of.antialias { 2 } else { 0 };
        let taps = cell as i64 - outside(cell == 0)..=cell as i64 + outside(cell == self.size - 1);
        taps.map(|tap| self.at((tap as f64 - place) / width)).sum()
    }
}

impl Resample {
    fn stencil<T: Real>(&self, from: usize, to: usize) -> Stencil<T> {
        let (direction, size, count) =
            if self.adjoint { (Direction::Adjoint, to, from) } else { (Direction::Forward, from, to) };
        let (spans, weight) = self.weights(Filter { of: self, size, count });
        Stencil::new(direction, spans, &*weight)
    }

    #[inline(never)]
    fn weights<'a>(&self, filter: Filter<'a>) -> (Spans, Weight<'a>) {
        if self.mode.is_none() {
            return (spans(filter.size, filter.count), Box::new(|_, span, _| 1.0 / span as f64));
        }
        let spans = Spans::new(filter.size, filter.count, |output| filter.span(output));
        let total =
            |(output, cells): (usize, &Range<usize>)| cells.clone().map(|cell| filter.weight(output, cell)).sum();
        let totals: Vec<f64> = spans.cells.iter().enumerate().map(total).collect();
        (spans, Box::new(move |output, _, cell| filter.weight(output, cell) / totals[output]))
    }
}

#[forward]
impl Resample {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        let (size, axes) = (&self.size, self.size.len());
        ensure!((1..=x.rank().min(3)).contains(&axes), Value, "cannot resample {axes} axes of {x}");
        let from = &x.shape()[x.rank() - axes..];
        ensure!(!from.contains(&0) && !size.contains(&0), Value, "cannot resample between sizes {from:?} and {size:?}");
        Ok(x.with_shape(ending_in(x.shape(), size)))
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>) {
        let [from, to] =
            [&x.shape()[x.shape().len() - self.size.len()..], &self.size].map(|last| last_of_three(last, 1));
        stencil::apply(&mut y, &x, || [0, 1, 2].map(|axis| self.stencil(from[axis], to[axis])));
    }

    fn samples() -> Vec<Sample> {
        let primitive = Self {
            size: vec![5],
            mode: Some(ResizeMode::Linear),
            align_corners: false,
            antialias: true,
            adjoint: true,
        };
        vec![Sample::new(primitive, Sample::floats([2, 2]))]
    }
}

#[bprop("Resample")]
fn resample(primitive: Resample, x: Node, adjoint: bool, dout: Node) -> Grads {
    let size = x.shape()[x.rank() - primitive.size.len()..].to_vec();
    Grads { x: Resample { size, adjoint: !adjoint, ..primitive }.call(dout) }
}
