//! Softmax, its logarithm and their gradients.

use bprop::kernel::vectorize;

use super::lines::{Lines, along, from_peak};
use crate::compute::scratch::stale;
use crate::prelude::*;

/// `exp(x) / sum(exp(x))` along one axis, without overflow.
///
/// An entry of -inf beside a finite one gives 0 and gets a gradient of 0. Entries of +inf share the total evenly.
#[primitive(inputs(x), batch(stack(x), axes(axis)), methods(softmax(axis)))]
pub struct Softmax {
    /// The axis, which may be negative.
    #[default(-1)]
    pub axis: i64,
}

#[forward]
impl Softmax {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        x.shape().axis(self.axis).map(|_| x.clone())
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        along(self.axis, [&x], &mut y, shares)
    }

    fn uses_row_kernel(&self, x: &Abstract) -> bool {
        is_last(self.axis, x)
    }

    fn row_kernel<T: Real>(x: &[T], y: &mut [T], length: usize) {
        shares(Lines::rows(length), [x], y);
    }

    fn samples() -> Vec<Sample> {
        [0, -1].sampled(|axis| Sample::new(Self { axis }, Sample::floats([2, 3])))
    }
}

#[inline(never)]
fn shares<T: Real>(lines: Lines, [x]: [&[T]; 1], y: &mut [T]) {
    lines.shifted_exponentials(x, y);
    let sums = lines.sums(y);
    lines.normalize(y, sums, T::ONE);
}

#[bprop("Softmax")]
fn softmax(axis: i64, out: Node, dout: Node) -> Grads {
    Grads { x: SoftmaxGrad { axis }.call((out, dout)) }
}

/// `y * (dy - sum(y * dy))` along one axis: the gradient of [`Softmax`], from its output `y`.
#[primitive(inputs(y, dy), outputs(dx), linear(dy), batch(stack(y, dy), axes(axis)), methods())]
pub struct SoftmaxGrad {
    /// The axis, which may be negative.
    #[default(-1)]
    pub axis: i64,
}

#[forward]
impl SoftmaxGrad {
    fn infer(&self, y: &Abstract, dy: &Abstract) -> Result<Abstract> {
        infer_gradient(y, dy, self.axis)
    }

    fn kernel<T: Real>(&self, y: In<T>, dy: In<T>, mut dx: Unfilled<T>) -> Result<()> {
        along(self.axis, [&y, &dy], &mut dx, share_slopes)
    }

    fn uses_row_kernel(&self, y: &Abstract, _dy: &Abstract) -> bool {
        is_last(self.axis, y)
    }

    fn row_kernel<T: Real>(y: &[T], dy: &[T], dx: &mut [T], length: usize) {
        share_slopes(Lines::rows(length), [y, dy], dx);
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { axis: 0 }, (Sample::floats([3, 2]), Sample::floats([3, 2])))]
    }
}

#[inline(never)]
fn share_slopes<T: Real>(lines: Lines, [y, dy]: [&[T]; 2], dx: &mut [T]) {
    let means = lines.sums_of(y, dy, |y, dy| y * dy);
    lines.update(dx, y, dy, &means, |_, y, dy, mean| y * (dy - mean));
}

#[bprop("SoftmaxGrad")]
fn softmax_grad(y: Node, dy: Node, axis: i64, dout: Node) -> Grads {
    let mean = |values: Node| (y * values).sum_keeping(axis);
    Grads { y: dout * (dy - mean(dy)) - dy * mean(dout), dy: SoftmaxGrad { axis }.call((y, dout)) }
}

/// `x - log(sum(exp(x)))` along one axis, without overflow or underflow.
///
/// An entry of -inf beside a finite one stays -inf. The gradient is `dout - softmax(x) * sum(dout)` there too.
#[primitive(inputs(x), batch(stack(x), axes(axis)), methods(log_softmax(axis)))]
pub struct LogSoftmax {
    /// The axis, which may be negative.
    #[default(-1)]
    pub axis: i64,
}

