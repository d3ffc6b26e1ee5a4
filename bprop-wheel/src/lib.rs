//! The extension module `bprop._native`: the bindings, every built-in primitive, and the command.
#![cfg(feature = "extension")]
#![forbid(unsafe_code)]

bprop::v2::python_package!(command = bprop::cli::main_with);
