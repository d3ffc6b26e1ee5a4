//! Runs a program. Calls are frames on the heap, so recursion does not grow the native stack.

use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use super::datum::{Datum, selected};
use super::program::{Action, Instruction, Packed, Procedure, Program};
use super::require_output_count;
use super::specialize::{Types, not_a_function, specialize};
use crate::engine::eager;
use crate::ir::{Kind, Type, source_name};
use crate::operand::Cache;
use crate::operand::context::stamp;
use crate::operand::dispatch;
use crate::rule::anomaly::checked_outputs;
use crate::util::{hash_of, lock};
use crate::{Result, Tensor, error, limits};

struct Specialized {
    signature: Types,
    program: Arc<Program>,
}

/// The functions whose signatures became known only while one program ran. They go when it does.
pub(crate) struct Late(Mutex<Cache<Arc<Specialized>>>);

impl Default for Late {
    fn default() -> Self {
        Self(Mutex::new(Cache::new(2048)))
    }
}

impl Late {
    /// The program for a function value and its arguments, and the leaves that it takes.
    fn specialize(&self, inputs: &[Datum]) -> Result<(Arc<Program>, Vec<Datum>)> {
        let mut leaves = Vec::new();
        let signature: Types = inputs.iter().map(|input| input.describe(1, &mut leaves)).collect();
        if !matches!(signature[0], Type::Closure(..)) {
            return Err(not_a_function(&signature[0]));
        }
        let hash = hash_of(&signature);
        if let Some(entry) = lock(&self.0).get(hash, |entry| entry.signature == signature) {
            return Ok((entry.program.clone(), leaves));
        }
        let (stamp, program) = (stamp(), Arc::new(specialize(signature.clone())?));
        let _evicted =
            lock(&self.0).insert(hash, stamp, 1, Arc::new(Specialized { signature, program: program.clone() }));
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
}

#[derive(Default)]
struct Machine {
    frames: Vec<Activation>,
    registers: Vec<Datum>,
}

/// What an instruction leads to.
enum Next {
    Done,
    Enter(Arc<Program>, usize, Vec<Datum>),
}

/// Runs the entry function on the values of its leaves.
pub(super) fn run(program: &Arc<Program>, leaves: Vec<Datum>, late: &Late) -> Result<Datum> {
    let mut machine = Machine::default();
    let mut frame = machine.enter(program.clone(), 0, leaves)?;
    loop {
        let function = &frame.program.functions[frame.function];
        let registers = &mut machine.registers[frame.base..];
        if let Some(instruction) = function.instructions.get(frame.at) {
            match execute(&frame.program, instruction, registers, late)? {
                Next::Done => frame.at += 1,
                Next::Enter(program, function, leaves) => {
                    machine.frames.push(frame);
                    frame = machine.enter(program, function, leaves)?;
                }
            }
            continue;
        }
        let result = read(&function.result, registers);
        machine.registers.truncate(frame.base);
        let Some(caller) = machine.frames.pop() else { return Ok(result) };
        frame = caller;
        let call = &frame.program.functions[frame.function].instructions[frame.at];
        finish(call, &result, &mut machine.registers[frame.base..])?;
        frame.at += 1;
    }
}

impl Machine {
    fn enter(&mut self, program: Arc<Program>, index: usize, leaves: Vec<Datum>) -> Result<Activation> {
        let (Procedure { name, registers, params, constants, .. }, limit) =
            (&program.functions[index], limits::call_depth());
        if self.frames.len() > limit {
            let name = source_name(name);
            let advice = "if it does end, raise the limit with `limits::set_call_depth`";
            return Err(error!(General, "the recursion through `{name}` is more than {limit} calls deep; {advice}")
                .within("Call", None));
        }
        crate::interrupt::poll()?;
        let base = self.registers.len();
        self.registers.resize(base + registers, Datum::Zero);
        let given = params.iter().zip(leaves).filter_map(|(reg, value)| Some(((*reg)?, value)));
        let constants =
            constants.iter().map(|(reg, array)| (*reg, Datum::Tensor(Tensor::from_concrete(array.clone()))));
        given.chain(constants).for_each(|(reg, value)| self.registers[base + reg as usize] = value);
        Ok(Activation { program, function: index, at: 0, base })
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

fn execute(program: &Arc<Program>, instruction: &Instruction, registers: &mut [Datum], late: &Late) -> Result<Next> {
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
            Next::Enter(program.clone(), targets[chosen], leaves_of(&operands[chosen], registers).cloned().collect())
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
            Next::Enter(program, 0, leaves)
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
        _ => Ok(inputs[0].clone()),
    }
}
