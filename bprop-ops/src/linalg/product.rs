//! Matrix products.

use bprop::Input;
use ndarray::{ArrayView, ArrayView2, ArrayViewD, ArrayViewMut2, Dimension};

use super::stored_products::{ComplexProduct, HalfProduct};
use crate::batching::{Larger, moved};
use crate::compute::product::{Mode, batched_product, product};
use crate::prelude::*;

/// The product of two matrices of floats, each of rank 2. In Rust, `x.matmul(w)` also takes vectors and stacks.
#[primitive(
    inputs(x, w),
    linear(x),
    linear(w),
    separable(x),
    batch(with = |p, inputs| products(inputs, p.transpose_a, p.transpose_b)),
    methods()
)]
pub struct MatMul {
    /// Whether `x` is transposed first, which copies nothing.
    #[default(false)]
    pub transpose_a: bool,
    /// Whether `w` is transposed first, which copies nothing.
    #[default(false)]
    pub transpose_b: bool,
}

/// Makes [`MatMul`] a method of tensors and nodes.
pub trait MatMulExt: Operand {
    /// The matrix product, as in NumPy: leading axes broadcast, and a vector is a row on the left and a column on the
    /// right. For two matrices it is [`MatMul`], and otherwise [`BatchMatMul`].
    #[inline]
    #[track_caller]
    fn matmul(&self, w: impl Input<Self>) -> Self {
        let product: Self = MatMul::default().call((self, &w));
        if product.meta().is_ok() { product } else { of_any_ranks(self, &w).unwrap_or(product) }
    }
}

impl<Operand: bprop::Operand> MatMulExt for Operand {}

/// The product of operands that are not two matrices, if their ranks are known.
#[inline(never)]
#[track_caller]
fn of_any_ranks<V: Operand>(x: &V, w: &dyn Input<V>) -> Option<V> {
    let w: V = x.meta().ok().map(|_| Identity.call(w))?;
    Some(match (x.rank(), w.meta().ok()?.rank()) {
        (0, _) | (_, 0) | (2, 2) => return None,
        (1, 1) => x.expand_dims(0).batch_matmul(w.expand_dims(1)).reshape(Shape::default()),
        (1, _) => x.expand_dims(0).batch_matmul(w).squeeze(-2),
        (_, 1) => x.batch_matmul(w.expand_dims(1)).squeeze(-1),
        _ => x.batch_matmul(w),
    })
}

#[forward]
impl MatMul {
    fn infer(&self, x: &Abstract, w: &Abstract) -> Result<Abstract> {
        infer_product(x, self.transpose_a, w, self.transpose_b)
    }

    fn kernel<T: Real>(&self, x: ArrayView2<T>, w: ArrayView2<T>, mut y: Unfilled<T>) -> Result<()> {
        product(y.view_mut()?, oriented(x, self.transpose_a), oriented(w, self.transpose_b), Mode::Overwrite);
        Ok(())
    }

    fn contracted_axes(&self) -> [i64; 2] {
        [i64::from(!self.transpose_a), i64::from(self.transpose_b)]
    }

    #[half]
    fn of_halves(&self, x: Node, w: Node) -> Result<Node> {
        Ok(HalfProduct { transpose_a: self.transpose_a, transpose_b: self.transpose_b }.call(two_matrices(x, w)?))
    }

    #[complex]
    fn of_complex(&self, x: Node, w: Node) -> Result<Node> {
        Ok(ComplexProduct { transpose_a: self.transpose_a, transpose_b: self.transpose_b }.call(two_matrices(x, w)?))
    }

    fn samples() -> Vec<Sample> {
        product_samples(|transpose_a, transpose_b| Self { transpose_a, transpose_b }, &[], &[])
    }
}

fn two_matrices(x: Node, w: Node) -> Result<(Node, Node)> {
    ensure!(x.rank() == 2 && w.rank() == 2, Value, "takes two matrices, not {} and {}", x.meta()?, w.meta()?);
    Ok((x, w))
}

