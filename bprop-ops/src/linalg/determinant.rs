//! Determinants.

use super::algebra::{Matrices, dominant_sample, on_diagonal};
use super::complex::{Routine, by_routine};
use super::routines::cofactor::{cofactors, term_count};
use super::routines::lu::Lu;
use super::routines::{for_each_matrix, scalar, square_stack};
use crate::prelude::*;

/// The terms, a minute's work or so, that a higher derivative of one determinant may have.
const MOST_TERMS: f64 = 1e10;

/// The determinant of each square matrix of floats in the last two axes.
///
/// Its derivatives of every order are finite and exact at a singular matrix too.
#[primitive(inputs(x), batch(stack(x)), methods(det()))]
pub struct MatrixDeterminant;

#[forward]
impl MatrixDeterminant {
    fn infer(x: &Abstract) -> Result<Abstract> {
        Ok(x.with_shape(square_stack(x)?.0))
    }

    fn kernel<T: Real>(x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        for_each_matrix(&[&x], &mut [&mut y], &|mut x| Ok(vec![scalar(Lu::new(x.remove(0)).determinant())]))
    }

    #[complex]
    fn of_complex(x: Node) -> Result<Vec<Node>> {
        by_routine(Routine::Determinant, &[x], 0)
    }

    fn samples() -> Vec<Sample> {
        [Sample::floats([2, 3, 3]), singular_sample()].sampled(|x| Sample::new(Self, x))
    }
}

#[bprop("MatrixDeterminant", holomorphic)]
fn matrix_determinant(x: Node, dout: Node) -> Grads {
    Grads { x: dout.to_entry() * x.cofactors() }
}

/// The cofactors of each square matrix of floats in the last two axes: the gradient of its determinant.
#[primitive(inputs(x), batch(stack(x)), methods(cofactors()))]
pub struct MatrixCofactors;

#[forward]
impl MatrixCofactors {
    fn infer(x: &Abstract) -> Result<Abstract> {
        square_stack(x).map(|_| x.clone())
    }

    fn kernel<T: Real>(x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        for_each_matrix(&[&x], &mut [&mut y], &|x| Ok(vec![cofactors(&x[0], &[])?]))
    }

    #[complex]
    fn of_complex(x: Node) -> Result<Vec<Node>> {
        by_routine(Routine::Cofactors, &[x], 0)
    }

    fn samples() -> Vec<Sample> {
        [Sample::floats([4, 4]), singular_sample()].sampled(|x| Sample::new(Self, x))
    }
}

#[bprop("MatrixCofactors", holomorphic)]
fn matrix_cofactors(x: Node, dout: Node) -> Grads {
    Grads { x: MatrixCofactorsGrad.call((x, dout, Vec::<Node>::new())) }
}

/// The derivative of the cofactors of `x` along `dy`, and then along each of `directions`. All have one shape.
///
/// The order of the directions does not matter. Each multiplies the work by the side of the matrix.
#[primitive(inputs(x, dy, directions..), linear(dy), batch(stack(x, dy, directions)), methods())]
pub struct MatrixCofactorsGrad;

#[forward]
impl MatrixCofactorsGrad {
    fn infer(x: &Abstract, dy: &Abstract, directions: &[Abstract]) -> Result<Abstract> {
        let (side, order) = (square_stack(x)?.1, directions.len() + 1);
        ensure!(dy == x && directions.iter().all(|direction| direction == x), Value, "each direction must be {x}");
        let is_feasible = order >= side || term_count(side, order) <= MOST_TERMS;
        ensure!(is_feasible, Value, "derivative {order} of the cofactors of {x} has too many terms");
        Ok(x.clone())
    }

    fn kernel<T: Real>(x: In<T>, dy: In<T>, directions: Vec<In<T>>, mut y: Unfilled<T>) -> Result<()> {
        let inputs: Vec<&In<T>> = [&x, &dy].into_iter().chain(&directions).collect();
        for_each_matrix(&inputs, &mut [&mut y], &|all| Ok(vec![cofactors(&all[0], &all[1..])?]))
    }

    #[complex]
    fn of_complex(x: Node, dy: Node, directions: &[Node]) -> Result<Vec<Node>> {
        Self::infer(&x.meta()?, &dy.meta()?, &directions.iter().map(Node::meta).collect::<Result<Vec<_>>>()?)?;
        by_routine(Routine::Cofactors, &[&[x, dy], directions].concat(), 0)
    }

    fn samples() -> Vec<Sample> {
        let matrix = || Sample::floats([4, 4]);
        vec![Sample::new(Self, (matrix(), matrix(), [matrix()]))]
    }
}

#[bprop("MatrixCofactorsGrad", holomorphic)]
fn matrix_cofactors_grad(x: Node, dy: Node, directions: &[Node], dout: Node) -> Grads {
    let along = |parts: &[&[Node]]| MatrixCofactorsGrad.call((x, dout, parts.concat()));
    let others = (0..directions.len()).map(|i| along(&[&[dy], &directions[..i], &directions[i + 1..]]));
    Grads { x: along(&[&[dy], directions]), dy: along(&[directions]), directions: others.collect() }
}

/// The sign of the determinant and the logarithm of its magnitude, for each square matrix in the last two axes.
///
/// `sign` has a derivative of 0. A singular matrix gives 0 and -inf, and a gradient of NaN.
#[primitive(inputs(x), outputs(sign, log_abs), batch(stack(x)), methods(slogdet()))]
pub struct LogMatrixDeterminant;

#[forward]
impl LogMatrixDeterminant {
    fn infer(x: &Abstract) -> Result<(Abstract, Abstract)> {
        MatrixDeterminant::infer(x).map(|each| (each.clone(), each))
    }

    fn kernel<T: Real>(x: In<T>, mut sign: Unfilled<T>, mut log_abs: Unfilled<T>) -> Result<()> {
        for_each_matrix(&[&x], &mut [&mut sign, &mut log_abs], &|mut x| {
            let (sign, log_abs) = Lu::new(x.remove(0)).log_determinant();
            Ok(vec![scalar(sign), scalar(log_abs)])
        })
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, -dominant_sample(&[2], 3))]
    }
}

#[bprop("LogMatrixDeterminant")]
fn log_matrix_determinant(x: Node, out: (Node, Node), dout: (Node, Node)) -> Grads {
    // A singular matrix would fail the inversion of the whole stack.
    let stand_in = on_diagonal(x).select(x.scalar_like(f64::NAN), 0.0);
    let invertible = out.0.equal(0.0).to_entry().select(stand_in, x);
    Grads { x: dout.1.to_entry() * MatrixInverse { adjoint: true }.call(invertible) }
}

/// A matrix of rank 1.
fn singular_sample() -> Tensor {
    Tensor::from_vec([3, 3], vec![1.0, 2.0, -1.0, 0.5, 1.0, -0.5, 0.0, 0.0, 0.0])
}
