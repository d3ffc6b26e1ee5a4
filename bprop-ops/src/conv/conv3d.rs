//! Convolution over three spatial axes.

use super::convolution::{Convolution, convolution, with_channels_of};
use super::convolution_gradients::gradients_of;
use crate::batching::{Larger, joined_along};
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
    #[primitive(
        inputs(x, w),
        linear(x),
        linear(w),
        batch(fold(x), with = of_many_filters),
        methods(conv3d(pad_mode, stride))
    )]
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

#[bprop("Conv3D", holomorphic)]
fn conv3d(primitive: Conv3D, x: Node, w: Node, dout: Node) -> Grads {
    let dx = Conv3DBackpropInput::like(primitive.convolution(), x.shape()).call((dout, w));
    Grads { x: dx, w: Conv3DBackpropFilter::like(primitive.convolution(), w.shape()).call((dout, x)) }
}

gradients_of! {
    Conv3D, 3,
    /// The gradient that [`Conv3D`] sends to its input when `dy` is that of its result.
    Conv3DBackpropInput "Conv3DBackpropInput",
    /// The gradient that [`Conv3D`] sends to its filter when `dy` is that of its result.
    Conv3DBackpropFilter "Conv3DBackpropFilter",
}