#[forward]
impl LogSoftmax {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        x.shape().axis(self.axis).map(|_| x.clone())
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        along(self.axis, [&x], &mut y, log_shares)
    }

    fn uses_row_kernel(&self, x: &Abstract) -> bool {
        is_last(self.axis, x)
    }

    fn row_kernel<T: Real>(x: &[T], y: &mut [T], length: usize) {
        log_shares(Lines::rows(length), [x], y);
    }

    fn samples() -> Vec<Sample> {
        [0, -1].sampled(|axis| Sample::new(Self { axis }, Sample::floats([2, 3])))
    }
}

#[inline(never)]
fn log_shares<T: Real>(lines: Lines, [x]: [&[T]; 1], y: &mut [T]) {
    let peaks = lines.shifted_exponentials(x, y);
    let logs = lines.logarithms(y, &lines.sums(y));
    let mut both = stale(2 * peaks.len());
    let shifts: &mut [[T; 2]] = both.as_chunks_mut().0;
    shifts.iter_mut().enumerate().for_each(|(line, shift)| *shift = [peaks[line], logs[line]]);
    // Adding the two shifts first would round the logarithm away beside a large peak.
    lines.update(y, x, x, shifts, |_, x, _, [peak, log]| from_peak(x, peak) - log);
}

#[bprop("LogSoftmax")]
fn log_softmax(axis: i64, out: Node, dout: Node) -> Grads {
    Grads { x: LogSoftmaxGrad { axis }.call((out, dout)) }
}

/// `dy - exp(y) * sum(dy)` along one axis: the gradient of [`LogSoftmax`], from its output `y`.
#[primitive(inputs(y, dy), outputs(dx), linear(dy), batch(stack(y, dy), axes(axis)), methods())]
pub struct LogSoftmaxGrad {
    /// The axis, which may be negative.
    #[default(-1)]
    pub axis: i64,
}

#[forward]
impl LogSoftmaxGrad {
    fn infer(&self, y: &Abstract, dy: &Abstract) -> Result<Abstract> {
        infer_gradient(y, dy, self.axis)
    }

    fn kernel<T: Real>(&self, y: In<T>, dy: In<T>, mut dx: Unfilled<T>) -> Result<()> {
        along(self.axis, [&y, &dy], &mut dx, log_share_slopes)
    }

    fn uses_row_kernel(&self, y: &Abstract, _dy: &Abstract) -> bool {
        is_last(self.axis, y)
    }

    fn row_kernel<T: Real>(y: &[T], dy: &[T], dx: &mut [T], length: usize) {
        log_share_slopes(Lines::rows(length), [y, dy], dx);
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { axis: 0 }, (Sample::floats([3, 2]), Sample::floats([3, 2])))]
    }
}

#[inline(never)]
fn log_share_slopes<T: Real>(lines: Lines, [y, dy]: [&[T]; 2], dx: &mut [T]) {
    vectorize(
        #[inline(always)]
        || {
            for (share, y) in dx.iter_mut().zip(y) {
                *share = y.exp();
            }
        },
    );
    let sums = lines.sums(dy);
    lines.update(dx, dy, dy, &sums, |share, dy, _, sum| dy - share * sum);
}

#[bprop("LogSoftmaxGrad")]
fn log_softmax_grad(y: Node, dy: Node, axis: i64, dout: Node) -> Grads {
    let weighted = dout * y.exp();
    Grads { y: weighted * -dy.sum_keeping(axis), dy: dout - weighted.sum_keeping(axis) }
}

fn infer_gradient(y: &Abstract, dy: &Abstract, axis: i64) -> Result<Abstract> {
    ensure!(y.shape() == dy.shape(), Value, "`y` is {y}, but `dy` is {dy}");
    y.shape().axis(axis).map(|_| y.clone())
}

fn is_last(axis: i64, x: &Abstract) -> bool {
    x.shape().axis(axis).is_ok_and(|axis| axis + 1 == x.rank())
}
