//! A compiled graph as a function from a list of tensors to a list of tensors.

use std::sync::Arc;

use smallvec::SmallVec;

use super::program::{Action, Program};
use super::specialize::specialize;
use super::{Datum, Late, machine};
use crate::engine::eager;
use crate::ir::{Code, Kind, Type};
use crate::operand::Tensors;
use crate::plan::{Block, Composition};
use crate::util::sort_by_key;
use crate::value::{Array, Arrays};
use crate::{Error, Result, Tensor, ensure, error};

/// One result, after tuples are opened.
pub(crate) enum Slot {
    /// At this position among the computed ones.
    Computed(usize),
    /// A symbolic zero, with its abstract if that is known.
    Zero(Option<Array>),
    Failed(Error),
}

/// Tensors, with `None` for a symbolic zero that has no abstract, or for one that has been taken.
pub(crate) type Results = SmallVec<[Option<Tensor>; 4]>;

pub(crate) struct Routine {
    program: Arc<Program>,
    pub(crate) late: Arc<Late>,
    /// The arguments whose data is read, counted by leaves.
    reads: Vec<usize>,
    results: Vec<Slot>,
    block: Option<Arc<Block>>,
}

impl Routine {
    pub(crate) fn compile(code: &Code, arguments: impl IntoIterator<Item = Type>) -> Result<Self> {
        Self::of_closure(code, Vec::new(), arguments)
    }

    /// The `captures` count as the first arguments.
    pub(crate) fn of_closure(
        code: &Code,
        captures: Vec<Type>,
        arguments: impl IntoIterator<Item = Type>,
    ) -> Result<Self> {
        let program =
            specialize(std::iter::once(Type::Closure(code.clone(), captures.into())).chain(arguments).collect())?;
        let entry = &program.functions[0];
        let mut positions = 0..;
        let slot = |ty: &Type| match ty {
            Type::Zero | Type::Zeros(_) => Slot::Zero(ty.meta().cloned().map(Array::symbolic_zeros)),
            Type::Failed(poison) => Slot::Failed(poison.0.clone()),
            _ => Slot::Computed(positions.next().unwrap_or_default()),
        };
        let is_function = |ty: &&Type| matches!(ty, Type::Closure(..));
        ensure!(
            !entry.result.ty.elements().iter().any(is_function),
            Type,
            "a compiled program cannot return a function"
        );
        let results = entry.result.ty.elements().into_iter().map(slot).collect();
        // The registers of a lone block's inputs are numbered in their order.
        let mut reads: Vec<usize> = (0..entry.params.len()).filter(|&leaf| entry.params[leaf].is_some()).collect();
        sort_by_key(&mut reads, |&leaf| entry.params[leaf]);
        let block = match &entry.instructions[..] {
            [only] if only.result.leaves == entry.result.leaves && only.operands[0].leaves.len() == reads.len() => {
                if let Action::Run(block) = &only.action {
                    Some(block.clone())
                } else {
                    None
                }
            }
            _ => None,
        };
        Ok(Self { program: Arc::new(program), late: Arc::default(), reads, results, block })
    }

    pub(crate) fn program(&self) -> &Program {
        &self.program
    }

    pub(crate) fn reads(&self) -> &[usize] {
        &self.reads
    }

    /// The whole routine as one block, if it has no calls left. That takes `reads` and gives the computed results.
    #[inline]
    pub(crate) fn block(&self) -> Option<&Arc<Block>> {
        self.block.as_ref()
    }

    /// Runs on the arguments named by `reads`.
    pub(crate) fn run(&self, read: &[&Tensor]) -> Result<Results> {
        self.run_for(0..self.results.len(), read, false)
    }

    /// All the results for all the arguments, if the routine is one block that gives them.
    #[inline]
    pub(crate) fn run_on_data(&self, arguments: &[&Array], results: &mut Arrays) -> Option<Result<()>> {
        let (block, mut read) =
            (self.block().filter(|block| block.outputs.len() == self.results.len())?, SmallVec::<[&Array; 8]>::new());
        if self.reads.iter().enumerate().all(|(at, &leaf)| at == leaf) {
            return Some(block.run_into(&arguments[..self.reads.len()], false, results));
        }
        self.reads.iter().for_each(|&leaf| read.push(arguments[leaf]));
        Some(block.run_into(&read, false, results))
    }

