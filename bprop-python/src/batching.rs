//! `vmap` and the Jacobians, over Python functions from a list of values to a list of values.

use bprop::__bindings::{WithAxes, jacobian_blocks, sparse_matrix, vmap_flat};
use bprop::Tensor;
use pyo3::prelude::*;

use crate::border::{in_python, in_rust};
use crate::transforms::apply;
use crate::value::{Value, tensors, values};

fn with_axes(values: Vec<(Value, Option<i64>)>) -> WithAxes {
    values.into_iter().map(|(Value(tensor), axis)| (tensor, axis)).collect()
}

/// Each argument, and each result of `f`, comes with the axis of its examples.
#[pyfunction]
pub fn vmap(py: Python<'_>, f: Py<PyAny>, arguments: Vec<(Value, Option<i64>)>) -> PyResult<Vec<Value>> {
    let f = |example: Vec<Tensor>| in_python(|py| f.bind(py).call1((values(&example),))?.extract().map(with_axes));
    Ok(values(&in_rust(py, || vmap_flat(Box::new(f), with_axes(arguments)))?))
}

/// For each result of `f`, its Jacobian by each of the primals.
#[pyfunction]
pub fn jacobian(py: Python<'_>, f: Py<PyAny>, primals: Vec<Value>) -> PyResult<Vec<Vec<Value>>> {
    let rows = in_rust(py, || jacobian_blocks(&|primals| apply(&f, primals), &tensors(primals)))?;
    Ok(rows.iter().map(|(_, blocks)| values(blocks)).collect())
}

#[pyfunction]
pub fn sparse_jacobian(py: Python<'_>, f: Py<PyAny>, primals: Vec<Value>) -> PyResult<Value> {
    in_rust(py, || sparse_matrix(&|primals| apply(&f, primals), &tensors(primals))).map(Value)
}
