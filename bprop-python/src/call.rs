//! The linked primitives, and calls of them by name.

use bprop::{Argument, Arity, AttributeValue, Result, Tensor, call_named};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString, PyTuple};

use crate::border::{in_rust, to_exception};
use crate::inspect::call_in_rust;
use crate::value::{Value, checked};

/// A primitive's name, docs, inputs and attributes.
#[pyclass(frozen, module = "bprop._native")]
pub struct Declaration(&'static bprop::Declaration);

#[pymethods]
impl Declaration {
    #[new]
    fn new(py: Python<'_>, name: &str) -> PyResult<Self> {
        in_rust(py, || bprop::declaration(name)).map(Self)
    }

    #[getter]
    fn doc(&self) -> &'static str {
        self.0.doc()
    }

    /// The name of each input, whether it is optional, and whether it is a tuple.
    #[getter]
    fn inputs(&self) -> Vec<(&'static str, bool, bool)> {
        let inputs = self.0.inputs().iter();
        inputs.map(|input| (input.name(), input.arity() == Arity::Optional, input.arity() == Arity::Tuple)).collect()
    }

    /// The name and docs of each attribute.
    #[getter]
    fn attributes(&self) -> Vec<(&'static str, &'static str)> {
        self.0.attributes().iter().map(|attribute| (attribute.name(), attribute.doc())).collect()
    }

    #[getter]
    fn defaults(&self, py: Python<'_>) -> PyResult<Vec<(&'static str, Py<PyAny>)>> {
        let given = self.0.attributes().iter().filter_map(|attribute| Some((attribute.name(), attribute.default()?)));
        given.map(|(name, default)| Ok((name, to_python(py, &default)?))).collect()
    }

    #[getter]
    fn has_one_output(&self) -> bool {
        self.0.output_count() == Some(1)
    }

    fn call(
        &self,
        py: Python<'_>,
        arguments: Vec<Bound<'_, PyAny>>,
        attributes: Vec<(String, Bound<'_, PyAny>)>,
    ) -> PyResult<Vec<Value>> {
        let arguments = arguments.iter().map(to_argument).collect::<PyResult<Vec<_>>>()?;
        let attributes = attributes.iter().map(|(name, value)| Ok((name.as_str(), to_attribute(value)?)));
        let attributes = attributes.collect::<PyResult<Vec<_>>>()?;
        call_in_rust(py, || {
            call_named(self.0.name(), &arguments, &attributes)?.iter().cloned().map(checked).collect::<Result<_>>()
        })
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

#[pyfunction]
pub fn primitive_names() -> Vec<&'static str> {
    bprop::declarations().iter().map(|declaration| declaration.name()).collect()
}

/// `None`, a value, a list of values, or a constant.
pub fn to_argument(object: &Bound<'_, PyAny>) -> PyResult<Argument<Tensor>> {
    Ok(if let Ok(value) = object.cast::<Value>() {
        Argument::One(value.get().0.clone())
    } else if object.is_none() {
        Argument::None
    } else if object.is_instance_of::<pyo3::types::PyList>() {
        Argument::Tuple(crate::value::tensors(object.extract()?))
    } else {
        Argument::Constant(to_attribute(object)?)
    })
}

pub fn to_attribute(object: &Bound<'_, PyAny>) -> PyResult<AttributeValue> {
    Ok(if object.is_none() {
        AttributeValue::Null
    } else if object.is_instance_of::<PyBool>() {
        AttributeValue::Bool(object.extract()?)
    } else if object.is_instance_of::<PyInt>() {
        // One beyond 64 bits still serves as a float.
        let float = || object.extract().map(AttributeValue::Float);
        let value = object.extract().map(AttributeValue::Int).or_else(|_| float());
        value.map_err(|_| PyValueError::new_err("an integer is too large for any dtype"))?
    } else if object.is_instance_of::<PyFloat>() {
        AttributeValue::Float(object.extract()?)
    } else if object.is_instance_of::<PyString>() {
        AttributeValue::Text(object.extract()?)
    } else if let Ok(element) = object.cast::<Value>() {
        AttributeValue::FloatElement(element.get().0.item().map_err(|error| to_exception(object.py(), &error))?)
    } else if let Ok(items) = object.cast::<PyTuple>() {
        AttributeValue::List(items.iter().map(|item| to_attribute(&item)).collect::<PyResult<_>>()?)
    } else {
        return Err(PyTypeError::new_err(format!("{} cannot be an attribute", object.get_type().name()?)));
    })
}

/// A payload is a Rust value, which Python sees as `None`.
pub fn to_python(py: Python<'_>, value: &AttributeValue) -> PyResult<Py<PyAny>> {
    match value {
        AttributeValue::Bool(flag) => flag.into_py_any(py),
        AttributeValue::Int(integer) => integer.into_py_any(py),
        AttributeValue::Float(float) => float.into_py_any(py),
        AttributeValue::Text(text) => text.into_py_any(py),
        AttributeValue::List(items) => {
            let items = items.iter().map(|item| to_python(py, item)).collect::<PyResult<Vec<_>>>()?;
            PyTuple::new(py, items)?.into_py_any(py)
        }
        _ => Ok(py.None()),
    }
}
