//! The check with which a composition refuses data.

use bprop::kernel::arrays::Array;

use crate::prelude::*;

/// `x` itself, or an error unless all the bools in `holds` are true.
#[primitive(inputs(x, holds), no_grad(holds), linear(x), batch(stack(x, holds)), methods())]
pub(crate) struct Require {
    /// The message of the error.
    pub(crate) cause: String,
}

#[forward]
impl Require {
    fn array_kernel(&self, _x: &Array, holds: &Array) -> Result<()> {
        let all = Tensor::from(holds.clone()).to_vec::<bool>()?.into_iter().fold(true, |all, one| all & one);
        ensure!(all, Value, "{}", self.cause);
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { cause: "a flag is false".into() }, (Sample::floats([2]), Tensor::from([true; 2])))]
    }
}

#[bprop("Require", complex)]
fn require(dout: Node) -> Grads {
    Grads { x: dout }
}
