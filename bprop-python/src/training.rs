//! The optimisers and tensor files of the crate `bprop`, which hands them to a package that it makes.

use std::path::{Path, PathBuf};

use bprop::{Result, Tensor};
use pyo3::prelude::*;

use crate::border::in_rust;
use crate::value::{Value, tensors, values};

type Tensors = Vec<Tensor>;
type Named<T> = Vec<(String, T)>;

/// An optimiser is given by its name and its tensors.
#[pyclass(frozen, module = "bprop._native")]
#[derive(Debug)]
pub struct Training {
    /// From the name, the settings and the weights, to the optimiser.
    pub start: fn(&str, &[f64], &Tensors) -> Result<Named<Tensor>>,
    /// From the name, the optimiser, the weights and the gradients, to the next weights and optimiser.
    pub step: fn(&str, Tensors, Tensors, &Tensors) -> Result<[Tensors; 2]>,
    /// From the gradients and the largest norm, to the clipped ones and their norm.
    pub clip: fn(&Tensors, f64) -> Result<(Tensors, Tensor)>,
    /// From the peak and the last rate, and the steps, those of the warm-up and the present one, to the rate.
    pub rate: fn([f64; 2], [usize; 3]) -> f64,
    /// Reads a file.
    pub load: fn(&Path) -> Result<Named<Tensor>>,
    /// Writes a file, with its metadata.
    pub save: fn(&Path, &Named<Tensor>, &Named<String>) -> Result<()>,
}

fn named_values(named: Named<Tensor>) -> Named<Value> {
    named.into_iter().map(|(name, tensor)| (name, Value(tensor))).collect()
}

#[pymethods]
impl Training {
    fn start(&self, py: Python<'_>, name: &str, settings: Vec<f64>, weights: Vec<Value>) -> PyResult<Named<Value>> {
        in_rust(py, || (self.start)(name, &settings, &tensors(weights))).map(named_values)
    }

    fn clip(&self, py: Python<'_>, gradients: Vec<Value>, largest: f64) -> PyResult<(Vec<Value>, Value)> {
        let (clipped, norm) = in_rust(py, || (self.clip)(&tensors(gradients), largest))?;
        Ok((values(&clipped), Value(norm)))
    }

    fn rate(&self, rates: [f64; 2], steps: [usize; 3]) -> f64 {
        (self.rate)(rates, steps)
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
        in_rust(py, || (self.load)(&path)).map(named_values)
    }

    fn save(&self, py: Python<'_>, path: PathBuf, named: Named<Value>, metadata: Named<String>) -> PyResult<()> {
        let named = named.into_iter().map(|(name, value)| (name, value.0)).collect();
        in_rust(py, || (self.save)(&path, &named, &metadata))
    }
}
