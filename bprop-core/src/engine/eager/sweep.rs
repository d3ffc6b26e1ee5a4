//! The backward walk over a tape. It is iterative, and runs each node at most once.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::record::{Hook, TapeNode};
use super::{Edge, Level, add_gradients};
use crate::engine::graph::check_gradient;
use crate::error::contain_panic;
use crate::operand::Report;
use crate::rule::anomaly::guard_sum;
use crate::util::{lock, sort_by_key};
use crate::value::Array;
use crate::{Operand, Result, Tensor, error};

/// How a tape is walked.
pub(crate) struct Sweep<'a> {
    pub(crate) level: &'a Level,
    /// Whether the nodes keep their saved values for another walk.
    pub(crate) retain: bool,
    /// False if the targets are all the leaves, so that every node reaches one.
    pub(crate) prune: bool,
    pub(crate) report: Report,
}

type Sums = SmallVec<[Option<Tensor>; 1]>;

/// The nodes that have received a gradient and have not run, by order of recording.
#[derive(Default)]
struct Frontier(BTreeMap<u64, (Arc<TapeNode>, Sums)>);

impl Frontier {
    /// Makes sure that the node of an edge is visited, and gives what that edge has received.
    #[inline]
    fn visit(&mut self, edge: &Edge) -> &mut Option<Tensor> {
        let empty = || if edge.node.slots == 1 { Sums::from_buf([None]) } else { smallvec![None; edge.node.slots] };
        &mut self.0.entry(edge.node.order).or_insert_with(|| (edge.node.clone(), empty())).1[edge.slot]
    }

    fn plain_sum(&mut self, edge: &Edge) -> Option<&mut Array> {
        self.0.get_mut(&edge.node.order)?.1[edge.slot].as_mut()?.plain_mut()
    }

    #[inline]
    fn add(&mut self, edge: &Edge, gradient: Tensor, report: Report) -> Result<()> {
        let sum = self.visit(edge);
        *sum = Some(match sum.take() {
            // Rows are added by copying them all, and those of a leaf are about to be made dense.
            Some(rows) if rows.holds_rows() && report != Report::RowSparse && edge.node.edges.is_empty() => {
                add_gradients(rows.without_rows()?, gradient)?
            }
            Some(earlier) => add_gradients(earlier, gradient)?,
            None => gradient,
        });
        Ok(())
    }
}

/// The nodes from which a target can be reached, and the targets.
struct Reach {
    nodes: FxHashSet<u64>,
    targets: FxHashSet<(u64, usize)>,
}

impl Reach {
    fn of<'a>(roots: impl Iterator<Item = &'a Edge>, targets: &[(&Edge, usize)]) -> Self {
        let mut reach = Self {
            nodes: FxHashSet::default(),
            targets: targets.iter().map(|(edge, _)| (edge.node.order, edge.slot)).collect(),
        };
        let (mut found, mut pending) = (FxHashMap::<u64, &TapeNode>::default(), roots.collect::<Vec<_>>());
        while let Some(Edge { node, .. }) = pending.pop() {
            if found.insert(node.order, node).is_none() {
                pending.extend(&node.edges);
            }
        }
        let mut nodes: Vec<&TapeNode> = found.into_values().collect();
        sort_by_key(&mut nodes, |node| node.order);
        for node in nodes {
            if node.is_opaque || node.edges.iter().any(|edge| reach.wants(edge)) {
                reach.nodes.insert(node.order);
            }
        }
        reach
    }

    fn wants(&self, edge: &Edge) -> bool {
        self.nodes.contains(&edge.node.order) || self.targets.contains(&(edge.node.order, edge.slot))
    }
}

