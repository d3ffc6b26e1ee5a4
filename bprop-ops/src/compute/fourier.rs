//! Fourier transforms of many lines, by the library's plans and on our own threads.

use std::sync::{Arc, OnceLock};

use bprop_core::kernel::parallel;
use bprop_core::num_complex::Complex;
use bprop_core::{Element, Error, Real, Result, Shape};
use bprop_fft::{Fft, FftError, Planned};

use super::scratch::{reserved, with_scratch};
use super::views::{Disjoint, fetch_ahead};

/// The elements that repay a task for another thread.
const PIECE: usize = 1 << 13;
/// The lines along an outer axis that are gathered together: whole cache lines of their elements.
const BAND: usize = 32;
/// The rows of such a band that are moved at a time.
const GROUP: usize = 4;
/// The rows that are fetched before their turn. Processors do not foresee such long steps.
const AHEAD: usize = 8;
/// With fewer signals than this, threads share each one. With more, each stays in one thread's cache for all its axes.
const LONG_BATCH: usize = 4;

/// A float that the library transforms.
pub(crate) trait Precision: Real + Planned {}

impl<T: Real + Planned> Precision for T {}

/// The library aborts the process without room for the tables of a new length, which are largest for a prime one.
fn require_room<T: Precision>(length: usize) -> Result<()> {
    if !T::has_planned(length) {
        drop(std::hint::black_box(reserved::<Complex<T>>(length.saturating_mul(8))?));
    }
    Ok(())
}

type Borrower<'a, C> = dyn FnMut(&mut [C], &mut [C]) + 'a;

/// Lends `body` two buffers of stale values.
fn with_buffers<T: Precision>(lengths: [usize; 2], body: &mut Borrower<'_, Complex<T>>) {
    with_scratch(2 * (lengths[0] + lengths[1]), |parts: &mut [T]| {
        // SAFETY: a complex number is two parts, and as aligned as one.
        let (first, second) = unsafe { parts.align_to_mut().1 }.split_at_mut(lengths[0]);
        body(first, second);
    });
}

#[inline(never)]
fn copy_scaled<T: Precision>(from: &[Complex<T>], to: &mut [Complex<T>], scale: f64) {
    let factor = <T as Element>::of(scale);
    if scale == 1.0 {
        to.copy_from_slice(from)
    } else {
        to.iter_mut().zip(from).for_each(|(to, from)| *to = from * factor)
    }
}

/// Writes `scale` times the transform of `x` along distinct `axes`, of which there is at least one.
pub(crate) fn transform<T: Precision>(
    (x, y): (&[Complex<T>], &mut [Complex<T>]),
    (shape, axes): (&Shape, &[usize]),
    is_inverse: bool,
    scale: f64,
) -> Result<()> {
    if y.is_empty() {
        return Ok(());
    }
    let mut passes = Vec::<(Arc<dyn Fft<T>>, usize)>::new();
    for axis in (0..shape.len()).filter(|axis| axes.contains(axis)) {
        let (_, length, inner) = shape.around(axis);
        require_room::<T>(length)?;
        passes.push((T::complex_plan(length, is_inverse), inner));
    }
    let signal = passes.first().map_or(1, |(plan, inner)| plan.len() * inner);
    let piece = if y.len() / signal < LONG_BATCH { y.len() } else { PIECE.next_multiple_of(signal) };
    parallel(x.chunks(piece).zip(y.chunks_mut(piece)), |(x, y)| {
        // Columns are copied anyway, so they go first, and the rows are then transformed where they lie.
        for (at, (plan, inner)) in passes.iter().enumerate() {
            let source = (at == 0).then_some((x, scale));
            if *inner == 1 { along_rows(&**plan, source, y) } else { along_columns(&**plan, source, y, *inner) }
        }
    });
    Ok(())
}

/// What a pass reads and its factor, unless it works in place.
type Source<'a, T> = Option<(&'a [Complex<T>], f64)>;

fn along_rows<T: Precision>(plan: &dyn Fft<T>, source: Source<T>, y: &mut [Complex<T>]) {
    // So many elements stay in the first cache between the copy and the transform.
    let (piece, near) = (PIECE.next_multiple_of(plan.len()), 1024usize.next_multiple_of(plan.len()));
    parallel(y.chunks_mut(piece).enumerate(), |(index, y)| {
        with_buffers([plan.get_inplace_scratch_len(), 0], &mut |scratch, _| {
            for (start, y) in (index * piece..).step_by(near).zip(y.chunks_mut(near)) {
                if let Some((x, scale)) = source {
                    copy_scaled(&x[start..][..y.len()], y, scale);
                }
                plan.process_with_scratch(y, scratch);
            }
        });
    });
}

