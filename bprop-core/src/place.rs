//! Where something is written.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::panic::Location;
use std::sync::Arc;

/// The line of the user's program that made a call, where there is one.
pub(crate) type Caller = Option<&'static Location<'static>>;

/// Stands for the caller in a program that is not Rust: a line of a Python file, or a node of a case.
pub(crate) type Place = Option<Arc<str>>;

/// A line of a source file. It displays as `file:line`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceLocation {
    file: Cow<'static, str>,
    line: u32,
}

impl SourceLocation {
    /// A line, counted from 1, of the file at this path. This is for the bindings.
    #[doc(hidden)]
    pub fn new(file: impl Into<String>, line: u32) -> Self {
        Self { file: Cow::Owned(file.into()), line }
    }

    #[doc(hidden)]
    pub const fn of(file: &'static str, line: u32) -> Self {
        Self { file: Cow::Borrowed(file), line }
    }

    /// The path of the file, as its compiler saw it.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The line, counted from 1.
    pub fn line(&self) -> u32 {
        self.line
    }
}

impl Display for SourceLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
