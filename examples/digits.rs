//! Checks the gradient of an activation, and trains a classifier of handwritten digits with it. `classifier/` has both.

mod classifier;

use bprop::prelude::*;
use classifier::{Classifier, Digits, Snake};

fn main() -> Result<()> {
    bprop::check(Snake { alpha: 1.0 })?;
    println!("the rule of Snake agrees with finite differences, to second order");

    let ((mut model, mut sgd), train) = (Classifier::untrained(), Digits::training(0, 1)?);
    for step in 1..=500 {
        let (loss, gradient) = value_and_grad_with(Classifier::loss)(&model, &train)?;
        sgd.step(&mut model, &gradient)?;
        if step % 100 == 0 {
            println!("step {step}: loss {:.4}, train accuracy {:.3}", loss.item::<f32>()?, model.accuracy(&train)?);
        }
    }
    println!("test accuracy: {:.2}", model.accuracy(&Digits::test()?)?);
    Ok(())
}
