//! Fits the stiffness and damping of a pendulum to observed angles, through a solver with adaptive steps.
//!
//! The number of steps depends on the parameters, and still the whole training step is compiled once.

use bprop::prelude::*;

#[derive(Tree)]
struct Pendulum {
    stiffness: Tensor,
    damping: Tensor,
}

/// The angle and the angular velocity.
type State = [Tensor; 2];

impl Pendulum {
    fn new(stiffness: f64, damping: f64) -> Self {
        Self { stiffness: Tensor::scalar(stiffness), damping: Tensor::scalar(damping) }
    }

    fn rate(&self, [angle, velocity]: &State) -> State {
        [velocity.clone(), -(&self.stiffness * angle.sin()) - &self.damping * velocity]
    }

    /// The state after `duration`, by Heun's method. Its distance from Euler's step sets the next step's length.
    fn advance(&self, start: &State, duration: &Tensor) -> Result<State> {
        const TOLERANCE: f64 = 1e-5;
        let unfinished = |(_, left, _): &(State, Tensor, Tensor)| left.greater(0.0);
        let attempt = |(state, left, step): &(State, Tensor, Tensor)| {
            let step = step.minimum(left);
            let moved = |rate: &State| state.zip_tensors(rate, |value, rate| value + &step * rate);
            let first = self.rate(state);
            let euler = moved(&first);
            let heun = moved(&first.zip_tensors(&self.rate(&euler), |a, b| (a + b) / 2.0));
            let error = no_grad(|| (&heun[0] - &euler[0]).abs() + (&heun[1] - &euler[1]).abs());
            let next = &step * (0.9 * (TOLERANCE / &error).sqrt()).minimum(2.0);
            cond(
                &error.less(TOLERANCE),
                || (heun, left - &step, next.clone()),
                || (state.clone(), left.clone(), next.clone()),
            )
        };
        Ok(while_loop(&(start.clone(), duration.clone(), Tensor::scalar(0.01)), unfinished, attempt)?.0)
    }

    /// The angle after each of `intervals`, when it is let go at 1 radian.
    fn angles(&self, intervals: &Tensor) -> Result<Tensor> {
        let observe = |state: &State, interval: &Tensor| {
            self.advance(state, interval).map(|next| (next.clone(), next[0].clone()))
        };
        Ok(scan(&[1.0, 0.0].map(Tensor::scalar), intervals, observe)?.1)
    }
}

fn main() -> Result<()> {
    let intervals = Tensor::full(DType::F64, [10], 0.25);
    let observed = Pendulum::new(4.0, 0.5).angles(&intervals)?;

    let loss = value_and_grad(|guess: &Pendulum| Ok((guess.angles(&intervals)? - &observed).square().mean()));
    let descend = jit(|guess: &Pendulum| {
        let (error, gradient) = loss(guess)?;
        let stiffness = &guess.stiffness - 20.0 * gradient.stiffness;
        Ok((error, Pendulum { stiffness, damping: &guess.damping - 4.0 * gradient.damping }))
    });

    let mut guess = Pendulum::new(3.0, 1.0);
    for step in 0..=40 {
        let error;
        (error, guess) = descend(&guess)?;
        if step % 10 == 0 {
            println!("step {step:2}: loss {:.2e}", error.item::<f64>()?);
        }
    }
    println!("compilations: {}", bprop::program::compilations());
    println!("stiffness {:.3} (truly 4), damping {:.3} (truly 0.5)", guess.stiffness, guess.damping);
    Ok(())
}
