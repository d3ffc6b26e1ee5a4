//! Complex numbers under every transform, and what a user's rule must say about them.

use bprop::ErrorKind::{Type, Value};
use bprop::v2::num_complex::Complex64;
use bprop::v2::prelude::*;
use bprop::v2::{BpropHandle, Checker, Field, check, with_override};

use crate::support::*;

/// `x³`
#[primitive(inputs(x))]
struct Cube;

#[forward]
impl Cube {
    fn element<T: Field>(x: T) -> T {
        x * x * x
    }
}

#[bprop("Cube", holomorphic)]
fn cube(x: Node, dout: Node) -> Grads {
    Grads { x: dout * 3.0 * x * x }
}

#[bprop("Cube", scoped)]
fn unmarked(x: Node, dout: Node) -> Grads {
    Grads { x: dout * 3.0 * x * x }
}

#[bprop("Cube", scoped, complex)]
fn without_conjugate(x: Node, dout: Node) -> Grads {
    Grads { x: dout * 3.0 * x * x }
}

#[bprop("Cube", scoped, complex)]
fn with_conjugate(x: Node, dout: Node) -> Grads {
    Grads { x: dout * 3.0 * (x * x).conj() }
}

#[bprop("Conj", scoped, holomorphic)]
fn falsely_holomorphic(dout: Node) -> Grads {
    Grads { x: dout }
}

