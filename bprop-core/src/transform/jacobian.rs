//! Whole matrices of derivatives, as batches of forward derivatives or of backward passes.

use super::outcome::{TracedFunction, outcome_of, require_floats};
use super::vmap::in_chunks;
use super::{Outcome, grad, jit, jvp, scan, vjp};
use crate::engine::batch::{MoveAxis, reshaped};
use crate::observer::effects_so_far;
use crate::operand::{trace, variables, with_variables};
use crate::util::CollectCold;
use crate::value::Array;
use crate::{
    Abstract, DType, Node, Operand, Primitive, Real, Result, Shape, Tensor, Tree, bprop, ensure, forward, primitive,
};

/// The derivative of each element of the result of `f` by each element of its argument.
///
/// It has the structure of the argument, and each tensor has the axes of the result before its own. `f` is compiled as by
/// [`jit`], once for each signature. The work is one forward derivative for each input element if those are fewer and `f`
/// has no effects, and otherwise one backward pass for each element of the result. They run in batches of bounded memory.
///
/// ```
/// # use bprop::prelude::*;
/// let slopes = jacobian(|x: &Tensor| x * x.sum())(&Tensor::from([1.0, 2.0]))?;
/// assert_eq!(slopes.shape(), [2, 2]);
/// assert_eq!(slopes.to_vec::<f64>()?, [4.0, 1.0, 2.0, 5.0]);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn jacobian<P: Tree, O: Outcome<Value = Tensor>>(f: impl Fn(&P) -> O + Sync) -> impl Fn(&P) -> Result<P> {
    jit(move |primals: &P| Ok(in_trees(&f, primals)?.swap_remove(0)))
}

/// The second derivatives of a function that returns one number. The result has the axes of the argument twice.
///
/// ```
/// # use bprop::prelude::*;
/// let curvature = hessian(|x: &Tensor| (x * x * x).sum())(&Tensor::from([1.0, 2.0]))?;
/// assert_eq!(curvature.to_vec::<f64>()?, [6.0, 0.0, 0.0, 12.0]);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn hessian<O: Outcome<Value = Tensor>>(f: impl Fn(&Tensor) -> O + Sync) -> impl Fn(&Tensor) -> Result<Tensor> {
    jacobian(grad(f))
}

/// The [`jacobian`] of each tensor of a tree of results, in the order of [`Tree::tensors`].
///
/// ```
/// # use bprop::v2::prelude::*;
/// let blocks = tree_jacobian(|(a, b): &(Tensor, Tensor)| (a * b, a + b))(&(Tensor::scalar(2.0), Tensor::scalar(5.0)))?;
/// let (by_a, by_b) = &blocks[0];
/// assert_eq!((by_a.item::<f64>()?, by_b.item::<f64>()?), (5.0, 2.0));
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn tree_jacobian<P: Tree, O: Outcome>(f: impl Fn(&P) -> O + Sync) -> impl Fn(&P) -> Result<Vec<P>> {
    jit(move |primals: &P| in_trees(&f, primals))
}

/// The [`hessian`] of a function of a tree: a row of blocks for each of its [`Tree::tensors`].
///
/// ```
/// # use bprop::v2::prelude::*;
/// let blocks = tree_hessian(|(a, b): &(Tensor, Tensor)| a * a * b)(&(Tensor::scalar(2.0), Tensor::scalar(5.0)))?;
/// assert_eq!((blocks[0].0.item::<f64>()?, blocks[0].1.item::<f64>()?), (10.0, 4.0));
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn tree_hessian<P: Tree, O: Outcome<Value = Tensor>>(f: impl Fn(&P) -> O + Sync) -> impl Fn(&P) -> Result<Vec<P>> {
    tree_jacobian(grad(f))
}

fn in_trees<P: Tree, O: Outcome>(f: &impl Fn(&P) -> O, primals: &P) -> Result<Vec<P>> {
    let flat = |moved: &Vec<Tensor>| Ok(variables(&outcome_of(|| f(&with_variables(primals, moved.clone())))?));
    let in_tree = |(result, blocks): (Abstract, Vec<Tensor>)| {
        let mut blocks = blocks.into_iter();
        primals.rebuild(false, &mut |primal, frozen| {
            let zeros = || Array::zeros(Abstract::new(primal.dtype(), joined(&result.shape, &primal.shape()))).into();
            (!frozen).then(|| blocks.next()).flatten().unwrap_or_else(zeros)
        })
    };
    Ok(jacobian_blocks(&flat, &variables(primals))?.into_iter().map(in_tree).collect_cold())
}

pub(super) type Function<'a> = &'a dyn Fn(&Vec<Tensor>) -> Result<Vec<Tensor>>;
type OfOne<'a> = &'a dyn Fn(&Tensor) -> Result<Vec<Tensor>>;
/// Stacks what a function gives for each slice of a tensor.
type Mapper<'a> = &'a dyn Fn(OfOne<'_>, &Tensor) -> Result<Vec<Tensor>>;

/// The abstract of each result of `f`, and its Jacobian by each of `primals`.
pub fn jacobian_blocks(f: Function<'_>, primals: &Vec<Tensor>) -> Result<Vec<(Abstract, Vec<Tensor>)>> {
    require_floats(primals)?;
    let effects = effects_so_far();
    let traced = TracedFunction::to_differentiate(f, primals);
    let has_effects = effects != effects_so_far();
    let call = |primals: &Vec<Tensor>| traced.as_ref().map_err(Clone::clone)?.call(primals);
    if let (Ok(traced), false) = (&traced, has_effects) {
        let pull = |douts: &Vec<Tensor>| vjp(call, primals)?.1.apply_once(douts);
        return blocks(&Matrix::new(primals, &traced.result)?, Some(&call), &pull, &in_chunks);
    }
    // The forward pass runs once, and eagerly it may read its data.
    let f: Function<'_> = if trace::is_active() { &call } else { f };
    let (results, pullback) = vjp(f, primals)?;
    let in_turn = |f: OfOne<'_>, xs: &Tensor| Ok(scan(&(), xs, |_, x| Ok(((), f(x)?)))?.1);
    let repeatable = (effects == effects_so_far()).then_some(f);
    blocks(&Matrix::new(primals, &results)?, repeatable, &|douts| pullback.apply(douts), &in_turn)
}

/// The two sides of a Jacobian.
pub(super) struct Matrix<'a> {
    primals: &'a [Tensor],
    pub(super) inputs: Vec<Abstract>,
    pub(super) outputs: Vec<Abstract>,
}

