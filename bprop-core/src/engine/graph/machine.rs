//! Runs a program. Calls are frames on the heap, so recursion does not grow the native stack.

use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use super::datum::{Datum, selected};
use super::program::{Action, Instruction, Packed, Procedure, Program};
use super::require_output_count;
use super::specialize::{Types, not_a_function, specialize, specialize_to_differentiate};
use crate::engine::batch::{Batched, Batcher, Partition};
use crate::engine::eager;
use crate::ir::{Kind, Type, source_name};
use crate::operand::Cache;
use crate::operand::context::stamp;
use crate::operand::dispatch;
use crate::rule::anomaly::checked_outputs;
use crate::util::{hash_of, lock};
use crate::{Result, Tensor, limits};

struct Specialized {
    signature: Types,
    program: Arc<Program>,
}

/// The functions whose signatures became known only while one program ran. They go when it does.
pub(crate) struct Late {
    programs: Mutex<Cache<Arc<Specialized>>>,
    /// Whether they run on tensors that are being differentiated.
    is_differentiated: bool,
    batcher: Option<Batcher>,
}

impl Default for Late {
    fn default() -> Self {
        Self { programs: Mutex::new(Cache::new(2048)), is_differentiated: false, batcher: None }
    }
}

impl Late {
    /// For programs that keep the derivatives of their graphs, and run on a `batch` of so many examples, if on any.
    pub(crate) fn differentiated(batch: Option<usize>) -> Self {
        Self { is_differentiated: true, batcher: batch.map(Batcher::new), ..Self::default() }
    }

    /// The program for a function value and its arguments, and the leaves that it takes.
    pub(crate) fn specialize(&self, inputs: &[Datum]) -> Result<(Arc<Program>, Vec<Datum>)> {
        let mut leaves = Vec::new();
        let signature: Types = inputs.iter().map(|input| input.describe(1, &mut leaves)).collect();
        if !matches!(signature[0], Type::Closure(..)) {
            return Err(not_a_function(&signature[0]));
        }
        let hash = hash_of(&signature);
        if let Some(entry) = lock(&self.programs).get(hash, |entry| entry.signature == signature) {
            return Ok((entry.program.clone(), leaves));
        }
        let specialize = if self.is_differentiated { specialize_to_differentiate } else { specialize };
        let (stamp, program) = (stamp(), Arc::new(specialize(signature.clone())?));
        let _evicted =
            lock(&self.programs).insert(hash, stamp, 1, Arc::new(Specialized { signature, program: program.clone() }));
        Ok((program, leaves))
    }

    /// Calls the first value on the others.
    pub(crate) fn call(&self, inputs: &[Datum]) -> Result<Datum> {
        let (program, leaves) = self.specialize(inputs)?;
        run(&program, leaves, self)
    }
}

struct Activation {
    program: Arc<Program>,
    function: usize,
    /// The instruction that is running.
    at: usize,
    /// Where its registers start.
    base: usize,
    /// The parts of a batch, while the largest is in the call that is running.
    diverged: Option<Box<Diverged>>,
}

struct Diverged {
    partition: Partition,
    /// The leaves that the other parts have returned.
    results: Vec<Vec<Datum>>,
}

/// A function of a program, and the values of its leaves.
type Entry = (Arc<Program>, usize, Vec<Datum>);

#[derive(Default)]
struct Machine {
    frames: Vec<Activation>,
    registers: Vec<Datum>,
}

/// What an instruction leads to.
enum Next {
    Done,
    Enter(Entry),
    /// A call for each part of a batch.
    Diverge(Partition, Vec<Entry>),
}

/// Runs the entry function on the values of its leaves.
pub(super) fn run(program: &Arc<Program>, leaves: Vec<Datum>, late: &Late) -> Result<Datum> {
    run_from((program.clone(), 0, leaves), late)
}

fn run_from(entry: Entry, late: &Late) -> Result<Datum> {
    match entry.0.functions[entry.1].is_checkpoint {
        true => eager::checkpointed(|| run_to_end(entry, late)),
        false => run_to_end(entry, late),
    }
}

