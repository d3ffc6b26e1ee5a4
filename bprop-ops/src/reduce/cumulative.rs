//! Running sums and products.

use super::loops::Scan;
use crate::compute::unbounded::{Unbounded, is_in_range};
use crate::prelude::*;

/// The running sum of floats or integers along an axis, in the dtype of `x`. Floats are added up in `f64`.
#[primitive(inputs(x), linear(x), batch(stack(x), axes(axis)), methods(cumsum(axis)))]
pub struct CumSum {
    /// The axis, which may be negative.
    pub axis: i64,
    /// Whether each result leaves out its own element, so that the first is 0.
    #[default(false)]
    pub exclusive: bool,
    /// Whether the sum runs from the far end.
    #[default(false)]
    pub reverse: bool,
}

#[forward]
impl CumSum {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        x.shape().axis(self.axis).map(|_| x.clone())
    }

    fn kernel<T: Number>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        let scan = Scan::new(x.shape(), self.axis, self.reverse)?;
        if const { matches!(T::DTYPE, DType::F32) } {
            accumulate(scan, self.exclusive, &x, &mut y, 0.0, f64::plus);
        } else {
            accumulate(scan, self.exclusive, &x, &mut y, T::ZERO, T::plus);
        }
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        scan_samples(|axis, exclusive, reverse| Self { axis, exclusive, reverse })
    }
}

#[bprop("CumSum", complex)]
fn cum_sum(axis: i64, exclusive: bool, reverse: bool, dout: Node) -> Grads {
    Grads { x: CumSum { axis, exclusive, reverse: !reverse }.call(dout) }
}

/// The running product of floats or integers along an axis, in the dtype of `x`.
///
/// Its derivatives never divide, so they are exact to every order where `x` holds zeros.
#[primitive(inputs(x), batch(stack(x), axes(axis)), methods(cumprod(axis)))]
pub struct CumProd {
    /// The axis, which may be negative.
    pub axis: i64,
    /// Whether each result leaves out its own element, so that the first is 1.
    #[default(false)]
    pub exclusive: bool,
    /// Whether the product runs from the far end.
    #[default(false)]
    pub reverse: bool,
}

#[forward]
impl CumProd {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        x.shape().axis(self.axis).map(|_| x.clone())
    }

    fn kernel<T: Number>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        let scan = Scan::new(x.shape(), self.axis, self.reverse)?;
        if const { matches!(T::DTYPE, DType::F32) } {
            accumulate(scan, self.exclusive, &x, &mut y, 1.0, f64::times);
        } else {
            accumulate(scan, self.exclusive, &x, &mut y, T::ONE, T::times);
        }
        // A product that has left the range may come back. A fold has no early exit, so it becomes vector code.
        if const { matches!(T::DTYPE, DType::F32 | DType::F64) }
            && !y.iter().fold(true, |all, &product| all & is_in_range(product))
        {
            scan.run([&x], &mut y, Unbounded::ONE, |product, [x]| {
                let before = std::mem::replace(product, *product * Unbounded::from(x));
                if self.exclusive { before } else { *product }.rounded()
            });
        }
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        scan_samples(|axis, exclusive, reverse| Self { axis, exclusive, reverse })
    }
}

#[bprop("CumProd")]
fn cum_prod(primitive: CumProd, x: Node, out: Node, dout: Node) -> Grads {
    let before = if primitive.exclusive { out } else { CumProd { exclusive: true, ..primitive }.call(x) };
    Grads { x: cum_prod_gradient(&primitive, x, before, dout) }
}

/// The gradient of a running product, from the product `before` each element.
pub(super) fn cum_prod_gradient(scan: &CumProd, x: Node, before: Node, dout: Node) -> Node {
    before * carried_back(x, scan.axis, scan.exclusive, scan.reverse, dout)
}

/// The running `log(sum(exp(x)))` of floats along an axis, without overflow or underflow.
///
/// An element of -inf gets a gradient of 0.
#[primitive(inputs(x), batch(stack(x), axes(axis)), methods(logcumsumexp(axis)))]
pub struct CumulativeLogsumexp {
    /// The axis, which may be negative.
    pub axis: i64,
    /// Whether each result leaves out its own element, so that the first is the most negative finite value.
    #[default(false)]
    pub exclusive: bool,
    /// Whether the sum runs from the far end.
    #[default(false)]
    pub reverse: bool,
}

#[forward]
impl CumulativeLogsumexp {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        x.shape().axis(self.axis).map(|_| x.clone())
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        Scan::new(x.shape(), self.axis, self.reverse)?.run(
            [&x],
            &mut y,
            LogSum::EMPTY,
            #[inline(always)]
            |sum, [x]| {
                let before = std::mem::replace(sum, sum.with(x.to_f64()));
                let LogSum { largest, rest } = if self.exclusive { before } else { *sum };
                if rest == LogSum::EMPTY.rest { T::MIN } else { T::of(largest) + T::of(rest).ln_1p() }
            },
        );
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        scan_samples(|axis, exclusive, reverse| Self { axis, exclusive, reverse })
    }
}

#[bprop("CumulativeLogsumexp", native, fallback)]
fn cumulative_logsumexp(x: Node, axis: i64, exclusive: bool, reverse: bool, dout: Node) -> Grads {
    Grads { x: shared_by_leads(CumulativeLead { axis, reverse }.call(x), axis, exclusive, reverse, dout) }
}

/// Each element takes the share `sigmoid(lead)` of the running sum, and leaves the rest to those before it.
fn shared_by_leads(lead: Node, axis: i64, exclusive: bool, reverse: bool, dout: Node) -> Node {
    lead.sigmoid() * carried_back((-lead).sigmoid(), axis, exclusive, reverse, dout)
}

