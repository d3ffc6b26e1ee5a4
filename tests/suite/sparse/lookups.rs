//! The gradients of lookups stay row-sparse, and mean what the dense ones do.

use bprop::ErrorKind;
use bprop::prelude::*;

use super::{counting, indices, random};
use crate::support::*;

/// So many rows that no dense gradient could be made.
const HUGE: usize = 1 << 40;

/// The identity, whose rule doubles `dout` and keeps its layout.
#[primitive(inputs(x), row_sparse_dout)]
struct Doubled;

#[forward]
impl Doubled {
    fn compose(x: Node) -> Node {
        x * 2.0
    }
}

#[bprop("Doubled")]
fn doubled(dout: Node) -> Grads {
    let by_rows = || dout.row_indices().row_tensor(dout.row_values() * 2.0, dout.shape());
    Grads { x: if dout.is_row_sparse() { by_rows() } else { dout * 2.0 } }
}

fn sparse_grad(f: impl Fn(&Tensor) -> Tensor + Sync) -> impl Fn(&Tensor) -> Result<Tensor> + Sync {
    move |x| Ok(value_and_sparse_grad(|x: &Tensor, (): &()| f(x))(x, &())?.1)
}

/// In every engine, the gradient lists this many rows and stands for the expected one.
#[track_caller]
fn assert_rows(f: impl Fn(&Tensor) -> Tensor + Sync, at: &Tensor, count: usize, expected: &[f64]) {
    assert_gives(grad(&f), at, expected);
    for gradient in in_every_engine(sparse_grad(&f), at).map(Result::unwrap) {
        assert!(gradient.is_row_sparse(), "{gradient:?}");
        assert_eq!(gradient.row_indices().size(), count);
        assert_close(&values(&gradient.to_dense()), expected);
    }
}

