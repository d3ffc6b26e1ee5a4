//! The iterative methods behind the implicit solvers, on plain vectors.

use std::cell::Cell;

use crate::util::CollectCold;
use crate::value::reserved;
use crate::{Result, ensure, error};

/// GMRES starts again after as many steps as make a basis of this many elements, within these bounds.
const BASIS_ELEMENTS: usize = 1 << 21;
const RESTARTS: (usize, usize) = (20, 256);

/// A function's value at a point, or with a direction its derivative along that.
type Evaluate<'a> = &'a dyn Fn(&[f64], Option<&[f64]>) -> Result<Vec<f64>>;

pub(super) struct Iteration<'a> {
    function: Evaluate<'a>,
    tolerance: f64,
    max_steps: usize,
    steps: Cell<usize>,
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    // Separate sums make vector code.
    let ((wide_a, rest_a), (wide_b, rest_b), mut sums) = (a.as_chunks::<8>(), b.as_chunks::<8>(), [0.0; 8]);
    for (a, b) in wide_a.iter().zip(wide_b) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    sums.iter().sum::<f64>() + rest_a.iter().zip(rest_b).map(|(a, b)| a * b).sum::<f64>()
}

fn norm(x: &[f64]) -> f64 {
    let square = dot(x, x);
    if square.is_normal() || square.is_nan() { square.sqrt() } else { x.iter().fold(0.0, |norm, &x| norm.hypot(x)) }
}

fn add_scaled(sum: &mut [f64], factor: f64, term: &[f64]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += factor * term);
}

fn moved(x: &[f64], factor: f64, step: &[f64]) -> Vec<f64> {
    x.iter().zip(step).map(|(x, step)| x + factor * step).collect_cold()
}

fn finite(size: f64) -> Result<f64> {
    ensure!(size.is_finite(), Value, "does not converge: it has reached a NaN or an infinity");
    Ok(size)
}

impl<'a> Iteration<'a> {
    pub(super) fn new(function: Evaluate<'a>, tolerance: f64, max_steps: usize) -> Self {
        Self { function, tolerance, max_steps, steps: Cell::new(0) }
    }

    fn evaluate(&self, x: &[f64], direction: Option<&[f64]>) -> Result<Vec<f64>> {
        let (limit, advice) = (self.max_steps, "raise `max_steps` or `tolerance`, or start nearer");
        ensure!(
            self.steps.replace(self.steps.get() + 1) < limit,
            Value,
            "does not converge in {limit} steps; {advice}"
        );
        crate::interrupt::poll()?;
        (self.function)(x, direction)
    }

    /// The distance that is close enough to `x`. Near zero, the size of the `start` gives the scale.
    fn enough(&self, x: &[f64], start: f64) -> f64 {
        self.tolerance * norm(x).max(self.tolerance * start)
    }

    pub(super) fn fixed_point(&self, mut x: Vec<f64>) -> Result<Vec<f64>> {
        let (start, mut before) = (norm(&x), 0.0);
        loop {
            let next = self.evaluate(&x, None)?;
            add_scaled(&mut x, -1.0, &next);
            let step = finite(norm(&x))?;
            // What is left is the sum of all later steps. Once they no longer shrink, they are rounding errors.
            let is_rounding = before > 0.0 && step >= before;
            let share = if is_rounding { 1.0 } else { (1.0 - step / before).max(0.0) };
            if step == 0.0 || step <= self.enough(&next, start) * share {
                return Ok(next);
            }
            (x, before) = (next, step);
        }
    }

    /// Newton's method, with steps that are halved until the residual falls.
    pub(super) fn root(&self, mut x: Vec<f64>) -> Result<Vec<f64>> {
        let (start, mut residual) = (norm(&x), self.evaluate(&x, None)?);
        loop {
            let size = finite(norm(&residual))?;
            let step = self.gmres(&|v| self.evaluate(&x, Some(v)), &residual, self.tolerance.sqrt())?;
            let (length, enough) = (norm(&step), self.enough(&x, start));
            if length <= enough {
                return Ok(moved(&x, -1.0, &step));
            }
            let mut share = 1.0;
            (x, residual) = loop {
                let next = moved(&x, -share, &step);
                let found = self.evaluate(&next, None)?;
                if norm(&found) < (1.0 - 1e-4 * share) * size {
                    break (next, found);
                }
                // So short a step fails only for rounding errors.
                if length * self.tolerance.sqrt() <= enough {
                    return Ok(x);
                }
                share /= 2.0;
                ensure!(share * length > enough, Value, "does not converge: no step lowers a residual of {size:e}");
            };
        }
    }

