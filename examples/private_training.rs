//! Trains the classifier of `digits` by DP-SGD: each example's gradient is clipped, and their sum gets Gaussian noise.
//!
//! It shows the step alone. A guarantee of privacy also takes an accountant, and noise from a secure source.

mod classifier;

use bprop::v2::prelude::*;
use classifier::{Classifier, Digits};

/// The largest norm of one example's gradient.
const CLIP: f64 = 1.0;
/// The deviation of the noise, in units of that.
const NOISE: f64 = 4.0;

fn clipped_gradient(model: &Classifier, digit: &Digits) -> Result<Classifier> {
    let batch_of_one = digit.map_tensors(|field| field.expand_dims(0));
    let gradient = grad(|model: &Classifier| model.loss(&batch_of_one))(model)?;
    let squares: Vec<Tensor> = gradient.tensors().into_iter().map(|slopes| slopes.square().sum()).collect();
    let factor = CLIP / AddN.call::<Tensor>(squares).sqrt().maximum(CLIP);
    Ok(gradient.map_tensors(|slopes| slopes * &factor))
}

fn noisy_gradient(model: &Classifier, digits: &Digits, key: &Tensor) -> Result<Classifier> {
    let each = vmap(|digit| clipped_gradient(model, digit))(digits)?;
    let mut keys = key.split_key(each.tensors().len()).into_iter();
    Ok(each.map_tensors(|slopes| {
        let sum = slopes.sum_over(0);
        let noise = keys.next().expect("there is a key for each tensor").random_normal(DType::F32, sum.shape());
        (sum + noise * (NOISE * CLIP)) / digits.labels.size() as f64
    }))
}

fn main() -> Result<()> {
    let ((mut model, mut sgd), train) = (Classifier::untrained(), Digits::training(0, 1)?);
    let compiled = jit(|(model, key): &(Classifier, Tensor)| noisy_gradient(model, &train, key));
    for (step, key) in (1..).zip(random_key(1).split_key(200usize)) {
        let gradient = compiled(&(model.map_tensors(Tensor::clone), key))?;
        sgd.step(&mut model, &gradient)?;
        if step % 50 == 0 {
            println!("step {step}: loss {:.4}", model.loss(&train).item::<f32>()?);
        }
    }
    println!("test accuracy: {:.2}", model.accuracy(&Digits::test()?)?);
    Ok(())
}
