//! The linked primitives, and calls of them by name.

use bprop::__bindings::{call_declared, known_dtype};
use bprop::{Argument, Arity, AttributeValue, DType, Result, Tensor, call_named};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString, PyTuple};

use crate::border::{in_rust, to_exception};
use crate::inspect::call_in_rust;
use crate::value::{Value, checked};

/// A primitive's name, docs, inputs and attributes.
#[pyclass(frozen, module = "bprop._native")]
pub struct Declaration(pub &'static bprop::Declaration);

#[pymethods]
impl Declaration {
    #[new]
    fn new(py: Python<'_>, name: &str) -> PyResult<Self> {
        in_rust(py, || bprop::declaration(name)).map(Self)
    }

    /// The built-in primitive, also where a user's has its name.
    #[staticmethod]
    fn built_in(py: Python<'_>, name: &str) -> PyResult<Self> {
        let found = bprop::declarations().iter().find(|one| one.name() == name && is_built_in(one));
        found.map_or_else(|| Self::new(py, name), |&found| Ok(Self(found)))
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

    /// For each input, whether it holds values, as an index or a mask does not.
    #[getter]
    pub fn value_inputs(&self) -> Vec<bool> {
        let compares = self.0.broadcasts && !self.0.is_differentiable();
        self.0.inputs().iter().map(|input| compares || input.is_differentiable()).collect()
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

    /// The number of outputs, unless they are a tuple of any length.
    #[getter]
    fn output_count(&self) -> Option<usize> {
        self.0.output_count()
    }

    fn call(
        &self,
        py: Python<'_>,
        arguments: Vec<Bound<'_, PyAny>>,
        attributes: Vec<(String, Bound<'_, PyAny>)>,
    ) -> PyResult<Vec<Value>> {
        let arguments = arguments.iter().map(to_argument).collect::<PyResult<Vec<_>>>()?;
        let attributes = named_attributes(&attributes)?;
        call_in_rust(py, || {
            let results = call_declared(self.0, &arguments, &attributes)?;
            let is_float = |argument: &_| matches!(argument, Argument::Constant(AttributeValue::Float(_)));
            match &*results {
                [only] if self.0.broadcasts && arguments.iter().any(is_float) && is_integer(only) => {
                    Ok(vec![as_with_floats(self.0, &arguments, &attributes, only)?])
                }
                all => all.iter().cloned().map(checked).collect(),
            }
        })
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

fn is_integer(tensor: &Tensor) -> bool {
    known_dtype(tensor).is_some_and(DType::is_integer)
}

/// The `result` of a call in which a Python float took an integer dtype, unless floats would have given another.
fn as_with_floats(
    declaration: &bprop::Declaration,
    arguments: &[Argument<Tensor>],
    attributes: &[(&str, AttributeValue)],
    result: &Tensor,
) -> Result<Value> {
    let widened = |argument: &Argument<Tensor>| match argument {
        Argument::One(x) if is_integer(x) => {
            let dtype = [("dtype", AttributeValue::Text("f64".into()))];
            Ok(Argument::One(call_named("Cast", std::slice::from_ref(argument), &dtype)?[0].clone()))
        }
        other => Ok(other.clone()),
    };
    let arguments = arguments.iter().map(widened).collect::<Result<Vec<_>>>()?;
    // A primitive that takes no floats has no other result.
    let Ok(wide) = call_declared(declaration, &arguments, attributes) else { return checked(result.clone()) };
    let name = declaration.name();
    let advice = format!("in {name}, since a float takes the dtype of an integer tensor; use `astype` on the tensor");
    checked(bprop::__bindings::exact(result, &wide[0], advice))
}

#[pyfunction]
pub fn exact(py: Python<'_>, x: Value, wide: Value, advice: String) -> PyResult<Value> {
    call_in_rust(py, || checked(bprop::__bindings::exact(&x.0, &wide.0, advice)))
}

#[pyfunction]
pub fn primitive_names() -> Vec<&'static str> {
    bprop::declarations().iter().map(|declaration| declaration.name()).collect()
}

#[pyfunction]
pub fn built_in_names() -> Vec<&'static str> {
    bprop::declarations().iter().filter(|one| is_built_in(one)).map(|one| one.name()).collect()
}

fn is_built_in(declaration: &bprop::Declaration) -> bool {
    matches!(declaration.module().split("::").next(), Some("bprop_core" | "bprop_ops"))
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

pub fn named_attributes<'a>(given: &'a [(String, Bound<'_, PyAny>)]) -> PyResult<Vec<(&'a str, AttributeValue)>> {
    given.iter().map(|(name, value)| Ok((name.as_str(), to_attribute(value)?))).collect()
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
