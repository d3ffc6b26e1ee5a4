//! Cuts a product into blocks that stay in cache, and packs the operands where that pays.

use std::ops::Range;

use super::matrix::{Matrix, copy};
use super::tile::{Addend, TILE_ROWS, multiply_tile};
use super::vector::Vector;
use crate::compute::scratch::with_scratch;

/// The most terms that are summed in one run. This alone decides how a result is rounded.
const DEPTH: usize = 320;
/// The rows of `a` that are packed together.
const BAND: usize = 48;
/// The rows that are copied side by side, few enough for the processor to fetch each ahead.
const STREAMS: usize = 16;
/// An operand that no more tiles than this read does not repay packing.
const FEW_READS: usize = 3;
/// The elements that fit the first cache.
const NEAR_LEN: usize = 8 << 10;
/// Processors do not fetch ahead by steps of this many elements.
const FAR_PITCH: usize = 512;
/// The side of the squares in which a destination without contiguous rows is computed.
const STAGED_SIDE: usize = 512;

/// Computes `a · b` into `c` on this thread.
///
/// # Safety
/// The machine must have `V`, the matrices must be valid, agree and not be empty, and nothing else may use `c`.
/// A row to add must be as long as those of `c`.
pub(super) unsafe fn multiply<V: Vector>(c: Matrix, a: Matrix, b: Matrix, addend: Addend) {
    if c.across == 1 {
        // SAFETY: the caller's terms are the same.
        return unsafe { multiply_by_blocks::<V>(c, a, b, addend) };
    }
    for rows in pieces(c.rows, STAGED_SIDE) {
        for columns in pieces(c.columns, STAGED_SIDE) {
            let addend = addend.starting_at(columns.start);
            let (c, a, b) = (c.rows(rows.clone()).columns(columns.clone()), a.rows(rows.clone()), b.columns(columns));
            with_scratch(c.rows * c.columns, |buffer: &mut [f32]| {
                let staged = Matrix::dense(buffer.as_mut_ptr(), c.rows, c.columns);
                // SAFETY: these are parts of the caller's matrices, and the buffer has the size of `c`.
                unsafe {
                    if let Addend::Destination = addend {
                        copy::<V>(&staged, &c);
                    }
                    multiply_by_blocks::<V>(staged, a, b, addend);
                    copy::<V>(&c.transposed(), &staged.transposed());
                }
            });
        }
    }
}

/// Like `multiply`, for a `c` with contiguous rows.
unsafe fn multiply_by_blocks<V: Vector>(c: Matrix, a: Matrix, b: Matrix, addend: Addend) {
    let depth = b.rows.div_ceil(b.rows.div_ceil(DEPTH));
    let panel = V::TILE_VECTORS * V::LANES;
    let blocks = b.columns.div_ceil((V::BLOCK_LEN / depth / panel).max(1) * panel);
    let width = b.columns.div_ceil(blocks).next_multiple_of(panel);
    with_scratch(width * depth + BAND * depth.next_multiple_of(V::LANES), |buffer: &mut [f32]| {
        let (of_b, of_a) = buffer.split_at_mut(width * depth);
        for columns in pieces(b.columns, width) {
            for terms in pieces(b.rows, depth) {
                let addend = if terms.start == 0 { addend.starting_at(columns.start) } else { Addend::Destination };
                let (c, a) = (c.columns(columns.clone()), a.columns(terms.clone()));
                let b = b.rows(terms).columns(columns.clone());
                // SAFETY: these are parts of the caller's matrices, and the buffers have room for them.
                unsafe { multiply_block::<V>(c, a, b, addend, of_a.as_mut_ptr(), of_b.as_mut_ptr()) }
            }
        }
    });
}

