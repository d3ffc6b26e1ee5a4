//! The rules of every linked crate, and the policy that chooses among them.

mod handle;
mod linked;
mod policy;
mod resolve;
mod scope;

pub use handle::{BpropHandle, SourceLocation, StandIn};
pub use linked::{Registration, Tier, declaration, declarations};
pub use policy::{allow, can_expand, deny, invalidate_plans, register_python_bprop, remove_python_bprop};
pub use resolve::{Resolution, Source, resolve};
pub(crate) use resolve::{own_rule, resolve_declared};
pub(crate) use scope::{Scope, stamp, with_simplification};
pub use scope::{Target, is_watching, pop_override, push_override, with_override, with_target, without_simplification};
