//! A block as a list of steps, each of which frees what nothing later reads.

use std::sync::Arc;

use smallvec::SmallVec;

use super::feed::{FedInput, Feed};
use super::fused::Fused;
use super::schedule::{domain, schedule};
use super::tiles::Donation;
use super::{Block, Call, Origin, Reg, Statement};
use crate::error::contain_panic;
use crate::observer;
use crate::util::sort_by_key;
use crate::value::{Array, Arrays};
use crate::{Error, Result, error};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holder {
    Input(u32),
    Constant(u32),
    Slot(u32),
}

impl Holder {
    pub(super) fn slot(self) -> Option<u32> {
        if let Self::Slot(slot) = self { Some(slot) } else { None }
    }

    #[inline]
    pub(super) fn read<'a>(
        self,
        inputs: &[&'a Array],
        constants: &'a [Array],
        slots: &'a [Option<Array>],
    ) -> &'a Array {
        match self {
            Self::Input(position) => inputs[position as usize],
            Self::Constant(index) => &constants[index as usize],
            Self::Slot(slot) => slots[slot as usize].as_ref().expect("a slot is filled until its last read"),
        }
    }
}

enum Task {
    Call(Arc<Call>),
    /// The operands of the feeds follow the group's own, and the results that are kept follow the group's.
    Group(Box<Fused>, Vec<FedInput>),
}

struct Step {
    work: Task,
    inputs: Vec<Holder>,
    outputs: Vec<u32>,
    released: Vec<u32>,
    /// Inputs that end here, and the results that may take over their memory.
    donations: Vec<Donation>,
    origin: Origin,
    /// The primitives that the step computes.
    names: Vec<&'static str>,
}

pub(crate) struct Steps {
    constants: Vec<Array>,
    steps: Vec<Step>,
    slots: usize,
    outputs: Vec<Holder>,
    /// Whether the results are those of the only step, as for most rules.
    is_one_step: bool,
}

impl Task {
    /// A fused group with the kernels that feed it, the registers that they read, and those that they write.
    fn group(
        (kernels, members): (&[&Statement], &[&Statement]),
        escapes: &dyn Fn(Reg) -> bool,
        is_only_rounded: &[bool],
    ) -> (Self, Vec<Reg>, Vec<Reg>) {
        let (mut fused, mut reads, mut writes) = Fused::of_statements(members, escapes);
        let mut fed = Vec::new();
        for kernel in kernels {
            let found = Feed::of(kernel).zip(reads.iter().position(|&reg| reg == kernel.first));
            let ((feed, position), is_kept) = (found.expect("the schedule has found this feed"), escapes(kernel.first));
            // The result has no place yet, so any of the kernel's operands holds its position.
            (fused.chunk, reads[position]) = (feed.size(), kernel.inputs[0]);
            reads.extend_from_slice(&kernel.inputs);
            writes.extend(is_kept.then_some(kernel.first));
            fed.push(FedInput { feed, position, is_kept });
        }
        let sums = fused.sums.iter_mut().zip(&writes[fused.stores.len()..]);
        sums.filter(|(_, reg)| is_only_rounded[**reg as usize]).for_each(|(sum, _)| sum.expect_rounding(fused.chunk));
        (Self::Group(Box::new(fused), fed), reads, writes)
    }
}

impl Steps {
    /// `positions` says where each of the block's inputs stands among the arguments of [`run`](Self::run).
    pub(super) fn new(block: &Block, positions: &[Reg], fuse: bool) -> Self {
        let groups = schedule(block, fuse);
        let mut last_read = vec![0; block.register_count()];
        for (at, group) in groups.iter().enumerate() {
            group
                .iter()
                .flat_map(|&index| &block.statements[index].inputs)
                .for_each(|&reg| last_read[reg as usize] = at);
        }
        block.outputs.iter().for_each(|&reg| last_read[reg as usize] = usize::MAX);
        let mut is_only_rounded = vec![fuse; last_read.len()];
        let others = block.statements.iter().filter(|statement| !statement.call.rounds());
        others.for_each(|statement| statement.inputs.iter().for_each(|&reg| is_only_rounded[reg as usize] = false));
        block.outputs.iter().for_each(|&reg| is_only_rounded[reg as usize] = false);

        let mut sources: Vec<Holder> = positions.iter().map(|&position| Holder::Input(position)).collect();
        sources.extend((0..block.constants.len() as u32).map(Holder::Constant));
        sources.resize(block.register_count(), Holder::Slot(0));
        let (mut steps, mut free, mut slots) = (Vec::new(), Vec::new(), 0);
        for (at, group) in groups.iter().enumerate() {
            let members: Vec<&Statement> = group.iter().map(|&index| &block.statements[index]).collect();
            let (first, is_read_later) = (members[0], |reg: Reg| last_read[reg as usize] > at);
            let (work, reads, writes) = match members.iter().position(|member| domain(&member.call).is_some()) {
                Some(feeds) => Task::group(members.split_at(feeds), &is_read_later, &is_only_rounded),
                None => (Task::Call(first.call.clone()), first.inputs.to_vec(), first.outputs().collect()),
            };
            let inputs: Vec<Holder> = reads.iter().map(|&reg| sources[reg as usize]).collect();
            let ends = |input: usize| !is_read_later(reads[input]);
            let donations = match &work {
                Task::Group(fused, _) => {
                    fused.donations(&|input| ends(input) && !reads[fused.inputs.len()..].contains(&reads[input]))
                }
                Task::Call(call) => {
                    let is_free =
                        (call.adds.is_some() || call.updater.is_some()) && ends(0) && !reads[1..].contains(&reads[0]);
                    is_free.then_some(Donation { input: 0, store: 0 }).into_iter().collect()
                }
            };
            let mut outputs = Vec::new();
            for &reg in &writes {
                let slot = free.pop().unwrap_or_else(|| (slots, slots += 1).0);
                sources[reg as usize] = Holder::Slot(slot);
                outputs.push(slot);
            }
            let ending = reads.iter().chain(&writes).filter(|&&reg| last_read[reg as usize] <= at);
            let mut released: Vec<u32> = ending.filter_map(|&reg| sources[reg as usize].slot()).collect();
            released.sort_unstable();
            released.dedup();
            free.extend(&released);
            let names = members.iter().map(|member| member.call.label).collect();
            steps.push(Step { work, inputs, outputs, released, donations, origin: first.origin, names });
        }
        let outputs: Vec<Holder> = block.outputs.iter().map(|&reg| sources[reg as usize]).collect();
        let gives_outputs =
            |step: &Step| step.outputs.iter().map(|&slot| Holder::Slot(slot)).eq(outputs.iter().copied());
        let is_one_step = matches!(&steps[..], [only] if gives_outputs(only));
        Self { constants: block.constants.clone(), steps, slots: slots as usize, outputs, is_one_step }
    }

