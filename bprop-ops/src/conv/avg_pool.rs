//! The mean of each window.

use super::pooling::{Pooling, SAMPLE_2D, SAMPLE_3D, pooling_2d, pooling_3d};
use super::stencil::Direction::{self, Adjoint, Forward};
use super::stencil::{self, Stencil};
use crate::prelude::*;

/// What the sum of a window is divided by.
#[derive(Clone, Copy)]
enum Divisor {
    RealCells,
    PaddedCells,
    Fixed(usize),
}

impl Divisor {
    fn of(count_include_pad: bool, divisor_override: usize) -> Self {
        match (divisor_override, count_include_pad) {
            (0, false) => Self::RealCells,
            (0, true) => Self::PaddedCells,
            _ => Self::Fixed(divisor_override),
        }
    }

    fn average<T: Real>(self, pooling: Pooling, direction: Direction, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        let axes = pooling.axes(if direction == Forward { x.shape() } else { y.shape() })?;
        let along = |axis: usize| {
            let divisor = |place: usize, span: usize| match self {
                Self::RealCells => span,
                Self::PaddedCells => axes[axis].padded_cells(place),
                Self::Fixed(divisor) if axis == 2 => divisor,
                Self::Fixed(_) => 1,
            };
            Stencil::new(direction, axes[axis].spans(), &|place, span, _| 1.0 / divisor(place, span) as f64)
        };
        stencil::apply(&mut y, &x, || [0, 1, 2].map(along));
        Ok(())
    }
}

pooling_2d! {
    /// The mean of each window of `x [N, C, H, W]`. Padding does not count in the divisor.
    #[primitive(inputs(x), linear(x), batch(fold(x)), methods(avg_pool(kernel_size, strides)))]
    pub struct AvgPool {}
}

#[forward]
impl AvgPool {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        self.pooling().infer(x)
    }

    fn kernel<T: Real>(&self, x: In<T>, y: Unfilled<T>) -> Result<()> {
        Divisor::RealCells.average(self.pooling(), Forward, x, y)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::like(SAMPLE_2D.0), Sample::floats(SAMPLE_2D.1))]
    }
}

#[bprop("AvgPool")]
fn avg_pool(primitive: AvgPool, x: Node, dout: Node) -> Grads {
    Grads { x: AvgPoolGrad::like(primitive.pooling(), x.shape()).call(dout) }
}

pooling_2d! {
    /// [`AvgPool`] under a second name.
    #[primitive(inputs(x), linear(x), methods())]
    pub struct AvgPoolV1 {}
}

#[forward]
impl AvgPoolV1 {
    fn compose(&self, x: Node) -> Node {
        AvgPool::like(self.pooling()).call(x)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::like(SAMPLE_2D.0), Sample::floats(SAMPLE_2D.1))]
    }
}

#[bprop("AvgPoolV1", native, fallback)]
fn avg_pool_v1(primitive: AvgPoolV1, x: Node, dout: Node) -> Grads {
    Grads { x: AvgPoolGrad::like(primitive.pooling(), x.shape()).call(dout) }
}

pooling_2d! {
    /// The gradient of [`AvgPool`]: shares each entry of `dy` equally among the real cells of its window.
    #[primitive(inputs(dy), outputs(dx), linear(dy), batch(fold(dy), shapes(input_size)), methods())]
    pub struct AvgPoolGrad {
        /// The shape of the pooling's input.
        pub input_size: [usize; 4],
    }
}

#[forward]
impl AvgPoolGrad {
    fn infer(&self, dy: &Abstract) -> Result<Abstract> {
        self.pooling().infer_input(dy, &self.input_size)
    }

    fn kernel<T: Real>(&self, dy: In<T>, dx: Unfilled<T>) -> Result<()> {
        Divisor::RealCells.average(self.pooling(), Adjoint, dy, dx)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::like(SAMPLE_2D.0, SAMPLE_2D.1.into()), Sample::floats(SAMPLE_2D.2))]
    }
}

#[bprop("AvgPoolGrad")]
fn avg_pool_grad(primitive: AvgPoolGrad, dout: Node) -> Grads {
    Grads { dy: AvgPool::like(primitive.pooling()).call(dout) }
}

pooling_3d! {
    pad,
    /// The sum of each window of `x [N, C, D, H, W]`, padded with zeros, over a divisor.
    #[primitive(inputs(x), linear(x), batch(fold(x)), methods(avg_pool3d(kernel_size, strides)))]
    pub struct AvgPool3D {
        /// Whether the divisor counts the padding in a window beside its real cells. An overhang never counts.
        #[default(true)]
        pub count_include_pad: bool,
        /// The divisor of every window, unless it is 0.
        #[default(0)]
        pub divisor_override: usize,
    }
}

#[forward]
impl AvgPool3D {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        self.pooling().infer(x)
    }

    fn kernel<T: Real>(&self, x: In<T>, y: Unfilled<T>) -> Result<()> {
        Divisor::of(self.count_include_pad, self.divisor_override).average(self.pooling(), Forward, x, y)
    }

    fn samples() -> Vec<Sample> {
        let sample =
            |(counts, divisor)| Sample::new(Self::like(SAMPLE_3D.0, counts, divisor), Sample::floats(SAMPLE_3D.1));
        [(true, 0), (false, 0), (true, 3)].sampled(sample)
    }
}

#[bprop("AvgPool3D")]
fn avg_pool3d(primitive: AvgPool3D, count_include_pad: bool, divisor_override: usize, x: Node, dout: Node) -> Grads {
    let input_size = std::array::from_fn(|axis| x.shape()[axis]);
    Grads { x: AvgPool3DGrad::like(primitive.pooling(), count_include_pad, divisor_override, input_size).call(dout) }
}

pooling_3d! {
    pad,
    /// The gradient of [`AvgPool3D`]: adds each entry of `dy`, over its divisor, to the real cells of its window.
    #[primitive(inputs(dy), outputs(dx), linear(dy), batch(fold(dy), shapes(input_size)), methods())]
    pub struct AvgPool3DGrad {
        /// Whether the pooling's divisor counts padding.
        #[default(true)]
        pub count_include_pad: bool,
        /// The pooling's fixed divisor, or 0.
        #[default(0)]
        pub divisor_override: usize,
        /// The shape of the pooling's input.
        pub input_size: [usize; 5],
    }
}

#[forward]
impl AvgPool3DGrad {
    fn infer(&self, dy: &Abstract) -> Result<Abstract> {
        self.pooling().infer_input(dy, &self.input_size)
    }

    fn kernel<T: Real>(&self, dy: In<T>, dx: Unfilled<T>) -> Result<()> {
        Divisor::of(self.count_include_pad, self.divisor_override).average(self.pooling(), Adjoint, dy, dx)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::like(SAMPLE_3D.0, true, 0, SAMPLE_3D.1), Sample::floats(SAMPLE_3D.2))]
    }
}

#[bprop("AvgPool3DGrad")]
fn avg_pool3d_grad(primitive: AvgPool3DGrad, count_include_pad: bool, divisor_override: usize, dout: Node) -> Grads {
    Grads { dy: AvgPool3D::like(primitive.pooling(), count_include_pad, divisor_override).call(dout) }
}
