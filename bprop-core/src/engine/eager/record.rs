//! The nodes of a tape.

use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use super::replay::{is_checkpointed, log_node};
use super::{FunctionContext, Level};
use crate::cpu::memory::{LINE, prefetch};
use crate::operand::{Link, State, Tensors};
use crate::place::Caller;
use crate::util::lock;
use crate::{Abstract, Result, Tensor, error};

pub(super) type Hook = Arc<dyn Fn(&Tensor) -> Option<Tensor> + Send + Sync>;

/// One output of a node.
#[derive(Clone)]
pub(crate) struct Edge {
    pub(super) node: Arc<TapeNode>,
    pub(super) slot: usize,
}

pub(super) struct TapeNode {
    /// A consumer comes after its producers.
    pub(super) order: u64,
    pub(super) slots: usize,
    /// One for each gradient index of the backward function.
    pub(super) edges: SmallVec<[Edge; 2]>,
    /// Whether it may depend on any leaf, though it has no edges to say so.
    pub(super) is_opaque: bool,
    pub(super) caller: Caller,
    pub(super) state: Mutex<NodeState>,
}

pub(super) struct NodeState {
    /// None once released.
    pub(super) context: Option<FunctionContext>,
    pub(super) hooks: Vec<(usize, Hook)>,
}

impl TapeNode {
    /// Starts to load the nodes that this one leads to, which on a long tape have left the caches.
    #[inline]
    pub(super) fn prefetch_producers(&self) {
        for edge in &self.edges {
            let first = Arc::as_ptr(&edge.node).cast::<u8>();
            (0..=size_of::<Self>() / LINE).for_each(|line| prefetch(first.wrapping_add(line * LINE)));
        }
    }
}

// A tape is a chain as long as the program.
impl Drop for TapeNode {
    fn drop(&mut self) {
        // Most nodes go while their producers are still held, by a sweep or by other nodes.
        if self.edges.iter().all(|edge| Arc::strong_count(&edge.node) > self.edges.len()) {
            return;
        }
        let mut pending: Vec<Edge> = self.edges.drain(..).collect();
        while let Some(mut edge) = pending.pop() {
            // Another thread may drop the other holder meanwhile. That nests one call, which again loops.
            if Arc::strong_count(&edge.node) == 1
                && let Some(last) = Arc::get_mut(&mut edge.node)
            {
                while let Some(edge) = last.edges.pop() {
                    pending.push(edge);
                }
            }
        }
    }
}

/// Adds a node, and puts on its tape the outputs that can have a gradient.
#[inline]
pub(crate) fn record(
    level: &Level,
    context: FunctionContext,
    edges: SmallVec<[Edge; 2]>,
    outputs: &mut Tensors,
    caller: Caller,
) {
    if let [_] = outputs[..] {
        let only = outputs.swap_remove(0);
        return outputs.push(taped(level, context, edges, only, caller));
    }
    let node = new_node(level, context, edges, outputs.len(), caller);
    for (slot, output) in outputs.iter_mut().enumerate() {
        if output.known_meta().is_some_and(Abstract::is_differentiable) {
            *output = output.clone().layered(level, Link::Taped(Edge { node: node.clone(), slot }));
        }
    }
}

/// [`record`] for a call with one output.
#[inline(always)]
pub(super) fn taped(
    level: &Level,
    context: FunctionContext,
    edges: SmallVec<[Edge; 2]>,
    output: Tensor,
    caller: Caller,
) -> Tensor {
    output.layered(level, Link::Taped(Edge { node: new_node(level, context, edges, 1, caller), slot: 0 }))
}

#[inline(always)]
fn new_node(
    level: &Level,
    context: FunctionContext,
    edges: SmallVec<[Edge; 2]>,
    slots: usize,
    caller: Caller,
) -> Arc<TapeNode> {
    let is_opaque = edges.is_empty() && context.function.is_some();
    let state = Mutex::new(NodeState { context: Some(context), hooks: Vec::new() });
    let node = Arc::new(TapeNode { order: level.next_order(), slots, edges, is_opaque, caller, state });
    if is_checkpointed() {
        log_node(&node);
    }
    node
}

impl Level {
    /// A tensor with a node that has no edges.
    pub(super) fn source(&self, value: &Tensor, context: FunctionContext) -> Tensor {
        let mut outputs: Tensors = std::iter::once(value.clone()).collect();
        record(self, context, SmallVec::new(), &mut outputs, None);
        outputs.swap_remove(0)
    }

    pub(crate) fn leaf(&self, value: &Tensor) -> Tensor {
        self.add_variable(value);
        self.source(value.live(), FunctionContext::new(None, 1))
    }

    pub(crate) fn edge_of<'a>(&self, tensor: &'a Tensor) -> Option<&'a Edge> {
        if let Some(Link::Taped(edge)) = tensor.link_at(self) { Some(edge) } else { None }
    }
}

impl Tensor {
    /// Has `hook` see this tensor's whole gradient in the backward pass of the innermost derivative being taken.
    ///
    /// A hook may return a replacement, which later hooks and everything upstream see. It is an error if no eager
    /// reverse derivative depends on this tensor.
    pub fn register_hook(&self, hook: impl Fn(&Self) -> Option<Self> + Send + Sync + 'static) -> Result<()> {
        match self.state() {
            State::Tracked(layer) if let Link::Taped(edge) = &layer.link => {
                lock(&edge.node.state).hooks.push((edge.slot, Arc::new(hook)));
                Ok(())
            }
            State::Failed(error) => Err(error.clone()),
            _ => Err(error!(General, "a hook needs a tensor that is on a tape: inside `grad` and outside `jit`")),
        }
    }
}
