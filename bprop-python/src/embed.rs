//! Python inside a Rust program. It imports the program's own copy of the package, so there is one registry.

use std::path::Path;

use bprop::{Error, Result};
use pyo3::exceptions::PyImportError;
use pyo3::ffi::c_str;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::border::in_python;
use crate::value::Value;

/// The name and the text of each module of the package.
const SOURCES: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/sources.rs"));

/// Runs a Python file, so that the bprops it registers with `@bprop.register` are this program's.
///
/// The first call starts an interpreter, unless the process has one. The file's `import bprop` needs nothing to be
/// installed. An exception comes back as an error of its kind, with the traceback in its message.
///
/// ```ignore
/// bprop::python::load("rules.py")?;
/// bprop::deny("Mul")?;
/// ```
pub fn load(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let about_file =
        |kind, cause: &dyn std::fmt::Display| Error::new(kind, format_args!("{}: {cause}", path.display()));
    let source = std::fs::read(path).map_err(|cause| about_file(bprop::ErrorKind::General, &cause))?;
    Python::initialize();
    let mut traceback = None;
    let outcome = in_python(|py| {
        let host = PyDict::new(py);
        py.run(c_str!(include_str!("../python/bprop/_host.py")), Some(&host), None)?;
        let function = |name: &str| host.as_any().get_item(name);
        if !is_imported(py)? {
            let native = PyModule::new(py, "bprop._native")?;
            crate::populate(&native)?;
            function("provide")?.call1((native, SOURCES))?;
        }
        function("run_file")?.call1((path.as_os_str(), &source[..])).map(drop).inspect_err(|exception| {
            let described = function("describe").and_then(|describe| describe.call1((exception.clone_ref(py),)));
            traceback = described.and_then(|text| text.extract::<String>()).ok();
        })
    });
    outcome.map_err(|error| about_file(error.kind(), &traceback.unwrap_or(error.to_string())).with_source(error))
}

/// Whether Python has this program's module already. Another copy of it would have a registry of its own.
fn is_imported(py: Python<'_>) -> PyResult<bool> {
    let Ok(native) = py.import("sys")?.getattr("modules")?.get_item("bprop._native") else { return Ok(false) };
    if native.getattr("Value")?.is(py.get_type::<Value>()) {
        Ok(true)
    } else {
        Err(PyImportError::new_err("another copy of bprop is imported already, and this program cannot see its rules"))
    }
}
