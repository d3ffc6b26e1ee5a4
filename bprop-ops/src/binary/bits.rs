//! Operations on the bits of numbers.

use crate::prelude::*;

fn refuse_floats(x: &Abstract) -> Result<()> {
    ensure!(!x.dtype().is_float(), Type, "takes integers or bools, not {x}");
    Ok(())
}

/// Declares an operation on the bits of two tensors.
macro_rules! bitwise {
    ($($(#[$doc:meta])* $name:ident $operator:tt;)*) => {$(
        $(#[$doc])*
        #[primitive(inputs(x, y), outputs(out), no_grad(x, y))]
        pub struct $name;

        #[forward]
        impl $name {
            fn validate(x: &Abstract, _y: &Abstract) -> Result<()> {
                refuse_floats(x)
            }

            fn element<T: Element>(x: T, y: T) -> T {
                if is_refused::<T>() { T::ZERO } else { T::of_integer(x.cast::<i64>() $operator y.cast::<i64>()) }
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
    BitwiseAnd &;
    /// The bits that are set in either of two tensors of integers or bools.
    BitwiseOr |;
    /// The bits that are set in exactly one of two tensors of integers or bools.
    BitwiseXor ^;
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
