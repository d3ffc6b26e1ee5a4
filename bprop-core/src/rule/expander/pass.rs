//! Rewrites that a target applies to the calls that rules emit.

use std::any::Any;
use std::str::FromStr;

use crate::operand::Tensors;
use crate::operand::trace::{self, Role};
use crate::primitive::{OpRef, choose};
use crate::scope::Scope;
use crate::util::{CollectCold, sort_by_key};
use crate::{AttributeValue, Error, Node, Primitive, Result, Target, Tensor};

impl FromStr for Target {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok([Self::Cpu, Self::Ascend][choose(&["cpu", "ascend"], &AttributeValue::Text(name.into()))?])
    }
}

/// Runs `body` with the passes of `target`, on this thread.
pub fn with_target<R>(target: Target, body: impl FnOnce() -> R) -> R {
    Scope::current().changed(|settings| settings.target = target).enter(body)
}

type Rewrite = fn(&dyn Any, &[Node]) -> Option<Vec<Node>>;

/// What [`register_pass!`](crate::register_pass) leaves for the linker.
#[doc(hidden)]
pub struct Pass {
    pub target: Target,
    pub name: &'static str,
    pub rewrite: Rewrite,
}

inventory::collect!(Pass);

impl Pass {
    pub fn typed<P: Primitive>(
        rewrite: fn(&P, &[Node]) -> Option<Vec<Node>>,
        primitive: &dyn Any,
        inputs: &[Node],
    ) -> Option<Vec<Node>> {
        rewrite(primitive.downcast_ref()?, inputs)
    }
}

/// Registers a rewrite of a [`Target`] at link time: `register_pass!(Ascend, function)`.
///
/// The function is a `fn(&P, &[Node]) -> Option<Vec<Node>>`. It sees each call of the primitive `P` that a rule emits,
/// with its inputs, and returns the nodes that replace the outputs, or `None` to leave the call alone.
#[macro_export]
macro_rules! register_pass {
    ($target:ident, $function:path) => {
        $crate::__private::inventory::submit!($crate::__private::Pass {
            target: $crate::Target::$target,
            name: ::std::stringify!($function),
            rewrite: |primitive, inputs| $crate::__private::Pass::typed($function, primitive, inputs),
        });
    };
}

/// What replaces a call that a rule emits, if a pass of the target applies. Passes are tried in the order of their names.
pub(crate) fn apply_passes(op: OpRef<'_>, inputs: &[&Tensor]) -> Result<Option<Tensors>> {
    if trace::root() != Some(Role::Rule) {
        return Ok(None);
    }
    let target = Scope::current().target();
    let mut passes: Vec<&Pass> =
        inventory::iter::<Pass>.into_iter().filter(|pass| pass.target == target).collect_cold();
    if passes.is_empty() {
        return Ok(None);
    }
    sort_by_key(&mut passes, |pass| pass.name);
    let nodes: Vec<Node> = inputs.iter().map(|&input| Node::new(input.clone())).collect_cold();
    let Some(outputs) = passes.iter().find_map(|pass| (pass.rewrite)(op.primitive, &nodes)) else { return Ok(None) };
    let declaration = op.declaration();
    let count =
        crate::engine::graph::require_output_count(outputs.len(), declaration.output_count().unwrap_or(outputs.len()));
    count.map_err(|error| error.within(declaration.name, Some("a pass")))?;
    Ok(Some(outputs.into_iter().map(Node::value).collect_cold()))
}
