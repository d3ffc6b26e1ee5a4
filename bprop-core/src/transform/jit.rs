//! Compiles a function once for each signature.

use std::sync::{Arc, Mutex, OnceLock};

use smallvec::SmallVec;

use super::Outcome;
use super::outcome::{TracedFunction, as_one_call, parameters_like, require_sound};
use super::stale::Captured;
use crate::engine::eager::{BackwardFunc, FunctionContext, Level, is_checkpointed, record, without_suspension};
use crate::engine::graph::{Datum, Late, Results, Routine, k_transform};
use crate::ir::{Body, Code, Flags, Kind, Type};
use crate::operand::Cache;
use crate::operand::captures::Captures;
use crate::operand::context::COMPILATIONS;
use crate::operand::context::{is_at_rest, stamp};
use crate::operand::trace::{self, Role};
use crate::operand::{Link, State, Tensors, all_tensors, borrowed_leaves, leaves, with_leaves};
use crate::scope::Scope;
use crate::util::{CollectCold, hash_of, lock};
use crate::value::{Array, Arrays};
use crate::{Abstract, Operand, Result, Tensor, Tree, error};

/// How many small programs one function keeps compiled, and how many of those the largest counts for.
const MOST_SIGNATURES: usize = 1024;
const HEAVIEST: usize = 16;

/// How many times [`jit`] has traced and compiled a function on this thread.
pub fn compilations() -> usize {
    COMPILATIONS.get()
}

struct Compiled<P, R> {
    /// The structures of the arguments and of the results, around tensors without data.
    arguments: P,
    result: R,
    program: Program,
}

/// What knows no trees, and so is not compiled again for each function.
struct Program {
    metas: Vec<Abstract>,
    outputs: usize,
    captured: Captured,
    code: Code,
    routine: Routine,
}

/// A function that runs `f` as a compiled, fused program.
///
/// `f` runs once for each signature, which is the structure, dtypes and shapes of its argument, on tensors that have
/// no data. Branch and loop on those with [`cond`](crate::cond), [`while_loop`](crate::while_loop) and
/// [`scan`](crate::scan). Whatever `f` captures is a constant of the program, so pass what changes as an argument.
///
/// ```
/// # use bprop::{Tensor, grad, jit};
/// let slope = jit(grad(|x: &Tensor| x * x));
/// assert_eq!(slope(&Tensor::scalar(3.0))?.item::<f64>()?, 6.0);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn jit<P: Tree, O: Outcome>(f: impl Fn(&P) -> O + Sync) -> impl Fn(&P) -> Result<O::Value> {
    let cache = Mutex::new(Cache::<Arc<Compiled<P, O::Value>>>::new(MOST_SIGNATURES));
    // Most functions have one signature, which is found without a lock.
    let first = OnceLock::<(u64, Arc<Compiled<P, O::Value>>)>::new();
    move |arguments| {
        if let Some((made_at, compiled)) = first.get()
            && is_at_rest(*made_at)
            && let Some(results) = compiled.run_on_data(arguments)
        {
            return results;
        }
        let eagerly = || as_one_call(|| f(arguments));
        // A checkpoint must see each call, to make it again.
        if trace::is_active() || is_checkpointed() {
            return require_sound(arguments).and_then(|()| eagerly());
        }
        let (inputs, hash) = hashed(borrowed_leaves(arguments));
        let Some(level) = sole_tape(&inputs)? else { return eagerly() };
        let fits =
            |known: &Arc<Compiled<P, _>>| known.program.fits(&inputs) && known.arguments.same_structure(arguments);
        let found = lock(&cache).get(hash, fits);
        // Only the eager engine can follow a captured tensor that is being differentiated.
        let compiled = match found {
            Some(warm) if warm.program.captured.is_tracked(&inputs, || traced(&f, arguments).1.is_tracked) => {
                return eagerly();
            }
            Some(warm) => warm,
            None => {
                let (stamp, (function, captures)) = (stamp(), traced(&f, arguments));
                if captures.is_tracked {
                    return eagerly();
                }
                let compiled = Arc::new(Compiled::new(function?, captures, arguments)?);
                let _evicted = lock(&cache).insert(hash, stamp, compiled.program.weight(), compiled.clone());
                if Scope::current().overrides().is_empty() {
                    first.get_or_init(|| (stamp, compiled.clone()));
                }
                compiled
            }
        };
        compiled.program.run(&inputs, level).and_then(|results| with_leaves(&compiled.result, results).into_result())
    }
}

