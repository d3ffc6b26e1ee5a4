//! The extension module `bprop._native`: the bindings, every built-in primitive, and the command.
#![cfg(feature = "extension")]
#![forbid(unsafe_code)]

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the `bprop` command on these arguments, of which the first is its name, and returns its status.
#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    let status = py.detach(|| bprop::cli::main_with(arguments));
    (0..=u8::MAX).find(|&code| status == code.into()).unwrap_or(1)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    bprop_python::populate(module)?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    // The stubs would have to repeat this list.
    module.delattr("__all__")
}
