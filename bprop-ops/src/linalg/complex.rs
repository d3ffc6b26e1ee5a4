//! Complex matrices for the kernels of this family, which take real ones.
//!
//! Products, inverses and functions of a complex matrix are those of the real one that has the block `[[a, -b], [b, a]]`
//! for each entry `a + i b`. The other routines take the two parts.

use super::algebra::{Matrices, on_diagonal};
use super::routines::cofactor::complex_cofactors;
use super::routines::unitary::{self, ComplexMatrix};
use super::routines::{for_each_matrix, general, scalar, square_stack, stack};
use super::{Eigh, Svd};
use crate::prelude::*;

/// The real matrix of blocks.
pub(super) fn embedded(x: Node) -> Result<Node> {
    let meta = x.meta()?;
    let ((leading, rows, columns), (a, b)) = (stack(&meta)?, (x.real(), x.imag()));
    let blocks = Node::stack([Node::stack([a, -b], -1), Node::stack([b, a], -1)], -3);
    Ok(blocks.reshape([leading, &[2 * rows, 2 * columns]].concat()))
}

/// The complex matrix that a real one of blocks stands for.
pub(super) fn extracted(blocks: Node) -> Node {
    let (shape, last) = (blocks.shape(), blocks.rank() - 1);
    joined_rows(blocks.reshape(shape.with(last, shape[last] / 2).inserting(last + 1, 2)).index_axis(-1, 0))
}

/// The first column of each block, which is all that a right-hand side needs.
pub(super) fn parted_rows(x: Node) -> Node {
    let (shape, rows) = (x.shape(), x.rank() - 2);
    Node::stack([x.real(), x.imag()], -2).reshape(shape.with(rows, 2 * shape[rows]))
}

/// The opposite of [`parted_rows`].
pub(super) fn joined_rows(x: Node) -> Node {
    let (shape, rows) = (x.shape(), x.rank() - 2);
    let pairs = x.reshape(shape.with(rows, shape[rows] / 2).inserting(rows + 1, 2));
    pairs.index_axis(-2, 0).with_imag(pairs.index_axis(-2, 1))
}

/// `x` with a diagonal that is exactly real.
pub(super) fn with_real_diagonal(x: Node) -> Node {
    x.real().with_imag(on_diagonal(x).select(0.0, x.imag()))
}

/// The parts of each matrix in `f64`, in which the routines work anyway.
fn wide_parts(all: &[Node]) -> Vec<Node> {
    all.iter().flat_map(|x| [x.real(), x.imag()]).map(|part| part.cast(DType::F64)).collect()
}

/// The outputs of a routine on complex matrices, in their precision. Pairs of them are joined from the `first` on.
pub(super) fn by_routine(routine: Routine, inputs: &[Node], first: usize) -> Result<Vec<Node>> {
    let found = ComplexFactors { routine }.call::<Node>(wide_parts(inputs));
    found[0].meta()?;
    let found: Vec<Node> = found.into_iter().map(|part| part.cast(inputs[0].dtype().part())).collect();
    let pairs = found[first..].chunks_exact(2).map(|pair| pair[0].with_imag(pair[1]));
    Ok(found[..first].iter().copied().chain(pairs).collect())
}

/// What [`ComplexFactors`] computes.
#[derive(Attribute, Clone, Copy, Debug, PartialEq)]
pub(super) enum Routine {
    Determinant,
    Cofactors,
    /// Of the lower triangle.
    Eigenvalues,
    Eigenvectors,
    /// Of any square matrix.
    Spectrum,
    Eigensystem,
    ThinSvd,
    FullSvd,
}

/// The kernel of `MatrixDeterminant`, its derivatives, `Eigh` and `Svd` on complex matrices, and of `Eig`.
///
/// Each complex input or output is two `f64` tensors: the real part and the imaginary one.
#[primitive(inputs(parts..), outputs(ys..), no_grad(parts), batch(stack(parts)), methods())]
struct ComplexFactors {
    /// Which of them.
    routine: Routine,
}

