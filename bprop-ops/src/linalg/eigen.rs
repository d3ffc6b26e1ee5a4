//! Eigenvalues and eigenvectors.

use super::algebra::{Matrices, like};
use super::complex::{Routine, by_routine, turns, with_fixed_phases};
use super::routines::{for_each_matrix, orthogonal, square_stack};
use crate::checks::require_same_field;
use crate::prelude::*;

/// The ascending eigenvalues `w`, and the unit eigenvectors as the columns of `v`, of each symmetric matrix of finite
/// floats in the last two axes.
///
/// One triangle defines the matrix; the other is never read and gets a gradient of 0. Each eigenvector's entry of
/// largest magnitude is positive. No gradient flows between the eigenvectors of equal eigenvalues.
///
/// A complex matrix is Hermitian: the imaginary part of its diagonal is never read, and `w` is real.
#[primitive(inputs(x), outputs(ys..), batch(stack(x)))]
pub struct Eigh {
    /// Whether `v` follows `w`, which is otherwise the only output.
    #[default(true)]
    pub compute_eigenvectors: bool,
    /// Whether the lower triangle is read, and not the upper.
    #[default(true)]
    pub lower: bool,
}

#[forward]
impl Eigh {
    pub(super) fn infer(&self, x: &Abstract) -> Result<Vec<Abstract>> {
        let values = x.with_shape(x.shape().without(square_stack(x)?.0.len()));
        Ok([values].into_iter().chain(self.compute_eigenvectors.then(|| x.clone())).collect())
    }

    fn kernel<T: Real>(&self, x: In<T>, mut ys: Vec<Unfilled<T>>) -> Result<()> {
        let mut outputs: Vec<&mut [T]> = ys.iter_mut().map(|y| &mut y[..]).collect();
        for_each_matrix(&[&x], &mut outputs, &|x| orthogonal::eigen(&x[0], self.lower, self.compute_eigenvectors))
    }

    #[complex]
    fn of_complex(&self, x: Node) -> Result<Vec<Node>> {
        self.infer(&x.meta()?)?;
        let routine = if self.compute_eigenvectors { Routine::Eigenvectors } else { Routine::Eigenvalues };
        by_routine(routine, &[if self.lower { x } else { x.h() }], 1)
    }

    fn samples() -> Vec<Sample> {
        let sample = |(compute_eigenvectors, lower)| {
            Sample::new(Self { compute_eigenvectors, lower }, Sample::floats([2, 3, 3]))
        };
        [(true, true), (true, false), (false, true)].sampled(sample)
    }
}

#[bprop("Eigh", native, fallback, complex)]
fn eigh(x: Node, lower: bool, out: Many<Node>, dout: Many<Node>) -> Grads {
    let [w, v] = if out.len() == 2 { out } else { Eigh { compute_eigenvectors: true, lower }.call(x) }.array();
    let dv = dout.get(1).copied().unwrap_or(v.out_zeros());
    let dv = if x.dtype().is_complex() { with_fixed_phases(v, dv, turns(v, dv)) } else { dv };
    let inner = like(x, dout[0].to_diagonal()) + v.h().dot(dv).over(w.to_row() - w.to_column());
    let folded = v.dot(inner).dot(v.h()).plus_transpose().lower_half();
    Grads { x: if lower { folded } else { folded.h() } }
}

/// The eigenvalues `w`, and the unit eigenvectors as the columns of `v`, of each square matrix of finite floats or
/// complex numbers in the last two axes. Both are always complex.
///
/// `w` ascends by real and then by imaginary part, and each eigenvector's entry of largest modulus is real and positive.
/// Derivatives need independent eigenvectors, and no gradient flows between those of equal eigenvalues.
#[primitive(inputs(x), outputs(ys..), batch(stack(x)))]
pub struct Eig {
    /// Whether `v` follows `w`, which is otherwise the only output.
    #[default(false)]
    pub compute_v: bool,
}

#[forward]
impl Eig {
    fn compose(&self, x: Node) -> Result<Vec<Node>> {
        require_same_field(&[x])?;
        square_stack(&x.meta()?)?;
        by_routine(if self.compute_v { Routine::Eigensystem } else { Routine::Spectrum }, &[x], 0)
    }

    fn samples() -> Vec<Sample> {
        [false, true].sampled(|compute_v| Sample::new(Self { compute_v }, Sample::floats([2, 3, 3])))
    }
}

#[bprop("Eig", complex)]
fn eig(x: Node, out: Many<Node>, dout: Many<Node>) -> Grads {
    let [w, v] = if out.len() == 2 { out } else { Eig { compute_v: true }.call(x) }.array();
    let dv = dout.get(1).copied().unwrap_or(v.out_zeros());
    // What would change the length or the phase of an eigenvector passes no gradient.
    let dv = with_fixed_phases(v, dv, turns(v, dv)) - v * like(v, (v.conj() * dv).real().sum_keeping(-2));
    let gaps = (w.to_row() - w.to_column()).conj();
    let inner = dout[0].to_diagonal() + gaps.equal(0.0).select(0.0, v.h().dot(dv) / gaps.equal(0.0).select(1.0, gaps));
    let dx = MatrixSolve { adjoint: true }.call::<Node>((v, inner.dot(v.h())));
    Grads { x: if x.dtype().is_complex() { dx } else { dx.real() } }
}