    pub(super) fn linear(&self, b: &[f64]) -> Result<Vec<f64>> {
        self.gmres(&|v| self.evaluate(v, None), b, self.tolerance)
    }

    /// Solves `product(x) = b`, and measures the true residual at each restart.
    fn gmres(&self, product: &dyn Fn(&[f64]) -> Result<Vec<f64>>, b: &[f64], tolerance: f64) -> Result<Vec<f64>> {
        let (whole, mut x, mut residual) = (finite(norm(b))?, vec![0.0; b.len()], b.to_vec());
        let most = (BASIS_ELEMENTS / b.len().max(1)).clamp(RESTARTS.0, RESTARTS.1).min(b.len());
        let (mut basis, mut size) = (reserved(most * b.len())?, whole);
        while size > tolerance * whole {
            let (correction, gain) = minimize(product, residual, &mut basis, most, tolerance * whole / 2.0)?;
            add_scaled(&mut x, 1.0, &correction);
            residual = moved(b, -1.0, &product(&x)?);
            let before = std::mem::replace(&mut size, finite(norm(&residual))?);
            if size >= before {
                // Rounding in the product leaves a residual that grows with the condition number.
                let is_rounding = size <= (tolerance * gain * norm(&x)).min(tolerance.sqrt() * whole);
                let cause = "its linear equation may be singular, or not linear";
                let stalled =
                    || error!(Value, "does not converge: a relative residual of {:e} stays; {cause}", size / whole);
                return is_rounding.then_some(x).ok_or_else(stalled);
            }
        }
        Ok(x)
    }
}

/// The vector, among the first `most` powers of `product` on `residual`, that leaves the least of that. With it comes
/// the largest factor by which a product grew.
fn minimize(
    product: &dyn Fn(&[f64]) -> Result<Vec<f64>>,
    residual: Vec<f64>,
    basis: &mut Vec<f64>,
    most: usize,
    enough: f64,
) -> Result<(Vec<f64>, f64)> {
    let (count, mut length, mut next, mut gain) = (residual.len(), norm(&residual), residual, 0.0f64);
    // Rotations keep the projected matrix triangular, and the last target is the residual that is left.
    let (mut columns, mut rotations, mut targets) = (Vec::<Vec<f64>>::new(), Vec::<(f64, f64)>::new(), vec![length]);
    basis.clear();
    while columns.len() < most && targets[columns.len()].abs() > enough {
        basis.extend(next.iter().map(|element| element / length));
        next = product(&basis[basis.len() - count..])?;
        gain = gain.max(finite(norm(&next))?);
        let project = |earlier: &[f64]| {
            let share = dot(earlier, &next);
            add_scaled(&mut next, -share, earlier);
            share
        };
        let mut column: Vec<f64> = basis.chunks(count).map(project).collect_cold();
        for (at, (cos, sin)) in rotations.iter().enumerate() {
            (column[at], column[at + 1]) =
                (cos * column[at] + sin * column[at + 1], cos * column[at + 1] - sin * column[at]);
        }
        length = norm(&next);
        let (last, diagonal) = (columns.len(), column[columns.len()].hypot(length));
        if diagonal <= f64::EPSILON * gain {
            break;
        }
        let (cos, sin) = (column[last] / diagonal, length / diagonal);
        targets.push(-sin * targets[last]);
        (column[last], targets[last]) = (diagonal, cos * targets[last]);
        rotations.push((cos, sin));
        columns.push(column);
    }
    let mut correction = vec![0.0; count];
    for (at, column) in columns.iter().enumerate().rev() {
        let share = targets[at] / column[at];
        add_scaled(&mut targets[..at], -share, column);
        add_scaled(&mut correction, share, &basis[at * count..]);
    }
    Ok((correction, gain))
}
