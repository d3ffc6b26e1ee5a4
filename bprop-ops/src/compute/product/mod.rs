//! Matrix products for any strides, on our own threads.

mod batched;
mod complex;
mod library;
#[cfg(target_arch = "x86_64")]
mod packed;
mod stacks;
#[cfg(test)]
mod tests;
mod widening;
mod workspace;

use bprop_core::Real;
use bprop_core::kernel::parallel;
use ndarray::{ArrayView2, ArrayViewMut2, Axis, Ix2, RawArrayViewMut};

use super::pairwise::sum_matrices;
use super::split::{pairs, ranges, task_count};
pub(crate) use batched::batched_product;
pub(crate) use stacks::Products;
pub(crate) use workspace::claim_library_buffer;

/// What becomes of the values that the destination holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mode<'a, T> {
    /// They are never read, so they may be NaN.
    Overwrite,
    /// The product is added to them.
    Accumulate,
    /// They are never read, and the product is added to this row, or to this one value.
    AddToRow(&'a [T]),
}

impl<T: Real> Mode<'_, T> {
    /// Writes the row to add, if there is one, and returns the mode that is left.
    fn prepare(self, mut c: ArrayViewMut2<T>) -> Self {
        let Self::AddToRow(row) = self else { return self };
        c.assign(&ndarray::aview1(row));
        Self::Accumulate
    }

    /// The mode for term number `index` of a sum that replaces the destination.
    pub(crate) fn for_term(index: usize) -> Self {
        if index == 0 { Self::Overwrite } else { Self::Accumulate }
    }
}

/// Columns of the result that make whole tiles for every kernel.
pub(super) const PANEL: usize = 96;
/// Columns that fill whole vectors and cache lines.
const VECTOR: usize = 16;
/// Each block of rows packs `b` again, which this many rows make up for.
const BLOCK_ROWS: usize = 256;
const MOST_TASKS: usize = 64;
/// The most terms for a kernel that keeps partial sums, in blocks of some hundreds of terms or in the lanes of vectors.
const LONG_RUN: usize = 16 << 10;

/// Computes `a · b` into `c` on this thread. Panics unless the shapes agree.
pub(crate) fn serial_product<T: Real>(c: ArrayViewMut2<T>, a: ArrayView2<T>, b: ArrayView2<T>, mode: Mode<T>) {
    in_tasks(c, a, b, mode, 1);
}

/// Computes `a · b` into `c`, on several threads if that pays. Panics unless the shapes agree.
pub(crate) fn product<T: Real>(c: ArrayViewMut2<T>, a: ArrayView2<T>, b: ArrayView2<T>, mode: Mode<T>) {
    // Reading a matrix takes as long as multiplying it by several vectors.
    let work = (c.len() * a.ncols()).max(4 * (a.len() + b.len() + c.len()));
    in_tasks(c, a, b, mode, task_count(work, MOST_TASKS));
}

/// Computes `a · b` into `c` in at most `tasks` tasks, with our kernel where there is one, and else the library's.
fn in_tasks<T: Real>(mut c: ArrayViewMut2<T>, a: ArrayView2<T>, b: ArrayView2<T>, mode: Mode<T>, tasks: usize) {
    assert_eq!((c.dim(), a.ncols()), ((a.nrows(), b.ncols()), b.nrows()));
    #[cfg(target_arch = "x86_64")]
    if let Some(kernel) = packed::Kernel::choose(a, b) {
        return in_runs(c, a, b, mode, LONG_RUN, |c, a, b, mode| kernel.product(c, a, b, mode, tasks));
    }
    if tasks == 1 {
        return library::multiply(c, a, b, mode);
    }
    let mode = mode.prepare(c.view_mut());
    // The kernels' vectors run along the destination's closer elements: make those its rows.
    let (mut a, mut b) = (a, b);
    if c.strides()[0].unsigned_abs() < c.strides()[1].unsigned_abs() {
        (c, a, b) = (c.reversed_axes(), b.reversed_axes(), a.reversed_axes());
    }

    let (m, n) = c.dim();
    let (down, across) = grid(m, n, tasks);
    let unit = if n >= 4 * PANEL * across { PANEL } else { VECTOR };
    let whole = SharedView(c.raw_view_mut());
    parallel(pairs(ranges(m, down, 4), ranges(n, across, unit)), |(rows, columns)| {
        let block = whole.get().split_at(Axis(0), rows.end).0.split_at(Axis(0), rows.start).1;
        let block = block.split_at(Axis(1), columns.end).0.split_at(Axis(1), columns.start).1;
        // SAFETY: `c` is borrowed for the whole call, and the blocks of a grid do not overlap.
        let block = unsafe { block.deref_into_view_mut() };
        library::multiply(block, a.slice_axis(Axis(0), rows.into()), b.slice_axis(Axis(1), columns.into()), mode);
    });
}

/// Computes `a · b` into `c` with a `kernel` that is accurate for up to `run` terms.
#[inline(always)]
fn in_runs<T: Real>(
    c: ArrayViewMut2<T>,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    mode: Mode<T>,
    run: usize,
    kernel: impl Fn(ArrayViewMut2<T>, ArrayView2<T>, ArrayView2<T>, Mode<T>),
) {
    if a.ncols() <= run {
        return kernel(c, a, b, mode);
    }
    sum_matrices(c, 0..a.ncols(), run, |c, terms| {
        let mode = if terms.start == 0 { mode } else { Mode::Overwrite };
        kernel(c, a.slice_axis(Axis(1), terms.clone().into()), b.slice_axis(Axis(0), terms.into()), mode);
    });
}

/// The number of blocks down and across an `m` by `n` result, at most `tasks` in all.
fn grid(m: usize, n: usize, tasks: usize) -> (usize, usize) {
    // The library packs `b` by panels and reads `a` in place, so cuts between columns cost least.
    let power_below = |count: usize| 1 << count.max(1).ilog2();
    let across = power_below((n / (2 * PANEL)).min(tasks));
    let down = power_below((m / BLOCK_ROWS).min(tasks / across));
    match (down, across) {
        (1, 1) if n >= m.max(2 * VECTOR) => (1, 2),
        (1, 1) => (2, 1),
        blocks => blocks,
    }
}

/// A destination of which each task takes its own block.
struct SharedView<T>(RawArrayViewMut<T, Ix2>);

// SAFETY: a raw view gives no access without further unsafe code.
unsafe impl<T: Send> Sync for SharedView<T> {}

impl<T> SharedView<T> {
    fn get(&self) -> RawArrayViewMut<T, Ix2> {
        self.0
    }
}
