//! The checker, for a primitive or a Python function.

use bprop::__bindings::check_named;
use bprop::{CheckReport, Checker, Tensor};
use pyo3::prelude::*;

use crate::border::in_rust;
use crate::call::{Declaration, named_attributes, to_argument};
use crate::transforms::apply;
use crate::value::{Value, tensors};

/// The order, the seed and the number of directions.
type Settings = (usize, Option<u64>, Option<usize>);

fn checker((order, seed, directions): Settings) -> Checker {
    directions.into_iter().fold(seed.into_iter().fold(Checker::new().order(order), Checker::seed), Checker::directions)
}

fn notes(report: CheckReport) -> Vec<String> {
    report.notes().to_vec()
}

#[pyfunction]
pub fn check(
    py: Python<'_>,
    declaration: &Declaration,
    settings: Settings,
    attributes: Vec<(String, Bound<'_, PyAny>)>,
    inputs: Option<Vec<Bound<'_, PyAny>>>,
) -> PyResult<Vec<String>> {
    let attributes = named_attributes(&attributes)?;
    let inputs = inputs.map(|inputs| inputs.iter().map(to_argument).collect::<PyResult<Vec<_>>>()).transpose()?;
    in_rust(py, || check_named(&checker(settings), declaration.0, &attributes, inputs.as_deref()).map(notes))
}

#[pyfunction]
pub fn check_function(py: Python<'_>, f: Py<PyAny>, settings: Settings, inputs: Vec<Value>) -> PyResult<Vec<String>> {
    in_rust(py, || checker(settings).function(|inputs: &Vec<Tensor>| apply(&f, inputs), &tensors(inputs)).map(notes))
}
