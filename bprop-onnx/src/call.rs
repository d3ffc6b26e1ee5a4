//! What an operator sees of its node.

use bprop::__bindings::{array_of, is_transformed, known_dtype};
use bprop::prelude::*;
use bprop::{AttributeValue, ensure, error};
use bprop_ops::CastExt;

use crate::graph::{self, Graph, Step, Value, Values, value_of};
use crate::registry::{Returned, Takes};
use crate::stored::HIGHEST_RANK;
use crate::within;

/// The most elements of a tensor that is read as a setting.
const LONGEST_SETTING: usize = 1 << 20;

/// One run of a node: its inputs and its attributes.
///
/// Inputs of 16 or 8 bits come as `f32` or `i32`. Results in that dtype are rounded back, if the first input was such.
#[derive(Debug)]
pub struct Call<'a> {
    step: &'a Step,
    inputs: Vec<Value>,
    values: &'a Values,
    stored: &'a [Tensor],
}

impl<'a> Call<'a> {
    pub(crate) fn make(step: &'a Step, values: &'a Values, stored: &'a [Tensor]) -> Result<Vec<Value>> {
        let inputs = step.inputs.iter().map(|slot| slot.map_or(Value::Absent, |slot| value_of(slot, values, stored)));
        let (call, takes) = (Self { step, inputs: inputs.collect(), values, stored }, step.operator.takes);
        let has_sequence = call.inputs.iter().any(|input| matches!(input, Value::Sequence(_)));
        ensure!(takes == Takes::Values || !has_sequence, Type, "it takes tensors, not sequences");
        let mut results = match &step.foreign {
            Some(foreign) => foreign.0(&call)?.into_values(),
            None => (step.operator.run)(&call)?,
        };
        let count = results.len();
        let is_complete = step.outputs.iter().skip(count).all(Option::is_none);
        ensure!(is_complete, Value, "it has {} outputs, and its operator gives {count}", step.outputs.len());
        results.truncate(step.outputs.len());
        if let Some(narrow) = call.dtype(0).filter(|&dtype| takes == Takes::Wide && widened(dtype) != dtype) {
            for result in &mut results {
                match result {
                    Value::Tensor(y) if known_dtype(y) == Some(widened(narrow)) => *y = y.cast(narrow),
                    _ => {}
                }
            }
        }
        for result in results.iter().flat_map(Value::tensors) {
            result.error().cloned().map_or(Ok(()), Err)?;
            let rank = result.meta().map_or(0, |meta| meta.rank());
            ensure!(rank <= HIGHEST_RANK, Value, "a result has more than {HIGHEST_RANK} axes");
        }
        Ok(results)
    }

    /// The version of the operator's domain that the model imports.
    pub fn opset(&self) -> i64 {
        self.step.opset
    }

    /// The input at this position, which must be there.
    pub fn input(&self, position: usize) -> Result<Tensor> {
        self.optional(position).ok_or_else(|| error!(Type, "its input {position} is missing"))
    }

    /// The input at this position, unless it is left out.
    pub fn optional(&self, position: usize) -> Option<Tensor> {
        let Value::Tensor(tensor) = self.inputs.get(position)? else { return None };
        Some(if self.step.operator.takes == Takes::Wide { wide(tensor) } else { tensor.clone() })
    }

    /// The number of inputs, with those that are left out before the last.
    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// An attribute, as a number, a `String` or a `Vec` of those. An `Option` is `None` if it is left out.
    pub fn attribute<T: Attribute>(&self, name: &str) -> Result<T> {
        match self.step.attributes.get(name) {
            Some(graph::Attribute::Plain(value)) => read(value, name),
            Some(_) => Err(error!(Type, "`{name}` must be a number, a text or a list")),
            None => T::from_value(&AttributeValue::Null).map_err(|_| error!(Value, "`{name}` is missing")),
        }
    }

