//! `vmap`: its arguments, users' primitives and rules under it, and what it refuses.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bprop::ErrorKind::{General, Value};
use bprop::inspect::{RuleQuery, detect_anomalies, profile};
use bprop::v2::prelude::*;
use bprop::{BpropHandle, Outcome, with_override};

use crate::support::*;

pub fn ramp(shape: &[usize]) -> Tensor {
    let size = shape.iter().product::<usize>();
    Tensor::from_vec(shape, (0..size).map(|at| (at as f64 * 0.7 + 0.3).sin() * 2.0).collect())
}

fn looped<O: Outcome<Value = Tensor>>(f: impl Fn(&Tensor) -> O, xs: &Tensor) -> Result<Tensor> {
    let each = (0..xs.shape()[0] as i64).map(|at| f(&xs.gather(Tensor::scalar(at), 0)).into_result());
    Ok(Stack { axis: 0 }.call(each.collect::<Result<Vec<_>>>()?))
}

/// Compares `vmap` with a loop, with derivatives inside it and around it, by the examples and by a shared weight.
#[track_caller]
pub fn assert_batches<O: Outcome<Value = Tensor>>(f: impl Fn(&Tensor, &Tensor) -> O + Sync, xs: &Tensor, w: &Tensor) {
    type Both = (Tensor, Tensor);
    type Map<'a> = &'a (dyn Fn(&(dyn Fn(&Tensor) -> Result<Tensor> + Sync), &Tensor) -> Result<Tensor> + Sync);
    let f = |x: &Tensor, w: &Tensor| f(x, w).into_result();
    let everything = |map: Map<'_>, at: &Both| {
        let forward = |(xs, w): &Both| map(&|x| f(x, w), xs);
        let slopes = |x: &Tensor, w: &Tensor| grad(|(x, w): &Both| Ok(f(x, w)?.sum()))(&(x.clone(), w.clone()));
        let inside = |(xs, w): &Both| map(&|x| slopes(x, w).map(|(dx, dw)| dx.square().sum() + dw.sum()), xs);
        let pushed = |(xs, w): &Both| map(&|x| Ok(jvp(|x| f(x, w), x, &x.cos())?.1), xs);
        let around = grad(|at: &Both| Ok(forward(at)?.sin().sum()));
        let second = grad(|at: &Both| Ok(inside(at)?.sum()));
        Ok((jvp(forward, at, at)?, inside(at)?, pushed(at)?, around(at)?, second(at)?, jvp(&around, at, at)?.1))
    };
    let at = (xs.clone(), w.clone());
    let expected = everything(&|f, xs| looped(f, xs), &at).unwrap();
    assert_gives(|at| everything(&|f, xs| vmap(f)(xs), at), &at, &values(&expected));
}

