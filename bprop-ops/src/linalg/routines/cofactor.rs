//! Derivatives of the determinant of every order, for singular matrices too.

use super::Matrix;
use super::lu::Lu;
use super::memory::{copy, full, times};
use super::orthogonal::svd;
use super::range::Wide;
use crate::prelude::*;

/// The gradient of the determinant at `x`, differentiated along each of the directions.
pub(in crate::linalg) fn cofactors(x: &Matrix, directions: &[Matrix]) -> Result<Matrix> {
    let side = x.nrows();
    if !x.is_all_finite() {
        return Ok(full(side, side, f64::NAN));
    } else if directions.is_empty()
        && let Some(cofactors) = Lu::new(copy(x)).cofactors()
    {
        return Ok(cofactors);
    }
    // The determinant changes only by a sign in the bases that make `x` diagonal.
    let [diagonal, u, v] = svd(copy(x), false)?;
    let mut expansion = Expansion {
        diagonal: diagonal.col_as_slice(0),
        directions: directions
            .iter()
            .map(|direction| times(times(u.transpose(), direction.as_ref()).as_ref(), v.as_ref()))
            .collect(),
        chosen: Vec::new(),
        sum: full(side, side, 0.0),
    };
    expansion.choose(0, Wide::ONE * Lu::new(times(u.as_ref(), v.transpose())).determinant().signum());
    Ok(times(times(u.as_ref(), expansion.sum.as_ref()).as_ref(), v.transpose()))
}

/// How many terms [`cofactors`] adds up for a matrix of this side.
pub(in crate::linalg) fn term_count(side: usize, directions: usize) -> f64 {
    (0..=directions).map(|taken| (side.saturating_sub(taken) * (taken + 1)) as f64).product()
}

/// The derivative of order `k` at a diagonal matrix has a term for each set of `k` positions: the product of the
/// diagonal outside the set, times the mixed determinant of the directions inside it.
struct Expansion<'a> {
    diagonal: &'a [f64],
    directions: Vec<Matrix>,
    chosen: Vec<usize>,
    sum: Matrix,
}

impl Expansion<'_> {
    /// Completes the set with positions from `first` on. `weight` is the product of the diagonal left out so far.
    fn choose(&mut self, first: usize, mut weight: Wide) {
        let missing = self.directions.len() + 1 - self.chosen.len();
        if missing == 0 {
            return self.expand(0, 0, self.diagonal[first..].iter().fold(weight, |weight, &entry| weight * entry));
        }
        for position in first..(self.diagonal.len() + 1).saturating_sub(missing) {
            self.chosen.push(position);
            self.choose(position + 1, weight);
            self.chosen.pop();
            weight = weight * self.diagonal[position];
        }
    }

    /// Gives the next direction each row and column that the masks leave free. The last pair is the result's.
    fn expand(&mut self, rows: u32, columns: u32, weight: Wide) {
        let size = self.chosen.len();
        let free = |taken: u32| (0..size).filter(move |at| taken >> at & 1 == 0).enumerate();
        for (down, row) in free(rows) {
            for (across, column) in free(columns) {
                let entry = (self.chosen[row], self.chosen[column]);
                let signed = if (down + across).is_multiple_of(2) { weight } else { weight * -1.0 };
                match self.directions.get(rows.count_ones() as usize).map(|direction| direction[entry]) {
                    Some(factor) => self.expand(rows | 1 << row, columns | 1 << column, signed * factor),
                    None => self.sum[entry] += signed.value(),
                }
            }
        }
    }
}
