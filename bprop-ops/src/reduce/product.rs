//! Products, and their counterparts for bools.

use bprop::Error;
use bprop::kernel::parallel;
use ndarray::ArrayViewD;

use super::axes::{Axes, reduction_samples};
use super::cumulative::cum_prod_gradient;
use super::loops::{PIECE, fold_axes};
use crate::compute::scratch::{OrFail, filled};
use crate::compute::unbounded::{Unbounded, is_in_range};
use crate::prelude::*;
use crate::shape::transpose::undoing;

/// The product of floats or integers over some axes, in the dtype of `x`. The product of no elements is 1.
///
/// Its derivatives never divide, so they are exact to every order where `x` holds zeros.
#[primitive(
    inputs(x),
    batch(stack(x), axes(axis)),
    methods(prod(), prod_over(axis), prod_keeping(axis, keep_dims = true))
)]
pub struct ReduceProd {
    /// Distinct axes, which may be negative. An empty list means all.
    #[default(Vec::new())]
    pub axis: Vec<i64>,
    /// Whether each reduced axis stays, with extent 1.
    #[default(false)]
    pub keep_dims: bool,
}

#[forward]
impl ReduceProd {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        Ok(x.with_shape(Axes::new(x.shape(), &self.axis)?.result(self.keep_dims)))
    }

    fn kernel<T: Number>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        // NaN marks a step that was out of range, and with it the products to work out again.
        fold_axes(&x, &self.axis, &mut y, T::ONE, |a, b| {
            if is_in_range(a.times(b)) | (a == T::ZERO) | (b == T::ZERO) { a.times(b) } else { T::of(f64::NAN) }
        })?;
        if const { matches!(T::DTYPE, DType::F32 | DType::F64) } && y.iter().any(|product| product.is_nan()) {
            let axes = Axes::new(x.shape(), &self.axis)?;
            let x = ArrayViewD::from_shape(&x.shape()[..], &x[..]).map_err(Error::caused_by)?;
            let mut factors = x.permuted_axes(axes.moved_last()).into_iter();
            for product in y.iter_mut() {
                let exact =
                    factors.by_ref().take(axes.count()).fold(Unbounded::ONE, |all, &x| all * Unbounded::from(x));
                *product = if product.is_nan() { exact.rounded() } else { *product };
            }
        }
        Ok(())
    }

    #[complex]
    fn of_complex(&self, x: Node) -> Result<Node> {
        let axes = Axes::new(&x.shape(), &self.axis)?;
        let (result, mut count) = (axes.result(self.keep_dims), axes.count());
        if count == 0 {
            return Ok(Node::constant(&Tensor::ones(x.dtype(), result)));
        }
        // Multiplying half by half takes few steps, whose derivatives never divide.
        let mut rows = x.transpose(axes.moved_last()).reshape([result.size(), count]);
        while count > 1 {
            let (half, odd) = (count / 2, count % 2);
            let products = rows.narrow(1, 0, half) * rows.narrow(1, half, half);
            rows = if odd == 0 { products } else { Node::concat([products, rows.narrow(1, count - 1, 1)], 1) };
            count = half + odd;
        }
        Ok(rows.reshape(result))
    }

    fn samples() -> Vec<Sample> {
        let with_zeros = Tensor::from_vec([3, 3], vec![0.0, 1.5, -2.0, 0.0, 0.5, 0.0, 1.25, -0.75, 2.0]);
        let mut samples = reduction_samples(|axis, keep_dims| Self { axis, keep_dims });
        samples.push(Sample::new(Self { axis: vec![1], keep_dims: false }, with_zeros));
        samples
    }
}

#[bprop("ReduceProd", complex)]
fn reduce_prod(ib: &Builder, x: Node, axis: &[i64], dout: Node) -> Result<Grads> {
    if x.dtype().is_complex() {
        return ib.through_composition();
    }
    let axes = Axes::new(&x.shape(), axis)?;
    let order = axes.moved_last();
    let back = undoing(&order);
    let moved = x.transpose(order);
    let others: Node = OtherProducts.call(moved.reshape([axes.result(true).size(), axes.count()]));
    Ok(Grads { x: axes.kept(dout) * others.reshape(moved.shape()).transpose(back) })
}

/// For each element of a matrix of floats, the product of the others in its row: the slope of [`ReduceProd`].
#[primitive(inputs(x), batch(fold(x)), methods())]
struct OtherProducts;

