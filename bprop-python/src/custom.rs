//! A gradient for an ordinary Python function.

use std::sync::OnceLock;

use bprop::__bindings::{Snapshot, query_of};
use bprop::Argument;
use bprop::prelude::*;
use pyo3::{Py, PyAny, PyResult, Python, pyfunction};

use crate::inspect::call_in_rust;
use crate::transforms::apply;
use crate::value::{Value, checked, tensors};

type Backward = dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync;

/// Both passes. A backward pass that failed is an error only if it is needed.
struct Passes {
    forward: Snapshot,
    /// From the douts to the gradients.
    function: Box<Backward>,
    /// From the inputs, the outputs and the douts to the gradients.
    backward: OnceLock<Result<Snapshot>>,
}

impl Passes {
    fn new(forward: Snapshot, function: Box<Backward>) -> Payload<Self> {
        Payload::new(Self { forward, function, backward: OnceLock::new() })
    }

    fn backward(&self) -> Result<&Snapshot> {
        self.backward.get_or_init(|| self.forward.sequel(&self.function)).as_ref().map_err(Clone::clone)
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
        let (x, mut seen) = (vec![Sample::floats([3])], Vec::new());
        let square = |x: &[Tensor]| {
            seen = x.to_vec();
            Ok(vec![&x[0] * &x[0]])
        };
        let square = Snapshot::new(square, &x);
        let passes =
            square.map(|square| Passes::new(square, Box::new(move |dout| Ok(vec![&seen[0] * &dout[0] * 2.0]))));
        passes.into_iter().map(|passes| Sample::new(Self { passes }, &x)).collect()
    }
}

// Python sees to the conjugates, or refuses.
#[bprop("CustomGradient", complex)]
fn custom(xs: Vec<Node>, passes: Payload<Passes>, out: Many<Node>, dout: Many<Node>) -> Result<Grads> {
    Ok(Grads { xs: passes.backward()?.emit(&[&xs[..], &out, &dout].concat())? })
}

/// `backward` is traced at once, before what it captures can change, unless it `waits` until it is needed.
#[pyfunction]
pub fn custom_gradient(
    py: Python<'_>,
    forward: Py<PyAny>,
    backward: Py<PyAny>,
    inputs: Vec<Value>,
    waits: bool,
) -> PyResult<Vec<Value>> {
    let inputs = tensors(inputs);
    call_in_rust(py, || {
        let forward = Snapshot::new(|xs| apply(&forward, xs), &inputs)?;
        let passes = Passes::new(forward, Box::new(move |douts| apply(&backward, douts)));
        if !waits {
            _ = passes.backward();
        }
        CustomGradient { passes }.call(&inputs).iter().cloned().map(checked).collect()
    })
}

/// The page of `explain` for a call that [`custom_gradient`] would make.
#[pyfunction]
pub fn explain_custom(py: Python<'_>, forward: Py<PyAny>, backward: Py<PyAny>, inputs: Vec<Value>) -> PyResult<String> {
    let inputs = tensors(inputs);
    call_in_rust(py, || {
        let passes = Passes::new(
            Snapshot::new(|xs| apply(&forward, xs), &inputs)?,
            Box::new(move |douts| apply(&backward, douts)),
        );
        let metas = inputs.iter().map(Tensor::meta).collect::<Result<_>>()?;
        query_of(CustomGradient::declaration())
            .attribute("passes", passes.to_value())
            .inputs([Argument::<Abstract>::Tuple(metas)])
            .explain()
    })
}
