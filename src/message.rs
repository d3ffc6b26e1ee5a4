//! Parts of error messages about files.

use std::fmt::Display;

pub use crate::__bindings::did_you_mean;
use crate::{Error, error};

/// An error with the place where it arose in front.
pub fn within(place: impl Display, cause: impl Display) -> Error {
    error!(General, "{place}: {cause}")
}
