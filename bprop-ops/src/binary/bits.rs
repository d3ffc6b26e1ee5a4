//! Operations on the bits of numbers.

use crate::prelude::*;

fn refuse_floats(x: &Abstract) -> Result<()> {
    ensure!(!x.dtype().is_float(), Type, "takes integers or bools, not {x}");
    Ok(())
}

/// Declares an operation on the bits of two tensors.
macro_rules! bitwise {
    ($($(#[$doc:meta])* $name:ident |$x:ident, $y:ident| $bits:expr;)*) => {$(
        $(#[$doc])*
        #[primitive(inputs(x, y), outputs(out), no_grad(x, y))]
        pub struct $name;

        #[forward]
        impl $name {
            fn validate(x: &Abstract, _y: &Abstract) -> Result<()> {
                refuse_floats(x)
            }

            fn element<T: Element>(x: T, y: T) -> T {
                let ($x, $y) = (x.cast::<i64>(), y.cast::<i64>());
                if is_refused::<T>() { T::ZERO } else { T::of_integer($bits) }
            }
        }
    )*};
}

/// Spares the compiler the loops that never run.
const fn is_refused<T: Element>() -> bool {
    matches!(T::DTYPE, DType::F32 | DType::F64)
}

bitwise! {
    /// The bits that are set in both of two tensors of integers or bools.
    BitwiseAnd |x, y| x & y;
    /// The bits that are set in either of two tensors of integers or bools.
    BitwiseOr |x, y| x | y;
    /// The bits that are set in exactly one of two tensors of integers or bools.
    BitwiseXor |x, y| x ^ y;
    /// The bits of the integers `x` moved `y` places up, with zeros behind them. A negative `y` moves them all out.
    LeftShift |x, y| if (0..64).contains(&y) { x << y } else { 0 };
    /// The bits of the integers `x` moved `y` places down, with the sign behind them. A negative `y` moves them all out.
    RightShift |x, y| x >> y.cast_unsigned().min(63);
}

/// Integers or bools with every bit flipped.
#[primitive(inputs(x), no_grad(x))]
pub struct BitwiseNot;

#[forward]
impl BitwiseNot {
    fn compose(x: Node) -> Result<Node> {
        refuse_floats(&x.meta()?)?;
        Ok(if x.dtype() == DType::Bool { x.logical_not() } else { x.bitwise_xor(-1) })
    }
}

/// The float that comes next after `x` in the direction of `other`, or `other` if they are equal.
///
/// `x` gets the whole gradient.
#[primitive(inputs(x, other), outputs(out))]
pub struct NextAfter;

#[forward]
impl NextAfter {
    fn element<T: Real>(x: T, other: T) -> T {
        // Floats of one sign are in the order of their bits.
        let step = if (x == T::ZERO) | ((x < other) == (x > T::ZERO)) { 1 } else { -1 };
        let start = if x == T::ZERO { x.copysign(other) } else { x };
        let next = match T::DTYPE {
            DType::F32 => f32::from_bits(start.cast::<f32>().to_bits().wrapping_add_signed(step)).cast(),
            _ => T::of(f64::from_bits(start.to_f64().to_bits().wrapping_add_signed(step.into()))),
        };
        if (x < other) | (x > other) {
            next
        } else if x.is_nan() {
            x
        } else {
            other
        }
    }
}

#[bprop("NextAfter")]
fn next_after(other: Node, dout: Node) -> Grads {
    Grads { x: dout, other: other.out_zeros() }
}

/// The magnitude of `x` with the sign of `other`, also of a zero or a NaN. The gradient at an `x` of 0 is 0.
#[primitive(inputs(x, other), outputs(out))]
pub struct CopySign;

#[forward]
impl CopySign {
    fn element<T: Real>(x: T, other: T) -> T {
        x.copysign(other)
    }
}

#[bprop("CopySign")]
fn copy_sign(x: Node, other: Node, out: Node, dout: Node) -> Grads {
    Grads { x: dout * x.sign() * out.sign(), other: other.out_zeros() }
}
