//! Runs a program eagerly. Calls keep their frames on the heap, so recursion takes no native stack.

use std::rc::Rc;

use super::program::{Body, ITSELF, Instruction, Operation, Slot};
use super::within;
use crate::{DType, Operand, Result, Tensor, ensure, error, limits};

#[derive(Clone)]
enum Value<'p> {
    Tensor(Tensor),
    Function(Rc<Function<'p>>),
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

    /// How many arguments it still takes.
    fn arity(self: &Rc<Self>) -> usize {
        self.body.parameters - self.parts().1.len()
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
    loop {
        if let Some(instruction) = machine.frame.body.instructions.get(machine.frame.started) {
            machine.frame.started += 1;
            machine.execute(instruction).map_err(|error| instruction.blame(error))?;
        } else if let Some(caller) = machine.callers.pop() {
            machine.return_to(caller);
        } else {
            return program.outputs.iter().map(|&slot| machine.tensor(slot, "`outputs`").cloned()).collect();
        }
    }
}

impl<'p> Machine<'p> {
    #[inline]
    fn value(&self, slot: Slot) -> &Value<'p> {
        self.stack[self.frame.base + slot].as_ref().expect("a slot is filled until its last read")
    }

    #[inline]
    fn tensor(&self, slot: Slot, reader: &str) -> Result<&Tensor> {
        match self.value(slot) {
            Value::Tensor(tensor) => Ok(tensor),
            Value::Function(function) => {
                Err(error!(Type, "{reader}: expected a tensor, found the Function `{}`", function.body.name))
            }
        }
    }

    fn function(&self, slot: Slot, reader: &str) -> Result<&Rc<Function<'p>>> {
        match self.value(slot) {
            Value::Function(function) => Ok(function),
            Value::Tensor(tensor) => Err(error!(Type, "{reader}: expected a function, found {}", tensor.meta()?)),
        }
    }

    #[inline]
    fn execute(&mut self, instruction: &'p Instruction) -> Result<()> {
        let base = self.frame.base;
        match &instruction.operation {
            Operation::Primitive(application) => {
                let name = application.primitive.declaration().name();
                let results = application.call(|slot| self.tensor(slot, name))?;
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
        let function = self.function(function, "Call")?.clone();
        let (body, arity, given) = (function.body, function.arity(), arguments.len());
        let (name, outputs, limit) = (&body.name, body.outputs.len(), limits::call_depth());
        ensure!(given == arity, Type, "Call: the number of arguments is {given}, but `{name}` takes {arity}");
        ensure!(results == outputs, Type, "Call: the number of `outs` is {results}, but `{name}` returns {outputs}");
        ensure!(self.callers.len() < limit, Value, "Call: calls nest deeper than the limit of {limit}");
        let (base, (closure, first_arguments)) = (self.stack.len(), function.parts());
        self.stack.try_reserve(body.slots).map_err(|error| within("Call", error))?;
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
        let function = self.function(function, "Partial")?;
        let (body, arity, given) = (function.body, function.arity(), arguments.len());
        ensure!(given <= arity, Type, "Partial: the number of arguments is {given}, but `{}` takes {arity}", body.name);
        let (closure, earlier) = function.parts();
        let values = earlier.iter().chain(arguments.iter().map(|&slot| self.value(slot))).cloned().collect();
        Ok(Value::Function(Rc::new(Function { body, closure: Some(closure.clone()), values })))
    }

    fn switch(&self, condition: Slot, then: Slot, otherwise: Slot) -> Result<Value<'p>> {
        let condition = self.tensor(condition, "Switch")?;
        let meta = condition.meta()?;
        let is_truth_value = meta.dtype() == DType::Bool && meta.rank() == 0;
        ensure!(is_truth_value, Type, "Switch: the condition must be a bool of rank 0, not {meta}");
        match (self.value(then), self.value(otherwise)) {
            (Value::Tensor(a), Value::Tensor(b)) => {
                let (a, b) = (a.meta()?, b.meta()?);
                ensure!(a == b, Type, "Switch: the two values differ: {a} and {b}");
            }
            (Value::Function(a), Value::Function(b)) => ensure!(
                (a.arity(), a.body.outputs.len()) == (b.arity(), b.body.outputs.len()),
                Type,
                "Switch: `{}` and `{}` differ in the number of their arguments or outputs",
                a.body.name,
                b.body.name
            ),
            _ => return Err(error!(Type, "Switch: one value is a tensor, and the other a function")),
        }
        Ok(self.value(if condition.item()? { then } else { otherwise }).clone())
    }
}
