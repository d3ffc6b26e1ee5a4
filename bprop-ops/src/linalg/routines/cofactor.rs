//! Derivatives of the determinant of every order, for singular matrices too.

use super::lu::Lu;
use super::memory::{copy, full, times};
use super::orthogonal::svd;
use super::range::Wide;
use super::unitary::{self, ComplexMatrix};
use super::{Matrix, scale};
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
    let turned = |direction: &Matrix| times(times(u.transpose(), direction.as_ref()).as_ref(), v.as_ref());
    let (directions, mut sum) = (directions.iter().map(turned).collect::<Vec<_>>(), full(side, side, 0.0));
    let sign = Lu::new(times(u.as_ref(), v.transpose())).determinant().signum();
    expand(&diagonal, directions.len(), &mut |weight, entries| {
        let term =
            directions.iter().zip(entries).fold(weight * sign, |term, (direction, &entry)| term * direction[entry]);
        sum[entries[directions.len()]] += term.value();
    });
    Ok(times(times(u.as_ref(), sum.as_ref()).as_ref(), v.transpose()))
}

/// [`cofactors`] of a complex matrix, without conjugates. Each matrix is two parts, and `x` comes first.
pub(in crate::linalg) fn complex_cofactors(parts: &[Matrix]) -> Result<[Matrix; 2]> {
    let side = parts[0].nrows();
    if !parts[..2].iter().all(|part| part.is_all_finite()) {
        return Ok([(); 2].map(|()| full(side, side, f64::NAN)));
    }
    let (diagonal, [u, v]) = unitary::svd(ComplexMatrix::of(&parts[0], &parts[1]), false)?;
    let turned = |parts: &[Matrix]| u.adjoint().times(&ComplexMatrix::of(&parts[0], &parts[1])).times(&v);
    let directions: Vec<_> = parts[2..].chunks_exact(2).map(turned).collect();
    let (mut sum, phase) = (ComplexMatrix::new(side, side, &|_, _| 0.0.into()), u.times(&v.adjoint()).determinant());
    expand(&diagonal, directions.len(), &mut |weight, entries| {
        let term = directions.iter().zip(entries).fold(phase, |term, (direction, &entry)| term * direction[entry]);
        sum[entries[directions.len()]] += term.conj() * weight.value();
    });
    let [real, mut imag] = u.times(&sum).times(&v.adjoint()).parts();
    scale(&mut imag, -1.0);
    Ok([real, imag])
}

/// How many terms [`cofactors`] adds up for a matrix of this side.
pub(in crate::linalg) fn term_count(side: usize, directions: usize) -> f64 {
    (0..=directions).map(|taken| (side.saturating_sub(taken) * (taken + 1)) as f64).product()
}

/// Takes the weight of a term, and the entry of each direction that is a factor of it. The last entry is the result's.
type Term<'a> = &'a mut dyn FnMut(Wide, &[(usize, usize)]);

fn expand(diagonal: &Matrix, directions: usize, term: Term) {
    Expansion { diagonal: diagonal.col_as_slice(0), directions, chosen: Vec::new(), entries: Vec::new(), term }
        .choose(0, Wide::ONE);
}

/// The derivative of order `k` at a diagonal matrix has a term for each set of `k` positions: the product of the
/// diagonal outside the set, times the mixed determinant of the directions inside it.
struct Expansion<'a> {
    diagonal: &'a [f64],
    directions: usize,
    chosen: Vec<usize>,
    entries: Vec<(usize, usize)>,
    term: Term<'a>,
}

impl Expansion<'_> {
    /// Completes the set with positions from `first` on. `weight` is the product of the diagonal left out so far.
    fn choose(&mut self, first: usize, mut weight: Wide) {
        let missing = self.directions + 1 - self.chosen.len();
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
                self.entries.push((self.chosen[row], self.chosen[column]));
                let signed = if (down + across).is_multiple_of(2) { weight } else { weight * -1.0 };
                match self.entries.len() < size {
                    true => self.expand(rows | 1 << row, columns | 1 << column, signed),
                    false => (self.term)(signed, &self.entries),
                }
                self.entries.pop();
            }
        }
    }
}
