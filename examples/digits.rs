//! Declares an activation, writes its gradient, checks it, and trains a classifier of handwritten digits with it.

use bprop::prelude::*;

/// `x + sin²(alpha x) / alpha`
#[primitive(inputs(x))]
struct Snake {
    alpha: f64,
}

#[forward]
impl Snake {
    fn element<T: Real>(&self, x: T) -> T {
        let alpha = T::of(self.alpha);
        x + (alpha * x).sin().square() / alpha
    }
}

#[bprop("Snake")]
fn snake(x: Node, alpha: f64, dout: Node) -> Grads {
    Grads { x: dout * (1.0 + (2.0 * alpha * x).sin()) }
}

#[derive(Tree)]
struct Layer {
    weight: Tensor,
    bias: Tensor,
}

impl Layer {
    fn new(key: &Tensor, inputs: usize, outputs: usize) -> Self {
        let weight = key.random_normal(DType::F32, [outputs, inputs]) / (inputs as f64).sqrt();
        Self { weight, bias: Tensor::zeros(DType::F32, [outputs]) }
    }

    fn apply(&self, x: &Tensor) -> Tensor {
        x.dense(&self.weight, &self.bias)
    }
}

#[derive(Tree)]
struct Classifier {
    hidden: Layer,
    output: Layer,
}

impl Classifier {
    fn logits(&self, images: &Tensor) -> Tensor {
        self.output.apply(&self.hidden.apply(images).snake(1.0))
    }

    fn loss(&self, digits: &Digits) -> Tensor {
        self.logits(&digits.images).cross_entropy(&digits.labels)
    }

    fn accuracy(&self, digits: &Digits) -> Result<f32> {
        self.logits(&digits.images).argmax(1).equal(&digits.labels).cast(DType::F32).mean().item()
    }
}

fn main() -> Result<()> {
    bprop::check(Snake { alpha: 1.0 })?;
    println!("the rule of Snake agrees with finite differences, to second order");

    let (train, test) = (Digits::load(|row| row % 5 != 0)?, Digits::load(|row| row % 5 == 0)?);
    let keys = random_key(0).split_key(2usize);
    let mut model = Classifier { hidden: Layer::new(&keys[0], 64, 128), output: Layer::new(&keys[1], 128, 10) };
    let mut velocity = model.map_tensors(|weight| weight.zeros_like());

    for step in 1..=500 {
        let (loss, gradient) = value_and_grad_with(Classifier::loss)(&model, &train)?;
        velocity = velocity.zip_tensors(&gradient, |velocity, gradient| 0.9 * velocity + gradient);
        model = model.zip_tensors(&velocity, |weight, velocity| weight - 0.1 * velocity);
        if step % 100 == 0 {
            println!("step {step}: loss {:.4}, train accuracy {:.3}", loss.item::<f32>()?, model.accuracy(&train)?);
        }
    }
    println!("test accuracy: {:.2}", model.accuracy(&test)?);
    Ok(())
}

/// Images of 8 by 8 pixels from 0 to 1, and the digit that each shows. `data/README.md` credits them.
struct Digits {
    images: Tensor,
    labels: Tensor,
}

impl Digits {
    fn load(keep_row: fn(usize) -> bool) -> Result<Self> {
        let rows = include_str!("data/digits.csv").lines().skip(1).enumerate().filter(|&(row, _)| keep_row(row));
        let numbers: Result<Vec<i32>, _> = rows.flat_map(|(_, line)| line.split(',').map(str::parse)).collect();
        let table = Tensor::from(numbers.map_err(bprop::Error::caused_by)?).reshape([-1, 65]);
        let [pixels, labels] = SplitV { size_splits: vec![64, 1], split_dim: 1, num_split: 2 }.call(table).array();
        Ok(Self { images: pixels.cast(DType::F32) / 16.0, labels: labels.reshape([-1]) })
    }
}
