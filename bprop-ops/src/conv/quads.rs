//! Max pooling with window 2 and stride 2. Rows are often short, so they go in whole vectors with no scalar tail.

use bprop::kernel::vectorize;

use super::maxima::beats;
use crate::compute::conv::{array, keep_loop_scalar};
use crate::prelude::*;

/// Fills `y` from as many planes of `x` as that takes.
pub(super) fn maxima<T: Real>([height, width]: [usize; 2], y: &mut [T], x: &[T]) {
    #[inline(always)]
    fn by<T: Real, const N: usize>([height, width]: [usize; 2], y: &mut [T], x: &[T]) {
        for (y, x) in y.chunks_exact_mut(height / 2 * (width / 2)).zip(x.chunks_exact(height * width)) {
            for (row, y) in y.chunks_exact_mut(width / 2).enumerate() {
                let x = &x[2 * row * width..];
                for block in 0..y.len().div_ceil(N) {
                    let at = block_start::<N>(block, y.len());
                    let (top, bottom) = (pairs::<T, N>(&x[2 * at..]), pairs::<T, N>(&x[width + 2 * at..]));
                    let maxima = array::<T, N>(
                        #[inline(always)]
                        |i| larger([larger(top[i]), larger(bottom[i])]),
                    );
                    y[at..][..N].copy_from_slice(&maxima);
                }
            }
        }
    }
    vectorize(
        #[inline(always)]
        || match width / 2 {
            8.. => by::<T, 8>([height, width], y, x),
            4.. => by::<T, 4>([height, width], y, x),
            _ => by::<T, 1>([height, width], y, x),
        },
    );
}

/// Fills `dx` with each entry of `dy` at the first maximum of its window, and zeros elsewhere.
pub(super) fn scatter<T: Real>([height, width]: [usize; 2], dx: &mut [T], x: &[T], dy: &[T]) {
    #[inline(always)]
    fn by<T: Real, const N: usize>([height, width]: [usize; 2], dx: &mut [T], x: &[T], dy: &[T]) {
        let sources = x.chunks_exact(height * width).zip(dy.chunks_exact(height / 2 * (width / 2)));
        for (dx, (x, dy)) in dx.chunks_exact_mut(height * width).zip(sources) {
            for (row, dy) in dy.chunks_exact(width / 2).enumerate() {
                let (dx, x) = (&mut dx[2 * row * width..], &x[2 * row * width..]);
                for block in 0..dy.len().div_ceil(N) {
                    let at = block_start::<N>(block, dy.len());
                    let (top, bottom) = (pairs::<T, N>(&x[2 * at..]), pairs::<T, N>(&x[width + 2 * at..]));
                    let (dy, mut upper, mut lower) = (&dy[at..][..N], [[T::ZERO; 2]; N], [[T::ZERO; 2]; N]);
                    for i in 0..N {
                        let prizes = route([larger(top[i]), larger(bottom[i])], dy[i]);
                        (upper[i], lower[i]) = (route(top[i], prizes[0]), route(bottom[i], prizes[1]));
                    }
                    dx[2 * at..][..2 * N].copy_from_slice(upper.as_flattened());
                    dx[width + 2 * at..][..2 * N].copy_from_slice(lower.as_flattened());
                }
            }
        }
    }
    if height % 2 == 1 || width % 2 == 1 {
        dx.fill(T::ZERO);
    }
    vectorize(
        #[inline(always)]
        || match width / 2 {
            8.. => by::<T, 8>([height, width], dx, x, dy),
            4.. => by::<T, 4>([height, width], dx, x, dy),
            _ => by::<T, 1>([height, width], dx, x, dy),
        },
    );
}

/// The last block of a row overlaps the one before it.
#[inline(always)]
fn block_start<const N: usize>(block: usize, length: usize) -> usize {
    keep_loop_scalar();
    (block * N).min(length - N)
}

#[inline(always)]
fn pairs<T, const N: usize>(row: &[T]) -> &[[T; 2]] {
    row[..2 * N].as_chunks().0
}

#[inline(always)]
fn larger<T: Real>([first, second]: [T; 2]) -> T {
    if beats(second, first) { second } else { first }
}

/// What two values get when the prize goes to the larger.
#[inline(always)]
fn route<T: Real>([first, second]: [T; 2], prize: T) -> [T; 2] {
    let second_wins = beats(second, first);
    [if second_wins { T::ZERO } else { prize }, if second_wins { prize } else { T::ZERO }]
}
