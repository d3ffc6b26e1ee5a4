//! A training step that looks up 1,000 rows costs the same in a table of any size: `cargo bench --bench sparse`.

use std::process::ExitCode;
use std::time::Instant;

use bprop::prelude::*;
use fastrand::Rng;

const TABLES: [usize; 2] = [100_000, 10_000_000];
const WIDTH: usize = 16;
const HIDDEN: usize = 32;
const LOOKUPS: usize = 1000;
const STEPS: usize = 101;
/// How many times the small table's step the large one's may take.
const BAR: f64 = 2.0;

/// The table, which is a parameter, the rows to look up, and what they should be.
type Batch = (Tensor, Tensor, Tensor);
type Step<'a> = &'a dyn Fn(&Batch) -> Result<(Tensor, Tensor)>;
/// What lies between the rows and the loss.
type Model<'a> = &'a (dyn Fn(Tensor) -> Tensor + Sync);

fn train(model: Model<'_>, (table, rows, targets): &Batch) -> Result<(Tensor, Tensor)> {
    let loss = |table: &Tensor, rows: &Tensor| (model(table.load().embedding_lookup(rows, 0)) - targets).square().sum();
    let (loss, gradient) = value_and_sparse_grad(loss)(table, rows)?;
    Ok((loss, table.assign_add_scaled(gradient, -0.01)))
}

fn random(rng: &mut Rng, shape: [usize; 2]) -> Tensor {
    Tensor::from_vec(shape, (0..shape[0] * shape[1]).map(|_| (rng.f32() - 0.5) / 4.0).collect())
}

/// The median time of a step on new random rows of each table. They take turns, so that noise meets both alike.
fn microseconds(step: Step<'_>, tables: &[Tensor; 2], rng: &mut Rng) -> Result<[f64; 2]> {
    let (targets, mut times) = (random(rng, [LOOKUPS, WIDTH]), [Vec::new(), Vec::new()]);
    for turn in (0..2).cycle().take(2 * STEPS) {
        let rows: Vec<i64> = (0..LOOKUPS).map(|_| rng.i64(0..TABLES[turn] as i64)).collect();
        let batch = (tables[turn].clone(), rows.into(), targets.clone());
        let start = Instant::now();
        step(&batch)?;
        times[turn].push(start.elapsed().as_secs_f64() * 1e6);
    }
    Ok(times.map(|mut times| *times.select_nth_unstable_by(STEPS / 2, f64::total_cmp).1))
}

fn main() -> Result<ExitCode> {
    let (rng, mut worst) = (&mut Rng::with_seed(1), 0.0f64);
    // Such a table takes no memory until its first update, which is slow but not the median.
    let tables = TABLES.map(|rows| Tensor::full(DType::F32, [rows, WIDTH], 0.5).to_parameter());
    let (first, second) = (random(rng, [WIDTH, HIDDEN]), random(rng, [HIDDEN, WIDTH]));
    let layered = |rows: Tensor| rows.matmul(&first).tanh().matmul(&second);
    println!("{LOOKUPS} rows of {WIDTH} f32, in tables of {TABLES:?} rows");
    for (name, model) in [("rows alone", &(|rows| rows) as Model<'_>), ("two layers", &layered)] {
        let eager = |batch: &Batch| train(model, batch);
        for (mode, step) in [("eager", &eager as Step<'_>), ("jit", &jit(eager))] {
            let [small, large] = microseconds(step, &tables, rng)?;
            let ratio = large / small;
            println!("{name}, {mode:>5}: {small:.1} µs and {large:.1} µs a step, ratio {ratio:.2} (at most {BAR})");
            worst = worst.max(ratio);
        }
    }
    Ok(if worst <= BAR { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
