//! A value in a rule: a handle into the arena of the expansion that is running on this thread.

use std::cell::RefCell;
use std::fmt::{self, Debug};

use super::{Operand, Tensor};
use crate::Primitive;
use crate::cache::fresh_id;
use crate::ir::trace;

/// A symbolic tensor in a rule or a composition. It has a dtype and a shape, and no data.
///
/// It has the operators and methods of a [`Tensor`]. It is valid until its rule returns; using it later is an error.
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
    expansion: u64,
    index: usize,
}

struct Arena {
    /// The innermost expansion, or 0 outside all.
    current: u64,
    values: Vec<(u64, Tensor)>,
}

thread_local!(static ARENA: RefCell<Arena> = const { RefCell::new(Arena { current: 0, values: Vec::new() }) });

/// Runs `body`, and frees the nodes that it made.
pub(crate) fn with_arena<R>(body: impl FnOnce() -> R) -> R {
    struct Leave(u64, usize);
    impl Drop for Leave {
        fn drop(&mut self) {
            drop(ARENA.with_borrow_mut(|arena| {
                arena.current = self.0;
                arena.values.split_off(self.1)
            }));
        }
    }
    let _leave =
        ARENA.with_borrow_mut(|arena| Leave(std::mem::replace(&mut arena.current, fresh_id()), arena.values.len()));
    body()
}

impl Node {
    pub(crate) fn new(value: Tensor) -> Self {
        ARENA.with_borrow_mut(|arena| {
            let node = Self { expansion: arena.current, index: arena.values.len() };
            if arena.current != 0 {
                arena.values.push((arena.current, value));
            }
            node
        })
    }

    pub(crate) fn value(self) -> Tensor {
        ARENA.with_borrow(|arena| match arena.values.get(self.index) {
            Some((expansion, value)) if *expansion == self.expansion => value.clone(),
            _ => Tensor::failed(trace::escaped()),
        })
    }

    pub(crate) fn is(self, other: Self) -> bool {
        (self.expansion, self.index) == (other.expansion, other.index)
    }

    /// A tensor as a constant of the rule.
    pub fn constant(value: &Tensor) -> Self {
        Self::new(value.clone())
    }

    /// The symbolic zero with this node's dtype and shape: the gradient of an input that nothing flows into.
    ///
    /// It takes no memory, and its product with anything, NaN included, is a symbolic zero.
    pub fn out_zeros(self) -> Self {
        Self::new(Tensor::or_failed(self.meta().map(|meta| Tensor::symbolic_zeros(meta.gradient()))))
    }

    /// Whether this is a symbolic zero, as the `dout` of an unused output is.
    pub fn is_zero(self) -> bool {
        self.value().is_symbolic_zero()
    }

    /// The call that made this node and its inputs, if that was a call of `P`. A pass matches patterns with this.
    pub fn producer<P: Primitive>(self) -> Option<(P, Vec<Self>)> {
        let (site, inputs) = trace::producer(&self.value())?;
        let primitive = (&*site.op.primitive as &dyn std::any::Any).downcast_ref::<P>()?;
        Some((primitive.clone(), inputs.into_iter().map(Self::new).collect()))
    }
}

impl Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Debug::fmt(&self.value(), f)
    }
}
