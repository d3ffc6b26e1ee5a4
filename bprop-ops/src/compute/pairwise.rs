//! Long sums, whose rounding errors would pile up in one running total.

use std::ops::Range;

use bprop_core::Real;
use ndarray::{ArrayViewMut2, Axis, ShapeBuilder, aview_mut1};

use super::scratch::with_scratch;

/// Sums `terms` by halves. `write` puts the sum of at most `run` of them into a matrix, which for the first terms is
/// `total` itself.
#[inline(always)]
pub(crate) fn sum_matrices<T: Real>(
    total: ArrayViewMut2<T>,
    terms: Range<usize>,
    run: usize,
    mut write: impl FnMut(ArrayViewMut2<T>, Range<usize>),
) {
    if terms.len() <= run { write(total, terms) } else { halve(total, terms, run, &mut write) }
}

/// [`sum_matrices`] for slices.
#[inline(always)]
pub(crate) fn sum_slices<T: Real>(
    total: &mut [T],
    terms: Range<usize>,
    run: usize,
    mut write: impl FnMut(&mut [T], Range<usize>),
) {
    if terms.len() <= run { write(total, terms) } else { halve_slice(total, terms, run, &mut write) }
}

type WriteSlice<'a, T> = dyn FnMut(&mut [T], Range<usize>) + 'a;

#[inline(never)]
fn halve_slice<T: Real>(total: &mut [T], terms: Range<usize>, run: usize, write: &mut WriteSlice<T>) {
    let row = aview_mut1(total).insert_axis(Axis(0));
    halve(row, terms, run, &mut |row, terms| write(row.into_slice().expect("a row is contiguous"), terms));
}

fn halve<T: Real>(
    mut total: ArrayViewMut2<T>,
    terms: Range<usize>,
    run: usize,
    write: &mut dyn FnMut(ArrayViewMut2<T>, Range<usize>),
) {
    if terms.len() <= run {
        return write(total, terms);
    }
    let middle = terms.start + terms.len().div_ceil(run) / 2 * run;
    halve(total.view_mut(), terms.start..middle, run, write);
    with_scratch(total.len(), |rest| {
        let shape = total.dim().set_f(total.nrows() > 1 && total.strides()[0] == 1);
        let mut rest = ArrayViewMut2::from_shape(shape, rest).expect("the buffer has the size of the total");
        halve(rest.view_mut(), middle..terms.end, run, write);
        total.zip_mut_with(&rest, |total, &rest| *total += rest);
    });
}
