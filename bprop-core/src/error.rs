//! The one error type.

use std::any::Any;
use std::fmt::{self, Debug, Display};
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::Arc;

use crate::place::{Caller, Place};
use crate::util::sort_by_key;

/// A result whose error is bprop's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A wrong dtype, or a wrong kind of argument.
    Type,
    /// A wrong shape, attribute or element.
    Value,
    /// Anything else, such as a missing rule.
    General,
}

/// What went wrong, in which primitive, and at which line of the caller.
///
/// ```
/// # use bprop::{ErrorKind, Tensor};
/// let error = (Tensor::from([1.0, 2.0]) + Tensor::from([1.0, 2.0, 3.0])).to_vec::<f64>().unwrap_err();
/// assert_eq!((error.kind(), error.primitive()), (ErrorKind::Value, Some("Add")));
/// ```
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    primitive: Option<&'static str>,
    caller: Caller,
    place: Place,
    /// Whether it says all that there is to say, so that no primitive around it adds its name.
    is_settled: bool,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error of the given kind. The engine adds the primitive's name and the caller's line.
    #[cold]
    #[inline(never)]
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self(Arc::new(Details {
            kind,
            message: message.to_string(),
            primitive: None,
            caller: None,
            place: None,
            is_settled: false,
            source: None,
        }))
    }

    /// A general error caused by another one, which [`std::error::Error::source`] returns.
    pub fn caused_by(source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::new(ErrorKind::General, &source).with_source(source)
    }

    /// This error with a cause, which [`std::error::Error::source`] returns.
    pub fn with_source(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.with(|details| details.source = Some(Arc::new(source)))
    }

    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The name of the primitive that failed.
    pub fn primitive(&self) -> Option<&str> {
        self.0.primitive
    }

    /// The line that called the primitive.
    pub fn location(&self) -> Option<&'static Location<'static>> {
        self.0.caller
    }

    /// Names the primitive in whose `part` this happened. The error of another primitive stays in the message.
    pub(crate) fn within(self, primitive: &'static str, part: Option<&str>) -> Self {
        if self.0.is_settled {
            return self;
        }
        let cause = if self.0.primitive.is_some_and(|inner| inner != primitive) {
            self.to_string()
        } else {
            self.0.message.clone()
        };
        self.with(|details| {
            details.message = part.map_or(cause.clone(), |part| format!("{part}: {cause}"));
            details.primitive = Some(primitive);
            (details.caller, details.place) = (None, None);
        })
    }

    /// Records the caller's line, unless one is known.
    pub(crate) fn at(self, caller: Caller) -> Self {
        if self.0.caller.is_some() || caller.is_none() { self } else { self.with(|details| details.caller = caller) }
    }

    /// Records the place of a call in another language, unless one is known.
    pub(crate) fn at_place(self, place: &Place) -> Self {
        if self.is_placed() || place.is_none() { self } else { self.with(|details| details.place = place.clone()) }
    }

    pub(crate) fn is_placed(&self) -> bool {
        self.0.place.is_some()
    }

    pub(crate) fn settled(self) -> Self {
        self.with(|details| details.is_settled = true)
    }

    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    fn with(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(primitive) = self.0.primitive {
            write!(f, "{primitive}: ")?;
        }
        f.write_str(&self.0.message)?;
        if let Some(place) = &self.0.place {
            return write!(f, " (called at {place})");
        }
        self.0.caller.map_or(Ok(()), |caller| write!(f, " (called at {}:{})", caller.file(), caller.line()))
    }
}

// `main` and `unwrap` print this form, so it is the readable one.
impl Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

/// Makes an [`Error`] of a kind from a format string: `error!(Value, "bad axis {axis}")`.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, ::std::format_args!($($message)+))
    };
}

/// Returns an error unless a condition holds: `ensure!(n > 0, Value, "n is {n}")`.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        if let false = $condition {
            return ::std::result::Result::Err($crate::error!($kind, $($message)+));
        }
    };
}

/// Runs a user's code, and turns its panic into an error. A panic whose payload is an [`Error`] gives that error.
#[inline]
pub(crate) fn contain_panic<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| Err(panic_error(&*payload)))
}

#[cold]
fn panic_error(payload: &(dyn Any + Send)) -> Error {
    if let Some(error) = payload.downcast_ref::<Error>() {
        return error.clone();
    }
    let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    error!(General, "panicked: {}", text.unwrap_or("with no message"))
}

/// The end of a message about an unknown name, which points to the nearest known one.
pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest_names(name, &mut known.into_iter(), 1)
}

/// [`did_you_mean`] with up to `most` names, the nearest first.
pub(crate) fn nearest_names(name: &str, known: &mut dyn Iterator<Item = &str>, most: usize) -> String {
    let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
    let mut near: Vec<_> = known.map(|other| (likeness(other), other)).filter(|one| one.0 > 0.75).collect();
    sort_by_key(&mut near, |(likeness, _)| std::cmp::Reverse(likeness.to_bits()));
    let names: Vec<String> = near.iter().take(most).map(|(_, other)| format!("`{other}`")).collect();
    match names.split_last() {
        None => String::new(),
        Some((only, [])) => format!("; did you mean {only}?"),
        Some((last, others)) => format!("; did you mean {} or {last}?", others.join(", ")),
    }
}
