//! `cond`, `while_loop` and `scan`, eager and compiled.

use bprop::ErrorKind::{Type, Value};
use bprop::prelude::*;
use bprop::program::compilations;

use crate::support::*;

#[test]
fn cond_differentiates_the_chosen_arm_and_what_it_captures() {
    let f = |(x, w): &(Tensor, Tensor)| cond(&x.greater(0.0), || x.sqrt() * w, || x.clone());
    assert_gives(grad(f), &(scalar(4.0), scalar(3.0)), &[0.75, 2.0]);
    assert_gives(grad(f), &(scalar(-4.0), scalar(3.0)), &[1.0, 0.0]);
    assert_gives(|at| hvp(f, at, &(scalar(1.0), scalar(0.0))), &(scalar(4.0), scalar(3.0)), &[-3.0 / 32.0, 0.25]);
    assert_fails(|x: &Tensor| cond(x, || x.clone(), || x.clone()), &scalar(1.0), Type, &["bool of rank 0"]);
    let uneven = jit(|x: &Tensor| cond(&x.sum().greater(0.0), || x.sum(), || x.clone()));
    assert_refused(uneven(&Tensor::from([1.0])), Value, &["arms", "f64[]", "f64[1]"]);
}

#[test]
fn arms_may_capture_different_shapes_at_second_order() {
    let f = |(x, y): &(Tensor, Tensor)| cond(&y.greater(0.0), || (x * x).sum(), || y * y * y);
    let curvature = |at: &(Tensor, Tensor)| hvp(f, at, &(Tensor::from([1.0, 2.0]), scalar(1.0)));
    assert_gives(curvature, &(Tensor::from([5.0, 5.0]), scalar(1.0)), &[2.0, 4.0, 0.0]);
    assert_gives(curvature, &(Tensor::from([5.0, 5.0]), scalar(-1.0)), &[0.0, 0.0, -6.0]);
}

#[test]
fn a_missing_rule_in_an_arm_matters_only_if_it_runs() {
    let f = grad(|x: &Tensor| cond(&x.greater(0.0), || x.foo(), || x * x));
    assert_gives(&f, &scalar(-3.0), &[-6.0]);
    assert_fails(&f, &scalar(3.0), bprop::ErrorKind::General, &["Foo"]);
}

/// The first power of `base` that reaches 100.
fn overshoot(base: &Tensor) -> Result<Tensor> {
    while_loop(&scalar(1.0), |power| power.less(100.0), |power| power * base)
}

#[test]
fn a_loop_is_compiled_once_for_every_trip_count() {
    assert_gives(
        |x: &Tensor| Ok([overshoot(x)?, grad(overshoot)(x)?, grad(grad(overshoot))(x)?]),
        &scalar(5.0),
        &[125.0, 75.0, 30.0],
    );
    assert_gives(|x: &Tensor| jvp(overshoot, x, &scalar(2.0)), &scalar(5.0), &[125.0, 150.0]);

    let (before, slope) = (compilations(), jit(grad(overshoot)));
    assert_eq!([200.0, 10.0, 2.0].map(|base| values(&slope(&scalar(base)).unwrap())[0]), [1.0, 20.0, 448.0]);
    assert_eq!(compilations() - before, 1);
    let growing = |x: &Tensor| while_loop(x, |x| x.sum().less(9.0), |x| Concat { axis: 0 }.call([x, x]));
    assert_fails(growing, &Tensor::from([1.0]), Value, &["while_loop", "f64[1]", "f64[2]"]);
}

#[test]
fn a_long_loop_needs_no_native_stack() {
    let total = |x: &Tensor| {
        Ok(while_loop(&(scalar(0.0), scalar(0.0)), |(n, _)| n.less(30_000.0), |(n, sum)| (n + 1.0, sum + x * x))?.1)
    };
    assert_eq!(values(&jit(grad(total))(&scalar(1.0)).unwrap()), [60_000.0]);
}

#[test]
fn scan_agrees_with_a_plain_loop_at_every_length() {
    let step = |w: &Tensor, carry: &Tensor, x: &Tensor| ((carry * w + x).tanh(), carry * x);
    for length in [0, 1, 7, 8, 75] {
        let rows: Vec<[f64; 2]> = (0..length).map(|row| [(row as f64).sin(), 0.3]).collect();
        let (xs, start) = (Tensor::from_vec([length, 2], rows.concat()), Tensor::from([0.1, 0.2]));
        let scanned = |w: &Tensor| {
            scan(&start, &xs, |carry, x| step(w, carry, x)).map(|(last, ys)| last.sum() + (&ys * &xs).sum())
        };
        let plain = |w: &Tensor| {
            let (last, total) = rows.iter().fold((start.clone(), scalar(0.0)), |(carry, total), &row| {
                let (next, y) = step(w, &carry, &row.into());
                (next, total + (y * Tensor::from(row)).sum())
            });
            last.sum() + total
        };
        let w = scalar(0.8);
        assert_gives(value_and_grad(scanned), &w, &values(&value_and_grad(plain)(&w).unwrap()));
        assert_gives(grad(grad(scanned)), &w, &values(&grad(grad(plain))(&w).unwrap()));
    }
}

#[test]
fn a_network_learns_a_differential_equation_under_jit() {
    // u'' = -u with u(0) = 0 and u'(0) = 1, which sin solves.
    let spread =
        |from: f64, step: f64| Tensor::from((0..8).map(|unit| from + step * f64::from(unit)).collect::<Vec<_>>());
    let u = |[w, b, v]: &[Tensor; 3], x: &Tensor| ((x * w + b).tanh() * v).sum_keeping(1);
    let points = spread(0.0, 0.2).reshape([8, 1]);
    let loss = |net: &[Tensor; 3]| {
        let slope = grad(|x: &Tensor| u(net, x).sum());
        let (curvature, origin) = (grad(|x: &Tensor| Ok(slope(x)?.sum()))(&points)?, Tensor::zeros(DType::F64, [1, 1]));
        Ok((curvature + u(net, &points)).square().sum() / 8.0
            + (u(net, &origin).square() + (slope(&origin)? - 1.0).square()).sum())
    };
    let step = jit(|(net, velocity): &([Tensor; 3], [Tensor; 3])| {
        let velocity = velocity.zip_tensors(&grad(loss)(net)?, |velocity, gradient| 0.95 * velocity + gradient);
        Ok((net.zip_tensors(&velocity, |weight, velocity| weight - 0.02 * velocity), velocity))
    });
    let start = [spread(0.4, 0.1), spread(-1.5, 0.3), spread(0.1, 0.0)];
    let (net, _) = (0..600)
        .fold((start.clone(), start.map_tensors(|weight| weight.zeros_like())), |state, _| step(&state).unwrap());
    let worst = values(&(u(&net, &points) - points.sin())).into_iter().fold(0.0, |worst, error| error.abs().max(worst));
    assert!(worst < 0.01, "{worst}");
}
