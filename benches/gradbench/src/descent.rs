//! Gradient descent with an adaptive rate, on a function of a few scalars, in either mode.

use bprop::v2::prelude::*;

const TOLERANCE: f64 = 1e-5;

pub type Point = Vec<Tensor>;
pub type Objective<'a> = &'a dyn Fn(&Point) -> Result<Tensor>;

#[derive(Clone, Copy)]
pub enum Mode {
    Forward,
    Reverse,
}

impl Mode {
    /// The outer and the inner mode of a function such as `fr`.
    pub fn pair(name: &str) -> Option<[Self; 2]> {
        let mode = |letter| [('f', Self::Forward), ('r', Self::Reverse)].into_iter().find(|known| known.0 == letter);
        name.chars().map(|letter| Some(mode(letter)?.1)).collect::<Option<Vec<_>>>()?.try_into().ok()
    }

    pub fn gradient(self, f: Objective<'_>, x: &Point) -> Result<Point> {
        let partial = |axis: usize| {
            let along = |moved: &Tensor| f(&[&x[..axis], std::slice::from_ref(moved), &x[axis + 1..]].concat());
            Ok(jvp(along, &x[axis], &Tensor::scalar(1.0))?.1)
        };
        match self {
            Self::Forward => (0..x.len()).map(partial).collect(),
            Self::Reverse => grad(f)(x),
        }
    }
}

pub fn length(x: impl IntoIterator<Item = Tensor>) -> Tensor {
    x.into_iter().map(|x| x.square()).reduce(|sum, term| sum + term).unwrap_or_else(|| Tensor::scalar(0.0)).sqrt()
}

#[derive(Clone, Tree)]
struct Search {
    x: Point,
    value: Tensor,
    slope: Point,
    rate: Tensor,
    /// The steps that have succeeded since the rate changed.
    streak: Tensor,
}

impl Search {
    fn proposal(&self) -> Point {
        self.x.iter().zip(&self.slope).map(|(x, slope)| x - &self.rate * slope).collect()
    }

    fn is_due_to_speed_up(&self) -> Tensor {
        self.streak.equal(10i64)
    }

    fn goes_on(&self) -> Tensor {
        let moves = length(self.x.iter().zip(self.proposal()).map(|(x, next)| x - next)).greater(TOLERANCE);
        length(self.slope.clone()).greater(TOLERANCE).logical_and(self.is_due_to_speed_up().logical_or(moves))
    }

    fn at_rate(&self, factor: f64) -> Self {
        Self { rate: &self.rate * factor, streak: Tensor::scalar(0i64), ..self.clone() }
    }
}

pub fn argmin(f: Objective<'_>, start: &Point, mode: Mode) -> Result<Point> {
    let attempt = |search: &Search| {
        let x = search.proposal();
        let value = f(&x)?;
        let (rate, streak) = (search.rate.clone(), &search.streak + 1i64);
        let accept = || Ok(Search { slope: mode.gradient(f, &x)?, x: x.clone(), value: value.clone(), rate, streak });
        cond(&value.less(&search.value), accept, || search.at_rate(0.5))
    };
    let (rate, streak) = (Tensor::scalar(1e-5), Tensor::scalar(0i64));
    let first = Search { x: start.clone(), value: f(start)?, slope: mode.gradient(f, start)?, rate, streak };
    let step = |search: &Search| cond(&search.is_due_to_speed_up(), || search.at_rate(2.0), || attempt(search));
    Ok(while_loop(&first, Search::goes_on, step)?.x)
}
