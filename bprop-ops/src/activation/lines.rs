//! Runs a kernel on the lines along one axis, in threads, and in blocks that stay in the cache between its passes.

use bprop::kernel::{Scratch, parallel, vectorize};

use crate::compute::scratch::{OrFail, reserve, reserved, scratch, stale};
use crate::prelude::*;

/// Elements in a block, unless one line has more.
const BLOCK: usize = 1 << 11;
/// Elements that repay handing them to a thread.
const PIECE: usize = 1 << 14;
/// Independent partial results along a row.
const LANES: usize = 16;
/// The fewest columns in a strip. A narrower one would waste cache lines and vectors.
const STRIP: usize = 64;

/// The layout of a block: row-major matrices of `length` by `width`, whose columns are the lines.
#[derive(Clone, Copy)]
pub(crate) struct Lines {
    length: usize,
    width: usize,
}

/// Calls `kernel` on matching blocks of the inputs and of `out`, which all have one shape.
pub(super) fn along<T: Real, const N: usize>(
    axis: i64,
    inputs: [&[T]; N],
    out: &mut Out<T>,
    kernel: Kernel<T, N>,
) -> Result<()> {
    let (_, length, width) = out.shape().around(out.shape().axis(axis)?);
    if out.is_empty() {
        return Ok(());
    }
    let lines = Lines { length, width };
    if width >= 2 * STRIP && length * width > 2 * PIECE {
        in_strips(lines, inputs, out, kernel)?;
    } else {
        in_blocks(lines, inputs, out, kernel);
    }
    Ok(())
}

type Kernel<T, const N: usize> = fn(Lines, [&[T]; N], &mut [T]);

fn in_blocks<T: Real, const N: usize>(lines: Lines, inputs: [&[T]; N], out: &mut [T], kernel: Kernel<T, N>) {
    let block = BLOCK.next_multiple_of(lines.length * lines.width);
    let piece = PIECE.next_multiple_of(block);
    parallel(out.chunks_mut(piece).enumerate(), |(index, out)| {
        for (start, out) in (index * piece..).step_by(block).zip(out.chunks_mut(block)) {
            kernel(lines, inputs.map(|input| &input[start..][..out.len()]), out);
        }
    });
}

/// Cuts matrices that are too large for one piece into strips of columns, and packs each strip into a block.
fn in_strips<T: Real, const N: usize>(
    lines: Lines,
    inputs: [&[T]; N],
    out: &mut [T],
    kernel: Kernel<T, N>,
) -> Result<()> {
    let Lines { length, width } = lines;
    let columns = (PIECE / length).max(1).next_multiple_of(STRIP);
    let mut strips = Vec::new();
    for (index, matrix) in out.chunks_exact_mut(length * width).enumerate() {
        let first = strips.len();
        reserve(&mut strips, width.div_ceil(columns))?;
        for left in (0..width).step_by(columns) {
            strips.push((index * length * width + left, reserved(length)?));
        }
        for row in matrix.chunks_exact_mut(width) {
            strips[first..].iter_mut().zip(row.chunks_mut(columns)).for_each(|((_, rows), part)| rows.push(part));
        }
    }
    parallel(strips, |(start, rows): (usize, Vec<&mut [T]>)| {
        let columns = rows[0].len();
        let packed = inputs.map(|input| {
            let mut block = reserved(length * columns).or_fail();
            input[start..].chunks(width).take(length).for_each(|row| block.extend_from_slice(&row[..columns]));
            block
        });
        let mut result = scratch(T::ZERO, length * columns);
        kernel(Lines { length, width: columns }, packed.each_ref().map(Vec::as_slice), &mut result);
        rows.into_iter().zip(result.chunks_exact(columns)).for_each(|(row, values)| row.copy_from_slice(values));
    });
    Ok(())
}

impl Lines {
    /// Lines that lie one after another.
    pub(crate) fn rows(length: usize) -> Self {
        Self { length, width: 1 }
    }

    /// The sum of `term(a, b)` over one row, accumulated in `f64`.
    #[inline(always)]
    pub(crate) fn row_sum<T: Real>(a: &[T], b: &[T], term: impl Fn(T, T) -> T) -> T {
        T::of(fold_row(a, b, &|a, b| term(a, b).to_f64(), 0.0, &|sum, term| sum + term))
    }

    /// Writes `exp(x - peak)`, and returns the peak of each line. NaN is passed over in finding it.
    #[inline(never)]
    pub(crate) fn shifted_exponentials<T: Real>(self, x: &[T], powers: &mut [T]) -> Scratch<T> {
        let peaks = self.fold(x, x, |x, _| x, T::NEG_INFINITY, |peak, x| if x > peak { x } else { peak });
        self.update(powers, x, x, &peaks, |_, x, _, peak| from_peak(x, peak));
        // One loop over all the lines fills the vectors, however short a line is.
        vectorize(
            #[inline(always)]
            || {
                for power in powers {
                    // None is positive. Saying so spares `exp` its test for overflow.
                    *power = (-power.abs()).exp();
                }
            },
        );
        peaks
    }

    /// The sum of each line, accumulated in `f64`.
    #[inline(never)]
    pub(crate) fn sums<T: Real>(self, x: &[T]) -> Scratch<T> {
        self.sums_of(x, x, |x, _| x)
    }

    /// The sum of `term(a, b)` over each line, accumulated in `f64`.
    pub(crate) fn sums_of<T: Real>(self, a: &[T], b: &[T], term: impl Fn(T, T) -> T) -> Scratch<T> {
        rounded(&self.fold(a, b, |a, b| term(a, b).to_f64(), 0.0, |sum, term| sum + term))
    }