    /// An attribute, or `default` if it is left out.
    pub fn attribute_or<T: Attribute>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.attribute::<Option<T>>(name)?.unwrap_or(default))
    }

    /// The elements of the input at this position, such as a shape, or else the [attribute](Self::attribute) `name`.
    ///
    /// It is an error if they are known only when a compiled function runs, or are being differentiated.
    pub fn setting<T: Attribute>(&self, position: usize, name: &str) -> Result<T> {
        let Some(tensor) = self.optional(position) else { return self.attribute(name) };
        let advice = "do not pass what it comes from as an argument of `jit`, `vmap` or a derivative";
        ensure!(!is_transformed(&tensor), Value, "`{name}` sets a shape or a mode, so it must be a constant; {advice}");
        ensure!(tensor.size() <= LONGEST_SETTING, Value, "`{name}` has more than {LONGEST_SETTING} elements");
        let mut elements: Vec<_> = if tensor.dtype().is_differentiable() {
            tensor.cast(DType::F64).to_vec()?.into_iter().map(AttributeValue::Float).collect()
        } else {
            tensor.cast(DType::I64).to_vec()?.into_iter().map(AttributeValue::Int).collect()
        };
        // One element serves as a number and as a list, whatever the rank.
        read(&if elements.len() == 1 { elements.remove(0) } else { AttributeValue::List(elements) }, name)
    }

    /// The attributes that are numbers, texts or lists.
    #[doc(hidden)]
    pub fn __attributes(&self) -> Vec<(&str, &AttributeValue)> {
        let plain = |(name, value): (&'a String, &'a graph::Attribute)| match value {
            graph::Attribute::Plain(value) => Some((name.as_str(), &**value)),
            _ => None,
        };
        self.step.attributes.iter().filter_map(plain).collect()
    }

    pub(crate) fn first<const N: usize>(&self) -> Result<[Tensor; N]> {
        let all = (0..N).map(|position| self.input(position)).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|position| all[position].clone()))
    }

    /// Every input, of which there is at least one.
    pub(crate) fn all(&self) -> Result<Vec<Tensor>> {
        (0..self.inputs.len().max(1)).map(|position| self.input(position)).collect()
    }

    pub(crate) fn values(&self) -> &[Value] {
        &self.inputs
    }

    /// The dtype that an input had before it was widened.
    pub(crate) fn dtype(&self, position: usize) -> Option<DType> {
        self.inputs.get(position)?.tensors().first().and_then(known_dtype)
    }

    pub(crate) fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.attribute_or(name, i64::from(default))? != 0)
    }

    /// A text attribute that is one of `choices`, and the first if it is left out.
    pub(crate) fn choice(&self, name: &str, choices: &[&'static str]) -> Result<&'static str> {
        let Some(text) = self.attribute::<Option<String>>(name)? else { return Ok(choices[0]) };
        let found = choices.iter().copied().find(|choice| *choice == text);
        found.ok_or_else(|| error!(Value, "`{name}` must be one of {}, not `{text}`", choices.join(", ")))
    }

    pub(crate) fn tensor_attribute(&self, name: &str) -> Option<Tensor> {
        let graph::Attribute::Tensor(slot) = self.step.attributes.get(name)? else { return None };
        self.stored.get(*slot).cloned()
    }

    pub(crate) fn graph(&self, name: &str) -> Result<&Graph> {
        match self.step.attributes.get(name) {
            Some(graph::Attribute::Graph(graph)) => Ok(graph),
            _ => Err(error!(Value, "the graph `{name}` is missing")),
        }
    }

    /// Runs one of this node's graphs.
    pub(crate) fn run(&self, graph: &Graph, inputs: Vec<Value>) -> Result<Vec<Value>> {
        graph.run(inputs, self.values, self.stored)
    }

    /// Whether an input, or a value that its graphs capture, has no data because it is traced.
    pub(crate) fn is_traced(&self) -> bool {
        let mut values = self.step.reads().map(|slot| value_of(slot, self.values, self.stored));
        values.any(|value| !value.tensors().iter().all(has_data))
    }

    pub(crate) fn output_count(&self) -> usize {
        self.step.outputs.len()
    }

    pub(crate) fn wants(&self, output: usize) -> bool {
        self.step.outputs.get(output).is_some_and(Option::is_some)
    }
}

fn read<T: Attribute>(value: &AttributeValue, name: &str) -> Result<T> {
    T::from_value(value).map_err(|error| within(format_args!("`{name}`"), error))
}

pub fn has_data(tensor: &Tensor) -> bool {
    array_of(tensor).is_ok()
}

/// The dtype in which arithmetic on this one is done.
fn widened(dtype: DType) -> DType {
    match dtype {
        _ if dtype.is_half() => DType::F32,
        _ if dtype.is_byte() => DType::I32,
        _ => dtype,
    }
}

pub fn wide(tensor: &Tensor) -> Tensor {
    let narrow = known_dtype(tensor).filter(|&dtype| widened(dtype) != dtype);
    narrow.map_or_else(|| tensor.clone(), |dtype| tensor.cast(widened(dtype)))
}
