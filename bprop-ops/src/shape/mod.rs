//! Rearrangements of a tensor's elements.

mod axes;
mod band;
mod blocks;
mod diagonal;
mod pad;
mod repeat;
mod rotate;
pub(crate) mod route;
mod slice;
mod split;
mod strided_slice;
pub(crate) mod transpose;

pub use axes::*;
pub use band::*;
pub use blocks::*;
pub use diagonal::*;
pub use pad::*;
pub use repeat::*;
pub use rotate::*;
pub use slice::*;
pub use split::*;
pub use strided_slice::*;
pub use transpose::*;
