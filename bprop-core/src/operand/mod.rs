//! What primitives are applied to: tensors in programs, and nodes in rules.

mod argument;
mod data;
mod dispatch;
mod input;
mod named;
mod node;
mod operators;
mod outputs;
mod sparse;
mod tensor;
mod tree;

pub use argument::{Argument, from_argument};
pub(crate) use dispatch::{call, dispatch, shortcut, trace_call};
pub use input::{Input, InputList};
pub use named::{DynPrimitive, call_named};
pub use node::Node;
pub(crate) use node::with_arena;
pub use operators::Operand;
pub use outputs::{Many, Outputs};
pub(crate) use sparse::Report;
pub use tensor::Tensor;
pub(crate) use tensor::{Link, State, Tensors};
pub use tree::{Frozen, Static, Tree};
pub(crate) use tree::{leaves, with_leaves};