#[forward]
impl ComplexFactors {
    fn infer(&self, parts: &[Abstract]) -> Result<Vec<Abstract>> {
        let count = if self.routine == Routine::Cofactors { (parts.len() & !1).max(2) } else { 2 };
        let fits = parts.len() == count && parts.iter().all(|part| *part == parts[0]);
        ensure!(fits, Value, "takes {count} parts that are alike, not {parts:?}");
        let x = &parts[0];
        Ok(match self.routine {
            Routine::Determinant => vec![x.with_shape(square_stack(x)?.0); 2],
            Routine::Cofactors => square_stack(x).map(|_| vec![x.clone(); 2])?,
            Routine::Eigenvalues => Eigh { compute_eigenvectors: false, lower: true }.infer(x)?,
            Routine::Eigenvectors => [Eigh::default().infer(x)?, vec![x.clone()]].concat(),
            Routine::Spectrum => vec![x.with_shape(x.shape().without(square_stack(x)?.0.len())); 2],
            Routine::Eigensystem => [Self { routine: Routine::Spectrum }.infer(parts)?, parts.to_vec()].concat(),
            Routine::ThinSvd | Routine::FullSvd => {
                let (s, u, v) = Svd { full_matrices: self.routine == Routine::FullSvd, compute_uv: true }.infer(x)?;
                vec![s, u.clone(), u, v.clone(), v]
            }
        })
    }

    fn kernel(&self, parts: Vec<In<f64>>, mut ys: Vec<Unfilled<f64>>) -> Result<()> {
        let mut outputs: Vec<&mut [f64]> = ys.iter_mut().map(|y| &mut y[..]).collect();
        for_each_matrix(&parts.iter().collect::<Vec<_>>(), &mut outputs, &|parts| {
            let x = || ComplexMatrix::of(&parts[0], &parts[1]);
            Ok(match self.routine {
                Routine::Determinant => {
                    let determinant = x().determinant();
                    vec![scalar(determinant.re), scalar(determinant.im)]
                }
                Routine::Cofactors => complex_cofactors(&parts)?.into(),
                Routine::Eigenvalues | Routine::Eigenvectors => {
                    let (w, v) = unitary::eigen(&x(), self.routine == Routine::Eigenvectors)?;
                    [w].into_iter().chain(v.iter().flat_map(ComplexMatrix::parts)).collect()
                }
                Routine::Spectrum | Routine::Eigensystem => {
                    let found = general::eigen(x(), self.routine == Routine::Eigensystem)?;
                    found.iter().flat_map(ComplexMatrix::parts).collect()
                }
                Routine::ThinSvd | Routine::FullSvd => {
                    let (s, vectors) = unitary::svd(x(), self.routine == Routine::FullSvd)?;
                    [s].into_iter().chain(vectors.iter().flat_map(ComplexMatrix::parts)).collect()
                }
            })
        })
    }
}

/// For each column of complex `vectors`, the slope along a change of its phase.
pub(super) fn turns(vectors: Node, dvectors: Node) -> Node {
    (vectors.conj() * dvectors).imag().sum_over(-2)
}

/// The gradient of `vectors`, given that each column's phase keeps its largest entry real. `turns` are the slopes along
/// those phases, which then depend on the matrix too.
pub(super) fn with_fixed_phases(vectors: Node, dvectors: Node, turns: Node) -> Node {
    if vectors.size() == 0 || turns.is_zero() {
        return dvectors;
    }
    let (real, rows) = (vectors.real(), vectors.shape()[vectors.rank() - 2]);
    let leaders = vectors.imag().equal(0.0).select(real, 0.0).argmax(-2).to_row();
    let is_leader = Node::constant(&Tensor::from_vec([rows, 1], (0..rows as i32).collect())).equal(leaders);
    let push = is_leader.select(turns.to_row() / is_leader.select(real, 1.0), 0.0);
    dvectors - push.out_zeros().with_imag(push)
}
