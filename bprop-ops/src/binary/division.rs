//! Quotients and remainders.

use crate::prelude::*;

/// `x / y` for floats, the same as [`Div`].
#[primitive(inputs(x, y), outputs(out), linear(x), domain(y = 0.5..2.0), instruction(div))]
pub struct RealDiv;

#[forward]
impl RealDiv {
    fn element<T: Real>(x: T, y: T) -> T {
        x / y
    }
}

#[bprop("RealDiv")]
fn real_div(y: Node, out: Node, dout: Node) -> Grads {
    Grads { x: dout / y, y: -(dout / y) * out }
}

/// The exact quotient `x / y` rounded down, for floats and integers. An integer divided by 0 is 0.
///
/// Both gradients are zero, also at the jumps.
#[primitive(inputs(x, y), outputs(out), domain(y = 0.5..2.0))]
pub struct FloorDiv;

#[forward]
impl FloorDiv {
    fn element<T: Number>(x: T, y: T) -> T {
        if T::DTYPE.is_float() {
            return floor_quotient::<T::Quotient>(x.cast(), y.cast()).cast();
        }
        let quotient = if y == T::ZERO { 0 } else { x.cast::<i64>().wrapping_div(y.cast()) };
        T::of_integer(quotient - i64::from(opposes(remainder(x, y), y)))
    }
}

#[bprop("FloorDiv")]
fn floor_div(x: Node, y: Node) -> Grads {
    Grads { x: x.out_zeros(), y: y.out_zeros() }
}

/// `x - floor(x / y) * y`, which has the sign of `y`, for floats and integers. An integer modulo 0 is 0.
///
/// The gradients are `dout` and `-dout * floor(x / y)`, also at the jumps.
#[primitive(inputs(x, y), outputs(out), domain(y = 0.5..2.0))]
pub struct FloorMod;

#[forward]
impl FloorMod {
    fn element<T: Number>(x: T, y: T) -> T {
        let rest = remainder(x, y);
        let zero = if y < T::ZERO { T::of(-0.0) } else { T::ZERO };
        if opposes(rest, y) {
            rest.plus(y)
        } else if rest == T::ZERO {
            zero
        } else {
            rest
        }
    }
}

#[bprop("FloorMod")]
fn floor_mod(x: Node, y: Node, dout: Node) -> Grads {
    Grads { x: dout, y: -dout * x.floor_div(y) }
}

/// `x - trunc(x / y) * y`, which has the sign of `x`, for floats and integers. An integer modulo 0 is 0.
///
/// The gradients are `dout` and `-dout * trunc(x / y)`, also at the jumps.
#[primitive(inputs(x, y), outputs(out), domain(y = 0.5..2.0), methods(fmod()))]
pub struct Mod;

#[forward]
impl Mod {
    fn element<T: Number>(x: T, y: T) -> T {
        remainder(x, y)
    }
}

#[bprop("Mod")]
fn fmod(x: Node, y: Node, dout: Node) -> Grads {
    // `x / y` may round up to a whole number.
    Grads { x: dout, y: -dout * (x.abs().floor_div(y.abs()) * x.sign() * y.sign()) }
}

/// Whether a remainder is nonzero and has the other sign than the divisor.
#[inline(always)]
fn opposes<T: Number>(rest: T, y: T) -> bool {
    if y < T::ZERO { rest > T::ZERO } else { rest < T::ZERO }
}

#[inline(always)]
fn floor_quotient<T: Real>(x: T, y: T) -> T {
    // The division may have rounded up to a whole number, which the exact remainder shows.
    let quotient = (x / y).floor();
    let rest = if y.is_infinite() { x } else { quotient.mul_add(-y, x) };
    if opposes(rest, y) { quotient - T::ONE } else { quotient }
}

/// The exact remainder with the sign of `x`.
#[inline(always)]
fn remainder<T: Number>(x: T, y: T) -> T {
    if !T::DTYPE.is_float() {
        return T::of_integer(x.cast::<i64>().checked_rem(y.cast()).unwrap_or(0));
    }
    let (x, y) = (x.to_f64(), y.to_f64());
    if T::DTYPE == DType::F32 {
        return T::of(if y.is_infinite() && x.is_finite() {
            x
        } else {
            single_remainder(x.abs(), y.abs()).copysign(x)
        });
    }
    let quotient = floor_quotient(x.abs(), y.abs());
    // Long division is slow, and needed only where the quotient is not an exact integer.
    let is_exact = quotient < 1.0 / f64::EPSILON && y.is_finite();
    T::of(if is_exact { quotient.mul_add(-y.abs(), x.abs()).copysign(x) } else { x % y })
}

/// The exact remainder of two `f32`s that are not negative. It takes off 47 bits of the quotient at a time, with no branch.
#[inline(always)]
fn single_remainder(x: f64, y: f64) -> f64 {
    let (inverse, mut rest) = (y.recip(), x);
    for stage in (0..6).rev() {
        let scale = f64::from_bits((1023 + 47 * stage) << 52);
        rest = (rest * (inverse / scale)).round_ties_even().mul_add(-y * scale, rest);
    }
    if rest < 0.0 { rest + y } else { rest }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_remainder_of_singles_is_exact() {
        let mut rng = fastrand::Rng::with_seed(1);
        let edges = [0.0, -0.0, 1.0, 3.0, 1e-45, f32::MAX, f32::INFINITY, f32::NAN];
        let pairs = edges.into_iter().flat_map(|x| edges.map(|y| [x, y]));
        for [x, y] in pairs.chain((0..100_000).map(|_| [(); 2].map(|()| f32::from_bits(rng.u32(..))))) {
            let (found, expected) = (super::remainder(x, y), x % y);
            assert!(
                found.to_bits() == expected.to_bits() || found.is_nan() && expected.is_nan(),
                "{x} % {y} is not {found}"
            );
        }
    }
}