#[forward]
impl OtherProducts {
    fn infer(x: &Abstract) -> Result<Abstract> {
        ensure!(x.rank() == 2, Value, "takes a matrix, not {x}");
        Ok(x.clone())
    }

    fn kernel<T: Real>(x: In<T>, mut y: Unfilled<T>) {
        if x.is_empty() {
            return;
        }
        let length = x.shape()[1];
        let piece = PIECE.next_multiple_of(length);
        parallel(x.chunks(piece).zip(y.chunks_mut(piece)), |(x, y)| {
            let (mut plain, mut before) = (filled(1.0, length).or_fail(), filled(Unbounded::ONE, length).or_fail());
            for (x, y) in x.chunks_exact(length).zip(y.chunks_exact_mut(length)) {
                if in_plain_range(x, &mut plain, y) {
                    continue;
                }
                let (mut product, mut after) = (Unbounded::ONE, Unbounded::ONE);
                for (before, &x) in before.iter_mut().zip(x) {
                    (*before, product) = (product, product * Unbounded::from(x));
                }
                for ((y, before), &x) in y.iter_mut().zip(&before).zip(x).rev() {
                    (*y, after) = ((*before * after).rounded(), after * Unbounded::from(x));
                }
            }
        });
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, Sample::floats([2, 4]))]
    }
}

/// Works the products out in `f64`, and says whether every step stayed far from the ends of its range.
fn in_plain_range<T: Real>(x: &[T], before: &mut [f64], y: &mut [T]) -> bool {
    let (mut product, mut after, mut is_sound) = (1.0, 1.0, true);
    let is_moderate = |product: f64| (product.abs() > 1e-150) & (product.abs() < 1e150);
    for (before, &x) in before.iter_mut().zip(x) {
        (*before, product) = (product, product * x.to_f64());
        is_sound &= is_moderate(product);
    }
    for ((y, before), &x) in y.iter_mut().zip(before).zip(x).rev() {
        (*y, after) = (T::of(*before * after), after * x.to_f64());
        is_sound &= is_moderate(after);
    }
    is_sound
}

#[bprop("OtherProducts")]
fn other_products(x: Node, dout: Node) -> Grads {
    let [forward, backward] = [false, true].map(|reverse| CumProd { axis: 1, exclusive: true, reverse });
    let (before, after): (Node, Node) = (forward.call(x), backward.call(x));
    Grads {
        x: cum_prod_gradient(&forward, x, before, dout * after) + cum_prod_gradient(&backward, x, after, dout * before),
    }
}

/// Whether every bool is true over some axes, as it is over no elements.
#[primitive(inputs(x), no_grad(x), batch(stack(x), axes(axis)), methods(all(), all_over(axis)))]
pub struct ReduceAll {
    /// Distinct axes, which may be negative. An empty list means all, and so does none.
    #[default(None)]
    pub axis: Option<Vec<i64>>,
    /// Whether each reduced axis stays, with extent 1.
    #[default(false)]
    pub keep_dims: bool,
}

#[forward]
impl ReduceAll {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        Ok(x.with_shape(Axes::new(x.shape(), self.axis.as_deref().unwrap_or_default())?.result(self.keep_dims)))
    }

    fn kernel(&self, x: In<bool>, mut y: Unfilled<bool>) -> Result<()> {
        fold_axes(&x, self.axis.as_deref().unwrap_or_default(), &mut y, true, |a, b| a & b)
    }
}

/// Whether some bool is true over some axes, which none is over no elements.
#[primitive(inputs(x), no_grad(x), batch(stack(x), axes(axis)), methods(any(), any_over(axis)))]
pub struct ReduceAny {
    /// Distinct axes, which may be negative. An empty list means all.
    #[default(Vec::new())]
    pub axis: Vec<i64>,
    /// Whether each reduced axis stays, with extent 1.
    #[default(false)]
    pub keep_dims: bool,
}

#[forward]
impl ReduceAny {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        Ok(x.with_shape(Axes::new(x.shape(), &self.axis)?.result(self.keep_dims)))
    }

    fn kernel(&self, x: In<bool>, mut y: Unfilled<bool>) -> Result<()> {
        fold_axes(&x, &self.axis, &mut y, false, |a, b| a | b)
    }
}
