//! Decompositions that are blocked, batched or degenerate, against the identities that define them.

use bprop::prelude::*;

/// Above the side at which elimination goes to the library.
const SIDE: usize = 21;

fn random(shape: &[usize]) -> Tensor {
    let mut rng = fastrand::Rng::with_seed(shape.iter().sum::<usize>() as u64);
    Tensor::from_vec(shape, (0..shape.iter().product()).map(|_| rng.f64() - 0.5).collect())
}

fn identity(side: usize) -> Tensor {
    Tensor::ones(DType::F64, [side]).diag()
}

fn transposed(stack: &Tensor) -> Tensor {
    stack.transpose([0, 2, 1])
}

#[track_caller]
fn assert_close(found: Tensor, expected: &Tensor) {
    let error: f64 = (found - expected).abs().max().item().unwrap();
    assert!(error < 1e-9, "off by {error}");
}

#[test]
fn dense_adds_its_bias_to_every_row() {
    let (x, w, b) = (random(&[3, 41, 67]), random(&[53, 67]), random(&[53]));
    assert_close(Dense.call((&x, &w, &b)), &((x.expand_dims(2) * &w).sum_over(-1) + &b));
}

#[test]
fn solutions_satisfy_their_systems() {
    for (count, side, columns) in [(2, SIDE, 131), (131, 3, 2), (131, 8, 4), (3, 8, 5), (2, 1, 1)] {
        let (matrix, rhs) = (random(&[count, side, side]), random(&[count, side, columns]));
        assert_close(matrix.batch_matmul(matrix.solve(&rhs)), &rhs);
        assert_close(transposed(&matrix).batch_matmul(MatrixSolve { adjoint: true }.call((&matrix, &rhs))), &rhs);
    }
}

#[test]
fn factors_multiply_back() {
    for shape in [[2, SIDE + 4, SIDE], [2, SIDE, SIDE + 4]] {
        let x = random(&shape);
        let ((q, r), (s, u, v)) = (Qr { full_matrices: true }.call(&x), x.svd());
        assert_close(q.batch_matmul(&r), &x);
        assert_close((u * s.expand_dims(1)).batch_matmul(transposed(&v)), &x);

        let gram = x.batch_matmul(transposed(&x)) + identity(shape[1]);
        let (l, [w, v]) = (gram.cholesky(), gram.eigh().array());
        assert_close(l.batch_matmul(transposed(&l)), &gram);
        assert_close(gram.batch_matmul(&v), &(&v * w.expand_dims(1)));
    }
}

#[test]
fn determinant_of_an_exponential_is_the_exponential_of_the_trace() {
    let x = random(&[SIDE, SIDE]);
    assert_close(x.matrix_exp().det(), &x.trace().exp());
}

#[test]
fn determinant_is_smooth_at_singular_matrices_to_third_order() {
    bprop::declaration("MatrixDeterminant").unwrap().check(3).unwrap();
}

#[test]
fn a_singular_matrix_fails_its_whole_stack() {
    for side in [3, SIDE] {
        let mask = Tensor::from_vec([side], (0..side).map(|column| f64::from(column != 1)).collect());
        let x = random(&[2, side, side]) * mask;
        assert_eq!(x.det().to_vec::<f64>().unwrap(), [0.0; 2]);
        assert!(x.inverse().error().unwrap().to_string().contains("singular"));
    }
}

#[test]
fn values_that_are_not_finite_are_refused_or_spread() {
    for bad in [f64::NAN, f64::INFINITY] {
        let x = random(&[SIDE, SIDE]) * bad;
        for refused in [x.svd().0, x.qr().0, x.eigh()[0].clone(), x.cholesky()] {
            assert!(refused.error().is_some());
        }
        for spread in [x.matrix_exp(), x.det(), x.inverse(), x.cofactors()] {
            assert!(spread.is_nan().all().item::<bool>().unwrap());
        }
    }
}

#[test]
fn distances_match_their_definition() {
    let points = (random(&[2, 111, 19]), random(&[2, 67, 19]));
    let plain =
        value_and_grad(|(a, b): &(Tensor, Tensor)| (a.expand_dims(2) - b.expand_dims(1)).norm(-1).sin().sum())(&points);
    let found = value_and_grad(|(a, b): &(Tensor, Tensor)| a.cdist(b, 2.0).sin().sum())(&points);
    let ((expected, (da, db)), (value, gradients)) = (plain.unwrap(), found.unwrap());
    assert_close(value, &expected);
    assert_close(gradients.0, &da);
    assert_close(gradients.1, &db);
}

#[test]
fn the_columns_that_complete_a_basis_follow_its_span() -> Result<()> {
    let checker = bprop::v2::Checker::new().given_shapes_only();
    let (qr, svd) = (Qr { full_matrices: true }, Svd { full_matrices: true, compute_uv: true });
    checker.call(qr.clone(), Sample::floats([3, 2]))?;
    checker.call(svd.clone(), Sample::floats([2, 3]))?;
    let projector =
        |basis: Tensor| basis.slice([0, 2], [-1, -1]).matmul(basis.slice([0, 2], [-1, -1]).transpose([1, 0]));
    checker
        .function(|x: &Tensor| (projector(qr.call(x).0), projector(svd.call(x).1)), &Sample::floats([5, 2]))
        .map(drop)
}
