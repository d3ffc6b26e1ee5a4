//! Reverse derivatives.

use std::borrow::Cow;

use super::outcome::{TracedFunction, all_tensors, outcome_of, require_floats, unpacked};
use super::{Loss, Outcome};
use crate::engine::eager::{Level, Recording, Sweep};
use crate::engine::graph::{check_gradient, k_transform};
use crate::ir::Kind;
use crate::operand::trace::{self, Known};
use crate::operand::{Report, leaves, variables, with_leaves};
use crate::ops::OnesLikeExt;
use crate::rule::anomaly::guard_sum;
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
    let (value, pullback) = vjp(f, parameters)?;
    let seed = match value.loss().known_meta() {
        Some(meta) => {
            ensure!(meta.dtype.has_gradient(), Type, "a gradient needs a float result, not {meta}");
            ensure!(
                meta.size() == 1,
                Value,
                "a gradient needs a result of one element, not {meta}; sum it, or use `vjp`"
            );
            Tensor::ones(meta.dtype, &meta.shape)
        }
        None => value.loss().ones_like(),
    };
    Ok((value, pullback.reporting(report).pull(vec![Some(seed)], false)?))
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
    require_floats(primals)?;
    let report = Report::Dense;
    if trace::is_active() {
        let function = TracedFunction::to_differentiate(f, primals)?;
        let k = k_transform(&function.code, vec![false; function.captured.len()], false)?;
        let k = trace::push(Kind::Closure(k), &function.captured, Known::Anything)?;
        let pair = trace::call(&k, &variables(primals))?;
        let [out, tape] = [0, 1].map(|index| trace::item(&pair, index, Known::Anything));
        let result = unpacked(&out?, &function.result)?;
        let outputs = with_leaves(&result, all_tensors(&result));
        return Ok((
            result,
            Pullback { primals: primals.map_tensors(Tensor::clone), outputs, record: Record::Traced(tape?), report },
        ));
    }
    let recording = Recording::start();
    let primals = primals.map_tensors(|primal| recording.leaf(primal));
    let outputs = outcome_of(|| f(&primals))?;
    let record = Record::Eager(recording.clone());
    drop(recording);
    Ok((outputs.rebuild(false, &mut |output, _| output.for_user()), Pullback { primals, outputs, record, report }))
}

enum Record {
    Eager(Level),
    /// The tape that the k-transform returned.
    Traced(Tensor),
}

/// The backward pass of one run of a function, which [`vjp`] returns.
pub struct Pullback<P, R> {
    primals: P,
    outputs: R,
    record: Record,
    report: Report,
}

impl<P: Tree, R: Tree> Pullback<P, R> {
    /// The gradients of the primals, given one for each output. Those of frozen and integer outputs are ignored.
    pub fn apply(&self, douts: &R) -> Result<P> {
        self.pull(self.seeds(douts)?, true)
    }

    /// [`apply`](Self::apply) for the last time, which frees each saved value as soon as it has been used.
    pub fn apply_once(self, douts: &R) -> Result<P> {
        self.pull(self.seeds(douts)?, false)
    }

    /// Leaves a row-sparse gradient so, as [`value_and_sparse_grad`] does.
    pub fn row_sparse(self) -> Self {
        self.reporting(Report::RowSparse)
    }

    pub(crate) fn reporting(self, report: Report) -> Self {
        Self { report, ..self }
    }

    fn seeds(&self, douts: &R) -> Result<Vec<Option<Tensor>>> {
        ensure!(douts.same_structure(&self.outputs), Value, "the douts and the outputs differ in structure");
        let seed = |((dout, frozen), (output, _)): ((Cow<'_, Tensor>, bool), (Cow<'_, Tensor>, bool))| {
            (!frozen && output.known_meta().is_none_or(|meta| meta.dtype.has_gradient())).then(|| dout.into_owned())
        };
        Ok(leaves(douts).into_iter().zip(leaves(&self.outputs)).map(seed).collect())
    }

    /// `seeds` are those of the first outputs.
    fn pull(&self, seeds: Vec<Option<Tensor>>, retain: bool) -> Result<P> {
        let outputs = leaves(&self.outputs);
        let seeds = outputs.iter().map(|(output, _)| &**output).zip(seeds);
        let gradients = match &self.record {
            Record::Eager(level) => {
                let seeds: Vec<_> = seeds.filter_map(|(output, seed)| Some((output, seed?))).collect();
                Sweep { level, retain, prune: false, report: self.report }.gradients(&seeds, &self.primals.tensors())?
            }
            Record::Traced(tape) => {
                let dout = |seed: Tensor, output| match self.report {
                    Report::AsInRules => typed_like(&seed, output),
                    _ => typed_like(&seed.entering(output)?, output),
                };
                let douts = seeds.map(|(output, seed)| seed.map_or_else(trace::zero, |seed| dout(seed, output)));
                let gradients = trace::call(tape, [&trace::tuple(&douts.collect::<Result<Vec<_>>>()?)?])?;
                let gradient = |(index, primal)| {
                    let gradient = trace::part(&gradients, index + 1)?;
                    Ok(match self.report {
                        Report::Dense => guard_sum(trace::like(&gradient, primal)?)?.leaving(primal),
                        Report::RowSparse => guard_sum(trace::like_or_rows(&gradient, primal)?)?.leaving(primal),
                        Report::AsInRules => trace::like(&gradient, primal)?,
                    })
                };
                variables(&self.primals).iter().enumerate().map(gradient).collect::<Result<_>>()?
            }
        };
        let mut gradients = gradients.into_iter();
        Ok(self.primals.rebuild(false, &mut |primal, frozen| {
            (!frozen).then(|| gradients.next()).flatten().unwrap_or_else(|| primal.zero_derivative())
        }))
    }
}

/// A traced seed or tangent, checked against its value now if both are known, and otherwise later.
pub(super) fn typed_like(seed: &Tensor, value: &Tensor) -> Result<Tensor> {
    match (seed.known_meta(), value.known_meta()) {
        (Some(given), Some(expected)) => {
            check_gradient(&given.without_rows(), &expected.gradient()).map(|()| seed.clone())
        }
        _ => trace::like(seed, value),
    }
}
