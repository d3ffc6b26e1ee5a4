//! Keeping a band of diagonals in each matrix.

use bprop::kernel::parallel;

use crate::index::rows::PIECE;
use crate::prelude::*;

fn matrices(x: &Abstract) -> Result<Abstract> {
    ensure!(x.rank() >= 2, Value, "`x` must have rank 2 or more, not shape {:?}", x.shape());
    Ok(x.clone())
}

/// Copies the entries `(i, j)` with `j - i` from `lowest` to `highest`, and zeroes the others.
fn keep_band<T: Element>(x: &In<T>, y: &mut [T], lowest: i64, highest: i64) {
    let &[.., rows @ (1..), columns @ (1..)] = &x.shape()[..] else { return };
    let lines = PIECE.div_ceil(columns);
    parallel(y.chunks_mut(lines * columns).zip(x.chunks(lines * columns)).enumerate(), |(piece, (y, x))| {
        let row_numbers = (0..rows as i64).cycle().skip(piece * lines % rows);
        for ((y, x), row) in y.chunks_exact_mut(columns).zip(x.chunks_exact(columns)).zip(row_numbers) {
            let start = row.saturating_add(lowest).clamp(0, columns as i64);
            let end = (row + 1).saturating_add(highest).clamp(start, columns as i64) as usize;
            let start = start as usize;
            y[..start].fill(T::ZERO);
            y[start..end].copy_from_slice(&x[start..end]);
            y[end..].fill(T::ZERO);
        }
    });
}

/// The lower triangle of each matrix in the last two axes, with zeros above it.
#[primitive(inputs(x), linear(x), batch(stack(x)), methods(tril(diagonal)))]
pub struct Tril {
    /// The highest diagonal that is kept. 0 is the main one, and positive ones lie above it.
    #[default(0)]
    pub diagonal: i64,
}

#[forward]
impl Tril {
    fn infer(x: &Abstract) -> Result<Abstract> {
        matrices(x)
    }

    fn kernel<T: Element>(&self, x: In<T>, mut y: Unfilled<T>) {
        keep_band(&x, &mut y, i64::MIN, self.diagonal);
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { diagonal: -1 }, Sample::floats([2, 3, 2]))]
    }
}

#[bprop("Tril", complex)]
fn tril(diagonal: i64, dout: Node) -> Grads {
    Grads { x: dout.tril(diagonal) }
}

/// The upper triangle of each matrix in the last two axes, with zeros below it.
#[primitive(inputs(x), linear(x), batch(stack(x)), methods(triu(diagonal)))]
pub struct Triu {
    /// The lowest diagonal that is kept. 0 is the main one, and positive ones lie above it.
    #[default(0)]
    pub diagonal: i64,
}

#[forward]
impl Triu {
    fn infer(x: &Abstract) -> Result<Abstract> {
        matrices(x)
    }

    fn kernel<T: Element>(&self, x: In<T>, mut y: Unfilled<T>) {
        keep_band(&x, &mut y, self.diagonal, i64::MAX);
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { diagonal: 1 }, Sample::floats([3, 4]))]
    }
}

#[bprop("Triu", complex)]
fn triu(diagonal: i64, dout: Node) -> Grads {
    Grads { x: dout.triu(diagonal) }
}

/// The main diagonal of each matrix in the last two axes and its neighbours, with zeros outside them.
#[primitive(inputs(x), linear(x), batch(stack(x)))]
pub struct MatrixBandPart {
    /// The number of diagonals that are kept below the main one; all of them if negative.
    pub lower: i64,
    /// The number of diagonals that are kept above the main one; all of them if negative.
    pub upper: i64,
}

#[forward]
impl MatrixBandPart {
    fn infer(x: &Abstract) -> Result<Abstract> {
        matrices(x)
    }

    fn kernel<T: Element>(&self, x: In<T>, mut y: Unfilled<T>) {
        let [below, above] = [self.lower, self.upper].map(|count| if count < 0 { i64::MAX } else { count });
        keep_band(&x, &mut y, -below, above);
    }

    fn samples() -> Vec<Sample> {
        [(1, 0), (0, -1)].sampled(|(lower, upper)| Sample::new(Self { lower, upper }, Sample::floats([3, 3])))
    }
}

#[bprop("MatrixBandPart", complex)]
fn matrix_band_part(primitive: MatrixBandPart, dout: Node) -> Grads {
    Grads { x: primitive.call(dout) }
}
