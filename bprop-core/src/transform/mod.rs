//! Functions from functions to functions. Each works at once on data, and builds a graph inside [`jit`].

mod checkpoint;
mod control;
pub(crate) mod function;
mod implicit;
mod in_rules;
mod iteration;
mod jit;
mod jvp;
mod outcome;
mod pass;
mod reverse;
mod scan;
mod snapshot;
mod stale;

pub use checkpoint::checkpoint;
pub use control::{Condition, cond, while_loop};
pub use implicit::{Solver, fixed_point, linear_solve, root};
pub(crate) use jit::compile;
pub use jit::{compilations, jit};
pub use jvp::jvp;
pub use outcome::{Loss, Outcome, traced_once};
pub use reverse::{Pullback, grad, hvp, value_and_grad, value_and_grad_with, value_and_sparse_grad, vjp};
pub use scan::scan;
pub use snapshot::Snapshot;
