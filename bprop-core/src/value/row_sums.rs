//! Adds a row-sparse array to a dense one, in time that follows the entries and not the table.

use super::{Array, DType, Half, Layout, Part, Real, reserved};
use crate::cpu::vectorize;
use crate::{Result, ensure, error};

/// A sum of `f32` with this many terms is taken in `f64`, and so are all if they have half as many on average.
const LONG_SUM: u8 = u8::MAX;

impl Array {
    /// Adds `scale` times a dense or row-sparse array to this dense array of floats, or to what this parameter holds.
    ///
    /// It writes in place, unless something else holds the elements.
    pub fn add_scaled(&mut self, term: &Self, scale: f64) -> Result<()> {
        if self.meta().layout == Layout::Parameter {
            // A table that no lookup reached has zeros in no memory for its gradient.
            return if term.is_stored_as_zeros() { Ok(()) } else { self.contents()?.add_scaled(term, scale) };
        }
        ensure!(term.meta().without_rows() == *self.meta(), Value, "cannot add {} to {}", term.meta(), self.meta());
        // A dense term is one long row.
        let (values, rows) = match term.meta().is_row_sparse() {
            true => (term.part(Part::Values)?.to_contiguous()?, term.part(Part::Indices)?.to_vec::<i64>()?),
            false => (term.to_contiguous()?, vec![0]),
        };
        if values.meta().size() == 0 {
            return Ok(());
        }
        match self.meta().dtype {
            DType::F32 => add_narrow_rows(self.make_mut()?, values.as_slice().unwrap_or_default(), rows, scale),
            DType::F64 => {
                add_rows::<f64, f64>(self.make_mut()?, values.as_slice().unwrap_or_default(), &rows, scale);
                Ok(())
            }
            DType::F16 => {
                add_half_rows::<half::f16>(self.make_mut()?, values.as_slice().unwrap_or_default(), &rows, scale)
            }
            DType::BF16 => {
                add_half_rows::<half::bf16>(self.make_mut()?, values.as_slice().unwrap_or_default(), &rows, scale)
            }
            other @ (DType::I32 | DType::I64 | DType::Bool | DType::C64 | DType::C128 | DType::U8 | DType::I8) => {
                Err(error!(Type, "takes floats, not {other}"))
            }
        }
    }
}

/// Adds up all the terms of each row before it rounds that.
fn add_half_rows<T: Half>(table: &mut [T], values: &[T], rows: &[i64], scale: f64) -> Result<()> {
    const PIECE: usize = 256;
    let (width, mut entries) = (values.len() / rows.len(), reserved(rows.len())?);
    entries.extend((0..rows.len()).filter(|&entry| rows[entry] >= 0));
    entries.sort_by_key(|&entry| rows[entry]);
    let (mut wide, mut sums) = ([0.0; PIECE], [0.0; PIECE]);
    for same in entries.chunk_by(|&a, &b| rows[a] == rows[b]) {
        for (piece, target) in table[rows[same[0]] as usize * width..][..width].chunks_mut(PIECE).enumerate() {
            let (wide, sums) = (&mut wide[..target.len()], &mut sums[..target.len()]);
            T::widen(target, wide);
            sums.iter_mut().zip(&*wide).for_each(|(sum, &old)| *sum = f64::from(old));
            for entry in same {
                T::widen(&values[entry * width + piece * PIECE..][..wide.len()], wide);
                add_rows(sums, wide, &[0], scale);
            }
            wide.iter_mut().zip(sums).for_each(|(wide, sum)| *wide = *sum as f32);
            T::round(wide, target);
        }
    }
    Ok(())
}

fn add_narrow_rows(table: &mut [f32], values: &[f32], mut rows: Vec<i64>, scale: f64) -> Result<()> {
    let width = values.len() / rows.len();
    let long = long_rows(&rows, table.len() / width)?;
    if !long.is_empty() {
        let (mut places, mut sums) = (reserved(rows.len())?, reserved(long.len() * width)?);
        let place = |row: &mut i64| long.binary_search(row).inspect(|_| *row = -1).map_or(-1, |place| place as i64);
        places.extend(rows.iter_mut().map(place));
        sums.extend(long.iter().flat_map(|&row| &table[row as usize * width..][..width]).map(|&old| f64::from(old)));
        add_rows(&mut sums, values, &places, scale);
        for (&row, sums) in long.iter().zip(sums.chunks_exact(width)) {
            table[row as usize * width..].iter_mut().zip(sums).for_each(|(slot, &sum)| *slot = sum as f32);
        }
    }
    add_rows(table, values, &rows, scale);
    Ok(())
}

/// The rows, in order, whose sums are taken in `f64`.
fn long_rows(rows: &[i64], extent: usize) -> Result<Vec<i64>> {
    let (least, mut long) = (usize::from(LONG_SUM), Vec::new());
    if rows.len() >= least.div_ceil(2).saturating_mul(extent) {
        long = reserved(extent)?;
        long.extend(0..extent as i64);
    } else if rows.len() >= least && may_be_crowded(rows)? {
        let mut sorted = reserved(rows.len())?;
        sorted.extend(rows.iter().copied().filter(|&row| row >= 0));
        sorted.sort_unstable();
        long = reserved(rows.len() / least)?;
        long.extend(sorted.chunk_by(i64::eq).filter(|run| run.len() >= least).map(|run| run[0]));
    }
    Ok(long)
}

/// Counts the rows by their hashes, which is quick, and too much only where they collide.
fn may_be_crowded(rows: &[i64]) -> Result<bool> {
    let bits = rows.len().ilog2() - 2;
    let mut counts = reserved(1 << bits)?;
    counts.resize(1 << bits, 0u8);
    for row in rows.iter().filter_map(|&row| u64::try_from(row).ok()) {
        let count = &mut counts[(row.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - bits)) as usize];
        *count = count.saturating_add(1);
    }
    Ok(counts.contains(&LONG_SUM))
}

/// A negative row is left out.
fn add_rows<S: Real, T: Real>(table: &mut [S], values: &[T], rows: &[i64], scale: f64) {
    let (width, scale) = (values.len() / rows.len(), S::of(scale));
    vectorize(
        #[inline(always)]
        || {
            for (values, &row) in values.chunks_exact(width).zip(rows).filter(|(_, row)| **row >= 0) {
                let sums = table[row as usize * width..].iter_mut();
                sums.zip(values).for_each(|(sum, &value)| *sum += scale * value.cast::<S>());
            }
        },
    );
}
