//! Convolution over two spatial axes.

use super::convolution::{Convolution, convolution, with_channels_of};
use super::convolution_gradients::gradients_of;
use crate::batching::{Larger, joined_along};
use crate::prelude::*;

/// The convolution that is checked, and the shapes in it.
const SAMPLE: Convolution =
    Convolution { pad_mode: WindowPadding::Pad, pad: &[1, 0, 0, 1], stride: &[2, 1], dilation: &[1, 2], group: 2 };
const INPUT: [usize; 4] = [1, 2, 4, 3];
const FILTER: [usize; 4] = [2, 1, 2, 2];
const OUTPUT: [usize; 4] = [1, 2, 2, 2];

convolution! {
    2,
    /// The cross-correlation of images `x [N, C, H, W]` with filters `w [O, C / group, KH, KW]`, which are not flipped.
    /// The result is `[N, O, OH, OW]`, and `pad` lists top, bottom, left and right.
    #[primitive(
        inputs(x, w),
        linear(x),
        linear(w),
        batch(fold(x), with = of_many_filters),
        methods(conv2d(pad_mode, stride))
    )]
    pub struct Conv2D {}
}

#[forward]
impl Conv2D {
    fn infer(&self, x: &Abstract, w: &Abstract) -> Result<Abstract> {
        self.convolution().infer(x, w)
    }

    fn kernel<T: Real>(&self, x: In<T>, w: In<T>, y: Unfilled<T>) -> Result<()> {
        self.convolution().forward(x, w, y)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::like(SAMPLE), (Sample::floats(INPUT), Sample::floats(FILTER)))]
    }
}

#[bprop("Conv2D", holomorphic)]
fn conv2d(primitive: Conv2D, x: Node, w: Node, dout: Node) -> Grads {
    let dx = Conv2DBackpropInput::like(primitive.convolution(), x.shape()).call((dout, w));
    Grads { x: dx, w: Conv2DBackpropFilter::like(primitive.convolution(), w.shape()).call((dout, x)) }
}

convolution! {
    2,
    /// The adjoint of [`Conv2D`] in its input, as a layer that enlarges images: `x` has the shape of that convolution's
    /// result. Cells that no window covers are 0.
    #[primitive(
        inputs(x, w),
        linear(x),
        linear(w),
        batch(fold(x), shapes(input_size), with = enlarging_by_many_filters),
        methods(conv2d_transpose(pad_mode, stride, input_size))
    )]
    pub struct Conv2DTranspose {
        /// The shape of the result, which is that of the convolution's input.
        pub input_size: [usize; 4],
    }
}

#[forward]
impl Conv2DTranspose {
    fn infer(&self, x: &Abstract, w: &Abstract) -> Result<Abstract> {
        self.convolution().infer_input(x, w, &self.input_size)
    }

    fn kernel<T: Real>(&self, x: In<T>, w: In<T>, y: Unfilled<T>) -> Result<()> {
        self.convolution().input_gradient(x, w, y)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::like(SAMPLE, INPUT.into()), (Sample::floats(OUTPUT), Sample::floats(FILTER)))]
    }
}

fn enlarging_by_many_filters(primitive: &Conv2DTranspose, inputs: &[Batched]) -> Larger {
    inputs_of_many_filters(&Conv2DBackpropInput::like(primitive.convolution(), primitive.input_size.into()), inputs)
}

#[bprop("Conv2DTranspose", holomorphic)]
fn conv2d_transpose(primitive: Conv2DTranspose, x: Node, w: Node, dout: Node) -> Grads {
    let conv = primitive.convolution();
    Grads { x: Conv2D::like(conv).call((dout, w)), w: Conv2DBackpropFilter::like(conv, w.shape()).call((x, dout)) }
}

gradients_of! {
    Conv2D, 2,
    /// The gradient that [`Conv2D`] sends to its input when `dy` is that of its result.
    Conv2DBackpropInput "Conv2DBackpropInput",
    /// The gradient that [`Conv2D`] sends to its filter when `dy` is that of its result.
    Conv2DBackpropFilter "Conv2DBackpropFilter",
}
