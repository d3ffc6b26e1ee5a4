//! A gradient for an ordinary Python function.

use bprop::__bindings::Snapshot;
use bprop::prelude::*;
use pyo3::{Py, PyAny, PyResult, Python, pyfunction};

use crate::inspect::call_in_rust;
use crate::transforms::apply;
use crate::value::{Value, checked, tensors};

/// Both passes, traced when the function is called. A backward pass that failed is an error only if it is needed.
struct Passes {
    forward: Snapshot,
    /// From the inputs and then the douts, to the gradients.
    backward: Result<Snapshot>,
}

impl Passes {
    fn trace(
        forward: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
        backward: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
        inputs: &[Tensor],
    ) -> Result<Payload<Self>> {
        let forward = Snapshot::new(forward, inputs)?;
        let backward = Snapshot::new(backward, &[inputs, forward.results()].concat());
        Ok(Payload::new(Self { forward, backward }))
    }
}

/// A call of a Python function under `bprop.custom_gradient`, which is the only way to make one.
#[primitive(inputs(xs..), outputs(ys..), methods())]
struct CustomGradient {
    /// The function and its gradient.
    passes: Payload<Passes>,
}

#[forward]
impl CustomGradient {
    fn compose(&self, xs: Vec<Node>) -> Result<Vec<Node>> {
        self.passes.forward.emit(&xs)
    }

    fn samples() -> Vec<Sample> {
        let x = vec![Sample::floats([3])];
        let square = Passes::trace(|x| Ok(vec![&x[0] * &x[0]]), |both| Ok(vec![&both[0] * &both[1] * 2.0]), &x);
        square.into_iter().map(|passes| Sample::new(Self { passes }, &x)).collect()
    }
}

#[bprop("CustomGradient")]
fn custom(xs: Vec<Node>, passes: Payload<Passes>, dout: Many<Node>) -> Result<Grads> {
    let backward = passes.backward.as_ref().map_err(Clone::clone)?;
    Ok(Grads { xs: backward.emit(&[&xs[..], &dout].concat())? })
}

#[pyfunction]
pub fn custom_gradient(
    py: Python<'_>,
    forward: Py<PyAny>,
    backward: Py<PyAny>,
    inputs: Vec<Value>,
) -> PyResult<Vec<Value>> {
    let inputs = tensors(inputs);
    call_in_rust(py, || {
        let passes = Passes::trace(|xs| apply(&forward, xs), |both| apply(&backward, both), &inputs)?;
        CustomGradient { passes }.call(&inputs).iter().cloned().map(checked).collect()
    })
}