#[bprop("MatMul", holomorphic)]
fn mat_mul(ib: &Builder, x: Node, w: Node, transpose_a: bool, transpose_b: bool, dout: Node) -> Grads {
    let product = |a, transpose_a, b, transpose_b| ib.emit(MatMul { transpose_a, transpose_b }, (a, b));
    Grads {
        x: if transpose_a { product(w, transpose_b, dout, true) } else { product(dout, false, w, !transpose_b) },
        w: if transpose_b { product(dout, true, x, transpose_a) } else { product(x, !transpose_a, dout, false) },
    }
}

/// The matrix product over the last two axes of floats of rank 2 or more. The leading axes broadcast.
#[primitive(
    inputs(x, w),
    linear(x),
    linear(w),
    separable(x),
    batch(with = |p, inputs| products(inputs, p.transpose_a, p.transpose_b)),
    methods(batch_matmul())
)]
pub struct BatchMatMul {
    /// Whether each matrix of `x` is transposed first, which copies nothing.
    #[default(false)]
    pub transpose_a: bool,
    /// Whether each matrix of `w` is transposed first, which copies nothing.
    #[default(false)]
    pub transpose_b: bool,
}

#[forward]
impl BatchMatMul {
    fn infer(&self, x: &Abstract, w: &Abstract) -> Result<Abstract> {
        infer_product(x, self.transpose_a, w, self.transpose_b)
    }

    fn kernel<T: Real>(&self, x: ArrayViewD<T>, w: ArrayViewD<T>, mut y: Unfilled<T>) -> Result<()> {
        batched_product(y.view_mut()?, oriented(x, self.transpose_a), oriented(w, self.transpose_b), Mode::Overwrite);
        Ok(())
    }

    #[half]
    fn of_halves(&self, x: Node, w: Node) -> Node {
        HalfProduct { transpose_a: self.transpose_a, transpose_b: self.transpose_b }.call((x, w))
    }

    #[complex]
    fn of_complex(&self, x: Node, w: Node) -> Node {
        ComplexProduct { transpose_a: self.transpose_a, transpose_b: self.transpose_b }.call((x, w))
    }

    fn samples() -> Vec<Sample> {
        let primitive = |transpose_a, transpose_b| Self { transpose_a, transpose_b };
        let stacks: [[&[usize]; 2]; 2] = [[&[2, 1], &[2]], [&[2], &[]]];
        stacks.into_iter().flat_map(|[of_x, of_w]| product_samples(primitive, of_x, of_w)).collect()
    }
}

#[bprop("BatchMatMul", holomorphic)]
fn batch_mat_mul(x: Node, w: Node, transpose_a: bool, transpose_b: bool, dout: Node) -> Grads {
    let times = |a, transpose_a, b, transpose_b| BatchMatMul { transpose_a, transpose_b }.call((a, b));
    let dx: Node = if transpose_a { times(w, transpose_b, dout, true) } else { times(dout, false, w, !transpose_b) };
    // Where the stack shares one `w`, a single tall product also sums over the stack.
    let (left, dy) = if w.rank() == 2 && !transpose_a { (as_rows(x), as_rows(dout)) } else { (x, dout) };
    let dw = if transpose_b { times(dy, true, left, transpose_a) } else { times(left, !transpose_a, dy, false) };
    Grads { x: dx.sum_to(x.shape()), w: dw.sum_to(w.shape()) }
}

/// The affine layer `x · wᵀ + b`, for `x` of shape `[..., in]` and `w` of shape `[out, in]`.
///
/// The optional `b` has shape `[out]` or rank 0. Two vectors give their dot product, plus a `b` of rank 0.
#[primitive(inputs(x, w, b?), linear(x, b), linear(w, b), separable(x), batch(stack(x), with = dense_of_each))]
pub struct Dense;

#[forward]
impl Dense {
    fn infer(x: &Abstract, w: &Abstract, b: Option<&Abstract>) -> Result<Abstract> {
        let ranks_fit = (x.rank() >= 1 && w.rank() == 2) || (x.rank() == 1 && w.rank() == 1);
        ensure!(ranks_fit, Value, "needs `x` [..., in] and `w` [out, in], or two vectors, not {x} and {w}");
        ensure!(x.shape().last() == w.shape().last(), Value, "the last axes of {x} and {w} differ");
        let units = &w.shape()[..w.rank() - 1];
        if let Some(b) = b {
            ensure!(b.rank() == 0 || b.shape() == &units, Value, "`b` must have shape {units:?} or rank 0, not {b}");
        }
        Ok(x.with_shape([&x.shape()[..x.rank() - 1], units].concat()))
    }

