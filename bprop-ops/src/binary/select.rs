//! Choosing between values.

use crate::batching::Larger;
use crate::prelude::*;

/// `x` where `condition` is true, and `y` elsewhere. The side not chosen has no effect, even if it is NaN, and gets a
/// gradient of 0.
#[primitive(inputs(condition, x, y), outputs(out), no_grad(condition), linear(x, y))]
pub struct Select;

#[forward]
impl Select {
    fn element<T: Element>(condition: bool, x: T, y: T) -> T {
        if condition { x } else { y }
    }
}

#[bprop("Select", complex)]
fn select(condition: Node, dout: Node) -> Grads {
    Grads { x: condition.select(dout, 0.0), y: condition.select(0.0, dout) }
}

/// `value`, of rank 0, where `mask` is true, and `x` elsewhere. `x` and `mask` broadcast against each other.
///
/// `value` gets the sum of the gradient over the filled places, and `x` gets 0 there.
#[primitive(inputs(x, mask, value), outputs(out), no_grad(mask), linear(x, value), batch(with = fill_each))]
pub struct MaskedFill;

#[forward]
impl MaskedFill {
    fn validate(_x: &Abstract, _mask: &Abstract, value: &Abstract) -> Result<()> {
        ensure!(value.rank() == 0, Value, "`value` must have rank 0, not shape {:?}", value.shape());
        Ok(())
    }

    fn element<T: Element>(x: T, mask: bool, value: T) -> T {
        if mask { value } else { x }
    }

    fn samples() -> Vec<Sample> {
        let mask = Tensor::from_vec([2, 2], vec![true, false, false, true]);
        vec![Sample::new(Self, (Sample::floats([3, 1, 2]), mask, Sample::floats([])))]
    }
}

/// With a value for each example, it is a selection.
fn fill_each(_: &MaskedFill, inputs: &[Batched]) -> Larger {
    let rank = inputs.iter().map(|input| input.shape().len()).max()?;
    let [x, mask, value] = <&[_; 3]>::try_from(inputs).ok()?.each_ref().map(|input| input.aligned(rank));
    Some(vec![mask.select(value, x)])
}

#[bprop("MaskedFill", complex)]
fn masked_fill(mask: Node, dout: Node) -> Grads {
    Grads { x: mask.select(0.0, dout), value: mask.select(dout, 0.0) }
}

/// The larger of `x` and `y`, for floats and integers; NaN if either is. At a tie each gets half of the gradient.
#[primitive(inputs(x, y), outputs(out))]
pub struct Maximum;

#[forward]
impl Maximum {
    fn element<T: Number>(x: T, y: T) -> T {
        if (x > y) | x.is_nan() { x } else { y }
    }
}

#[bprop("Maximum")]
fn maximum(x: Node, y: Node, dout: Node) -> Grads {
    let share = x.equal(y).select(0.5 * dout, dout);
    Grads { x: x.less(y).select(0.0, share), y: y.less(x).select(0.0, share) }
}

/// The smaller of `x` and `y`, for floats and integers; NaN if either is. At a tie each gets half of the gradient.
#[primitive(inputs(x, y), outputs(out))]
pub struct Minimum;

#[forward]
impl Minimum {
    fn element<T: Number>(x: T, y: T) -> T {
        if (x < y) | x.is_nan() { x } else { y }
    }
}

#[bprop("Minimum")]
fn minimum(x: Node, y: Node, dout: Node) -> Grads {
    let share = x.equal(y).select(0.5 * dout, dout);
    Grads { x: x.greater(y).select(0.0, share), y: y.greater(x).select(0.0, share) }
}

/// The larger of `x` and `y`, for floats and integers; where one is NaN, the other. The one that is taken gets the
/// gradient, and at a tie each gets half.
#[primitive(inputs(x, y), outputs(out))]
pub struct Fmax;

#[forward]
impl Fmax {
    fn element<T: Number>(x: T, y: T) -> T {
        if (x > y) | y.is_nan() { x } else { y }
    }
}

#[bprop("Fmax")]
fn fmax(x: Node, y: Node, dout: Node) -> Grads {
    let (share, takes_x) = (x.equal(y).select(0.5 * dout, 0.0), x.greater(y).logical_or(y.is_nan()));
    Grads { x: takes_x.select(dout, share), y: takes_x.select(0.0, x.equal(y).select(share, dout)) }
}

/// The smaller of `x` and `y`, for floats and integers; where one is NaN, the other. The one that is taken gets the
/// gradient, and at a tie each gets half.
#[primitive(inputs(x, y), outputs(out))]
pub struct Fmin;

#[forward]
impl Fmin {
    fn element<T: Number>(x: T, y: T) -> T {
        if (x < y) | y.is_nan() { x } else { y }
    }
}

#[bprop("Fmin")]
fn fmin(x: Node, y: Node, dout: Node) -> Grads {
    let (share, takes_x) = (x.equal(y).select(0.5 * dout, 0.0), x.less(y).logical_or(y.is_nan()));
    Grads { x: takes_x.select(dout, share), y: takes_x.select(0.0, x.equal(y).select(share, dout)) }
}
