//! Two identities that mark a value in a graph. They are not in the registry's list, and cannot be called by name.

use smallvec::smallvec;

use super::anomaly::Check;
use crate::operand::State;
use crate::primitive::{Binding, Bound, Forward, Grouped, Signature};
use crate::value::Array;
use crate::{Declaration, Node, Payload, Primitive, Result, Tensor, bprop, primitive};

pub(crate) fn is_mark(declaration: &Declaration) -> bool {
    declaration.is::<Named>() || declaration.is::<CheckFinite>()
}

/// `x`, with a name that [`draw`](super::draw) shows. Its gradient is shown as `name.grad`. It costs nothing to run.
pub fn named(x: &Tensor, name: &str) -> Tensor {
    if let State::Traced(_) = x.state() { Named { name: name.into() }.call(x) } else { x.clone() }
}

/// `x`, under a name.
#[primitive(inputs(x), linear(x), methods(), sparse_inputs, row_sparse_dout)]
pub(crate) struct Named {
    pub(super) name: String,
}

#[diagnostic::do_not_recommend]
impl Forward for Named {
    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        Ok(Binding::new(signature.inputs.group(0)[0].clone(), Bound::Alias))
    }

    fn forward_rule(&self, _: Grouped<'_, Node>, tangents: Grouped<'_, Node>) -> Option<Result<Vec<Node>>> {
        Some(Ok(tangents.get(0)))
    }
}

#[bprop("Named", native, fallback)]
fn name_gradient(name: String, dout: Node) -> Grads {
    Grads { x: Named { name: format!("{name}.grad") }.call(dout) }
}

/// `x`, or an error if it has a NaN or an infinity. It was computed from `sources`.
#[primitive(inputs(x, sources..), no_grad(sources), linear(x), methods(), sparse_inputs, row_sparse_dout)]
pub(crate) struct CheckFinite {
    pub(super) check: Payload<Check>,
}

#[diagnostic::do_not_recommend]
impl Forward for CheckFinite {
    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        let check = self.check.clone();
        let kernel = move |inputs: &[&Array]| check.run(inputs[0], &inputs[1..]).map(|()| smallvec![inputs[0].clone()]);
        Ok(Binding::new(signature.inputs.group(0)[0].clone(), Bound::Kernel(Box::new(kernel))))
    }

    fn forward_rule(&self, _: Grouped<'_, Node>, tangents: Grouped<'_, Node>) -> Option<Result<Vec<Node>>> {
        Some(Ok(tangents.get(0)))
    }
}

#[bprop("CheckFinite", native, fallback)]
fn pass_gradient(dout: Node) -> Grads {
    Grads { x: dout }
}
