//! Runs a rule once on symbolic inputs, which turns it into a small graph that either engine can use.

mod builder;
mod composition;
mod expansion;
mod linearity;
pub(crate) mod meaning;
mod nesting;
mod pass;
mod reverse;
mod tangent;
mod unwritten;

pub(crate) use builder::values;
pub use builder::{Builder, Gradients, InputAt, OutputsOf, Parameter, PassedAs, RuleResult};
pub(crate) use composition::{compile_composition, trace_composition, trace_function};
pub(crate) use expansion::{Cached, RuleGraph};
pub(crate) use pass::apply_passes;
pub use pass::{Pass, with_target};
pub(crate) use reverse::{apply_rule, expand, expand_for};
pub(crate) use tangent::expand_tangent;
pub use unwritten::NodeExt;
pub(crate) use unwritten::NotWritten;
