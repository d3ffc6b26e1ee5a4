//! Products of stacks of matrices.

use bprop_core::Real;
use bprop_core::kernel::parallel;
use ndarray::{
    ArrayBase, ArrayView2, ArrayViewD, ArrayViewMut2, ArrayViewMutD, Axis, Dimension, Ix2, Ix3, IxDyn, RawData,
};

use super::{MOST_TASKS, Mode, product, serial_product};
use crate::compute::scratch::{OrFail, reserved};
use crate::compute::split::task_count;

/// With fewer matrices than this, threads share each product; with more, they share the batch.
const LONG_BATCH: usize = 8;
/// The multiply-adds that take as long as starting one product.
const CALL_WORK: usize = 4_000;
/// Matrices with no longer side are too small for vectors along their rows, which then run across the stack.
const TINY_SIDE: usize = 8;
const LANES: usize = 8;

/// Computes `a · b` over the last two axes into `c`. The leading axes of `a` and `b` broadcast to those of `c`.
///
/// Panics unless the shapes agree.
pub(crate) fn batched_product<T: Real>(mut c: ArrayViewMutD<T>, a: ArrayViewD<T>, b: ArrayViewD<T>, mode: Mode<T>) {
    if c.is_empty() {
        return;
    }
    let leading = c.ndim() - 2;
    let stacked = |operand: &ArrayViewD<T>| {
        let mut shape = c.raw_dim();
        (shape[leading], shape[leading + 1]) =
            (operand.shape()[operand.ndim() - 2], operand.shape()[operand.ndim() - 1]);
        shape
    };
    let mut a = a.broadcast(stacked(&a)).expect("the leading axes of `a` broadcast");
    let mut b = b.broadcast(stacked(&b)).expect("the leading axes of `b` broadcast");

    // Where the stack shares one `b`, a taller product packs it once.
    for axis in (0..leading).rev().map(Axis) {
        let rows = Axis(leading);
        let (mut tall_c, mut tall_a) = (c.view(), a.view());
        if b.stride_of(axis) == 0 && tall_c.merge_axes(axis, rows) && !a.is_empty() && tall_a.merge_axes(axis, rows) {
            c.merge_axes(axis, rows);
            a.merge_axes(axis, rows);
            b.collapse_axis(axis, 0);
        }
    }

    let count: usize = c.shape()[..leading].iter().product();
    let work = c.len() * a.shape()[leading + 1] + count * CALL_WORK;
    let is_tiny =
        count >= LONG_BATCH && a.shape()[leading..].iter().chain(&b.shape()[leading..]).all(|&side| side <= TINY_SIDE);
    let mut products = reserved(count).or_fail();
    unstack(c, a, b, &mut products);
    if count < LONG_BATCH && task_count(work / count, MOST_TASKS) > 1 {
        return products.into_iter().for_each(|(c, a, b)| product(c, a, b, mode));
    }
    parallel(products.chunks_mut(count.div_ceil(task_count(work, MOST_TASKS))), |chunk| {
        if is_tiny && mode == Mode::Overwrite {
            return across_the_stack(chunk);
        }
        for (c, a, b) in chunk {
            serial_product(c.view_mut(), *a, *b, mode);
        }
    });
}

type Operands<'c, 'a, 'b, T> = (ArrayViewMut2<'c, T>, ArrayView2<'a, T>, ArrayView2<'b, T>);

/// Multiplies tiny matrices, each in one lane of the vectors.
fn across_the_stack<T: Real>(products: &mut [Operands<T>]) {
    let [mut left, mut right, mut sums] = [[[[T::of(0.0); LANES]; TINY_SIDE]; TINY_SIDE]; 3];
    for group in products.chunks_mut(LANES) {
        let ((m, n), k) = (group[0].0.dim(), group[0].1.ncols());
        for (lane, (_, a, b)) in group.iter().enumerate().take(LANES) {
            for (matrix, lanes) in [(a.view(), &mut left), (b.view(), &mut right)] {
                // SAFETY: the positions are the matrix's own.
                for_each_position(matrix.dim(), |i, j| lanes[i][j][lane] = unsafe { *matrix.uget((i, j)) });
            }
        }
        for (row, sums) in left[..m].iter().zip(&mut sums) {
            for (j, sum) in sums[..n].iter_mut().enumerate() {
                let add = |sum: [T; LANES], (a, b): (&[T; LANES], &[[T; LANES]; TINY_SIDE])| {
                    std::array::from_fn(|lane| sum[lane] + a[lane] * b[j][lane])
                };
                *sum = row[..k].iter().zip(&right).fold([T::of(0.0); LANES], add);
            }
        }
        for (lane, (c, ..)) in group.iter_mut().enumerate().take(LANES) {
            // SAFETY: the positions are the matrix's own.
            for_each_position(c.dim(), |i, j| unsafe { *c.uget_mut((i, j)) = sums[i][j][lane] });
        }
    }
}

/// Visits a tiny matrix in loops that are unrolled, with the longer side inside.
#[inline(always)]
fn for_each_position((rows, columns): (usize, usize), mut visit: impl FnMut(usize, usize)) {
    let side = |len: usize| (0..TINY_SIDE).take_while(move |&at| at < len);
    match rows > columns {
        true => side(columns).for_each(|j| side(rows).for_each(|i| visit(i, j))),
        false => side(rows).for_each(|i| side(columns).for_each(|j| visit(i, j))),
    }
}

/// Lists the matrices of three stacks with equal leading axes.
fn unstack<'c, 'a, 'b, T>(
    c: ArrayViewMutD<'c, T>,
    a: ArrayViewD<'a, T>,
    b: ArrayViewD<'b, T>,
    list: &mut Vec<Operands<'c, 'a, 'b, T>>,
) {
    match c.ndim() {
        2 => list.push((fixed::<_, Ix2>(c), fixed(a), fixed(b))),
        // Views of a fixed rank are much quicker to index.
        3 => {
            let (c, a, b) = (fixed::<_, Ix3>(c), fixed::<_, Ix3>(a), fixed::<_, Ix3>(b));
            let operands = a.into_outer_iter().zip(b.into_outer_iter());
            list.extend(c.into_outer_iter_mut().zip(operands).map(|(c, (a, b))| (c, a, b)));
        }
        _ => {
            for (c, (a, b)) in c.into_outer_iter_mut().zip(a.into_outer_iter().zip(b.into_outer_iter())) {
                unstack(c, a, b, list);
            }
        }
    }
}

fn fixed<S: RawData, D: Dimension>(view: ArrayBase<S, IxDyn>) -> ArrayBase<S, D> {
    view.into_dimensionality().expect("the stacks have one rank")
}
