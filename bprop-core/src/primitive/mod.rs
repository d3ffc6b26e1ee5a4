//! What a primitive is: its declaration, its attributes and its forward pass.

mod arrays;
mod attribute;
mod declaration;
mod elementwise;
mod extras;
mod forward;
mod kernel;
mod node;
mod op;
mod rowwise;
mod summation;
mod word;

pub use arrays::Handover;
pub(crate) use attribute::Shared;
pub use attribute::{Attribute, AttributeValue, IntoAttribute, Payload, choose};
pub use declaration::{Arity, AttributeDeclaration, BatchAxes, Declaration, InputDeclaration, declares};
pub(crate) use elementwise::{MAX_OPERANDS, TileLoop, tile_loop};
pub use extras::{Bucket, Contraction, Extras};
pub use forward::{Binding, Grouped, Returned, Run, Signature, Variant, bound_primitive, unsupported};
pub(crate) use forward::{Bound, Kernel, Packing, Writer, mixed};
pub use kernel::{In, Indices, InputGroup, KernelCall, KernelInput, Out, Residual, ResidualSlot, Unfilled, Updated};
pub use node::{Node, Sample};
pub use op::{Attributes, Erased};
pub(crate) use op::{Groups, Mask, Op, OpRef, input_names, output_name};
pub use summation::Summation;
pub(crate) use word::{Action, Word};
