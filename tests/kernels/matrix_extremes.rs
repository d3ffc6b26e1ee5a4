//! Products, convolutions and decompositions on long sums, near points, ties and the ends of the range.

use bprop::prelude::*;

fn matrix<const N: usize>(rows: &[[f64; N]]) -> Tensor {
    Tensor::from_vec([rows.len(), N], rows.as_flattened().to_vec())
}

fn random(shape: &[usize]) -> Tensor {
    let mut rng = fastrand::Rng::with_seed(shape.iter().sum::<usize>() as u64);
    Tensor::from_vec(shape, (0..shape.iter().product()).map(|_| rng.f64() - 0.5).collect())
}

fn filled(shape: &[usize], value: f32) -> Tensor {
    Tensor::from_vec(shape, vec![value; shape.iter().product()])
}

fn values(x: &Tensor) -> Vec<f64> {
    x.cast(DType::F64).to_vec().unwrap()
}

/// Each entry is within `relative` of its own expected value, or `absolute`. One expected value stands for all.
#[track_caller]
fn assert_within(found: &Tensor, expected: &[f64], relative: f64, absolute: f64) {
    assert!(expected.len() == 1 || expected.len() == found.size());
    for (at, (found, &expected)) in values(found).into_iter().zip(expected.iter().cycle()).enumerate() {
        let is_close = found == expected || (found - expected).abs() <= relative * expected.abs() + absolute;
        assert!(is_close, "entry {at} is {found:e}, not {expected:e}");
    }
}

/// The gradient in each engine.
fn gradients(loss: impl Fn(&Tensor) -> Tensor + Sync, x: &Tensor) -> [Tensor; 2] {
    [grad(&loss)(x).unwrap(), jit(grad(&loss))(x).unwrap()]
}

#[test]
fn long_products_of_any_shape_do_not_drift() {
    const K: usize = 1 << 19;
    for (m, n) in [(1, 1), (1, 3), (3, 1), (2, 2)] {
        for (transpose_a, transpose_b) in [(false, false), (false, true), (true, false), (true, true)] {
            let a = filled(&if transpose_a { [K, m] } else { [m, K] }, 0.1);
            let b = filled(&if transpose_b { [n, K] } else { [K, n] }, 1.0);
            assert_within(&MatMul { transpose_a, transpose_b }.call((a, b)), &[0.1 * K as f64], 1e-5, 0.0);
        }
    }
    let biased = Dense.call((filled(&[1, K], 0.1), filled(&[2, K], 1.0), filled(&[2], 1e4)));
    assert_within(&biased, &[0.1 * K as f64 + 1e4], 1e-5, 0.0);
}

#[test]
fn long_sums_over_images_do_not_drift() {
    const N: usize = 1 << 17;
    for shape in [[1, 8, 1, N], [N / 4, 8, 1, 1], [1, 1, 1, 8 * N]] {
        let (x, group) = (filled(&shape, 0.1), shape[1]);
        let sum = |w: &Tensor| Conv2D { group, ..Conv2D::default() }.call((&x, w)).sum();
        let dw = grad(sum)(&filled(&[group, 1, 1, 1], 1.0)).unwrap();
        assert_within(&dw, &[0.1 * (x.size() / group) as f64], 1e-5, 0.0);
    }
    for shape in [[1, 1, 1, N], [1, 1, N / 2, 2]] {
        assert_within(&filled(&shape, 0.1).adaptive_avg_pool2d([1, 1]), &[0.1], 1e-5, 0.0);
    }
    let spreads: [&dyn Fn(&Tensor) -> Tensor; 4] =
        [&|x| x.resize_nearest([1, N]), &|x| x.resize_bilinear([1, N]), &|x| x.adaptive_max_pool2d([1, N]).0, &|x| {
            x.grid_sample(filled(&[1, 1, N, 2], 0.0))
        }];
    for spread in spreads {
        let dx = grad(|x: &Tensor| spread(x).sum() * 0.1)(&filled(&[1; 4], 1.0)).unwrap();
        assert_within(&dx, &[0.1 * N as f64], 1e-5, 0.0);
    }
}

#[test]
fn a_sample_at_a_centre_ignores_an_infinite_neighbour() {
    let x = Tensor::from_vec([1, 1, 1, 2], vec![3.0, f64::INFINITY]);
    assert_within(&x.grid_sample(Tensor::from_vec([1, 1, 1, 2], vec![-0.5, 0.0])), &[3.0], 0.0, 0.0);
}

#[test]
fn near_points_have_unit_directions_among_many() {
    let a = (random(&[130, 2]) * 20.0).cast(DType::F32);
    let b = &a + (random(&[130, 2]) * 1e-5 + 1.5e-5).cast(DType::F32);
    let gaps = (&a - &b).cast(DType::F64);
    let directions = &gaps / gaps.norm(-1).expand_dims(1);
    for found in gradients(|a| a.cdist(&b, 2.0).trace(), &a) {
        assert_within(&found, &values(&directions), 1e-5, 0.0);
    }
    let (_, slopes) = jvp(|b: &Tensor| a.cdist(b, 2.0), &b, &directions.cast(DType::F32)).unwrap();
    assert_within(&slopes.trace(), &[-130.0], 1e-5, 0.0);
}

