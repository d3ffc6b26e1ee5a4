//! Decompositions of complex matrices. Reflections make one a real band matrix, which the real routines then take.
//!
//! A complex matrix comes and goes as its two parts. The library's complex routines would add a minute to the build.

use std::ops::{Index, IndexMut};

use bprop::num_complex::Complex64;

use super::memory::matrix;
use super::orthogonal::{self, TIE, require_finite, unit_of};
use super::range::Wide;
use super::{Matrix, scale};
use crate::compute::scratch::{OrFail, collected, filled};
use crate::prelude::*;

const ZERO: Complex64 = Complex64::ZERO;
const ONE: Complex64 = Complex64::ONE;

/// A matrix, column by column.
pub(in crate::linalg) struct ComplexMatrix {
    rows: usize,
    columns: usize,
    entries: Vec<Complex64>,
}

impl Index<(usize, usize)> for ComplexMatrix {
    type Output = Complex64;

    fn index(&self, (row, column): (usize, usize)) -> &Complex64 {
        &self.entries[column * self.rows + row]
    }
}

impl IndexMut<(usize, usize)> for ComplexMatrix {
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut Complex64 {
        &mut self.entries[column * self.rows + row]
    }
}

impl ComplexMatrix {
    pub(super) fn new(rows: usize, columns: usize, entry: &dyn Fn(usize, usize) -> Complex64) -> Self {
        let entries = collected((0..rows * columns).map(|at| entry(at % rows, at / rows))).or_fail();
        Self { rows, columns, entries }
    }

    pub(in crate::linalg) fn of(real: &Matrix, imag: &Matrix) -> Self {
        Self::new(real.nrows(), real.ncols(), &|i, j| Complex64::new(real[(i, j)], imag[(i, j)]))
    }

    pub(in crate::linalg) fn parts(&self) -> [Matrix; 2] {
        let part = |of: fn(Complex64) -> f64| matrix(self.rows, self.columns, |i, j| of(self[(i, j)]));
        [part(|z| z.re), part(|z| z.im)]
    }

    pub(super) fn adjoint(&self) -> Self {
        Self::new(self.columns, self.rows, &|i, j| self[(j, i)].conj())
    }

    pub(super) fn times(&self, other: &Self) -> Self {
        let mut product = Self::new(self.rows, other.columns, &|_, _| ZERO);
        for j in 0..other.columns {
            (0..self.columns).for_each(|k| add_multiple(product.column_mut(j), other[(k, j)], self.column(k)));
        }
        product
    }

    pub(super) fn column(&self, j: usize) -> &[Complex64] {
        &self.entries[j * self.rows..][..self.rows]
    }

    pub(super) fn column_mut(&mut self, j: usize) -> &mut [Complex64] {
        &mut self.entries[j * self.rows..][..self.rows]
    }

    /// Divides by a power of two near the largest entry, so that no square overflows, and returns that power.
    pub(super) fn normalize(&mut self) -> Result<f64> {
        let parts = self.parts();
        parts.iter().try_for_each(require_finite)?;
        let unit = unit_of(parts[0].norm_max().max(parts[1].norm_max()));
        self.entries.iter_mut().for_each(|entry| *entry /= unit);
        Ok(unit)
    }

    /// Makes the first entry of largest magnitude in a column real and positive, and returns the factor that did.
    pub(super) fn fix_phase(&mut self, j: usize) -> Complex64 {
        let column = self.column_mut(j);
        let largest = column.iter().fold(0.0, |largest, entry| entry.norm().max(largest));
        let Some(at) = column.iter().position(|entry| entry.norm() >= largest * TIE) else { return ONE };
        let factor = phase(column[at]).conj();
        column.iter_mut().for_each(|entry| *entry *= factor);
        column[at].im = 0.0;
        factor
    }

    /// The determinant, by elimination with row pivoting.
    pub(in crate::linalg) fn determinant(mut self) -> Complex64 {
        let (mut size, mut turn) = (Wide::ONE, ONE);
        for k in 0..self.rows {
            let larger = |a: &usize, b: &usize| self[(*a, k)].l1_norm().total_cmp(&self[(*b, k)].l1_norm());
            let row = (k..self.rows).max_by(larger).unwrap_or(k);
            let pivot = self[(row, k)];
            if pivot == ZERO {
                return ZERO;
            }
            (k..self.columns).for_each(|j| self.column_mut(j).swap(k, row));
            (size, turn) = (size * pivot.norm(), turn * phase(if row == k { pivot } else { -pivot }));
            let ratio = |&entry: &Complex64| if entry == pivot { ONE } else { entry.fdiv(pivot) };
            let ratios = collected(self.column(k)[k + 1..].iter().map(ratio)).or_fail();
            for j in k + 1..self.columns {
                let factor = -self[(k, j)];
                add_multiple(&mut self.column_mut(j)[k + 1..], factor, &ratios);
            }
        }
        Complex64::new((size * turn.re).value(), (size * turn.im).value())
    }
}

fn phase(z: Complex64) -> Complex64 {
    if z == ZERO { ONE } else { z / z.norm() }
}

