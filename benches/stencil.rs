//! The sparse Jacobian of a five-point stencil, beside the stencil itself: `cargo bench --bench stencil`.

use std::process::ExitCode;
use std::time::Instant;

use bprop::v2::Sparsity;
use bprop::v2::prelude::*;

const SIDE: usize = 300;
const MOST_COLOURS: usize = 7;
/// How many times the function's time its Jacobian may take.
const BAR: f64 = 20.0;

/// The residual of Bratu's equation, with zeros on the border.
fn stencil(u: &Tensor) -> Tensor {
    let (padded, side) = (u.pad(vec![[1, 1], [1, 1]]), u.shape()[0] as i64);
    let shifted = |down: i64, across: i64| padded.slice([down, across], [side, side]);
    shifted(0, 1) + shifted(2, 1) + shifted(1, 0) + shifted(1, 2) - u * 4.0 + u.exp()
}

fn grid(side: usize) -> Tensor {
    random_key(0).random_normal(DType::F64, [side, side])
}

/// The median of some runs, in milliseconds.
fn milliseconds<R>(runs: usize, work: impl Fn() -> Result<R>) -> Result<f64> {
    let time = |_| {
        let start = Instant::now();
        work().map(|_| start.elapsed().as_secs_f64() * 1e3)
    };
    let mut times = (0..runs).map(time).collect::<Result<Vec<_>>>()?;
    Ok(*times.select_nth_unstable_by(runs / 2, f64::total_cmp).1)
}

fn main() -> Result<ExitCode> {
    let mut colours = 0;
    for side in [SIDE / 3, SIDE, 3 * SIDE] {
        let u = grid(side);
        let (sparsity, time) = (Sparsity::of(stencil, &u)?, milliseconds(5, || Sparsity::of(stencil, &u))?);
        let (entries, each) = (sparsity.entries(), 1e6 * time / sparsity.entries() as f64);
        colours = colours.max(sparsity.colours());
        println!(
            "side {side}: {entries} entries, {} colours, found in {time:.1} ms, {each:.0} ns each",
            sparsity.colours()
        );
    }
    let (u, function, slopes) = (grid(SIDE), jit(stencil), sparse_jacobian(stencil));
    let (mut plain, mut sparse) = (f64::INFINITY, f64::INFINITY);
    for _ in 0..5 {
        plain = plain.min(milliseconds(51, || function(&u))?);
        sparse = sparse.min(milliseconds(51, || slopes(&u))?);
    }
    println!(
        "the function takes {plain:.3} ms and its Jacobian {sparse:.3} ms: {:.1} times (at most {BAR})",
        sparse / plain
    );
    Ok(if colours <= MOST_COLOURS && sparse / plain <= BAR { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
