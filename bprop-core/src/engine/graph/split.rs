//! A function's forward and backward passes as two programs, between which passes only what the second one reads.

use std::sync::Arc;

use super::program::{Packed, Program};
use super::specialize::specialize_selecting;
use super::{Datum, Routine, machine};
use crate::ir::{Code, Kind, Type};
use crate::plan::{Emitter, Facts, Reg};
use crate::util::CollectCold;
use crate::value::{Array, Layout};
use crate::{Abstract, Result, Tensor, error};

/// Where the backward pass finds a value that it reads.
pub(crate) enum Source {
    /// At this position among the inputs and then the outputs.
    Border(usize),
    Constant(Array),
    /// At this position among the other values that the forward pass gives.
    Inner(usize),
    /// At this position among the douts.
    Dout(usize),
}

pub(crate) struct Split {
    forward: Arc<Program>,
    pub(crate) backward: Routine,
    /// One for each of `backward.reads()`.
    pub(crate) sources: Vec<Source>,
    /// Whether each inner value is a dense tensor, as a residual or the tape of a loop is not.
    pub(crate) are_dense: Vec<bool>,
}

impl Split {
    /// `k` is the k-transform of a function that returns a tuple. `pull` takes its tape, and then the douts.
    pub(crate) fn new(k: Code, inputs: &[Abstract], pull: &Code, douts: &[Abstract]) -> Result<Self> {
        let mut made = None;
        let mut select = |emitter: &Emitter, params: &[Reg], pair: Packed| {
            let not_static = || error!(General, "the results are known only at run time");
            let Type::Tuple(parts) = &pair.ty else { return Err(not_static()) };
            let [Type::Tuple(out), tape] = &parts[..] else { return Err(not_static()) };
            let mut leaves = pair.leaves.iter().copied();
            let outputs = out.iter().map(|ty| match ty {
                Type::Tensor(_) => Ok(leaves.next()),
                Type::Zeros(_) => Ok(None),
                _ => Err(not_static()),
            });
            let outputs = outputs.collect_cold::<Result<Vec<_>>>()?;
            let on_tape: Vec<Reg> = leaves.collect_cold();
            let border: Vec<_> = params.iter().copied().map(Some).chain(outputs.iter().copied()).collect_cold();

            let backward = Routine::compile(pull, std::iter::once(tape.clone()).chain(tensors(douts)))?;
            let mut inner = Vec::new();
            let source = |&leaf: &usize| match on_tape.get(leaf) {
                None => Source::Dout(leaf - on_tape.len()),
                Some(&reg) if let Some(constant) = emitter.constant_in(reg) => Source::Constant(constant.clone()),
                Some(&reg) if let Some(at) = border.iter().position(|&one| one == Some(reg)) => Source::Border(at),
                Some(&reg) => Source::Inner(position_or_push(&mut inner, reg)),
            };
            let sources = backward.reads().iter().map(source).collect_cold();
            let metas = || inner.iter().map(|&reg| emitter.meta(reg));
            let are_dense = metas().map(|meta| meta.is_some_and(|meta| meta.layout == Layout::Dense)).collect_cold();
            let types = metas().map(|meta| meta.cloned().map_or(Type::Any, Type::Tensor));
            let ty = Type::Tuple(out.iter().cloned().chain(types).collect_cold());
            made = Some((backward, sources, are_dense));
            Ok(Packed { ty, leaves: outputs.into_iter().flatten().chain(inner).collect_cold() })
        };
        let signature = std::iter::once(Type::Closure(k, [].into())).chain(tensors(inputs)).collect_cold();
        let forward = Arc::new(specialize_selecting(signature, &mut select)?);
        let (backward, sources, are_dense) = made.expect("a program is made only once its results are selected");
        Ok(Self { forward, backward, sources, are_dense })
    }

    /// The first `outputs` results are the function's, and the others are the inner values.
    pub(crate) fn run_forward(&self, inputs: &[Tensor], outputs: usize) -> Result<Vec<Datum>> {
        let all =
            machine::run(&self.forward, inputs.iter().cloned().map(Datum::Tensor).collect_cold(), &self.backward.late)?;
        (0..outputs + self.are_dense.len()).map(|index| all.item(&Kind::Part(index))).collect_cold()
    }
}

fn tensors(metas: &[Abstract]) -> impl Iterator<Item = Type> {
    metas.iter().cloned().map(Type::Tensor)
}

/// The position of `item`, which is added if it is new.
fn position_or_push<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| (items.len(), items.push(item)).0)
}
