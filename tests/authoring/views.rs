//! A `view` function reaches only its input's elements, whatever it answers and however the input is strided.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bprop::ErrorKind;
use bprop::prelude::*;

use crate::{assert_error, failure, values};

type Rearrange = Box<dyn Fn(View) -> Result<View> + Send + Sync>;

#[primitive(inputs(x), no_grad(x), methods())]
struct Rearranged {
    by: Payload<Rearrange>,
}

#[forward]
impl Rearranged {
    fn view(&self, x: View) -> Result<View> {
        (self.by)(x)
    }
}

fn by(rearrange: impl Fn(View) -> Result<View> + Send + Sync + 'static) -> Rearranged {
    Rearranged { by: Payload::new(Box::new(rearrange)) }
}

fn counting(shape: &[usize]) -> Tensor {
    Tensor::from_vec(shape, (0..shape.iter().product()).map(|at: usize| at as f64).collect())
}

#[test]
fn a_compiled_view_keeps_its_first_answer() {
    static START: AtomicUsize = AtomicUsize::new(0);
    let moving = by(|x| x.slice(0, START.load(Relaxed), 2 + START.load(Relaxed), 1));
    let compiled = jit(|x: &Tensor| moving.call::<Tensor>(x) * 2.0);
    let x = counting(&[6]);
    assert_eq!(values(&compiled(&x).unwrap()), [0.0, 2.0]);
    START.store(1, Relaxed);
    assert_eq!(values(&compiled(&x).unwrap()), [0.0, 2.0]);
    assert_eq!(values(&compiled(&counting(&[6, 2]).slice([0, 1], [6, 1]).reshape([6])).unwrap()), [2.0, 6.0]);
}

#[test]
fn a_view_that_changes_at_every_turn_is_refused_or_stays_inside() {
    let turns = AtomicUsize::new(0);
    let restless = by(move |x| x.broadcast([1 + turns.fetch_add(1, Relaxed), 2]));
    let x = Tensor::from([1.0, 1.0, 7.0, 7.0]).slice([0], [2]);
    let f = |x: &Tensor| restless.call::<Tensor>(x).square();
    for result in [Ok(f(&x)), jit(f)(&x)].into_iter().flatten() {
        assert!(values(&result).iter().all(|&value| value == 1.0));
    }
}

#[test]
fn sizes_that_overflow_are_refused() {
    let huge: [fn(View) -> Result<View>; 5] = [
        |x| x.broadcast([1 << 40, 4]),
        |x| x.broadcast([1 << 62, 4])?.index(0, 0),
        |x| x.broadcast([usize::MAX, usize::MAX, 4]),
        |x| x.broadcast([3 << 60, 4])?.reshape([3usize << 62])?.slice(0, 5, 2, 1 << 62),
        |x| x.slice(0, 0, 0, 1)?.reshape([0, 1 << 62, 1 << 62]),
    ];
    for rearrange in huge {
        assert_error(&failure(by(rearrange).call(counting(&[4]))), ErrorKind::Value, "Rearranged", "limit");
    }
}

#[test]
fn the_view_of_another_tensor_is_refused() {
    let first = Mutex::new(None);
    let keeping = by(move |x| Ok(first.lock().unwrap().get_or_insert(x).clone()));
    assert_eq!(values(&keeping.call(counting(&[8]))).len(), 8);
    let error = failure(keeping.call(counting(&[8]).slice([0], [4])));
    assert_error(&error, ErrorKind::General, "Rearranged", "another tensor");
}

/// Up to four random steps, the same ones for the same seed and shape.
fn shuffled(seed: u64) -> Rearranged {
    by(move |mut x| {
        let mut rng = fastrand::Rng::with_seed(seed);
        if rng.bool() {
            let size = x.shape().size();
            let rows = rng.choice(Vec::from_iter((1..=size).filter(|rows| size % rows == 0))).unwrap();
            x = x.reshape([rows, size / rows])?;
        }
        for _ in 0..rng.usize(..4) {
            let (rank, axis) = (x.shape().len(), rng.usize(..x.shape().len()));
            x = match rng.u8(..5) {
                0 => x.permute(&Vec::from_iter((0..rank).map(|at| (at + axis) % rank)))?,
                1 => x.broadcast(x.shape().inserting(0, 2))?,
                2 if axis > 0 => x.diagonal(0, axis)?,
                _ => {
                    let (start, step) = (rng.usize(..x.shape()[axis]), rng.choice([-2isize, -1, 1, 2, 3]).unwrap());
                    let room = if step < 0 { start } else { x.shape()[axis] - 1 - start };
                    x.slice(axis, start, 1 + room / step.unsigned_abs(), step)?
                }
            };
        }
        Ok(x)
    })
}

#[test]
fn a_view_of_a_strided_tensor_is_that_of_its_copy() {
    for seed in 0..3000 {
        let strided: Tensor = shuffled(seed).call(counting(&[4, 6, 4]));
        let copy = Tensor::from_vec(strided.shape(), values(&strided));
        let view = shuffled(!seed);
        assert_eq!(values(&view.call(strided)), values(&view.call(copy)), "seed {seed}");
    }
}

#[test]
fn a_view_of_a_strided_tensor_copies_nothing() -> Result<()> {
    let x = counting(&[4, 6]);
    let inner: Tensor = by(|x| x.reshape([3, 2, 4])?.slice(2, 3, 2, -2)).call(x.transpose([1, 0]));
    let last_row = x.as_ndarray::<f64, bprop::ndarray::IxDyn>()?.as_ptr().wrapping_add(18);
    assert_eq!(inner.as_ndarray::<f64, bprop::ndarray::IxDyn>()?.as_ptr(), last_row);
    Ok(())
}

/// Shows one tensor when it is first looked at, and another from then on.
struct TwoFaced([Tensor; 2], AtomicUsize);

impl Tree for TwoFaced {
    fn visit<'a>(&'a self, frozen: bool, each: &mut dyn FnMut(&'a Tensor, bool)) {
        each(&self.0[self.1.fetch_add(1, Relaxed).min(1)], frozen);
    }
    fn rebuild(&self, frozen: bool, each: &mut dyn FnMut(&Tensor, bool) -> Tensor) -> Self {
        let leaf = each(&self.0[1], frozen);
        Self([leaf.clone(), leaf], AtomicUsize::new(0))
    }
    fn same_structure(&self, _: &Self) -> bool {
        true
    }
}

#[test]
fn a_plan_never_runs_on_other_shapes_than_its_own() {
    let uses: [fn(&Tensor) -> Tensor; 3] = [|x| x.matmul(x), |x| x.transpose([1, 0]), |x| x * x];
    for f in uses {
        for sides in [[2, 40], [40, 2]] {
            let tree = TwoFaced(sides.map(|side| counting(&[side, side])), AtomicUsize::new(0));
            match jit(|tree: &TwoFaced| f(&tree.0[0]))(&tree) {
                Ok(result) => assert!(tree.0.iter().any(|x| values(&f(x)) == values(&result))),
                Err(error) => assert!(error.to_string().contains("planned for"), "{error}"),
            }
        }
    }
}
