//! The `bprop` command and its case format. It serves the crate `bprop`, and may change in any release.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

extern crate bprop_core as bprop;

mod case;
mod command;

pub use command::run;
