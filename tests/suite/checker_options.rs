//! What the checker tries beyond its samples, what it can be asked, and what it says of a mistake.

use bprop::ErrorKind::Value;
use bprop::v2::prelude::*;
use bprop::v2::{BpropHandle, Checker, check, with_override};

use crate::support::*;

/// Checks a call under a rule that is given the builder, the inputs and the first dout.
fn under<P: Primitive>(
    primitive: P,
    inputs: &[Tensor],
    rule: impl Fn(&Builder, &[Node], Node) -> Vec<Node> + Send + Sync + 'static,
) -> Result<bprop::v2::CheckReport> {
    let rule = move |ib: &Builder| Ok(rule(ib, ib.inputs(), ib.douts()[0]).into_iter().map(Into::into).collect());
    with_override(&BpropHandle::new(P::declaration().name(), rule), || match inputs {
        [] => Checker::new().primitive(primitive),
        [x] => Checker::new().call(primitive, x),
        [x, y, ..] => Checker::new().call(primitive, (x, y)),
    })
}

#[test]
fn it_says_what_a_mistake_looks_like() {
    let looks = |verdict: Result<_>, words: &str| assert_refused(verdict, Value, &[words]);
    looks(under(Sin, &[], |_, x, dout| vec![-dout * x[0].cos()]), "a wrong sign");
    looks(under(Sin, &[], |_, x, dout| vec![dout * x[0].cos() * 2.0]), "a constant factor of 2;");
    looks(under(Sin, &[], |_, x, _| vec![x[0].out_zeros()]), "zero throughout");
    looks(under(Mul, &[], |_, x, dout| vec![dout * x[0], dout * x[1]]), "swapped with the gradient of `y`");
    let square = [Sample::floats([3, 3])];
    looks(under(Sin, &square, |_, x, dout| vec![(dout * x[0].cos()).transpose([1, 0])]), "a transposed gradient");
    let first_row = |_: &Builder, x: &[Node], dout: Node| vec![dout, dout.slice([0, 0], [1, -1]).sum_to(x[1].shape())];
    looks(under(Add, &[Sample::floats([3, 4]), Sample::floats([4])], first_row), "a missing sum");
    looks(
        under(ReduceSum { axis: vec![], keep_dims: false, skip_mode: false }, &square, |_, _, dout| {
            vec![dout.broadcast_to([2, 3, 3])]
        }),
        "a missing sum",
    );
}

#[test]
fn it_shrinks_the_input() {
    let verdict = under(Sin, &[Sample::floats([30, 7])], |_, x, dout| vec![dout * x[0].sin()]);
    assert_refused(verdict, Value, &["Sin on [f64[2, 2]]", "`x` = ["]);
}

#[test]
fn it_crosses_the_sizes_of_vectors_tiles_and_threads() {
    for limit in [16, 2048, 65536] {
        let rule = move |_: &Builder, x: &[Node], dout: Node| {
            vec![dout * x[0].cos() * if x[0].size() > limit { 1.001 } else { 1.0 }]
        };
        assert_refused(under(Sin, &[], rule), Value, &[&format!("[f64[{}]]", limit + 1)]);
    }
}

#[test]
fn it_tries_each_subset_of_the_gradients() {
    let shortcut =
        |ib: &Builder, x: &[Node], dout: Node| vec![dout * x[1], if ib.needs_grad(x[0]) { dout * x[0] } else { dout }];
    assert_refused(under(Mul, &[], shortcut), Value, &["only the gradients of `y` are wanted"]);
}

#[test]
fn it_compares_the_two_precisions() {
    let rule = |_: &Builder, x: &[Node], dout: Node| {
        vec![dout * x[0].cos() * if x[0].dtype() == DType::F32 { 1.002 } else { 1.0 }]
    };
    assert_refused(under(Sin, &[], rule), Value, &["in f32"]);
}

