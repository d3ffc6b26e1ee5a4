//! The optimisers and tensor files of the crate `bprop`, which hands them to a package that it makes.

use std::path::{Path, PathBuf};

use bprop::{Result, Tensor};
use pyo3::prelude::*;

use crate::border::in_rust;
use crate::value::{Value, tensors, values};

type Tensors = Vec<Tensor>;
type Named<T> = Vec<(String, T)>;

/// An optimiser is given by its name and its tensors, of which the first is the rate.
#[pyclass(frozen, module = "bprop._native")]
#[derive(Debug)]
pub struct Training {
    /// From the name, the settings and the weights, to the optimiser.
    pub start: fn(&str, &[f64], &Tensors) -> Result<Tensors>,
    /// From the name, the optimiser, the weights and the gradients, to the next weights and optimiser.
    pub step: fn(&str, Tensors, Tensors, &Tensors) -> Result<[Tensors; 2]>,
    /// Reads a file.
    pub load: fn(&Path) -> Result<Named<Tensor>>,
    /// Writes a file, with its metadata.
    pub save: fn(&Path, &Named<Tensor>, &Named<String>) -> Result<()>,
}

#[pymethods]
impl Training {
    fn start(&self, py: Python<'_>, name: &str, settings: Vec<f64>, weights: Vec<Value>) -> PyResult<Vec<Value>> {
        Ok(values(&in_rust(py, || (self.start)(name, &settings, &tensors(weights)))?))
    }

    fn step(
        &self,
        py: Python<'_>,
        name: &str,
        state: Vec<Value>,
        weights: Vec<Value>,
        gradients: Vec<Value>,
    ) -> PyResult<(Vec<Value>, Vec<Value>)> {
        let [weights, state] =
            in_rust(py, || (self.step)(name, tensors(state), tensors(weights), &tensors(gradients)))?;
        Ok((values(&weights), values(&state)))
    }

    fn load(&self, py: Python<'_>, path: PathBuf) -> PyResult<Named<Value>> {
        Ok(in_rust(py, || (self.load)(&path))?.into_iter().map(|(name, tensor)| (name, Value(tensor))).collect())
    }

    fn save(&self, py: Python<'_>, path: PathBuf, named: Named<Value>, metadata: Named<String>) -> PyResult<()> {
        let named = named.into_iter().map(|(name, value)| (name, value.0)).collect();
        in_rust(py, || (self.save)(&path, &named, &metadata))
    }
}
