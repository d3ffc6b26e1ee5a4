//! Random programs give the same results eagerly, compiled, and compiled without simplification.

use bprop::prelude::*;
use fastrand::Rng;

use crate::support::*;

/// Grows a pool of values whose shapes broadcast to one matrix. The seed alone decides the program.
fn program(seed: u64, pool: &[Tensor], depth: usize) -> Result<Tensor> {
    let (mut rng, mut pool) = (Rng::with_seed(seed), pool.to_vec());
    for _ in 0..rng.usize(3..14) {
        let [a, b, c] =
            [(); 3].map(|()| pool[pool.len() - 1 - rng.usize(..pool.len()).min(rng.usize(..pool.len()))].clone());
        let (first, second) = (rng.u64(..), rng.u64(..));
        let inner =
            |seed, last: &Tensor| Ok(program(seed, &[b.clone(), c.clone(), last.clone()], depth + 1)?.sum().sin());
        pool.push(match rng.usize(..if depth == 0 { 15 } else { 12 }) {
            0 => a + b,
            1 => a - b,
            2 => a * b,
            3 => a / (b.square() + 1.0),
            4 => a.tanh(),
            5 => a.sin() * a.sin(),
            6 => a.greater(&b).select(a, c),
            7 => a.sum_keeping(rng.i64(0..2)).cos(),
            8 => a.stop_gradient() * b,
            9 => (a.transpose([1, 0]) * 0.5).transpose([1, 0]).reshape(a.shape()),
            10 => SplitV { size_splits: vec![-1, a.shape()[0] as i64], split_dim: 0, num_split: 2 }
                .call(Concat { axis: 0 }.call([&a, &-&a]))[1]
                .clone(),
            11 => a * 0.0 + c * rng.f64(),
            12 => &a + cond(&a.sum().greater(b.sum()), || inner(first, &a), || inner(second, &a))?,
            13 => {
                &a * while_loop(
                    &(scalar(0.0), scalar(0.5)),
                    |(n, _)| n.less(2.0),
                    |(n, s)| Ok((n + 1.0, inner(first, &s.reshape([1, 1]))?)),
                )?
                .1
            }
            _ => grad(|a: &Tensor| inner(first, a))(&a)?,
        });
    }
    Ok(pool.into_iter().rev().take(3).fold(scalar(0.0), |sum, value| sum + value).tanh())
}

#[test]
fn every_engine_gives_the_same_derivatives() {
    for seed in 0..120 {
        let mut rng = Rng::with_seed(seed);
        let (rows, columns) = if seed % 30 == 0 { (67, 301) } else { (rng.usize(1..4), rng.usize(1..6)) };
        let draw =
            |shape: [usize; 2]| Tensor::from_vec(shape, (0..shape[0] * shape[1]).map(|_| rng.f64() - 0.5).collect());
        let mut inputs: Vec<Tensor> = [[rows, columns], [1, columns], [rows, 1], [1, 1]].map(draw).into();
        if seed % 10 == 9 {
            inputs[3] = Tensor::from_vec([1, 1], vec![[f64::NAN, f64::INFINITY][seed as usize / 10 % 2]]);
        }
        let f = |inputs: &Vec<Tensor>| Ok(program(seed, inputs, 0)?.sum());
        let all = |at: &Vec<Tensor>| Ok((value_and_grad(f)(at)?, jvp(f, at, at)?.1, hvp(f, at, at)?));
        let [eager, others @ ..] = in_every_engine(all, &inputs)
            .map(|result| values(&result.unwrap_or_else(|error| panic!("seed {seed}: {error}"))));
        for other in others {
            let differs = |(a, b): &(&f64, &f64)| (*a - *b).abs() > 1e-7 * a.abs().max(1.0) || a.is_nan() != b.is_nan();
            assert_eq!((eager.len(), eager.iter().zip(&other).find(differs)), (other.len(), None), "seed {seed}");
        }
    }
}
