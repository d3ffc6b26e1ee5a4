//! Writes a program into the graph that `jit` is tracing. Each body is traced once, however often it is called.

use bprop::inspect::named;
use bprop::program::Value;
use bprop::{Result, Tensor};

use super::program::{Body, ITSELF, Operation, Slot};

struct Frame {
    slots: Vec<Option<Value>>,
    /// Whether tensors carry their names into the graph, to be drawn.
    is_named: bool,
}

pub fn run(program: &Body, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let outputs = Frame::new(program, inputs.into_iter().map(Value::from), false).trace(program)?;
    Ok(outputs.iter().map(Value::tensor).collect())
}

/// [`run`], with names on the inputs, the outputs and the results of primitives.
pub fn run_named(program: &Body, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let inputs = inputs.iter().zip(&program.names[ITSELF + 1..]).map(|(input, name)| named(input, name).into());
    let outputs = Frame::new(program, inputs, true).trace(program)?;
    Ok(outputs
        .iter()
        .zip(&program.outputs)
        .map(|(value, &slot)| named(&value.tensor(), &program.names[slot]))
        .collect())
}

impl Frame {
    fn new(body: &Body, parameters: impl Iterator<Item = Value>, is_named: bool) -> Self {
        let mut slots = vec![None; body.slots];
        slots[ITSELF + 1..].iter_mut().zip(parameters).for_each(|(slot, parameter)| *slot = Some(parameter));
        Self { slots, is_named }
    }

    fn value(&self, slot: Slot) -> &Value {
        self.slots[slot].as_ref().expect("a slot is filled before it is read")
    }

    fn values(&self, slots: &[Slot]) -> Vec<Value> {
        slots.iter().map(|&slot| self.value(slot).clone()).collect()
    }

    fn trace(mut self, body: &Body) -> Result<Vec<Value>> {
        for instruction in &body.instructions {
            let emit = || self.emit(&instruction.operation, instruction.results.len());
            let values = instruction.site.enter(emit).map_err(|error| {
                let is_placed = matches!(instruction.operation, Operation::Function(_));
                if is_placed { error } else { instruction.site.blame(error) }
            })?;
            let has_names = self.is_named && matches!(instruction.operation, Operation::Primitive(_));
            for (result, value) in instruction.results.iter().zip(values) {
                if let Some(slot) = *result {
                    self.slots[slot] =
                        Some(if has_names { named(&value.tensor(), &body.names[slot]).into() } else { value });
                }
            }
        }
        Ok(self.values(&body.outputs))
    }

    fn emit(&self, operation: &Operation, results: usize) -> Result<Vec<Value>> {
        let only = match operation {
            Operation::Primitive(application) => {
                let tensors = application.call(|slot| Ok(self.value(slot).tensor()))?;
                return Ok(tensors.into_iter().map(Value::from).collect());
            }
            Operation::Call { function, arguments } => {
                return self.value(*function).call(&self.values(arguments), results);
            }
            Operation::Function(body) => self.function(body),
            Operation::Partial { function, arguments } => self.value(*function).partial(&self.values(arguments)),
            Operation::Switch { condition, then, otherwise } => {
                self.value(*condition).switch(self.value(*then), self.value(*otherwise))
            }
            Operation::Depend { value, after } => self.value(*value).depend(self.value(*after)),
        };
        Ok(vec![only?])
    }

    fn function(&self, body: &Body) -> Result<Value> {
        Value::function(&body.name, body.parameters, |itself, parameters| {
            let mut inner = Self::new(body, parameters.iter().cloned(), self.is_named);
            inner.slots[ITSELF] = Some(itself.clone());
            for capture in &body.captures {
                inner.slots[capture.inner] = Some(self.value(capture.outer).clone());
            }
            inner.trace(body)
        })
    }
}
