//! Between dense matrices and batches of CSR matrices, which are five vectors.

use super::{require_starts, runs_of};
use crate::compute::scratch::collected;
use crate::index::rows::{Rows, require_possible, require_shape, require_within};
use crate::prelude::*;

/// The number of matrices, and their rows and columns.
fn extents(dense_shape: &[usize]) -> Result<[usize; 3]> {
    require_possible(dense_shape, 1)?;
    match *dense_shape {
        [rows, columns] => Ok([1, rows, columns]),
        [batches, rows, columns] => Ok([batches, rows, columns]),
        _ => Err(error!(Value, "the dense shape must have rank 2 or 3, not {dense_shape:?}")),
    }
}

/// The number of entries.
fn count_entries(dense_shape: &[usize], [batch_pointers, row_pointers, col_indices]: [&Abstract; 3]) -> Result<usize> {
    let [batches, rows, _] = extents(dense_shape)?;
    require_shape("x_batch_pointers", batch_pointers, &[batches + 1])?;
    require_shape("x_row_pointers", row_pointers, &[batches * (rows + 1)])?;
    require_shape("x_col_indices", col_indices, &[col_indices.size()]).map(|()| col_indices.size())
}

/// The row-major position of each entry.
fn positions(dense_shape: &[usize], [batch_pointers, row_pointers, col_indices]: [&[i64]; 3]) -> Result<Vec<i64>> {
    let [_, rows, columns] = extents(dense_shape)?;
    require_starts("x_batch_pointers", batch_pointers, col_indices.len())?;
    require_within("x_col_indices", col_indices, 0..columns as i64)?;
    let mut found = collected(col_indices.iter().copied())?;
    for (batch, (ends, starts)) in batch_pointers.windows(2).zip(row_pointers.chunks(rows + 1)).enumerate() {
        let own = &mut found[ends[0] as usize..ends[1] as usize];
        require_starts("x_row_pointers", starts, own.len())?;
        own.iter_mut().zip(runs_of(starts)).for_each(|(at, row)| *at += ((batch * rows + row) * columns) as i64);
    }
    Ok(found)
}

/// The dense form of a CSR matrix, or of a batch of them. Entries at one place add up.
///
/// `x_dense_shape` has two or three extents. `x_batch_pointers` says where each matrix's entries start, and
/// `x_row_pointers` holds each matrix's own `indptr`, one after another.
#[primitive(
    inputs(x_dense_shape, x_batch_pointers, x_row_pointers, x_col_indices, x_values),
    no_grad(x_dense_shape, x_batch_pointers, x_row_pointers, x_col_indices),
    linear(x_values),
    methods()
)]
pub struct CSRSparseMatrixToDense;

#[forward]
impl CSRSparseMatrixToDense {
    fn infer(
        x_dense_shape: Indices,
        x_batch_pointers: &Abstract,
        x_row_pointers: &Abstract,
        x_col_indices: &Abstract,
        x_values: &Abstract,
    ) -> Result<Abstract> {
        ensure!(x_dense_shape.len() <= 3, Value, "the dense shape must have rank 2 or 3, not {}", x_dense_shape.len());
        let is_shape = x_dense_shape.shape().len() == 1 && x_dense_shape.iter().all(|&extent| extent >= 0);
        ensure!(is_shape, Value, "`x_dense_shape` must be a vector without negative extents");
        let shape: Shape = x_dense_shape.iter().map(|&extent| extent as usize).collect();
        require_shape(
            "x_values",
            x_values,
            &[count_entries(&shape, [x_batch_pointers, x_row_pointers, x_col_indices])?],
        )?;
        Ok(x_values.with_shape(shape))
    }

    fn kernel<T: Number>(
        _x_dense_shape: Indices,
        x_batch_pointers: Indices,
        x_row_pointers: Indices,
        x_col_indices: Indices,
        x_values: In<T>,
        mut y: Out<T>,
    ) -> Result<()> {
        let places = positions(y.shape(), [&x_batch_pointers, &x_row_pointers, &x_col_indices])?;
        Rows::leading(places.into(), &[y.len()], 1).add(&x_values, &mut y);
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let [shape, batches, rows, columns] =
            [vec![2i32, 2, 2], vec![0, 1, 4], vec![0, 0, 1, 0, 2, 3], vec![1, 0, 0, 1]].map(Tensor::from);
        vec![Sample::new(Self, (shape, batches, rows, columns, Sample::floats([4])))]
    }
}

#[bprop("CSRSparseMatrixToDense", native, fallback)]
fn csr_sparse_matrix_to_dense(x_batch_pointers: Node, x_row_pointers: Node, x_col_indices: Node, dout: Node) -> Grads {
    let pattern = (x_batch_pointers, x_row_pointers, x_col_indices);
    let places: Node = CSRSparseMatrixPositions { dense_shape: dout.shape().to_vec() }.call(pattern);
    Grads { x_values: dout.reshape([dout.size()]).gather(places, 0) }
}