    /// With `consumes`, an input that has no other holder may be overwritten.
    #[inline]
    pub(super) fn run(&self, inputs: &[&Array], consumes: bool, results: &mut Arrays) -> Result<()> {
        match &self.steps[..] {
            [] => {
                self.outputs.iter().for_each(|&source| results.push(source.read(inputs, &self.constants, &[]).clone()))
            }
            [only] if self.is_one_step && only.donations.is_empty() => {
                self.run_step(only, inputs, &[], &[], results)?
            }
            _ => self.run_steps(inputs, consumes, results)?,
        }
        Ok(())
    }

    fn run_steps(&self, inputs: &[&Array], consumes: bool, results: &mut Arrays) -> Result<()> {
        let mut slots = SmallVec::<[Option<Array>; 8]>::new();
        slots.resize(self.slots, None);
        for step in &self.steps {
            crate::interrupt::poll()?;
            let is_free = |donation: &&Donation| match step.inputs[donation.input] {
                Holder::Slot(slot) => slots[slot as usize].as_ref().is_some_and(Array::is_exclusive),
                Holder::Input(position) => consumes && inputs[position as usize].is_exclusive(),
                Holder::Constant(_) => false,
            };
            let mut donations = SmallVec::<[Donation; 2]>::new();
            step.donations.iter().filter(is_free).for_each(|&donation| donations.push(donation));
            self.run_step(step, inputs, &slots, &donations, results)?;
            step.outputs.iter().rev().for_each(|&slot| slots[slot as usize] = results.pop());
            step.released.iter().for_each(|&slot| slots[slot as usize] = None);
        }
        self.outputs.iter().for_each(|&source| results.push(source.read(inputs, &self.constants, &slots).clone()));
        Ok(())
    }

    /// `results` is empty, and gets those of the step.
    #[inline]
    fn run_step(
        &self,
        step: &Step,
        inputs: &[&Array],
        slots: &[Option<Array>],
        donations: &[Donation],
        results: &mut Arrays,
    ) -> Result<()> {
        let mut operands = SmallVec::<[&Array; 8]>::new();
        step.inputs.iter().for_each(|&source| operands.push(source.read(inputs, &self.constants, slots)));
        let is_free = !donations.is_empty();
        let mut run = || match &step.work {
            Task::Call(call) if let Some(adder) = &call.adds => {
                adder.add_to_first(&operands, is_free).map(|sum| results.push(sum))
            }
            Task::Call(call) if is_free && call.write_over(call.updater.as_ref(), &operands, operands[0])? => {
                results.push(operands[0].clone());
                Ok(())
            }
            Task::Call(call) => call.run(&operands).map(|all| *results = all),
            Task::Group(fused, fed) => contain_panic(|| {
                let _span = observer::span(&step.names, || fused.bytes_moved());
                Ok(match fed.is_empty() {
                    true => fused.run(&operands, &[], donations, results),
                    false => fused.run_fed(fed, &operands, donations, results),
                })
            })
            .map_err(|cause| in_group(&step.names, cause))?,
        };
        run().map_err(|error| step.origin.blame(error))
    }
}

/// The error of a panic in one of some primitives that run together.
#[cold]
pub(super) fn in_group(names: &[&str], cause: Error) -> Error {
    let mut names = names.to_vec();
    sort_by_key(&mut names, |name| *name);
    names.dedup();
    error!(General, "in the fused group of {{\"{}\"}}: {cause}", names.join("\", \"")).with_source(cause)
}
