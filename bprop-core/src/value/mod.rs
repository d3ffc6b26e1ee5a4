//! Concrete values and what is known of them in advance.

mod array;
mod buffer;
mod dtype;
mod real;
mod shape;
mod sparse;
mod view;
mod walk;

pub(crate) use array::Witness;
pub(crate) use array::dimension;
pub use array::{Array, Arrays};
pub(crate) use buffer::Buffer;
pub use buffer::release_memory;
pub(crate) use dtype::with_element;
pub use dtype::{DType, Element, Number};
pub use real::Real;
pub use shape::{Abstract, Shape};
pub(crate) use shape::{Abstracts, Layout};
pub(crate) use sparse::Part;
pub use sparse::SparseFormat;
pub use view::View;
pub(crate) use walk::{Patch, Walk};