#[test]
fn trees_take_an_axis_for_each_tensor() {
    let f = vmap_axes(
        |(w, Frozen(x), k): &(Tensor, Frozen<Tensor>, Tensor)| (w * x + k, w * 2.0, w.sum()),
        [None, Some(-1), Some(0)],
        [Some(1), None, Some(0)],
    );
    let x = Tensor::from_vec([2, 3], vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    let at = (Tensor::from([1.0, 10.0]), Frozen(x), Tensor::from([0.0, 100.0, 200.0]));
    assert_eq!(f(&at).unwrap().0.shape(), [2, 3]);
    assert_gives(&f, &at, &[1.0, 102.0, 203.0, 40.0, 150.0, 260.0, 2.0, 20.0, 11.0, 11.0, 11.0]);
}

#[test]
fn bad_axes_are_refused() {
    let pair = (ramp(&[2, 3]), ramp(&[3]));
    let with = |inputs: &[Option<i64>], outputs: &[Option<i64>], words: &[&str]| {
        assert_fails(vmap_axes(|(a, b): &(Tensor, Tensor)| a.sum() * b.sum(), inputs, outputs), &pair, Value, words);
    };
    with(&[Some(0)], &[Some(0)], &["batches of 2", "tensor 1", "of 3"]);
    with(&[Some(1), Some(1)], &[Some(0)], &["tensor 1", "axis 1 is out of range"]);
    with(&[None], &[Some(0)], &["at least one tensor"]);
    with(&[None, None, None], &[Some(0)], &["3 axes", "2 tensors"]);
    with(&[Some(1), Some(0)], &[Some(1)], &["a result of `vmap`", "axis 1"]);
    with(&[Some(1), Some(0)], &[None], &["result 0", "differs between the examples"]);
    assert_fails(vmap(|x: &Tensor| x.item::<f64>().map(scalar)), &pair.1, General, &["no data", "`cond`"]);
}

#[test]
fn batches_of_one_and_of_none() {
    let f = |x: &Tensor, w: &Tensor| x.reshape([1, 3]).matmul(w).tanh();
    assert_batches(f, &ramp(&[1, 3]), &ramp(&[3, 2]));
    let total =
        |(xs, w): &(Tensor, Tensor)| Ok(vmap(|x| cond(&Tensor::sum(x).less(0.0), || f(x, w), || -f(x, w)))(xs)?.sum());
    assert_gives(value_and_grad(total), &(ramp(&[0, 3]), ramp(&[3, 2])), &[0.0; 7]);
}

#[test]
fn it_nests_with_itself() {
    let inner =
        |x: &Tensor, w: &Tensor| vmap(|row: &Tensor| (row * x.sum_over(0)).reshape([1, 3]).matmul(w).softmax(1))(x);
    assert_batches(inner, &ramp(&[4, 2, 3]), &ramp(&[3, 2]));
    let outer = |x: &Tensor, w: &Tensor| vmap(|column: &Tensor| (x * column.slice([1], [1])).cumsum(0))(w);
    assert_batches(outer, &ramp(&[4, 3]), &ramp(&[3, 2]));
}

#[test]
fn a_pullback_is_mapped_over_its_douts() {
    let rows = |x: &Tensor| {
        let (_, pullback) = vjp(|x| Ok(scan(x, &ramp(&[9]), |x, k| ((x * k).sin() + x, ()))?.0), x)?;
        vmap(|dout| pullback.apply(dout))(&ramp(&[3, 2]))
            .and_then(|all| Ok((all, looped(|dout| pullback.apply(dout), &ramp(&[3, 2]))?)))
    };
    for found in in_every_engine(rows, &ramp(&[2])) {
        let (batched, each) = found.unwrap();
        assert_close(&values(&batched), &values(&each));
    }
}

#[test]
fn constants_checkpoints_and_solvers_keep_their_derivatives() {
    let (xs, w) = (ramp(&[3, 2]), ramp(&[2]));
    assert_batches(|x, w| x * no_grad(|| x * w) + (x * w).stop_gradient() * w, &xs, &w);
    assert_batches(|x, w| Ok(no_grad(|| grad(|y: &Tensor| (y * y * w).sum())(x))? * x), &xs, &w);
    assert_batches(|x, w| checkpoint(|x: &Tensor| (x * w).sin() * x)(x), &xs, &w);
    assert_batches(|x, w| fixed_point(|y: &Tensor| (y * 0.1 + x).sin() * w * 0.1, x), &xs, &w);
    assert_batches(|x, w| hessian(|x: &Tensor| (x * w).sum().sin())(x), &xs, &w);
}

/// `x`, whose gradient is scaled to norm 1.
#[primitive(inputs(x))]
struct UnitGradient;

#[forward]
impl UnitGradient {
    fn element<T: Real>(x: T) -> T {
        x
    }
}

#[bprop("UnitGradient")]
fn unit_gradient(dout: Node) -> Grads {
    Grads { x: dout / dout.square().sum().sqrt() }
}

#[test]
fn a_rule_sees_one_example_from_outside_too() {
    let (xs, weights) = (ramp(&[2, 2]), Tensor::from_vec([2, 2], vec![3.0, 4.0, 0.0, -2.0]));
    let slopes = |f: fn(&Tensor) -> Tensor, xs: &Tensor| grad(|xs| Ok((vmap(f)(xs)? * &weights).sum()))(xs);
    assert_gives(|xs| slopes(|x| x.unit_gradient(), xs), &xs, &[0.6, 0.8, 0.0, -1.0]);
    let centred = BpropHandle::new("Neg", |ib| Ok(vec![(ib.douts()[0] - ib.douts()[0].mean()).into()]));
    assert_gives(|xs| with_override(&centred, || slopes(|x| -x, xs)), &xs, &[-0.5, 0.5, 1.0, -1.0]);
    assert_fails(|xs| slopes(|x| x.foo(), xs), &xs, General, &["Foo", "no gradient rule"]);
}

static BACKWARD_RUNS: AtomicUsize = AtomicUsize::new(0);

/// The product of a vector's elements, with a residual, a backward kernel and a composition.
#[primitive(inputs(x), outputs(y, others))]
struct RowProduct;

#[forward]
impl RowProduct {
    fn infer(x: &Abstract) -> (Abstract, Abstract) {
        (x.with_shape([]), Abstract::residual())
    }

    fn kernel(x: In<f64>, mut y: Out<f64>, others: ResidualSlot) {
        y[0] = x.iter().product();
        others.set(x.iter().map(|own| y[0] / own).collect::<Vec<f64>>());
    }

    fn compose(x: Node) -> Node {
        x.prod()
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, Sample::floats([3]))]
    }
}

