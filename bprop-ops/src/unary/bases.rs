//! Powers and logarithms to the bases 2 and 10.

use std::f64::consts::{LN_2, LOG2_E, LOG10_E};

use crate::prelude::*;

/// `2^x`, exact where `x` is whole.
#[primitive(inputs(x))]
pub struct Exp2;

#[forward]
impl Exp2 {
    fn element<T: Real>(x: T) -> T {
        let x = if x.abs() > T::of(2000.0) { T::of(2000.0).copysign(x) } else { x };
        let whole = x.round_ties_even();
        T::of(times_two_to(((x - whole) * T::of(LN_2)).exp().to_f64(), whole.to_f64()))
    }
}

#[bprop("Exp2")]
fn exp2(out: Node, dout: Node) -> Grads {
    Grads { x: dout * (out * LN_2) }
}

/// `x 2^whole`, in two steps so that the result may be subnormal.
#[inline(always)]
fn times_two_to(x: f64, whole: f64) -> f64 {
    // The sum leaves the biased exponent in the last bits.
    let power = |exponent: f64| f64::from_bits((exponent + (1023.0 + (1u64 << 52) as f64)).to_bits() << 52);
    let half = (0.5 * whole).floor();
    x * power(half) * power(whole - half)
}

/// The logarithm to base 2, exact at the powers of 2. At 0 it is -inf, with a derivative of +inf.
#[primitive(inputs(x), domain(x = 0.2..3.0))]
pub struct Log2;

#[forward]
impl Log2 {
    fn element<T: Real>(x: T) -> T {
        let log = x.ln() * T::of(LOG2_E);
        let whole = log.round_ties_even();
        if times_two_to(1.0, whole.to_f64()) == x.to_f64() { whole } else { log }
    }
}

#[bprop("Log2")]
fn log2(x: Node, dout: Node) -> Grads {
    Grads { x: dout * (LOG2_E / x) }
}

/// The logarithm to base 10, exact at the powers of 10. At 0 it is -inf, with a derivative of +inf.
#[primitive(inputs(x), domain(x = 0.2..3.0))]
pub struct Log10;

#[forward]
impl Log10 {
    fn element<T: Real>(x: T) -> T {
        let log = x.ln() * T::of(LOG10_E);
        let whole = log.round_ties_even();
        // Within its own rounding error of a whole number, the logarithm is taken for that.
        if (log - whole).abs() <= T::EPSILON * whole.abs() { whole } else { log }
    }
}

#[bprop("Log10")]
fn log10(x: Node, dout: Node) -> Grads {
    Grads { x: dout * (LOG10_E / x) }
}
