//! What a tape node keeps for its backward function.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::BackwardFunc;
use super::replay::Discarded;
use crate::{Result, Tensor, error};

/// MindSpore's `FunctionContext`. An input or output whose data the backward function does not read is `None`.
#[derive(Clone)]
pub(crate) struct FunctionContext {
    /// None for a leaf.
    pub(super) function: Option<Arc<dyn BackwardFunc>>,
    pub(super) inputs: SmallVec<[Option<Tensor>; 2]>,
    pub(super) outputs: SmallVec<[Option<Tensor>; 1]>,
    pub(super) discarded: Option<Arc<Discarded>>,
    douts: SmallVec<[Option<Tensor>; 1]>,
}

impl FunctionContext {
    /// A context that has saved nothing, with an empty `dout` slot for each output.
    #[inline]
    pub(crate) fn new(function: Option<Arc<dyn BackwardFunc>>, outputs: usize) -> Self {
        let empty = || if outputs == 1 { SmallVec::from_buf([None]) } else { smallvec![None; outputs] };
        Self { function, inputs: SmallVec::new(), outputs: empty(), discarded: None, douts: empty() }
    }

    #[inline]
    pub(crate) fn douts(&self) -> &[Option<Tensor>] {
        &self.douts
    }

    /// Overwrites one slot. It never adds.
    #[inline]
    pub(super) fn set_grad(&mut self, slot: usize, gradient: Tensor) -> Result<()> {
        let count = self.douts.len();
        *self.douts.get_mut(slot).ok_or_else(|| error!(Value, "no slot {slot} among {count} outputs"))? =
            Some(gradient);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_start_empty_and_are_overwritten() {
        assert!(matches!(FunctionContext::new(None, 1).douts(), [None]));
        let mut context = FunctionContext::new(None, 3);
        assert!(matches!(context.douts(), [None, None, None]) && context.inputs.is_empty());
        context.set_grad(1, Tensor::scalar(1.0)).unwrap();
        context.set_grad(1, Tensor::scalar(2.0)).unwrap();
        assert!(matches!(context.douts(), [None, Some(second), None] if second.item::<f64>().unwrap() == 2.0));
        assert!(context.set_grad(3, Tensor::scalar(1.0)).is_err());
    }
}