#[primitive(inputs(x, others, dy), no_grad(x), methods())]
struct ProductGrad;

#[forward]
impl ProductGrad {
    fn infer(x: &Abstract, _others: &Abstract, _dy: &Abstract) -> Abstract {
        x.clone()
    }

    fn kernel(_x: In<f64>, others: Residual<Vec<f64>>, dy: In<f64>, mut dx: Out<f64>) {
        BACKWARD_RUNS.fetch_add(1, Relaxed);
        dx.iter_mut().zip(others.iter()).for_each(|(dx, others)| *dx = dy[0] * others);
    }
}

#[bprop("RowProduct")]
fn row_product(x: Node, out: (Node, Node), dout: (Node, Node)) -> Grads {
    Grads { x: ProductGrad.call((x, out.1, dout.0)) }
}

#[test]
fn a_pair_of_kernels_is_kept_and_looped() {
    let (xs, w) = (ramp(&[5, 3]), ramp(&[3]));
    let f = |x: &Tensor, w: &Tensor| RowProduct.call(x * w).0;
    assert_batches(f, &xs, &w);
    assert_batches(|x, w| cond(&x.sum().less(0.0), || f(x, w), || f(w, w) * x.sum()), &xs, &w);
    assert_batches(|x, w| Ok(vmap(|k: &Tensor| f(&(x * k), w))(w)?.sum()), &xs, &w);
    let around = jit(grad(|xs| Ok(vmap(|x| f(x, &w))(xs)?.sum())));
    let before = BACKWARD_RUNS.load(Relaxed);
    let (slopes, profile) = profile(|| around(&xs));
    assert_eq!((slopes.unwrap().shape(), BACKWARD_RUNS.load(Relaxed) - before), (xs.shape(), 5));
    for name in ["RowProduct (looped)", "ProductGrad (looped)"] {
        assert!(profile.entries().iter().any(|entry| entry.primitives() == [name]), "{profile}");
    }
    assert!(RuleQuery::new("RowProduct").unwrap().explain().unwrap().contains("looped on threads"));
}

/// Each element less the one before it along an axis.
#[primitive(inputs(x), linear(x), batch(stack(x), axes(axis)))]
struct Steps {
    axis: i64,
}

/// The same along the first axis, which a batch must not share.
#[primitive(inputs(x), linear(x), batch(fold(x)))]
struct FoldedSteps;

fn steps(x: &In<f64>, y: &mut [f64], axis: usize) {
    let (_, extent, inner) = x.shape().around(axis);
    (0..x.len()).for_each(|at| y[at] = x[at] - if at / inner % extent == 0 { 0.0 } else { x[at - inner] });
}

#[forward]
impl Steps {
    fn infer(x: &Abstract) -> Abstract {
        x.clone()
    }

    fn kernel(&self, x: In<f64>, mut y: Out<f64>) -> Result<()> {
        x.shape().axis(self.axis).map(|axis| steps(&x, &mut y, axis))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { axis: 0 }, Sample::floats([3, 2]))]
    }
}

#[forward]
impl FoldedSteps {
    fn infer(x: &Abstract) -> Abstract {
        x.clone()
    }

    fn kernel(x: In<f64>, mut y: Out<f64>) {
        steps(&x, &mut y, 0);
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, Sample::floats([3, 2]))]
    }
}

#[bprop("Steps")]
fn steps_rule(axis: i64, dout: Node) -> Grads {
    Grads { x: dout.reverse([axis]).steps(axis).reverse([axis]) }
}

#[bprop("FoldedSteps")]
fn folded_steps_rule(dout: Node) -> Grads {
    Grads { x: dout.reverse([0]).steps(0).reverse([0]) }
}

#[test]
fn a_declared_batch_is_one_call_and_is_checked() {
    assert_batches(|x, w| (x * w).steps(0).square(), &ramp(&[4, 3, 2]), &ramp(&[2]));
    let (_, profile) = profile(|| vmap(|x: &Tensor| x.steps(-1))(&ramp(&[4, 3])));
    assert!(profile.entries().iter().any(|entry| entry.primitives() == ["Steps"] && entry.calls() == 1), "{profile}");
    bprop::check(Steps { axis: 0 }).unwrap();
    assert_refused(bprop::check(FoldedSteps), Value, &["FoldedSteps", "under `vmap`", "alone it is"]);
}

