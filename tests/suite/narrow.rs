//! 16-bit floats and bytes.

use bprop::ErrorKind::Type;
use bprop::v2::Checker;
use bprop::v2::half::{bf16, f16};
use bprop::v2::prelude::*;
use bprop::v2::train::{Adam, Sgd};

use crate::support::*;

/// Each with its unit in the last place of 1.
const HALVES: [(DType, f64); 2] = [(DType::F16, 1.0 / 1024.0), (DType::BF16, 1.0 / 128.0)];

/// The running sums of the squares of a vector: a kernel that knows only `f32` and `f64`.
#[primitive(inputs(x))]
struct Energy;

#[forward]
impl Energy {
    fn infer(x: &Abstract) -> Abstract {
        x.clone()
    }

    fn kernel<T: Real>(x: In<T>, mut y: Out<T>) {
        let mut sum = T::of(0.0);
        for (x, y) in x.iter().zip(y.iter_mut()) {
            sum += *x * *x;
            *y = sum;
        }
    }
}

#[bprop("Energy")]
fn energy(x: Node, dout: Node) -> Grads {
    Grads { x: 2.0 * x * CumSum { axis: 0, exclusive: false, reverse: true }.call::<Node>(dout) }
}

fn noise(seed: u64, dtype: DType, shape: &[usize]) -> Tensor {
    random_key(seed).random_normal(DType::F32, shape).cast(dtype)
}

/// Every engine gives narrow results, within so many last places of the largest element of what `f64` gives.
#[track_caller]
fn assert_rounds(f: impl Fn(&Vec<Tensor>) -> Result<Vec<Tensor>> + Sync, at: &Vec<Tensor>, places: f64) {
    let (dtype, unit) = HALVES.into_iter().find(|half| half.0 == at[0].dtype()).unwrap();
    let exact = f(&at.map_tensors(|x| x.cast(DType::F64))).unwrap();
    for results in in_every_engine(&f, at) {
        for (index, (found, exact)) in results.unwrap().iter().zip(&exact).enumerate() {
            assert_eq!((found.dtype(), found.shape()), (dtype, exact.shape()));
            let error = ((found.cast(DType::F64) - exact).abs().max() / exact.abs().max()).item::<f64>().unwrap();
            assert!(error <= places * unit, "result {index} in {dtype} is off by {} places", error / unit);
        }
    }
}

/// The result, and the gradients for the last input as its dout.
fn pulled(f: impl Fn(&Vec<Tensor>) -> Tensor + Sync) -> impl Fn(&Vec<Tensor>) -> Result<Vec<Tensor>> + Sync {
    move |all| {
        let (y, pullback) = vjp(&f, &all[..all.len() - 1].to_vec())?;
        Ok([vec![y], pullback.apply(&all[all.len() - 1])?].concat())
    }
}

#[test]
fn an_unchanged_primitive_computes_wide_and_rounds_once() {
    for (dtype, _) in HALVES {
        assert_rounds(pulled(|x| x[0].energy()), &vec![noise(1, dtype, &[3000]), noise(2, dtype, &[3000])], 0.51);
        assert_rounds(|x| Ok(vec![x[0].foo()]), &vec![noise(1, dtype, &[5])], 0.0);
    }
}

#[test]
fn fused_arithmetic_widens_and_rounds_every_value_as_casts_do() {
    // The last fifteen make a short vector and single elements.
    let bits = || (0..=u16::MAX).chain(0x3f80..0x3f8f);
    let all = [
        Tensor::from(bits().map(f16::from_bits).collect::<Vec<_>>()),
        bits().map(bf16::from_bits).collect::<Vec<_>>().into(),
    ];
    let f = |[x, y]: &[Tensor; 2]| [x * y + x, -(x * 1.5), x / y - y];
    for x in all {
        let (dtype, at) = (x.dtype(), [x.clone(), noise(3, x.dtype(), &x.shape())]);
        let wide = f(&at.each_ref().map(|x| x.cast(DType::F32)));
        for (found, expected) in jit(f)(&at).unwrap().iter().zip(wide) {
            let [found, expected] = [found, &expected.cast(dtype)].map(|y| y.cast(DType::F32).to_vec::<f32>().unwrap());
            let differs = |(a, b): &(&f32, &f32)| a.to_bits() != b.to_bits() && !(a.is_nan() && b.is_nan());
            assert_eq!(found.iter().zip(&expected).find(differs), None, "{dtype}");
        }
    }
}

#[test]
fn sums_down_columns_round_the_exact_sum() {
    for (dtype, rows) in [DType::F16, DType::BF16].into_iter().flat_map(|dtype| [3, 250, 70_000].map(|n| (dtype, n))) {
        let x = (noise(4, DType::F32, &[rows, 19]) * 0.01 + 0.3).cast(dtype);
        assert_rounds(|x| Ok(vec![x[0].sum_over(0), x[0].square().mean_over(0)]), &vec![x], 1.0);
    }
}

#[test]
fn products_cross_their_blocks() {
    let sides = [(530, 3, 5), (3, 300, 270), (1, 530, 1)];
    for (at, ((m, k, n), (dtype, _))) in sides.into_iter().zip(HALVES.into_iter().cycle()).enumerate() {
        let of = |shapes: &[&[usize]]| (0..).zip(shapes).map(|(seed, shape)| noise(seed, dtype, shape)).collect();
        assert_rounds(pulled(|x| x[0].dense(&x[1], &x[2])), &of(&[&[m, k], &[n, k], &[n], &[m, n]]), 0.51);
        let product = BatchMatMul { transpose_a: true, transpose_b: false };
        let shapes: [&[usize]; 3] = [&[2, k, m], &[2, k, n], &[2, m, n]];
        if at != 1 {
            assert_rounds(pulled(|x| product.call((&x[0], &x[1]))), &of(&shapes), 0.51);
        }
    }
    let empty = |shape: [usize; 2]| Tensor::zeros(DType::BF16, shape);
    assert_eq!(values(&empty([1, 0]).dense(empty([2, 0]), Tensor::ones(DType::BF16, [2]))), [1.0; 2]);
}