/// The `i64` row-major position at which `CSRSparseMatrixToDense` adds each entry.
#[primitive(
    inputs(x_batch_pointers, x_row_pointers, x_col_indices),
    no_grad(x_batch_pointers, x_row_pointers, x_col_indices),
    methods()
)]
pub struct CSRSparseMatrixPositions {
    /// The shape of the dense matrix, or of the batch.
    pub dense_shape: Vec<usize>,
}

#[forward]
impl CSRSparseMatrixPositions {
    fn infer(
        &self,
        x_batch_pointers: &Abstract,
        x_row_pointers: &Abstract,
        x_col_indices: &Abstract,
    ) -> Result<Abstract> {
        let count = count_entries(&self.dense_shape, [x_batch_pointers, x_row_pointers, x_col_indices])?;
        Ok(Abstract::new(DType::I64, [count]))
    }

    fn kernel(
        &self,
        x_batch_pointers: Indices,
        x_row_pointers: Indices,
        x_col_indices: Indices,
        mut y: Unfilled<i64>,
    ) -> Result<()> {
        y.copy_from_slice(&positions(&self.dense_shape, [&x_batch_pointers, &x_row_pointers, &x_col_indices])?);
        Ok(())
    }
}

/// The elements of a dense matrix, or of a batch of them, at the coordinates `indices`, in the five vectors that
/// `CSRSparseMatrixToDense` takes.
///
/// The coordinates come in any order, and those of one row keep theirs. The integer outputs have their dtype.
#[primitive(
    inputs(dense_input, indices),
    outputs(y_dense_shape, y_batch_pointers, y_row_pointers, y_col_indices, y_values),
    no_grad(indices),
    methods()
)]
pub struct DenseToCSRSparseMatrix;

#[forward]
impl DenseToCSRSparseMatrix {
    fn compose(dense_input: Node, indices: Node) -> Result<(Node, Node, Node, Node, Node)> {
        let (shape, dtype) = (dense_input.shape().to_vec(), indices.dtype());
        let is_narrow = shape.iter().chain(&indices.shape()[..]).all(|&extent| extent <= i32::MAX as usize);
        ensure!(is_narrow || dtype != DType::I32, Type, "`indices` must be i64 for shape {shape:?}");
        let places: Node = BroadcastPositions { shape: shape.clone(), sparse_shape: shape.clone() }.call(indices);
        let extents = Node::constant(&Tensor::from(shape.iter().map(|&extent| extent as i64).collect::<Vec<_>>()));
        let (batches, rows, columns, sorted) = CompressPositions { dense_shape: shape }.call(places);
        let [extents, batches, rows, columns] = [extents, batches, rows, columns].map(|wide| wide.cast(dtype));
        Ok((extents, batches, rows, columns, dense_input.reshape([dense_input.size()]).gather(sorted, 0)))
    }

    fn samples() -> Vec<Sample> {
        let indices = Tensor::from_vec([3, 3], vec![1i32, 0, 2, 0, 1, 1, 1, 0, 0]);
        vec![Sample::new(Self, (Sample::floats([2, 2, 3]), indices))]
    }
}

#[bprop("DenseToCSRSparseMatrix", native, fallback)]
fn dense_to_csr_sparse_matrix(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The `i64` pattern of the batch of CSR matrices with entries at some row-major `places`, and those in its order.
#[primitive(inputs(places), outputs(batch_pointers, row_pointers, col_indices, sorted), no_grad(places), methods())]
pub struct CompressPositions {
    /// The shape of the dense matrix, or of the batch.
    pub dense_shape: Vec<usize>,
}

#[forward]
impl CompressPositions {
    fn infer(&self, places: &Abstract) -> Result<Vec<Abstract>> {
        let ([batches, rows, _], count) = (extents(&self.dense_shape)?, places.size());
        Ok([batches + 1, batches * (rows + 1), count, count].map(|length| Abstract::new(DType::I64, [length])).into())
    }

    fn kernel(
        &self,
        places: Indices,
        mut batch_pointers: Out<i64>,
        mut row_pointers: Out<i64>,
        mut col_indices: Unfilled<i64>,
        mut sorted: Unfilled<i64>,
    ) -> Result<()> {
        let [batches, rows, columns] = extents(&self.dense_shape)?;
        require_within("places", &places, 0..(batches * rows * columns) as i64)?;
        // The matrix of a place, and where its row starts among all the row pointers.
        let home = |place: i64| {
            let line = place as usize / columns;
            (line / rows, line / rows * (rows + 1) + line % rows)
        };
        for (batch, row) in places.iter().copied().map(home) {
            batch_pointers[batch + 1] += 1;
            row_pointers[row + 1] += 1;
        }
        for counts in row_pointers.chunks_mut(rows + 1).chain([&mut batch_pointers[..]]) {
            (1..counts.len()).for_each(|at| counts[at] += counts[at - 1]);
        }
        let mut next = collected(row_pointers.iter().copied())?;
        for &place in places.iter() {
            let (batch, row) = home(place);
            let at = (batch_pointers[batch] + next[row]) as usize;
            (sorted[at], col_indices[at]) = (place, place % columns as i64);
            next[row] += 1;
        }
        Ok(())
    }
}
