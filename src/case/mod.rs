//! The case format: a small program, its inputs, and what to differentiate.
//!
//! [`source`] cuts a file into texts, [`syntax`] parses one, and [`resolve`] turns its names into the slots of a
//! [`program`]. [`step`] differentiates that, which [`interpret`] runs eagerly and [`trace`] turns into a graph.

mod element;
mod interpret;
mod kind;
mod operation;
mod program;
mod report;
mod resolve;
mod source;
mod step;
mod syntax;
mod tensor_file;
mod trace;
mod validate;

use std::fmt::Display;

pub use report::{Failure, Report};
pub use source::{Source, Text};
pub use step::{Mode, Wanted};
pub use tensor_file::{TensorFile, to_safetensors};
pub use validate::Case;

use crate::{Error, error};

/// An error with the place where it arose in front.
pub fn within(place: impl Display, cause: impl Display) -> Error {
    error!(General, "{place}: {cause}")
}

/// The end of a message about an unknown name, which points to the nearest known one.
fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let (name, length) = (name.to_lowercase(), name.chars().count());
    let distances = known.into_iter().map(|other| (strsim::osa_distance(&name, &other.to_lowercase()), other));
    let nearest = distances.min().filter(|&(distance, _)| distance <= length.div_ceil(3));
    nearest.map_or_else(String::new, |(_, other)| format!("; did you mean `{other}`?"))
}
