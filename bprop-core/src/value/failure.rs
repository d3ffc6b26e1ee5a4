//! Keeps the error of a failed tensor in sight when code trips over the empty shape that stands in for its own.

use std::cell::Cell;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::{Error, Result};

const EXPLANATION: &str = "this shape is empty because its tensor has none";

thread_local! {
    /// The first error that a shape has stood in for, in the innermost [`blaming_failed_shapes`].
    static FIRST: Cell<Option<Error>> = const { Cell::new(None) };
    /// The address of the last error that a panic has shown.
    static SHOWN: Cell<usize> = const { Cell::new(0) };
}

/// Why a tensor has no shape.
pub(super) struct Failure(AssertUnwindSafe<Error>);

impl Failure {
    pub(super) fn new(error: Error) -> Self {
        _ = FIRST.try_with(|first| first.set(first.take().or_else(|| Some(error.clone()))));
        Self(AssertUnwindSafe(error))
    }

    pub(super) fn error(&self) -> Error {
        self.0.0.clone()
    }

    #[cold]
    #[track_caller]
    pub(super) fn raise(&self) -> ! {
        SHOWN.set(self.0.address());
        panic!("{EXPLANATION}: {}", *self.0)
    }
}

impl Clone for Failure {
    fn clone(&self) -> Self {
        Self(AssertUnwindSafe(self.error()))
    }
}

/// A panic that the shape did not raise itself, as in `shape.last().unwrap()`, gets its cause as a note.
impl Drop for Failure {
    #[cold]
    fn drop(&mut self) {
        if std::thread::panicking() && SHOWN.replace(self.0.address()) != self.0.address() {
            _ = writeln!(std::io::stderr(), "note: {EXPLANATION}: {}", *self.0);
        }
    }
}

/// Runs a user's function. If it reads the shape of a failed tensor and then fails or panics, that tensor is to blame.
pub(crate) fn blaming_failed_shapes<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = FIRST.take();
    match (catch_unwind(AssertUnwindSafe(body)), FIRST.replace(outer)) {
        (Ok(Err(_)) | Err(_), Some(cause)) => Err(cause),
        (Ok(result), _) => result,
        (Err(panic), None) => resume_unwind(panic),
    }
}
