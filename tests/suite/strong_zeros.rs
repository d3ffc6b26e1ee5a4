//! On request, a zero `dout` stops an infinite or NaN slope.

use bprop::v2::prelude::*;
use bprop::v2::with_strong_zeros;

use crate::support::*;

fn guarded_root(x: &Tensor) -> Tensor {
    x.greater(0.0).select(x.sqrt(), 0.0)
}

#[test]
fn the_discarded_side_of_a_select_has_slope_zero_in_both_modes_and_orders() {
    let (x, loss) = (Tensor::from([0.0, -1.0, 4.0]), |x: &Tensor| guarded_root(x).sum());
    let warm = jit(grad(loss));
    assert_close(&values(&warm(&x).unwrap()), &[f64::NAN, f64::NAN, 0.25]);
    with_strong_zeros(|| {
        assert_close(&values(&warm(&x).unwrap()), &[0.0, 0.0, 0.25]);
        assert_gives(grad(loss), &x, &[0.0, 0.0, 0.25]);
        assert_gives(|x: &Tensor| Ok(jvp(guarded_root, x, &x.ones_like())?.1), &x, &[0.0, 0.0, 0.25]);
        assert_gives(|x: &Tensor| hvp(loss, x, &x.ones_like()), &x, &[0.0, 0.0, -1.0 / 32.0]);
        assert_gives(|x: &Tensor| Ok(jvp(grad(loss), x, &x.ones_like())?.1), &x, &[0.0, 0.0, -1.0 / 32.0]);
        assert_gives(grad(|x: &Tensor| Ok(jvp(loss, x, &x.ones_like())?.1)), &x, &[0.0, 0.0, -1.0 / 32.0]);
    });
    assert_gives(grad(loss), &x, &[f64::NAN, f64::NAN, 0.25]);
}

#[test]
fn it_holds_for_the_calls_that_are_made_in_it() {
    let partly =
        |x: &Tensor| (with_strong_zeros(|| guarded_root(&x.slice([0], [1]))) + guarded_root(&x.slice([1], [1]))).sum();
    assert_gives(grad(partly), &Tensor::from([0.0, 0.0]), &[0.0, f64::NAN]);
}

#[test]
fn a_slope_that_is_reached_stays_as_it_is() {
    with_strong_zeros(|| {
        let x = Tensor::from([0.0, -1.0]);
        assert_gives(grad(|x: &Tensor| x.sqrt().sum()), &x, &[f64::INFINITY, f64::NAN]);
        assert_gives(|x: &Tensor| Ok(jvp(Tensor::sqrt, x, &Tensor::from([1.0, 0.0]))?.1), &x, &[f64::INFINITY, 0.0]);
        assert_gives(grad(|x: &Tensor| (x * x).sqrt()), &scalar(0.0), &[f64::NAN]);
        // The reason that it is not the default.
        assert_gives(grad(|x: &Tensor| x.sqrt().square()), &scalar(0.0), &[0.0]);
    });
}

#[test]
fn a_step_of_adam_on_a_zero_gradient_can_be_differentiated() {
    let update = |g: &Tensor| (0.1 * g / ((0.001 * g * g).sqrt() + 1e-8)).sum();
    let expected = [1e7, 1e-9 / (0.001f64.sqrt() + 1e-8).powi(2)];
    with_strong_zeros(|| assert_gives(grad(update), &Tensor::from([0.0, 1.0]), &expected));
}

#[test]
fn a_masked_row_leaves_no_nan_in_a_product_or_a_normalisation() -> Result<()> {
    let (kept, w) = (Sample::floats([2, 3]), Sample::floats([3, 3]));
    let layer = |x: &Tensor, w: &Tensor| x.matmul(w).softmax(-1).matmul(w).tanh().logsumexp(-1);
    let expected = (grad(|w: &Tensor| layer(&kept, w).sum())(&w)?, hvp(|w| layer(&kept, w).sum(), &w, &w)?);
    for bad in [f64::NAN, f64::INFINITY] {
        let x: Tensor = Concat { axis: 0 }.call([&kept, &Tensor::from_vec([1, 3], vec![bad, 1.0, -bad])]);
        let masked = |w: &Tensor| Tensor::from([true, true, false]).select(layer(&x, w).reshape([3]), 0.0).sum();
        assert!(values(&grad(masked)(&w)?).iter().any(|slope| slope.is_nan()));
        with_strong_zeros(|| {
            assert_gives(|w: &Tensor| Ok((grad(masked)(w)?, hvp(masked, w, w)?)), &w, &values(&expected));
            assert_gives(grad(|w: &Tensor| layer(&x, w).sum()), &w, &[f64::NAN; 9]);
        });
    }
    Ok(())
}

#[test]
fn every_element_wise_rule_gives_zero_for_a_zero_dout() {
    let x = Tensor::from([0.0, -1.0, 1.0, 1e300, f64::INFINITY, f64::NEG_INFINITY, f64::NAN]);
    let mut count = 0;
    for declaration in bprop::declarations().iter().filter(|one| one.elementwise && one.module().starts_with("bprop_"))
    {
        let call = |xs: &Vec<Tensor>| {
            Ok(bprop::call_named(declaration.name(), &xs.iter().cloned().map(Into::into).collect::<Vec<_>>(), &[])?[0]
                .clone())
        };
        let inputs = (0..declaration.inputs().len()).map(|shift| x.roll([shift], None)).collect();
        if let Ok((out, pullback)) = with_strong_zeros(|| vjp(call, &inputs)) {
            assert!(
                values(&pullback.apply(&out.zeros_like()).unwrap()).iter().all(|&slope| slope == 0.0),
                "{declaration}"
            );
            count += 1;
        }
    }
    assert!(count > 80, "{count}");
}

#[test]
fn finite_derivatives_are_unchanged() -> Result<()> {
    let checker = bprop::v2::Checker::new().given_shapes_only().directions(1);
    with_strong_zeros(|| {
        ["Div", "MatMul", "Softmax", "LayerNorm", "Cholesky"]
            .iter()
            .try_for_each(|name| checker.declared(bprop::declaration(name)?).map(drop))
    })
}
