//! Normalisation layers.

mod batch;
mod careful;
mod channels;
mod group;
mod groups;
mod instance;
mod layer;
mod local;
mod moments;
mod rms;
mod rows;
mod standardized;

pub use batch::*;
pub use group::*;
pub use instance::*;
pub use layer::*;
pub use local::*;
pub use rms::*;
