//! Explaining a rule, and telling the anomaly mode which line of Python makes a call.

use std::sync::{Arc, OnceLock};

use bprop::__bindings::{at_place, query_of};
use bprop::inspect::RuleQuery;
use bprop::{Attribute, AttributeValue, DType, Result};
use pyo3::prelude::*;

use crate::border::in_rust;
use crate::call::{Declaration, to_attribute};
use crate::context::{scope, set_scope};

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
