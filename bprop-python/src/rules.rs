//! A Python function as a rule, and the policy that chooses among rules.

use bprop::__bindings::{register_python_bprop, remove_python_bprop, tensor_of};
use bprop::{Argument, BpropHandle, Builder, Declaration, Node, Result, SourceLocation, Tensor, declaration, ensure};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::border::{in_python, in_rust};
use crate::call::{to_argument, to_python};
use crate::context::{scope, set_scope};
use crate::value::Value;

/// A rule that calls `function(inputs, outs, douts, attributes)` on the expander's nodes.
#[pyclass(frozen, module = "bprop._native")]
pub struct Handle(BpropHandle);

#[pymethods]
impl Handle {
    #[new]
    fn new(py: Python<'_>, name: &str, function: Py<PyAny>, file: String, line: u32) -> PyResult<Self> {
        let declared = in_rust(py, || {
            let declared = declaration(name)?;
            ensure!(declared.is_differentiable(), Value, "{name}: no input has a gradient, so no rule would run");
            Ok(declared)
        })?;
        let rule = move |call: &Builder| expand(&function, declared, call);
        Ok(Self(BpropHandle::written_at(SourceLocation::new(file, line), name, rule)))
    }

    fn register(&self, py: Python<'_>) -> PyResult<()> {
        in_rust(py, || register_python_bprop(self.0.clone()))
    }

    fn push_override(&self, py: Python<'_>) -> PyResult<()> {
        set_scope(py, scope(py)?.overriding(&self.0)).map(drop)
    }

    fn pop_override(&self, py: Python<'_>) -> PyResult<()> {
        set_scope(py, scope(py)?.without(&self.0)).map(drop)
    }
}

fn expand(function: &Py<PyAny>, declared: &Declaration, call: &Builder) -> Result<Vec<Argument<Node>>> {
    let values = |nodes: &[Node]| nodes.iter().map(|&node| Value(tensor_of(node))).collect::<Vec<_>>();
    let attributes = declared.attributes().iter().map(|attribute| call.attribute(attribute.name()));
    let attributes = attributes.collect::<Result<Vec<_>>>()?;
    in_python(|py| {
        let input = |position| match call.input(position) {
            Argument::Tuple(nodes) => values(&nodes).into_py_any(py),
            other => values(other.as_slice()).pop().into_py_any(py),
        };
        let inputs = (0..declared.inputs().len()).map(input).collect::<PyResult<Vec<_>>>()?;
        let attributes = attributes.iter().map(|value| to_python(py, value)).collect::<PyResult<Vec<_>>>()?;
        let gradients = function.bind(py).call1((inputs, values(call.outs()), values(call.douts()), attributes))?;
        gradients.try_iter()?.map(|gradient| Ok(to_nodes(&to_argument(&gradient?)?))).collect()
    })
}

fn to_nodes(gradient: &Argument<Tensor>) -> Argument<Node> {
    match gradient {
        Argument::One(tensor) => Argument::One(Node::constant(tensor)),
        Argument::Tuple(tensors) => Argument::Tuple(tensors.iter().map(Node::constant).collect()),
        _ => Argument::None,
    }
}

#[pyfunction]
pub fn unregister(py: Python<'_>, name: &str) -> PyResult<()> {
    in_rust(py, || remove_python_bprop(name))
}

#[pyfunction]
pub fn allow(py: Python<'_>, name: &str) -> PyResult<()> {
    in_rust(py, || bprop::allow(name))
}

#[pyfunction]
pub fn deny(py: Python<'_>, name: &str) -> PyResult<()> {
    in_rust(py, || bprop::deny(name))
}

/// The source, the reason, and the rule's file and line.
#[pyfunction]
pub fn resolve(py: Python<'_>, name: &str) -> PyResult<(String, String, Option<String>, Option<u32>)> {
    let found = in_rust(py, || bprop::resolve(name))?;
    let (file, line) = found.handle().map(|rule| (rule.location().file().into(), rule.location().line())).unzip();
    Ok((found.source().to_string(), found.reason().into(), file, line))
}

#[pyfunction]
pub fn check(py: Python<'_>, name: &str, order: usize) -> PyResult<()> {
    in_rust(py, || declaration(name)?.check(order))
}
