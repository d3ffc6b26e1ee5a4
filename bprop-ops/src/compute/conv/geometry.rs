//! The sizes of a convolution.

/// Describes the convolution of `x [batch, in_channels, input..]` with `w [out_channels, in_channels / groups,
/// kernel..]` into `y [batch, out_channels, output..]`.
///
/// The arrays list depth, height and width; a 2-D convolution has depth 1. Strides, dilations and `groups` are
/// positive, and `groups` divides both channel counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    pub(crate) batch: usize,
    pub(crate) in_channels: usize,
    pub(crate) out_channels: usize,
    pub(crate) groups: usize,
    pub(crate) input: [usize; 3],
    pub(crate) kernel: [usize; 3],
    pub(crate) stride: [usize; 3],
    pub(crate) dilation: [usize; 3],
    pub(crate) pad_before: [usize; 3],
    pub(crate) pad_after: [usize; 3],
}

impl Geometry {
    /// The spatial sizes of `y`: zero along an axis where the kernel does not fit.
    pub(crate) fn output(&self) -> [usize; 3] {
        std::array::from_fn(|axis| {
            let padded = self.pad_before[axis] + self.input[axis] + self.pad_after[axis];
            let span = self.kernel[axis].saturating_sub(1) * self.dilation[axis] + 1;
            padded.checked_sub(span).map_or(0, |room| room / self.stride[axis] + 1)
        })
    }

    /// The elements in one channel of one input image.
    pub(super) fn in_plane(&self) -> usize {
        self.input.iter().product()
    }

    /// The elements in one channel of one output image.
    pub(super) fn out_plane(&self) -> usize {
        self.output().iter().product()
    }

    /// The elements of the kernel.
    pub(super) fn taps(&self) -> usize {
        self.kernel.iter().product()
    }

    /// The input and the output channels of one group.
    pub(super) fn group_channels(&self) -> (usize, usize) {
        (self.in_channels / self.groups, self.out_channels / self.groups)
    }

    /// The multiply-adds of one pass.
    pub(super) fn work(&self) -> usize {
        (self.batch * self.out_channels * self.out_plane()).saturating_mul(self.group_channels().0 * self.taps())
    }

    /// Whether each output position reads the input at the same position, and nothing else.
    pub(super) fn is_pointwise(&self) -> bool {
        self.kernel == [1; 3] && self.stride == [1; 3] && self.output() == self.input
    }

    /// Checks the operands' lengths, and tells whether there is anything to sum.
    pub(super) fn has_terms<T>(&self, x: &[T], w: &[T], y: &[T]) -> bool {
        assert!(self.in_channels.is_multiple_of(self.groups) && self.out_channels.is_multiple_of(self.groups));
        assert_eq!(x.len(), self.batch * self.in_channels * self.in_plane());
        assert_eq!(w.len(), self.out_channels * self.group_channels().0 * self.taps());
        assert_eq!(y.len(), self.batch * self.out_channels * self.out_plane());
        !(x.is_empty() || w.is_empty() || y.is_empty())
    }
}