#[test]
fn every_transform_takes_them() {
    let f = |x: &Tensor| (x.energy() * 0.25).tanh().sum();
    let all = |x: &Vec<Tensor>| {
        let (rows, x) = (&x[0], &x[0].get(0));
        let scanned = |x: &Tensor| Ok(scan(x, rows, |state, row| ((state * row).sin() + row, ()))?.0.sum());
        let looped = |x: &Tensor| Ok(while_loop(x, |x| x.abs().sum().less(20.0), |x| x * 2.0)?.sum());
        let derivatives =
            [vmap(grad(f))(rows)?, jvp(Tensor::energy, x, x)?.1, hvp(f, x, x)?, jacobian(Tensor::sin)(x)?];
        Ok([derivatives.into(), vec![grad(scanned)(x)?, grad(looped)(x)?, grad(checkpoint(f))(x)?]].concat())
    };
    HALVES.iter().for_each(|half| assert_rounds(all, &vec![noise(3, half.0, &[3, 4])], 4.0));
}

#[test]
fn a_cast_is_never_skipped() {
    let x = Tensor::from([1.001f32, 70000.0]);
    assert_gives(|x: &Tensor| (x * 1.0).cast(DType::BF16).cast(DType::F32) * 2.0, &x, &[2.0, 140288.0]);
    assert_gives(|x: &Tensor| x.cast(DType::F16) * 0.5, &x, &[0.50048828125, f64::INFINITY]);
}

#[test]
fn a_table_has_a_row_sparse_gradient() -> Result<()> {
    let step = value_and_sparse_grad(|table: &Tensor, ids: &Tensor| table.embedding_lookup(ids, 0).sum());
    let (_, gradient) = step(&Tensor::ones(DType::BF16, [3, 1]), &Tensor::from([2i64, 0, 2]))?;
    assert_eq!(gradient.to_dense().to_vec::<bf16>()?, [1.0, 0.0, 2.0].map(bf16::from_f32));
    Ok(())
}

#[test]
fn bytes_are_moved_compared_and_cast() {
    let pixels = Tensor::from([[0u8, 200], [255, 7]]);
    assert_gives(|x: &Tensor| x.t().gather(Tensor::from([1i64]), 0).cast(DType::F64), &pixels, &[200.0, 7.0]);
    assert_gives(
        |x: &Tensor| x.greater(100).select(x, x.zeros_like()).cast(DType::I8),
        &pixels,
        &[0.0, -56.0, -1.0, 0.0],
    );
    assert_fails(|x: &Tensor| x + x, &pixels, Type, &["Add", "u8"]);
}

#[test]
fn a_mix_names_both_dtypes_and_the_cast() {
    let pair = (Tensor::from([[f16::ONE]]), Tensor::from([[1.0f32]]));
    assert_fails(|(x, y): &(Tensor, Tensor)| x + y, &pair, Type, &["Add", "f16", "f32", "cast `x` to f32"]);
    assert_fails(|(x, w): &(Tensor, Tensor)| x.matmul(w), &pair, Type, &["MatMul", "f16", "f32", "cast"]);
    assert_refused(Checker::new().function(Tensor::sin, &pair.0), Type, &["f16", "check f32"]);
}

/// 40 steps of 0.001 from 1, each under half of the last place of a `bf16`.
fn assert_adds_up<O: Tree + Clone>(optimizer: O, step: fn(&mut O, &mut Tensor, &Tensor) -> Result<()>) {
    let one = Tensor::from([bf16::ONE]);
    assert_eq!(values(&(&one - 0.001)), [1.0]);
    let one_step = |(weight, optimizer): &(Tensor, O)| {
        let (mut weight, mut optimizer) = (weight.clone(), optimizer.clone());
        step(&mut optimizer, &mut weight, &one).map(|()| (weight, optimizer))
    };
    for step in [&one_step as &dyn Fn(&_) -> Result<(Tensor, O)>, &jit(one_step)] {
        let (weight, optimizer) = (0..40).fold((one.clone(), optimizer.clone()), |state, _| step(&state).unwrap());
        assert_eq!(weight.to_vec::<bf16>().unwrap(), [bf16::from_f32(0.96)]);
        assert!(optimizer.tensors().iter().all(|state| !state.dtype().is_half()));
    }
}

#[test]
fn optimizers_keep_steps_that_the_weight_cannot_hold() {
    assert_adds_up(Sgd::new(0.001), Sgd::step);
    assert_adds_up(Adam::new(0.001), Adam::step);
}

#[cfg(feature = "safetensors")]
#[test]
fn saved_tensors_keep_their_dtypes() -> Result<()> {
    use bprop::train::{load, save};

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("all.safetensors");
    for dtype in [DType::F16, DType::BF16, DType::U8, DType::I8, DType::C64] {
        let x = Tensor::from([[1.0f32, 2.0], [3.0, 100.0]]).cast(dtype).t();
        save(&path, [("x", &x)])?;
        let loaded = &load(&path)?["x"];
        assert_eq!((loaded.meta()?, values(loaded)), (x.meta()?, values(&x)));
    }
    assert!(
        save(&path, [("x", &Tensor::zeros(DType::C128, [1]))]).is_err_and(|error| error.to_string().contains("c128"))
    );
    Ok(())
}