#[test]
fn distances_hold_at_any_scale_and_length() {
    for (dtype, scale) in [(DType::F32, 1e25), (DType::F32, 1e-25), (DType::F64, 1e200), (DType::F64, 1e-310)] {
        let [a, b] = [[3.0, 4.0], [0.0, 0.0]].map(|point| (matrix(&[point]) * scale).cast(dtype));
        for p in [2.0, 3.0, 20.0] {
            let norm = (3f64.powf(p) + 4f64.powf(p)).powf(p.recip());
            assert_within(&a.cdist(&b, p), &[norm * scale], 1e-5, 0.0);
            for found in gradients(|a| a.cdist(&b, p).sum(), &a) {
                assert_within(&found, &[3.0, 4.0].map(|x: f64| (x / norm).powf(p - 1.0)), 1e-4, 0.0);
            }
        }
    }
    const K: usize = 1 << 16;
    assert_within(&filled(&[1, K], 0.1).cdist(filled(&[1, K], 0.0), 1.0), &[0.1 * K as f64], 1e-5, 0.0);
    let pulled = grad(|a: &Tensor| a.cdist(filled(&[K, 1], 0.0), 2.0).sum() * 0.1)(&filled(&[1, 1], 1.0));
    assert_within(&pulled.unwrap(), &[0.1 * K as f64], 1e-5, 0.0);
}

#[test]
fn a_cross_product_survives_terms_that_cancel() {
    for (dtype, scale, gap) in
        [(DType::F32, 2f64.powi(66), 2f64.powi(-20)), (DType::F64, 2f64.powi(520), 2f64.powi(-40))]
    {
        let [a, b] = [[1.0 + gap, 1.0, 0.0], [1.0, 1.0 - gap, 0.0]].map(|x| (matrix(&[x]) * scale).cast(dtype));
        assert_within(&a.cross(&b, -1), &[0.0, 0.0, -(gap * scale).powi(2)], 1e-6, 0.0);
    }
}

#[test]
fn determinants_survive_their_running_products() {
    let diagonal = Tensor::from([[1e40; 10], [1e-40; 10]].concat());
    assert_within(&diagonal.diag().det(), &[1.0], 1e-13, 0.0);
    for found in gradients(|x| x.det(), &diagonal.diag()) {
        assert_within(&found, &values(&(1.0 / &diagonal).diag()), 1e-13, 0.0);
    }
    let singular = Tensor::from(vec![1e200, 1e200, 1e-100, 1e-100, 0.0]).diag();
    assert_within(&singular.cofactors().sum(), &[1e200], 1e-13, 0.0);
    assert_within(&matrix(&[[1e200, 1.0], [2.0, 1e200]]).cofactors(), &[1e200, -2.0, -1.0, 1e200], 1e-13, 0.0);
}

#[test]
fn elimination_holds_when_rows_or_columns_differ_hugely() {
    let x = matrix(&[[1e200, 2e200], [3e-200, 4e-200]]);
    let inverse = matrix(&[[-2e-200, 1e200], [1.5e-200, -0.5e200]]);
    for (x, inverse) in [(x.clone(), inverse.clone()), (x.transpose([1, 0]), inverse.transpose([1, 0]))] {
        assert_within(&x.det(), &[-2.0], 1e-13, 0.0);
        assert_within(&x.slogdet().1, &[2f64.ln()], 1e-13, 0.0);
        assert_within(&x.inverse(), &values(&inverse), 1e-13, 0.0);
        assert_within(&MatrixInverse { adjoint: true }.call(&x), &values(&inverse.transpose([1, 0])), 1e-13, 0.0);
    }
    for scale in [1.5e308, 1e-310] {
        let (x, rhs) = (matrix(&[[1.0, 1.0], [-1.0, 1.0]]) * scale, matrix(&[[1.0], [0.5]]) * scale);
        assert_within(&x.solve(&rhs), &[0.25, 0.75], 1e-12, 0.0);
        assert_within(&x.solve_triangular(&rhs, false), &[0.5, 0.5], 1e-12, 0.0);
        assert_within(&x.slogdet().1, &[2f64.ln() + 2.0 * scale.ln()], 1e-13, 0.0);
    }
}

#[test]
fn qr_holds_when_columns_differ_hugely() {
    let (q, r) = matrix(&[[3e200, -4e-200], [4e200, 3e-200]]).qr();
    assert_within(&q, &[0.6, -0.8, 0.8, 0.6], 1e-13, 0.0);
    assert_within(&(r * Tensor::from(vec![1e-200, 1e200])), &[5.0, 0.0, 0.0, 5.0], 0.0, 1e-13);
}

