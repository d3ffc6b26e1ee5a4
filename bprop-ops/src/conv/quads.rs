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
                    let (top, bottom) = (Pairs::<T, N>::of(&x[2 * at..]), Pairs::<T, N>::of(&x[width + 2 * at..]));
                    let (top, bottom) = (top.maxima(), bottom.maxima());
                    y[at..][..N].copy_from_slice(&array::<T, N>(|i| larger(top[i], bottom[i])));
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
                    let (top, bottom) = (Pairs::<T, N>::of(&x[2 * at..]), Pairs::<T, N>::of(&x[width + 2 * at..]));
                    let [upper, lower] = Pairs { first: top.maxima(), second: bottom.maxima() }.route(&dy[at..]);
                    interleave(&mut dx[2 * at..], top.route(&upper));
                    interleave(&mut dx[width + 2 * at..], bottom.route(&lower));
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
fn larger<T: Real>(first: T, second: T) -> T {
    if beats(second, first) { second } else { first }
}

#[inline(always)]
fn interleave<T: Real, const N: usize>(target: &mut [T], [even, odd]: [[T; N]; 2]) {
    for (i, pair) in target[..2 * N].as_chunks_mut::<2>().0.iter_mut().enumerate() {
        *pair = [even[i], odd[i]];
    }
}

/// `N` contests between two values.
struct Pairs<T, const N: usize> {
    first: [T; N],
    second: [T; N],
}

impl<T: Real, const N: usize> Pairs<T, N> {
    #[inline(always)]
    fn of(row: &[T]) -> Self {
        let row = &row[..2 * N];
        Self { first: array(|i| row[2 * i]), second: array(|i| row[2 * i + 1]) }
    }

    #[inline(always)]
    fn maxima(&self) -> [T; N] {
        array(|i| larger(self.first[i], self.second[i]))
    }

    /// What the first and the second values get when each prize goes to the winner.
    #[inline(always)]
    fn route(&self, prizes: &[T]) -> [[T; N]; 2] {
        let prizes = &prizes[..N];
        let share =
            |i: usize, is_second| if beats(self.second[i], self.first[i]) == is_second { prizes[i] } else { T::ZERO };
        [array(|i| share(i, false)), array(|i| share(i, true))]
    }
}
