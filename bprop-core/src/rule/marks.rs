//! Identities that mark a value in a graph. They are not in the registry's list, and cannot be called by name.

use super::anomaly::Check;
use super::strong_zeros::{Mended, Stopped};
use crate::kernel::arrays::{Array, Handover};
use crate::operand::State;
use crate::primitive::Shared;
use crate::{Abstract, Declaration, Node, Primitive, Result, Tensor, bprop, error, forward, primitive};

pub(crate) fn is_mark(declaration: &Declaration) -> bool {
    declaration.is::<Named>()
        || declaration.is::<CheckFinite>()
        || declaration.is::<CheckExact>()
        || declaration.is::<Stopped>()
        || declaration.is::<Mended>()
}

/// `x`, with a name that [`draw`](crate::inspect::draw) shows. Its gradient is shown as `name.grad`. It costs nothing to run.
pub fn named(x: &Tensor, name: &str) -> Tensor {
    if let State::Traced(_) = x.state() { Named { name: name.into() }.call(x) } else { x.clone() }
}

/// `x`, under a name.
#[primitive(inputs(x), linear(x), methods(), sparse_inputs, row_sparse_dout)]
pub(crate) struct Named {
    pub(crate) name: String,
}

#[forward]
impl Named {
    fn handover(_x: &Abstract) -> Handover {
        Handover::Input
    }

    fn tangent(_x: Node, dx: Node) -> Node {
        dx
    }
}

#[bprop("Named", native, fallback)]
fn name_gradient(name: String, dout: Node) -> Grads {
    Grads { x: Named { name: format!("{name}.grad") }.call(dout) }
}

/// `x`, or an error if it has a NaN or an infinity. It was computed from `sources`.
#[primitive(inputs(x, sources..), no_grad(sources), linear(x), methods(), sparse_inputs, row_sparse_dout)]
pub(crate) struct CheckFinite {
    pub(super) check: Shared<Check>,
}

#[forward]
impl CheckFinite {
    fn array_kernel(&self, x: &Array, sources: &[&Array]) -> Result<()> {
        self.check.value.run(x, sources)
    }

    fn tangent(_x: Node, _sources: &[Node], dx: Node, _dsources: &[Node]) -> Node {
        dx
    }
}

#[bprop("CheckFinite", native, fallback)]
fn pass_gradient(dout: Node) -> Grads {
    Grads { x: dout }
}

/// The integers `x`, or an error that ends in `advice` where they are not `wide`, the same result in a wider dtype.
pub fn exact(x: &Tensor, wide: &Tensor, advice: String) -> Tensor {
    CheckExact { advice }.call((x, wide))
}

/// See [`exact`].
#[primitive(inputs(x, wide), no_grad(x, wide), methods())]
struct CheckExact {
    advice: String,
}

#[forward]
impl CheckExact {
    fn array_kernel(&self, x: &Array, wide: &Array) -> Result<()> {
        let mut pairs = x.to_vec_of::<f64>()?.into_iter().zip(wide.to_vec_of::<f64>()?);
        match pairs.find(|&(found, right)| !(right.is_finite() && (found - right).abs() <= 1e-14 * right.abs())) {
            Some((found, right)) => Err(error!(Value, "{right:?} became {found} {}", self.advice).settled()),
            None => Ok(()),
        }
    }
}
