//! Keeps overrides and modes in a context variable, so that each thread and each asyncio task has its own.
//!
//! Rust keeps them by thread. They are handed over at every crossing of the border.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bprop::__bindings::Scope;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

#[pyclass(frozen, module = "bprop._native")]
struct Settings(Scope);

/// Until the variable is first set, no call needs to read it.
static WAS_SET: AtomicBool = AtomicBool::new(false);

fn variable(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static VARIABLE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let make = || py.import("contextvars")?.call_method1("ContextVar", ("bprop",)).map(Bound::unbind);
    Ok(VARIABLE.get_or_try_init(py, make)?.bind(py))
}

/// The settings of the Python code that is running.
pub fn scope(py: Python<'_>) -> PyResult<Scope> {
    if !WAS_SET.load(Relaxed) {
        return Ok(Scope::default());
    }
    let found = variable(py)?.call_method1(intern!(py, "get"), (py.None(),))?;
    Ok(found.cast::<Settings>().map(|settings| settings.get().0.clone()).unwrap_or_default())
}

/// Changes them, and returns the token that undoes it.
pub fn set_scope(py: Python<'_>, scope: Scope) -> PyResult<Bound<'_, PyAny>> {
    WAS_SET.store(true, Relaxed);
    variable(py)?.call_method1(intern!(py, "set"), (Settings(scope),))
}

/// Runs Python code under the settings of the Rust code that calls it.
pub fn in_rust_scope<T>(py: Python<'_>, work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    let present = Scope::current();
    if present.stamp() == scope(py)?.stamp() {
        return work();
    }
    let (token, result) = (set_scope(py, present)?, work());
    variable(py)?.call_method1(intern!(py, "reset"), (token,))?;
    result
}
