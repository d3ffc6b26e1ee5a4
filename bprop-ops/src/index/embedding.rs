//! Looking up rows in one shard of a larger table.

use super::rows::{NOWHERE, Rows};
use crate::batching::{Larger, numbers};
use crate::compute::scratch::collected;
use crate::prelude::*;
use crate::sparse::looked_up;

/// The row of a shard that an index names.
#[inline(always)]
fn row_of(index: i64, offset: i64, rows: usize) -> i64 {
    index.checked_sub(offset).filter(|&row| row >= 0 && (row as usize) < rows).unwrap_or(NOWHERE)
}

/// Row `index - offset` of the matrix `params`, for each of the `indices`.
///
/// A row outside the matrix reads as zeros and passes no gradient, so `params` can be one shard of a larger table.
#[primitive(
    inputs(params, indices),
    no_grad(indices),
    linear(params),
    separable(indices),
    batch(stack(indices), with = from_many_tables)
)]
pub struct EmbeddingLookup {
    /// The index of the first row.
    pub offset: i64,
}

#[forward]
impl EmbeddingLookup {
    fn infer(params: &Abstract, indices: &Abstract) -> Result<Abstract> {
        ensure!(params.rank() == 2, Value, "`params` must be a matrix, not of shape {:?}", params.shape());
        Ok(params.with_shape(indices.shape().inserting(indices.rank(), params.shape()[1])))
    }

    fn kernel<T: Storable>(&self, params: In<T>, indices: Indices, mut y: Unfilled<T>) -> Result<()> {
        let positions = collected(indices.iter().map(|&index| row_of(index, self.offset, params.shape()[0])))?;
        Rows::leading(positions.into(), params.shape(), 1).gather(&params, &mut y);
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { offset: 2 }, (Sample::floats([3, 2]), Tensor::from([4i64, 1, 2, 5, 4])))]
    }
}

fn from_many_tables(&EmbeddingLookup { offset }: &EmbeddingLookup, inputs: &[Batched]) -> Larger {
    let [params, indices] = inputs else { return None };
    params.shared().is_none().then(|| {
        let rows = params.shape()[0];
        let own: Tensor = ShardRows { offset, rows }.call(indices.stacked());
        let joined = own.less(0).select(&own, &own + numbers(params.count(), indices.shape().len()) * rows as i64);
        vec![params.folded().embedding_lookup(joined, 0)]
    })
}

#[bprop("EmbeddingLookup")]
fn embedding_lookup(params: Node, indices: Node, offset: i64, dout: Node) -> Grads {
    let rows = params.shape()[0];
    Grads { params: dout.unsorted_segment_sum(ShardRows { offset, rows }.call::<Node>(indices), rows) }
}

#[bprop("EmbeddingLookup", fallback)]
fn embedding_lookup_by_rows(params: Node, indices: Node, offset: i64, dout: Node) -> Grads {
    Grads { params: looked_up(params, ShardRows { offset, rows: params.shape()[0] }.call(indices), dout) }
}

/// The `i64` row `index - offset` that `EmbeddingLookup` reads for each of the `indices`, or -1 where it reads none.
#[primitive(inputs(indices), no_grad(indices), batch(stack(indices)), methods())]
pub struct ShardRows {
    /// The index of the first row.
    pub offset: i64,
    /// The number of rows.
    pub rows: usize,
}

#[forward]
impl ShardRows {
    fn infer(indices: &Abstract) -> Abstract {
        indices.with_dtype(DType::I64)
    }

    fn kernel(&self, indices: Indices, mut y: Unfilled<i64>) {
        y.iter_mut().zip(indices.iter()).for_each(|(row, &index)| *row = row_of(index, self.offset, self.rows));
    }
}
