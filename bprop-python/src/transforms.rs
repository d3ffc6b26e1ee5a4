//! The transforms and control flow, over Python functions from a list of values to a list of values.

use std::sync::{Arc, Weak};

use bprop::__bindings::without_overrides;
use bprop::ops::{Concat, ReshapeExt};
use bprop::{Operand, Primitive, Result, Solver, Static, Tensor, error};
use pyo3::prelude::*;

use crate::border::{in_python, in_rust};
use crate::value::{Value, checked, tensors, values};

type Tensors = Vec<Tensor>;
type Values = Vec<Value>;

pub fn apply(function: &Py<PyAny>, arguments: &[Tensor]) -> Result<Tensors> {
    in_python(|py| function.bind(py).call1((values(arguments),))?.extract().map(tensors))
}

/// The first result, and the others.
fn apply_for_first(function: &Py<PyAny>, arguments: &[Tensor]) -> Result<(Tensor, Tensors)> {
    let mut results = apply(function, arguments)?.into_iter();
    Ok((results.next().ok_or_else(|| error!(Type, "the function returned no tensor"))?, results.collect()))
}

/// The results of `f`, of which the first is differentiated, and the gradients.
#[pyfunction]
pub fn value_and_grad(py: Python<'_>, f: Py<PyAny>, primals: Values) -> PyResult<(Values, Values)> {
    let both = bprop::value_and_grad(|primals: &Tensors| apply_for_first(&f, primals));
    let ((loss, auxiliary), gradients) = in_rust(py, || both(&tensors(primals)))?;
    Ok((values(&[vec![loss], auxiliary].concat()), values(&gradients)))
}

/// The backward pass of one run of a function.
#[pyclass(frozen, module = "bprop._native")]
pub struct Pullback(bprop::Pullback<Tensors, Tensors>);

#[pymethods]
impl Pullback {
    fn apply(&self, py: Python<'_>, douts: Values) -> PyResult<Values> {
        Ok(values(&in_rust(py, || self.0.apply(&tensors(douts)))?))
    }
}

#[pyfunction]
pub fn vjp(py: Python<'_>, f: Py<PyAny>, primals: Values) -> PyResult<(Values, Pullback)> {
    let (results, pullback) = in_rust(py, || bprop::vjp(|primals: &Tensors| apply(&f, primals), &tensors(primals)))?;
    Ok((values(&results), Pullback(pullback)))
}

#[pyfunction]
pub fn jvp(py: Python<'_>, f: Py<PyAny>, primals: Values, tangents: Values) -> PyResult<(Values, Values)> {
    let f = |primals: &Tensors| apply(&f, primals);
    let (results, derivatives) = in_rust(py, || bprop::jvp(f, &tensors(primals), &tensors(tangents)))?;
    Ok((values(&results), values(&derivatives)))
}

#[pyfunction]
pub fn hvp(py: Python<'_>, f: Py<PyAny>, primals: Values, vector: Values) -> PyResult<Values> {
    let f = |primals: &Tensors| Ok(apply_for_first(&f, primals)?.0);
    Ok(values(&in_rust(py, || bprop::hvp(f, &tensors(primals), &tensors(vector)))?))
}

#[pyfunction]
pub fn checkpoint(py: Python<'_>, f: Py<PyAny>, arguments: Values) -> PyResult<Values> {
    Ok(values(&in_rust(py, || bprop::checkpoint(|arguments: &Tensors| apply(&f, arguments))(&tensors(arguments)))?))
}

#[pyfunction]
pub fn cond(py: Python<'_>, condition: Value, then: Py<PyAny>, otherwise: Py<PyAny>) -> PyResult<Values> {
    Ok(values(&in_rust(py, || bprop::cond(&condition.0, || apply(&then, &[]), || apply(&otherwise, &[])))?))
}