#[inline(never)]
fn add_multiple(sum: &mut [Complex64], factor: Complex64, terms: &[Complex64]) {
    sum.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

/// `I - 2 w wᴴ` on the coordinates from `first` on, for a `w` of length 1 or 0.
struct Reflection {
    first: usize,
    w: Vec<Complex64>,
}

impl Reflection {
    /// The one that leaves only the first entry of `x`.
    fn clearing(first: usize, x: &mut dyn Iterator<Item = Complex64>) -> Self {
        let mut w = collected(x).or_fail();
        let length = |w: &[Complex64]| w.iter().fold(0.0, |length: f64, entry| length.hypot(entry.norm()));
        let lead = phase(w[0]) * length(&w);
        w[0] += lead;
        let length = length(&w);
        w.iter_mut().filter(|_| length > 0.0).for_each(|entry| *entry /= length);
        Self { first, w }
    }

    /// Multiplies the columns from `from` on.
    fn on_the_left(&self, x: &mut ComplexMatrix, from: usize) {
        for j in from..x.columns {
            let column = &mut x.column_mut(j)[self.first..];
            let along: Complex64 = self.w.iter().zip(&*column).map(|(w, entry)| w.conj() * entry).sum();
            add_multiple(column, along * -2.0, &self.w);
        }
    }

    /// Multiplies the rows from `from` on.
    fn on_the_right(&self, x: &mut ComplexMatrix, from: usize) {
        let mut along = filled(ZERO, x.rows - from).or_fail();
        (self.first..).zip(&self.w).for_each(|(j, &w)| add_multiple(&mut along, w, &x.column(j)[from..]));
        (self.first..)
            .zip(&self.w)
            .for_each(|(j, w)| add_multiple(&mut x.column_mut(j)[from..], w.conj() * -2.0, &along));
    }
}

/// The vectors of a real band matrix, as those of the matrix that these reflections and phases made it of.
fn restored(vectors: &Matrix, phases: &[Complex64], reflections: &[Reflection]) -> ComplexMatrix {
    let mut all = ComplexMatrix::new(vectors.nrows(), vectors.ncols(), &|i, j| phases[i] * vectors[(i, j)]);
    reflections.iter().rev().for_each(|reflection| reflection.on_the_left(&mut all, 0));
    all
}

/// The eigenvalues of the Hermitian matrix that the lower triangle defines, and its eigenvectors if they are wanted.
pub(in crate::linalg) fn eigen(x: &ComplexMatrix, with_vectors: bool) -> Result<(Matrix, Option<ComplexMatrix>)> {
    let side = x.rows;
    let mut x = ComplexMatrix::new(side, side, &|i, j| match (i == j, i > j) {
        (true, _) => x[(i, i)].re.into(),
        (_, true) => x[(i, j)],
        (_, false) => x[(j, i)].conj(),
    });
    let (unit, mut reflections, mut phases) = (x.normalize()?, Vec::new(), filled(ONE, side)?);
    for k in 1..side {
        let reflection = Reflection::clearing(k, &mut x.column(k - 1)[k..].iter().copied());
        reflection.on_the_left(&mut x, k - 1);
        reflection.on_the_right(&mut x, k);
        reflections.push(reflection);
        phases[k] = phase(phases[k - 1] * x[(k, k - 1)]);
    }
    let band = matrix(side, side, |i, j| {
        if i == j {
            x[(i, i)].re
        } else if i == j + 1 {
            x[(i, j)].norm()
        } else {
            0.0
        }
    });
    let mut found = orthogonal::eigen(&band, true, with_vectors)?;
    let mut vectors = found.get(1).map(|vectors| restored(vectors, &phases, &reflections));
    vectors.iter_mut().for_each(|vectors| (0..side).for_each(|j| _ = vectors.fix_phase(j)));
    scale(&mut found[0], unit);
    Ok((found.swap_remove(0), vectors))
}

/// `s`, `u` and `v`, with `x = u · diag(s) · vᴴ`.
pub(in crate::linalg) fn svd(x: ComplexMatrix, full: bool) -> Result<(Matrix, [ComplexMatrix; 2])> {
    let is_wide = x.rows < x.columns;
    let mut x = if is_wide { x.adjoint() } else { x };
    let (unit, m, n) = (x.normalize()?, x.rows, x.columns);
    let (mut reflections, mut phases) = ([Vec::new(), Vec::new()], [filled(ONE, m)?, filled(ONE, n)?]);
    for k in 0..n {
        let left = Reflection::clearing(k, &mut x.column(k)[k..].iter().copied());
        left.on_the_left(&mut x, k);
        reflections[0].push(left);
        phases[0][k] = phase(x[(k, k)] * phases[1][k]);
        if k + 1 < n {
            let right = Reflection::clearing(k + 1, &mut (k + 1..n).map(|j| x[(k, j)].conj()));
            right.on_the_right(&mut x, k);
            reflections[1].push(right);
            phases[1][k + 1] = phase(phases[0][k] * x[(k, k + 1)].conj());
        }
    }
    let band = matrix(m, n, |i, j| if i == j || i + 1 == j { x[(i, j)].norm() } else { 0.0 });
    let [mut s, u, v] = orthogonal::svd(band, full)?;
    scale(&mut s, unit);
    let (u, v) = (restored(&u, &phases[0], &reflections[0]), restored(&v, &phases[1], &reflections[1]));
    let (mut u, mut v) = if is_wide { (v, u) } else { (u, v) };
    for j in 0..v.columns {
        let factor = v.fix_phase(j);
        if j < n {
            u.column_mut(j).iter_mut().for_each(|entry| *entry *= factor);
        }
    }
    (n..u.columns).for_each(|j| _ = u.fix_phase(j));
    Ok((s, [u, v]))
}
