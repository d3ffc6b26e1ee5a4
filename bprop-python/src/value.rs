//! A tensor as a Python object, and its way from and to NumPy.

use std::convert::identity;

use bprop::__bindings::{DTYPES, from_bytes, known_dtype, no_derivative};
use bprop::half::vec::HalfFloatVecExt;
use bprop::half::{bf16, f16};
use bprop::num_complex::{Complex32, Complex64};
use bprop::{Abstract, DType, Operand, Result, Storable, Tensor, ensure, error};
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

/// The tensor, or the error that it carries: Python raises at the call that failed.
pub fn checked(tensor: Tensor) -> Result<Value> {
    tensor.error().cloned().map_or(Ok(Value(tensor)), Err)
}

impl Value {
    fn flat<'py, T: Storable, U: numpy::Element>(
        &self,
        py: Python<'py>,
        raw: fn(Vec<T>) -> Vec<U>,
    ) -> PyResult<Bound<'py, PyAny>> {
        Ok(PyArray1::from_vec(py, raw(in_rust(py, || self.0.to_vec::<T>())?)).into_any())
    }

    fn meta(&self, py: Python<'_>) -> PyResult<Abstract> {
        self.0.meta().map_err(|error| to_exception(py, &error))
    }
}

#[pymethods]
impl Value {
    /// `bytes` are those of the elements, in the machine's order. A tensor is immutable, so it never shares them.
    #[staticmethod]
    fn from_flat(bytes: PyReadonlyArray1<'_, u8>, dtype: &str, shape: Vec<usize>) -> PyResult<Self> {
        let (py, bytes) = (bytes.py(), bytes.as_slice()?);
        let mut copy = |to: &mut [u8]| {
            ensure!(to.len() == bytes.len(), Value, "{} bytes do not fill shape {shape:?} of {dtype}", bytes.len());
            to.copy_from_slice(bytes);
            Ok(())
        };
        let known = DTYPES.into_iter().find(|known| known.name() == dtype);
        let known = known.ok_or_else(|| error!(Type, "the dtype {dtype} has no counterpart in Python"));
        let array = known.and_then(|dtype| from_bytes(&Abstract::new(dtype, &shape), &mut copy));
        array.map(|array| Self(array.into())).map_err(|error| to_exception(py, &error))
    }

    #[staticmethod]
    fn from_float(value: f64) -> Self {
        Self(Tensor::scalar(value))
    }

    /// The elements as a vector. NumPy has no `bf16` of its own, so a 16-bit float is given by its bits.
    fn to_flat<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("numpy")?;
        match self.meta(py)?.dtype() {
            DType::F32 => self.flat::<f32, _>(py, identity),
            DType::F64 => self.flat::<f64, _>(py, identity),
            DType::I32 => self.flat::<i32, _>(py, identity),
            DType::I64 => self.flat::<i64, _>(py, identity),
            DType::Bool => self.flat::<bool, _>(py, identity),
            DType::C64 => self.flat::<Complex32, _>(py, identity),
            DType::C128 => self.flat::<Complex64, _>(py, identity),
            DType::F16 => self.flat(py, Vec::<f16>::reinterpret_into),
            DType::BF16 => self.flat(py, Vec::<bf16>::reinterpret_into),
            DType::U8 => self.flat::<u8, _>(py, identity),
            DType::I8 => self.flat::<i8, _>(py, identity),
            other => Err(to_exception(py, &error!(Type, "the dtype {other} has no counterpart in Python"))),
        }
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
