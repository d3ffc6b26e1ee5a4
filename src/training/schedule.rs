//! Learning rates that change from step to step.

use std::f64::consts::PI;

/// A learning rate for each step, to hand to `set_rate`. It keeps no state, so a resumed run needs only its step.
///
/// ```
/// # use bprop::v2::train::Schedule;
/// let schedule = Schedule::cosine(1.0, 0.0, 12).with_warmup(4);
/// assert_eq!([0, 3, 4, 12, 99].map(|step| schedule.rate(step)), [0.25, 1.0, 1.0, 0.0, 0.0]);
/// assert!((schedule.rate(8) - 0.5).abs() < 1e-15);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Schedule {
    peak: f64,
    last: f64,
    steps: usize,
    warmup: usize,
}

impl Schedule {
    /// The same rate at every step.
    pub fn constant(rate: f64) -> Self {
        Self::cosine(rate, rate, 0)
    }

    /// Falls along half a cosine from `peak` to `last`, which it reaches at step `steps` and then keeps.
    pub fn cosine(peak: f64, last: f64, steps: usize) -> Self {
        Self { peak, last, steps, warmup: 0 }
    }

    /// Rises in a line over the first so many steps, of which the last is at the peak. A fall then starts after them.
    #[must_use]
    pub fn with_warmup(self, steps: usize) -> Self {
        Self { warmup: steps, ..self }
    }

    /// The rate of a step, counted from 0.
    pub fn rate(&self, step: usize) -> f64 {
        if step < self.warmup {
            return self.peak * (step + 1) as f64 / self.warmup as f64;
        } else if step >= self.steps {
            return self.last;
        }
        let done = (step - self.warmup) as f64 / (self.steps - self.warmup) as f64;
        self.last + (self.peak - self.last) * 0.5 * (1.0 + (PI * done).cos())
    }
}