fn run_to_end(entry: Entry, late: &Late) -> Result<Datum> {
    let mut machine = Machine::default();
    let mut frame = machine.enter(entry)?;
    loop {
        let function = &frame.program.functions[frame.function];
        let registers = &mut machine.registers[frame.base..];
        let result = if let Some(instruction) = function.instructions.get(frame.at) {
            let entry = match execute(&frame.program, instruction, registers, late)? {
                Next::Done => {
                    frame.at += 1;
                    continue;
                }
                Next::Enter(entry) => entry,
                // The others have at most half of the examples, so the native stack grows with the logarithm of those.
                Next::Diverge(partition, mut entries) => {
                    let largest = entries.remove(partition.largest());
                    let results = entries.into_iter().map(|entry| scattered(&run_from(entry, late)?, instruction));
                    let results = results.collect::<Result<_>>()?;
                    frame.diverged = Some(Box::new(Diverged { partition, results }));
                    largest
                }
            };
            if !entry.0.functions[entry.1].is_checkpoint || eager::is_checkpointed() {
                machine.frames.push(frame);
                frame = machine.enter(entry)?;
                continue;
            }
            run_from(entry, late)?
        } else {
            let Some(caller) = machine.frames.pop() else { return Ok(read(&function.result, registers)) };
            let call = &caller.program.functions[caller.function].instructions[caller.at];
            let (outer, own) = machine.registers.split_at_mut(frame.base);
            // Building a result only to take it apart again would be most of a small step.
            let result = if caller.diverged.is_none() && call.result.ty == function.result.ty {
                store(call, leaves_of(&function.result, own).cloned(), &mut outer[caller.base..]);
                None
            } else {
                Some(read(&function.result, own))
            };
            machine.registers.truncate(frame.base);
            frame = caller;
            let Some(result) = result else {
                frame.at += 1;
                continue;
            };
            result
        };
        let call = &frame.program.functions[frame.function].instructions[frame.at];
        let registers = &mut machine.registers[frame.base..];
        match frame.diverged.take().map(|diverged| *diverged) {
            None => finish(call, &result, registers)?,
            Some(Diverged { partition, mut results }) => {
                results.insert(partition.largest(), scattered(&result, call)?);
                store(call, partition.merged(results)?, registers);
            }
        }
        frame.at += 1;
    }
}

impl Machine {
    fn enter(&mut self, (program, index, leaves): Entry) -> Result<Activation> {
        let Procedure { name, registers, params, constants, .. } = &program.functions[index];
        if self.frames.len() > limits::call_depth() {
            return Err(limits::too_deep(source_name(name)));
        }
        crate::interrupt::poll()?;
        let base = self.registers.len();
        self.registers.resize(base + registers, Datum::Zero);
        let given = params.iter().zip(leaves).filter_map(|(reg, value)| Some(((*reg)?, value)));
        let constants =
            constants.iter().map(|(reg, array)| (*reg, Datum::Tensor(Tensor::from_concrete(array.clone()))));
        given.chain(constants).for_each(|(reg, value)| self.registers[base + reg as usize] = value);
        Ok(Activation { program, function: index, at: 0, base, diverged: None })
    }
}

fn leaves_of<'a>(packed: &'a Packed, registers: &'a [Datum]) -> impl Iterator<Item = &'a Datum> {
    packed.leaves.iter().map(|&reg| &registers[reg as usize])
}

fn read(packed: &Packed, registers: &[Datum]) -> Datum {
    Datum::assemble(&packed.ty, &mut leaves_of(packed, registers).cloned())
}

fn release(instruction: &Instruction, registers: &mut [Datum]) {
    instruction.released.iter().for_each(|&reg| registers[reg as usize] = Datum::Zero);
}

fn finish(instruction: &Instruction, result: &Datum, registers: &mut [Datum]) -> Result<()> {
    let mut targets = instruction.result.leaves.iter();
    result.scatter(&instruction.result.ty, &mut |leaf| {
        targets.next().into_iter().zip([leaf]).for_each(|(&reg, leaf)| registers[reg as usize] = leaf)
    })?;
    release(instruction, registers);
    Ok(())
}

