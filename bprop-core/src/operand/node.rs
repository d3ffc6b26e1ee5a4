//! The values behind nodes, which are kept in an arena while their rule runs.

use std::fmt::{self, Debug};

use super::{Operand, Tensor};
use crate::operand::context::ARENA;
use crate::operand::trace;
use crate::util::{CollectCold, OnExit, fresh_id};
use crate::{Node, Primitive};

pub(crate) struct Arena {
    /// The innermost expansion, or 0 outside all.
    current: u64,
    values: Vec<(u64, Tensor)>,
}

impl Arena {
    pub(super) const EMPTY: Self = Self { current: 0, values: Vec::new() };
}

/// Runs `body`, and frees the nodes that it made.
pub(crate) fn with_arena<R>(body: impl FnOnce() -> R) -> R {
    let (outer, length) = ARENA.write(|arena| (std::mem::replace(&mut arena.current, fresh_id()), arena.values.len()));
    let _leave = OnExit(|| drop(ARENA.write(|arena| (arena.current = outer, arena.values.split_off(length)))));
    body()
}

impl Node {
    pub(crate) fn new(value: Tensor) -> Self {
        ARENA.write(|arena| {
            let node = Self { expansion: arena.current, index: arena.values.len() };
            if arena.current != 0 {
                arena.values.push((arena.current, value));
            }
            node
        })
    }

    pub(crate) fn value(self) -> Tensor {
        ARENA.read(|arena| match arena.values.get(self.index) {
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
        Some((primitive.clone(), inputs.into_iter().map(Self::new).collect_cold()))
    }
}

impl Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Debug::fmt(&self.value(), f)
    }
}
