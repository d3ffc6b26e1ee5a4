//! What the convolutions of every rank and their gradients share.

use super::window::{Window, ending_in, require_images, require_result_shape, three_axes};
use crate::batching::{Larger, joined_along, parted_along};
use crate::compute::conv::{self as routines, Geometry};
use crate::prelude::*;

/// Declares a primitive with the attributes of a convolution over `$rank` axes, and perhaps one more.
macro_rules! convolution {
    ($rank:literal, $(#[$meta:meta])* pub struct $name:ident { $($(#[$doc:meta])* pub $field:ident: $ty:ty,)? }) => {
        $(#[$meta])*
        pub struct $name {
            /// How the input is padded with zeros.
            #[default(WindowPadding::Valid)]
            pub pad_mode: WindowPadding,
            /// The zeros before and after each spatial axis. They must all be 0 unless `pad_mode` is `Pad`.
            #[default([0; 2 * $rank])]
            pub pad: [usize; 2 * $rank],
            /// The distance between windows along each spatial axis.
            #[default([1; $rank])]
            pub stride: [usize; $rank],
            /// The distance between the taps of the kernel along each spatial axis.
            #[default([1; $rank])]
            pub dilation: [usize; $rank],
            /// The number of groups. An output channel reads only the input channels of its own group.
            #[default(1)]
            pub group: usize,
            $($(#[$doc])* pub $field: $ty,)?
        }

        impl $name {
            fn convolution(&self) -> Convolution<'_> {
                let Self { pad_mode, pad, stride, dilation, group, .. } = self;
                Convolution { pad_mode: *pad_mode, pad, stride, dilation, group: *group }
            }

            #[allow(dead_code, reason = "no rule emits the transposed convolution")]
            fn like(other: Convolution<'_>, $($field: Shape)?) -> Self {
                use std::array::from_fn;
                Self {
                    pad_mode: other.pad_mode,
                    pad: from_fn(|side| other.pad[side]),
                    stride: from_fn(|axis| other.stride[axis]),
                    dilation: from_fn(|axis| other.dilation[axis]),
                    group: other.group,
                    $($field: from_fn(|axis| $field[axis]),)?
                }
            }
        }
    };
}
pub(super) use convolution;

/// The attributes of a convolution.
#[derive(Clone, Copy)]
pub(super) struct Convolution<'a> {
    pub(super) pad_mode: WindowPadding,
    pub(super) pad: &'a [usize],
    pub(super) stride: &'a [usize],
    pub(super) dilation: &'a [usize],
    pub(super) group: usize,
}

impl Convolution<'_> {
    fn geometry(self, x: &[usize], w: &[usize]) -> Result<Geometry> {
        let (rank, groups) = (self.stride.len(), self.group);
        require_images("x", x, rank)?;
        require_images("w", w, rank)?;
        ensure!(groups > 0 && w[0].is_multiple_of(groups), Value, "{} filters do not make {groups} groups", w[0]);
        let fits = w[1].checked_mul(groups) == Some(x[1]);
        ensure!(fits, Value, "the input has {} channels, but the filter reads {groups} groups of {}", x[1], w[1]);
        let axes = three_axes(rank, |axis| {
            let window = Window { kernel: w[2 + axis], stride: self.stride[axis], dilation: self.dilation[axis] };
            window.slide(x[2 + axis], self.pad_mode, [self.pad[2 * axis], self.pad[2 * axis + 1]])
        })?;
        Ok(Geometry {
            batch: x[0],
            in_channels: x[1],
            out_channels: w[0],
            groups,
            input: axes.map(|axis| axis.size),
            kernel: axes.map(|axis| axis.window.kernel),
            stride: axes.map(|axis| axis.window.stride),
            dilation: axes.map(|axis| axis.window.dilation),
            pad_before: axes.map(|axis| axis.before),
            pad_after: axes.map(|axis| axis.after),
        })
    }

    fn output_shape(self, x: &[usize], w: &[usize]) -> Result<Shape> {
        let output = self.geometry(x, w)?.output();
        Ok(ending_in(x, &output[3 - self.stride.len()..]).with(1, w[0]))
    }

    pub(super) fn infer(self, x: &Abstract, w: &Abstract) -> Result<Abstract> {
        Ok(x.with_shape(self.output_shape(x.shape(), w.shape())?))
    }

    pub(super) fn infer_input(self, dy: &Abstract, w: &Abstract, x: &[usize]) -> Result<Abstract> {
        require_result_shape(dy.shape(), &self.output_shape(x, w.shape())?)?;
        Ok(dy.with_shape(x))
    }

    pub(super) fn infer_filter(self, dy: &Abstract, x: &Abstract, w: &[usize]) -> Result<Abstract> {
        require_result_shape(dy.shape(), &self.output_shape(x.shape(), w)?)?;
        Ok(dy.with_shape(w))
    }

    /// A convolution, or its adjoint, in which each example has its own filters: they become groups.
    pub(super) fn of_many_filters(self, inputs: &[Batched], call: &dyn Fn(Self, Tensor, Tensor) -> Tensor) -> Larger {
        let [x, w] = inputs else { return None };
        let grouped = Self { group: self.group * w.count(), ..self };
        w.shared().is_none().then(|| vec![parted_along(&call(grouped, joined_along(x, 1), w.folded()), 1, w.count())])
    }

    pub(super) fn forward<T: Real>(self, x: In<T>, w: In<T>, mut y: Unfilled<T>) -> Result<()> {
        self.geometry(x.shape(), w.shape()).map(|geometry| routines::forward(&geometry, &mut y, &x, &w))
    }

    pub(super) fn input_gradient<T: Real>(self, dy: In<T>, w: In<T>, mut dx: Unfilled<T>) -> Result<()> {
        self.geometry(dx.shape(), w.shape()).map(|geometry| routines::input_gradient(&geometry, &mut dx, &dy, &w))
    }

    pub(super) fn filter_gradient<T: Real>(self, dy: In<T>, x: In<T>, mut dw: Unfilled<T>) -> Result<()> {
        self.geometry(x.shape(), dw.shape()).map(|geometry| routines::filter_gradient(&geometry, &mut dw, &dy, &x))
    }
}

/// The shape of images like `shape`, with the channels of `count` examples.
pub(super) fn with_channels_of(count: usize, shape: &[usize]) -> Shape {
    Shape::from(shape).with(1, count * shape[1])
}
