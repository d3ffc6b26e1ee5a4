//! The two ways to run and differentiate calls: at once, or as a graph that is transformed and compiled first.

pub(crate) mod batch;
pub(crate) mod eager;
pub(crate) mod flow;
pub(crate) mod graph;
