//! What a case gives, as JSON or as named tensors.

use std::fmt::{self, Display};

use bprop::__bindings::with_element;
use bprop::ndarray::IxDyn;
use bprop::{DTypeExt, Storable};
use bprop::{Error, Operand, Result, Tensor};
use serde::ser::{Error as _, SerializeSeq, SerializeStruct};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::element::Written;
use super::{Case, Mode, Wanted};

/// The longest message, in characters: one may quote a name or a shape of any length.
const LONGEST_MESSAGE: usize = 800;

/// The result of a case that ran.
#[derive(Serialize)]
pub struct Report {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Value>,
    outputs: Vec<Listed>,
    grads: Vec<Listed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    jvp: Option<Vec<Option<Listed>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hvp: Option<Vec<Listed>>,
    #[serde(skip)]
    wrt: Vec<String>,
}

impl Report {
    /// Runs a case.
    pub fn of(case: Case, mode: Mode) -> Result<Self, Failure> {
        let results = case.stepper(mode, Wanted::Everything)().map_err(|error| case.failure(error))?;
        let listed = |tensors: Vec<Tensor>| tensors.into_iter().map(Listed).collect();
        let of_float =
            |tensor: Tensor| tensor.meta().is_ok_and(|meta| meta.dtype().is_differentiable()).then(|| Listed(tensor));
        Ok(Self {
            id: case.id,
            outputs: listed(results.outputs),
            grads: listed(results.grads),
            jvp: results.jvp.map(|all| all.into_iter().map(of_float).collect()),
            hvp: results.hvp.map(listed),
            wrt: case.wrt,
        })
    }

    /// Each tensor, with its name in a safetensors file.
    pub fn named_tensors(&self) -> Vec<(String, &Tensor)> {
        let mut named = Vec::new();
        for (index, output) in self.outputs.iter().enumerate() {
            named.push((format!("outputs.{index}"), &output.0));
            let jvp = self.jvp.as_ref().and_then(|all| all[index].as_ref());
            named.extend(jvp.map(|jvp| (format!("jvp.{index}"), &jvp.0)));
        }
        for (index, name) in self.wrt.iter().enumerate() {
            named.push((format!("grads.{name}"), &self.grads[index].0));
            named.extend(self.hvp.as_ref().map(|all| (format!("hvp.{name}"), &all[index].0)));
        }
        named
    }
}

/// A tensor, written with its dtype, shape and data.
struct Listed(Tensor);

/// The elements of a tensor, in row-major order.
struct Data<'a>(&'a Tensor);

impl Serialize for Listed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let meta = self.0.meta().map_err(S::Error::custom)?;
        let mut object = serializer.serialize_struct("Tensor", 3)?;
        object.serialize_field("dtype", meta.dtype().name())?;
        object.serialize_field("shape", &**meta.shape())?;
        object.serialize_field("data", &Data(&self.0))?;
        object.end()
    }
}

impl Serialize for Data<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        let mut write = |element: Written| list.serialize_element(&element);
        let written =
            with_element!(self.0.meta().map_err(S::Error::custom)?.dtype(), T => each::<T, _>(self.0, &mut write));
        written.map_err(S::Error::custom)?.and_then(|()| list.end())
    }
}

/// Behind `dyn`, the serialiser is compiled once and not for each dtype.
#[inline(never)]
fn each<T: Storable, E>(tensor: &Tensor, write: &mut dyn FnMut(Written) -> Result<(), E>) -> Result<Result<(), E>> {
    let view = tensor.as_ndarray::<T, IxDyn>()?;
    Ok(view.iter().try_for_each(|&element| write(Written::of(element))))
}

/// The result of a case that was refused.
#[derive(Serialize)]
pub struct Failure {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Value>,
    error: String,
}

impl Failure {
    pub(super) fn new(id: &Option<Value>, error: Error) -> Self {
        let mut message: Vec<char> = error.to_string().chars().collect();
        if message.len() > LONGEST_MESSAGE {
            message.splice(LONGEST_MESSAGE / 2..message.len() - LONGEST_MESSAGE / 2, " ... ".chars());
        }
        Self { id: id.clone(), error: message.into_iter().collect() }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.error)
    }
}
