//! Functions from functions to functions. Each works at once on data, and builds a graph inside [`jit`].

mod checkpoint;
mod control;
mod exported;
pub(crate) mod function;
mod implicit;
mod in_rules;
mod iteration;
mod jacobian;
mod jit;
mod jvp;
mod outcome;
mod pass;
mod reverse;
mod scan;
mod snapshot;
mod sparsity;
mod stale;
mod structured;
mod vmap;

pub use checkpoint::checkpoint;
pub use control::{Condition, cond, while_loop};
pub use exported::{Exported, Remainder, Rest, Reverse, Taped};
pub use implicit::{Solver, fixed_point, linear_solve, root};
pub use jacobian::{hessian, jacobian, jacobian_blocks, tree_hessian, tree_jacobian};
pub(crate) use jit::compile;
pub use jit::{compilations, jit};
pub use jvp::jvp;
pub use outcome::{Loss, Outcome};
pub use reverse::{Pullback, grad, hvp, value_and_grad, value_and_grad_with, value_and_sparse_grad, vjp};
pub use scan::{checkpointed_scan, scan};
pub use snapshot::Snapshot;
pub use sparsity::{Sparsity, sparse_hessian, sparse_jacobian, sparse_matrix};
pub use vmap::{WithAxes, vmap, vmap_axes, vmap_flat};