    /// The results at some positions. With `consumes`, an argument that has no other holder may be overwritten.
    #[inline]
    pub(crate) fn run_for(
        &self,
        wanted: impl Iterator<Item = usize>,
        read: &[&Tensor],
        consumes: bool,
    ) -> Result<Results> {
        let mut computed = Results::new();
        match self.block() {
            Some(block) => eager::run_block_into(block, read, consumes, &mut computed)?,
            None => computed = self.run_on_machine(read.iter().map(|&tensor| Datum::Tensor(tensor.clone())))?,
        }
        Ok(self.results_at(wanted, &mut computed))
    }

    /// [`run`](Self::run), on arguments that need not be tensors.
    pub(crate) fn run_on_values(&self, read: Vec<Datum>) -> Result<Results> {
        match read.iter().map(|value| value.tensor().ok()).collect::<Option<Vec<_>>>() {
            Some(tensors) => self.run(&tensors),
            None => Ok(self.results_at(0..self.results.len(), &mut self.run_on_machine(read.into_iter())?)),
        }
    }

    /// This routine, unless one of its results is an error whatever the data.
    pub(crate) fn sound(self) -> Result<Self> {
        let failure = |slot: &Slot| if let Slot::Failed(error) = slot { Some(error.clone()) } else { None };
        self.results.iter().find_map(failure).map_or(Ok(self), Err)
    }

    #[inline]
    fn results_at(&self, wanted: impl Iterator<Item = usize>, computed: &mut Results) -> Results {
        let mut results = Results::new();
        for position in wanted {
            results.push(match &self.results[position] {
                &Slot::Computed(at) => computed[at].take(),
                Slot::Zero(zeros) => zeros.clone().map(Tensor::from_concrete),
                Slot::Failed(error) => Some(Tensor::failed(error.clone())),
            });
        }
        results
    }

    fn run_on_machine(&self, read: impl Iterator<Item = Datum>) -> Result<Results> {
        fn collect(ty: &Type, value: &Datum, into: &mut Results) -> Result<()> {
            match ty {
                Type::Tuple(items) => items
                    .iter()
                    .enumerate()
                    .try_for_each(|(index, ty)| collect(ty, &value.item(&Kind::Part(index))?, into)),
                Type::Zero | Type::Zeros(_) | Type::Failed(_) => Ok(()),
                _ => value.tensor().map(|tensor| into.push(Some(tensor.clone()))),
            }
        }
        let entry = &self.program.functions[0];
        let mut leaves = vec![Datum::Zero; entry.params.len()];
        self.reads.iter().zip(read).for_each(|(&leaf, value)| leaves[leaf] = value);
        let mut computed = Results::new();
        collect(&entry.result.ty, &machine::run(&self.program, leaves, &self.late)?, &mut computed)?;
        Ok(computed)
    }

    /// This routine as a kernel. Each of its results must be a tensor.
    pub(crate) fn into_composition(self) -> Composition {
        let zeros = self.results.iter().map(|slot| if let Slot::Zero(zeros) = slot { zeros.clone() } else { None });
        let (block, reads, zeros) = (self.block().cloned(), self.reads.clone(), zeros.collect());
        let run = move |arguments: &[&Array]| {
            let read: Tensors = self.reads.iter().map(|&leaf| Tensor::from_concrete(arguments[leaf].clone())).collect();
            let concrete = |result: Option<Tensor>| {
                Ok(result.ok_or_else(|| error!(General, "a result is missing"))?.concrete()?.clone())
            };
            self.run(&read.iter().collect::<SmallVec<[_; 6]>>())?.into_iter().map(concrete).collect()
        };
        Composition { run: Box::new(run), block, reads, zeros }
    }
}
