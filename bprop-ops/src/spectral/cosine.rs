//! The cosine transforms, as Fourier transforms of twice the length.

use std::f64::consts::{PI, SQRT_2};

use super::signal::{FFTNorm, length, require_real, resized, scale, table};
use crate::prelude::*;

/// `y[k] = sum over j of c[j] x[j] cos(pi (k + a) (j + b) / m)`, scaled as a transform of length `2 m`.
fn cosine(x: Node, (kind, n, axis, norm): (i64, Option<i64>, i64, Option<FFTNorm>), is_inverse: bool) -> Result<Node> {
    require_real(x)?;
    let axis = x.shape().axis(axis)?;
    let n = length(n, x.shape()[axis] as i64)?;
    ensure!(kind != 1 || n > 1, Value, "type 1 needs a length of 2 or more");
    let (a, b, m) = match (kind, is_inverse) {
        (1, _) => (0.0, 0.0, n - 1),
        (2, false) | (3, true) => (0.0, 0.5, n),
        (3, false) | (2, true) => (0.5, 0.0, n),
        (4, _) => (0.5, 0.5, n),
        _ => return Err(error!(Value, "`type` must be 1, 2, 3 or 4, not {kind}")),
    };
    let x = resized(x, axis, n)?.move_axis(axis as i64, -1);
    // An entry on an axis of symmetry has no mirror image.
    let is_alone = |at: usize, offset: f64| offset == 0.0 && (at == 0 || at == m);
    let (of_input, of_output) = if norm == Some(FFTNorm::Ortho) { (SQRT_2, SQRT_2.recip()) } else { (1.0, 1.0) };
    let before = |part: fn(f64) -> f64| {
        table(x, n, &|j| part(-PI * a * j as f64 / m as f64) * if is_alone(j, b) { of_input } else { 2.0 })
    };
    let after = |part: fn(f64) -> f64| {
        let scale = scale(norm, is_inverse, 2.0 * m as f64);
        table(x, n, &|k| {
            scale * part(PI * (k as f64 + a) * b / m as f64) * if is_alone(k, a) { of_output } else { 1.0 }
        })
    };
    let (real, twice) = (x * before(f64::cos)?, Some(2 * m as i64));
    let spectrum: Node = match a == 0.0 {
        true => RFFT { n: twice, ..RFFT::default() }.call(real),
        false => FFT { n: twice, ..FFT::default() }.call(real.with_imag(x * before(f64::sin)?)),
    };
    let spectrum = resized(spectrum, x.rank() - 1, n)?;
    Ok((spectrum.real() * after(f64::cos)? + spectrum.imag() * after(f64::sin)?).move_axis(-1, axis as i64))
}

macro_rules! transform {
    ($(#[$doc:meta])* $Name:ident $name:tt $method:ident $along:ident, $is_inverse:literal) => {
        $(#[$doc])*
        #[primitive(inputs(x), linear(x), methods($method(), $along(axis)))]
        pub struct $Name {
            /// 1, 2, 3 or 4.
            #[default(2)]
            pub r#type: i64,
            /// The length of the signal, by default the extent. `x` is cut to it, or padded with zeros.
            #[default(None)]
            pub n: Option<i64>,
            /// The axis, which may be negative.
            #[default(-1)]
            pub axis: i64,
            /// As for an `FFT` of length `2 n`, or `2 (n - 1)` for type 1. `"ortho"` makes the matrix orthogonal.
            #[default(None)]
            pub norm: Option<FFTNorm>,
        }

        #[forward]
        impl $Name {
            fn compose(&self, x: Node) -> Result<Node> {
                cosine(x, (self.r#type, self.n, self.axis, self.norm), $is_inverse)
            }

            fn samples() -> Vec<Sample> {
                [2, 4].sampled(|r#type| Sample::new(Self { r#type, ..Self::default() }, Sample::floats([3])))
            }
        }

        #[bprop($name)]
        fn $method(ib: &Builder) -> Result<Grads> {
            ib.through_composition()
        }
    };
}

transform! {
    /// The cosine transform of floats along an axis: `y[k] = sum over j of c[j] x[j] cos(t)`.
    ///
    /// For types 1 to 4, `t` is `pi k j / (n - 1)`, `pi k (j + 1/2) / n`, `pi (k + 1/2) j / n` and
    /// `pi (k + 1/2) (j + 1/2) / n`. `c[j]` is 2, but 1 at both ends for type 1 and at the first for type 3.
    DCT "DCT" dct dct_along, false
}

transform! {
    /// The inverse of the `DCT` of the same `type` and `norm`.
    IDCT "IDCT" idct idct_along, true
}