#[test]
fn a_shared_weight_never_gets_a_gradient_for_each_example() {
    let (xs, w) = (ramp(&[64, 32]), ramp(&[32, 32]));
    let recurrent = |w: &Tensor| {
        let one = |x: &Tensor| Ok(scan(&x.reshape([1, 32]), &ramp(&[9]), |h, k| ((h.matmul(w) + k).tanh(), ()))?.0);
        Ok(vmap(one)(&xs)?.sum())
    };
    let (slopes, profile) = profile(|| in_every_engine(grad(recurrent), &w));
    assert!(slopes.iter().all(Result::is_ok));
    let most = profile.entries().iter().map(|entry| entry.bytes() / entry.calls()).max().unwrap();
    assert!(most < 8 * 64 * 32 * 32, "{profile}");
}

#[test]
fn each_key_has_its_own_draws() {
    let keys: Tensor = Stack { axis: 0 }.call(random_key(7).split_key(3usize));
    let draw = |key: &Tensor| key.random_normal(DType::F64, [4]) + ramp(&[4]).dropout(key, 0.5);
    let each = values(&looped(draw, &keys).unwrap());
    assert_ne!(each[..4], each[4..8]);
    assert_gives(vmap(draw), &keys, &each);
}

#[test]
fn shapes_that_depend_on_data_must_agree_in_the_end() {
    let (xs, w) = (Tensor::from_vec([2, 3], vec![1.0, -2.0, 3.0, -4.0, 5.0, -6.0]), Tensor::from([1.0, -1.0, 2.0]));
    assert_batches(|x, w| (x * w).masked_select(w.greater(0.0)).square(), &xs, &w);
    assert_batches(|x, w| (x * w).masked_select(x.greater(0.0)).square().sum(), &xs, &w);
    assert_fails(vmap(|x: &Tensor| x.masked_select(x.greater(0.0))), &xs, Value, &["MaskedSelect", "batched data"]);
}

#[test]
fn effects_run_as_in_a_loop() {
    let total = scalar(0.0).to_parameter();
    let running = |xs: &Tensor| {
        total.assign(scalar(0.0));
        vmap(|x: &Tensor| (total.assign(total.load() + x), total.load()).1)(xs)
    };
    assert_gives(running, &Tensor::from([1.0, 2.0, 4.0]), &[1.0, 3.0, 7.0]);
    let scaled = jit(vmap(|x: &Tensor| x * total.load()));
    for factor in [2.0, 3.0] {
        total.assign(scalar(factor));
        assert_eq!(values(&scaled(&Tensor::from([1.0, 2.0])).unwrap()), [factor, 2.0 * factor]);
    }
}

#[test]
fn sparse_tensors_may_be_made_for_each_example() {
    let matrix = |values: &Tensor| {
        MakeCOOTensor { dense_shape: vec![2, 2] }
            .call::<Tensor>((Tensor::from_vec([2, 2], vec![0i64, 1, 1, 0]), values))
    };
    assert_batches(|x, w| matrix(&(x * w)).to_dense().square(), &ramp(&[3, 2]), &ramp(&[2]));
    let ids = Tensor::from([2i64, 0, 2]);
    assert_batches(
        |x, w| (w.embedding_lookup(&ids, 0) * x + w.sparse_gather(&ids, 0)).sin(),
        &ramp(&[3, 2]),
        &ramp(&[4, 2]),
    );
}

#[test]
fn faults_name_the_primitive() {
    let (table, xs) = (ramp(&[3]), Tensor::from([1.0, -1.0]));
    assert_fails(vmap(|at: &Tensor| table.gather(at, 0)), &Tensor::from([0i64, 3]), Value, &["Gather", "3"]);
    assert_fails(|xs| detect_anomalies(|| vmap(Tensor::sqrt)(xs)), &xs, Value, &["Sqrt", "NaN"]);
    let slopes = grad(|xs: &Tensor| Ok(vmap(|x: &Tensor| (x - 1.0).abs().sqrt())(xs)?.sum()));
    assert_fails(|xs| detect_anomalies(|| slopes(xs)), &xs, Value, &["Sqrt", "in the gradient of `x`"]);
    let masked = |x: &Tensor| x.greater(0.0).select(x.sqrt(), 0.0);
    let slopes = |xs: &Tensor| Ok((vmap(grad(masked))(xs)?, grad(|xs| Ok(vmap(masked)(xs)?.sum()))(xs)?));
    assert_gives(|xs| bprop::v2::with_strong_zeros(|| slopes(xs)), &xs, &[0.5, 0.0, 0.5, 0.0]);
}