    fn kernel<T: Real>(x: In<T>, w: In<T>, b: Option<In<T>>, mut y: Unfilled<T>) -> Result<()> {
        let ([rows, depth], [units, _]) = (row_shape(x.shape()), row_shape(w.shape()));
        let x = ArrayView2::from_shape((rows, depth), &x).map_err(bprop::Error::caused_by)?;
        let w = ArrayView2::from_shape((units, depth), &w).map_err(bprop::Error::caused_by)?;
        let y = ArrayViewMut2::from_shape((rows, units), &mut y).map_err(bprop::Error::caused_by)?;
        product(y, x, w.t(), b.as_deref().map_or(Mode::Overwrite, Mode::AddToRow));
        Ok(())
    }

    #[half]
    fn of_halves(x: Node, w: Node, b: Option<Node>) -> Result<Node> {
        let y = Self::infer(&x.meta()?, &w.meta()?, b.map(|b| b.meta()).transpose()?.as_ref())?;
        Ok(reshaped(HalfProduct { transpose_a: false, transpose_b: true }.call((as_rows(x), as_rows(w), b)), y.shape()))
    }

    #[complex]
    fn of_complex(x: Node, w: Node, b: Option<Node>) -> Result<Node> {
        let y = Self::infer(&x.meta()?, &w.meta()?, b.map(|b| b.meta()).transpose()?.as_ref())?;
        let product = ComplexProduct { transpose_a: false, transpose_b: true }.call((as_rows(x), as_rows(w)));
        Ok(b.into_iter().fold(reshaped(product, y.shape()), |y, b| y + b))
    }

    fn samples() -> Vec<Sample> {
        let sample = |x: &[usize], w: &[usize], b: Option<&[usize]>| {
            Sample::new(Self, (Sample::floats(x), Sample::floats(w), b.map(Sample::floats)))
        };
        vec![
            sample(&[4, 3], &[2, 3], Some(&[2])),
            sample(&[2, 2, 3], &[2, 3], Some(&[])),
            sample(&[3], &[2, 3], None),
            sample(&[3], &[3], Some(&[])),
        ]
    }
}

#[bprop("Dense", holomorphic)]
fn dense(x: Node, w: Node, b: Option<Node>, dout: Node) -> Grads {
    let dy = as_rows(dout);
    let dw = MatMul { transpose_a: true, transpose_b: false }.call((dy, as_rows(x)));
    Grads {
        x: reshaped(dy.matmul(as_rows(w)), &x.shape()),
        w: reshaped(dw, &w.shape()),
        b: b.map(|b| dout.sum_to(b.shape())),
    }
}

/// The product for each example. A matrix that they share is multiplied once, so that its gradient is one product too.
fn products(inputs: &[Batched], transpose_a: bool, transpose_b: bool) -> Larger {
    let [x, w] = inputs else { return None };
    let rank = x.shape().len().max(w.shape().len());
    Some(vec![larger_product(
        [x, w].map(|side| (side.aligned(rank), side.shared().is_some())),
        transpose_a,
        transpose_b,
    )])
}