#[test]
fn the_fallbacks_give_rows() {
    let (x, dout) = (counting(&[3, 2]), counting(&[3, 2]));
    let gathered = |x: &Tensor| (x.sparse_gather(indices(&[2, 0, 2]), -2) * &dout).sum();
    assert_rows(gathered, &x, 3, &[3.0, 4.0, 0.0, 0.0, 6.0, 8.0]);
    let parts = |x: &Tensor| sparse_grad(gathered)(x).map(|rows| (rows.row_indices(), rows.row_values()));
    assert_gives(parts, &x, &[2.0, 0.0, 2.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);

    let across = |x: &Tensor| (x.sparse_gather(indices(&[2, 2]), 1) * counting(&[2, 2])).sum();
    assert_gives(sparse_grad(across), &counting(&[2, 3]), &[0.0, 0.0, 3.0, 0.0, 0.0, 7.0]);

    let shard = |x: &Tensor| (x.embedding_lookup(indices(&[5, 3, 4]), 4) * &dout).sum();
    assert_rows(shard, &x, 3, &[5.0, 6.0, 1.0, 2.0, 0.0, 0.0]);
    assert_rows(|x| x.embedding_lookup(indices(&[]), 4).sum(), &x, 0, &[0.0; 6]);
}

#[test]
fn rows_join_and_a_dense_term_makes_them_dense() {
    let x = counting(&[3]);
    let pick = |x: &Tensor, rows: &[i64]| x.sparse_gather(indices(rows), 0).square().sum();
    assert_rows(|x| pick(x, &[2]) + pick(x, &[0, 2]), &x, 3, &[2.0, 0.0, 12.0]);
    assert_rows(|w| pick(&w.load(), &[2]) + pick(&w.load(), &[0]), &x.to_parameter(), 2, &[2.0, 0.0, 6.0]);
    assert_rows(|x| pick(&x.doubled(), &[1, 1]), &x, 2, &[0.0, 32.0, 0.0]);
    assert_gives(sparse_grad(|x| pick(x, &[2]) + x.sum() + pick(x, &[0])), &x, &[3.0, 1.0, 7.0]);
    assert_gives(sparse_grad(|x| pick(&(x * 3.0), &[0])), &x, &[18.0, 0.0, 0.0]);
    assert_gives(sparse_grad(|x| pick(x, &[1; 3000]) + pick(x, &[2; 3000])), &x, &[0.0, 12000.0, 18000.0]);

    let tape = Tape::new();
    let watched = tape.watch(&x);
    let loss = jit(|x: &Tensor| pick(x, &[0]))(&watched).unwrap() + pick(&watched, &[1]);
    let rows = tape.backward(&loss).retain().row_sparse().grads(&watched).unwrap();
    assert_eq!((rows.row_indices().size(), values(&rows.to_dense())), (2, vec![2.0, 4.0, 0.0]));
    watched.register_hook(|gradient| Some(gradient + 1.0)).unwrap();
    assert_eq!(values(&tape.backward(&loss).grads(&watched).unwrap()), [3.0, 5.0, 1.0]);
}

#[test]
fn a_long_sum_lists_every_row() {
    let each =
        |x: &Tensor| (0..300).fold(scalar(0.0), |sum, row| sum + x.sparse_gather(indices(&[row]), 0).square().sum());
    let x = counting(&[300, 2]);
    assert_rows(each, &x, 300, &values(&(&x * 2.0)));
}

#[test]
fn other_transforms_and_untyped_rules_see_dense_gradients() {
    let (x, pick) = (counting(&[3]), |x: &Tensor| x.sparse_gather(indices(&[2, 2]), 0).square().sum());
    assert_rows(|x| checkpoint(pick)(x).unwrap(), &x, 2, &[0.0, 0.0, 12.0]);
    assert_gives(hessian(pick), &x, &[0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 4.0]);
    let tripled = bprop::BpropHandle::new("Load", |ib| Ok(vec![(ib.douts()[0] * 3.0).into()]));
    bprop::with_override(&tripled, || {
        assert_gives(grad(|w: &Tensor| pick(&w.load())), &x.to_parameter(), &[0.0, 0.0, 36.0])
    });
}

#[test]
fn rows_stay_sparse_through_branches_and_loops() {
    let x = counting(&[4]);
    let pick = |x: &Tensor, rows: &Tensor| x.sparse_gather(rows, 0).square().sum();
    let branch = |x: &Tensor| {
        let is_positive = x.sparse_gather(indices(&[0]), 0).sum().greater(0.0);
        cond(&is_positive, || pick(x, &indices(&[3, 1])), || x.sum()).unwrap()
    };
    assert_rows(branch, &x, 2, &[0.0, 4.0, 0.0, 8.0]);
    assert_gives(sparse_grad(branch), &-&x, &[1.0; 4]);

    let tokens = Tensor::from_vec([20, 1], (0..20i64).map(|step| step % 2).collect());
    let scanned = |w: &Tensor| {
        let table = w.load();
        scan(&scalar(0.0), &tokens, |sum, rows| (sum + pick(&table, rows), ())).unwrap().0
    };
    assert_rows(scanned, &x.to_parameter(), 20, &[20.0, 40.0, 0.0, 0.0]);

    let looped = |x: &Tensor| {
        let step = |(row, sum): &(Tensor, Tensor)| (row + 1, sum + pick(x, row));
        while_loop(&(Tensor::scalar(0i64), scalar(0.0)), |state| state.0.less(3), step).unwrap().1
    };
    assert_rows(looped, &x, 3, &[2.0, 4.0, 6.0, 0.0]);
}

#[test]
fn random_lookups_agree_with_gather_to_second_order() {
    for seed in 0..12 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let shape = [rng.usize(1..5), rng.usize(..3)];
        let lists =
            [0; 3].map(|_| Tensor::from((0..rng.usize(..5)).map(|_| rng.i64(0..shape[0] as i64)).collect::<Vec<_>>()));
        let (x, v, has_dense_term) = (random(rng, &shape), random(rng, &shape), rng.bool());
        let loss = |is_sparse: bool, x: &Tensor| {
            let picked = match is_sparse {
                true => [
                    x.sparse_gather(&lists[0], 0),
                    x.embedding_lookup(&lists[1], 0),
                    x.doubled().sparse_gather(&lists[2], 0),
                ],
                false => [x.gather(&lists[0], 0), x.gather(&lists[1], 0), (x * 2.0).gather(&lists[2], 0)],
            };
            let start = if has_dense_term { x.exp().sum() } else { scalar(1.0) };
            picked.iter().fold(start, |total, rows| total.sin() * rows.cos().sum())
        };
        let derivatives = |is_sparse: bool, x: &Tensor| {
            let f = |x: &Tensor| loss(is_sparse, x);
            let along_rows = jvp(|x| Ok(sparse_grad(f)(x)?.to_dense()), x, &v)?.1;
            Result::Ok((grad(f)(x)?, hvp(f, x, &v)?, jvp(f, x, &v)?.1, jvp(grad(f), x, &v)?.1, along_rows))
        };
        assert_gives(|x| derivatives(true, x), &x, &values(&derivatives(false, &x).unwrap()));
    }
}

