//! Eigenvalues and eigenvectors of symmetric matrices.

use super::algebra::{Matrices, like};
use super::complex::{Routine, by_routine, turns, with_fixed_phases};
use super::routines::{for_each_matrix, orthogonal, square_stack};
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
        [(true, true), (true, false), (false, true)].map(sample).into()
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
