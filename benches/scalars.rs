//! The gradient of a scalar function of ten operations, and of a long scalar loop.

use std::hint::black_box;
use std::time::Instant;

use bprop::v2::prelude::*;

const ROUNDS: usize = 5;
const TRIPS: f64 = 100_000.0;

fn ten_operations(x: &Tensor) -> Tensor {
    let y = x * x + x;
    (y.sin() * x + 1.0) / (&y + 2.0) - x.exp() * y
}

/// A pendulum's angle after many Euler steps.
fn swing(length: &Tensor) -> Result<Tensor> {
    let step = |[n, angle, speed]: &[Tensor; 3]| [n + 1.0, angle + speed * 1e-3, speed - angle.sin() / length * 1e-3];
    Ok(while_loop(&[0.0, 1.0, 0.0].map(Tensor::scalar), |state| state[0].less(TRIPS), step)?[1].clone())
}

/// The nanoseconds of one call, by the best of some rounds.
fn nanoseconds(calls: u32, f: impl Fn(&Tensor) -> Result<Tensor>) -> Result<f64> {
    let (x, mut best) = (Tensor::scalar(0.7), f64::INFINITY);
    for _ in 0..ROUNDS {
        let start = Instant::now();
        (0..calls).try_for_each(|_| f(black_box(&x)).map(|result| drop(black_box(result))))?;
        best = best.min(start.elapsed().as_secs_f64() * 1e9 / f64::from(calls));
    }
    Ok(best)
}

fn main() -> Result<()> {
    println!("ten operations, compiled  {:7.0} ns a gradient", nanoseconds(1_000_000, jit(grad(ten_operations)))?);
    println!("ten operations, eager     {:7.0} ns a gradient", nanoseconds(50_000, grad(ten_operations))?);
    println!("a loop, compiled          {:7.1} ns a trip", nanoseconds(10, jit(swing))? / TRIPS);
    println!("its gradient, compiled    {:7.1} ns a trip", nanoseconds(10, jit(grad(swing)))? / TRIPS);
    Ok(())
}
