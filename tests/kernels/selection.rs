//! Advanced indices, searches and order statistics, against plain loops and sorting.

use bprop::v2::prelude::*;

use crate::rearranged::{assert_picks, indices};

fn integers(tensor: &Tensor) -> Vec<i64> {
    tensor.cast(DType::I64).to_vec().unwrap()
}

#[test]
fn indices_that_lie_apart_broadcast_and_come_first() {
    let (rows, columns) = (indices(1, 5, -7..7), indices(2, 6, 0..4));
    let both = [Tensor::from_vec([5, 1], rows.clone()), Tensor::from(columns.clone())];
    let read = |x: &Tensor| AdvancedIndex { axes: Some(vec![0, 2]) }.call((x, &both));
    let source = |[i, j, k, l]: [usize; 4]| Some([rows[i].rem_euclid(7) as usize, k, columns[j] as usize, l]);
    assert_picks(read, ([7, 3, 4, 2], [5, 6, 3, 2]), source);
}

#[test]
fn searches_continue_across_rows_and_pieces() {
    let (sorted, values) = (Tensor::from_vec([3, 37], indices(3, 111, 0..20)).sort(1).0, indices(4, 3 * 901, -1..21));
    let (rows, tensor) = (integers(&sorted), Tensor::from_vec([3, 901], values.clone()));
    for right in [false, true] {
        let place = |(at, &value): (usize, &i64)| {
            rows[at / 901 * 37..][..37].partition_point(|&own| own < value + i64::from(right)) as i64
        };
        let found = SearchSorted { right, ..SearchSorted::default() }.call((&sorted, &tensor));
        assert_eq!(integers(&found), values.iter().enumerate().map(place).collect::<Vec<_>>());
    }
}

#[test]
fn order_statistics_are_those_of_a_stable_sort() {
    let x = Tensor::from_vec([90, 51], indices(5, 90 * 51, -4..5)).cast(DType::F32);
    let (sorted, order) = x.sort(1);
    for (place, (values, positions)) in [(6, x.kthvalue(7usize, 1)), (25, x.median_over(1))] {
        assert_eq!(integers(&values), integers(&sorted.index_axis(1, place)));
        assert_eq!(integers(&positions), integers(&order.index_axis(1, place)));
    }
    let every = Quantile { dim: Some(1), interpolation: QuantileInterpolation::Nearest, ..Quantile::default() };
    let found: Tensor = every.call((&x, Tensor::linspace(DType::F32, 0.0, 1.0, 51)));
    assert_eq!(integers(&found.t()), integers(&sorted));
}

#[test]
fn what_is_found_leads_back_to_the_tensor() {
    let x = Tensor::from_vec([7, 5, 9], indices(6, 315, -3..4));
    let (distinct, inverse, counts) = x.unique();
    assert_eq!((integers(&distinct), integers(&distinct.take(&inverse))), ((-3..4).collect(), integers(&x)));
    assert_eq!(integers(&counts), integers(&inverse.flatten_all().bincount(None::<Tensor>)));
    let at_coordinates = x.index(&x.nonzero().unstack(1));
    assert_eq!(integers(&at_coordinates), integers(&x).into_iter().filter(|&value| value != 0).collect::<Vec<_>>());
}

#[test]
fn a_long_list_has_the_distinct_elements_of_a_set() {
    for range in [-40_000..40_000, 0..2, 5..6] {
        let all = indices(9, 70_000, range);
        let (distinct, places, counts) = Tensor::from(all.clone()).unique();
        assert_eq!(integers(&distinct.gather(places, 0)), all);
        assert_eq!(integers(&counts.sum()), [70_000]);
        assert_eq!(integers(&distinct), Vec::from_iter(std::collections::BTreeSet::from_iter(all)));
    }
}

#[test]
fn a_long_scatter_keeps_each_place_s_largest() {
    let (places, values) = (indices(7, 3000, 0..1500), indices(8, 3000, -99..99));
    let mut expected = vec![0; 1500];
    places
        .iter()
        .zip(&values)
        .for_each(|(&place, &value)| expected[place as usize] = value.max(expected[place as usize]));
    let zeros = Tensor::zeros(DType::I64, [1500]);
    let found = zeros.scatter_reduce(Tensor::from(places), Tensor::from(values), 0, PlaceReduction::Amax);
    assert_eq!(integers(&found), expected);
}

#[test]
fn a_range_of_integers_is_exact_to_the_ends_of_its_dtype() {
    assert_eq!(integers(&Tensor::arange(DType::I64, i64::MAX - 3, i64::MAX, 2)), [i64::MAX - 3, i64::MAX - 1]);
    assert_eq!(integers(&Tensor::arange(DType::I64, i64::MAX, i64::MIN, i64::MIN)), [i64::MAX, -1]);
    let refusal = Tensor::arange(DType::I32, 0, 1i64 << 32, 1 << 31).meta().unwrap_err().to_string();
    assert!(refusal.starts_with("Arange") && refusal.contains("do not fit"), "{refusal}");
}
