//! Trains the classifier of `digits` on several ranks, each with a share of every batch.
//!
//! ```sh
//! cargo build --release --features mpi --example data_parallel
//! mpirun -n 2 target/release/examples/data_parallel
//! ```

pub mod classifier;

use bprop::prelude::*;
use classifier::{Classifier, Digits};

/// This rank's part of the mean loss over all `rows`, and the gradient of the whole.
pub fn loss_and_gradient(model: &Classifier, share: &Digits, rows: i64) -> Result<(Tensor, Classifier)> {
    let fraction = share.labels.size() as f64 / rows as f64;
    // The gradient of a mirrored weight is the sum of all ranks' gradients.
    value_and_grad(|model: &Classifier| model.map_tensors(Tensor::mirror).loss(share) * fraction)(model)
}

/// This rank's share of the training set, and the number of rows in all shares.
pub fn share_of_data() -> Result<(Digits, i64)> {
    let world = World::join()?;
    let share = Digits::training(world.rank(), world.size())?;
    let rows = Tensor::scalar(share.labels.size() as i64).all_reduce(ReduceOp::Sum).item()?;
    Ok((share, rows))
}

pub fn train(steps: usize) -> Result<Classifier> {
    let ((mut model, mut sgd), (share, rows)) = (Classifier::untrained(), share_of_data()?);
    let compiled = jit(|model: &Classifier| loss_and_gradient(model, &share, rows));
    for step in 1..=steps {
        let (part_of_loss, gradient) = compiled(&model)?;
        sgd.step(&mut model, &gradient)?;
        if step % 100 == 0 {
            // Every rank makes the collective call, though only one prints.
            let loss = part_of_loss.all_reduce(ReduceOp::Sum).item::<f32>()?;
            say(&format!("step {step}: loss {loss:.4}"))?;
        }
    }
    Ok(model)
}

pub fn say(line: &str) -> Result<()> {
    if World::join()?.rank() == 0 {
        println!("{line}");
    }
    Ok(())
}

fn main() -> Result<()> {
    say(&format!("ranks: {}", World::join()?.size()))?;
    say(&format!("test accuracy: {:.2}", train(500)?.accuracy(&Digits::test()?)?))
}