#[test]
fn a_step_writes_the_table_in_place() {
    let step = |(table, rows): &(Tensor, Tensor)| {
        let loss = |table: &Tensor, rows: &Tensor| {
            let table = table.load();
            let error = || table.embedding_lookup(rows, 0).square().sum();
            cond(&rows.sum().greater(0), error, || scalar(0.0))
        };
        let (loss, gradient) = value_and_sparse_grad(loss)(table, rows)?;
        Result::Ok((loss, table.assign_add_scaled(gradient, -0.125)))
    };
    let address = |table: &Tensor| table.load().as_ndarray::<f64, bprop::ndarray::Ix2>().unwrap().as_ptr();
    let compiled = jit(step);
    for step in [&step as &dyn Fn(&(Tensor, Tensor)) -> Result<(Tensor, Tensor)>, &compiled] {
        let state = (counting(&[50, 1]).to_parameter(), indices(&[3, 1, 3, 99]));
        let before = address(&state.0);
        step(&state).unwrap();
        assert_eq!((address(&state.0), &values(&state.0.load())[..4]), (before, &[1.0, 1.5, 3.0, 2.0][..]));
        let held = state.0.load();
        step(&state).unwrap();
        assert_eq!((values(&held)[3], values(&state.0.load())[3]), (2.0, 1.0));
    }
    let dense = counting(&[2]).cast(DType::F32).to_parameter();
    assert_eq!(values(&dense.assign_add_scaled(dense.load(), 2.0).load()), [3.0, 6.0]);
}

#[test]
fn mistakes_with_rows_are_named() {
    let rows = |list: &[i64]| indices(list).row_tensor(counting(&[list.len(), 2]), [HUGE, 2]);
    assert_eq!(values(&rows(&[7, -1]).row_indices()), [7.0, -1.0]);
    assert_refused(rows(&[-2]).meta(), ErrorKind::Value, &["MakeRowTensor", "-2"]);
    assert_refused(rows(&[1]).to_dense().meta(), ErrorKind::Value, &["ToDense", "limit"]);
    assert_refused(rows(&[1]).exp().meta(), ErrorKind::Type, &["Exp", "row-sparse", "to_dense"]);
    let table = counting(&[2, 2]).to_parameter();
    assert_refused(table.assign_add_scaled(rows(&[1]), 1.0).meta(), ErrorKind::Value, &["AssignAddScaled"]);
    let first = |x: &Tensor| (indices(&[1, 1]).row_tensor(x, [3]).row_values() * counting(&[2])).sum();
    assert_fails(grad(first), &counting(&[2]), ErrorKind::Value, &["shares its row"]);
}
