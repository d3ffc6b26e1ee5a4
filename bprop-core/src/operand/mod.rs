//! What primitives are applied to, tensors in programs and nodes in rules, and the one path that every call takes.

mod argument;
mod cache;
pub(crate) mod captures;
pub(crate) mod context;
mod data;
mod dispatch;
mod input;
mod lookup;
mod named;
mod node;
mod operators;
pub mod ops;
mod outputs;
mod primitive;
pub(crate) mod sample;
mod sparse;
mod tensor;
pub(crate) mod trace;
mod tree;

use crate::Node;
pub use argument::{Argument, from_argument};
pub(crate) use cache::Cache;
pub use data::{io_monad, memory_monad};
pub(crate) use dispatch::{call, dispatch, shortcut, trace_call};
pub use input::{Input, InputList};
pub use named::{DynPrimitive, call_named};
pub(crate) use node::with_arena;
pub use operators::Operand;
pub use outputs::{Many, Outputs};
pub use primitive::{BucketKernel, Forward, Primitive};
pub(crate) use sparse::Report;
pub use tensor::Tensor;
pub(crate) use tensor::{Link, State, Tensors};
pub use tree::{Frozen, Static, Tree};
pub(crate) use tree::{leaves, with_leaves};
