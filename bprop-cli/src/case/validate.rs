//! From the text of a case to a program and its tensors.

use std::collections::HashMap;

use bprop::__bindings::with_element;
use bprop::Storable;
use bprop::{Abstract, Attribute, AttributeValue, DType, Error, Operand, Result, Tensor, ensure, error, limits};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::element::Json;
use super::resolve::resolve;
use super::step::{Arguments, Problem};
use super::syntax::{self, Heading, VERSION, explain};
use super::{Failure, TensorFile, Text, did_you_mean, within};

/// A case that is ready to run.
pub struct Case {
    pub(super) id: Option<Value>,
    /// The file and line.
    place: String,
    pub(super) wrt: Vec<String>,
    pub(super) problem: Problem,
    pub(super) arguments: Arguments,
}

impl Case {
    /// Parses and checks a case. Inputs without data come from `tensors`.
    pub fn read(text: Text, tensors: Option<&TensorFile>) -> Result<Self, Failure> {
        let unparsed = |id: &Option<Value>, error: serde_json::Error| {
            let line = text.line + error.line().saturating_sub(1);
            Failure::new(id, within(format_args!("{}:{line}:{}", text.file, error.column()), explain(&error)))
        };
        let place = format!("{}:{}", text.file, text.line);
        let unreadable = |cause| Failure::new(&None, within(&place, cause));
        let json = str::from_utf8(&text.json).map_err(|_| unreadable("this is not UTF-8 text, as a case must be"))?;
        if !json.trim_start().starts_with('{') {
            return Err(unreadable("expected a case, which is one JSON object; for several, write one on each line"));
        }
        let Heading { id, version } = serde_json::from_str(json).map_err(|error| unparsed(&None, error))?;
        let invalid = |error| Failure::new(&id, within(&place, error));
        version.as_ref().map_or(Ok(()), require_known).map_err(invalid)?;
        let written: syntax::Case<'_> = serde_json::from_str(json).map_err(|error| unparsed(&id, error))?;
        let (problem, arguments) = validate(&written, tensors).map_err(invalid)?;
        Ok(Self { id, place, wrt: written.wrt, problem, arguments })
    }

    /// An error of running this case, with its id and place.
    pub fn failure(&self, error: Error) -> Failure {
        Failure::new(&self.id, within(&self.place, error))
    }
}

fn require_known(version: &Value) -> Result<()> {
    let is_known = Json::<i64>::deserialize(version).is_ok_and(|number| number.0 == VERSION);
    ensure!(is_known, Value, "the case has version {version}, and this bprop reads only version {VERSION}");
    Ok(())
}

fn validate(case: &syntax::Case<'_>, file: Option<&TensorFile>) -> Result<(Problem, Arguments)> {
    let names: Vec<&str> = case.inputs.0.iter().map(|(name, _)| &**name).collect();
    let program = resolve(&names, &case.nodes, &case.outputs)?;
    let wrt = positions(&case.wrt, &names).map_err(|error| within("`wrt`", error))?;
    let input = |(name, written): &(String, syntax::Tensor<'_>)| {
        let tensor = match (written.data, file) {
            (None, Some(file)) => meta(written).and_then(|meta| file.read_as(name, &meta)),
            (None, None) => Err(error!(Value, "it has no `data`, so it needs a safetensors file from `--inputs`")),
            (Some(_), _) => inline(written),
        };
        tensor.map_err(|error| within(format_args!("input `{name}`"), error))
    };
    let inputs = case.inputs.0.iter().map(input).collect::<Result<Vec<_>>>()?;
    let dout = |_, written: &Option<_>| written.as_ref().map(inline).transpose();
    let douts = case.douts.as_ref().map(|all| one_each("douts", all, "outputs", case.outputs.len(), dout));
    let tangent = |index: usize, written: &_| {
        let (tangent, expected) = (inline(written)?, inputs[wrt[index]].meta()?);
        let found = tangent.meta()?;
        ensure!(found == expected, Value, "it is {found}, but `{}` is {expected}", case.wrt[index]);
        Ok(tangent)
    };
    let tangents = case.tangents.as_ref().map(|all| one_each("tangents", all, "wrt", wrt.len(), tangent));
    let (douts, tangents) = (douts.transpose()?, tangents.transpose()?);
    Ok((Problem::new(program, wrt, &inputs)?, Arguments { inputs, douts, tangents }))
}

/// Reads the list `key`, which has an entry for each of the `count` in the list `other`.
fn one_each<W, T>(
    key: &str,
    written: &[W],
    other: &str,
    count: usize,
    read: impl Fn(usize, &W) -> Result<T>,
) -> Result<Vec<T>> {
    ensure!(written.len() == count, Value, "`{key}` has length {}, but `{other}` has length {count}", written.len());
    let entry = |(index, entry)| read(index, entry).map_err(|error| within(format_args!("`{key}[{index}]`"), error));
    written.iter().enumerate().map(entry).collect()
}

fn positions(wrt: &[String], inputs: &[&str]) -> Result<Vec<usize>> {
    let mut unclaimed: HashMap<&str, usize> = inputs.iter().copied().zip(0..).collect();
    let position = |name: &String| match unclaimed.remove(&**name) {
        Some(position) => Ok(position),
        None if inputs.contains(&&**name) => Err(error!(Value, "`{name}` is listed twice")),
        None => Err(error!(Value, "`{name}` is not an input{}", did_you_mean(name, inputs.iter().copied()))),
    };
    wrt.iter().map(position).collect()
}

fn meta(written: &syntax::Tensor<'_>) -> Result<Abstract> {
    let dtype = DType::from_value(&AttributeValue::Text(written.dtype.clone()));
    let dtype = dtype.map_err(|error| within("`dtype`", error))?;
    let extent =
        |&Json(extent)| usize::try_from(extent).map_err(|_| error!(Value, "`shape` has the negative extent {extent}"));
    let shape = written.shape.iter().map(extent).collect::<Result<Vec<_>>>()?;
    // Strides must fit too, so an empty axis excuses nothing.
    let span = shape.iter().try_fold(dtype.size(), |bytes, &extent| bytes.checked_mul(extent.max(1)));
    ensure!(span.is_some_and(|span| isize::try_from(span).is_ok()), Value, "the size of shape {shape:?} overflows");
    let (meta, limit) = (Abstract::new(dtype, shape), limits::tensor_bytes());
    let bytes = meta.size() * dtype.size();
    ensure!(bytes <= limit, Value, "{meta} takes {bytes} bytes, over the limit of {limit} (`--max-tensor-bytes`)");
    Ok(meta)
}

fn inline(written: &syntax::Tensor<'_>) -> Result<Tensor> {
    let (meta, data) = (meta(written)?, written.data.ok_or_else(|| error!(Value, "it has no `data`"))?);
    with_element!(meta.dtype(), T => elements::<T>(data, &meta))
}

fn elements<T: Storable>(data: &RawValue, meta: &Abstract) -> Result<Tensor> {
    let all: Vec<Json<T>> = serde_json::from_str(data.get()).map_err(|error| within("`data`", explain(&error)))?;
    ensure!(all.len() == meta.size(), Value, "`data` has length {}, but {meta} needs {}", all.len(), meta.size());
    Ok(Tensor::from_vec(meta.shape(), all.into_iter().map(|element| element.0).collect()))
}
