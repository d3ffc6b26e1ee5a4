//! Parts of error messages about files.

use std::fmt::Display;

use crate::{Error, error};

/// An error with the place where it arose in front.
pub fn within(place: impl Display, cause: impl Display) -> Error {
    error!(General, "{place}: {cause}")
}

/// The end of a message about an unknown name, which points to the nearest known one.
pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let (name, length) = (name.to_lowercase(), name.chars().count());
    let distances = known.into_iter().map(|other| (strsim::osa_distance(&name, &other.to_lowercase()), other));
    let nearest = distances.min().filter(|&(distance, _)| distance <= length.div_ceil(3));
    nearest.map_or_else(String::new, |(_, other)| format!("; did you mean `{other}`?"))
}
