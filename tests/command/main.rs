//! The `bprop` command, run as a user runs it.

#![cfg(feature = "cli")]

mod files;
mod functions;
mod inspecting;
mod reading;
mod refusals;
#[path = "../snapshots/mod.rs"]
mod snapshots;
mod subcommands;
mod support;