fn hashed(leaves: Vec<(&Tensor, bool)>) -> (Vec<&Tensor>, u64) {
    let hash = leaves.iter().fold(0, |hash, (leaf, _)| hash_of((hash, leaf.known_meta())));
    (leaves.into_iter().map(|(leaf, _)| leaf).collect(), hash)
}

#[inline(never)]
fn traced<P: Tree, O: Outcome>(f: &impl Fn(&P) -> O, arguments: &P) -> (Result<TracedFunction<O::Value>>, Captures) {
    let body = || f(&parameters_like(arguments));
    Captures::of(|| without_suspension(|| TracedFunction::of("main", Role::Program, Flags::default(), body)))
}

/// The graph that `f` is traced into for these arguments, and what [`jit`] runs.
pub(crate) fn compile<P: Tree, O: Outcome>(f: &impl Fn(&P) -> O, arguments: &P) -> Result<(Code, Routine)> {
    let (function, captures) = traced(f, arguments);
    Compiled::new(function?, captures, arguments).map(|compiled| (compiled.program.code, compiled.program.routine))
}

/// The tape that is differentiating the inputs, if any. Nothing if they need more than one tape can give.
fn sole_tape<'a>(inputs: &[&'a Tensor]) -> Result<Option<Option<&'a Level>>> {
    let mut tape = None;
    for input in inputs {
        match input.state() {
            State::Failed(error) => return Err(error.clone()),
            State::Traced(_) => return Ok(None),
            State::Concrete(_) => {}
            State::Tracked(layer) => {
                let is_simple = matches!((&layer.link, layer.inner.state()), (Link::Taped(_), State::Concrete(_)));
                if !is_simple || *tape.get_or_insert(&layer.level) != &layer.level {
                    return Ok(None);
                }
            }
        }
    }
    Ok(Some(tape))
}

impl<P: Tree, R: Tree> Compiled<P, R> {
    fn new(traced: TracedFunction<R>, captures: Captures, arguments: &P) -> Result<Self> {
        let program = Program::new(traced.code, captures, &all_tensors(arguments), leaves(&traced.result).len())?;
        Ok(Self { arguments: with_leaves(arguments, []), result: with_leaves(&traced.result, []), program })
    }

    /// The results, if the arguments fit and are only data, and the program is one block.
    #[inline]
    fn run_on_data(&self, arguments: &P) -> Option<Result<R>> {
        let (mut data, mut is_all_data, mut results) = (SmallVec::<[&Array; 8]>::new(), true, Arrays::new());
        arguments.visit(false, &mut |leaf, _| match leaf.plain() {
            Some(array) => data.push(array),
            None => is_all_data = false,
        });
        (is_all_data && self.arguments.same_structure(arguments)).then_some(())?;
        if let Err(error) = self.program.run_on_data(&data, &mut results)? {
            return Some(Err(error));
        }
        results.reverse();
        let next =
            &mut |model: &Tensor, _| results.pop().map_or_else(|| model.clone(), |array| array.into_ordinary().into());
        Some(Ok(self.result.rebuild(false, next)))
    }
}

impl Program {
    fn new(code: Code, captures: Captures, inputs: &[Tensor], outputs: usize) -> Result<Self> {
        let metas: Vec<Abstract> = inputs.iter().map(Tensor::meta).collect_cold::<Result<_>>()?;
        let routine = Routine::compile(&code, metas.iter().cloned().map(Type::Tensor))?;
        COMPILATIONS.write(|count| *count += 1);
        Ok(Self { metas, outputs, captured: Captured::new(captures), code, routine })
    }

