//! Crossing between the languages: the GIL, exceptions, panics and Ctrl-C.

use std::cell::{Cell, RefCell};
use std::error::Error as _;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use bprop::__bindings::delay_forks;
use bprop::{Error, ErrorKind, Result, error};
use pyo3::exceptions::{PyException, PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyType};

use crate::context;
use crate::wording::message_of;

/// Looking for a signal takes the GIL, which may mean waiting for another thread.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

thread_local! {
    /// When to look for a signal next, while this thread is inside `in_rust`. A short call never reads the clock.
    static NEXT_LOOK: Cell<Option<Option<Instant>>> = const { Cell::new(None) };
    /// A `KeyboardInterrupt` or `SystemExit` on its way out. The engines may defer or drop an error, but not this one.
    static INTERRUPT: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Runs `work` without the GIL, and turns its error or panic into an exception.
pub fn in_rust<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let scope = context::scope(py)?;
    let outer = NEXT_LOOK.get();
    NEXT_LOOK.set(outer.or(Some(None)));
    // Python forks with the GIL held, so once the threads that are in Rust have stopped, none holds a lock there.
    delay_forks(true);
    let outcome = py.detach(|| (catch_unwind(AssertUnwindSafe(|| scope.enter(work))), delay_forks(false)).0);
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
    let delayed = delay_forks(false);
    Python::attach(|py| {
        let result = context::in_rust_scope(py, || work(py)).map_err(|exception| {
            if NEXT_LOOK.get().is_some() && !exception.is_instance_of::<PyException>(py) {
                INTERRUPT.set(Some(exception.clone_ref(py)));
            }
            to_error(py, exception)
        });
        delay_forks(delayed);
        result
    })
}

/// Runs Python's signal handlers now and then, for the plans that Python started.
pub fn check_signals() -> Result<()> {
    let wait = || NEXT_LOOK.set(Some(Some(Instant::now() + SIGNAL_INTERVAL)));
    match NEXT_LOOK.get() {
        Some(Some(next)) if Instant::now() >= next => {}
        Some(None) => {
            wait();
            return Ok(());
        }
        _ => return Ok(()),
    }
    let delayed = delay_forks(false);
    let raised = Python::try_attach(|py| {
        let handled = py.check_signals();
        delay_forks(delayed);
        INTERRUPT.set(Some(handled.err()?));
        Some(error!(General, "interrupted"))
    });
    wait();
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
        ErrorKind::Type => PyTypeError::new_err(message_of(error)),
        ErrorKind::Value => PyValueError::new_err(message_of(error)),
        _ if is_out_of_memory(error)
            && let Ok(class) = out_of_memory_class(py) =>
        {
            PyErr::from_type(class.clone(), message_of(error))
        }
        _ => PyRuntimeError::new_err(message_of(error)),
    };
    if original.is_some() {
        exception.set_cause(py, original);
    }
    exception
}

fn is_out_of_memory(error: &Error) -> bool {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.any(|cause| cause.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::OutOfMemory))
}

/// A `MemoryError` that is also a `RuntimeError`, as every other general error is.
pub fn out_of_memory_class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let make = || -> PyResult<_> {
        let bases = (py.get_type::<PyMemoryError>(), py.get_type::<PyRuntimeError>());
        let members = [("__module__", "bprop._native")].into_py_dict(py)?;
        Ok(py.get_type::<PyType>().call1(("OutOfMemoryError", bases, members))?.cast_into::<PyType>()?.unbind())
    };
    Ok(CLASS.get_or_try_init(py, make)?.bind(py))
}
