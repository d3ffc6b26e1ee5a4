//! Writes a program into the graph that `jit` is tracing. Each body is traced once, however often it is called.

use super::program::{Body, ITSELF, Operation, Slot};
use crate::program::Value;
use crate::{Result, Tensor};

struct Frame(Vec<Option<Value>>);

pub fn run(program: &Body, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let outputs = Frame::new(program, inputs.into_iter().map(Value::from)).trace(program)?;
    Ok(outputs.iter().map(Value::tensor).collect())
}

impl Frame {
    fn new(body: &Body, parameters: impl Iterator<Item = Value>) -> Self {
        let mut slots = vec![None; body.slots];
        slots[ITSELF + 1..].iter_mut().zip(parameters).for_each(|(slot, parameter)| *slot = Some(parameter));
        Self(slots)
    }

    fn value(&self, slot: Slot) -> &Value {
        self.0[slot].as_ref().expect("a slot is filled before it is read")
    }

    fn values(&self, slots: &[Slot]) -> Vec<Value> {
        slots.iter().map(|&slot| self.value(slot).clone()).collect()
    }

    fn trace(mut self, body: &Body) -> Result<Vec<Value>> {
        for instruction in &body.instructions {
            let values = self.emit(&instruction.operation, instruction.results.len()).map_err(|error| {
                let is_placed = matches!(instruction.operation, Operation::Function(_));
                if is_placed { error } else { instruction.site.blame(error) }
            })?;
            for (result, value) in instruction.results.iter().zip(values) {
                if let Some(slot) = *result {
                    self.0[slot] = Some(value);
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
            let mut inner = Self::new(body, parameters.iter().cloned());
            inner.0[ITSELF] = Some(itself.clone());
            for capture in &body.captures {
                inner.0[capture.inner] = Some(self.value(capture.outer).clone());
            }
            inner.trace(body)
        })
    }
}
