//! Collectives on a tape. Other ranks wait for their backward functions, which so run whatever reaches them here.

use smallvec::SmallVec;

use super::{Edge, FunctionContext, Level, add_gradients, record};
use crate::operand::{Link, State, Tensors};
use crate::place::Caller;
use crate::util::lock;
use crate::{Abstract, Result, Tensor};

impl Level {
    /// Adds a node that every walk visits, unless it is pruned.
    #[cold]
    pub(crate) fn record_collective(
        &self,
        mut context: FunctionContext,
        edges: SmallVec<[Edge; 2]>,
        outputs: &mut Tensors,
        caller: Caller,
    ) {
        for (saved, output) in context.outputs.iter_mut().zip(&*outputs) {
            if matches!(output.state(), State::Tracked(_)) {
                *saved = Some(output.clone());
            }
        }
        record(self, context, edges, outputs, caller);
        lock(self.collectives()).extend(outputs.iter().find_map(|output| self.edge_of(output)).cloned());
    }

    /// An edge to each collective that no walk has released.
    pub(super) fn awaited(&self) -> Vec<Edge> {
        let mut collectives = lock(self.collectives());
        collectives.retain(|edge| lock(&edge.node.state).context.is_some());
        collectives.clone()
    }
}

impl FunctionContext {
    /// This context with a `dout` for each float output: real zeros, where none arrived.
    ///
    /// The outer derivatives that follow an output follow its `dout` too. Otherwise they would see the backward
    /// collective only on the ranks whose `dout` happens to depend on their variables.
    #[cold]
    pub(super) fn with_real_douts(&self, outputs: &[Abstract]) -> Result<Self> {
        let mut completed = self.clone();
        for (slot, meta) in outputs.iter().enumerate().filter(|(_, meta)| meta.dtype.has_gradient()) {
            let followed = self.outputs[slot].as_ref().filter(|out| matches!(out.state(), State::Tracked(_)));
            let dout = match (self.douts()[slot].clone(), followed.map(|out| zeros_followed_like(out, meta))) {
                (Some(dout), Some(zeros)) => add_gradients(dout, zeros)?,
                (dout, zeros) => dout.or(zeros).unwrap_or_else(|| Tensor::zeros(meta.dtype, &meta.shape)),
            };
            completed.set_grad(slot, dout)?;
        }
        Ok(completed)
    }
}

/// Zeros with a layer for each of `value`'s, through which nothing flows.
fn zeros_followed_like(value: &Tensor, meta: &Abstract) -> Tensor {
    let State::Tracked(layer) = value.state() else { return Tensor::zeros(meta.dtype, &meta.shape) };
    let inner = zeros_followed_like(&layer.inner, meta);
    match &layer.link {
        Link::Tangent(tangent) => inner.layered(&layer.level, Link::Tangent(zeros_followed_like(tangent, meta))),
        Link::Taped(edge) => {
            let (edges, mut outputs) = (SmallVec::from_elem(edge.clone(), 1), Tensors::from_elem(inner, 1));
            record(&layer.level, FunctionContext::new(None, 1), edges, &mut outputs, None);
            outputs.swap_remove(0)
        }
    }
}
