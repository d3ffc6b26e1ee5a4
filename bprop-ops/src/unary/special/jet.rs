//! Arithmetic that carries derivatives along, so that a series gives its own.

use std::ops::{Add, Div, Mul, Sub};

use super::gamma::psi_derivative;
use crate::prelude::*;

/// The most Taylor coefficients of a jet: enough for any derivative up to the fourth by two variables.
const CAPACITY: usize = 9;
/// The most terms of a series or a continued fraction. One that has not converged by then gives NaN.
pub(super) const MOST_TERMS: u32 = 1 << 20;

/// An `f64`, or a [`Jet`].
pub(super) trait Smooth:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Mul<f64, Output = Self>
{
    fn value(self) -> f64;

    /// A function of this, given by its derivative of each order at the [`value`](Self::value).
    fn through(self, derivative: impl Fn(usize) -> f64) -> Self;

    /// Whether adding this to `sum` changes nothing.
    fn is_lost_in(self, sum: Self) -> bool;

    /// A constant.
    fn like(self, value: f64) -> Self {
        self.through(|order| if order == 0 { value } else { 0.0 })
    }

    fn exponential(self) -> Self {
        let value = self.value().exp();
        self.through(|_| value)
    }

    fn log_gamma(self) -> Self {
        self.through(|order| log_gamma_derivative(order, self.value()))
    }
}

pub(super) fn log_gamma_derivative(order: usize, x: f64) -> f64 {
    if order == 0 { libm::lgamma(x) } else { psi_derivative(order - 1, x) }
}

impl Smooth for f64 {
    fn value(self) -> f64 {
        self
    }

    fn through(self, derivative: impl Fn(usize) -> f64) -> Self {
        derivative(0)
    }

    fn is_lost_in(self, sum: Self) -> bool {
        self.abs() <= 0.5 * f64::EPSILON * sum.abs() || sum.is_nan()
    }
}

/// `1 / (b(0) + a(1) / (b(1) + a(2) / ...))`, from `b(0)` and each `(a(n), b(n))`, summed by Steed's method.
pub(super) fn continued_fraction<S: Smooth>(first: S, terms: impl Fn(u32) -> (S, S)) -> S {
    let mut ratio = first.like(1.0) / first;
    let (mut step, mut sum) = (ratio, ratio);
    for n in 1..MOST_TERMS {
        let (a, b) = terms(n);
        let before = a * ratio;
        ratio = first.like(1.0) / (b + before);
        step = step * before * ratio * -1.0;
        sum = sum + step;
        if step.is_lost_in(sum) {
            return sum;
        }
    }
    sum * f64::NAN
}

/// The Taylor coefficients of a function of two variables, up to an order in each.
#[derive(Clone, Copy)]
pub(super) struct Jet {
    /// In row-major order, with a row for each power of the first variable.
    terms: [f64; CAPACITY],
    rows: usize,
    columns: usize,
}

/// The abstract of a derivative of these orders by two parameters, for inputs of one shape.
pub(super) fn infer_derivative([first, second]: [usize; 2], inputs: &[&Abstract]) -> Result<Abstract> {
    let fits = first.max(second) < CAPACITY && (first + 1) * (second + 1) <= CAPACITY;
    ensure!(fits, Value, "a derivative of orders {first} and {second} by the parameters exceeds the limit");
    ensure!(inputs.iter().all(|input| input.shape() == inputs[0].shape()), Value, "{inputs:?} must have one shape");
    Ok(inputs[0].clone())
}

impl Jet {
    /// The derivative of `function` at a point, of `orders` that [`infer_derivative`] accepts.
    pub(super) fn derivative(orders: [usize; 2], at: [f64; 2], function: &dyn Fn(Self, Self) -> Self) -> f64 {
        let [rows, columns] = orders.map(|order| order + 1);
        let variable = |which: usize, place: usize| {
            let mut terms = [0.0; CAPACITY];
            if orders[which] > 0 {
                terms[place] = 1.0;
            }
            terms[0] = at[which];
            Self { terms, rows, columns }
        };
        function(variable(0, columns), variable(1, 1)).terms[rows * columns - 1]
            * factorial(orders[0])
            * factorial(orders[1])
    }

    /// The coefficient at a place of the product with `other`.
    #[inline(always)]
    fn convolved(&self, other: &Self, at: usize) -> f64 {
        let (mut sum, width) = (0.0, if self.columns == 1 { 1 } else { at % self.columns + 1 });
        let (mut start, mut own) = (0, 0);
        while start <= at {
            sum += self.terms[own] * other.terms[at - own];
            (start, own) =
                if own + 1 < start + width { (start, own + 1) } else { (start + self.columns, start + self.columns) };
        }
        sum
    }

    /// The jet whose coefficient at each place is `next` of those so far and the place.
    #[inline(always)]
    fn updated(mut self, next: impl Fn(&Self, usize) -> f64) -> Self {
        for at in 0..self.rows * self.columns {
            self.terms[at] = next(&self, at);
        }
        self
    }
}

pub(super) fn factorial(n: usize) -> f64 {
    (1..=n).map(|factor| factor as f64).product()
}

pub(super) fn binomial(n: usize, k: usize) -> f64 {
    (0..k).fold(1.0, |product, at| product * (n - at) as f64 / (at + 1) as f64)
}

impl Smooth for Jet {
    fn value(self) -> f64 {
        self.terms[0]
    }

    fn like(mut self, value: f64) -> Self {
        self.terms = [0.0; CAPACITY];
        self.terms[0] = value;
        self
    }

    fn through(mut self, derivative: impl Fn(usize) -> f64) -> Self {
        self.terms[0] = 0.0;
        let (mut power, mut sum) = (self.like(1.0), self.like(derivative(0)));
        for order in 1..self.rows + self.columns - 1 {
            power = power * self * (order as f64).recip();
            sum = sum + power * derivative(order);
        }
        sum
    }

    fn is_lost_in(self, sum: Self) -> bool {
        (0..self.rows * self.columns).all(|at| self.terms[at].is_lost_in(sum.terms[at]))
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident($other:ident: $ty:ty) = |$this:ident| $result:expr;)*) => {$(
        impl $operator<$ty> for Jet {
            type Output = Self;

            #[inline(never)]
            fn $method(self, $other: $ty) -> Self {
                let $this = self;
                $result
            }
        }
    )*};
}

operators! {
    Add add(other: Jet) = |jet| jet.updated(|own, at| own.terms[at] + other.terms[at]);
    Sub sub(other: Jet) = |jet| jet.updated(|own, at| own.terms[at] - other.terms[at]);
    Mul mul(other: Jet) = |jet| jet.updated(|_, at| jet.convolved(&other, at));
    Div div(other: Jet) = |jet| {
        jet.like(0.0).updated(|own, at| (jet.terms[at] - own.convolved(&other, at)) / other.terms[0])
    };
    Add add(constant: f64) = |jet| jet.updated(|own, at| if at == 0 { own.terms[0] + constant } else { own.terms[at] });
    Mul mul(factor: f64) = |jet| jet.updated(|own, at| own.terms[at] * factor);
}
