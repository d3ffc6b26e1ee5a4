//! Factors and contractions, against the products that define them.

use bprop::v2::prelude::*;

use crate::twins::assert_twins;

#[test]
fn large_factors_multiply_back_also_past_a_column_without_a_pivot() {
    for (m, n) in [(19, 27), (27, 19)] {
        let rebuilt = |x: &[Tensor]| {
            let ((lu, p), side) = (x[0].lu(), m.min(n));
            let l = lu.narrow(1, 0, side).tril(-1) + Tensor::eye(DType::F64, m).narrow(1, 0, side);
            l.matmul(lu.narrow(0, 0, side).triu(0)).gather(p.argsort(0), 0)
        };
        let x = Sample::floats([m, n]);
        assert_twins(rebuilt, |x| x[0].clone(), std::slice::from_ref(&x));
        let singular = x.index_fill(Tensor::from([3i64]), 0.0, 1);
        assert!((rebuilt(std::slice::from_ref(&singular)) - singular).abs().max().item::<f64>().unwrap() < 1e-13);
    }
}

#[test]
fn a_tridiagonal_system_is_solved_as_its_matrix_is() {
    let dense = |x: &[Tensor]| {
        let band =
            |row: i64, start: usize| MatrixDiag { k: 1 - row }.call::<Tensor>(x[0].get(row).narrow(0, start, 23));
        (band(0, 0) + x[0].get(1).matrix_diag() + band(2, 1)).solve(&x[1])
    };
    // The diagonal is small enough for some rows to be exchanged.
    let diagonals = Sample::within([3, 24], 0.5..1.5) * Tensor::from([[1.0], [1.0], [-1.0]]);
    assert_twins(|x| x[0].tridiagonal_solve(&x[1]), dense, &[diagonals, Sample::floats([24, 3])]);
}

#[test]
fn random_equations_are_their_broadcast_sums() {
    let (mut random, extents) = (fastrand::Rng::with_seed(1), [2, 3, 1, 2, 4]);
    for count in [1, 2, 2, 3, 3, 4, 5, 8] {
        let mut term = || {
            let mut labels: Vec<usize> = (0..5).filter(|_| random.bool()).collect();
            random.shuffle(&mut labels);
            labels
        };
        let (mut terms, kept): (Vec<_>, _) = ((1..count).map(|_| term()).collect(), term());
        terms.push(vec![4, 0, 3, 1, 2]);
        let text = |labels: &Vec<usize>| labels.iter().map(|&label| char::from(b'a' + label as u8)).collect::<String>();
        let equation = format!("{}->{}", terms.iter().map(text).collect::<Vec<_>>().join(","), text(&kept));
        let shape = |labels: &Vec<usize>| labels.iter().map(|&label| extents[label]).collect::<Shape>();
        let plain = |xs: &[Tensor]| {
            let spread = |(x, labels): (&Tensor, &Vec<usize>)| {
                let order: Vec<usize> =
                    (0..5).filter_map(|label| labels.iter().position(|&own| own == label)).collect();
                x.transpose(order)
                    .reshape([0, 1, 2, 3, 4].map(|label| if labels.contains(&label) { extents[label] } else { 1 }))
            };
            let product = xs.iter().zip(&terms).map(spread).reduce(|all, x| all * x).unwrap();
            let order: Vec<usize> = (0..5).filter(|label| !kept.contains(label)).chain(kept.iter().copied()).collect();
            product.transpose(order).expand_dims(0).sum_to(shape(&kept))
        };
        let inputs: Vec<Tensor> = terms.iter().map(|labels| Sample::floats(shape(labels))).collect();
        assert_twins(|xs| Einsum { equation: equation.clone() }.call(xs), plain, &inputs);
    }
}
