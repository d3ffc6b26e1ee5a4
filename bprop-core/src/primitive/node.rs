//! The two types that a declaration passes on without looking inside.

use super::Op;
use crate::Result;
use crate::value::Array;

/// A symbolic tensor in a rule or a composition. It has a dtype and a shape, and no data.
///
/// It has the operators and methods of a [`Tensor`](crate::Tensor). It is valid until its rule returns; using it later is an error.
///
/// ```
/// # use bprop::prelude::*;
/// #[bprop("Tanh", scoped)]
/// fn tanh(out: Node, dout: Node) -> Grads {
///     Grads { x: dout * (1.0 - out * out) }
/// }
///
/// bprop::with_override(&tanh(), || bprop::check(Tanh))?;
/// # Ok::<(), bprop::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Node {
    pub(crate) expansion: u64,
    pub(crate) index: usize,
}

/// One call of a primitive, for the checker. Keep it to a few dozen elements, in `f64`, and away from kinks.
pub struct Sample(pub(crate) Result<(Op, Vec<Array>)>);
