//! The cost of a data-parallel step of the digits model, and of its communication alone. Run it under `mpirun`.

#[allow(dead_code, reason = "it is a program of its own")]
#[path = "../examples/data_parallel.rs"]
mod example;

use std::time::Instant;

use bprop::prelude::*;
use example::classifier::Classifier;
use example::{loss_and_gradient, say, share_of_data};

/// Prints the median time of `work`, and what it sends from each rank.
fn measure(name: &str, mut work: impl FnMut() -> Result<()>) -> Result<()> {
    const RUNS: u64 = 500;
    let world = World::join()?;
    (0..RUNS / 10).try_for_each(|_| work())?;
    let (before, mut times) = (world.traffic(), Vec::new());
    for _ in 0..RUNS {
        let start = Instant::now();
        work()?;
        times.push(start.elapsed());
    }
    times.sort();
    let (after, micros) = (world.traffic(), times[times.len() / 2].as_secs_f64() * 1e6);
    let (messages, bytes) = ((after.messages - before.messages) / RUNS, (after.bytes - before.bytes) / RUNS);
    say(&format!("| {name} | {micros:.1} | {messages} | {bytes} |"))
}

fn main() -> Result<()> {
    let (ranks, (share, rows)) = (World::join()?.size(), share_of_data()?);
    say(&format!("ranks: {ranks}; threads in each: {}\n\n| work | µs | messages | bytes |", bprop::threads()))?;
    let eager = |model: &Classifier| loss_and_gradient(model, &share, rows);
    for (name, gradient) in [("eager step", &eager as &dyn Fn(&_) -> _), ("compiled step", &jit(eager))] {
        let (mut model, mut sgd) = Classifier::untrained();
        measure(name, || gradient(&model).and_then(|(_, gradient)| sgd.step(&mut model, &gradient)))?;
    }
    let weights = Classifier::untrained().0.tensors().into_iter().map(Operand::size).sum();
    for size in [1, weights, 1 << 20] {
        let x = Tensor::from(vec![1.0f32; size]);
        measure(&format!("AllReduce of f32[{size}]"), || x.all_reduce(ReduceOp::Sum).meta().map(drop))?;
    }
    Ok(())
}
