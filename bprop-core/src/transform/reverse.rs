//! Reverse derivatives.

use super::pass::Pass;
use super::{Loss, Outcome};
use crate::operand::{Report, all_tensors, leaves, variables, with_leaves, with_variables};
use crate::{Result, Tensor, Tree, ensure};

/// The gradient of a function that returns one number. It has the structure of the parameters.
///
/// ```
/// # use bprop::{Tensor, grad};
/// let cube = |x: &Tensor| x * x * x;
/// assert_eq!(grad(cube)(&Tensor::scalar(2.0))?.item::<f64>()?, 12.0);
/// assert_eq!(grad(grad(grad(cube)))(&Tensor::scalar(2.0))?.item::<f64>()?, 6.0);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn grad<P: Tree, O: Outcome<Value = Tensor>>(f: impl Fn(&P) -> O) -> impl Fn(&P) -> Result<P> {
    move |parameters| Ok(differentiate(&f, parameters)?.1)
}

/// A function's result and its gradient. The function returns one number, or a pair of that and auxiliary results.
///
/// ```
/// # use bprop::prelude::*;
/// let (value, slope) = value_and_grad(|x: &Tensor| x * x)(&Tensor::scalar(3.0))?;
/// assert_eq!((value.item::<f64>()?, slope.item::<f64>()?), (9.0, 6.0));
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn value_and_grad<P: Tree, O: Outcome<Value: Loss>>(f: impl Fn(&P) -> O) -> impl Fn(&P) -> Result<(O::Value, P)> {
    move |parameters| differentiate(&f, parameters)
}

/// [`value_and_grad`] of a function that also takes data, which is not differentiated.
///
/// ```
/// # use bprop::prelude::*;
/// let step = value_and_grad_with(|guess: &Tensor, target: &f64| (guess - *target).square());
/// assert_eq!(step(&Tensor::scalar(3.0), &1.0)?.1.item::<f64>()?, 4.0);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn value_and_grad_with<P: Tree, D: ?Sized, O: Outcome<Value: Loss>>(
    f: impl Fn(&P, &D) -> O,
) -> impl Fn(&P, &D) -> Result<(O::Value, P)> {
    move |parameters, data| differentiate(|parameters| f(parameters, data), parameters)
}

/// [`value_and_grad_with`], except that a gradient that only lookups add to is a row-sparse tensor.
///
/// `AssignAddScaled` applies either kind to a parameter, in place. Inside
/// [`jit`](crate::jit) the gradients' layouts and shapes cannot be read while tracing.
///
/// ```
/// # use bprop::prelude::*;
/// let step = value_and_sparse_grad(|table: &Tensor, ids: &Tensor| table.embedding_lookup(ids, 0).sum());
/// let (_, gradient) = step(&Tensor::ones(DType::F32, [1000, 4]), &Tensor::from([7i64]))?;
/// assert_eq!(gradient.row_indices().to_vec::<i64>()?, [7]);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn value_and_sparse_grad<P: Tree, D: ?Sized, O: Outcome<Value: Loss>>(
    f: impl Fn(&P, &D) -> O,
) -> impl Fn(&P, &D) -> Result<(O::Value, P)> {
    move |parameters, data| differentiate_as(Report::RowSparse, |parameters| f(parameters, data), parameters)
}

fn differentiate<P: Tree, O: Outcome<Value: Loss>>(f: impl FnOnce(&P) -> O, parameters: &P) -> Result<(O::Value, P)> {
    differentiate_as(Report::Dense, f, parameters)
}

fn differentiate_as<P: Tree, O: Outcome<Value: Loss>>(
    report: Report,
    f: impl FnOnce(&P) -> O,
    parameters: &P,
) -> Result<(O::Value, P)> {
    let (value, mut pullback) = vjp(f, parameters)?;
    let gradients = pullback.pass.of_loss(value.loss(), report)?;
    Ok((value, pullback.in_structure(gradients)))
}

/// The product of the Hessian of `f` at `primals` with `vector`.
///
/// ```
/// # use bprop::prelude::*;
/// let product = hvp(|x| (x * x * x).sum(), &Tensor::from([1.0, 2.0]), &Tensor::from([0.0, 1.0]))?;
/// assert_eq!(product.to_vec::<f64>()?, [0.0, 12.0]);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn hvp<P: Tree, O: Outcome<Value = Tensor>>(f: impl FnOnce(&P) -> O, primals: &P, vector: &P) -> Result<P> {
    vjp(|primals| Ok(differentiate(f, primals)?.1), primals)?.1.apply_once(vector)
}

/// Runs `f`, and returns its result with the function from gradients of that result to gradients of `primals`.
///
/// ```
/// # use bprop::prelude::*;
/// let (_, pullback) = vjp(|x| x * x, &Tensor::from([1.0, 2.0]))?;
/// assert_eq!(pullback.apply(&Tensor::from([10.0, 1.0]))?.to_vec::<f64>()?, [20.0, 4.0]);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn vjp<P: Tree, R: Tree, O: Outcome<Value = R>>(
    f: impl FnOnce(&P) -> O,
    primals: &P,
) -> Result<(R, Pullback<P, R>)> {
    let mut returned = None;
    let flat = |variables| Ok(all_tensors(returned.insert(f(&with_variables(primals, variables)).into_result()?)));
    let (results, pass) = Pass::record(Box::new(flat), variables(primals))?;
    let outputs = returned.expect("a pass is recorded only if its function returned");
    Ok((with_leaves(&outputs, results), Pullback { primals: primals.map_tensors(Tensor::clone), outputs, pass }))
}

/// The backward pass of one run of a function, which [`vjp`] returns.
pub struct Pullback<P, R> {
    /// The structures of both sides.
    primals: P,
    outputs: R,
    pass: Pass,
}

impl<P: Tree, R: Tree> Pullback<P, R> {
    /// The gradients of the primals, given one for each output. Those of frozen and integer outputs are ignored.
    pub fn apply(&self, douts: &R) -> Result<P> {
        self.pull(douts, true)
    }

    /// [`apply`](Self::apply) for the last time, which frees each saved value as soon as it has been used.
    pub fn apply_once(self, douts: &R) -> Result<P> {
        self.pull(douts, false)
    }

    /// Leaves a row-sparse gradient so, as [`value_and_sparse_grad`] does.
    pub fn row_sparse(self) -> Self {
        self.reporting(Report::RowSparse)
    }

    pub(crate) fn reporting(mut self, report: Report) -> Self {
        self.pass.report = report;
        self
    }

    fn pull(&self, douts: &R, retain: bool) -> Result<P> {
        ensure!(douts.same_structure(&self.outputs), Value, "the douts and the outputs differ in structure");
        Ok(self.in_structure(self.pass.of_douts(leaves(douts), retain)?))
    }

    fn in_structure(&self, gradients: Vec<Tensor>) -> P {
        let mut gradients = gradients.into_iter();
        self.primals.rebuild(false, &mut |primal, frozen| {
            (!frozen).then(|| gradients.next()).flatten().unwrap_or_else(|| primal.zero_derivative())
        })
    }
}
