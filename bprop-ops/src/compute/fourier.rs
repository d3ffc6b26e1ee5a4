//! Fourier transforms of many lines, by the library's plans and on our own threads.

use std::sync::{Arc, OnceLock};

use bprop_core::kernel::parallel;
use bprop_core::num_complex::Complex;
use bprop_core::{Element, Error, Real, Result, Shape};
use bprop_fft::{Fft, FftError, Planned};

use super::scratch::{reserved, with_scratch};
use super::turning::{BAND, exchange};
use super::views::Disjoint;

/// The elements that repay a task for another thread.
const PIECE: usize = 1 << 13;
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
