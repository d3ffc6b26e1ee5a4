//! A product of complex matrices as one real product, with the two parts of each number left side by side.
//!
//! A row of `a` is then `2k` real terms. They meet each row of `b`, and after it `i` times that row.

use std::ops::Range;

use bprop_core::Real;
use bprop_core::kernel::{Scratch, parallel, vectorize};
use bprop_core::num_complex::Complex;

use super::stacks::{COLUMNS, DEPTH, Products, part, pitch};
use super::{LONG_RUN, Mode, product, serial_product};
use crate::compute::pairwise::sum_matrices;
use crate::compute::scratch::{stale, with_scratch};
use crate::compute::turning::{BAND, exchange};
use crate::compute::views::{Disjoint, fetch_ahead, matrix};

/// Up to this many complex multiply-adds, a plain loop is done before a kernel has started.
const FEW: usize = 128;
/// The rows that are fetched before their turn.
const AHEAD: usize = 4;

impl Products {
    /// Writes them to `c`, which is not empty.
    pub(crate) fn run_complex<T: Real>(&self, c: &mut [Complex<T>], [a, b]: [&[Complex<T>]; 2]) {
        let [m, k, n] = self.sides;
        // SAFETY: a complex number is two parts, and as aligned as one.
        let (c, [a, b]) = unsafe { (c.align_to_mut::<T>().1, [a.align_to::<T>().1, b.align_to::<T>().1]) };
        if k == 0 {
            return c.fill(T::ZERO);
        } else if m * k * n <= FEW {
            let [c_len, a_len, b_len] = [m * n, m * k, k * n];
            let (c, [a, b]) = (Disjoint::new(c.as_chunks_mut().0), [a, b].map(|parts| parts.as_chunks().0));
            return self.in_blocks(n, &|at, _| {
                let [of_a, of_b] = self.pairs[at];
                // SAFETY: so small a result is one block.
                self.plainly(unsafe { c.slice(at * c_len, c_len) }, &a[of_a * a_len..], &b[of_b * b_len..]);
            });
        }
        // Rows that are a power of two apart would compete for places in the cache.
        let step = 2 * if self.transposed[0] && k.is_multiple_of(64) { k + 8 } else { k };
        let turned = self.transposed[0].then(|| turned(a, [k, m], step));
        let (a, c) = (turned.as_deref().unwrap_or(a), Disjoint::new(c));
        self.in_blocks(COLUMNS / 2, &|at, [rows, columns]| {
            let ([of_a, of_b], shape) = (self.pairs[at], (rows.len(), 2 * columns.len()));
            let is_whole = self.pairs.len() == 1 && shape == (m, 2 * n);
            let (a, b) = (&a[(of_a * m + rows.start) * step..], &b[2 * of_b * k * n..][..2 * k * n]);
            // SAFETY: each block is one task's.
            let c = unsafe { c.matrix(2 * ((at * m + rows.start) * n + columns.start), shape, 2 * n) };
            with_scratch(DEPTH.min(2 * k) * pitch(shape.1), |buffer| {
                sum_matrices(c, 0..k, LONG_RUN / 2, |mut c, all| {
                    let runs = all.len().div_ceil(DEPTH / 2);
                    for run in 0..runs {
                        let terms = part(all.len(), runs, run);
                        let (first, count) = (all.start + terms.start, terms.len());
                        self.expand(b, [first..first + count, columns.clone()], buffer);
                        let a = matrix(&a[2 * first..], (shape.0, 2 * count), step);
                        let b = matrix(buffer, (2 * count, shape.1), pitch(shape.1));
                        (if is_whole { product } else { serial_product })(c.view_mut(), a, b, Mode::for_term(run));
                    }
                });
            });
        });
    }

    fn plainly<T: Real>(&self, c: &mut [[T; 2]], a: &[[T; 2]], b: &[[T; 2]]) {
        let [m, k, n] = self.sides;
        let (row_of_a, term_of_a) = if self.transposed[0] { (1, m) } else { (k, 1) };
        let (term_of_b, column_of_b) = if self.transposed[1] { (1, k) } else { (n, 1) };
        for (i, row) in c.chunks_exact_mut(n).enumerate() {
            for (j, sum) in row.iter_mut().enumerate() {
                *sum = (0..k).fold([T::ZERO; 2], |[real, imag], term| {
                    let ([p, q], [r, s]) = (a[i * row_of_a + term * term_of_a], b[term * term_of_b + j * column_of_b]);
                    [real + (p * r - q * s), imag + (p * s + q * r)]
                });
            }
        }
    }

    /// Writes two real rows for each of some terms of the matrix `b`.
    #[inline(never)]
    fn expand<T: Real>(&self, b: &[T], [terms, columns]: [Range<usize>; 2], buffer: &mut [T]) {
        let ([_, k, n], width, step) = (self.sides, 2 * columns.len(), pitch(2 * columns.len()));
        let buffer = &mut buffer[..2 * terms.len() * step];
        for (left, lines) in terms.clone().step_by(BAND).zip(buffer.chunks_mut(2 * BAND * step)) {
            if self.transposed[1] {
                let ends = [b[2 * (columns.start * k + left)..].as_ptr().cast_mut(), lines.as_mut_ptr()];
                let sides = [columns.len(), lines.len() / (2 * step)];
                // SAFETY: these columns and terms are in `b`, which is only read, and each term has its two rows.
                unsafe { exchange(ends.map(|end| end.cast::<[T; 2]>()), [k, step], sides, true) };
            }
            for (term, both) in (left..).zip(lines.chunks_exact_mut(2 * step)) {
                let (own, rotated) = both.split_at_mut(step);
                if !self.transposed[1] {
                    let row = |term: usize| b.get(2 * (term * n + columns.start)..)?.get(..width);
                    fetch_ahead(row(term + AHEAD).unwrap_or_default());
                    own[..width].copy_from_slice(row(term).unwrap_or_default());
                }
                times_i(own[..width].as_chunks().0, rotated.as_chunks_mut().0);
            }
        }
    }
}

#[inline(always)]
fn times_i<T: Real>(from: &[[T; 2]], to: &mut [[T; 2]]) {
    vectorize(
        #[inline(always)]
        || to.iter_mut().zip(from).for_each(|(to, &[real, imag])| *to = [-imag, real]),
    );
}

/// The transposes of a stack of complex matrices, in rows of `step` parts.
fn turned<T: Real>(all: &[T], [rows, columns]: [usize; 2], step: usize) -> Scratch<T> {
    /// The parts that repay a task for another thread.
    const PIECE: usize = 1 << 15;
    let mut turned = stale::<T>(all.len() / (2 * rows) * step);
    let lines = PIECE.div_ceil(step).next_multiple_of(BAND);
    parallel(turned.chunks_mut(lines * step).enumerate(), |(piece, mut rest)| {
        let mut line = piece * lines;
        while !rest.is_empty() {
            let (first, width) = (line % columns, BAND.min(columns - line % columns).min(rest.len() / step));
            let ends = [all[2 * ((line - first) * rows + first)..].as_ptr().cast_mut(), rest.as_mut_ptr()];
            // SAFETY: these columns are in one matrix, which is only read, and `rest` has a row for each.
            unsafe { exchange(ends.map(|end| end.cast::<[T; 2]>()), [columns, step / 2], [rows, width], true) };
            (line, rest) = (line + width, &mut rest[width * step..]);
        }
    });
    turned
}
