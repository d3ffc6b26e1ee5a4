//! Whichever large allocation fails, a call gives an error. This program refuses its own, so it holds one test.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bprop::prelude::*;

/// The elements of each input, and the bytes from which an allocation is large.
const COUNT: usize = 1 << 15;

/// How many more large allocations succeed.
static GRANTED: AtomicUsize = AtomicUsize::new(usize::MAX);

struct Scarce;

// SAFETY: a request is refused, or goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Scarce {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() >= COUNT && GRANTED.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err() {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Scarce = Scarce;

/// Grants one more allocation each time, until `call` has all that it needs.
fn assert_survives(name: &str, call: impl Fn() -> Result<()>) {
    call().unwrap_or_else(|error| panic!("{name}: {error}"));
    for granted in 0.. {
        bprop::release_memory();
        GRANTED.store(granted, Relaxed);
        let outcome = call();
        GRANTED.store(usize::MAX, Relaxed);
        let Err(error) = outcome else { return };
        assert!(error.to_string().contains("no memory"), "{name}: {error}");
    }
}

#[test]
fn a_refused_allocation_is_an_error() {
    let x = random_key(0).random_normal(DType::F32, [COUNT]);
    let ids = random_key(1).random_permutation(COUNT).cast(DType::I32);
    let ascending = Tensor::from(Vec::from_iter(0..COUNT as i32));
    let crowded = Tensor::zeros(DType::I32, [COUNT]);
    let (column, points) = (ids.expand_dims(1), Stack { axis: 1 }.call::<Tensor>([&ids, &crowded]).cast(DType::I64));
    let (mask, two) = (x.greater(0.0), Tensor::from(vec![2i32; COUNT]));
    let starts = Tensor::from(Vec::from_iter(0..=COUNT as i32));
    let sorted = Stack { axis: 1 }.call::<Tensor>([&ascending, &crowded]).cast(DType::I64);
    let sparse_add = SparseAdd { x1_shape: vec![COUNT, 1], x2_shape: vec![COUNT, 1], thresh: 0.0 };
    macro_rules! calls {
        (|$x:ident| $($call:expr,)*) => {
            [$((stringify!($call), &(|$x: &Tensor| -> Tensor { $call }) as &(dyn Fn(&Tensor) -> Tensor + Sync))),*]
        };
    }
    let calls = calls! { |x|
        x.gather(&ids - COUNT as i64, 0),
        x.gather(&crowded, 0),
        GatherD { dim: 0 }.call((x, &crowded)),
        x.expand_dims(1).gather_nd(&points),
        EmbeddingLookup { offset: 1 }.call((x.expand_dims(1), &ids)),
        SparseGatherV2 { axis: 0 }.call((x, &crowded)),
        TensorScatterUpdate.call((x, &column, x)),
        TensorScatterElements::default().call((x, &ids, x)),
        x.index_fill(&ids, 1.0, 0),
        MaskedScatter.call((x, &mask, x)),
        x.unsorted_segment_max(&ids, COUNT),
        x.unsorted_segment_prod(&ids, COUNT),
        x.sparse_segment_mean(&ids, &ascending),
        x.expand_dims(0).sparse_segment_mean(Tensor::from([0i64]), Tensor::from([0i64])),
        SparseReorder { shape: vec![COUNT, 1] }.call::<Tensor>((&points, x)).1,
        SparseToDense { sparse_shape: vec![COUNT, 1] }.call((&points, x)),
        SparseTensorDenseMatmul::new(vec![COUNT, 1]).call((&points, x, Tensor::ones(DType::F32, [1, 2]))),
        sparse_add.call::<Tensor>((&sorted, x, &sorted, x)).1,
        DenseToCSRSparseMatrix.call::<Tensor>((x.expand_dims(1), &points)).4,
        CSRMul { dense_shape: vec![COUNT, 1] }.call((&starts, &crowded, x, x.expand_dims(1))),
        RaggedTensorToSparse.call::<Tensor>(([&starts], x)).1,
        RepeatInterleaveTensor::default().call((x, &two)),
        MaskedSelect.call((x, &mask)),
        MirrorPad::new(vec![[9, 9]]).call(x),
        x.reshape([-1, 8]).transpose([1, 0]).reshape([-1]),
        x.tile([2]),
        x.dropout(random_key(2), 0.5),
        x * random_key(3).random_permutation(COUNT).cast(DType::F32),
        x.all_reduce(ReduceOp::Max),
        x.sort(0).0,
        x.prod(),
        x.expand_dims(0).logcumsumexp(0),
        x.reshape([2, -1]).log_softmax(0),
        x.expand_dims(0).cross_entropy(Tensor::from([0i32])),
        x.expand_dims(1).cross_entropy(&crowded),
        x.layer_norm(x, x, 1e-5).0,
        x.rms_norm(x, 1e-5).0,
        x.expand_dims(0).batch_norm(x, x, x, x, true).0,
        x.expand_dims(0).batch_norm(x, x, x, x.square(), false).0,
        GroupNorm::new(COUNT / 2).call::<Tensor>(x.expand_dims(0)).0,
    };
    for (name, call) in calls {
        let slope = grad(|x: &Tensor| call(x).square().sum());
        let compiled = jit(&slope);
        assert_survives(name, || slope(&x)?.to_vec::<f32>().map(drop));
        assert_survives(name, || compiled(&x).map(drop));
    }
    #[cfg(feature = "safetensors")]
    {
        let folder = tempfile::tempdir().unwrap();
        let (path, turned) = (folder.path().join("x"), x.reshape([-1, 8]).transpose([1, 0]));
        assert_survives("save", || bprop::train::save(&path, [("x", &x), ("turned", &turned), ("mask", &mask)]));
        assert_survives("load", || bprop::train::load(&path).map(drop));
    }
}