/// Each side comes with whether it is shared.
fn larger_product(
    [(x, is_x_shared), (w, is_w_shared)]: [(Tensor, bool); 2],
    transpose_a: bool,
    transpose_b: bool,
) -> Tensor {
    let sides = |x: &Tensor, transposed: bool| {
        let (rows, columns) = (x.shape()[x.rank() - 2], x.shape()[x.rank() - 1]);
        if transposed { (columns, rows) } else { (rows, columns) }
    };
    let turned = |x: &Tensor, transposed: bool| match sides(x, transposed) {
        _ if !transposed => x.clone(),
        (rows, columns) if rows.min(columns) == 1 => x.reshape([&x.shape()[..x.rank() - 2], &[rows, columns]].concat()),
        _ => moved(x, x.rank() - 1, x.rank() - 2),
    };
    let tall = |x: Tensor, w: &Tensor, transpose_b: bool| {
        let y: Tensor = MatMul { transpose_a: false, transpose_b }.call((x.reshape(row_shape(&x.shape())), w));
        y.reshape(x.shape().with(x.rank() - 1, sides(w, transpose_b).1))
    };
    let ((m, k), (_, n)) = (sides(&x, transpose_a), sides(&w, transpose_b));
    if k == 1 {
        // An outer product then fuses with what reads it, and need never be stored.
        turned(&x, transpose_a) * turned(&w, transpose_b)
    } else if is_w_shared && w.rank() == 2 {
        tall(turned(&x, transpose_a), &w, transpose_b)
    } else if is_x_shared && x.rank() == 2 && n <= m {
        turned(&tall(turned(&w, !transpose_b), &x, !transpose_a), true)
    } else {
        BatchMatMul { transpose_a, transpose_b }.call((x, w))
    }
}

fn dense_of_each(_: &Dense, inputs: &[Batched]) -> Larger {
    let (x, w, b) = (&inputs[0], &inputs[1], inputs.get(2));
    if w.shape().len() == 2 && inputs[1..].iter().all(|parameter| parameter.shared().is_some()) {
        return None;
    }
    let matrices = |side: &Batched| {
        let [rows, depth] = row_shape(&side.shape());
        let matrix = side.shared().map(|shared| (shared.reshape([rows, depth]), true));
        matrix.unwrap_or_else(|| (side.stacked().reshape([side.count(), rows, depth]), false))
    };
    let y = larger_product([x, w].map(matrices), false, true);
    Some(vec![b.into_iter().fold(y, |y, b| y + b.aligned(2))])
}

pub(super) fn infer_product(x: &Abstract, transpose_a: bool, w: &Abstract, transpose_b: bool) -> Result<Abstract> {
    let ((of_x, sides_x), (of_w, sides_w)) = (x.shape().split_last_chunk())
        .zip(w.shape().split_last_chunk())
        .ok_or_else(|| error!(Value, "needs tensors of rank 2 or more, not {x} and {w}"))?;
    let orient = |&[rows, columns]: &[usize; 2], transposed| if transposed { (columns, rows) } else { (rows, columns) };
    let ((m, k), (depth, n)) = (orient(sides_x, transpose_a), orient(sides_w, transpose_b));
    ensure!(k == depth, Value, "cannot multiply {x} by {w}: the inner extents {k} and {depth} differ");
    Ok(x.with_shape(Shape::from(of_x).broadcast(of_w)?.iter().copied().chain([m, n]).collect::<Shape>()))
}

fn oriented<T, D: Dimension>(mut matrices: ArrayView<'_, T, D>, transposed: bool) -> ArrayView<'_, T, D> {
    if transposed {
        matrices.swap_axes(matrices.ndim() - 2, matrices.ndim() - 1);
    }
    matrices
}

/// The shape of the matrix whose rows run along the last axis.
fn row_shape(shape: &[usize]) -> [usize; 2] {
    shape.split_last().map_or([1, 1], |(&last, leading)| [leading.iter().product(), last])
}

fn as_rows(x: Node) -> Node {
    reshaped(x, &row_shape(&x.shape()))
}

fn reshaped(x: Node, shape: &[usize]) -> Node {
    if x.shape() == shape { x } else { x.reshape(shape) }
}

/// A call for each choice of transposes, with the given leading axes.
fn product_samples<P: Primitive>(primitive: fn(bool, bool) -> P, of_x: &[usize], of_w: &[usize]) -> Vec<Sample> {
    let stack = |leading: &[usize], rows, columns, transposed| {
        Sample::floats([leading, &if transposed { [columns, rows] } else { [rows, columns] }].concat())
    };
    let sample = |(a, b)| Sample::new(primitive(a, b), (stack(of_x, 2, 3, a), stack(of_w, 3, 2, b)));
    [(false, false), (false, true), (true, false), (true, true)].sampled(sample)
}
