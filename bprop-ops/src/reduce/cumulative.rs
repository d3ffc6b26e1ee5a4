//! Running sums and products.

use super::loops::Scan;
use crate::prelude::*;

/// The running sum of floats or integers along an axis, in the dtype of `x`. Floats are added up in `f64`.
#[primitive(inputs(x), linear(x), methods(cumsum(axis)))]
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

#[bprop("CumSum")]
fn cum_sum(axis: i64, exclusive: bool, reverse: bool, dout: Node) -> Grads {
    Grads { x: CumSum { axis, exclusive, reverse: !reverse }.call(dout) }
}

/// The running product of floats or integers along an axis, in the dtype of `x`.
///
/// Its derivatives never divide, so they are exact to every order where `x` holds zeros.
#[primitive(inputs(x), methods(cumprod(axis)))]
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
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        scan_samples(|axis, exclusive, reverse| Self { axis, exclusive, reverse })
    }
}

#[bprop("CumProd")]
fn cum_prod(x: Node, axis: i64, exclusive: bool, reverse: bool, out: Node, dout: Node) -> Grads {
    let before = if exclusive { out } else { CumProd { axis, exclusive: true, reverse }.call(x) };
    Grads { x: before * carried_back(x, axis, exclusive, reverse, dout) }
}

/// The running `log(sum(exp(x)))` of floats along an axis, without overflow or underflow.
///
/// An element of -inf gets a gradient of 0.
#[primitive(inputs(x), methods(logcumsumexp(axis)))]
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
            (T::NEG_INFINITY, 0.0),
            // The state is the largest element so far, and the sum of `exp(x - largest)`.
            #[inline(always)]
            |state: &mut (T, f64), [x]| {
                let before @ (largest, sum) = *state;
                let ratio = if x == largest { 1.0 } else { (-(x - largest).abs()).exp().to_f64() };
                *state = if x > largest { (x, sum * ratio + 1.0) } else { (largest, sum + ratio) };
                let (largest, sum) = if self.exclusive { before } else { *state };
                if sum == 0.0 { T::MIN } else { largest + T::of(sum - 1.0).ln_1p() }
            },
        );
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        scan_samples(|axis, exclusive, reverse| Self { axis, exclusive, reverse })
    }
}

#[bprop("CumulativeLogsumexp", native, fallback)]
fn cumulative_logsumexp(x: Node, axis: i64, exclusive: bool, reverse: bool, out: Node, dout: Node) -> Grads {
    let before = if exclusive { out } else { CumulativeLogsumexp { axis, exclusive: true, reverse }.call(x) };
    // Each element takes the share `sigmoid(lead)` of the running sum, and leaves the rest to those before it.
    let lowest = if x.dtype() == DType::F32 { f32::MIN.into() } else { f64::MIN };
    let lead = before.less_equal(lowest).select(f64::INFINITY, x - before);
    let lead = x.equal(f64::NEG_INFINITY).select(f64::NEG_INFINITY, lead);
    Grads { x: lead.sigmoid() * carried_back((-lead).sigmoid(), axis, exclusive, reverse, dout) }
}

/// The solution of `y[i + 1] = a[i] * y[i] + b[i]` with `y[0] = 0`, along an axis of floats of one shape.
///
/// It carries the gradients of running products.
#[primitive(inputs(a, b), linear(b), methods())]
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
    [(0, false, false), (1, false, true), (-1, true, false), (0, true, true)].map(sample).into()
}
