//! Runs a program eagerly. Calls keep their frames on the heap, so recursion takes no native stack.

use std::rc::Rc;

use bprop::__bindings::detects_anomalies;
use bprop::{DType, Error, Operand, Result, Tensor, ensure, limits};

use super::kind::{Kind, Signature, not_a_function, not_a_tensor};
use super::program::{Body, ITSELF, Instruction, Operation, Slot};
use super::within;

#[derive(Clone)]
enum Value<'p> {
    Tensor(Tensor),
    Function(Rc<Function<'p>>),
}

impl<'p> Value<'p> {
    fn kind(&self) -> Kind<'p> {
        let Self::Function(function) = self else { return Kind::Tensor };
        let Body { name, parameters, outputs, .. } = function.body;
        Kind::Function(Signature { name, arity: parameters - function.parts().1.len(), outputs: outputs.len() })
    }

    #[inline]
    fn tensor(&self) -> Result<&Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            Self::Function(function) => Err(not_a_tensor(&function.body.name)),
        }
    }

    fn function(&self) -> Result<&Rc<Function<'p>>> {
        if let Self::Function(function) = self { Ok(function) } else { Err(not_a_function()) }
    }
}

/// A closure, or a closure with its first arguments.
struct Function<'p> {
    body: &'p Body,
    /// The closure, if this is the result of `Partial`.
    closure: Option<Rc<Self>>,
    /// What a closure captured, or else the arguments.
    values: Vec<Value<'p>>,
}

impl<'p> Function<'p> {
    /// The closure, and the arguments that it has been given.
    fn parts(self: &Rc<Self>) -> (&Rc<Self>, &[Value<'p>]) {
        self.closure.as_ref().map_or((self, &[]), |closure| (closure, &self.values))
    }

    fn release_into(&mut self, orphans: &mut Vec<Rc<Self>>) {
        orphans.extend(self.closure.take());
        let functions = self.values.drain(..).filter_map(|value| match value {
            Value::Function(function) => Some(function),
            Value::Tensor(_) => None,
        });
        orphans.extend(functions);
    }
}

// A loop can build a chain of closures of any length, which must not be dropped by recursion.
impl Drop for Function<'_> {
    fn drop(&mut self) {
        let mut orphans = Vec::new();
        self.release_into(&mut orphans);
        while let Some(function) = orphans.pop() {
            if let Some(mut last) = Rc::into_inner(function) {
                last.release_into(&mut orphans);
            }
        }
    }
}

/// One call that has not returned.
struct Frame<'p> {
    body: &'p Body,
    /// How many of its instructions have started.
    started: usize,
    /// Where its slots start in the stack.
    base: usize,
}

struct Machine<'p> {
    stack: Vec<Option<Value<'p>>>,
    frame: Frame<'p>,
    callers: Vec<Frame<'p>>,
}

pub fn run(program: &Body, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let mut stack = Vec::with_capacity(program.slots);
    stack.resize(ITSELF + 1, None);
    stack.extend(inputs.into_iter().map(|input| Some(Value::Tensor(input))));
    stack.resize(program.slots, None);
    let mut machine = Machine { stack, frame: Frame { body: program, started: 0, base: 0 }, callers: Vec::new() };
    let is_watched = detects_anomalies();
    loop {
        if let Some(instruction) = machine.frame.body.instructions.get(machine.frame.started) {
            machine.frame.started += 1;
            let mut execute = || machine.execute(instruction);
            let outcome = if is_watched { instruction.site.enter(execute) } else { execute() };
            outcome.map_err(|error| instruction.site.blame(error))?;
        } else if let Some(caller) = machine.callers.pop() {
            machine.return_to(caller);
        } else {
            let outputs = program.outputs.iter().map(|&slot| machine.value(slot).tensor().cloned());
            return outputs.collect::<Result<_>>().map_err(|error| within("`outputs`", error));
        }
    }
}

