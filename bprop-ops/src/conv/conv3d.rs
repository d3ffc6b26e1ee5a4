//! Convolution over three spatial axes.

use super::convolution::{Convolution, convolution};
use crate::prelude::*;

/// The convolution that is checked, and the shapes in it.
const SAMPLE: Convolution =
    Convolution { pad_mode: WindowPadding::Same, pad: &[0; 6], stride: &[2, 2, 1], dilation: &[1; 3], group: 1 };
const INPUT: [usize; 5] = [1, 1, 3, 2, 2];
const FILTER: [usize; 5] = [2, 1, 2, 1, 2];
const OUTPUT: [usize; 5] = [1, 2, 2, 1, 2];

convolution! {
    3,
    /// [`Conv2D`] for volumes: `x [N, C, D, H, W]` and `w [O, C / group, KD, KH, KW]` give `[N, O, OD, OH, OW]`. The
    /// first two entries of `pad` are the front and the back.
    #[primitive(inputs(x, w), linear(x), linear(w), methods(conv3d(pad_mode, stride)))]
    pub struct Conv3D {}
}

#[forward]
impl Conv3D {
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

#[bprop("Conv3D")]
fn conv3d(primitive: Conv3D, x: Node, w: Node, dout: Node) -> Grads {
    let dx = Conv3DBackpropInput::like(primitive.convolution(), x.shape()).call((dout, w));
    Grads { x: dx, w: Conv3DBackpropFilter::like(primitive.convolution(), w.shape()).call((dout, x)) }
}

convolution! {
    3,
    /// The gradient that [`Conv3D`] sends to its input when `dy` is that of its result.
    #[primitive(inputs(dy, w), outputs(dx), linear(dy), linear(w), methods())]
    pub struct Conv3DBackpropInput {
        /// The shape of the result, which is that of the convolution's input.
        pub input_size: [usize; 5],
    }
}

#[forward]
impl Conv3DBackpropInput {
    fn infer(&self, dy: &Abstract, w: &Abstract) -> Result<Abstract> {
        self.convolution().infer_input(dy, w, &self.input_size)
    }

    fn kernel<T: Real>(&self, dy: In<T>, w: In<T>, dx: Unfilled<T>) -> Result<()> {
        self.convolution().input_gradient(dy, w, dx)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::like(SAMPLE, INPUT.into()), (Sample::floats(OUTPUT), Sample::floats(FILTER)))]
    }
}

#[bprop("Conv3DBackpropInput")]
fn conv3d_backprop_input(primitive: Conv3DBackpropInput, dy: Node, w: Node, dout: Node) -> Grads {
    let conv = primitive.convolution();
    Grads { dy: Conv3D::like(conv).call((dout, w)), w: Conv3DBackpropFilter::like(conv, w.shape()).call((dy, dout)) }
}

convolution! {
    3,
    /// The gradient that [`Conv3D`] sends to its filter when `dy` is that of its result.
    #[primitive(inputs(dy, x), outputs(dw), linear(dy), linear(x), methods())]
    pub struct Conv3DBackpropFilter {
        /// The shape of the filter.
        pub filter_size: [usize; 5],
    }
}

#[forward]
impl Conv3DBackpropFilter {
    fn infer(&self, dy: &Abstract, x: &Abstract) -> Result<Abstract> {
        self.convolution().infer_filter(dy, x, &self.filter_size)
    }

    fn kernel<T: Real>(&self, dy: In<T>, x: In<T>, dw: Unfilled<T>) -> Result<()> {
        self.convolution().filter_gradient(dy, x, dw)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::like(SAMPLE, FILTER.into()), (Sample::floats(OUTPUT), Sample::floats(INPUT)))]
    }
}

#[bprop("Conv3DBackpropFilter")]
fn conv3d_backprop_filter(primitive: Conv3DBackpropFilter, dy: Node, x: Node, dout: Node) -> Grads {
    let conv = primitive.convolution();
    Grads { dy: Conv3D::like(conv).call((x, dout)), x: Conv3DBackpropInput::like(conv, x.shape()).call((dy, dout)) }
}