#[pyfunction]
pub fn while_loop(py: Python<'_>, goes_on: Py<PyAny>, step: Py<PyAny>, initial: Values) -> PyResult<Values> {
    let goes_on = |state: &Tensors| Ok(apply_for_first(&goes_on, state)?.0);
    Ok(values(&in_rust(py, || bprop::while_loop(&tensors(initial), goes_on, |state| apply(&step, state)))?))
}

/// `step` takes the state and then the slices, and returns the state and then its results.
#[pyfunction]
pub fn scan(
    py: Python<'_>,
    step: Py<PyAny>,
    initial: Values,
    xs: Values,
    checkpoint: bool,
) -> PyResult<(Values, Values)> {
    let step = |state: &Tensors, slices: &Tensors| {
        let mut next = apply(&step, &[&state[..], slices].concat())?;
        let results = next.split_off(state.len().min(next.len()));
        Ok((next, results))
    };
    let scan = if checkpoint { bprop::checkpointed_scan } else { bprop::scan };
    let (last, stacked) = in_rust(py, || scan(&tensors(initial), &tensors(xs), step))?;
    Ok((values(&last), values(&stacked)))
}

/// `method` is the name of one of the implicit solvers.
#[pyfunction]
pub fn solve(
    py: Python<'_>,
    method: &str,
    f: Py<PyAny>,
    start: Values,
    tolerance: Option<f64>,
    max_steps: usize,
) -> PyResult<Values> {
    let solver = tolerance.into_iter().fold(Solver::new().max_steps(max_steps), Solver::tolerance);
    let (f, start) = (|x: &Tensors| apply(&f, x), tensors(start));
    let solution = in_rust(py, || match method {
        "fixed_point" => solver.fixed_point(f, &start),
        "root" => solver.root(f, &start),
        _ => solver.linear_solve(f, &start),
    });
    Ok(values(&solution?))
}

/// Joins the results of the steps of a scan along a new first axis.
#[pyfunction]
pub fn stack(py: Python<'_>, results: Values) -> PyResult<Value> {
    let row = |Value(result): &Value| result.reshape([&[1], &result.shape()[..]].concat());
    in_rust(py, || without_overrides(|| checked(Concat { axis: 0 }.call(results.iter().map(row).collect::<Tensors>()))))
}

#[pyfunction]
pub fn is_tracing() -> bool {
    bprop::__bindings::is_tracing()
}

/// Something that travels with the tensors of a compiled function, and is no part of its signature.
#[derive(Clone)]
struct Passenger<T>(T);

impl<T> PartialEq for Passenger<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// The function is held weakly, since Python's collector cannot see a cycle that passes through a cached plan.
type JitArguments = (Static<Passenger<Weak<Py<PyAny>>>>, Tensors);
/// With the structure of the results, which may differ from one signature to the next.
type JitResults = (Static<Passenger<Arc<Py<PyAny>>>>, Tensors);
type Compiled = dyn Fn(&JitArguments) -> Result<JitResults> + Send + Sync;

/// The compiled programs of one function for one structure of arguments.
#[pyclass(frozen, module = "bprop._native")]
pub struct Jit(Box<Compiled>);

#[pymethods]
impl Jit {
    #[new]
    fn new() -> Self {
        Self(Box::new(bprop::jit(|(Static(Passenger(f)), arguments): &JitArguments| {
            let f = f.upgrade().ok_or_else(|| error!(General, "the function is gone"))?;
            let (structure, results) = in_python(|py| f.bind(py).call1((values(arguments),))?.extract())?;
            Ok((Static(Passenger(Arc::new(structure))), tensors(results)))
        })))
    }

    /// `f` returns the structure of its results, and their values.
    fn call(&self, py: Python<'_>, f: Py<PyAny>, arguments: Values) -> PyResult<(Py<PyAny>, Values)> {
        let f = Arc::new(f);
        let arguments = (Static(Passenger(Arc::downgrade(&f))), tensors(arguments));
        let (Static(Passenger(structure)), results) = in_rust(py, || self.0(&arguments))?;
        Ok((structure.clone_ref(py), values(&results)))
    }
}