/// Multiplies `a` by one block of `b`. The buffers must hold a band of `a` and the block, with rows of whole vectors.
unsafe fn multiply_block<V: Vector>(c: Matrix, a: Matrix, b: Matrix, addend: Addend, of_a: *mut f32, of_b: *mut f32) {
    let vectors = Even::new(b.columns.div_ceil(V::LANES), V::TILE_VECTORS);
    let tile_rows = TILE_ROWS.min(V::SUMS / vectors.range(0).len());
    let packs_a = a.down == 1 && vectors.count > 1 && is_scattered(a.transposed());
    let packs_b = b.across != 1 || a.rows > FEW_READS * tile_rows && is_scattered(b) && !streams_well::<V>(b);
    // The columns of each tile, and where they are packed. A tile reads whole vectors, so it needs a ragged end packed.
    let panels = vectors.iter().map(|vectors| {
        let columns = vectors.start * V::LANES..vectors.end * V::LANES;
        let packed = Matrix::dense(of_b.wrapping_add(b.rows * columns.start), b.rows, columns.len());
        (columns.clone(), (packs_b || columns.end > b.columns).then_some(packed))
    });

    // Follow the order of `b` in memory.
    for rows in pieces(b.rows, if b.across == 1 && is_scattered(b) { STREAMS } else { b.rows }) {
        for (columns, packed) in panels.clone() {
            if let Some(packed) = packed {
                // SAFETY: the panels are apart in the buffer.
                unsafe { copy::<V>(&packed.rows(rows.clone()), &b.rows(rows.clone()).columns(columns)) }
            }
        }
    }
    for band in pieces(c.rows, BAND) {
        let (c, mut a) = (c.rows(band.clone()), a.rows(band));
        if packs_a {
            let packed = Matrix::dense(of_a, a.rows, a.columns.next_multiple_of(V::LANES));
            // SAFETY: the buffer holds a band.
            unsafe { copy::<V>(&packed, &a) }
            a = packed.columns(0..a.columns);
        }
        for rows in Even::new(c.rows, tile_rows).iter() {
            let (c, a) = (c.rows(rows.clone()), a.rows(rows));
            for (columns, packed) in panels.clone() {
                let panel = packed.unwrap_or(b.columns(columns.clone()));
                let addend = addend.starting_at(columns.start);
                // SAFETY: a panel is either packed or whole vectors of `b`, and the tile is part of `c`.
                unsafe { multiply_tile::<V>(&c.columns(columns), &a, &panel, addend) }
            }
        }
    }
}

/// Whether the rows are so many and so far apart that they compete for places in the cache.
fn is_scattered(matrix: Matrix) -> bool {
    matrix.rows > STREAMS && matrix.rows * matrix.down.unsigned_abs() > NEAR_LEN
}

/// Whether whole vectors can be read down the rows as fast as if they were packed.
fn streams_well<V: Vector>(matrix: Matrix) -> bool {
    let pitch = matrix.down.unsigned_abs();
    matrix.start.cast::<V>().is_aligned()
        && pitch.is_multiple_of(V::LANES)
        && pitch < FAR_PITCH
        && !pitch.is_power_of_two()
}

/// Cuts `0..len` at the multiples of `step`.
#[inline(always)]
fn pieces(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}

/// Nearly equal ranges, the longer ones first, that take no division to list.
#[derive(Clone, Copy)]
struct Even {
    count: usize,
    least: usize,
    longer: usize,
}

impl Even {
    /// Cuts `0..len` into the fewest ranges that are no longer than `most`.
    #[inline(always)]
    fn new(len: usize, most: usize) -> Self {
        let count = len.div_ceil(most);
        Self { count, least: len / count, longer: len % count }
    }

    #[inline(always)]
    fn range(self, index: usize) -> Range<usize> {
        let edge = |index: usize| index * self.least + index.min(self.longer);
        edge(index)..edge(index + 1)
    }

    #[inline(always)]
    fn iter(self) -> impl Iterator<Item = Range<usize>> + Clone {
        (0..self.count).map(move |index| self.range(index))
    }
}
