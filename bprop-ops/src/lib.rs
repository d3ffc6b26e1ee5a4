//! The built-in primitives.
