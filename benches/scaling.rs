//! How compile time grows with a program, and how a user's activation compares with the same built-in one.
//!
//! `cargo bench --bench scaling`

use std::hint::black_box;
use std::time::Instant;

use bprop::prelude::*;

/// `ReLU6` again, as a user's crate would write it.
#[primitive(inputs(x))]
struct Capped;

#[forward]
impl Capped {
    fn element<T: Real>(x: T) -> T {
        x.maximum(T::ZERO).minimum(T::of(6.0))
    }
}

#[bprop("Capped")]
fn capped(x: Node, dout: Node) -> Grads {
    Grads { x: x.greater(0.0).logical_and(x.less(6.0)).select(dout, 0.0) }
}

/// `SiLU` again.
#[primitive(inputs(x))]
struct Swish;

#[forward]
impl Swish {
    fn element<T: Real>(x: T) -> T {
        x * x.sigmoid()
    }
}

#[bprop("Swish")]
fn swish(x: Node, dout: Node) -> Grads {
    Grads { x: dout * x.sigmoid() * (1.0 + x * (1.0 - x.sigmoid())) }
}

fn milliseconds<R>(run: impl Fn() -> Result<R>) -> Result<f64> {
    let start = Instant::now();
    black_box(run()?);
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

/// The least time of each of two jobs, which take turns.
fn race(rounds: usize, jobs: [&dyn Fn() -> Result<f64>; 2]) -> Result<[f64; 2]> {
    (0..rounds).try_fold([f64::INFINITY; 2], |[a, b], _| Ok([a.min(jobs[0]()?), b.min(jobs[1]()?)]))
}

/// Traces, transforms, expands, plans and runs the gradient of a chain of `nodes` operations.
fn first_call(nodes: usize) -> Result<f64> {
    let chain = |[x, a, b]: &[Tensor; 3]| (0..nodes / 3).fold(x.clone(), |x, _| (x * a + b).tanh()).sum();
    milliseconds(|| jit(grad(chain))(&[0.5f32, 0.9, 0.1].map(|value| vec![value; 4].into())))
}

fn layer_step(activation: fn(&Tensor) -> Tensor) -> impl Fn() -> Result<f64> {
    let inputs = [&[1024, 1024][..], &[1024], &[1024]].map(|shape| random_key(1).random_normal(DType::F32, shape));
    let step = jit(value_and_grad(move |[x, a, b]: &[Tensor; 3]| activation(&(x * a + b)).square().mean()));
    move || milliseconds(|| step(&inputs))
}

fn main() -> Result<()> {
    let [small, large] = race(5, [&|| first_call(10_000), &|| first_call(100_000)])?;
    println!("first call: 10,000 nodes {small:.1} ms, 100,000 nodes {large:.1} ms, ratio {:.1}", large / small);

    type Activation = fn(&Tensor) -> Tensor;
    let pairs: [(&str, Activation, Activation); 2] =
        [("ReLU6", |x| ReLU6.call(x), |x| x.capped()), ("SiLU", |x| SiLU.call(x), |x| x.swish())];
    for (name, built_in, own) in pairs {
        let [built_in, own] = race(300, [&layer_step(built_in), &layer_step(own)])?;
        println!("{name}: built in {built_in:.3} ms, from a user's crate {own:.3} ms, ratio {:.2}", own / built_in);
    }
    Ok(())
}
