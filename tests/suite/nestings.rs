//! Random nestings of every transform, with captures, overrides, effects and warm caches, against plain eager code.

use std::sync::{Arc, Mutex};

use bprop::prelude::*;
use bprop::v2::vmap;
use bprop::{BpropHandle, with_override};
use fastrand::Rng;

use crate::support::*;

/// A function of its argument, and of a value that the transforms inside it capture.
type Function = Arc<dyn Fn(&Tensor, &Tensor) -> Result<Tensor> + Send + Sync>;

fn function(f: impl Fn(&Tensor, &Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Function {
    Arc::new(f)
}

struct Drawing {
    rng: Rng,
    /// Whether compiling, checkpoints and control flow give way to ordinary calls, `if` and `for`.
    is_plain: bool,
    overrides: [BpropHandle; 3],
    /// Reaches the functions behind the back of every transform, as the weight of a model does.
    weight: Arc<Mutex<Tensor>>,
    effects: Tensor,
}

impl Drawing {
    fn new(seed: u64, is_plain: bool) -> Self {
        // Each calls its own primitive, so that the scope of a rule's calls shows in the next order.
        let overrides = [
            BpropHandle::new("Mul", |ib| {
                let dout = ib.douts()[0] * 1.5;
                Ok([1, 0].map(|other| (dout * ib.input(other).as_slice()[0]).into()).into())
            }),
            BpropHandle::new("Sin", |ib| Ok(vec![(ib.douts()[0] * ib.input(0).as_slice()[0].sin()).into()])),
            BpropHandle::new("Add", |ib| Ok(vec![(ib.douts()[0] + ib.douts()[0]).into(), (-ib.douts()[0]).into()])),
        ];
        let (weight, effects) = (Arc::new(Mutex::new(scalar(0.0))), scalar(0.0).to_parameter());
        Self { rng: Rng::with_seed(seed), is_plain, overrides, weight, effects }
    }

    fn leaf(&mut self, may_have_effects: bool) -> Function {
        let (weight, effects) = (self.weight.clone(), self.effects.clone());
        match self.rng.usize(..3 + usize::from(may_have_effects)) {
            0 => function(|x, y| Ok((x * y).sin())),
            1 => function(|x, y| Ok(x.sin() * x + y)),
            2 => function(move |x, _| Ok((x * &*weight.lock().unwrap()).sin() * x)),
            _ => function(move |x, y| {
                effects.assign(effects.load() + 1.0);
                Ok(x * x * y)
            }),
        }
    }

    /// `orders` is how many derivatives may still nest.
    fn draw(&mut self, depth: usize, orders: usize, may_have_effects: bool) -> Function {
        if depth == 0 {
            return self.leaf(may_have_effects);
        }
        let (kind, is_plain) = (self.rng.usize(..if orders > 0 { 18 } else { 12 }), self.is_plain);
        // A compiled checkpoint refuses effects.
        let f = self.draw(depth - 1, orders - usize::from(kind >= 12), may_have_effects && kind != 3);
        let g = self.leaf(may_have_effects);
        match kind {
            0 => function(move |x, y| Ok(f(&g(x, y)?, x)? * x)),
            1..=3 if is_plain => f,
            1 => {
                let warm = jit(move |(x, y): &(Tensor, Tensor)| f(x, y));
                function(move |x, y| warm(&(x.clone(), y.clone())))
            }
            2 => function(move |x, y| jit(|x| f(x, y))(x)),
            3 => function(move |x, y| checkpoint(|x| f(x, y))(x)),
            4 if is_plain => function(move |x, y| if x.item::<f64>()? > 0.3 { f(x, y) } else { g(x, y) }),
            4 => function(move |x, y| cond(&x.greater(0.3), || f(x, y), || g(x, y))),
            5 | 6 if is_plain => function(move |x, y| f(&f(x, y)?.sin(), y).map(|last| last.sin())),
            5 => function(move |x, y| {
                let step = |(trips, x): &(Tensor, Tensor)| Ok((trips + 1, f(x, y)?.sin()));
                Ok(while_loop(&(Tensor::scalar(0i64), x.clone()), |(trips, _)| trips.less(2), step)?.1)
            }),
            6 => function(move |x, y| Ok(scan(x, &Tensor::from([0i64, 1]), |x, _| Ok((f(x, y)?.sin(), ())))?.0)),
            7 | 8 => {
                let handle = self.overrides[self.rng.usize(..3)].clone();
                function(move |x, y| with_override(&handle, || f(x, y)))
            }
            9 => function(move |x, y| Ok(no_grad(|| f(x, y))? * g(x, y)?)),
            10 | 11 if is_plain => function(move |x, y| Ok(f(x, y)? * f(&(0.5 - x), y)?)),
            10 | 11 => function(move |x, y| {
                let [a, b] =
                    Unstack::default().call(vmap(|x| f(x, y))(&Stack::default().call([x.clone(), 0.5 - x]))?).array();
                Ok(a * b)
            }),
            12 => function(move |x, y| grad(|x| f(x, y))(x)),
            13 => function(move |x, y| value_and_grad(|y| f(x, y))(y).map(|(value, slope)| value * slope)),
            14 => function(move |x, y| Ok(jvp(|x| f(x, y), x, y)?.1)),
            15 => function(move |x, y| vjp(|x| f(x, y), x)?.1.apply(y)),
            16 if is_plain => function(move |x, y| grad(|x| f(x, y))(x)),
            16 => function(move |x, y| jacobian(|x| f(x, y))(x)),
            _ => function(move |x, y| hvp(|x| f(x, y), x, y)),
        }
    }

    /// The value and the gradient of one drawn function, cold and warm, each with the count of effects so far.
    fn results(mut self) -> Result<Vec<f64>> {
        let depth = self.rng.usize(2..6);
        let f = self.draw(depth, 2, true);
        let model = |(x, weight): &(Tensor, Tensor)| {
            *self.weight.lock().unwrap() = weight.clone();
            f(x, &x.cos())
        };
        let (slopes, weight, mut found) = (value_and_grad(model), scalar(0.7), Vec::new());
        let compiled = jit(&slopes);
        for x in [0.5, -0.25] {
            let at = (scalar(x), weight.clone());
            found.extend(values(&(model(&at)?, self.effects.load())));
            found.extend(values(&(slopes(&at)?, self.effects.load())));
            found.extend(values(&(jvp(model, &at, &at)?, self.effects.load())));
            found.extend(values(&(if self.is_plain { slopes(&at) } else { compiled(&at) }?, self.effects.load())));
        }
        Ok(found)
    }
}

#[test]
fn every_nesting_gives_what_plain_eager_code_gives() {
    let seeds = std::env::var("BPROP_NESTINGS").map_or(150, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let [plain, nested] = [true, false].map(|is_plain| {
            Drawing::new(seed, is_plain).results().unwrap_or_else(|error| panic!("seed {seed}: {error}"))
        });
        let close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-9 * b.abs().max(1.0);
        assert!(nested.iter().zip(&plain).all(close), "seed {seed}:\n{nested:?} is not\n{plain:?}");
    }
}