/// A sum of exponentials, as `exp(largest) * (1 + rest)`.
#[derive(Clone, Copy)]
struct LogSum {
    largest: f64,
    rest: f64,
}

impl LogSum {
    const EMPTY: Self = Self { largest: f64::NEG_INFINITY, rest: -1.0 };

    /// `x - largest`. Equal infinities have no difference.
    #[inline(always)]
    fn gap(self, x: f64) -> f64 {
        if x == self.largest { 0.0 } else { x - self.largest }
    }

    #[inline(always)]
    fn with(self, x: f64) -> Self {
        let (Self { largest, rest }, ratio) = (self, Real::exp(-self.gap(x).abs()));
        if x > largest { Self { largest: x, rest: (rest + 1.0) * ratio } } else { Self { largest, rest: rest + ratio } }
    }
}

/// A lead beyond ±this leaves a share of exactly 0 or 1.
const DECISIVE: f64 = 1000.0;

/// Each float along an axis less the `log(sum(exp(x)))` of those before it, clamped to ±1000.
///
/// It carries the gradient of [`CumulativeLogsumexp`], whose own results are rounded too coarsely far from 0.
#[primitive(inputs(x), batch(stack(x), axes(axis)), methods())]
struct CumulativeLead {
    /// The axis, which may be negative.
    axis: i64,
    /// Whether the sum runs from the far end.
    #[default(false)]
    reverse: bool,
}

#[forward]
impl CumulativeLead {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        x.shape().axis(self.axis).map(|_| x.clone())
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        Scan::new(x.shape(), self.axis, self.reverse)?.run(
            [&x],
            &mut y,
            LogSum::EMPTY,
            #[inline(always)]
            |sum, [x]| {
                let before = std::mem::replace(sum, sum.with(x.to_f64()));
                let lead = T::of(before.gap(x.to_f64())) - T::of(before.rest).ln_1p();
                let lead = if x == T::NEG_INFINITY { x } else { lead };
                if lead.abs() > T::of(DECISIVE) { T::of(DECISIVE).copysign(lead) } else { lead }
            },
        );
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        [(0, true), (-1, false)].sampled(|(axis, reverse)| Sample::new(Self { axis, reverse }, Sample::floats([3, 4])))
    }
}

#[bprop("CumulativeLead")]
fn cumulative_lead(axis: i64, reverse: bool, out: Node, dout: Node) -> Grads {
    let dout = out.abs().equal(DECISIVE).select(0.0, dout);
    Grads { x: dout - shared_by_leads(out, axis, true, reverse, dout) }
}

/// The solution of `y[i + 1] = a[i] * y[i] + b[i]` with `y[0] = 0`, along an axis of floats of one shape.
///
/// It carries the gradients of running products.
#[primitive(inputs(a, b), linear(b), batch(stack(a, b), axes(axis)), methods())]
pub struct LinearRecurrence {
    /// The axis, which may be negative.
    pub axis: i64,
    /// Whether the recurrence runs from the far end.
    #[default(false)]
    pub reverse: bool,
}

#[forward]
impl LinearRecurrence {
    fn infer(&self, a: &Abstract, b: &Abstract) -> Result<Abstract> {
        ensure!(a.shape() == b.shape(), Value, "{a} and {b} must have one shape");
        a.shape().axis(self.axis).map(|_| a.clone())
    }

    fn kernel<T: Real>(&self, a: In<T>, b: In<T>, mut y: Unfilled<T>) -> Result<()> {
        Scan::new(a.shape(), self.axis, self.reverse)?.run(
            [&a, &b],
            &mut y,
            0.0,
            #[inline(always)]
            |state: &mut f64, [a, b]| T::of(std::mem::replace(state, state.mul_add(a.to_f64(), b.to_f64()))),
        );
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let sample =
            |axis, reverse| Sample::new(Self { axis, reverse }, (Sample::floats([3, 4]), Sample::floats([3, 4])));
        vec![sample(0, true), sample(-1, false)]
    }
}

#[bprop("LinearRecurrence")]
fn linear_recurrence(a: Node, axis: i64, reverse: bool, out: Node, dout: Node) -> Grads {
    let b = LinearRecurrence { axis, reverse: !reverse }.call((a, dout));
    Grads { a: b * out, b }
}

/// The gradient of the state after each element, for a scan in which each element scales the state by its `factor`.
fn carried_back(factor: Node, axis: i64, exclusive: bool, reverse: bool, dout: Node) -> Node {
    let from_later = |dout: Node| LinearRecurrence { axis, reverse: !reverse }.call((factor, dout));
    if exclusive { from_later(dout) } else { dout + from_later(dout * factor) }
}

/// Keeps a running total of type `S`.
fn accumulate<T: Number, S: Number>(
    scan: Scan,
    exclusive: bool,
    x: &[T],
    y: &mut [T],
    start: S,
    combine: impl Fn(S, S) -> S + Sync,
) {
    scan.run(
        [x],
        y,
        start,
        #[inline(always)]
        move |total, [x]| {
            let before = std::mem::replace(total, combine(*total, x.cast()));
            if exclusive { before } else { *total }.cast()
        },
    );
}

fn scan_samples<P: Primitive>(primitive: fn(i64, bool, bool) -> P) -> Vec<Sample> {
    let sample = |(axis, exclusive, reverse)| Sample::new(primitive(axis, exclusive, reverse), Sample::floats([3, 4]));
    [(0, false, false), (1, false, true), (-1, true, false), (0, true, true)].sampled(sample)
}
