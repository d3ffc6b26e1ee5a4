//! Transforms, scopes and caches where they meet.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bprop::prelude::*;
use bprop::program::compilations;
use bprop::{BpropHandle, with_override};

use crate::support::*;

#[test]
fn a_warm_compiled_function_gives_a_gradient_to_what_it_captures() -> Result<()> {
    let (weight, x) = (scalar(2.0), scalar(5.0));
    let cell = Mutex::new(weight.clone());
    let scaled = jit(|x: &Tensor| x * (&*cell.lock().unwrap() * 3.0));
    let model = |weight: &Tensor| {
        *cell.lock().unwrap() = weight.clone();
        scaled(&x)
    };
    assert_eq!(values(&model(&weight)?), [30.0]);
    assert_eq!(values(&grad(model)(&weight)?), [15.0]);
    assert_eq!(values(&value_and_grad(model)(&scalar(4.0))?), [60.0, 15.0]);
    assert_eq!(values(&grad(|w: &Tensor| model(&w.square()))(&scalar(4.0))?), [120.0]);
    assert_eq!(values(&jvp(model, &weight, &scalar(1.0))?.1), [15.0]);
    let both = |w: &Tensor| model(w).and_then(|_| scaled(w));
    assert_eq!(values(&grad(both)(&weight)?), [12.0]);
    Ok(())
}

#[test]
fn derivatives_around_a_compiled_function_trace_it_once_more_at_most() -> Result<()> {
    let traces = AtomicUsize::new(0);
    let doubled = jit(|x: &Tensor| (traces.fetch_add(1, Relaxed), x * 2.0).1);
    doubled(&scalar(1.0))?;
    (0..5).try_for_each(|x| grad(&doubled)(&scalar(x.into())).map(drop))?;
    assert_eq!(traces.load(Relaxed), 1);
    (0..5).try_for_each(|x| grad(|x: &Tensor| doubled(&x.sin()))(&scalar(x.into())).map(drop))?;
    assert_eq!(traces.load(Relaxed), 2);
    Ok(())
}

#[test]
fn what_a_transform_hands_on_inside_no_grad_is_a_constant() {
    let (yes, steps) = (Tensor::scalar(true), |count: usize| Tensor::zeros(DType::F64, [count]));
    type Identity<'a> = &'a (dyn Fn(&Tensor) -> Result<Tensor> + Sync);
    let identities: [Identity<'_>; 7] = [
        &checkpoint(Tensor::clone),
        &jit(Tensor::clone),
        &|x| cond(&yes, || x.clone(), || -x),
        &|x| cond(&x.greater(0.0), || x.clone(), || -x),
        &|x| while_loop(x, |x| x.less(0.0), |x| -x),
        &|x| Ok(scan(x, &steps(2), |x, _| (x.clone(), ()))?.0),
        &|x| Ok(scan(x, &steps(0), |x, _| (x.clone(), ()))?.0),
    ];
    for identity in identities {
        let f = |x: &Tensor| Ok(x * no_grad(|| identity(x))?);
        assert_gives(|x| Ok((grad(f)(x)?, jvp(f, x, x)?.1)), &scalar(3.0), &[3.0, 9.0]);
    }
}

fn doubled_mul() -> BpropHandle {
    BpropHandle::new("Mul", |ib| {
        let dout = ib.douts()[0] + ib.douts()[0];
        Ok([1, 0].map(|other| (dout * ib.input(other).as_slice()[0]).into()).into())
    })
}

#[test]
fn the_calls_of_a_rule_have_the_overrides_of_the_call_that_it_is_for() {
    let (doubled, x) = (doubled_mul(), scalar(3.0));
    assert_gives(grad(grad(|x: &Tensor| with_override(&doubled, || x * x))), &x, &[8.0]);
    let later =
        |x: &Tensor| vjp(|x| x * x, x).and_then(|(_, pull)| with_override(&doubled, || pull.apply(&scalar(1.0))));
    assert_gives(grad(later), &x, &[2.0]);
}

#[test]
fn a_finished_override_is_let_go_of() -> Result<()> {
    let (held, x) = (Arc::new(()), scalar(1.0));
    for _ in 0..20 {
        let held = held.clone();
        let rule =
            BpropHandle::new("Sin", move |ib| Ok(vec![(ib.douts()[0] * Arc::strong_count(&held) as f64).into()]));
        with_override(&rule, || grad(Tensor::sin)(&x))?;
    }
    assert!(Arc::strong_count(&held) <= 3, "{} rules are alive", Arc::strong_count(&held) - 1);
    Ok(())
}

