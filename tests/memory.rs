//! Training leaves memory flat, and checkpoints save it. This program counts its own allocations, so it holds one test.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bprop::prelude::*;

struct Counting;

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static REQUESTS: AtomicUsize = AtomicUsize::new(0);

// SAFETY: every request goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        REQUESTS.fetch_add(1, Relaxed);
        PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The bytes that `rounds` more calls of `step` leave behind, after `warm_up` of them.
fn growth(warm_up: usize, rounds: usize, mut step: impl FnMut(usize)) -> usize {
    (0..warm_up).for_each(&mut step);
    let before = LIVE.load(Relaxed);
    (warm_up..warm_up + rounds).for_each(step);
    LIVE.load(Relaxed).saturating_sub(before)
}

#[test]
fn memory_follows_the_job() {
    checkpoints_save_only_their_inputs();
    loops_save_no_more_than_they_must();
    solvers_keep_no_steps();
    attention_and_cross_entropy_hold_no_spare_matrix();
    neither_steps_nor_new_shapes_pile_up();
    a_steady_compiled_step_allocates_nothing();
}

fn a_steady_compiled_step_allocates_nothing() {
    use bprop::v2::prelude::*;

    let normal = |shape: [usize; 2]| random_key(0).random_normal(DType::F32, shape);
    let step = jit(grad(|[x, w]: &[Tensor; 2]| {
        let y = x.matmul(w).tanh().matmul(w).log_softmax(-1);
        (y.narrow(0, 1, 31) - y.narrow(0, 0, 31)).square().mean()
    }));
    let at = [normal([32, 48]), normal([48, 48])];
    let requests = [(); 8].map(|()| (drop(step(&at).unwrap()), REQUESTS.load(Relaxed)).1);
    assert_eq!(requests[7], requests[4], "{requests:?}");
}

/// The most bytes that `step` adds at any moment.
fn peak(step: impl FnOnce() -> Result<Tensor>) -> usize {
    bprop::release_memory();
    let before = LIVE.load(Relaxed);
    PEAK.store(before, Relaxed);
    step().unwrap();
    PEAK.load(Relaxed) - before
}

fn checkpoints_save_only_their_inputs() {
    let x = random_key(0).random_normal(DType::F32, [32, 1024]);
    // Along the last axis, a compiled chain would run row by row, and save little in any case.
    let group = |x: &Tensor| (0..8).fold(x.clone(), |x, _| x.softmax(0).sin());
    let plain = grad(|x: &Tensor| (0..8).fold(x.clone(), |x, _| group(&x)).sum());
    let checkpointed = grad(|x: &Tensor| Ok((0..8).try_fold(x.clone(), |x, _| checkpoint(group)(&x))?.sum()));
    let eager = [peak(|| plain(&x)), peak(|| checkpointed(&x))];
    let compiled = [peak(|| jit(&plain)(&x)), peak(|| jit(&checkpointed)(&x))];
    assert!([eager, compiled].iter().all(|[plain, checkpointed]| *plain > 3 * checkpointed), "{eager:?} {compiled:?}");
}

fn loops_save_no_more_than_they_must() {
    let (x, step) = (Tensor::from(vec![0.5; 2048]), |x: &Tensor, _: &Tensor| (x.sin(), ()));
    let checkpointed = |length: usize| {
        let trips = Tensor::zeros(DType::Bool, [length]);
        peak(|| jit(grad(|x: &Tensor| Ok(bprop::v2::checkpointed_scan(x, &trips, step)?.0.sum())))(&x))
    };
    let [_, short, long] = [64, 64, 1024].map(checkpointed);
    assert!(long < 5 * short, "{short} {long}");

    // A table that the state only hands on is not saved for each trip.
    let lookups = |table: &Tensor| {
        let step = |(table, y): &(Tensor, Tensor), _: &Tensor| ((table.clone(), (table * y).sum().sin()), ());
        Ok(scan(&(table.clone(), Tensor::scalar(1.0)), &Tensor::zeros(DType::Bool, [1024]), step)?.0.1)
    };
    let saved = peak(|| jit(grad(lookups))(&x));
    assert!(saved < 64 * 2048 * size_of::<f64>(), "{saved}");
}

fn solvers_keep_no_steps() {
    let a = Tensor::from(vec![8.0; 256]);
    let peaks = |rate: f64| {
        let cube_root =
            |a: &Tensor| Ok(bprop::v2::fixed_point(|x: &Tensor| x - rate * (x * x * x - a), &a.ones_like())?.sum());
        let curvature = |a: &Tensor| hvp(cube_root, a, a);
        [peak(|| curvature(&a)), peak(|| jit(curvature)(&a))]
    };
    // Some thirty steps, and over a thousand. The first run fills the caches.
    let [_, few, many] = [0.05, 0.05, 0.002].map(peaks);
    assert!(few.iter().zip(many).all(|(few, many)| many < few + few / 4), "{few:?} {many:?}");
}

fn attention_and_cross_entropy_hold_no_spare_matrix() {
    use bprop::v2::ops::{CrossEntropyLossExt, FlashAttentionScoreExt};

    let (side, absent) = (1024, None::<Tensor>);
    let (heads, logits) = (Tensor::from_vec([1, 1, side, 1], vec![0.5f32; side]), vec![0.5f32; side * side]);
    let (logits, labels) = (Tensor::from_vec([side, side], logits), Tensor::zeros(DType::I64, [side]));
    let attention = || grad(|x: &Tensor| x.causal_attention(x, x, &absent).sum())(&heads);
    let loss = || grad(|x: &Tensor| x.cross_entropy_loss(&labels, &absent))(&logits);
    // The first product of a thread reserves its working memory.
    let [_, attention, loss] =
        [peak(attention), peak(attention), peak(loss)].map(|bytes| bytes as f64 / (4 * side * side) as f64);
    assert!(attention < 0.3 && loss < 1.3, "{attention} and {loss} matrices");
}

fn neither_steps_nor_new_shapes_pile_up() {
    let slope = grad(|w: &Tensor| (w * w).sum());
    let mut w = Tensor::from(vec![1.0; 10]);
    assert_eq!(growth(10, 100_000, |step| w = &w - slope(&w).unwrap() * (1.0 / (2 + step) as f64)), 0);

    let with_tape = |_| {
        let tape = Tape::new();
        let watched = tape.watch(&w);
        w = &watched - tape.backward(&(&watched * &watched)).grads(&watched).unwrap() * 0.1;
    };
    assert_eq!(growth(10, 5_000, with_tape), 0);

    // Each shape has an expansion of its own, of a few kilobytes. The caches keep between half and all of their room.
    let grown = growth(9_000, 18_000, |step| drop(vjp(|x| -x, &Tensor::zeros(DType::F64, [0, step])).unwrap()));
    assert!(grown < 12 << 20, "{grown} bytes");
}
