//! The `bprop` command, run as a user runs it.

#![cfg(feature = "cli")]

mod files;
mod functions;
mod reading;
mod refusals;
mod subcommands;
mod support;
