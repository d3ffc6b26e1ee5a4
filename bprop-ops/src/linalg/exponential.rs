//! The matrix exponential.

use super::algebra::{Matrices, like};
use super::complex::{embedded, extracted};
use super::routines::exponential::exponential;
use super::routines::{for_each_matrix, square_stack};
use crate::prelude::*;

/// `I + x + x²/2! + ...` for each square matrix of floats in the last two axes.
///
/// A matrix that holds an infinity or NaN gives NaN throughout.
#[primitive(inputs(x), batch(stack(x)))]
pub struct MatrixExp;

#[forward]
impl MatrixExp {
    fn infer(x: &Abstract) -> Result<Abstract> {
        square_stack(x).map(|_| x.clone())
    }

    fn kernel<T: Real>(x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        for_each_matrix(&[&x], &mut [&mut y], &|x| Ok(vec![exponential(&x[0])]))
    }

    fn tangent(x: Node, dx: Node) -> Node {
        derivative(x, dx)
    }

    #[complex]
    fn of_complex(x: Node) -> Result<Node> {
        square_stack(&x.meta()?)?;
        Ok(extracted(embedded(x)?.matrix_exp()))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, Sample::floats([2, 3, 3]))]
    }
}

#[bprop("MatrixExp", holomorphic)]
fn matrix_exp(x: Node, dout: Node) -> Grads {
    Grads { x: derivative(x.t(), dout) }
}

/// The derivative along `direction` is the upper right block of the exponential of `[[x, direction], [0, x]]`.
fn derivative(x: Node, direction: Node) -> Node {
    // A long direction would cost squarings, and with them digits.
    let length = like(x, direction.abs().sum_keeping([-2, -1]).maximum(1.0).minimum(1e30).stop_gradient());
    let beside = |left, right| Concat { axis: -1 }.call([left, right]);
    let blocks: Node = Concat { axis: -2 }.call([beside(x, direction / length), beside(x.out_zeros(), x)]);
    let side = x.shape()[x.rank() - 1];
    blocks.matrix_exp().split_columns(side)[1].t().split_columns(side)[0].t() * length
}
