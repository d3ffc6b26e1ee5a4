//! What a primitive is: its declaration, its attributes and its forward pass.

mod attribute;
mod declaration;
mod elementwise;
mod forward;
mod kernel;
mod op;

pub use attribute::{Attribute, AttributeValue, IntoAttribute, Payload, choose};
pub use declaration::{Arity, AttributeDeclaration, Declaration, InputDeclaration, Primitive, declares};
pub(crate) use elementwise::{MAX_OPERANDS, TileLoop};
pub use forward::{Binding, BucketKernel, Forward, Grouped, Returned, Signature, unsupported};
pub(crate) use forward::{Bound, Writer};
pub use kernel::{In, Indices, InputGroup, KernelCall, Out, Residual, ResidualSlot, Unfilled};
pub use op::{Attributes, Erased};
pub(crate) use op::{Groups, Op, OpRef};
