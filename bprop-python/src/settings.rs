//! The threads and limits of the process.

use bprop::limits;
use pyo3::prelude::*;

#[pyfunction]
pub fn threads() -> usize {
    bprop::threads()
}

#[pyfunction]
pub fn set_threads(count: usize) {
    bprop::set_threads(count);
}

#[pyfunction]
pub fn release_memory() {
    bprop::release_memory();
}

#[pyfunction]
pub fn max_tensor_bytes() -> usize {
    limits::tensor_bytes()
}

#[pyfunction]
pub fn set_tensor_bytes(bytes: usize) {
    limits::set_tensor_bytes(bytes);
}

#[pyfunction]
pub fn call_depth() -> usize {
    limits::call_depth()
}

#[pyfunction]
pub fn set_call_depth(calls: usize) {
    limits::set_call_depth(calls);
}
