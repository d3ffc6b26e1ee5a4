//! Evenly spaced numbers.

use crate::checks::require_same_floats;
use crate::prelude::*;

/// The longest count that a graph keeps as a constant.
const LONGEST_CONSTANT: usize = 1 << 10;

/// The vector of `start + i * step` for each `i` below `ceil((end - start) / step)`.
///
/// Floats are computed in `f64` and then rounded. Integers are exact: a fraction, or an element that does not fit the
/// dtype, is refused. In Rust this is also `Tensor::arange`.
#[primitive(inputs())]
pub struct Arange {
    /// The first element.
    #[default(ExactNumber::Integer(0))]
    pub start: ExactNumber,
    /// Where the elements stop, not included.
    pub end: ExactNumber,
    /// The difference between neighbours, which may be negative but not 0.
    #[default(ExactNumber::Integer(1))]
    pub step: ExactNumber,
    /// A dtype of floats or integers.
    #[default(DType::I64)]
    pub dtype: DType,
}

impl Arange {
    fn whole(&self) -> Result<[i128; 3]> {
        match [self.start, self.end, self.step].map(ExactNumber::whole) {
            [Some(start), Some(end), Some(step)] => Ok([start, end, step]),
            _ => Err(error!(Value, "`start`, `end` and `step` must be integers for {}", self.dtype)),
        }
    }
}

#[forward]
impl Arange {
    fn infer(&self) -> Result<Abstract> {
        let [start, end, step] = [self.start, self.end, self.step].map(ExactNumber::to_f64);
        ensure!(step != 0.0, Value, "`step` must not be 0");
        if self.dtype.is_float() {
            let length = ((end - start) / step).ceil();
            ensure!(!length.is_nan(), Value, "from {start} to {end} by {step} is no number of steps");
            return Ok(Abstract::new(self.dtype, [length as usize]));
        }
        let [start, end, step] = self.whole()?;
        let length = ((end - start) * step.signum()).max(0).unsigned_abs().div_ceil(step.unsigned_abs()) as i128;
        let limit = 1 << (8 * self.dtype.size() - 1);
        let fits = length == 0 || [start, start + (length - 1) * step].iter().all(|end| (-limit..limit).contains(end));
        ensure!(fits, Value, "the numbers from {start} to {end} do not fit in {}", self.dtype);
        Ok(Abstract::new(self.dtype, [length.try_into().unwrap_or(usize::MAX)]))
    }

    fn kernel<T: Number>(&self, mut y: Unfilled<T>) -> Result<()> {
        if const { matches!(T::DTYPE, DType::F32 | DType::F64) } {
            let (start, step) = (self.start.to_f64(), self.step.to_f64());
            y.iter_mut().zip(0i64..).for_each(|(y, i)| *y = T::of(start + i as f64 * step));
        } else {
            let [start, _, step] = self.whole()?.map(|number| number as i64);
            y.iter_mut().zip(0i64..).for_each(|(y, i)| *y = T::of_integer(start.wrapping_add(i.wrapping_mul(step))));
        }
        Ok(())
    }
}

/// The `i64` numbers below `count`.
pub(crate) fn counting(count: usize) -> Node {
    if count <= LONGEST_CONSTANT {
        return Node::constant(&Tensor::from((0..count as i64).collect::<Vec<_>>()));
    }
    CumSum { axis: 0, exclusive: true, reverse: false }
        .call(Node::constant(&Tensor::scalar(1i64)).broadcast_to([count]))
}

/// `(1 - t) start + t stop` for `num` evenly spaced `t` from 0 to 1, along a new first axis. The floats broadcast.
///
/// Finite ends come out exactly, and a lone `t` is 0. In Rust this is also `Tensor::linspace`.
#[primitive(inputs(start, stop), linear(start, stop), methods(linspace_to(num)))]
pub struct LinSpace {
    /// The number of points.
    pub num: usize,
}

#[forward]
impl LinSpace {
    fn compose(&self, start: Node, stop: Node) -> Result<Node> {
        require_same_floats(&[start, stop])?;
        let column = Shape::from(vec![1; start.shape().broadcast(&stop.shape())?.len()]).inserting(0, self.num);
        let t = counting(self.num).reshape(column).cast(DType::F64) / (self.num.max(2) - 1) as f64;
        Ok((1.0 - t).cast(start.dtype()) * start + t.cast(start.dtype()) * stop)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { num: 3 }, (Sample::floats([2]), Sample::floats([])))]
    }
}

#[bprop("LinSpace")]
fn lin_space(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}