    /// Its share of the cache, which follows the memory of its statements and constants.
    fn weight(&self) -> usize {
        let variables = if let Body::Graph(graph) = self.code.body() { graph.vars as usize } else { 0 };
        (1 + variables / 256 + (self.captured.elements() >> 16)).min(HEAVIEST)
    }

    fn fits(&self, inputs: &[&Tensor]) -> bool {
        inputs.iter().map(|input| input.known_meta()).eq(self.metas.iter().map(Some))
    }

    fn run_on_data(&self, data: &[&Array], results: &mut Arrays) -> Option<Result<()>> {
        let fits =
            data.len() == self.metas.len() && data.iter().zip(&self.metas).all(|(array, meta)| array.meta() == meta);
        fits.then(|| self.routine.run_on_data(data, results))?
    }

    /// Runs as one node of the tape of `level`, if there is one.
    fn run(&self, inputs: &[&Tensor], level: Option<&Level>) -> Result<Tensors> {
        if let Some(level) = level {
            return run_recorded(&self.code, &self.routine.late, level, inputs, self.outputs);
        }
        let read: Vec<&Tensor> = self.routine.reads().iter().map(|&leaf| inputs[leaf]).collect();
        let results = self.routine.run(&read)?.into_iter();
        results.map(|result| Ok(result.ok_or_else(|| error!(Type, "a result is not a tensor"))?.for_user())).collect()
    }
}

/// Runs the k-transform of a program, and records all of it as one node of an eager tape.
fn run_recorded(code: &Code, late: &Arc<Late>, level: &Level, inputs: &[&Tensor], outputs: usize) -> Result<Tensors> {
    let edges = || inputs.iter().map(|input| level.edge_of(input));
    let k = Datum::closure(k_transform(code, edges().map(|edge| edge.is_some()).collect(), false)?, Vec::new());
    let data = inputs.iter().map(|input| Ok(Datum::Tensor(Tensor::from_concrete(input.concrete()?.clone()))));
    let pair = late.call(&std::iter::once(Ok(k)).chain(data).collect::<Result<Vec<_>>>()?)?;
    let out = pair.item(&Kind::Part(0))?;
    let result = |index| out.item(&Kind::Part(index))?.tensor()?.for_user().checked();
    let mut results = (0..outputs).map(result).collect::<Result<Tensors>>()?;
    let indexes = edges().enumerate().filter_map(|(index, edge)| edge.map(|_| index)).collect();
    let function = Arc::new(CompiledBackward { tape: pair.item(&Kind::Part(1))?, late: late.clone(), indexes });
    if results.iter().filter_map(Tensor::known_meta).any(Abstract::is_differentiable) {
        let edges: SmallVec<_> = edges().flatten().cloned().collect();
        let record = if code.has_collectives() { Level::record_collective } else { record };
        record(level, FunctionContext::new(Some(function), outputs), edges, &mut results, None);
    }
    Ok(results)
}

struct CompiledBackward {
    tape: Datum,
    late: Arc<Late>,
    indexes: Vec<usize>,
}

impl BackwardFunc for CompiledBackward {
    fn name(&self) -> &'static str {
        "jit"
    }

    fn gradient_indexes(&self) -> &[usize] {
        &self.indexes
    }

    fn takes_rows(&self) -> bool {
        true
    }

    fn run(&self, context: &FunctionContext, indexes: &[usize]) -> Result<Results> {
        let douts = context.douts().iter().map(|dout| dout.clone().map_or(Datum::Zero, Datum::Tensor));
        let gradients = self.late.call(&[self.tape.clone(), Datum::tuple(douts.collect())])?;
        let gradient = |&index: &usize| match gradients.item(&Kind::Part(index + 1))? {
            Datum::Zero => Ok(None),
            other => Ok(Some(other.tensor()?.clone())),
        };
        indexes.iter().map(gradient).collect()
    }
}
