//! Checks a rule against finite differences, its own transpose and the other engine.

mod compare;
mod sample;
mod sparse;

pub(crate) use sample::sample_calls;

use crate::rule::registry::resolve_declared;
use crate::{Declaration, Primitive, Result, error};

/// Checks the rule of a primitive to second order.
///
/// It uses the primitive's `samples`, and for an element-wise primitive also samples of this one from its stated
/// domain. The error names the input, the element, both values and the rule's line.
///
/// ```
/// # use bprop::prelude::*;
/// #[bprop("Sin", scoped)]
/// fn wrong(x: Node, dout: Node) -> Grads {
///     Grads { x: dout * x.sin() }
/// }
///
/// bprop::check(Sin)?;
/// assert!(bprop::with_override(&wrong(), || bprop::check(Sin)).is_err());
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn check<P: Primitive>(primitive: P) -> Result<()> {
    run(P::declaration(), Some(std::sync::Arc::new(primitive)), 2)
}

impl Declaration {
    /// Checks this primitive's rule as [`check`] does, with default attributes and to any order.
    pub fn check(&self, order: usize) -> Result<()> {
        run(self, self.instantiate(&[]).ok().map(Into::into), order)
    }
}

fn run(
    declaration: &Declaration,
    instance: Option<std::sync::Arc<dyn crate::primitive::Erased>>,
    order: usize,
) -> Result<()> {
    if !declaration.is_differentiable() {
        return Ok(());
    }
    let handle = resolve_declared(declaration)?.into_handle()?;
    let check_all = || {
        let samples = sample::all(declaration, instance);
        if samples.is_empty() {
            return Err(error!(General, "there are no samples; add `fn samples() -> Vec<Sample>` to its `#[forward]`"));
        }
        samples.into_iter().try_for_each(|sample| compare::derivatives(sample, handle.stand_in(), order))
    };
    crate::error::contain_panic(check_all)
        .map_err(|error| error.within(declaration.name, Some(&format!("checking the rule at {}", handle.location()))))
}
