//! The macros of bprop.
