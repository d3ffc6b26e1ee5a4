//! Powers and logarithms to the bases 2 and 10.

use std::f64::consts::{LN_2, LOG2_E, LOG10_E};

use crate::prelude::*;

/// `2^x`, exact where `x` is whole.
#[primitive(inputs(x))]
pub struct Exp2;

#[forward]
impl Exp2 {
    fn element<T: Real>(x: T) -> T {
        let limit = T::of(if T::DTYPE == DType::F32 { 250.0 } else { 2000.0 });
        let x = if x.abs() > limit { limit.copysign(x) } else { x };
        let (whole, terms) = (x.round_ties_even(), if T::DTYPE == DType::F32 { 8 } else { 14 });
        let mut series = T::ONE;
        for k in (1..terms).rev() {
            series = ((x - whole) * T::of(LN_2 / f64::from(k))).mul_add(series, T::ONE);
        }
        times_two_to(series, whole)
    }
}

#[bprop("Exp2")]
fn exp2(x: Node, dout: Node) -> Grads {
    // `out` overflows before its slope does.
    Grads { x: dout * ((x - 1.0).exp2() * (2.0 * LN_2)) }
}

/// `x 2^whole`, in two steps so that the result may be subnormal.
#[inline(always)]
fn times_two_to<T: Real>(x: T, whole: T) -> T {
    let half = (T::of(0.5) * whole).floor();
    x * two_to(half) * two_to(whole - half)
}

#[inline(always)]
fn two_to<T: Real>(whole: T) -> T {
    // The sum leaves the biased exponent in the last bits.
    match T::DTYPE {
        DType::F32 => f32::from_bits((whole.cast::<f32>() + (127 + (1 << 23)) as f32).to_bits() << 23).cast(),
        _ => T::of(f64::from_bits((whole.to_f64() + (1023 + (1u64 << 52)) as f64).to_bits() << 52)),
    }
}

/// The logarithm to base 2, exact at the powers of 2. At 0 it is -inf, with a derivative of +inf.
#[primitive(inputs(x), domain(x = 0.2..3.0))]
pub struct Log2;

#[forward]
impl Log2 {
    fn element<T: Real>(x: T) -> T {
        let log = x.ln() * T::of(LOG2_E);
        let whole = log.round_ties_even();
        if times_two_to(T::ONE, whole) == x { whole } else { log }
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
