//! A classifier of handwritten digits with an activation of its own, and its data. Three examples train it.

use bprop::prelude::*;
use bprop::train::Sgd;

/// `x + sin²(alpha x) / alpha`
#[primitive(inputs(x))]
pub struct Snake {
    pub alpha: f64,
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
pub struct Classifier {
    hidden: Layer,
    output: Layer,
}

impl Classifier {
    /// The same weights every time, and so on every rank, with the optimiser that trains them.
    pub fn untrained() -> (Self, Sgd) {
        let keys = random_key(0).split_key(2usize);
        let model = Self { hidden: Layer::new(&keys[0], 64, 128), output: Layer::new(&keys[1], 128, 10) };
        (model, Sgd::new(0.1).with_momentum(0.9))
    }

    fn logits(&self, images: &Tensor) -> Tensor {
        self.output.apply(&self.hidden.apply(images).snake(1.0))
    }

    pub fn loss(&self, digits: &Digits) -> Tensor {
        self.logits(&digits.images).cross_entropy(&digits.labels)
    }

    pub fn accuracy(&self, digits: &Digits) -> Result<f32> {
        self.logits(&digits.images).argmax(1).equal(&digits.labels).cast(DType::F32).mean().item()
    }
}

/// Images of 8 by 8 pixels from 0 to 1, and the digit that each shows. `../data/README.md` credits them.
#[derive(Tree)]
pub struct Digits {
    images: Tensor,
    pub labels: Tensor,
}

impl Digits {
    /// One of `shares` parts of the training set, which is four rows in five.
    pub fn training(share: usize, shares: usize) -> Result<Self> {
        Self::parse(rows().filter(|(number, _)| number % 5 != 0).skip(share).step_by(shares))
    }

    pub fn test() -> Result<Self> {
        Self::parse(rows().step_by(5))
    }

    fn parse(rows: impl Iterator<Item = (usize, &'static str)>) -> Result<Self> {
        let numbers: Result<Vec<i32>, _> = rows.flat_map(|(_, line)| line.split(',').map(str::parse)).collect();
        let table = Tensor::from(numbers.map_err(bprop::Error::caused_by)?).reshape([-1, 65]);
        let [pixels, labels] = SplitV { size_splits: vec![64, 1], split_dim: 1, num_split: 2 }.call(table).array();
        Ok(Self { images: pixels.cast(DType::F32) / 16.0, labels: labels.reshape([-1]) })
    }
}

fn rows() -> impl Iterator<Item = (usize, &'static str)> {
    include_str!("../data/digits.csv").lines().skip(1).enumerate()
}
