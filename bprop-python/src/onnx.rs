//! An ONNX model as a Python object.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use bprop::__bindings::reserved;
use bprop::{DType, Tensor};
use bprop_onnx::__private::{Foreign, Source, load_with};
use bprop_onnx::{Call, Model};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::border::{in_python, in_rust, to_exception};
use crate::call::to_python;
use crate::value::{Value, tensors};

type Named = BTreeMap<String, Value>;

fn unwrapped(named: Named) -> BTreeMap<String, Tensor> {
    named.into_iter().map(|(name, value)| (name, value.0)).collect()
}

fn wrapped(named: BTreeMap<String, Tensor>) -> Named {
    named.into_iter().map(|(name, tensor)| (name, Value(tensor))).collect()
}

/// `function` takes a list of inputs and a dict of attributes.
fn foreign(function: Py<PyAny>) -> Foreign {
    Foreign(Arc::new(move |call: &Call<'_>| {
        let inputs = Vec::from_iter((0..call.input_count()).map(|position| call.optional(position).map(Value)));
        in_python(|py| {
            let attributes = PyDict::new(py);
            for (name, value) in call.__attributes() {
                attributes.set_item(name, to_python(py, value)?)?;
            }
            Ok(tensors(function.call1(py, (inputs, attributes))?.extract(py)?))
        })
    }))
}

#[pyclass(frozen, module = "bprop._native")]
pub struct OnnxModel(Model);

#[pymethods]
impl OnnxModel {
    #[new]
    fn new(source: &Bound<'_, PyAny>, operators: HashMap<String, Py<PyAny>>) -> PyResult<Self> {
        let py = source.py();
        let path: PathBuf;
        let source = match source.cast::<PyBytes>() {
            Ok(bytes) => {
                let mut copy = reserved(bytes.as_bytes().len()).map_err(|error| to_exception(py, &error))?;
                copy.extend_from_slice(bytes.as_bytes());
                Source::Bytes(copy)
            }
            Err(_) => {
                path = source.extract()?;
                Source::File(&path)
            }
        };
        let operators = operators.into_iter().map(|(name, function)| (name, foreign(function))).collect();
        in_rust(py, || load_with(source, &operators)).map(Self)
    }

    fn params(&self) -> Named {
        wrapped(self.0.params().clone())
    }

    /// The names, each with its dtype if the file gives one.
    fn inputs(&self) -> Vec<(String, Option<&'static str>)> {
        self.0
            .inputs()
            .iter()
            .cloned()
            .zip(self.0.__input_dtypes().into_iter().map(|one| one.map(DType::name)))
            .collect()
    }

    fn outputs(&self) -> Vec<String> {
        self.0.outputs().to_vec()
    }

    fn call(&self, py: Python<'_>, params: Named, inputs: Named) -> PyResult<Named> {
        in_rust(py, || self.0.call(&unwrapped(params), &unwrapped(inputs))).map(wrapped)
    }

    fn save(&self, py: Python<'_>, path: PathBuf, params: Named) -> PyResult<()> {
        in_rust(py, || self.0.save(path, &unwrapped(params)))
    }

    fn __repr__(&self) -> String {
        format!("<{:?}>", self.0)
    }
}
