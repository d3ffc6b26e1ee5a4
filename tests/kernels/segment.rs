//! Segments and sparse tensors, against plain loops and at their edges.

use bprop::prelude::*;

use crate::rearranged::{assert_elements, elements, indices, numbered};

#[test]
fn sorted_segments_continue_across_pieces() {
    let (count, width, segments) = (2003, 71, 1511);
    let (rows, mut ids) = (indices(1, count, 0..50), indices(2, count, 3..1500));
    ids.sort_unstable();
    let mut expected = vec![0.0; segments * width];
    for (&row, &id) in rows.iter().zip(&ids) {
        (0..width).for_each(|at| expected[id as usize * width + at] += (row as usize * width + at) as f64);
    }
    let sums =
        numbered([50, width]).sparse_segment_sum_with_num_segments(Tensor::from(rows), Tensor::from(ids), segments);
    assert_elements(&sums, &expected);
}

#[test]
fn sampled_products_continue_across_pieces() {
    let (count, width) = (2003, 37);
    let (points, a) = (indices(3, 2 * count, 0..19), numbered([19, width]));
    let rows = elements(&a);
    let row = |at: i64| &rows[at as usize * width..][..width];
    let dot = |point: &[i64]| row(point[0]).iter().zip(row(point[1])).map(|(a, b)| a * b).sum();
    let expected: Vec<f64> = points.chunks(2).map(dot).collect();
    assert_elements(&SampledMatmul.call((Tensor::from_vec([count, 2], points), &a, &a)), &expected);
}

#[test]
fn entries_sort_stably_in_a_shape_of_any_size() {
    let points = indices(4, 2 * 301, 0..9);
    let mut order: Vec<usize> = (0..301).collect();
    order.sort_by_key(|&entry| &points[2 * entry..][..2]);
    let expected: Vec<f64> = order.into_iter().map(|entry| entry as f64).collect();
    for extent in [9, usize::MAX] {
        let inputs = (Tensor::from_vec([301, 2], points.clone()), numbered([301]));
        assert_elements(&SparseReorder { shape: vec![extent; 2] }.call::<Tensor>(inputs).1, &expected);
    }
}

#[test]
fn an_infinite_member_is_not_an_empty_segment() {
    let x = Tensor::from([f64::NEG_INFINITY, f64::NAN, 1.0]);
    let largest = elements(&x.unsorted_segment_max(Tensor::from([0i64, 2, 2]), 3));
    assert_eq!(largest[..2], [f64::NEG_INFINITY, f64::MIN]);
    assert!(largest[2].is_nan());
}

#[test]
fn ties_share_a_gradient_and_dropped_slices_get_none() {
    let smallest = |x: &Tensor| x.unsorted_segment_min(Tensor::from([0i64, 0, -1, 0]), 2).sum();
    assert_elements(&grad(smallest)(&Tensor::from([0.0, 1.0, 0.0, 0.0])).unwrap(), &[0.5, 0.0, 0.0, 0.5]);
}

#[test]
fn a_product_of_zeros_has_its_third_derivative() {
    let product = |x: &Tensor| x.unsorted_segment_prod(Tensor::from([0i64; 4]), 1).sum();
    let entry = |gradient: Result<Tensor>, at: i64| gradient.map(|all| all.gather(Tensor::scalar(at), 0));
    let first = |x: &Tensor| entry(grad(product)(x), 0);
    let second = |x: &Tensor| entry(grad(first)(x), 1);
    assert_elements(&grad(second)(&Tensor::from([0.0, 0.0, 0.0, 5.0])).unwrap(), &[0.0, 0.0, 5.0, 0.0]);
}

#[test]
fn a_product_in_range_survives_its_steps() {
    let product = |x: &Tensor| x.unsorted_segment_prod(Tensor::from([0i64; 4]), 1).sum();
    let (huge, tiny) = (2f64.powi(600), 2f64.powi(-600));
    let x = Tensor::from([huge, huge, tiny, tiny]);
    assert_elements(&product(&x), &[1.0]);
    assert_elements(&grad(product)(&x).unwrap(), &[tiny, tiny, huge, huge]);
}

#[test]
fn a_mean_in_range_survives_its_sum() {
    let (rows, ids) = (Tensor::from([0i64, 1]), Tensor::from([0i64, 0]));
    assert_elements(&Tensor::from([f64::MAX; 2]).sparse_segment_mean(rows, ids), &[f64::MAX]);
}

#[test]
fn a_crowded_row_of_a_long_table_keeps_its_small_terms() {
    // One by one, `f32` would lose each term after the first.
    let (count, extent, first) = (1001, 500, 2f32.powi(24));
    let terms = Tensor::from([vec![first], vec![1.0; count - 1]].concat());
    let (ids, table) = (Tensor::from(vec![0i64; count]), Tensor::zeros(DType::F32, [extent]));
    let points = Tensor::zeros(DType::I64, [count, 2]);
    let sums = [
        terms.unsorted_segment_sum(&ids, extent),
        TensorScatterAdd.call((&table, ids.expand_dims(1), &terms)),
        ScatterAddWithAxis { axis: 0 }.call((&table, &ids, &terms)),
        SparseTensorDenseMatmul::new(vec![extent, 1]).call((points, &terms, Tensor::ones(DType::F32, [1, 1]))),
        RowTensorToDense.call(MakeRowTensor { dense_shape: vec![extent] }.call::<Tensor>((&ids, &terms))),
    ];
    for (at, sum) in sums.iter().enumerate() {
        assert_eq!(sum.to_vec::<f32>().unwrap()[0], first + 1000.0, "sum {at}");
    }
}
