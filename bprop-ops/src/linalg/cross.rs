//! The cross product.

use crate::batching::Larger;
use crate::prelude::*;

/// The `dim` that stands for the first axis of extent 3.
const FIRST_OF_THREE: i64 = -65530;

/// The cross product of floats or integers of one shape, along an axis of extent 3.
#[primitive(inputs(x, other), linear(x), linear(other), batch(with = cross_of_each), methods(cross(dim)))]
pub struct Cross {
    /// The axis, which may be negative. The default stands for the first axis of extent 3.
    #[default(-65530)]
    pub dim: i64,
}

impl Cross {
    fn axis(&self, shape: &Shape) -> Result<usize> {
        if self.dim == FIRST_OF_THREE {
            let first = shape.iter().position(|&extent| extent == 3);
            return first.ok_or_else(|| error!(Value, "shape {shape:?} has no axis of extent 3"));
        }
        let axis = shape.axis(self.dim)?;
        ensure!(shape[axis] == 3, Value, "axis {axis} of shape {shape:?} must have extent 3");
        Ok(axis)
    }
}

#[forward]
impl Cross {
    fn infer(&self, x: &Abstract, other: &Abstract) -> Result<Abstract> {
        ensure!(x.shape() == other.shape(), Value, "{x} and {other} must have one shape");
        self.axis(x.shape()).map(|_| x.clone())
    }

    fn kernel<T: Number>(&self, x: In<T>, other: In<T>, mut y: Unfilled<T>) -> Result<()> {
        let inner = x.shape().around(self.axis(x.shape())?).2.max(1);
        let operands = x.chunks_exact(3 * inner).zip(other.chunks_exact(3 * inner));
        for (y, (a, b)) in y.chunks_exact_mut(3 * inner).zip(operands) {
            for first in 0..inner {
                let (second, third) = (first + inner, first + 2 * inner);
                let minor = |i: usize, j: usize| determinant([a[i], a[j]], [b[i], b[j]]);
                (y[first], y[second], y[third]) = (minor(second, third), minor(third, first), minor(first, second));
            }
        }
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let sample = |dim| Sample::new(Self { dim }, (Sample::floats([3, 3]), Sample::floats([3, 3])));
        [FIRST_OF_THREE, -1].sampled(sample)
    }
}

/// `a * d - b * c`. The products of floats may cancel, or overflow where their difference does not.
#[inline]
fn determinant<T: Number>([a, b]: [T; 2], [c, d]: [T; 2]) -> T {
    const UNIT: f64 = f64::from_bits((1023 + 512) << 52);
    // Kahan's: the second term is what rounding took from `b * c`.
    let exact = |[a, b, c, d]: [f64; 4]| a.mul_add(d, -(b * c)) - b.mul_add(c, -(b * c));
    let wide = [a, b, c, d].map(T::to_f64);
    let plain = wide[0] * wide[3] - wide[1] * wide[2];
    match T::DTYPE {
        DType::F32 => T::of(plain),
        DType::F64 if plain.is_finite() && plain.abs() >= (wide[0] * wide[3]).abs() / 16.0 => T::of(plain),
        DType::F64 if plain.is_finite() => T::of(exact(wide)),
        DType::F64 if wide.iter().all(|value| value.is_finite()) => {
            T::of(exact(wide.map(|value| value / UNIT)) * UNIT * UNIT)
        }
        _ => a.times(d).minus(b.times(c)),
    }
}

fn cross_of_each(primitive: &Cross, inputs: &[Batched]) -> Larger {
    let axis = primitive.axis(&inputs[0].shape()).ok()?;
    Some(vec![inputs[0].stacked().cross(inputs[1].stacked(), axis as i64 + 1)])
}

#[bprop("Cross", holomorphic)]
fn cross(x: Node, other: Node, dim: i64, dout: Node) -> Grads {
    Grads { x: other.cross(dout, dim), other: dout.cross(x, dim) }
}
