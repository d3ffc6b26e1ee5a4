//! Row-sparse gradients across the ranks.

use bprop::prelude::*;
use bprop::value_and_sparse_grad;

use super::*;
use crate::support::*;

fn table() -> Tensor {
    Tensor::ones(DType::F64, [3, 2])
}

/// A loss whose gradient has `values` in `rows`.
fn looked_up(table: &Tensor, rows: &[i64], values: &[f64]) -> Tensor {
    let found: Tensor = SparseGatherV2 { axis: 0 }.call((table, Tensor::from(rows.to_vec())));
    (found * Tensor::from_vec([rows.len(), 2], values.to_vec())).sum()
}

#[test]
fn the_ranks_join_their_lists() {
    let (rank, ranks) = place();
    let lists: [(&[i64], &[f64]); 4] = [(&[2], &[2.0, 4.0]), (&[0], &[6.0, 8.0]), (&[], &[]), (&[2, 2], &[1.0; 4])];
    let rows: Vec<i64> = lists[..ranks].iter().flat_map(|list| list.0).copied().collect();
    let shares: [(Function<'_>, usize); 3] =
        [(&Tensor::mirror_mean, ranks), (&Tensor::mirror, 1), (&|x| x.all_reduce(ReduceOp::Sum), 1)];
    for (share, divisor) in shares {
        let expected: Vec<f64> =
            lists[..ranks].iter().flat_map(|list| list.1).map(|sum| sum / divisor as f64).collect();
        let loss = |table: &Tensor, (): &()| looked_up(&share(table), lists[rank].0, lists[rank].1);
        for gradient in in_every_engine(|table: &Tensor| Ok(value_and_sparse_grad(loss)(table, &())?.1), &table()) {
            let gradient = gradient.unwrap();
            assert_eq!(gradient.row_indices().to_vec::<i64>().unwrap(), rows);
            assert_eq!(values(&gradient.row_values()), expected);
        }
    }
}

#[test]
fn other_ranks_may_have_a_dense_gradient_or_none() {
    let (rank, ranks) = place();
    for is_dense in [false, true] {
        let loss = |(before, table, after): &(Tensor, Tensor, Tensor)| {
            let (before, table, after) = (before.mirror(), table.mirror(), after.mirror());
            match (rank, is_dense) {
                (0, _) => before + after + looked_up(&table, &[2, 2], &[1.0, 2.0, 3.0, 4.0]),
                (_, true) => before + after + table.sum(),
                (_, false) => before + after,
            }
        };
        let (all, dense) = (ranks as f64, if is_dense { ranks as f64 - 1.0 } else { 0.0 });
        let expected = [all, dense, dense, dense, dense, dense + 4.0, dense + 6.0, all];
        assert_gives(grad(loss), &(scalar(1.0), table(), scalar(1.0)), &expected);
    }
}

#[test]
fn only_the_rows_travel() {
    let (world, large) = (World::join().unwrap(), Tensor::ones(DType::F64, [100_000, 2]));
    let before = world.traffic().bytes;
    let loss = |table: &Tensor, (): &()| looked_up(&table.mirror(), &[7], &[1.0, 2.0]);
    assert!(value_and_sparse_grad(loss)(&large, &()).unwrap().1.is_row_sparse());
    assert_eq!(world.traffic().bytes - before, if place().1 > 1 { 8 + 8 + 16 } else { 0 });
}

#[test]
fn other_reductions_and_second_derivatives_are_dense() {
    let ranks = place().1 as f64;
    let largest = |table: &Tensor| looked_up(&table.all_reduce(ReduceOp::Max), &[1], &[1.0, 2.0]);
    assert_gives(grad(largest), &table(), &[0.0, 0.0, ranks, 2.0 * ranks, 0.0, 0.0]);
    let cubes = |table: &Tensor| {
        let found: Tensor = SparseGatherV2 { axis: 0 }.call((table.mirror_mean(), Tensor::from([1, 1])));
        (found.square() * &found).sum()
    };
    let expected = [0.0, 0.0, 12.0, 12.0, 0.0, 0.0];
    assert_gives(|at: &Tensor| hvp(cubes, at, &table()), &table(), &expected);
    assert_gives(|at: &Tensor| Ok(jvp(grad(cubes), at, &table())?.1), &table(), &expected);
}

#[test]
fn uneven_blocks_are_gathered_and_get_their_gradients() {
    // Rank r holds r rows, each equal to r.
    let (rank, ranks) = place();
    let (sizes, x) = (Tensor::from(Vec::from_iter(0..ranks as i32)), Tensor::full(DType::F64, [rank], rank as f64));
    let all = &[1.0, 2.0, 2.0, 3.0, 3.0, 3.0][..ranks * (ranks - 1) / 2];
    assert_gives(|x: &Tensor| x.all_gather_v(&sizes), &x, all);
    let squares = grad(|x: &Tensor| x.all_gather_v(&sizes).square().sum());
    assert_gives(squares, &x, &vec![(2 * rank * ranks) as f64; rank]);
}
