//! Concrete values and what is known of them in advance.

mod array;
mod buffer;
mod dtype;
mod failure;
mod field;
mod half;
mod math;
mod real;
mod real_ext;
mod row_sums;
mod shape;
mod sparse;
mod storable;
mod view;
mod walk;

pub use self::half::Half;
pub use array::bytes::{from_bytes, write_bytes};
pub(crate) use array::dimension;
pub use array::foreign::{borrowed, detached, memory_of};
pub use array::{Array, Arrays};
pub(crate) use array::{Stretch, Witness};
pub(crate) use buffer::Buffer;
pub use buffer::{release_memory, reserved};
pub(crate) use dtype::with_bits;
pub use dtype::{DTYPES, DType, DTypeExt, Element, Number, with_element};
pub(crate) use failure::blaming_failed_shapes;
pub use field::Field;
pub use real::Real;
pub use real_ext::RealExt;
pub use shape::{Abstract, Shape, contents_of, require_dense};
pub(crate) use shape::{Abstracts, Layout};
pub use sparse::{Part, SparseFormat, part_of, sparse_of};
pub use storable::Storable;
pub use view::View;
pub(crate) use walk::{Patch, Walk};
