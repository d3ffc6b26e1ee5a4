//! Parts of error messages about files.

use std::fmt::Display;

use bprop::{Error, error};

/// An error with the place where it arose in front.
pub fn within(place: impl Display, cause: impl Display) -> Error {
    error!(General, "{place}: {cause}")
}
