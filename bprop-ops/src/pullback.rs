//! What a backward kernel means: the pullback of its forward kernel's composition.

use crate::prelude::*;

/// The gradients that `function` sends to its `inputs` when `dy` is that of its result.
pub(crate) fn pulled_back(
    inputs: Vec<Node>,
    dy: Node,
    function: &dyn Fn(&[Node]) -> Result<Node>,
) -> Result<Vec<Node>> {
    vjp(|inputs: &Vec<Node>| function(inputs), &inputs)?.1.apply(&dy)
}
