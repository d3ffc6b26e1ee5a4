//! The functional IR that rules expand into, that `jit` traces into, and that the transforms map to itself.

mod code;
mod graph;
mod text;
mod types;
mod validate;

pub(crate) use code::{Body, Code, MetaGraph, Transform, source_name};
pub(crate) use graph::{Flags, Graph, Kind, Site, Stmt, Var, Vars};
pub(crate) use types::{Poison, Type};