/// The leaves of an instruction's result.
fn scattered(result: &Datum, instruction: &Instruction) -> Result<Vec<Datum>> {
    let mut leaves = Vec::new();
    result.scatter(&instruction.result.ty, &mut |leaf| leaves.push(leaf)).map(|()| leaves)
}

fn store(instruction: &Instruction, leaves: impl IntoIterator<Item = Datum>, registers: &mut [Datum]) {
    instruction.result.leaves.iter().zip(leaves).for_each(|(&reg, leaf)| registers[reg as usize] = leaf);
    release(instruction, registers);
}

/// Executes an instruction that must tell the examples of a batch apart. It leaves any other.
#[cold]
fn execute_batched(
    program: &Arc<Program>,
    instruction: &Instruction,
    registers: &mut [Datum],
    (late, batcher): (&Late, &Batcher),
) -> Result<Option<Next>> {
    let (operands, ty) = (&instruction.operands, &instruction.result.ty);
    let leaves = |at: usize| leaves_of(&operands[at], registers).cloned().collect::<Vec<_>>();
    let by_parts = |inputs: &[Datum], with_tensors, compute: &dyn Fn(&[Datum]) -> Result<Vec<Datum>>| {
        let Some(partition) = Partition::of(inputs, with_tensors) else { return compute(inputs) };
        let results = (0..partition.len()).map(|part| compute(&partition.restricted(part, inputs)?));
        partition.merged(results.collect::<Result<_>>()?)
    };
    let results = match &instruction.action {
        Action::Run(block) => by_parts(&leaves(0), true, &|inputs| batcher.run(block, inputs))?,
        Action::Call { switch: Some(kind), targets } => {
            let selector = read(&operands[targets.len()], registers);
            let Some(selector) = selector.stack() else { return Ok(None) };
            let (partition, choices) = Partition::by_choice(kind, selector, targets.len())?;
            let entry = |(part, choice): (usize, usize)| {
                Ok((program.clone(), targets[choice], partition.restricted(part, &leaves(choice))?))
            };
            let entries = choices.into_iter().enumerate().map(entry).collect::<Result<_>>()?;
            release(instruction, registers);
            return Ok(Some(Next::Diverge(partition, entries)));
        }
        Action::Call { switch: None, .. } | Action::Convert | Action::Dynamic(Kind::Depend) => return Ok(None),
        Action::Dynamic(kind) => {
            let inputs: Vec<Datum> = operands.iter().map(|operand| read(operand, registers)).collect();
            match (kind, inputs[0].stack()) {
                (Kind::Call, _) => {
                    let Some(partition) = Partition::of(&inputs, false) else { return Ok(None) };
                    let entry = |part| {
                        late.specialize(&partition.restricted(part, &inputs)?)
                            .map(|(program, leaves)| (program, 0, leaves))
                    };
                    let entries = (0..partition.len()).map(entry).collect::<Result<_>>()?;
                    release(instruction, registers);
                    return Ok(Some(Next::Diverge(partition, entries)));
                }
                (Kind::Switch | Kind::SwitchLayer, Some(selector)) => {
                    let (partition, choices) = Partition::by_choice(kind, selector, inputs.len() - 1)?;
                    let option = |(part, choice): (usize, usize)| {
                        scattered(&partition.restricted(part, &inputs[1 + choice..][..1])?[0], instruction)
                    };
                    partition.merged(choices.into_iter().enumerate().map(option).collect::<Result<_>>()?)?
                }
                (Kind::Switch | Kind::SwitchLayer | Kind::Accumulate, _) => return Ok(None),
                (Kind::Primitive(site), _) if !inputs.iter().any(Datum::is_failed) => {
                    let results =
                        by_parts(&inputs, true, &|inputs| site.scope.resume(|| Batcher::primitive(site, inputs)));
                    let results = results.map_err(|error| error.at(site.caller).at_place(&site.place))?;
                    require_output_count(results.len(), ty.elements().len()).map(|()| results)?
                }
                _ => by_parts(&inputs, matches!(kind, Kind::Settle), &|inputs| {
                    scattered(&evaluate(kind, inputs, ty)?, instruction)
                })?,
            }
        }
    };
    store(instruction, results, registers);
    Ok(Some(Next::Done))
}

