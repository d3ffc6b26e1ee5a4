//! The discrete Fourier transforms, of any length and in `n log n` time.

use super::kernels::{Fourier, HermitianFourier, RealFourier};
use super::signal::{FFTNorm, as_complex, length, require_real, resized, scale};
use crate::complex::complex_sample;
use crate::prelude::*;

/// The axes of a transform, each with the length that is given for it.
struct Axes(Vec<(usize, Option<i64>)>, Option<FFTNorm>);

impl Axes {
    fn new(x: Node, s: Option<&[i64]>, dim: Option<&[i64]>, norm: Option<FFTNorm>) -> Result<Self> {
        let last: Vec<i64> = (-(s.map_or(x.rank(), <[_]>::len) as i64)..0).collect();
        let axes = x.shape().axes(dim.unwrap_or(&last))?;
        ensure!(!axes.is_empty(), Value, "needs at least one axis");
        ensure!(s.is_none_or(|s| s.len() == axes.len()), Value, "`s` and `dim` differ in length");
        Ok(Self(axes.into_iter().enumerate().map(|(at, axis)| (axis, s.map(|s| s[at]))).collect(), norm))
    }

    fn complex(&self, x: Node, inverse: bool) -> Result<Node> {
        let (mut x, mut size) = (as_complex(x)?, 1.0);
        for &(axis, given) in &self.0 {
            let n = length(given, x.shape()[axis] as i64)?;
            (x, size) = (resized(x, axis, n)?, size * n as f64);
        }
        let axes: Vec<i64> = self.0.iter().map(|&(axis, _)| axis as i64).collect();
        Ok(if axes.is_empty() { x } else { Fourier { axes, inverse, scale: scale(self.1, inverse, size) }.call(x) })
    }

    /// The axis that is listed last, with its length, and the others.
    fn split(mut self) -> ((usize, Option<i64>), Self) {
        (self.0.pop().unwrap_or_default(), self)
    }

    fn forward(self, x: Node) -> Result<Node> {
        self.complex(x, false)
    }

    fn inverse(self, x: Node) -> Result<Node> {
        self.complex(x, true)
    }

    fn forward_of_real(self, x: Node) -> Result<Node> {
        require_real(x)?;
        let ((axis, given), others) = self.split();
        let n = length(given, x.shape()[axis] as i64)?;
        let kernel = RealFourier { scale: scale(others.1, false, n as f64) };
        let half: Node = kernel.call(resized(x, axis, n)?.move_axis(axis as i64, -1));
        half.meta()?;
        others.forward(half.move_axis(-1, axis as i64))
    }

    fn inverse_to_real(self, x: Node) -> Result<Node> {
        let ((axis, given), others) = self.split();
        let n = length(given, 2 * (x.shape()[axis] as i64 - 1))?;
        let kernel = HermitianFourier { n, scale: scale(others.1, true, n as f64) };
        let half = others.inverse(resized(x, axis, n / 2 + 1)?)?;
        Ok(kernel.call::<Node>(half.move_axis(axis as i64, -1)).move_axis(-1, axis as i64))
    }
}

/// Declares a transform along one axis, and its form for several.
macro_rules! transforms {
    (
        $(#[$one_doc:meta])* $One:ident $one_name:tt $one:ident $one_along:ident;
        $(#[$many_doc:meta])* $Many:ident $many_name:tt $many:ident $many_over:ident;
        $method:ident, $($sample:expr),+
    ) => {
        $(#[$one_doc])*
        #[primitive(inputs(x), linear(x), methods($one(), $one_along(dim)))]
        pub struct $One {
            /// The length of the signal, by default that which `x` has. `x` is cut to fit it, or padded with zeros.
            #[default(None)]
            pub n: Option<i64>,
            /// The axis, which may be negative.
            #[default(-1)]
            pub dim: i64,
            /// `"backward"`, which is the default, divides the inverse by the length. `"forward"` divides the forward
            /// transform, and `"ortho"` both by the root.
            #[default(None)]
            pub norm: Option<FFTNorm>,
        }

        #[forward]
        impl $One {
            fn compose(&self, x: Node) -> Result<Node> {
                Axes::new(x, self.n.as_ref().map(std::slice::from_ref), Some(&[self.dim]), self.norm)?.$method(x)
            }

            fn samples() -> Vec<Sample> {
                vec![$(Sample::new(Self { n: Some(5), dim: 0, norm: Some(FFTNorm::Ortho) }, $sample(&[2, 1]))),+]
            }
        }

        #[bprop($one_name)]
        fn $one(ib: &Builder) -> Result<Grads> {
            ib.through_composition()
        }

        $(#[$many_doc])*
        #[primitive(inputs(x), linear(x), methods($many(), $many_over(dim)))]
        pub struct $Many {
            /// The `n` of each axis.
            #[default(None)]
            pub s: Option<Vec<i64>>,
            /// One or more distinct axes, which may be negative. By default they are the last `len(s)`, or all.
            #[default(None)]
            pub dim: Option<Vec<i64>>,
            /// As for `FFT`, with each axis scaled by its own length.
            #[default(None)]
            pub norm: Option<FFTNorm>,
        }

        #[forward]
        impl $Many {
            fn compose(&self, x: Node) -> Result<Node> {
                Axes::new(x, self.s.as_deref(), self.dim.as_deref(), self.norm)?.$method(x)
            }

            fn samples() -> Vec<Sample> {
                vec![$(Sample::new(Self { s: Some(vec![2, 4]), ..Self::default() }, $sample(&[3, 2]))),+]
            }
        }

        #[bprop($many_name)]
        fn $many(ib: &Builder) -> Result<Grads> {
            ib.through_composition()
        }
    };
}

transforms! {
    /// `y[k] = sum over j of x[j] exp(-2 pi i j k / n)` along an axis. `x` is complex, `f32` or `f64`, and `y` is complex.
    FFT "FFT" fft fft_along;
    /// `FFT` along several axes.
    FFTN "FFTN" fftn fft_over;
    forward, complex_sample
}

transforms! {
    /// The inverse of the `FFT` of the same `norm`, with `exp(2 pi i j k / n)`. `x` is complex, `f32` or `f64`.
    IFFT "IFFT" ifft ifft_along;
    /// `IFFT` along several axes.
    IFFTN "IFFTN" ifftn ifft_over;
    inverse, complex_sample
}

transforms! {
    /// The first `n / 2 + 1` entries of the `FFT` of an `x` of `f32` or `f64`. The others are their conjugates.
    RFFT "RFFT" rfft rfft_along;
    /// `RFFT` along the axis that is listed last, and then `FFT` along the others.
    RFFTN "RFFTN" rfftn rfft_over;
    forward_of_real, Sample::floats
}

transforms! {
    /// The real signal of length `n` whose `RFFT` is `x`. For `m` entries, `n` is by default `2 (m - 1)`.
    ///
    /// The imaginary parts of `x[0]`, and of `x[n / 2]` for an even `n`, are never read and get a gradient of 0.
    IRFFT "IRFFT" irfft irfft_along;
    /// `IFFT` along every axis but the one that is listed last, and then `IRFFT` along that one.
    IRFFTN "IRFFTN" irfftn irfft_over;
    inverse_to_real, Sample::floats, complex_sample
}