#[test]
fn a_tall_jacobian_runs_effects_once_and_traces_once() -> Result<()> {
    let (calls, x) = (scalar(0.0).to_parameter(), Tensor::from([1.0, 2.0]));
    let slopes = jacobian(|x: &Tensor| {
        calls.assign(calls.load() + 1.0);
        (x * x).broadcast_to([2, 2])
    });
    assert_eq!(values(&(slopes(&x)?, calls.load())), [2.0, 0.0, 0.0, 4.0, 2.0, 0.0, 0.0, 4.0, 1.0]);
    jvp(&slopes, &x, &x)?;
    assert_eq!(values(&calls.load()), [2.0]);

    let traces = AtomicUsize::new(0);
    let total = |xs: &Vec<Tensor>| (traces.fetch_add(1, Relaxed), (&xs[0] * &xs[1] + &xs[2]).broadcast_to([4])).1;
    let slopes = jacobian(total)(&vec![scalar(2.0), scalar(3.0), scalar(4.0)])?;
    assert_eq!((values(&slopes), traces.load(Relaxed)), ([[3.0; 4], [2.0; 4], [1.0; 4]].concat(), 1));
    Ok(())
}

#[test]
fn a_scan_over_no_steps_has_no_effects_and_computes_nothing() {
    let (calls, none) = (scalar(0.0).to_parameter(), Tensor::zeros(DType::F64, [0, 2, 2]));
    let step = |total: &Tensor, x: &Tensor| {
        calls.assign(calls.load() + 1.0);
        (total + x.sum(), Cholesky::default().call(x))
    };
    assert_gives(grad(|x: &Tensor| Ok(scan(x, &none, step)?.0)), &scalar(1.0), &[1.0]);
    let reads = |total: &Tensor, x: &Tensor| {
        Ok((step(total, &(x + Tensor::from_vec([2, 2], vec![1.0, 0.0, 0.0, 1.0]))).0, scalar(total.item()?)))
    };
    assert_eq!(scan(&scalar(1.0), &none, reads).unwrap().1.shape(), [0]);
    assert_eq!(values(&calls.load()), [0.0]);
}

#[test]
fn the_pullback_of_a_compiled_function_can_be_compiled() -> Result<()> {
    let f = jit(|x: &Tensor| cond(&x.sum().greater(0.0), || x * x, || -x));
    let (_, pullback) = vjp(&f, &Tensor::from([1.0, 2.0]))?;
    assert_gives(|dout| pullback.apply(dout), &Tensor::from([10.0, 1.0]), &[20.0, 4.0]);
    Ok(())
}

#[test]
fn tracing_knows_the_dtype_of_a_selection_and_the_shape_of_its_sum() {
    let f = |x: &Tensor| {
        let positive = MaskedSelect.call((x, &x.greater(0.0))).square();
        assert_eq!((positive.dtype(), positive.sum().shape().len()), (DType::F64, 0));
        positive.sum()
    };
    assert_gives(value_and_grad(f), &Tensor::from([1.0, -2.0, 3.0]), &[10.0, 2.0, 0.0, 6.0]);
}

#[test]
fn a_compiled_function_keeps_hundreds_of_small_signatures() -> Result<()> {
    let total = jit(Tensor::sum);
    let round = || (1..=200).try_for_each(|length| total(&Tensor::ones(DType::F64, [length])).map(drop));
    let (_, before) = (round()?, compilations());
    assert_eq!((round()?, compilations()).1, before);
    Ok(())
}

fn derivative(order: usize, f: &(dyn Fn(&Tensor) -> Tensor + Sync), x: &Tensor) -> Result<Tensor> {
    if order == 0 { Ok(f(x)) } else { grad(|x| derivative(order - 1, f, x))(x) }
}

#[test]
fn a_derivative_of_high_order_compiles() -> Result<()> {
    let x = scalar(0.5);
    assert_close(&values(&jit(|x| derivative(21, &Tensor::sin, x))(&x)?), &[0.5f64.cos()]);
    let doubled = doubled_mul();
    let f = |x: &Tensor| with_override(&doubled, || x * x * x.stop_gradient()) * x.exp() * no_grad(|| x.sin());
    assert_gives(|x| derivative(4, &f, x), &x, &values(&derivative(4, &f, &x)?));
    Ok(())
}

#[test]
fn the_gradients_of_rows_that_are_read_one_by_one_add_up() {
    let table = Tensor::from_vec([3, 2], vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    let readers: [fn(&Tensor, i64) -> Tensor; 5] = [
        |table, row| table.gather(Tensor::scalar(row), 0),
        |table, row| table.gather_nd(Tensor::from_vec([1, 1], vec![row])),
        |table, row| table.gather_elements(Tensor::from_vec([1, 2], vec![row; 2]), 0),
        |table, row| table.dynamic_slice(Tensor::scalar(row), 0, 1usize),
        |table, row| table.embedding_lookup(Tensor::from([row]), 0),
    ];
    for read in readers {
        let f = |table: &Tensor| {
            [2, 0, 2, 2].into_iter().fold(table.sum(), |sum, row| sum + read(table, row).square().sum())
        };
        assert_gives(grad(f), &table, &[3.0, 5.0, 1.0, 1.0, 31.0, 37.0]);
        assert_gives(|table| hvp(f, table, table), &table, &[2.0, 4.0, 0.0, 0.0, 30.0, 36.0]);
    }
}