/// Transforms lines whose elements lie `inner` apart.
fn along_columns<T: Precision>(plan: &dyn Fft<T>, source: Source<T>, y: &mut [Complex<T>], inner: usize) {
    let (length, across) = (plan.len(), inner.div_ceil(BAND));
    // Lines that are a power of two apart would compete for places in the cache.
    let (pitch, scale) = ((length.div_ceil(8) | 1) * 8, <T as Element>::of(source.map_or(1.0, |source| source.1)));
    let (bands, each, y) = (y.len() / length / inner * across, PIECE.div_ceil(length * BAND), Disjoint::new(y));
    parallel((0..bands).step_by(each), |first| {
        with_buffers([pitch * BAND.min(inner), plan.get_inplace_scratch_len()], &mut |lines, scratch| {
            for band in first..bands.min(first + each) {
                let left = band % across * BAND;
                let (start, width) = (band / across * length * inner + left, BAND.min(inner - left));
                let (own, lines) = (y.address(start, (length - 1) * inner + width), &mut lines[..pitch * width]);
                let read = source.map_or(own, |(x, _)| x[start..][..(length - 1) * inner + width].as_ptr().cast_mut());
                // SAFETY: the band lies within both signals, and is this task's alone. Its source is only read.
                unsafe { exchange([read, lines.as_mut_ptr()], [inner, pitch], [length, width], true) };
                for line in lines.chunks_exact_mut(pitch) {
                    if scale != <T as Element>::ONE {
                        line[..length].iter_mut().for_each(|entry| *entry = *entry * scale);
                    }
                    plan.process_with_scratch(&mut line[..length], scratch);
                }
                // SAFETY: as above.
                unsafe { exchange([own, lines.as_mut_ptr()], [inner, pitch], [length, width], false) };
            }
        });
    });
}

/// Copies element `j` of row `i` of a band to element `i` of line `j`, or back.
///
/// # Safety
/// The band has `length` rows of `width`, and the lines are as many as its columns. The target may be written.
#[inline(never)]
unsafe fn exchange<C: Copy>([band, lines]: [*mut C; 2], [inner, pitch]: [usize; 2], sides: [usize; 2], gathers: bool) {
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

/// Runs `each` on every line of `x` and that of `y`, with two buffers.
fn for_each_line<T: Precision, A: Sync, B: Send>(
    (x, y): (&[A], &mut [B]),
    [from, to]: [usize; 2],
    buffers: [usize; 2],
    each: impl Fn(&[A], &mut [B], &mut [Complex<T>], &mut [Complex<T>]) -> Result<(), FftError> + Sync,
) -> Result<()> {
    let (lines, failure) = (PIECE.div_ceil(from), OnceLock::new());
    parallel(x.chunks(lines * from).zip(y.chunks_mut(lines * to)), |(x, y)| {
        with_buffers(buffers, &mut |copy, scratch| {
            let all = x.chunks_exact(from).zip(y.chunks_exact_mut(to)).try_for_each(|(x, y)| each(x, y, copy, scratch));
            all.unwrap_or_else(|error| _ = failure.set(error));
        });
    });
    failure.into_inner().map_or(Ok(()), |error| Err(Error::caused_by(error)))
}

/// Writes `scale` times the first `n / 2 + 1` entries of the transform of each real line of length `n`.
pub(crate) fn of_real<T: Precision>(x: &[T], y: &mut [Complex<T>], n: usize, scale: f64) -> Result<()> {
    require_room::<T>(n)?;
    let (plan, scale) = (T::plan_of_real(n), <T as Element>::of(scale));
    for_each_line::<T, _, _>((x, y), [n, n / 2 + 1], [n.div_ceil(2), plan.get_scratch_len()], |x, y, copy, scratch| {
        // SAFETY: a complex number is two parts, and as aligned as one.
        let copy = &mut unsafe { copy.align_to_mut::<T>().1 }[..n];
        copy.iter_mut().zip(x).for_each(|(copy, &x)| *copy = x * scale);
        plan.process_with_scratch(copy, y, scratch)
    })
}

/// Writes `scale` times the inverse transform, of length `n`, of each spectrum of which `x` has the first half.
pub(crate) fn to_real<T: Precision>(x: &[Complex<T>], y: &mut [T], n: usize, scale: f64) -> Result<()> {
    require_room::<T>(n)?;
    let (plan, half) = (T::plan_to_real(n), n / 2 + 1);
    for_each_line::<T, _, _>((x, y), [half, n], [half, plan.get_scratch_len()], |x, y, copy, scratch| {
        copy_scaled(x, copy, scale);
        // These entries are their own conjugates.
        for at in [0, if n.is_multiple_of(2) { n / 2 } else { 0 }] {
            copy[at].im = <T as Element>::ZERO;
        }
        plan.process_with_scratch(copy, y, scratch)
    })
}
