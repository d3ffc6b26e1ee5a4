//! Convolution and its transpose over one to three axes, with PyTorch's attributes.

use super::along_channels;
use super::window::{LARGEST, spatial_rank};
use crate::checks::{require_same_floats, require_shaped};
use crate::prelude::*;

/// The cross-correlation of `x [N, C, ...]` with `w [O, C / groups, ...]` over 1, 2 or 3 axes, plus `bias [O]`.
#[primitive(inputs(x, w, bias?), linear(x, bias), linear(w, bias), methods(convolution(stride, padding)))]
pub struct Convolution {
    /// The distance between windows.
    #[default(PerAxis::All(1))]
    pub stride: PerAxis,
    /// The zeros on both sides of an axis. A list twice as long has those before and after each axis.
    #[default(PerAxis::All(0))]
    pub padding: PerAxis,
    /// The distance between the taps of the kernel.
    #[default(PerAxis::All(1))]
    pub dilation: PerAxis,
    /// Whether it is the adjoint, with `w [C, O / groups, ...]`, which spreads each cell of `x` over a window.
    #[default(false)]
    pub transposed: bool,
    /// The cells that a transposed result gains at the end of an axis, fewer than the stride or the dilation.
    #[default(PerAxis::All(0))]
    pub output_padding: PerAxis,
    /// The number of groups. An output channel reads only the input channels of its own group.
    #[default(1)]
    pub groups: usize,
}

impl Convolution {
    /// The same convolution of volumes, whose first axes have one cell.
    fn of_volumes(&self, rank: usize) -> Result<Conv3D> {
        let mut pad = [0; 6];
        match &self.padding {
            PerAxis::Each(sides) if sides.len() == 2 * rank => pad[6 - 2 * rank..].copy_from_slice(sides),
            padding => pad.copy_from_slice(padding.of_three("padding", rank, 0)?.map(|both| [both; 2]).as_flattened()),
        }
        let (stride, dilation) =
            (self.stride.of_three("stride", rank, 1)?, self.dilation.of_three("dilation", rank, 1)?);
        let is_sound = stride.iter().chain(&dilation).all(|step| (1..=LARGEST).contains(step));
        ensure!(is_sound, Value, "`stride` and `dilation` must lie from 1 to {LARGEST}");
        Ok(Conv3D { pad_mode: WindowPadding::Pad, pad, stride, dilation, group: self.groups })
    }
}

/// The adjoint of a convolution of volumes, with `extra` more cells.
fn transposed(conv: Conv3D, extra: [usize; 3], x: Node, w: Node) -> Result<Node> {
    let (Conv3D { pad_mode, pad, stride, dilation, group }, from, kernel) = (conv, x.shape(), w.shape());
    ensure!(from[1] == kernel[0], Value, "the input has {} channels, but the filter reads {}", from[1], kernel[0]);
    let (mut input_size, mut unread) = ([from[0], kernel[1].saturating_mul(group), 0, 0, 0], vec![[0; 2]; 5]);
    for axis in 0..3 {
        let is_small = extra[axis] < stride[axis].max(dilation[axis]);
        ensure!(is_small, Value, "`output_padding` must be below the stride or the dilation, not {}", extra[axis]);
        let reach = (from[2 + axis] - 1) * stride[axis] + (kernel[2 + axis] - 1) * dilation[axis] + 1 + extra[axis];
        input_size[2 + axis] = reach.saturating_sub(pad[2 * axis]).saturating_sub(pad[2 * axis + 1]);
        ensure!(input_size[2 + axis] > 0, Value, "the padding leaves no cell of the result");
        // Extra cells that make room for more windows stand for zeros in `x`.
        unread[2 + axis][1] = extra[axis] / stride[axis];
    }
    let x = if unread.as_flattened().iter().any(|&cells| cells > 0) { x.pad(unread) } else { x };
    Ok(Conv3DBackpropInput { pad_mode, pad, stride, dilation, group, input_size }.call((x, w)))
}

#[forward]
impl Convolution {
    fn compose(&self, x: Node, w: Node, bias: Option<Node>) -> Result<Node> {
        require_same_floats(&[x, w, bias.unwrap_or(x)])?;
        let (rank, shapes) = (spatial_rank(&x.shape())?, [x.shape(), w.shape()]);
        ensure!(w.rank() == x.rank(), Value, "`x` and `w` must have one rank, not shapes {shapes:?}");
        ensure!(shapes.iter().all(|shape| !shape[2..].contains(&0)), Value, "a spatial axis is empty in {shapes:?}");
        let (conv, extra) = (self.of_volumes(rank)?, self.output_padding.of_three("output_padding", rank, 0)?);
        ensure!(self.transposed || extra == [0; 3], Value, "`output_padding` must be 0 without `transposed`");
        let [x, w] =
            [x, w].map(|side| side.reshape([&side.shape()[..2], &[1; 3][rank..], &side.shape()[2..]].concat()));
        let y = if self.transposed { transposed(conv, extra, x, w)? } else { conv.call((x, w)) };
        let shape = y.meta()?.shape().clone();
        let y = y.reshape([&shape[..2], &shape[5 - rank..]].concat());
        bias.map_or(Ok(y), |bias| require_shaped("bias", bias, &[shape[1]]).map(|()| y + along_channels(bias, y)))
    }

    fn samples() -> Vec<Sample> {
        let inputs = (Sample::floats([1, 2, 3]), Sample::floats([2, 2, 2]), Sample::floats([2]));
        let plain = Self { stride: PerAxis::All(2), padding: PerAxis::Each(vec![1, 0]), ..Self::default() };
        let adjoint =
            Self { transposed: true, dilation: PerAxis::All(3), output_padding: PerAxis::All(2), ..plain.clone() };
        [plain, adjoint].sampled(|primitive| Sample::new(primitive, &inputs))
    }
}

#[bprop("Convolution")]
fn convolution(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}
