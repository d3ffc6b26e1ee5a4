//! Concrete values and what is known of them in advance.

mod dtype;
mod real;

pub use dtype::{DType, Element, Number};
pub use real::Real;
