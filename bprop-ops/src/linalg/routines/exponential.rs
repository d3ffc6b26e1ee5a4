//! The matrix exponential, by scaling, a Taylor polynomial and squaring.

use ndarray::Array2;

use super::Matrix;
use super::memory::{full, matrix};
use crate::compute::product::{Mode, product};
use crate::compute::scratch::{OrFail, collected, filled};

/// Terms of the polynomial. At a norm of 1, the first one left out is below the rounding error.
const TERMS: usize = 20;
/// The polynomial is evaluated as one in this power, which takes the fewest products.
const STRIDE: usize = 4;

/// Every entry of the result is NaN if one of `x` is not finite.
pub(in crate::linalg) fn exponential(x: &Matrix) -> Matrix {
    let side = x.nrows();
    if !x.is_all_finite() {
        return full(side, side, f64::NAN);
    }
    let column_mean = |j| x.col_as_slice(j).iter().map(|value| value.abs() / side as f64).sum::<f64>();
    let mean = (0..side).map(column_mean).fold(0.0, f64::max).min(f64::MAX);
    let squarings = (mean.log2() + (side as f64).log2()).ceil().max(0.0);
    let (factor, mut scaled) = ((-squarings).exp2(), zeros(side));
    // Columns become rows and back again, since the exponential commutes with transposing.
    scaled.indexed_iter_mut().for_each(|((j, i), entry)| *entry = x[(i, j)] * factor);
    let mut rest = taylor_without_identity(scaled);
    let mut diagonal = collected(rest.diag().iter().map(|&excess| Diagonal { value: 1.0 + excess, excess })).or_fail();
    rest.diag_mut().fill(0.0);
    (0..squarings as usize).for_each(|_| square(&mut diagonal, &mut rest));
    matrix(side, side, |i, j| if i == j { diagonal[i].value } else { rest[(j, i)] })
}

/// An entry of the diagonal, and that less 1. Scaling by a large norm leaves it so near 1 that only the excess has its
/// digits, while only the value has them if it decays.
struct Diagonal {
    value: f64,
    excess: f64,
}

/// Squares the sum of a diagonal and the rest of a matrix.
fn square(diagonal: &mut [Diagonal], rest: &mut Array2<f64>) {
    let mut next = times(rest, rest);
    for ((mut next, rest), own) in next.rows_mut().into_iter().zip(rest.rows()).zip(&*diagonal) {
        for ((next, &entry), other) in next.iter_mut().zip(rest).zip(&*diagonal) {
            *next += if entry == 0.0 { 0.0 } else { entry * (own.value + other.value) };
        }
    }
    for (Diagonal { value, excess }, more) in diagonal.iter_mut().zip(next.diag_mut()) {
        let (square, square_excess) = (*value * *value + *more, *excess * (2.0 + *excess) + *more);
        (*value, *excess) =
            if square_excess.abs() < 0.5 { (1.0 + square_excess, square_excess) } else { (square, square - 1.0) };
        *more = 0.0;
    }
    *rest = next;
}

fn taylor_without_identity(x: Array2<f64>) -> Array2<f64> {
    let mut sum = zeros(x.nrows());
    let mut powers = vec![zeros(x.nrows()), x];
    powers[0].diag_mut().fill(1.0);
    while powers.len() <= STRIDE {
        powers.push(times(&powers[powers.len() - 1], &powers[1]));
    }
    for term in (1..TERMS).rev() {
        let factorial: f64 = (1..=term).map(|k| k as f64).product();
        sum.scaled_add(factorial.recip(), &powers[term % STRIDE]);
        if term.is_multiple_of(STRIDE) {
            sum = times(&sum, &powers[STRIDE]);
        }
    }
    sum
}

fn zeros(side: usize) -> Array2<f64> {
    Array2::from_shape_vec((side, side), filled(0.0, side * side).or_fail()).expect("the length fits")
}

fn times(a: &Array2<f64>, b: &Array2<f64>) -> Array2<f64> {
    let mut result = zeros(a.nrows());
    product(result.view_mut(), a.view(), b.view(), Mode::Overwrite);
    result
}
