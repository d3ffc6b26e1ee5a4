//! The time and peak memory of the kernels of `examples/attention.rs`, forward and backward. It needs Linux.
//!
//! `cargo bench --bench attention [-- TOKENS]` prints a line of JSON. `attention.py` runs it beside PyTorch.

#[path = "../examples/attention.rs"]
#[expect(dead_code, reason = "its `main`")]
mod example;
mod memory;

use std::time::Instant;

use bprop::prelude::*;
use example::AttentionExt;

const STEPS: usize = 7;

fn main() -> Result<()> {
    let tokens = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(512usize);
    let [q, k, v, dout] = [0, 1, 2, 3].map(|seed| random_key(seed).random_normal(DType::F32, [8, 8, tokens, 64]));
    let inputs = [q, k, v];
    let step = || vjp(|[q, k, v]: &[Tensor; 3]| q.attention(k, v).0, &inputs)?.1.apply_once(&dout).map(drop);
    let peak = memory::peak_mebibytes(step)?;
    let mut times = Vec::new();
    for _ in 0..STEPS {
        let start = Instant::now();
        step()?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    times.sort_by(f64::total_cmp);
    println!(r#"{{"tokens": {tokens}, "median_ms": {:.1}, "peak_mib": {peak:.0}}}"#, times[STEPS / 2]);
    Ok(())
}
