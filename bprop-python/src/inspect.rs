//! Explanations, drawings and profiles, and telling the anomaly mode which line of Python makes a call.

use std::sync::{Arc, OnceLock};

use bprop::__bindings::{at_place, query_of};
use bprop::inspect::{ProfileEntry, RuleQuery, Stage};
use bprop::{Attribute, AttributeValue, DType, Result, Tensor};
use pyo3::prelude::*;

use crate::border::{in_python, in_rust};
use crate::call::{Declaration, to_attribute};
use crate::context::{scope, set_scope};
use crate::transforms::apply;
use crate::value::{Value, checked, tensors};

/// The Python package that this library is part of, which a user's wheel names.
static PACKAGE: OnceLock<String> = OnceLock::new();

pub fn set_package(native: &Bound<'_, PyModule>) -> PyResult<()> {
    let name = native.name()?.to_string();
    PACKAGE.get_or_init(|| name.trim_end_matches("._native").into());
    Ok(())
}

#[pyfunction]
pub fn explain(
    py: Python<'_>,
    declaration: &Declaration,
    shapes: Option<Vec<Vec<usize>>>,
    attributes: Vec<(String, Bound<'_, PyAny>)>,
    wrt: Option<Vec<String>>,
    dtype: Option<String>,
) -> PyResult<String> {
    let mut query = query_of(declaration.0);
    for (name, value) in &attributes {
        query = query.attribute(name, to_attribute(value)?);
    }
    in_rust(py, || {
        let dtype = dtype.map(|name| DType::from_value(&AttributeValue::Text(name))).transpose()?;
        let query = wrt.into_iter().fold(shapes.into_iter().fold(query, RuleQuery::shapes), RuleQuery::wrt);
        dtype.into_iter().fold(query, RuleQuery::dtype).explain()
    })
}

/// The listing, and the picture in Graphviz's language. `stage` counts from the traced graphs.
#[pyfunction]
pub fn draw(py: Python<'_>, f: Py<PyAny>, arguments: Vec<Value>, stage: usize) -> PyResult<(String, String)> {
    let (f, stage) = (|xs: &Vec<Tensor>| apply(&f, xs), [Stage::Traced, Stage::Expanded, Stage::Fused][stage.min(2)]);
    in_rust(py, || bprop::inspect::draw(f, &tensors(arguments), stage).map(|one| (one.to_string(), one.dot())))
}

#[pyfunction]
pub fn named(py: Python<'_>, x: Value, name: &str) -> PyResult<Value> {
    in_rust(py, || checked(bprop::inspect::named(&x.0, name)))
}

/// The primitives, seconds, calls and bytes.
type Entry = (Vec<&'static str>, f64, u64, u64);

/// The result of `step`, the table, the seconds in all, and the entries.
#[pyfunction]
pub fn profile(py: Python<'_>, step: Py<PyAny>) -> PyResult<(Py<PyAny>, String, f64, Vec<Entry>)> {
    let entry = |one: &ProfileEntry| (one.primitives().to_vec(), one.time().as_secs_f64(), one.calls(), one.bytes());
    in_rust(py, || {
        let (result, profile) = bprop::inspect::profile(|| in_python(|py| step.call0(py)));
        let entries = profile.entries().iter().map(entry).collect();
        Ok((result?, profile.to_string(), profile.elapsed().as_secs_f64(), entries))
    })
}

/// Returns whether it was on.
#[pyfunction]
pub fn set_anomaly_detection(py: Python<'_>, on: bool) -> PyResult<bool> {
    let before = scope(py)?;
    set_scope(py, before.detecting_anomalies(on)).map(|_| before.detects_anomalies())
}

/// [`in_rust`] for work that calls a primitive on behalf of the user's line.
pub fn call_in_rust<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    if !scope(py)?.detects_anomalies() {
        return in_rust(py, work);
    }
    let line: String = py
        .import(format!("{}._inspect", PACKAGE.get().map_or("bprop", |name| name)))?
        .call_method0("calling_line")?
        .extract()?;
    in_rust(py, || at_place(Arc::from(line), work))
}