impl<'a> Matrix<'a> {
    pub(super) fn new(primals: &'a [Tensor], results: &[Tensor]) -> Result<Self> {
        let [inputs, outputs] =
            [primals, results].map(|side| side.iter().map(Tensor::meta).collect_cold::<Result<Vec<_>>>());
        let (inputs, outputs) = (inputs?, outputs?);
        for meta in outputs.iter().chain(&inputs) {
            ensure!(meta.dtype.is_float(), Type, "a Jacobian needs a float result, not {meta}");
            ensure!(meta.sparse_format().is_none(), Type, "a Jacobian needs dense tensors, not {meta}");
        }
        Ok(Self { primals, inputs, outputs })
    }
}

fn blocks(
    Matrix { primals, inputs, outputs }: &Matrix<'_>,
    f: Option<Function<'_>>,
    pull: Function<'_>,
    map: Mapper<'_>,
) -> Result<Vec<(Abstract, Vec<Tensor>)>> {
    let for_each_unit = |meta: &Abstract, f: OfOne<'_>| {
        if meta.size() == 1 && trace::is_active() {
            let results = f(&Tensor::ones(meta.dtype, &meta.shape))?;
            return Ok(results.iter().map(|result| reshaped(result, &result.shape().inserting(0, 1))).collect_cold());
        }
        let positions = counting(meta.size());
        let places = reshaped(&positions, &meta.shape);
        map(&|position| f(&Unit { dtype: meta.dtype }.call((&places, position))), &positions)
    };
    let mut rows: Vec<(Abstract, Vec<Tensor>)> =
        outputs.iter().map(|output| (output.clone(), Vec::new())).collect_cold();
    let size = |side: &[Abstract]| side.iter().map(Abstract::size).sum::<usize>();
    if let Some(f) = f.filter(|_| size(inputs) < size(outputs)) {
        for (position, input) in inputs.iter().enumerate() {
            let of_one = |moved: &Tensor| f(&replacing(primals.to_vec(), position, moved));
            let columns = for_each_unit(input, &|unit| Ok(jvp(of_one, &primals[position], unit)?.1))?;
            for ((output, row), columns) in rows.iter_mut().zip(columns) {
                let block = MoveAxis { from: 0, to: -1 }.call(converted(columns, input.dtype));
                row.push(reshaped(&block, &joined(&output.shape, &input.shape)).checked()?);
            }
        }
        return Ok(rows);
    }
    let zeros: Vec<Tensor> = outputs.iter().cloned().map(Tensor::symbolic_zeros).collect_cold();
    for (position, (output, row)) in rows.iter_mut().enumerate() {
        let stacks = for_each_unit(output, &|unit| pull(&replacing(zeros.clone(), position, unit)))?;
        let block =
            |(stack, input): (&Tensor, &Abstract)| reshaped(stack, &joined(&output.shape, &input.shape)).checked();
        *row = stacks.iter().zip(inputs).map(block).collect_cold::<Result<_>>()?;
    }
    Ok(rows)
}

fn replacing(mut all: Vec<Tensor>, position: usize, one: &Tensor) -> Vec<Tensor> {
    all[position] = one.clone();
    all
}

fn joined(first: &[usize], second: &[usize]) -> Shape {
    [first, second].concat().into()
}

/// The integers below `count`.
pub(super) fn counting(count: usize) -> Tensor {
    Tensor::from((0..count as i64).collect_cold::<Vec<_>>())
}

/// One where `place` is `position`, and zero elsewhere.
#[primitive(inputs(place, position), no_grad(place, position), methods())]
pub(super) struct Unit {
    pub(super) dtype: DType,
}

#[forward]
impl Unit {
    fn element<T: Real>(place: i64, position: i64) -> T {
        if place == position { T::ONE } else { T::ZERO }
    }

    fn output_dtype(&self) -> DType {
        self.dtype
    }
}

/// A derivative has the dtype of what it is taken by.
pub(super) fn converted(x: Tensor, dtype: DType) -> Tensor {
    if x.known_dtype() == Some(dtype) { x } else { Convert { dtype }.call(x) }
}

/// `x` in another precision.
#[primitive(inputs(x), linear(x), methods())]
struct Convert {
    dtype: DType,
}

#[forward]
impl Convert {
    fn element<T: Real, U: Real>(x: T) -> U {
        U::of(x.to_f64())
    }

    fn output_dtype(&self) -> DType {
        self.dtype
    }
}

#[bprop("Convert")]
fn convert(x: Node, dout: Node) -> Grads {
    Grads { x: Convert { dtype: x.dtype() }.call(dout) }
}
