//! A tensor as a Python object, and its way from and to NumPy.

use bprop::__bindings::{DTYPES, known_dtype, no_derivative, reserved, with_element};
use bprop::{Abstract, DType, Element, Operand, Result, Tensor, error};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::border::{in_rust, to_exception};

/// What a `bprop.Tensor` holds: data, data that is being differentiated, or a node of a rule or a compiled function.
#[pyclass(frozen, from_py_object, module = "bprop._native")]
#[derive(Clone)]
pub struct Value(pub Tensor);

pub fn values(tensors: &[Tensor]) -> Vec<Value> {
    tensors.iter().cloned().map(Value).collect()
}

pub fn tensors(values: Vec<Value>) -> Vec<Tensor> {
    values.into_iter().map(|value| value.0).collect()
}

/// A tensor is immutable, so it never shares the memory of an array.
fn copied<T: Element + numpy::Element>(flat: &Bound<'_, PyAny>, shape: Vec<usize>) -> PyResult<Value> {
    let array = flat.extract::<PyReadonlyArray1<'_, T>>()?;
    let elements = array.as_slice()?;
    let mut data = reserved(elements.len()).map_err(|error| to_exception(flat.py(), &error))?;
    data.extend_from_slice(elements);
    checked(Tensor::from_vec(shape, data)).map_err(|error| to_exception(flat.py(), &error))
}

/// The tensor, or the error that it carries: Python raises at the call that failed.
pub fn checked(tensor: Tensor) -> Result<Value> {
    tensor.error().cloned().map_or(Ok(Value(tensor)), Err)
}

impl Value {
    fn meta(&self, py: Python<'_>) -> PyResult<Abstract> {
        self.0.meta().map_err(|error| to_exception(py, &error))
    }
}

#[pymethods]
impl Value {
    /// `flat` is a contiguous, aligned vector of `dtype` in the machine's byte order.
    #[staticmethod]
    fn from_flat(flat: &Bound<'_, PyAny>, dtype: &str, shape: Vec<usize>) -> PyResult<Self> {
        let unknown = || to_exception(flat.py(), &error!(Type, "the dtype {dtype} has no counterpart in Python"));
        with_element!(DTYPES.into_iter().find(|known| known.name() == dtype).ok_or_else(unknown)?, T => copied::<T>(flat, shape))
    }

    #[staticmethod]
    fn from_float(value: f64) -> Self {
        Self(Tensor::scalar(value))
    }

    fn to_flat<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("numpy")?;
        with_element!(self.meta(py)?.dtype(), T => {
            Ok(PyArray1::from_vec(py, in_rust(py, || self.0.to_vec::<T>())?).into_any())
        })
    }

    #[getter]
    fn dtype(&self, py: Python<'_>) -> PyResult<&'static str> {
        self.known_dtype().map_or_else(|| Ok(self.meta(py)?.dtype().name()), Ok)
    }

    #[getter]
    fn known_dtype(&self) -> Option<&'static str> {
        known_dtype(&self.0).map(DType::name)
    }

    fn no_derivative(&self, py: Python<'_>) -> PyResult<Self> {
        in_rust(py, || checked(no_derivative(&self.0)))
    }

    #[getter]
    fn shape(&self, py: Python<'_>) -> PyResult<Vec<usize>> {
        Ok(self.meta(py)?.shape().to_vec())
    }

    #[getter]
    fn rank(&self, py: Python<'_>) -> PyResult<usize> {
        Ok(self.meta(py)?.rank())
    }

    #[getter]
    fn is_transformed(&self) -> bool {
        bprop::__bindings::is_transformed(&self.0)
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}
