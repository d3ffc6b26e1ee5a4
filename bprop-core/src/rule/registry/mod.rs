//! The rules of every linked crate, and the policy that chooses among them.

mod foreign;
mod handle;
mod linked;
mod other_names;
mod policy;
mod resolve;

pub use foreign::{FOREIGN, foreign_rule};
pub use handle::{BpropHandle, OnComplex, StandIn, with_override};
pub use linked::{Registration, Tier, declaration, declarations};
pub use other_names::other_name;
pub use policy::{allow, can_expand, deny, register_python_bprop, remove_python_bprop};
pub(crate) use resolve::{COMPOSE_ADVICE, dormant_python_bprop, has_own_rule, own_rule, resolve_declared};
pub use resolve::{Resolution, Source, resolve};
