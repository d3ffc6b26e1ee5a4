//! The rules of every linked crate, and the policy that chooses among them.

mod handle;
mod linked;
mod policy;
mod resolve;
mod scope;

pub(crate) use handle::retirements;
pub use handle::{BpropHandle, SourceLocation, StandIn};
pub use linked::{Registration, Tier, declaration, declarations};
pub(crate) use policy::epoch;
pub use policy::{allow, can_expand, deny, invalidate_plans, register_python_bprop, remove_python_bprop};
pub use resolve::{Resolution, Source, resolve};
pub(crate) use resolve::{own_rule, resolve_declared};
pub use scope::{Scope, Target, is_watching, with_override, with_target, without_overrides, without_simplification};
pub(crate) use scope::{stamp, with_simplification};
