//! Transposes bands of matrices of complex numbers.

use super::views::fetch_ahead;

/// The columns that are best moved together: whole cache lines of their elements.
pub(super) const BAND: usize = 32;
/// The rows of such a band that are moved at a time.
const GROUP: usize = 4;
/// The rows that are fetched before their turn. Processors do not foresee such long steps.
const AHEAD: usize = 8;

/// Copies element `j` of row `i` of a band to element `i` of line `j`, or back.
///
/// # Safety
/// The band has `length` rows of `width`, and the lines are as many as its columns. The target may be written.
#[inline(never)]
pub(super) unsafe fn exchange<C: Copy>(
    [band, lines]: [*mut C; 2],
    [inner, pitch]: [usize; 2],
    sides: [usize; 2],
    gathers: bool,
) {
    let [length, width] = sides;
    for top in (0..length).step_by(GROUP) {
        for row in top + AHEAD..length.min(top + AHEAD + GROUP) {
            // SAFETY: it is a row of the band.
            fetch_ahead(unsafe { std::slice::from_raw_parts(band.add(row * inner), width) });
        }
        let (rows, lines) = (band.wrapping_add(top * inner), lines.wrapping_add(top));
        // SAFETY: the squares and the elements that are left lie within both.
        unsafe {
            let done = match (top + GROUP <= length, gathers) {
                (true, true) => turn_squares((rows, inner, GROUP), (lines, pitch, GROUP * pitch), width),
                (true, false) => turn_squares((lines, pitch, GROUP * pitch), (rows, inner, GROUP), width),
                (false, _) => 0,
            };
            for column in done..width {
                for row in 0..GROUP.min(length - top) {
                    let (of_band, of_line) = (rows.add(row * inner + column), lines.add(column * pitch + row));
                    if gathers { *of_line = *of_band } else { *of_band = *of_line }
                }
            }
        }
    }
}

/// The first of some squares of a side of [`GROUP`], the step between its rows, and that to the next square.
type Squares<C> = (*mut C, usize, usize);

/// Transposes the whole squares among `width` columns, if vectors can, and says how many columns those are.
///
/// # Safety
/// Both sides have so many squares, and the second may be written.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables, reason = "there are no such vectors"))]
unsafe fn turn_squares<C>(from: Squares<C>, to: Squares<C>, width: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    if size_of::<C>() == size_of::<f64>() && is_x86_feature_detected!("avx") {
        // SAFETY: the caller's promise, and only the bits are moved.
        unsafe { turn_with_avx((from.0.cast(), from.1, from.2), (to.0.cast(), to.1, to.2), width / GROUP) };
        return width / GROUP * GROUP;
    }
    0
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn turn_with_avx(from: Squares<f64>, to: Squares<f64>, count: usize) {
    use std::arch::x86_64::*;
    for square in 0..count {
        // SAFETY: the promise of `turn_squares`.
        unsafe {
            let read = |row: usize| _mm256_loadu_pd(from.0.add(square * from.2 + row * from.1));
            let write = |row: usize, vector| _mm256_storeu_pd(to.0.add(square * to.2 + row * to.1), vector);
            let (a, b, c, d) = (read(0), read(1), read(2), read(3));
            let even = (_mm256_unpacklo_pd(a, b), _mm256_unpacklo_pd(c, d));
            let odd = (_mm256_unpackhi_pd(a, b), _mm256_unpackhi_pd(c, d));
            for (row, (upper, lower)) in [even, odd].into_iter().enumerate() {
                write(row, _mm256_permute2f128_pd::<0x20>(upper, lower));
                write(row + 2, _mm256_permute2f128_pd::<0x31>(upper, lower));
            }
        }
    }
}
