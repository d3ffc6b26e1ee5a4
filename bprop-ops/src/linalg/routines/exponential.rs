//! The matrix exponential, by scaling, a Taylor polynomial and squaring.

use ndarray::Array2;

use super::Matrix;
use crate::compute::product::{Mode, product};

/// Terms of the polynomial. At a norm of 1, the first one left out is below the rounding error.
const TERMS: usize = 20;
/// The polynomial is evaluated as one in this power, which takes the fewest products.
const STRIDE: usize = 4;

/// Every entry of the result is NaN if the norm of `x` is not finite.
pub(in crate::linalg) fn exponential(x: &Matrix) -> Matrix {
    let side = x.nrows();
    let column_sum = |j| x.col_as_slice(j).iter().map(|value| value.abs()).sum::<f64>();
    let norm = (0..side).map(column_sum).fold(0.0, bprop::Real::maximum);
    if !norm.is_finite() {
        return Matrix::full(side, side, f64::NAN);
    }
    let squarings = norm.log2().ceil().max(0.0);
    let factor = (-squarings).exp2();
    // Columns become rows and back again, since the exponential commutes with transposing.
    let root = taylor(Array2::from_shape_fn((side, side), |(j, i)| x[(i, j)] * factor));
    let result = (0..squarings as usize).fold(root, |power, _| times(&power, &power));
    Matrix::from_fn(side, side, |i, j| result[(j, i)])
}

fn taylor(x: Array2<f64>) -> Array2<f64> {
    let mut powers = vec![Array2::eye(x.nrows()), x];
    while powers.len() <= STRIDE {
        powers.push(times(&powers[powers.len() - 1], &powers[1]));
    }
    let mut sum = Array2::zeros(powers[0].dim());
    for term in (0..TERMS).rev() {
        let factorial: f64 = (1..=term).map(|k| k as f64).product();
        sum.scaled_add(factorial.recip(), &powers[term % STRIDE]);
        if term > 0 && term.is_multiple_of(STRIDE) {
            sum = times(&sum, &powers[STRIDE]);
        }
    }
    sum
}

fn times(a: &Array2<f64>, b: &Array2<f64>) -> Array2<f64> {
    let mut result = Array2::zeros(a.dim());
    product(result.view_mut(), a.view(), b.view(), Mode::Overwrite);
    result
}