#[test]
fn it_has_no_scale_of_its_own() {
    for scale in [1e-40, 1e-9, 1.0, 1e9, 1e40] {
        let x = [Sample::within([4], scale..3.0 * scale)];
        under(Log, &x, |_, x, dout| vec![dout / x[0]]).unwrap();
        assert_refused(under(Log, &x, |_, x, dout| vec![dout / x[0] * 1.0001]), Value, &["order 1"]);
        assert_refused(under(Square, &x, |_, x, dout| vec![dout * 2.0 * x[0].stop_gradient()]), Value, &["order 2"]);
    }
    // One element among far larger ones, a slope beside a large value, and a quick change far from zero.
    let mixed = [Tensor::from([1e-9, 1.0, 1e3])];
    assert_refused(under(Square, &mixed, |_, x, dout| vec![dout * 2.0 * x[0].maximum(2e-9)]), Value, &["element 0"]);
    let checker = Checker::new();
    for f in [|x: &Tensor| x.sin() + 1e7, |x: &Tensor| ((x + 1e6) * 10.0).sin(), |x: &Tensor| (x * 1e-9).exp()] {
        checker.function(f, &Sample::floats([3])).unwrap();
        let halved = |x: &Tensor| f(&((x + x.stop_gradient()) / 2.0));
        assert_refused(checker.function(halved, &Sample::floats([3])), Value, &["order 1"]);
    }
}

#[test]
fn an_error_on_an_invented_shape_is_only_noted() {
    let rule = |_: &Builder, x: &[Node], dout: Node| vec![(dout * x[0].cos()).reshape([3])];
    let report = under(Sin, &[Sample::floats([3])], rule).unwrap();
    assert!(report.notes().iter().any(|note| note.starts_with("Sin on [f64[19]] gives an error")), "{report}");
}

#[test]
fn a_kink_is_not_judged_and_nothing_but_kinks_is_no_check() {
    Checker::new().call(ReLU, Tensor::from([-1.0, 0.0, 2.0])).unwrap();
    assert_refused(Checker::new().call(ReLU, Tensor::from([0.0, 0.0])), Value, &["cannot judge"]);
    assert_refused(Checker::new().call(Log, Tensor::from([1.0, -1.0])), Value, &["NaN", "domain"]);
}

#[test]
fn it_takes_functions_of_trees_of_any_size() -> Result<()> {
    let layer = |(w, Frozen(x), ids): &(Tensor, Frozen<Tensor>, Tensor)| {
        (x.matmul(w).tanh(), [w.embedding_lookup(ids, 0).sum()])
    };
    let at = (Sample::floats([40, 30]) * 0.1, Frozen(Sample::floats([5, 40])), Tensor::from([1i64, 7]));
    Checker::new().seed(3).directions(3).given_shapes_only().function(layer, &at)?;
    let leaky = |w: &Tensor| (w * w.stop_gradient()).sum();
    assert_refused(
        Checker::new().given_shapes_only().function(leaky, &at.0),
        Value,
        &["a random direction of argument 0"],
    );
    let reads_data = |x: &Tensor| Ok(if x.item::<f64>()? > 0.0 { x.sin() } else { x.cos() });
    assert!(Checker::new().function(reads_data, &scalar(1.0))?.to_string().contains("cannot be compiled"));
    assert_refused(Checker::new().directions(0).primitive(Sin), Value, &["direction"]);
    Ok(())
}

#[test]
fn it_uses_the_attributes_that_it_is_given() {
    let only_for_small_shifts = |ib: &Builder| {
        let shift = Vec::<i64>::from_value(&ib.attribute("shifts")?)?;
        let back: Vec<i64> = shift.iter().map(|&shift| if shift == 1001 { shift } else { -shift }).collect();
        Ok(vec![ib.douts()[0].roll(back, Option::<Vec<i64>>::from_value(&ib.attribute("dims")?)?).into()])
    };
    with_override(&BpropHandle::new("Roll", only_for_small_shifts), || {
        check(Roll { shifts: vec![1], dims: Some(vec![0]) }).unwrap();
        assert_refused(check(Roll { shifts: vec![1001], dims: Some(vec![0]) }), Value, &["shifts=[1001]"]);
    });
}

#[test]
fn a_right_rule_passes_where_its_results_underflow() -> Result<()> {
    let product = |x: &Tensor| ReduceProd::default().call(x);
    (1070..1082)
        .try_for_each(|count| Checker::new().order(1).function(product, &Tensor::from(vec![0.5; count])).map(drop))
}
