//! Random numbers as pure functions of a key, which is a tensor.

mod draw;
mod dropout;
mod key;
mod philox;

pub use draw::*;
pub use dropout::*;
pub use key::*;