#[test]
fn a_huge_entry_leaves_the_rest_of_an_exponential_its_digits() {
    let e = 1f64.exp();
    assert_within(&matrix(&[[1.0, 1e20], [0.0, 1.0]]).matrix_exp(), &[e, e * 1e20, 0.0, e], 1e-13, 0.0);
    let decaying = Tensor::from(vec![-1e20, -100.0, 1.0]);
    assert_within(&decaying.diag().matrix_exp(), &values(&decaying.exp().diag()), 1e-12, 0.0);
}

#[test]
fn a_large_projection_has_singular_values_of_one_and_zero() {
    let basis = random(&[144, 72]).qr().0;
    let x = basis.matmul(basis.transpose([1, 0]));
    let ((s, u, v), expected) = (x.svd(), [[1.0; 72], [0.0; 72]].concat());
    assert_within(&s, &expected, 0.0, 1e-12);
    assert_within(&Svd { compute_uv: false, ..Svd::default() }.call(&x).0, &expected, 0.0, 1e-12);
    assert_within(&(u * s).matmul(v.transpose([1, 0])), &values(&x), 0.0, 1e-12);
    let [w, v] = x.eigh().array();
    assert_within(&(&v * w).matmul(v.transpose([1, 0])), &values(&x), 0.0, 1e-12);
}

#[test]
fn the_gradient_of_svd_holds_at_any_scale() {
    for (dtype, scale) in [(DType::F32, 1e30), (DType::F32, 1e-30), (DType::F64, 1e200), (DType::F64, 1e-200)] {
        let weights = random(&[4, 3]).cast(dtype);
        let loss = |x: &Tensor| {
            let (s, u, v) = x.svd();
            ((u * s).matmul(v.transpose([1, 0])) * &weights).sum()
        };
        for found in gradients(loss, &(random(&[4, 3]).exp().sin() * scale).cast(dtype)) {
            assert_within(&found, &values(&weights), 0.0, 1e-4);
        }
    }
}

#[test]
fn the_nearest_rotation_has_a_gradient_at_a_rotation() {
    for rotation in [Tensor::ones(DType::F64, [6]).diag(), random(&[6, 6]).qr().0] {
        let weights = random(&[6, 6]).exp();
        let expected = (&weights - rotation.matmul(weights.transpose([1, 0])).matmul(&rotation)) * 0.5;
        for dtype in [DType::F32, DType::F64] {
            let loss = |x: &Tensor| {
                let (_, u, v) = x.svd();
                (u.matmul(v.transpose([1, 0])) * weights.cast(dtype)).sum()
            };
            for found in gradients(loss, &rotation.cast(dtype)) {
                assert_within(&found, &values(&expected), 0.0, 1e-5);
            }
        }
    }
}

#[test]
fn large_triangular_systems_multiply_back_and_read_one_triangle() {
    for (flags, side) in (0..8).zip([64, 65, 81, 100].into_iter().cycle()) {
        let [transposed, lower, unit_diagonal] = [1, 2, 4].map(|bit| flags & bit != 0);
        let (small, b) = (random(&[2, side, side]) / 8.0, random(&[2, side, 19]));
        let strict = |x: &Tensor| if lower { x.tril(-1) } else { x.triu(1) };
        let ones = small.ones_like();
        let diagonal = ones.tril(0).triu(0);
        let triangle = strict(&small) + &diagonal * if unit_diagonal { 1.0 } else { -3.0 };
        let is_read = (strict(&ones) + diagonal * f64::from(!unit_diagonal)).greater(0.0);
        let solve = SolveTriangular { trans: transposed.into(), lower, unit_diagonal };
        for (dtype, error) in [(DType::F64, 1e-14), (DType::F32, 1e-6)] {
            let y: Tensor = solve.call((is_read.select(&triangle, f64::NAN).cast(dtype), b.cast(dtype)));
            let system = if transposed { triangle.transpose([0, 2, 1]) } else { triangle.clone() };
            assert_within(&system.batch_matmul(y.cast(DType::F64)), &values(&b), 0.0, error);
        }
    }
}

#[test]
fn wide_rows_are_added_on_threads_as_in_a_loop() {
    let (extent, count, width) = (37, 2100, 96);
    let (rows, updates) = ((0..count).map(|at| (at * at % 41 - 2) as i64), random(&[count as usize, width]));
    let mut expected = vec![0.0; extent * width];
    for (row, terms) in rows.clone().zip(values(&updates).chunks(width)).filter(|(row, _)| (0..37).contains(row)) {
        expected[row as usize * width..].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
    }
    let ids = Tensor::from_vec([count as usize], rows.map(|row| if row < 37 { row } else { -1 }).collect());
    assert_within(&updates.unsorted_segment_sum(ids, extent), &expected, 0.0, 0.0);
}