impl<'p> Machine<'p> {
    #[inline]
    fn value(&self, slot: Slot) -> &Value<'p> {
        self.stack[self.frame.base + slot].as_ref().expect("a slot is filled until its last read")
    }

    #[inline]
    fn execute(&mut self, instruction: &'p Instruction) -> Result<()> {
        let base = self.frame.base;
        match &instruction.operation {
            Operation::Primitive(application) => {
                let results = application.call(|slot| self.value(slot).tensor())?;
                self.store(instruction, results.into_iter().map(Value::Tensor));
            }
            Operation::Function(body) => {
                let values = body.captures.iter().map(|capture| self.value(capture.outer).clone()).collect();
                self.store(instruction, [Value::Function(Rc::new(Function { body, closure: None, values }))]);
            }
            Operation::Call { function, arguments } => self.enter(*function, arguments, instruction.results.len())?,
            Operation::Partial { function, arguments } => {
                self.store(instruction, [self.partial(*function, arguments)?]);
            }
            Operation::Switch { condition, then, otherwise } => {
                self.store(instruction, [self.switch(*condition, *then, *otherwise)?]);
            }
            Operation::Depend { value, .. } => self.store(instruction, [self.value(*value).clone()]),
        }
        instruction.last_reads.iter().for_each(|slot| self.stack[base + slot] = None);
        Ok(())
    }

    #[inline]
    fn store(&mut self, instruction: &Instruction, values: impl IntoIterator<Item = Value<'p>>) {
        for (result, value) in instruction.results.iter().zip(values) {
            if let Some(slot) = result {
                self.stack[self.frame.base + slot] = Some(value);
            }
        }
    }

    fn enter(&mut self, function: Slot, arguments: &[Slot], results: usize) -> Result<()> {
        self.value(function).kind().require_callable(arguments.len(), results)?;
        let function = self.value(function).function()?.clone();
        let (body @ Body { name, .. }, limit) = (function.body, limits::call_depth());
        let has_room = self.callers.len() < limit;
        ensure!(has_room, Value, "the recursion through `{name}` is more than {limit} calls deep (`--max-call-depth`)");
        let (base, (closure, first_arguments)) = (self.stack.len(), function.parts());
        self.stack.try_reserve(body.slots).map_err(Error::caused_by)?;
        self.stack.push(Some(Value::Function(closure.clone())));
        self.stack.extend(first_arguments.iter().cloned().map(Some));
        arguments.iter().for_each(|&slot| self.stack.push(Some(self.value(slot).clone())));
        self.stack.resize(base + body.slots, None);
        for (capture, value) in body.captures.iter().zip(&closure.values) {
            self.stack[base + capture.inner] = Some(value.clone());
        }
        self.callers.push(std::mem::replace(&mut self.frame, Frame { body, started: 0, base }));
        Ok(())
    }

    fn return_to(&mut self, caller: Frame<'p>) {
        let call = &caller.body.instructions[caller.started - 1];
        for (result, &output) in call.results.iter().zip(&self.frame.body.outputs) {
            if let Some(slot) = result {
                self.stack[caller.base + slot] = Some(self.value(output).clone());
            }
        }
        self.stack.truncate(self.frame.base);
        self.frame = caller;
    }

    fn partial(&self, function: Slot, arguments: &[Slot]) -> Result<Value<'p>> {
        self.value(function).kind().partial(arguments.len())?;
        let (closure, earlier) = self.value(function).function()?.parts();
        let values = earlier.iter().chain(arguments.iter().map(|&slot| self.value(slot))).cloned().collect();
        Ok(Value::Function(Rc::new(Function { body: closure.body, closure: Some(closure.clone()), values })))
    }

    fn switch(&self, condition: Slot, then: Slot, otherwise: Slot) -> Result<Value<'p>> {
        let condition = self.value(condition).tensor()?;
        let meta = condition.meta()?;
        let is_truth_value = meta.dtype() == DType::Bool && meta.rank() == 0;
        ensure!(is_truth_value, Type, "the condition must be a bool of rank 0, not {meta}");
        let (then, otherwise) = (self.value(then), self.value(otherwise));
        then.kind().either(otherwise.kind())?;
        if let (Value::Tensor(a), Value::Tensor(b)) = (then, otherwise) {
            let (a, b) = (a.meta()?, b.meta()?);
            ensure!(a == b, Type, "one side gives {a} and the other {b}");
        }
        Ok(if condition.item()? { then } else { otherwise }.clone())
    }
}