fn execute(program: &Arc<Program>, instruction: &Instruction, registers: &mut [Datum], late: &Late) -> Result<Next> {
    if let Some(batcher) = &late.batcher
        && let Some(next) = execute_batched(program, instruction, registers, (late, batcher))?
    {
        return Ok(next);
    }
    let operands = &instruction.operands;
    let entered = match &instruction.action {
        Action::Run(block) => {
            let inputs = leaves_of(&operands[0], registers).map(Datum::tensor).collect::<Result<SmallVec<[_; 8]>>>()?;
            let results = eager::run_block(block, &inputs, false)?;
            drop(inputs);
            instruction
                .result
                .leaves
                .iter()
                .zip(results.into_iter().flatten())
                .for_each(|(&reg, tensor)| registers[reg as usize] = Datum::Tensor(tensor));
            Next::Done
        }
        Action::Call { switch, targets } => {
            let choose = |kind| choose(kind, &read(&operands[targets.len()], registers), targets.len());
            let chosen = switch.as_ref().map_or(Ok(0), choose)?;
            Next::Enter((program.clone(), targets[chosen], leaves_of(&operands[chosen], registers).cloned().collect()))
        }
        Action::Convert => {
            return finish(instruction, &read(&operands[0], registers), registers).map(|()| Next::Done);
        }
        Action::Dynamic(kind) => {
            let inputs: SmallVec<[Datum; 4]> = operands.iter().map(|operand| read(operand, registers)).collect();
            if !matches!(kind, Kind::Call) || inputs[0].is_failed() {
                let result = evaluate(kind, &inputs, &instruction.result.ty)?;
                return finish(instruction, &result, registers).map(|()| Next::Done);
            }
            let (program, leaves) = late.specialize(&inputs)?;
            Next::Enter((program, 0, leaves))
        }
    };
    release(instruction, registers);
    Ok(entered)
}

fn choose(kind: &Kind, selector: &Datum, options: usize) -> Result<usize> {
    selected(kind, selector.tensor()?.concrete()?, options)
}

fn evaluate(kind: &Kind, inputs: &[Datum], result: &Type) -> Result<Datum> {
    match kind {
        Kind::Primitive(site) => {
            let op = site.op.as_ref();
            let blame =
                |error: crate::Error| error.within(op.declaration().name, None).at(site.caller).at_place(&site.place);
            if let Some(failed) = inputs.iter().find(|input| input.is_failed()) {
                return Ok(failed.clone());
            }
            let tensors = inputs.iter().map(Datum::tensor).collect::<Result<Vec<_>>>().map_err(blame)?;
            let count = result.elements().len();
            let run = || checked_outputs(op, &tensors, dispatch(op, &tensors, Some(count), site.caller)?);
            let outputs = site.scope.resume(run).map_err(|error| error.at_place(&site.place))?;
            require_output_count(outputs.len(), count).map_err(blame)?;
            Ok(Datum::tuple(outputs.into_iter().map(Datum::Tensor).collect()))
        }
        Kind::Switch | Kind::SwitchLayer => Ok(inputs[1 + choose(kind, &inputs[0], inputs.len() - 1)?].clone()),
        Kind::TupleGetItem { .. } | Kind::Part(_) => inputs[0].item(kind),
        Kind::Accumulate => inputs[0].accumulate(&inputs[1]),
        Kind::LikeOrRows if matches!(&inputs[0], Datum::Tensor(gradient) if gradient.holds_rows()) => {
            Ok(inputs[0].clone())
        }
        Kind::Like | Kind::LikeOrRows => inputs[0].like(&inputs[1]),
        Kind::Settle if inputs[0].example().is_some() => Datum::of_batch(Batched::settled(&inputs[0].batched(1)?)),
        _ => Ok(inputs[0].clone()),
    }
}
