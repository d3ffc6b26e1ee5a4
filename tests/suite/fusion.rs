//! What runs as one group, and that it gives the results of the calls one by one.

use bprop::inspect::profile;
use bprop::prelude::*;

use crate::support::*;

fn normal(seed: u64, dtype: DType, shape: &[usize]) -> Tensor {
    random_key(seed).random_normal(dtype, shape)
}

/// A normalisation over the last `axes`, as a user would write it, and a value for each row.
fn normalized([x, gain, floor]: &[Tensor; 3], axes: &[i64]) -> (Tensor, Tensor) {
    let centred = x - x.mean_keeping(axes);
    let spread = (centred.square().mean_keeping(axes) + floor.square()).sqrt();
    (spread.greater(1.0).select(&centred, x) / &spread * gain, spread)
}

#[test]
fn rows_give_the_same_derivatives_fused_and_not() {
    let shapes: [(&[usize], &[i64]); 7] = [
        (&[1, 2], &[-1]),
        (&[300, 5], &[-1]),
        (&[9, 301], &[-1]),
        (&[2, 2100], &[-1]),
        (&[1, 8200], &[-1]),
        (&[4, 7, 31], &[1, 2]),
        (&[4, 7, 31], &[1]),
    ];
    for (shape, axes) in shapes {
        let x = normal(0, DType::F64, shape);
        let floor = normal(2, DType::F64, &x.sum_keeping(axes).shape());
        let at = [x, normal(1, DType::F64, &shape[shape.len() - 1..]), floor];
        let loss = |at: &[Tensor; 3]| {
            let (y, spread) = normalized(at, axes);
            y.sin().mean() + spread.mean()
        };
        let all = |at: &[Tensor; 3]| Ok((normalized(at, axes), grad(loss)(at)?, hvp(loss, at, at)?));
        assert_gives(all, &at, &values(&all(&at).unwrap()));
    }
    let counts = |x: &Tensor| (x - x.sum_keeping(-1), x.sum_keeping(-1).greater(3).broadcast_to([2, 2]));
    assert_gives(counts, &Tensor::from_vec([2, 2], vec![1, 2, 3, 4]), &[-2.0, -1.0, -4.0, -3.0, 0.0, 0.0, 1.0, 1.0]);
}

/// How many arrays of `bytes` each step of a compiled function moves, for those that move any.
fn traffic<P: Tree, R: Tree>(f: impl Fn(&P) -> Result<R> + Sync, at: &P, bytes: u64) -> Vec<u64> {
    let (_, profile) = profile(|| jit(f)(at).unwrap());
    let mut arrays: Vec<u64> = profile.entries().iter().map(|entry| entry.bytes() / bytes).collect();
    arrays.retain(|&count| count > 0);
    arrays.sort_unstable();
    arrays
}

#[test]
fn a_normalisation_and_its_gradient_are_one_pass() {
    let at = [&[64, 256][..], &[256], &[]].map(|shape| normal(0, DType::F32, shape));
    assert_eq!(traffic(|at| Ok(normalized(at, &[-1]).0), &at, 64 * 256 * 4), [2]);
    // The third array is the broadcast seed.
    assert_eq!(traffic(grad(|at| normalized(at, &[-1]).0.sin().sum()), &at, 64 * 256 * 4), [3]);
}

#[test]
fn a_cheap_value_is_computed_again_behind_a_kernel() {
    let x = normal(0, DType::F64, &[64, 256]);
    let f = |x: &Tensor| {
        let doubled = x * 2.0;
        Ok(doubled.sin().softmax(0) * x + doubled)
    };
    assert_gives(f, &x, &values(&f(&x).unwrap()));
    // The sines from `x`, their softmax, and the result from that and `x`.
    assert_eq!(traffic(f, &x, 64 * 256 * 8), [2, 2, 3]);
}
