//! The one place that calls the library's product.

use bprop_core::{DType, Real};
use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use ndarray::{ArrayView2, ArrayViewMut2, Ix2, RawArrayView, RawArrayViewMut};

use super::workspace::{SMALL_SIDE, claim_library_buffer};
use super::{LONG_RUN, Mode, in_runs};

/// The most terms for a kernel that adds them one by one.
const SHORT_RUN: usize = 512;

/// Computes `a · b` into `c` on this thread.
pub(super) fn multiply<T: Real>(c: ArrayViewMut2<T>, a: ArrayView2<T>, b: ArrayView2<T>, mode: Mode<T>) {
    let has_vector = c.nrows().min(c.ncols()) == 1;
    // A product with a vector keeps partial sums only where it is made of contiguous dot products.
    let is_plain = has_vector && (a.strides()[1], b.strides()[0]) != (1, 1);
    if c.len() * a.ncols() > SMALL_SIDE.pow(3) {
        claim_library_buffer();
    }
    in_runs(c, a, b, mode, if is_plain { SHORT_RUN } else { LONG_RUN }, multiply_run);
}

fn multiply_run<T: Real>(mut c: ArrayViewMut2<T>, a: ArrayView2<T>, b: ArrayView2<T>, mode: Mode<T>) {
    let accum = if mode.prepare(c.view_mut()) == Mode::Overwrite { Accum::Replace } else { Accum::Add };
    let (c, a, b) = (c.raw_view_mut(), a.raw_view(), b.raw_view());
    // SAFETY: the views are borrowed for the call, and `DTYPE` names `T`, so the casts change nothing.
    unsafe {
        match T::DTYPE {
            DType::F32 => multiply_f32(c.cast(), a.cast(), b.cast(), accum),
            DType::F64 => multiply_f64(c.cast(), a.cast(), b.cast(), accum),
            other => unreachable!("{other} is not a float"),
        }
    }
}

/// Declares a function that is not generic, so that the library's code is compiled once.
macro_rules! instantiate {
    ($name:ident, $T:ty) => {
        /// # Safety
        /// The views must be valid, and nothing else may use `c`.
        #[inline(never)]
        unsafe fn $name(
            mut c: RawArrayViewMut<$T, Ix2>,
            a: RawArrayView<$T, Ix2>,
            b: RawArrayView<$T, Ix2>,
            accum: Accum,
        ) {
            let [a, b] = [a, b].map(|view| {
                let (rows, columns, down, across) = layout(view.dim(), view.strides());
                // SAFETY: these are the elements of a valid view.
                unsafe { MatRef::from_raw_parts(view.as_ptr(), rows, columns, down, across) }
            });
            let (rows, columns, down, across) = layout(c.dim(), c.strides());
            // SAFETY: these are the elements of a valid view, which the caller has to itself.
            let c = unsafe { MatMut::from_raw_parts_mut(c.as_mut_ptr(), rows, columns, down, across) };
            matmul(c, accum, a, b, 1.0, Par::Seq);
        }
    };
}
instantiate!(multiply_f32, f32);
instantiate!(multiply_f64, f64);

/// Sizes and strides. An axis of one element may have any stride: give it the one that the fast paths look for.
fn layout((rows, columns): (usize, usize), strides: &[isize]) -> (usize, usize, isize, isize) {
    let dense = |other_len: usize, other_stride: isize| if other_stride == 1 { other_len as isize } else { 1 };
    let down = if rows == 1 { dense(columns, strides[1]) } else { strides[0] };
    let across = if columns == 1 { dense(rows, down) } else { strides[1] };
    (rows, columns, down, across)
}
