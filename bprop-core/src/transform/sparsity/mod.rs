//! Sparse Jacobians: the pattern follows from the graph, and one batched pass serves all the columns of a colour.

mod colouring;
mod pattern;
mod probe;
mod sets;

use self::colouring::{Colouring, Rows};
use super::jacobian::{Function, Matrix, Unit, converted, counting};
use super::outcome::{TracedFunction, outcome_of, parameters_like, require_floats};
use super::vmap::in_chunks;
use super::{Outcome, grad, jit, jvp, vjp};
use crate::engine::batch::{picked, reshaped};
use crate::engine::graph::refuse_effects;
use crate::ir::{Body, Flags};
use crate::operand::context::without_overrides;
use crate::operand::{variables, with_variables};
use crate::ops::{Concat, SplitV, WithPatternOf};
use crate::util::CollectCold;
use crate::value::Array;
use crate::{Abstract, DType, Primitive, Result, Shape, SparseFormat, Tensor, Tree, ensure};

/// The Jacobian of `f` as a CSR matrix, with a row for each element of the results and a column for each of the argument.
///
/// The tensors of a tree follow each other, without the frozen ones. `f` is compiled as by [`jit`], and its
/// [`Sparsity`] is found then. A call costs one batched derivative for each colour.
///
/// ```
/// # use bprop::v2::prelude::*;
/// let slopes = sparse_jacobian(|x: &Tensor| x * x.roll([1], Some(vec![0])))(&Tensor::from([1.0, 2.0, 3.0]))?;
/// assert_eq!(slopes.to_dense().to_vec::<f64>()?, [3.0, 0.0, 1.0, 2.0, 1.0, 0.0, 0.0, 3.0, 2.0]);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn sparse_jacobian<P: Tree, O: Outcome>(f: impl Fn(&P) -> O + Sync) -> impl Fn(&P) -> Result<Tensor> {
    jit(move |primals: &P| sparse_matrix(&flat(&f, primals), &variables(primals)))
}

/// The [`sparse_jacobian`] of the gradient of a function that returns one number.
pub fn sparse_hessian<P: Tree, O: Outcome<Value = Tensor>>(
    f: impl Fn(&P) -> O + Sync,
) -> impl Fn(&P) -> Result<Tensor> {
    sparse_jacobian(grad(f))
}

/// What a [`sparse_jacobian`] stores and costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sparsity {
    entries: usize,
    colours: usize,
}

impl Sparsity {
    /// That of `f` for arguments with the dtypes and shapes of `primals`.
    pub fn of<P: Tree, O: Outcome>(f: impl Fn(&P) -> O, primals: &P) -> Result<Self> {
        let mut found = Self { entries: 0, colours: 0 };
        TracedFunction::apart("sparsity", Flags::default(), || {
            let primals = parameters_like(primals);
            let Plan { rows, colouring, .. } = Plan::new(&flat(&f, &primals), &variables(&primals))?;
            found = Self { entries: rows.items.len(), colours: colouring.forward.count + colouring.reverse.count };
            Ok(())
        })
        .map(|_| found)
    }

    /// The entries that may be other than zero.
    pub fn entries(&self) -> usize {
        self.entries
    }

    /// The forward derivatives and backward passes that find them all.
    pub fn colours(&self) -> usize {
        self.colours
    }
}

fn flat<P: Tree, O: Outcome>(f: &impl Fn(&P) -> O, primals: &P) -> impl Fn(&Vec<Tensor>) -> Result<Vec<Tensor>> {
    |moved| Ok(variables(&outcome_of(|| f(&with_variables(primals, moved.clone())))?))
}

/// [`sparse_jacobian`] over plain lists, not compiled.
pub fn sparse_matrix(f: Function<'_>, primals: &Vec<Tensor>) -> Result<Tensor> {
    Plan::new(f, primals)?.matrix()
}

struct Plan {
    function: TracedFunction<Vec<Tensor>>,
    primals: Vec<Tensor>,
    inputs: Vec<Abstract>,
    outputs: Vec<Abstract>,
    rows: Rows,
    colouring: Colouring,
}

