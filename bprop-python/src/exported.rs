//! A function that was traced for another framework, and its backward pass.

use bprop::__bindings::{self as core, DTYPES, Rest, array_of, detached, stamp_of, with_subnormals, yield_cores};
use bprop::kernel::arrays::Array;
use bprop::{Abstract, Result, Tensor, error};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::border::in_rust;
use crate::context::scope;
use crate::dlpack::{given_away, opened};
use crate::transforms::apply;
use crate::value::{Value, tensors, values};

/// A dtype and a shape.
type Spec = (String, Vec<usize>);

fn specs(metas: &[Abstract]) -> Vec<Spec> {
    metas.iter().map(|meta| (meta.dtype().name().into(), meta.shape().to_vec())).collect()
}

fn traced(f: &Py<PyAny>, inputs: Vec<Spec>) -> Result<Exported> {
    let meta = |(name, shape): Spec| {
        let dtype = DTYPES.into_iter().find(|known| known.name() == name);
        Ok(Abstract::new(dtype.ok_or_else(|| error!(Type, "the dtype {name} is not supported"))?, shape))
    };
    core::Exported::new(|inputs| apply(f, inputs), inputs.into_iter().map(meta).collect::<Result<_>>()?).map(Exported)
}

/// Results as arrays that another framework may write to. Its threads come next, so ours stop waiting for work.
pub fn handed_over(results: Result<impl IntoIterator<Item = Tensor>>) -> Result<Vec<Array>> {
    let alone = |result: Tensor| detached((array_of(&result), drop(result)).0?);
    let arrays = results.and_then(|results| results.into_iter().map(alone).collect());
    yield_cores();
    arrays
}

#[pyclass(frozen, module = "bprop._native")]
pub struct Exported(pub core::Exported);

#[pyclass(frozen, module = "bprop._native")]
pub struct Taped(pub core::Taped);

#[pyclass(frozen, module = "bprop._native")]
pub struct Remainder(pub core::Remainder);

#[pymethods]
impl Taped {
    #[getter]
    fn has_remainder(&self) -> bool {
        self.0.has_remainder()
    }
}

#[pymethods]
impl Exported {
    #[new]
    fn new(py: Python<'_>, f: Py<PyAny>, inputs: Vec<Spec>) -> PyResult<Self> {
        in_rust(py, || traced(&f, inputs))
    }

    /// Traces another function, under the settings that this one was traced under.
    fn derive(&self, py: Python<'_>, f: Py<PyAny>, inputs: Vec<Spec>) -> PyResult<Self> {
        in_rust(py, || self.0.scope().enter(|| traced(&f, inputs)))
    }

    #[getter]
    fn inputs(&self) -> Vec<Spec> {
        specs(self.0.inputs())
    }

    #[getter]
    fn outputs(&self) -> Vec<Spec> {
        specs(self.0.outputs())
    }

    /// Calls it from a function that is being traced. None is an input that is absent: zeros that add nothing.
    fn call(&self, py: Python<'_>, inputs: Vec<Option<Value>>) -> PyResult<Vec<Value>> {
        let given = |(input, meta): (Option<Value>, &Abstract)| {
            input.unwrap_or_else(|| Value(core::no_derivative(&Tensor::zeros(meta.dtype(), meta.shape()))))
        };
        let inputs = tensors(inputs.into_iter().zip(self.0.inputs()).map(given).collect());
        Ok(values(&in_rust(py, || self.0.call(&inputs))?))
    }

    fn reads(&self, py: Python<'_>) -> PyResult<Vec<usize>> {
        in_rust(py, || self.0.reads().map(<[_]>::to_vec))
    }

    /// The positions of the kept values, and a pullback from those alone or else a `Taped`.
    fn reverse(&self, py: Python<'_>, needs: Vec<usize>) -> PyResult<(Vec<usize>, Py<PyAny>)> {
        let reverse = in_rust(py, || self.0.reverse(&needs))?;
        let rest = match reverse.rest {
            Rest::Nothing(pullback) => Self(pullback).into_py_any(py),
            Rest::Inner(taped) => Taped(taped).into_py_any(py),
        };
        Ok((reverse.kept, rest?))
    }

    /// Runs it on the memory in DLPack capsules, which it needs only meanwhile.
    fn run<'py>(&self, py: Python<'py>, inputs: Vec<Bound<'py, PyCapsule>>) -> PyResult<Vec<Bound<'py, PyCapsule>>> {
        let inputs = inputs.iter().map(|input| Ok(opened(input)?.0.into())).collect::<PyResult<Vec<Tensor>>>()?;
        let results = in_rust(py, || with_subnormals(|| handed_over(self.0.run(&inputs))))?;
        results.into_iter().map(|result| given_away(py, result, true)).collect()
    }
}

/// Changes whenever a function that was traced here and now is out of date.
#[pyfunction]
pub fn stamp(py: Python<'_>) -> PyResult<u64> {
    Ok(stamp_of(&scope(py)?))
}
