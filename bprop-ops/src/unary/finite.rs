//! Finding and replacing values that are not finite.

use crate::prelude::*;

/// Whether `x` is NaN, which an integer or a bool never is.
#[primitive(inputs(x), no_grad(x))]
pub struct IsNan;

#[forward]
impl IsNan {
    fn element<T: Element>(x: T) -> bool {
        x.to_f64().is_nan()
    }

    #[complex]
    fn of_complex(x: Node) -> Node {
        x.real().is_nan().logical_or(x.imag().is_nan())
    }
}

/// Whether `x` is +inf or -inf, which an integer or a bool never is.
#[primitive(inputs(x), no_grad(x))]
pub struct IsInf;

#[forward]
impl IsInf {
    fn element<T: Element>(x: T) -> bool {
        x.to_f64().is_infinite()
    }

    #[complex]
    fn of_complex(x: Node) -> Node {
        x.real().is_inf().logical_or(x.imag().is_inf())
    }
}

/// Whether `x` is neither NaN nor infinite, as every integer and bool is.
#[primitive(inputs(x), no_grad(x))]
pub struct IsFinite;

#[forward]
impl IsFinite {
    fn element<T: Element>(x: T) -> bool {
        x.to_f64().is_finite()
    }

    #[complex]
    fn of_complex(x: Node) -> Node {
        x.real().is_finite().logical_and(x.imag().is_finite())
    }
}

/// Replaces NaN and the infinities, so integers stay as they are. The gradient is 0 where a value was replaced.
#[primitive(inputs(x))]
pub struct NanToNum {
    /// What replaces NaN; 0 if absent.
    #[default(None)]
    pub nan: Option<f64>,
    /// What replaces +inf; the largest finite value if absent.
    #[default(None)]
    pub posinf: Option<f64>,
    /// What replaces -inf; the most negative finite value if absent.
    #[default(None)]
    pub neginf: Option<f64>,
}

#[forward]
impl NanToNum {
    fn element<T: Number>(&self, x: T) -> T {
        let infinite = if x > T::ZERO { self.posinf.map_or(T::MAX, T::of) } else { self.neginf.map_or(T::MIN, T::of) };
        let replacement = if x.is_nan() { self.nan.map_or(T::ZERO, T::of) } else { infinite };
        if x.to_f64().is_finite() { x } else { replacement }
    }
}

#[bprop("NanToNum")]
fn nan_to_num(x: Node, dout: Node) -> Grads {
    Grads { x: x.is_finite().select(dout, 0.0) }
}
