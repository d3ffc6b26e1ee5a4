//! A function of one example, applied to a batch.

use super::outcome::{TracedFunction, as_one_call};
use super::{Outcome, scan};
use crate::engine::batch::{Batched, Mapping, MoveAxis, Unbatchable, reshaped};
use crate::ir::Flags;
use crate::operand::context::without_overrides;
use crate::operand::trace::{self, Known};
use crate::operand::{all_tensors, with_leaves};
use crate::ops::{Concat, SplitV};
use crate::util::CollectCold;
use crate::{Abstract, Operand, Primitive, Result, Tensor, Tree, ensure, error};

/// The bytes of the largest value of a batch that is run in chunks.
const CHUNK_BYTES: usize = 8 << 20;

/// A function that applies `f` to each slice of its argument along the first axis, and stacks the results.
///
/// All the examples run together, in larger calls. What `f` captures is the same for all of them. `f` runs once, on
/// tensors that have no data, as under [`jit`](crate::jit).
///
/// ```
/// # use bprop::v2::prelude::*;
/// let slopes = vmap(grad(|x: &Tensor| x * x));
/// assert_eq!(slopes(&Tensor::from([1.0, 2.0, 3.0]))?.to_vec::<f64>()?, [2.0, 4.0, 6.0]);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn vmap<P: Tree, O: Outcome>(f: impl Fn(&P) -> O) -> impl Fn(&P) -> Result<O::Value> {
    vmap_axes(f, [Some(0)], [Some(0)])
}

/// [`vmap`], with the axis of the examples in each tensor of the argument and of the result.
///
/// A list has one entry for all the tensors, or one for each in order, frozen ones too. An axis may count from the end.
/// `None` is a tensor that all the examples share.
///
/// ```
/// # use bprop::v2::prelude::*;
/// let weighted = vmap_axes(|(w, x): &(Tensor, Tensor)| (w * x).sum(), [None, Some(1)], [Some(0)]);
/// let (w, columns) = (Tensor::from([1.0, 10.0]), Tensor::from_vec([2, 3], vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0]));
/// assert_eq!(weighted(&(w, columns))?.to_vec::<f64>()?, [41.0, 52.0, 63.0]);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn vmap_axes<P: Tree, O: Outcome>(
    f: impl Fn(&P) -> O,
    inputs: impl Into<Vec<Option<i64>>>,
    outputs: impl Into<Vec<Option<i64>>>,
) -> impl Fn(&P) -> Result<O::Value> {
    let (inputs, outputs) = (inputs.into(), outputs.into());
    move |arguments| {
        let mut returned = None;
        let flat = |examples| {
            let results = returned.insert(f(&with_leaves(arguments, examples)).into_result()?);
            with_axes(all_tensors(results), &outputs, "result")
        };
        let stacks = vmap_flat(Box::new(flat), with_axes(all_tensors(arguments), &inputs, "argument")?)?;
        Ok(with_leaves(&returned.expect("a batch has results only if its function returned"), stacks))
    }
}

/// Tensors, each with the axis of its examples.
pub type WithAxes = Vec<(Tensor, Option<i64>)>;
type OfOne<'a> = Box<dyn FnOnce(Vec<Tensor>) -> Result<WithAxes> + 'a>;

fn with_axes(tensors: Vec<Tensor>, axes: &[Option<i64>], side: &str) -> Result<WithAxes> {
    let (found, given) = (tensors.len(), axes.len());
    ensure!(given == 1 || given == found, Value, "`vmap` got {given} axes for the {found} tensors of its {side}");
    Ok(tensors.into_iter().zip(axes.iter().copied().cycle()).collect_cold())
}

/// [`vmap_axes`] over plain lists.
pub fn vmap_flat(f: OfOne<'_>, arguments: WithAxes) -> Result<Vec<Tensor>> {
    let function = Example::trace(f, &arguments)?;
    let stacks = function.apply(&function.stacks)?;
    let placed = |(stack, axis): (Tensor, &Option<i64>)| {
        axis.map_or(Ok(stack.clone()), |axis| {
            moved(&stack, 0, axis).map_err(|cause| error!(Value, "a result of `vmap`: {cause}"))
        })
    };
    as_one_call(|| stacks.into_iter().zip(&function.axes).map(placed).collect_cold::<Result<Vec<_>>>())
}

/// The stacked results of `f` for each slice of `xs`, in as many batches as keep the memory bounded.
pub(super) fn in_chunks(f: &dyn Fn(&Tensor) -> Result<Vec<Tensor>>, xs: &Tensor) -> Result<Vec<Tensor>> {
    let of_one = |x: Vec<Tensor>| Ok(f(&x[0])?.into_iter().map(|y| (y, Some(0))).collect_cold());
    let function = Example::trace(Box::new(of_one), &[(xs.clone(), Some(0))])?;
    let (count, chunk) = (function.stacks[0].count, (CHUNK_BYTES / function.largest_value()?.max(1)).max(1));
    if count <= chunk {
        return function.apply(&function.stacks);
    }
    let chunk = count.div_ceil(count.div_ceil(chunk));
    let (chunks, rest) = (count / chunk, count % chunk);
    let split = SplitV { size_splits: vec![(count - rest) as i64, rest as i64], split_dim: 0, num_split: 2 };
    let [whole, last] = without_overrides(|| split.call(xs)).array();
    let step = |_: &(), xs: &Tensor| Ok(((), function.apply(&[Batched::each(xs.clone(), chunk)])?));
    let ((), results) = scan(&(), &reshaped(&whole, &xs.shape().with(0, chunk).inserting(0, chunks)), step)?;
    let results = results.iter().map(|y| reshaped(y, &y.shape().without(0).with(0, count - rest)));
    if rest == 0 {
        return results.map(Tensor::checked).collect_cold();
    }
    let joined = |(y, last)| without_overrides(|| Concat { axis: 0 }.call::<Tensor>([y, last])).checked();
    results.zip(function.apply(&[Batched::each(last, rest)])?).map(joined).collect_cold()
}

