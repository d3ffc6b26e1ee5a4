//! The windows of a pooling.

use super::spans::Spans;
use super::window::{Sliding, Window, ending_in, require_images, require_result_shape, three_axes};
use crate::prelude::*;

/// Declares a primitive with the attributes of a pooling over two axes, and perhaps one more.
macro_rules! pooling_2d {
    ($(#[$meta:meta])* pub struct $name:ident { $($(#[$doc:meta])* pub $field:ident: $ty:ty,)? }) => {
        $(#[$meta])*
        pub struct $name {
            /// The height and width of a window.
            #[default([1, 1])]
            pub kernel_size: [usize; 2],
            /// The distance between windows, down and across.
            #[default([1, 1])]
            pub strides: [usize; 2],
            /// `Valid` or `Same`.
            #[default(WindowPadding::Valid)]
            pub pad_mode: WindowPadding,
            $($(#[$doc])* pub $field: $ty,)?
        }

        impl $name {
            fn pooling(&self) -> Pooling<'_> {
                let Self { kernel_size, strides, pad_mode, .. } = self;
                Pooling { kernel_size, strides, pad_mode: *pad_mode, pad: None, ceil_mode: false }
            }

            fn like(other: Pooling<'_>, $($field: Shape)?) -> Self {
                let [kernel_size, strides] = [other.kernel_size, other.strides].map(|sizes| [sizes[0], sizes[1]]);
                let pad_mode = other.pad_mode;
                Self { kernel_size, strides, pad_mode, $($field: std::array::from_fn(|axis| $field[axis]))? }
            }
        }
    };
}

/// Declares a primitive with the attributes of a pooling over three axes, of which `$pad` is the padding, and more.
macro_rules! pooling_3d {
    ($pad:ident, $(#[$meta:meta])* pub struct $name:ident { $($(#[$($option:tt)*])* pub $field:ident: $ty:tt,)* }) => {
        $(#[$meta])*
        pub struct $name {
            /// The depth, height and width of a window.
            #[default([1, 1, 1])]
            pub kernel_size: [usize; 3],
            /// The distance between windows along each axis.
            #[default([1, 1, 1])]
            pub strides: [usize; 3],
            /// How the input is padded.
            #[default(WindowPadding::Valid)]
            pub pad_mode: WindowPadding,
            /// The padding of mode `Pad`: front, back, top, bottom, left and right. Each is smaller than the kernel,
            /// and each pair is at most the kernel in sum.
            #[default([0; 6])]
            pub $pad: [usize; 6],
            /// Whether a last window that overhangs the padded input is kept, cut short, if it starts on a real cell.
            #[default(false)]
            pub ceil_mode: bool,
            $($(#[$($option)*])* pub $field: $ty,)*
        }

        impl $name {
            fn pooling(&self) -> Pooling<'_> {
                let Self { kernel_size, strides, pad_mode, ceil_mode, .. } = self;
                Pooling { kernel_size, strides, pad_mode: *pad_mode, pad: Some(self.$pad), ceil_mode: *ceil_mode }
            }

            fn like(other: Pooling<'_>, $($field: $ty),*) -> Self {
                let Pooling { kernel_size, strides, pad_mode, pad, ceil_mode } = other;
                let [kernel_size, strides] = [kernel_size, strides].map(|sizes| [sizes[0], sizes[1], sizes[2]]);
                Self { kernel_size, strides, pad_mode, $pad: pad.unwrap_or_default(), ceil_mode, $($field),* }
            }
        }
    };
}
pub(super) use {pooling_2d, pooling_3d};

/// The attributes of a pooling.
#[derive(Clone, Copy)]
pub(super) struct Pooling<'a> {
    pub(super) kernel_size: &'a [usize],
    pub(super) strides: &'a [usize],
    pub(super) pad_mode: WindowPadding,
    /// Nothing if the primitive has no mode `Pad`.
    pub(super) pad: Option<[usize; 6]>,
    pub(super) ceil_mode: bool,
}

/// The poolings that are checked, each with the shapes of its input and its result.
pub(super) const SAMPLE_2D: (Pooling, [usize; 4], [usize; 4]) = (
    Pooling { kernel_size: &[2, 3], strides: &[1, 2], pad_mode: WindowPadding::Same, pad: None, ceil_mode: false },
    [1, 2, 2, 4],
    [1, 2, 2, 2],
);
pub(super) const SAMPLE_3D: (Pooling, [usize; 5], [usize; 5]) = (
    Pooling {
        kernel_size: &[2, 2, 2],
        strides: &[1, 2, 2],
        pad_mode: WindowPadding::Pad,
        pad: Some([1, 0, 0, 0, 0, 0]),
        ceil_mode: true,
    },
    [1, 1, 2, 2, 3],
    [1, 1, 2, 1, 2],
);

impl Pooling<'_> {
    /// The windows along the depth, height and width of `x`.
    pub(super) fn axes(self, x: &[usize]) -> Result<[Sliding; 3]> {
        require_images("x", x, self.strides.len())?;
        let has_mode = self.pad.is_some() || self.pad_mode != WindowPadding::Pad;
        ensure!(has_mode, Value, "pad_mode must be \"valid\" or \"same\", not \"pad\"");
        three_axes(self.strides.len(), |axis| self.slide(axis, x[2 + axis]))
    }

    fn slide(self, axis: usize, size: usize) -> Result<Sliding> {
        let (kernel, stride) = (self.kernel_size[axis], self.strides[axis]);
        let pad = self.pad.map_or([0, 0], |pad| [pad[2 * axis], pad[2 * axis + 1]]);
        let mut sliding = Window { kernel, stride, dilation: 1 }.slide(size, self.pad_mode, pad)?;
        let is_small = pad[0].max(pad[1]) < kernel && pad[0] + pad[1] <= kernel;
        ensure!(is_small, Value, "the padding {pad:?} is too large for a kernel of size {kernel}");
        ensure!(size > 0, Value, "a spatial axis is empty, so a window would hold no cell");
        let is_exact = (sliding.before + size + sliding.after - kernel).is_multiple_of(stride);
        if self.ceil_mode && !is_exact && sliding.count * stride < sliding.before + size {
            sliding.count += 1;
        }
        Ok(sliding)
    }

    pub(super) fn infer(self, x: &Abstract) -> Result<Abstract> {
        let counts = self.axes(x.shape())?.map(|axis| axis.count);
        Ok(x.with_shape(ending_in(x.shape(), &counts[3 - self.strides.len()..])))
    }

    pub(super) fn infer_input(self, dy: &Abstract, x: &[usize]) -> Result<Abstract> {
        let x = dy.with_shape(x);
        require_result_shape(dy.shape(), self.infer(&x)?.shape())?;
        Ok(x)
    }
}

impl Sliding {
    /// The real cells of each window.
    pub(super) fn spans(&self) -> Spans {
        let real = |padded: usize| padded.saturating_sub(self.before).min(self.size);
        let Window { kernel, stride, .. } = self.window;
        Spans::new(self.size, self.count, |place| real(place * stride)..real(place * stride + kernel))
    }

    /// The number of real and padding cells in a window.
    pub(super) fn padded_cells(&self, place: usize) -> usize {
        self.window.kernel.min(self.before + self.size + self.after - place * self.window.stride)
    }
}
