//! The innermost loop: a tile of sums that stays in registers.

use std::array;
use std::hint::black_box;

use super::matrix::Matrix;
use super::vector::Vector;
use crate::compute::views::prefetch;

/// The most rows of a tile, each of which takes a register for its address.
pub(super) const TILE_ROWS: usize = 8;
/// With this many terms, there is time to fetch the destination while they are summed.
const LONG_SUM: usize = 32;

/// What a product is added to.
#[derive(Clone, Copy)]
pub(super) enum Addend {
    Nothing,
    Destination,
    /// The same contiguous values for every row.
    Row(*const f32),
}

// SAFETY: an address gives no access without further unsafe code.
unsafe impl Sync for Addend {}

impl Addend {
    /// For the part of the destination that starts at this column.
    #[inline(always)]
    pub fn starting_at(self, column: usize) -> Self {
        if let Self::Row(row) = self { Self::Row(row.wrapping_add(column)) } else { self }
    }
}

/// Computes `a · b` into `c`, which is at most a tile and not empty.
///
/// # Safety
/// The machine must have `V`, the matrices must be valid, and nothing else may use `c`. The rows of `b` and `c` must
/// be contiguous, and those of `b` readable up to a whole vector.
#[inline(always)]
pub(super) unsafe fn multiply_tile<V: Vector>(c: &Matrix, a: &Matrix, b: &Matrix, addend: Addend) {
    macro_rules! by_size {
        ($($vectors:literal: $($rows:literal)*;)*) => {
            match (c.rows, c.columns.div_ceil(V::LANES)) {
                $($(
                    ($rows, $vectors) if const { $vectors <= V::TILE_VECTORS && $rows * $vectors <= V::SUMS } => {
                        sized::<V, $rows, $vectors>(c, a, b, addend)
                    }
                )*)*
                _ => unreachable!("a tile fits the registers"),
            }
        };
    }
    // SAFETY: the constants are the size of `c`.
    unsafe { by_size!(1: 1 2 3 4 5 6 7 8; 2: 1 2 3 4 5 6 7 8; 3: 1 2 3 4 5 6 7 8; 4: 1 2 3 4 5 6;) }
}

#[inline(always)]
unsafe fn sized<V: Vector, const ROWS: usize, const VECTORS: usize>(
    c: &Matrix,
    a: &Matrix,
    b: &Matrix,
    addend: Addend,
) {
    // SAFETY: the caller's terms are the same.
    unsafe {
        V::enable(
            #[inline(always)]
            move || {
                let c = Matrix { across: 1, ..*c };
                if a.columns >= LONG_SUM {
                    for row in 0..ROWS {
                        for vector in 0..VECTORS {
                            prefetch(c.at(row, vector * V::LANES));
                        }
                        prefetch(c.at(row, c.columns - 1));
                    }
                }
                write(c, sum::<V, ROWS, VECTORS>(*a, Matrix { across: 1, ..*b }), addend);
            },
        );
    }
}

#[inline(always)]
unsafe fn sum<V: Vector, const ROWS: usize, const VECTORS: usize>(a: Matrix, b: Matrix) -> [[V; VECTORS]; ROWS] {
    // SAFETY: `a` has `ROWS` rows, and `b` a row of `VECTORS` vectors for each of its columns.
    unsafe {
        let mut sums = [[V::splat(0.0); VECTORS]; ROWS];
        // Hidden, or the compiler would work each address out again for every term.
        let rows: [_; ROWS] = black_box(array::from_fn(|row| a.at(row, 0)));
        for term in 0..a.columns {
            let mut of_b = [V::splat(0.0); VECTORS];
            for (vector, of_b) in of_b.iter_mut().enumerate() {
                *of_b = V::load(b.at(term, vector * V::LANES), V::LANES);
            }
            for (sums, row) in sums.iter_mut().zip(rows) {
                let of_a = V::splat(*row.offset(term as isize * a.across));
                for (sum, of_b) in sums.iter_mut().zip(of_b) {
                    *sum = of_a.mul_add(of_b, *sum);
                }
            }
        }
        sums
    }
}

#[inline(always)]
unsafe fn write<V: Vector, const ROWS: usize, const VECTORS: usize>(
    c: Matrix,
    mut sums: [[V; VECTORS]; ROWS],
    addend: Addend,
) {
    let count = |vector: usize| if vector + 1 < VECTORS { V::LANES } else { c.columns - vector * V::LANES };
    // SAFETY: the counts end where the rows of `c` do.
    unsafe {
        // All loads come first, since one that overlaps an earlier masked store would wait for it.
        let added = match addend {
            Addend::Nothing => None,
            Addend::Destination => Some(c),
            Addend::Row(row) => Some(Matrix { start: row.cast_mut(), down: 0, ..c }),
        };
        if let Some(added) = added {
            for (row, sums) in sums.iter_mut().enumerate() {
                for (vector, sum) in sums.iter_mut().enumerate() {
                    *sum = sum.add(V::load(added.at(row, vector * V::LANES), count(vector)));
                }
            }
        }
        for (row, sums) in sums.iter().enumerate() {
            for (vector, sum) in sums.iter().enumerate() {
                sum.store(c.at(row, vector * V::LANES), count(vector));
            }
        }
    }
}
