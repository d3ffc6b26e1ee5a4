//! The functional IR that rules expand into, that `jit` traces into, and that the transforms map to itself.

pub(crate) mod captures;
mod code;
mod graph;
mod text;
pub(crate) mod trace;
mod types;
mod validate;

pub(crate) use code::{Body, Code, Meta, Transform, source_name};
pub(crate) use graph::{Flags, Graph, Kind, Site, Stmt, Var, Vars};
pub(crate) use types::{Poison, Type};
