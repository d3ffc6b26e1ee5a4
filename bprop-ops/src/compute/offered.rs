//! The loops of the built-in kernels that any kernel may use.

use std::ops::Range;

use bprop_core::kernel::parallel;
use bprop_core::{DType, Real, Result, ensure};
use ndarray::{ArrayView2, ArrayViewMut2};

use super::product::{Mode, product};
use super::scratch::{self, scratch};

/// The most pieces of a sum, and the most elements of all their totals together.
const MOST_PIECES: usize = 64;
const MOST_PARTIALS: usize = 1 << 22;

/// Writes `a · b` into `c`, with the product that `MatMul` uses. All three may have any strides.
///
/// It takes several threads if that pays, unless [`parallel`] has them already.
///
/// ```
/// # use bprop::{ndarray::{Array2, array}, v2::kernel::matrix_product};
/// let (a, mut c) = (array![[1.0f32, 2.0]], Array2::zeros((2, 2)));
/// matrix_product(c.view_mut(), a.t(), a.view())?;
/// assert_eq!(c, array![[1.0, 2.0], [2.0, 4.0]]);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn matrix_product<T: Real>(c: ArrayViewMut2<T>, a: ArrayView2<T>, b: ArrayView2<T>) -> Result<()> {
    by_dtype(c, a, b, false)
}

/// [`matrix_product`] that adds to what `c` holds.
pub fn add_matrix_product<T: Real>(c: ArrayViewMut2<T>, a: ArrayView2<T>, b: ArrayView2<T>) -> Result<()> {
    by_dtype(c, a, b, true)
}

/// Leads to code that is compiled here, and not again in each crate that calls it.
fn by_dtype<T: Real>(mut c: ArrayViewMut2<T>, a: ArrayView2<T>, b: ArrayView2<T>, adds: bool) -> Result<()> {
    macro_rules! call {
        ($function:ident) => {
            // SAFETY: `T` is the type that the function takes, and the views stay borrowed.
            unsafe {
                let c = c.raw_view_mut().cast().deref_into_view_mut();
                $function(c, a.raw_view().cast().deref_into_view(), b.raw_view().cast().deref_into_view(), adds)
            }
        };
    }
    if T::DTYPE == DType::F32 { call!(of_f32) } else { call!(of_f64) }
}

fn of_f32(c: ArrayViewMut2<f32>, a: ArrayView2<f32>, b: ArrayView2<f32>, adds: bool) -> Result<()> {
    checked_product(c, a, b, adds)
}

fn of_f64(c: ArrayViewMut2<f64>, a: ArrayView2<f64>, b: ArrayView2<f64>, adds: bool) -> Result<()> {
    checked_product(c, a, b, adds)
}

fn checked_product<T: Real>(c: ArrayViewMut2<T>, a: ArrayView2<T>, b: ArrayView2<T>, adds: bool) -> Result<()> {
    let fits = (c.dim(), a.ncols()) == ((a.nrows(), b.ncols()), b.nrows());
    ensure!(fits, Value, "the product of {:?} and {:?} cannot have shape {:?}", a.shape(), b.shape(), c.shape());
    product(c, a, b, if adds { Mode::Accumulate } else { Mode::Overwrite });
    Ok(())
}

/// Lends `body` working memory of `len` stale values, which starts on a cache line.
///
/// Each thread keeps it for the next call, and calls may nest. Running out of memory is the error of the kernel's call.
pub fn with_scratch<T: Real, R>(len: usize, body: impl FnOnce(&mut [T]) -> R) -> R {
    scratch::with_scratch(len, body)
}

/// Adds `count` terms to `total` on several threads, in an order that depends only on the sizes.
///
/// `add` adds a range of the terms to a partial sum, which starts as zeros. A range has about `least` terms, so
/// choose as many as repay a thread: some tens of thousands of operations.
///
/// ```
/// # use bprop::v2::kernel::parallel_sum;
/// let (rows, mut total) = (vec![[1.0f32, 0.5]; 100_000], [0.0; 2]);
/// parallel_sum(&mut total, rows.len(), 4096, |range, sum| {
///     rows[range].iter().for_each(|row| (sum[0], sum[1]) = (sum[0] + row[0], sum[1] + row[1]));
/// });
/// assert_eq!(total, [100_000.0, 50_000.0]);
/// ```
pub fn parallel_sum<T: Real>(total: &mut [T], count: usize, least: usize, add: impl Fn(Range<usize>, &mut [T]) + Sync) {
    let (width, least) = (total.len().max(1), least.max(1));
    let pieces = (count / least).clamp(1, MOST_PIECES.min(MOST_PARTIALS / width).max(2));
    let edge = |piece: usize| piece * (count / pieces) + piece.min(count % pieces);
    let mut partials = scratch(T::ZERO, pieces * total.len());
    parallel(partials.chunks_mut(width).enumerate(), |(piece, partial)| {
        // Long pieces are summed by halves too, so that rounding errors do not pile up.
        super::pairwise::sum_slices(partial, edge(piece)..edge(piece + 1), least.saturating_mul(2), |sum, terms| {
            sum.fill(T::ZERO);
            add(terms, sum);
        });
    });
    let mut left = pieces;
    while left > 1 {
        let (kept, rest) = partials[..left * total.len()].split_at_mut(left.div_ceil(2) * total.len());
        kept.iter_mut().zip(rest).for_each(|(sum, &mut other)| *sum += other);
        left = left.div_ceil(2);
    }
    total.iter_mut().zip(&*partials).for_each(|(total, &sum)| *total += sum);
}