    /// The logarithm of each of the `sums` of shifted exponentials.
    #[inline(never)]
    pub(crate) fn logarithms<T: Real>(self, powers: &[T], sums: &[T]) -> Scratch<T> {
        // A sum that is little more than the peak's 1 has lost the digits of the rest.
        let is_lopsided = |sum: &T| *sum < T::of(1.0625);
        let rests = match sums.iter().any(is_lopsided) {
            true => self.sums_of(powers, powers, |power, _| if power < T::ONE { power } else { T::ZERO }),
            false => stale(0),
        };
        let mut logs = scratch(T::ZERO, sums.len());
        vectorize(
            #[inline(always)]
            || {
                for (log, sum) in logs.iter_mut().zip(sums) {
                    *log = sum.ln();
                }
                for ((log, sum), rest) in logs.iter_mut().zip(sums).zip(&*rests) {
                    *log = if is_lopsided(sum) { rest.ln_1p() } else { *log };
                }
            },
        );
        logs
    }

    /// Multiplies each line by `total` over its entry of `sums`.
    #[inline(never)]
    pub(crate) fn normalize<T: Real>(self, powers: &mut [T], mut sums: Scratch<T>, total: T) {
        vectorize(
            #[inline(always)]
            || {
                for sum in &mut *sums {
                    *sum = total / *sum;
                }
                let matrices = powers.chunks_exact_mut(self.length * self.width);
                for (matrix, scales) in matrices.zip(sums.chunks_exact(self.width)) {
                    if let [scale] = *scales {
                        matrix.iter_mut().for_each(|power| *power *= scale);
                        continue;
                    }
                    for row in matrix.chunks_exact_mut(self.width) {
                        row.iter_mut().zip(scales).for_each(|(power, &scale)| *power *= scale);
                    }
                }
            },
        );
    }

    /// Replaces each element of `out` by `function(out, a, b, total)`, where `totals` has an entry for each line.
    pub(crate) fn update<T: Real, S: Copy>(
        self,
        out: &mut [T],
        a: &[T],
        b: &[T],
        totals: &[S],
        function: impl Fn(T, T, T, S) -> T,
    ) {
        let (size, width) = (self.length * self.width, self.width);
        vectorize(
            #[inline(always)]
            move || {
                let operands = out.chunks_exact_mut(size).zip(a.chunks_exact(size).zip(b.chunks_exact(size)));
                if width == 1 {
                    for ((out, (a, b)), &total) in operands.zip(totals) {
                        for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
                            *out = function(*out, a, b, total);
                        }
                    }
                    return;
                }
                for ((out, (a, b)), totals) in operands.zip(totals.chunks_exact(width)) {
                    for row in 0..self.length {
                        let operands = a[row * width..].iter().zip(&b[row * width..]).zip(totals);
                        for (out, ((&a, &b), &total)) in out[row * width..].iter_mut().zip(operands) {
                            *out = function(*out, a, b, total);
                        }
                    }
                }
            },
        );
    }

    fn fold<T: Real, S: Real>(
        self,
        a: &[T],
        b: &[T],
        term: impl Fn(T, T) -> S,
        start: S,
        join: impl Fn(S, S) -> S,
    ) -> Scratch<S> {
        let (size, width) = (self.length * self.width, self.width);
        let mut all = scratch(start, a.len() / self.length);
        let totals = &mut all[..];
        vectorize(
            #[inline(always)]
            move || {
                let operands = a.chunks_exact(size).zip(b.chunks_exact(size));
                if width == 1 {
                    for (total, (a, b)) in totals.iter_mut().zip(operands) {
                        *total = fold_row(a, b, &term, start, &join);
                    }
                    return;
                }
                for (totals, (a, b)) in totals.chunks_exact_mut(width).zip(operands) {
                    for row in 0..self.length {
                        for ((total, &a), &b) in totals.iter_mut().zip(&a[row * width..]).zip(&b[row * width..]) {
                            *total = join(*total, term(a, b));
                        }
                    }
                }
            },
        );
        all
    }
}

#[inline(never)]
fn rounded<T: Real>(sums: &[f64]) -> Scratch<T> {
    let mut all = stale(sums.len());
    all.iter_mut().zip(sums).for_each(|(slot, &sum)| *slot = T::of(sum));
    all
}

/// `x - peak`, which is 0 for an entry of +inf.
#[inline(always)]
pub(crate) fn from_peak<T: Real>(x: T, peak: T) -> T {
    if x == T::INFINITY { T::ZERO } else { x - peak }
}

#[inline(always)]
fn fold_row<T: Real, S: Copy>(a: &[T], b: &[T], term: &impl Fn(T, T) -> S, start: S, join: &impl Fn(S, S) -> S) -> S {
    let ((a, a_tail), (b, b_tail)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let tail = a_tail.iter().zip(b_tail).fold(start, |total, (&a, &b)| join(total, term(a, b)));
    if a.is_empty() {
        return tail;
    }
    let mut lanes = [start; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            lanes[lane] = join(lanes[lane], term(a[lane], b[lane]));
        }
    }
    for half in [LANES / 2, LANES / 4, LANES / 8, LANES / 16] {
        for lane in 0..half {
            lanes[lane] = join(lanes[lane], lanes[lane + half]);
        }
    }
    join(lanes[0], tail)
}