impl Plan {
    fn new(f: Function<'_>, primals: &Vec<Tensor>) -> Result<Self> {
        require_floats(primals)?;
        let function = TracedFunction::with_flags(Flags { keeps_calls: true, ..Flags::default() }, f, primals)?;
        if let Body::Graph(graph) = function.code.body() {
            refuse_effects(graph, "a sparse Jacobian")?;
        }
        let Matrix { inputs, outputs, .. } = Matrix::new(primals, &function.result)?;
        let call = |primals: &Vec<Tensor>| function.call(primals);
        let (rows, has_tangents) = match pattern::of_linear(&|at, along| Ok(jvp(call, at, along)?.1), &inputs, &inputs)
        {
            Ok(rows) => (rows, true),
            // A pair of kernels may have no forward derivative.
            Err(_) => (
                pattern::of_linear(&|at, douts| vjp(call, at)?.1.apply_once(douts), &inputs, &outputs)?.transposed(),
                false,
            ),
        };
        let colouring = Colouring::of(&rows, has_tangents);
        Ok(Self { function, primals: primals.clone(), inputs, outputs, rows, colouring })
    }

    fn matrix(&self) -> Result<Tensor> {
        let (Self { primals, inputs, outputs, rows, colouring, .. }, mut parts) = (self, Vec::new());
        let dtype = inputs.first().map_or(DType::F64, Abstract::dtype);
        ensure!(
            inputs.iter().all(|meta| meta.dtype == dtype),
            Type,
            "a sparse Jacobian needs one dtype, not {inputs:?}"
        );
        let call = |primals: &Vec<Tensor>| self.function.call(primals);
        let push: Function<'_> = &|along| Ok(jvp(call, primals, along)?.1);
        let pull: Function<'_> = &|douts| vjp(call, primals)?.1.apply_once(douts);
        for (colours, seeded, derivative) in [(&colouring.forward, inputs, push), (&colouring.reverse, outputs, pull)] {
            if colours.count > 0 {
                let places = cut(&Tensor::from(colours.of.clone()), seeded);
                let compressed = |colour: &Tensor| {
                    let seed = |(places, meta): (&Tensor, &Abstract)| Unit { dtype: meta.dtype }.call((places, colour));
                    let results = derivative(&places.iter().zip(seeded).map(seed).collect_cold())?;
                    Ok(vec![in_one(results.into_iter().map(|result| converted(result, dtype)).collect_cold())])
                };
                parts.append(&mut in_chunks(&compressed, &counting(colours.count))?);
            }
        }
        let (shape, entries) = ([rows.len(), rows.width], rows.items.len());
        let zeros = Array::zeros(Abstract::new(dtype, [entries]));
        let length = colouring.forward.count * shape[0] + colouring.reverse.count * shape[1];
        let values = if parts.is_empty() {
            zeros.clone().into()
        } else {
            picked(&in_one(parts), length, colouring.places(rows))
        };
        let columns =
            Array::from_vec([entries].into(), rows.items.iter().map(|&column| i64::from(column)).collect_cold())?;
        let starts =
            Array::from_vec([shape[0] + 1].into(), rows.starts.iter().map(|&start| start as i64).collect_cold())?;
        let pattern = Tensor::from(Array::from_parts(SparseFormat::Csr, &shape, &[&zeros, &columns, &starts])?);
        without_overrides(|| WithPatternOf.call::<Tensor>((values, pattern))).checked()
    }
}

/// The elements of all the tensors, as one vector.
fn in_one(all: Vec<Tensor>) -> Tensor {
    let vector = |x: &Tensor| reshaped(x, &Shape::from([x.known_meta().map_or(0, Abstract::size)]));
    match &all[..] {
        [only] => vector(only),
        _ => without_overrides(|| Concat { axis: 0 }.call(all.iter().map(vector).collect_cold::<Vec<_>>())),
    }
}

/// The opposite of [`in_one`].
fn cut(vector: &Tensor, metas: &[Abstract]) -> Vec<Tensor> {
    let size_splits = metas.iter().map(|meta| meta.size() as i64).collect_cold();
    let parts = SplitV { size_splits, split_dim: 0, num_split: metas.len() }.call(vector);
    metas.iter().enumerate().map(|(at, meta)| reshaped(&parts[at], &meta.shape)).collect_cold()
}