fn moved(x: &Tensor, from: i64, to: i64) -> Result<Tensor> {
    let is_same = match x.known_meta() {
        Some(meta) => meta.shape.axis(from)? == meta.shape.axis(to)?,
        None => from == to,
    };
    if is_same { x.clone() } else { MoveAxis { from, to }.call(x) }.checked()
}

/// The function, traced for one example.
struct Example {
    function: TracedFunction<Vec<Tensor>>,
    /// The arguments that are batched. It captures the others.
    stacks: Vec<Batched>,
    /// Where the examples go in each result.
    axes: Vec<Option<i64>>,
}

impl Example {
    fn trace(f: OfOne<'_>, arguments: &[(Tensor, Option<i64>)]) -> Result<Self> {
        let mut stacks = Vec::<Batched>::new();
        for (position, (argument, axis)) in arguments.iter().enumerate() {
            let Some(axis) = *axis else { continue };
            let meta = argument.meta()?;
            let about = |cause| error!(Value, "`vmap` cannot batch tensor {position}, {meta}: {cause}");
            meta.require_dense("it").map_err(about)?;
            let count = meta.shape[meta.shape.axis(axis).map_err(about)?];
            let first = stacks.first().map_or(count, |first| first.count);
            ensure!(
                count == first,
                Value,
                "`vmap` got batches of {first} and, in tensor {position}, of {count} examples"
            );
            stacks.push(Batched::each(moved(argument, axis, 0)?, count));
        }
        ensure!(!stacks.is_empty(), Value, "`vmap` needs at least one tensor with an axis of examples");
        let mut axes = Vec::new();
        let body = || {
            let mut parameters = stacks.iter().map(|stack| trace::param(Known::Tensor(stack.example()?)));
            let given = |(argument, axis): &(Tensor, Option<i64>)| {
                axis.and_then(|_| parameters.next()).unwrap_or_else(|| argument.clone().checked())
            };
            let results;
            (results, axes) =
                f(arguments.iter().map(given).collect_cold::<Result<_>>()?)?.into_iter().unzip::<_, _, Vec<_>, _>();
            Ok(results)
        };
        let function = TracedFunction::apart("vmap", Flags { batched: true, ..Flags::default() }, body)?;
        ensure!(
            !function.captured.iter().any(|value| matches!(value.known(), Known::Anything)),
            General,
            "the function of `vmap` captures a graph function; make that inside it"
        );
        Ok(Self { function, stacks, axes })
    }

    fn mapping(&self, stacks: &[Batched]) -> (std::sync::Arc<Mapping>, Vec<Tensor>) {
        let captured = self.function.captured.iter().map(|value| Batched::common(value.clone(), stacks[0].count));
        let inputs: Vec<Batched> = captured.chain(stacks.iter().cloned()).collect_cold();
        let mapping =
            Mapping::new(self.function.code.clone(), &inputs, self.axes.iter().map(Option::is_none).collect_cold());
        (mapping, inputs.into_iter().map(|input| input.tensor).collect_cold())
    }

    /// The results, stacked along the first axis.
    fn apply(&self, stacks: &[Batched]) -> Result<Vec<Tensor>> {
        let metas: Option<Vec<Abstract>> =
            self.function.result.iter().map(|result| result.known_meta().cloned()).collect_cold();
        let is_all_stacked = !self.axes.contains(&None);
        if let Some(metas) = metas.as_ref().filter(|_| stacks[0].count == 0 && is_all_stacked) {
            return Ok(metas.iter().map(|meta| Tensor::zeros(meta.dtype, meta.shape.inserting(0, 0))).collect_cold());
        }
        let (mapping, inputs) = self.mapping(stacks);
        let results = mapping.apply(&inputs, metas.as_deref()).or_else(|error| {
            if !(Unbatchable::caused(&error) && trace::is_active() && is_all_stacked) {
                return Err(error);
            }
            let step = |_: &(), example: &Vec<Tensor>| Ok(((), self.function.call(example)?));
            Ok(scan(&(), &stacks.iter().map(|stack| stack.tensor.clone()).collect_cold(), step)?.1)
        });
        results?.iter().map(|result| result.for_user().checked()).collect_cold()
    }

    /// The bytes of the largest value that one example computes.
    fn largest_value(&self) -> Result<usize> {
        let (mapping, inputs) = self.mapping(&self.stacks);
        let (program, shared) = (mapping.program(&inputs)?, self.function.captured.len());
        let calls = program.iter().flat_map(|program| program.calls_after(shared)).filter(|call| !call.is_view());
        let results = self.function.result.iter().filter_map(Tensor::known_meta);
        Ok(calls.flat_map(|call| &call.outputs).chain(results).map(Abstract::bytes).max().unwrap_or_default())
    }
}
