//! A Python function as a rule, and the policy that chooses among rules.

use bprop::__bindings::{FOREIGN, foreign_rule, register_python_bprop, remove_python_bprop, tensor_of};
use bprop::__private::OnComplex;
use bprop::{Argument, BpropHandle, Builder, Declaration, Node, NodeExt, Result, SourceLocation, Tensor, ensure};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::border::{in_python, in_rust};
use crate::call::{self, to_argument, to_python};
use crate::context::{scope, set_scope};
use crate::value::Value;

/// A rule that calls `function(inputs, outs, douts, attributes)` on the expander's nodes.
#[pyclass(frozen, module = "bprop._native")]
pub struct Handle(BpropHandle);

#[pymethods]
impl Handle {
    #[new]
    fn new(
        py: Python<'_>,
        declaration: &call::Declaration,
        function: Py<PyAny>,
        place: (String, u32),
        registers: bool,
        on_complex: Option<&str>,
    ) -> PyResult<Self> {
        let on_complex = match on_complex {
            None => OnComplex::Refuses,
            Some("holomorphic") => OnComplex::Holomorphic,
            Some(_) => OnComplex::Conjugates,
        };
        let (declared, name, location) = (declaration.0, declaration.0.name(), SourceLocation::new(place.0, place.1));
        let rule = move |call: &Builder| expand(&function, declared, call);
        in_rust(py, || {
            ensure!(declared.is_differentiable(), Value, "{name}: no input has a gradient, so no rule would run");
            if declared.module() == FOREIGN {
                return Ok(Self(foreign_rule(declared, location, Box::new(rule), registers, on_complex)));
            }
            let handle = BpropHandle::written_at(location, name, rule, on_complex);
            if registers { register_python_bprop(handle.clone()) } else { Ok(()) }.map(|()| Self(handle))
        })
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
pub fn resolve(
    py: Python<'_>,
    declaration: &call::Declaration,
) -> PyResult<(String, String, Option<String>, Option<u32>)> {
    let found = in_rust(py, || declaration.0.resolve())?;
    let (file, line) = found.handle().map(|rule| (rule.location().file().into(), rule.location().line())).unzip();
    Ok((found.source().to_string(), found.reason().into(), file, line))
}

/// The gradient that a bprop has not written.
#[pyfunction]
pub fn not_written(x: Value) -> Value {
    Value(tensor_of(Node::constant(&x.0).not_written()))
}

/// Returns whether they were strong.
#[pyfunction]
pub fn set_strong_zeros(py: Python<'_>, on: bool) -> PyResult<bool> {
    let before = scope(py)?;
    set_scope(py, before.with_strong_zeros(on)).map(|_| before.has_strong_zeros())
}