#[bprop("Conj", scoped, holomorphic)]
fn needlessly_marked(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

fn number(real: f64, imag: f64) -> Tensor {
    Tensor::scalar(Complex64::new(real, imag))
}

pub fn noise(seed: u64, shape: &[usize]) -> Tensor {
    let [real, imag] = [0, 1].map(|part| random_key(2 * seed + part).random_normal(DType::F64, shape));
    real.with_imag(imag)
}

#[test]
fn a_holomorphic_rule_gives_pytorchs_gradient_and_the_true_derivative() {
    // The slope at 1 + 2i is -9 + 12i.
    let (z, i) = (number(1.0, 2.0), number(0.0, 1.0));
    assert_gives(grad(|z: &Tensor| z.cube().real()), &z, &[-9.0, -12.0]);
    assert_gives(|z: &Tensor| vjp(Tensor::cube, z)?.1.apply(&i), &z, &[12.0, -9.0]);
    assert_gives(|z: &Tensor| jvp(Tensor::cube, z, &i), &z, &[-11.0, -2.0, -12.0, -9.0]);
    assert_gives(grad(|z: &Tensor| with_override(&with_conjugate(), || z.cube().real())), &z, &[-9.0, -12.0]);
    Checker::new().order(3).given_shapes_only().primitive(Cube).map(drop).unwrap();
}

#[test]
fn a_rule_that_says_nothing_refuses_complex_numbers_alone() {
    let f = |x: &Tensor| with_override(&unmarked(), || x.cube().real());
    assert_gives(grad(f), &scalar(2.0), &[12.0]);
    assert_fails(grad(f), &number(1.0, 2.0), Type, &["Cube", "holomorphic"]);
    assert_fails(|z: &Tensor| jvp(f, z, z), &number(1.0, 2.0), Type, &["Cube", "holomorphic"]);
    let at_run_time = BpropHandle::new("Neg", |ib| Ok(vec![(-ib.douts()[0]).into()]));
    assert_fails(grad(|z: &Tensor| with_override(&at_run_time, || (-z).real())), &number(1.0, 2.0), Type, &["Neg"]);
}

#[test]
fn the_checker_finds_a_missing_conjugate_without_a_complex_sample() {
    assert_refused(with_override(&without_conjugate(), || check(Cube)), Value, &["part of", "missing conjugate"]);
    assert_refused(with_override(&falsely_holomorphic(), || check(Conj)), Value, &["imaginary part of element 0"]);
    with_override(&needlessly_marked(), || check(Conj)).unwrap();
}

#[test]
fn loops_branches_batches_and_checkpoints_have_the_right_derivatives() -> Result<()> {
    let step = |z: &Tensor, c: &Tensor| (z.cube() * 0.2 + c).tanh() * z.conj().sign();
    let scanned = |z: &Tensor| Ok(scan(&z.get(0), z, |z, c| (step(z, c), z.abs()))?.1);
    let looped = |z: &Tensor| {
        let going = |(_, count): &(Tensor, Tensor)| count.less(3.0);
        Ok(while_loop(&(z.clone(), scalar(0.0)), going, |(w, count)| (step(w, z), count + 1.0))?.0)
    };
    let branched = vmap(|z: &Tensor| cond(&z.real().greater(0.0), || step(z, z), || z.exp()));
    let each = vmap(grad(|z: &Tensor| step(z, z).abs()));
    let functions = [
        &scanned as &dyn Fn(&Tensor) -> Result<Tensor>,
        &looped,
        &branched,
        &each,
        &checkpoint(|z: &Tensor| step(z, z)),
    ];
    let z = Tensor::from_vec([3], [(0.4, -0.3), (-0.5, 0.2), (0.3, 0.6)].map(|(a, b)| Complex64::new(a, b)).into());
    functions.iter().try_for_each(|f| Checker::new().directions(1).given_shapes_only().function(f, &z).map(drop))
}

#[test]
fn a_fused_chain_agrees_with_num_complex() {
    let (z, w) = (noise(1, &[7, 301]), noise(2, &[301]));
    let f = |[z, w]: &[Tensor; 2]| ((z * w).exp() / z.conj() + z.sqrt() * w.log()).sum_over(0);
    let (zs, ws) = (z.to_vec::<Complex64>().unwrap(), w.to_vec::<Complex64>().unwrap());
    let column = |(at, w): (usize, &Complex64)| -> Complex64 {
        zs.iter().skip(at).step_by(301).map(|z| (z * w).exp() / z.conj() + z.sqrt() * w.ln()).sum()
    };
    let expected: Vec<f64> = ws.iter().enumerate().map(column).flat_map(|y| [y.re, y.im]).collect();
    assert_gives(f, &[z, w], &expected);
}

#[test]
fn products_are_those_of_the_parts_across_their_blocks() {
    let sides = [[2, 3, 4], [5, 0, 300], [1, 70, 9], [37, 128, 150], [530, 135, 6], [2, 8500, 3]];
    let stacks: [[&[usize]; 2]; 3] = [[&[], &[]], [&[2, 1], &[2]], [&[3], &[]]];
    for (seed, [m, k, n]) in (0..).zip(sides) {
        for (turn, [of_x, of_w]) in (0..4).flat_map(|turn| stacks.map(|stack| (turn, stack))) {
            let (transpose_a, transpose_b) = (turn % 2 == 1, turn > 1);
            let x = noise(seed, &[of_x, &if transpose_a { [k, m] } else { [m, k] }].concat());
            let w = noise(seed + 9, &[of_w, &if transpose_b { [n, k] } else { [k, n] }].concat());
            let times = |x: Tensor, w: Tensor| -> Tensor { BatchMatMul { transpose_a, transpose_b }.call((x, w)) };
            let real = times(x.real(), w.real()) - times(x.imag(), w.imag());
            let expected = real.with_imag(times(x.real(), w.imag()) + times(x.imag(), w.real()));
            for (dtype, tolerance) in [(DType::C128, 1e-11), (DType::C64, 1e-3)] {
                let found = times(x.cast(dtype), w.cast(dtype)).cast(DType::C128);
                let error = (found - &expected).abs().max().item::<f64>().unwrap();
                assert!(error < tolerance, "{dtype} {m} {k} {n}, turn {turn}, {of_x:?}: {error}");
            }
        }
    }
}

#[test]
fn factors_multiply_back_and_are_unitary() {
    let adjoint = |x: &Tensor| x.t().conj();
    let assert_is = |found: Tensor, expected: &Tensor| assert_close(&values(&found), &values(expected));
    let eye = |side: usize| Tensor::eye(DType::C128, side);
    for (m, n, full_matrices) in [(9, 5, false), (5, 9, false), (6, 4, true), (4, 6, true)] {
        let (x, k) = (noise(3, &[m, n]), m.min(n));
        let (s, u, v): (Tensor, Tensor, Tensor) = Svd { full_matrices, compute_uv: true }.call(&x);
        assert_is((u.narrow(1, 0, k) * s.cast(DType::C128)).matmul(adjoint(&v.narrow(1, 0, k))), &x);
        [u, v].iter().for_each(|factor| assert_is(adjoint(factor).matmul(factor), &eye(factor.shape()[1])));
    }
    let x = noise(4, &[12, 12]);
    let definite = x.matmul(adjoint(&x)) + eye(12);
    // The identity's eigenvalues are all equal.
    for hermitian in [&definite, &eye(12)] {
        let [w, v]: [Tensor; 2] = Eigh::default().call::<Tensor>(hermitian).array();
        assert_is((&v * w.cast(DType::C128)).matmul(adjoint(&v)), hermitian);
    }
    let lower: Tensor = Cholesky::default().call(&definite);
    assert_is(lower.matmul(adjoint(&lower)), &definite);
    assert_is(definite.matmul(CholeskySolve { upper: false }.call::<Tensor>((&x, &lower))), &x);
    assert_is(definite.matmul(CholeskyInverse { upper: true }.call::<Tensor>(adjoint(&lower))), &eye(12));
    assert_is(x.matmul(x.inverse()), &eye(12));
    assert_is(x.det() * x.inverse().det(), &number(1.0, 0.0));
}

#[test]
fn what_has_no_meaning_is_refused_with_advice() {
    let z = number(1.0, 2.0);
    assert_fails(grad(Tensor::exp), &z, Type, &["c128"]);
    assert_fails(|z: &Tensor| z * scalar(2.0), &z, Type, &["Mul", "c128", "f64", "cast `y` to c128"]);
    assert_fails(|z: &Tensor| z.cast(DType::C64) + z, &z, Type, &["Add", "c64", "c128", "cast"]);
    assert_fails(|z: &Tensor| z.foo(), &z, Type, &["Foo", "c128"]);
    assert_fails(jacobian(Tensor::abs), &z, Type, &["c128"]);
    let found = bprop::inspect::detect_anomalies(|| (&z / number(0.0, 0.0)).meta());
    assert!(found.is_err_and(|error| error.to_string().starts_with("Div")));
}
