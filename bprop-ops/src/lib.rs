//! The built-in primitives.

mod compute;
