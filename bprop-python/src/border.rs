//! Crossing between the languages: the GIL, exceptions, panics and Ctrl-C.

use std::cell::{Cell, RefCell};
use std::error::Error as _;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use bprop::{Error, ErrorKind, Result, error};
use pyo3::exceptions::{PyException, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;

/// Looking for a signal takes the GIL, which may mean waiting for another thread.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

thread_local! {
    /// When to look for a signal next, while this thread is inside `in_rust`.
    static NEXT_LOOK: Cell<Option<Instant>> = const { Cell::new(None) };
    /// A `KeyboardInterrupt` or `SystemExit` on its way out. The engines may defer or drop an error, but not this one.
    static INTERRUPT: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Runs `work` without the GIL, and turns its error or panic into an exception.
pub fn in_rust<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let outer = NEXT_LOOK.get();
    NEXT_LOOK.set(outer.or_else(|| Some(Instant::now() + SIGNAL_INTERVAL)));
    let outcome = py.detach(|| catch_unwind(AssertUnwindSafe(work)));
    if outer.is_none() {
        NEXT_LOOK.set(None);
    }
    if let Some(interrupt) = INTERRUPT.take() {
        // A plan may have been cached with the interruption as its deferred error.
        bprop::__bindings::invalidate_plans();
        return Err(interrupt);
    }
    let result = outcome.unwrap_or_else(|_| Err(error!(General, "bprop panicked; its message is on standard error")));
    result.map_err(|error| to_exception(py, &error))
}

/// Runs `work` with the GIL, and turns its exception into an error that holds it.
pub fn in_python<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    if NEXT_LOOK.get().is_some() && INTERRUPT.with_borrow(Option::is_some) {
        return Err(error!(General, "interrupted"));
    }
    Python::attach(|py| {
        work(py).map_err(|exception| {
            if NEXT_LOOK.get().is_some() && !exception.is_instance_of::<PyException>(py) {
                INTERRUPT.set(Some(exception.clone_ref(py)));
            }
            to_error(py, exception)
        })
    })
}

/// Runs Python's signal handlers now and then, for the plans that Python started.
pub fn check_signals() -> Result<()> {
    if NEXT_LOOK.get().is_none_or(|next| Instant::now() < next) {
        return Ok(());
    }
    let raised = Python::try_attach(|py| {
        let exception = py.check_signals().err()?;
        INTERRUPT.set(Some(exception));
        Some(error!(General, "interrupted"))
    });
    NEXT_LOOK.set(Some(Instant::now() + SIGNAL_INTERVAL));
    raised.flatten().map_or(Ok(()), Err)
}

fn to_error(py: Python<'_>, exception: PyErr) -> Error {
    let kind = if exception.is_instance_of::<PyTypeError>(py) {
        ErrorKind::Type
    } else if exception.is_instance_of::<PyValueError>(py) {
        ErrorKind::Value
    } else {
        ErrorKind::General
    };
    Error::new(kind, &exception).with_source(exception)
}

/// An exception from a transformed function comes back as it was. One from a rule becomes the cause of another.
pub fn to_exception(py: Python<'_>, error: &Error) -> PyErr {
    let original = error.source().and_then(|source| source.downcast_ref::<PyErr>()).map(|own| own.clone_ref(py));
    let exception = match error.kind() {
        _ if let (Some(original), None) = (&original, error.primitive()) => return original.clone_ref(py),
        ErrorKind::Type => PyTypeError::new_err(error.to_string()),
        ErrorKind::Value => PyValueError::new_err(error.to_string()),
        _ => PyRuntimeError::new_err(error.to_string()),
    };
    if original.is_some() {
        exception.set_cause(py, original);
    }
    exception
}
