//! A training step that looks up 1,000 rows costs the same in a table of any size: `cargo bench --bench sparse`.

use std::process::ExitCode;
use std::time::Instant;

use bprop::prelude::*;

const TABLES: [usize; 2] = [100_000, 10_000_000];
const WIDTH: usize = 16;
const LOOKUPS: usize = 1000;
const STEPS: usize = 300;
/// How many times the small table's step the large one's may take.
const BAR: f64 = 2.0;

/// The table, which is a parameter, the rows to look up, and what they should be.
type Batch = (Tensor, Tensor, Tensor);

fn step((table, rows, targets): &Batch) -> Result<(Tensor, Tensor)> {
    let loss = |table: &Tensor, rows: &Tensor| (table.load().embedding_lookup(rows, 0) - targets).square().sum();
    let (loss, gradient) = value_and_sparse_grad(loss)(table, rows)?;
    Ok((loss, table.assign_add_scaled(gradient, -0.01)))
}

/// The median time of a step, each on new random rows.
fn microseconds(step: impl Fn(&Batch) -> Result<(Tensor, Tensor)>, table: &Tensor) -> Result<f64> {
    let (mut rng, count) = (fastrand::Rng::with_seed(1), table.shape()[0] as i64);
    let targets = Tensor::from_vec([LOOKUPS, WIDTH], (0..LOOKUPS * WIDTH).map(|_| rng.f32()).collect());
    let mut times = Vec::new();
    for _ in 0..STEPS {
        let rows: Vec<i64> = (0..LOOKUPS).map(|_| rng.i64(0..count)).collect();
        let batch = (table.clone(), rows.into(), targets.clone());
        let start = Instant::now();
        step(&batch)?;
        times.push(start.elapsed().as_secs_f64() * 1e6);
    }
    times.sort_by(f64::total_cmp);
    Ok(times[STEPS / 2])
}

fn main() -> Result<ExitCode> {
    let tables = TABLES.map(|rows| Tensor::from_vec([rows, WIDTH], vec![0.5f32; rows * WIDTH]).to_parameter());
    let (compiled, mut worst) = (jit(step), 0.0f64);
    println!("{LOOKUPS} rows of {WIDTH} f32, in tables of {TABLES:?} rows");
    for (mode, step) in [("eager", &step as &dyn Fn(&Batch) -> _), ("jit", &compiled)] {
        let (small, large) = (microseconds(step, &tables[0])?, microseconds(step, &tables[1])?);
        println!("{mode:>5}: {small:.1} µs and {large:.1} µs a step, ratio {:.2} (at most {BAR})", large / small);
        worst = worst.max(large / small);
    }
    Ok(if worst <= BAR { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
