//! Linear systems and inverses.

use bprop::Input;

use super::algebra::{Matrices, conjugated, dominant_sample, on_diagonal};
use super::complex::{embedded, extracted, joined_rows, parted_rows};
use super::routines::lu::Lu;
use super::routines::triangular::Triangle;
use super::routines::{for_each_matrix, square_stack, tiny};
use crate::batching::{Larger, moved};
use crate::prelude::*;

/// Solves `matrix · y = rhs` for floats of shapes `[..., n, n]` and `[..., n, k]` with equal leading axes.
///
/// A singular matrix, one that leaves a pivot of exactly zero, is an error. In Rust, `matrix.solve(rhs)` also takes
/// vectors, `[..., n]`.
#[primitive(inputs(matrix, rhs), linear(rhs), batch(stack(matrix, rhs), with = with_one_matrix), methods())]
pub struct MatrixSolve {
    /// Whether the system is that of the conjugate transpose.
    #[default(false)]
    pub adjoint: bool,
}

/// Makes [`MatrixSolve`] a method of tensors and nodes.
pub trait MatrixSolveExt: Operand {
    /// Applies [`MatrixSolve`], with `self` as `matrix`. An `rhs` with one axis fewer holds vectors, as the result
    /// does.
    #[inline]
    #[track_caller]
    fn solve(&self, rhs: impl Input<Self>) -> Self {
        let solution: Self = MatrixSolve::default().call((self, &rhs));
        if solution.meta().is_ok() { solution } else { for_vectors(self, &rhs).unwrap_or(solution) }
    }
}

impl<Operand: bprop::Operand> MatrixSolveExt for Operand {}

#[inline(never)]
#[track_caller]
fn for_vectors<V: Operand>(matrix: &V, rhs: &dyn Input<V>) -> Option<V> {
    let (rank, rhs): (_, V) = (matrix.meta().ok()?.rank(), Identity.call(rhs));
    (rhs.meta().ok()?.rank() + 1 == rank).then_some(())?;
    Some(MatrixSolve::default().call::<V>((matrix, rhs.expand_dims(-1))).squeeze(-1))
}

#[forward]
impl MatrixSolve {
    fn infer(matrix: &Abstract, rhs: &Abstract) -> Result<Abstract> {
        infer_solution(matrix, rhs, false)
    }

    fn kernel<T: Real>(&self, matrix: In<T>, rhs: In<T>, mut y: Unfilled<T>) -> Result<()> {
        if !self.adjoint && tiny::solve_all(&matrix, &rhs, &mut y) {
            return Ok(());
        }
        for_each_matrix(&[&matrix, &rhs], &mut [&mut y], &|mut system| {
            let lu = Lu::new(system.remove(0));
            Ok(vec![lu.solve(system.remove(0), self.adjoint)?])
        })
    }

    #[complex]
    fn of_complex(&self, matrix: Node, rhs: Node) -> Result<Node> {
        Self::infer(&matrix.meta()?, &rhs.meta()?)?;
        Ok(joined_rows(self.call((embedded(matrix)?, parted_rows(rhs)))))
    }

    fn samples() -> Vec<Sample> {
        let sample = |adjoint| Sample::new(Self { adjoint }, (dominant_sample(&[2], 3), Sample::floats([2, 3, 2])));
        [false, true].sampled(sample)
    }
}

/// A matrix that the examples share is factored once, and their right-hand sides become more columns.
fn with_one_matrix<P: Primitive<Output<Tensor> = Tensor>>(primitive: &P, inputs: &[Batched]) -> Larger {
    let (matrix, rhs) = (inputs[0].shared()?, &inputs[1]);
    let (shape, rows) = (rhs.shape(), matrix.rank() - 1);
    let columns = [&shape[..rows], &[rhs.count() * shape[rows..].iter().product::<usize>()]].concat();
    let solution = primitive.call((matrix, moved(&rhs.stacked(), 0, rows).reshape(columns)));
    Some(vec![moved(&solution.reshape(shape.inserting(rows, rhs.count())), rows, 0)])
}

#[bprop("MatrixSolve", native, fallback, complex)]
fn matrix_solve(matrix: Node, adjoint: bool, out: Node, dout: Node) -> Grads {
    let rhs = MatrixSolve { adjoint: !adjoint }.call((matrix, dout));
    Grads { matrix: system_gradient(out, rhs, adjoint), rhs }
}

/// Solves `t · y = b` for floats, where `t` is one triangle of `a`, which has shape `[..., n, n]`.
///
/// `b` has shape `[..., n, k]` or `[..., n]`. Entries of `a` that are not read get a gradient of 0. A zero on the
/// diagonal gives infinities or NaN.
#[primitive(inputs(a, b), linear(b), batch(stack(a, b), with = with_one_matrix), methods(solve_triangular(lower)))]
pub struct SolveTriangular {
    /// 0 for the system of `t`, 1 for that of its transpose, and 2 for that of its conjugate transpose.
    #[default(0)]
    pub trans: i64,
    /// Whether `t` is the lower triangle, and not the upper.
    #[default(false)]
    pub lower: bool,
    /// Whether `t` has ones on its diagonal, whatever `a` holds there.
    #[default(false)]
    pub unit_diagonal: bool,
}