impl Sweep<'_> {
    /// The gradient of each target, given a seed for each of some outputs. One that receives nothing gets zeros.
    pub(crate) fn gradients(&self, seeds: &[(&Tensor, Tensor)], targets: &[&Tensor]) -> Result<Vec<Tensor>> {
        let mut roots = Vec::new();
        for (output, seed) in seeds {
            let seed = seed.entering(output)?;
            check_gradient(&seed.meta()?.without_rows(), &output.meta()?.gradient())?;
            roots.extend(
                self.level.edge_of(output).filter(|_| !seed.is_symbolic_zero()).map(|edge| (edge, seed.live().clone())),
            );
        }
        let mut waiting: Vec<(&Edge, usize)> = targets
            .iter()
            .enumerate()
            .filter_map(|(index, target)| Some((self.level.edge_of(target)?, index)))
            .collect();
        waiting.sort_unstable_by_key(|(edge, _)| edge.node.order);
        let awaited = self.level.awaited();
        let reach = self.prune.then(|| Reach::of(roots.iter().map(|root| root.0).chain(&awaited), &waiting));
        let wants = |edge: &Edge| reach.as_ref().is_none_or(|reach| reach.wants(edge));

        let (mut frontier, mut found) = (Frontier::default(), vec![None; targets.len()]);
        roots
            .into_iter()
            .filter(|root| wants(root.0))
            .try_for_each(|(edge, seed)| frontier.add(edge, seed, self.report))?;
        awaited.into_iter().filter(wants).for_each(|edge| _ = frontier.visit(&edge));
        while let Some((order, (node, mut sums))) = frontier.0.pop_last() {
            node.prefetch_producers();
            let runs = node.is_opaque || node.edges.iter().any(wants);
            let mut state = lock(&node.state);
            let context = runs.then(|| if self.retain { state.context.clone() } else { state.context.take() });
            let hooks = (!state.hooks.is_empty()).then(|| state.hooks.clone());
            drop(state);
            hooks.map_or(Ok(()), |hooks| run_hooks(&hooks, &mut sums))?;
            while let Some((edge, index)) = waiting.pop_if(|(edge, _)| edge.node.order >= order) {
                found[index] = (edge.node.order == order).then(|| sums[edge.slot].clone()).flatten();
            }
            let Some(context) = context else { continue };
            let released = || {
                error!(
                    General,
                    "this part of the tape was released by an earlier backward pass; retain it to walk it again"
                )
            };
            let mut context = context.ok_or_else(|| released().at(node.caller))?;
            context.restore()?;
            for (slot, sum) in sums.iter_mut().enumerate() {
                let Some(sum) = sum.take() else { continue };
                // The entries of a repeated row have no derivatives of their own, so only plain data stays sparse.
                let stays = || sum.live().plain().is_some() && context.function.iter().all(|next| next.takes_rows());
                let sum = if sum.holds_rows() && !stays() { sum.without_rows()? } else { sum };
                context.set_grad(slot, sum)?;
            }
            let Some(function) = &context.function else { continue };
            let (mut indexes, mut edges) = (SmallVec::<[usize; 4]>::new(), SmallVec::<[&Edge; 4]>::new());
            for (&index, edge) in function.gradient_indexes().iter().zip(&node.edges).filter(|(_, edge)| wants(edge)) {
                indexes.push(index);
                edges.push(edge);
            }
            if function.can_add()
                && let Some(sum) = edges.first().and_then(|edge| frontier.plain_sum(edge))
                && function.add_to(&context, sum).map_err(|error| error.at(node.caller))?
            {
                continue;
            }
            let mut gradients = function.run(&context, &indexes).map_err(|error| error.at(node.caller))?;
            // What passes `dout` on may then be the only holder of it, and be added into.
            drop(context);
            for (edge, gradient) in edges.iter().zip(&mut gradients) {
                gradient
                    .take()
                    .filter(|gradient| !gradient.is_symbolic_zero())
                    .map_or(Ok(()), |gradient| frontier.add(edge, gradient.checked()?, self.report))?;
            }
        }
        let or_zeros = |(gradient, target): (Option<Tensor>, &&Tensor)| match gradient.map(guard_sum).transpose()? {
            Some(gradient) if self.report == Report::RowSparse => gradient.for_user().leaving(target).checked(),
            Some(gradient) => gradient.without_rows()?.for_user().leaving(target).checked(),
            None => target.zero_derivative().checked(),
        };
        found.into_iter().zip(targets).map(or_zeros).collect()
    }
}

fn run_hooks(hooks: &[(usize, Hook)], sums: &mut Sums) -> Result<()> {
    for (slot, hook) in hooks {
        let Some(sum) = &mut sums[*slot] else { continue };
        let replace = || {
            *sum = sum.clone().without_rows()?;
            let Some(replacement) = hook(sum) else { return Ok(()) };
            check_gradient(&replacement.meta()?, &sum.meta()?)?;
            *sum = replacement;
            Ok(())
        };
        contain_panic(replace).map_err(|cause| crate::Error::new(cause.kind(), format_args!("in a hook: {cause}")))?;
    }
    Ok(())
}
