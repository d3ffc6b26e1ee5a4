//! Tensors as lists of numbers, and when two such lists agree. A complex element is two numbers.

use crate::util::CollectCold;
use crate::value::{Array, Layout};
use crate::{DType, DTypeExt, Operand, Result, Shape, Tensor};

pub(super) fn tensor_of(dtype: DType, shape: &Shape, values: &[f64]) -> Tensor {
    Tensor::or_failed(Array::from_numbers(dtype, shape, values).map(Tensor::from_concrete))
}

/// A tensor, or a parameter, like `model` with other values.
pub(super) fn like(model: &Tensor, values: &[f64]) -> Result<Tensor> {
    let meta = model.meta()?;
    let tensor = tensor_of(meta.dtype, &meta.shape, values);
    Ok(if meta.layout == Layout::Parameter { tensor.to_parameter() } else { tensor })
}

pub(super) fn values_of(tensor: &Tensor) -> Result<Vec<f64>> {
    let array = tensor.concrete()?;
    match array.as_slice::<f64>() {
        Some(values) => Ok(values.to_vec()),
        None if array.meta().layout == Layout::Parameter => array.load()?.to_numbers(),
        None => array.to_numbers(),
    }
}

pub(super) fn all_values(tensors: &[Tensor]) -> Result<Vec<Vec<f64>>> {
    tensors.iter().map(values_of).collect_cold()
}

/// The largest finite size.
pub(super) fn largest(values: &[f64]) -> f64 {
    let mut largest = 0.0;
    for value in values {
        let size = value.abs();
        if size > largest && size < f64::INFINITY {
            largest = size;
        }
    }
    largest
}

/// The size of a tensor's elements, which is 1 if they are all zero.
pub(super) fn scale(values: &[f64]) -> f64 {
    Some(largest(values)).filter(|&size| size > 0.0).unwrap_or(1.0)
}

/// The size of an element for the purpose of moving it: its own, or that of its `whole` tensor if it has none.
pub(super) fn unit(value: f64, whole: f64) -> f64 {
    if value.is_normal() { value.abs() } else { whole }
}

/// The sum of the products, and that of the sizes of the finite ones.
pub(super) fn dot(a: &[f64], b: &[f64]) -> (f64, f64) {
    let (mut sum, mut size) = (0.0, 0.0);
    for (a, b) in a.iter().zip(b) {
        let term = if *b == 0.0 { 0.0 } else { a * b };
        sum += term;
        size += if term.is_finite() { term.abs() } else { 0.0 };
    }
    (sum, size)
}

pub(super) fn is_single(dtype: DType) -> bool {
    dtype.part() == DType::F32
}

/// How exact the numbers of a point are.
#[derive(Clone, Copy)]
pub(super) struct Precision {
    /// The rounding error of one operation.
    pub(super) epsilon: f64,
    /// The relative difference that is no mistake.
    pub(super) tolerance: f64,
    /// The least normal number. What underflows has lost its digits.
    least: f64,
}

impl Precision {
    pub(super) fn of(is_single: bool) -> Self {
        match is_single {
            true => Self { epsilon: f32::EPSILON.into(), tolerance: 1e-3, least: f32::MIN_POSITIVE.into() },
            false => Self { epsilon: f64::EPSILON, tolerance: 1e-6, least: f64::MIN_POSITIVE },
        }
    }

    /// What rounding may leave of terms of this size that cancel.
    pub(super) fn noise(self, size: f64) -> f64 {
        64.0 * self.epsilon * size + self.least
    }

    /// The first element at which two ways to the same numbers differ by more than `noise` and the tolerance. Where the
    /// `expected` one is not finite, nothing is.
    pub(super) fn difference(self, found: &[f64], expected: &[f64], noise: f64) -> Option<usize> {
        if found == expected {
            return None;
        }
        let least = 0.01 * largest(expected);
        let is_close = |(found, expected): (&f64, &f64)| {
            !expected.is_finite() || (found - expected).abs() <= self.tolerance * expected.abs().max(least) + noise
        };
        found.iter().zip(expected).position(|pair| !is_close(pair))
    }
}