#[forward]
impl SolveTriangular {
    fn infer(&self, a: &Abstract, b: &Abstract) -> Result<Abstract> {
        ensure!((0..=2).contains(&self.trans), Value, "`trans` must be 0, 1 or 2, not {}", self.trans);
        infer_solution(a, b, true)
    }

    fn kernel<T: Real>(&self, a: In<T>, b: In<T>, mut y: Unfilled<T>) -> Result<()> {
        let triangle = Triangle { lower: self.lower, unit_diagonal: self.unit_diagonal };
        if triangle.solve_large(&a, self.trans != 0, &b, &mut y) {
            return Ok(());
        }
        for_each_matrix(&[&a, &b], &mut [&mut y], &|mut system| {
            triangle.solve(&system.remove(0), self.trans != 0, &mut system[0]);
            Ok(system)
        })
    }

    #[complex]
    fn of_complex(&self, a: Node, b: Node) -> Result<Node> {
        self.infer(&a.meta()?, &b.meta()?)?;
        let (t, rhs) = ([a, a.t(), a.h()][self.trans as usize], if b.rank() < a.rank() { b.to_column() } else { b });
        // Only with a real diagonal is the matrix of blocks triangular too.
        let pivots = t.diagonal(0, -2, -1).to_column();
        let [t, rhs] = [t, rhs].map(|side| if self.unit_diagonal { side } else { side / pivots });
        let real = Self { trans: 0, lower: self.lower == (self.trans == 0), unit_diagonal: true };
        Ok(joined_rows(real.call((embedded(on_diagonal(t).select(1.0, t))?, parted_rows(rhs)))).reshape(b.shape()))
    }

    fn samples() -> Vec<Sample> {
        let sample = |trans, lower, unit_diagonal, b: &[usize]| {
            Sample::new(Self { trans, lower, unit_diagonal }, (dominant_sample(&[2], 3), Sample::floats(b)))
        };
        vec![sample(0, false, false, &[2, 3, 2]), sample(1, true, false, &[2, 3]), sample(2, false, true, &[2, 3, 1])]
    }
}

#[bprop("SolveTriangular", complex)]
fn solve_triangular(a: Node, trans: i64, lower: bool, unit_diagonal: bool, out: Node, dout: Node) -> Grads {
    // The transpose is the adjoint of the conjugate.
    let own = |x: Node| if trans == 1 { conjugated(x) } else { x };
    let b = SolveTriangular { trans: adjoint_if(trans == 0, a), lower, unit_diagonal }.call((own(a), dout));
    let columns = |y: Node| if y.rank() < a.rank() { y.to_column() } else { y };
    Grads { a: own(system_gradient(columns(out), columns(b), trans != 0)).triangle(lower, unit_diagonal), b }
}

/// The inverse of each square matrix of floats in the last two axes.
///
/// A singular matrix, one that leaves a pivot of exactly zero, is an error.
#[primitive(inputs(x), batch(stack(x)), methods(inverse()))]
pub struct MatrixInverse {
    /// Whether the result is transposed and conjugated.
    #[default(false)]
    pub adjoint: bool,
}

#[forward]
impl MatrixInverse {
    fn infer(x: &Abstract) -> Result<Abstract> {
        square_stack(x).map(|_| x.clone())
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        for_each_matrix(&[&x], &mut [&mut y], &|mut x| Ok(vec![Lu::new(x.remove(0)).inverse(self.adjoint)?]))
    }

    #[complex]
    fn of_complex(&self, x: Node) -> Result<Node> {
        square_stack(&x.meta()?)?;
        Ok(extracted(self.call(embedded(x)?)))
    }

    fn samples() -> Vec<Sample> {
        [false, true].sampled(|adjoint| Sample::new(Self { adjoint }, dominant_sample(&[2], 3)))
    }
}

#[bprop("MatrixInverse", complex)]
fn matrix_inverse(adjoint: bool, out: Node, dout: Node) -> Grads {
    Grads { x: system_gradient(out, out.h().dot(dout), adjoint) }
}

/// The gradient of a system's matrix, from the solution and the gradient of the right-hand side.
fn system_gradient(solution: Node, drhs: Node, transposed: bool) -> Node {
    if transposed { solution.dot((-drhs).h()) } else { (-drhs).dot(solution.h()) }
}

pub(super) fn infer_solution(matrix: &Abstract, rhs: &Abstract, takes_vectors: bool) -> Result<Abstract> {
    let rows = &matrix.shape()[..=square_stack(matrix)?.0.len()];
    let rank_fits = rhs.rank() == matrix.rank() || (takes_vectors && rhs.rank() == rows.len());
    ensure!(rank_fits && rhs.shape().starts_with(rows), Value, "{rhs} is not a right-hand side for {matrix}");
    Ok(rhs.clone())
}

/// The `trans` for a triangle, or for its conjugate transpose.
fn adjoint_if(is_adjoint: bool, triangle: Node) -> i64 {
    i64::from(is_adjoint) << u8::from(triangle.dtype().is_complex())
}

/// Solves the system of a triangle, or of its conjugate transpose.
pub(super) fn substitute(triangle: Node, lower: bool, transposed: bool, rhs: Node) -> Node {
    SolveTriangular { trans: adjoint_if(transposed, triangle), lower, unit_diagonal: false }.call((triangle, rhs))
}
