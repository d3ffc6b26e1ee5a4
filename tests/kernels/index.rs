//! Gathers and scatters, against the position that each element should come from.

use bprop::prelude::*;

use crate::rearranged::{assert_picks, assert_refusal, indices};

#[test]
fn batched_rows_continue_across_pieces() {
    for (count, width) in [(23_011, 1), (701, 37)] {
        let picks = indices(1, 2 * count, -29..29);
        let tensor = Tensor::from_vec([2, count], picks.clone());
        let gather = |x: &Tensor| Gather { axis: 2, batch_dims: 1 }.call((x, &tensor));
        let source = |[b, i, j, k]: [usize; 4]| Some([b, i, picks[b * count + j].rem_euclid(29) as usize, k]);
        assert_picks(gather, ([2, 2, 29, width], [2, 2, count, width]), source);
    }
}

#[test]
fn single_elements_continue_across_pieces() {
    let (from, to) = ([43, 50, 41], [43, 47, 37]);
    let picks = indices(2, to.iter().product(), -41..41);
    for axis in 0..3 {
        let gather = |x: &Tensor| x.gather_elements(Tensor::from_vec(to, picks.clone()), axis);
        assert_picks(gather, (from, to), |mut at| {
            at[axis] = picks[(at[0] * to[1] + at[1]) * to[2] + at[2]].rem_euclid(from[axis] as i64) as usize;
            Some(at)
        });
    }
}

#[test]
fn a_shard_gives_zeros_for_the_rows_of_others() {
    let picks = [indices(3, 2001, 0..40), vec![i64::MIN, i64::MAX]].concat();
    let lookup = |x: &Tensor| x.embedding_lookup(Tensor::from(picks.clone()), 10);
    let source = |[i, j]: [usize; 2]| (10..30).contains(&picks[i]).then(|| [picks[i] as usize - 10, j]);
    assert_picks(lookup, ([20, 35], [2003, 35]), source);
}

#[test]
fn the_last_update_of_a_place_wins() {
    let picks = indices(4, 2 * 90, 0..7);
    let points = Tensor::from_vec([90, 2], picks.clone());
    let update = |updates: &Tensor| Tensor::zeros(DType::F64, [7, 8, 3]).scatter_nd_update(&points, updates);
    let last = |[i, j, k]: [usize; 3]| picks.chunks(2).rposition(|at| at == [i as i64, j as i64]).map(|last| [last, k]);
    assert_picks(update, ([90, 3], [7, 8, 3]), last);
}

#[test]
fn masks_broadcast() {
    let mask = Tensor::from_vec([3, 1], vec![true, false, true]);
    assert_picks(|x| x.masked_select(&mask), ([5, 3, 7], [70]), |[at]| Some([at / 14, at / 7 % 2 * 2, at % 7]));
    let scatter = |source: &Tensor| Tensor::zeros(DType::F64, [3, 4]).masked_scatter(&mask, source);
    assert_picks(scatter, ([11], [3, 4]), |[i, j]| (i != 1).then_some([i * 2 + j]));
}

#[test]
fn many_updates_of_one_place_lose_no_digits() {
    const COUNT: usize = 100_001;
    let (zero, terms) = (Tensor::zeros(DType::F32, [1]), Tensor::full(DType::F32, [COUNT], 0.1));
    let places = Tensor::from(vec![0i64; COUNT]);
    let sums = [zero.scatter_add(&places, &terms, 0), -zero.scatter_nd_sub(places.expand_dims(1), &terms)];
    for sum in sums {
        assert_eq!(sum.item::<f32>().unwrap(), (f64::from(0.1f32) * COUNT as f64) as f32);
    }
}

#[test]
fn indices_out_of_range_are_refused() {
    let x = Tensor::from([1.0, 2.0]);
    for index in [i64::MIN, -3, 2, i64::MAX] {
        assert_refusal(&x.gather(Tensor::from([0, index]), 0), &["Gather", &index.to_string()]);
        assert_refusal(&x.gather_elements(Tensor::from([index]), 0), &["GatherD", &index.to_string()]);
    }
    assert_refusal(&x.sparse_gather(Tensor::from([-1i64]), 0), &["SparseGatherV2", "-1"]);
}
