//! The kernels of the matrix products on 16-bit floats and on complex numbers.

use bprop::kernel::Half;
use bprop::num_complex::Complex;

use super::product::infer_product;
use crate::compute::product::Products;
use crate::compute::scratch::collected;
use crate::prelude::*;

/// `BatchMatMul` on `f16` or `bf16`, plus a `b` of rank 0 or for each column, with no wide copy of a factor.
///
/// It computes `MatMul`, `BatchMatMul` and `Dense` in those dtypes.
#[primitive(inputs(x, w, b?), no_grad(x, w, b), methods())]
pub(super) struct HalfProduct {
    /// Whether each matrix of `x` is transposed first.
    #[default(false)]
    pub(super) transpose_a: bool,
    /// Whether each matrix of `w` is transposed first.
    #[default(false)]
    pub(super) transpose_b: bool,
}

#[forward]
impl HalfProduct {
    fn infer(&self, x: &Abstract, w: &Abstract, b: Option<&Abstract>) -> Result<Abstract> {
        let y = infer_product(x, self.transpose_a, w, self.transpose_b)?;
        let fits = |b: &Abstract| b.rank() == 0 || *b.shape() == &y.shape()[y.rank() - 1..];
        ensure!(b.is_none_or(fits), Value, "`b` must have rank 0, or an element for each column of {y}");
        Ok(y)
    }

    fn kernel<T: Half>(&self, x: In<T>, w: In<T>, b: Option<In<T>>, mut y: Unfilled<T>) -> Result<()> {
        if !y.is_empty() {
            let products = products([x.shape(), w.shape()], [self.transpose_a, self.transpose_b], y.shape())?;
            products.run(&mut y, [&x, &w], b.as_deref());
        }
        Ok(())
    }
}

/// `BatchMatMul` on complex numbers, as one real product.
///
/// It computes `MatMul`, `BatchMatMul` and `Dense` in those dtypes.
#[primitive(inputs(x, w), no_grad(x, w), methods())]
pub(super) struct ComplexProduct {
    /// Whether each matrix of `x` is transposed first.
    #[default(false)]
    pub(super) transpose_a: bool,
    /// Whether each matrix of `w` is transposed first.
    #[default(false)]
    pub(super) transpose_b: bool,
}

#[forward]
impl ComplexProduct {
    fn infer(&self, x: &Abstract, w: &Abstract) -> Result<Abstract> {
        infer_product(x, self.transpose_a, w, self.transpose_b)
    }

    fn kernel<T: Real>(&self, x: In<Complex<T>>, w: In<Complex<T>>, mut y: Unfilled<Complex<T>>) -> Result<()> {
        if !y.is_empty() {
            let products = products([x.shape(), w.shape()], [self.transpose_a, self.transpose_b], y.shape())?;
            products.run_complex(&mut y, [&x, &w]);
        }
        Ok(())
    }
}

fn products([x, w]: [&[usize]; 2], transposed: [bool; 2], y: &[usize]) -> Result<Products> {
    let (leading, m, n) = (&y[..y.len() - 2], y[y.len() - 2], y[y.len() - 1]);
    let (k, count) = (x[x.len() - 1 - usize::from(transposed[0])], leading.iter().product());
    // Where the stack shares one `w`, a taller product rewrites it less often.
    if w.len() == 2 && !transposed[0] {
        return Ok(Products { sides: [count * m, k, n], transposed, pairs: vec![[0, 0]] });
    }
    let source = |shape: &[usize], mut at: usize| {
        let (mut number, mut stride) = (0, 1);
        for (&own, &extent) in shape[..shape.len() - 2].iter().rev().zip(leading.iter().rev()) {
            (number, stride, at) = (number + at % extent % own * stride, stride * own, at / extent);
        }
        number
    };
    Ok(Products {
        sides: [m, k, n],
        transposed,
        pairs: collected((0..count).map(|at| [source(x, at), source(w, at)]))?,
    })
}
