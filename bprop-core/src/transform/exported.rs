//! A function of fixed dtypes and shapes, for another framework to run and to differentiate.

use std::sync::OnceLock;

use super::outcome::{TracedFunction, unpacked};
use crate::engine::graph::{Datum, Routine, Source, Split, k_transform};
use crate::ir::{Body, Code, Flags, Graph, Kind, Type};
use crate::operand::Tensors;
use crate::operand::trace::{self, Known, Role};
use crate::scope::Scope;
use crate::util::CollectCold;
use crate::{Abstract, Result, Tensor, ensure, error};

/// A function that was traced once. Its derivatives come from that trace, whatever has changed since.
pub struct Exported {
    code: Code,
    /// The same graph with its inputs as captures, of which a derivative knows which ones it needs.
    closed: Code,
    inputs: Vec<Abstract>,
    outputs: Vec<Abstract>,
    scope: Scope,
    routine: OnceLock<Result<Routine>>,
}

/// How the gradients of some inputs of an [`Exported`] are found without running it again.
pub struct Reverse {
    /// The values that the rules read, by their positions among the inputs and then the outputs.
    pub kept: Vec<usize>,
    /// What the rules read besides.
    pub rest: Rest,
}

/// See [`Reverse::rest`].
pub enum Rest {
    /// Nothing: this function takes the kept values and a dout for each float output, and gives the gradients.
    Nothing(Exported),
    /// Values from inside the function, which a forward pass of its own has to leave.
    Inner(Taped),
}

impl Exported {
    /// Traces `f` on tensors like `inputs`.
    pub fn new(f: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>, inputs: Vec<Abstract>) -> Result<Self> {
        inputs.iter().try_for_each(Abstract::require_within_limit)?;
        let traced = TracedFunction::of("main", Role::Program, Flags::default(), || f(&parameters(&inputs)?))?;
        let Body::Graph(graph) = traced.code.body() else { unreachable!("tracing gives a graph") };
        require_pure(graph)?;
        let fixed = |result: &Tensor| {
            let meta = result.known_meta().ok_or_else(|| error!(Value, "the shape of a result depends on the data"))?;
            meta.require_dense("a result for another framework").map(|()| meta.clone())
        };
        let outputs = traced.result.iter().map(fixed).collect_cold::<Result<_>>()?;
        let closed = Graph { captures: graph.params.clone(), params: Vec::new(), body: graph.body.clone(), ..*graph };
        let closed = Code::new("main", Body::Graph(closed));
        Ok(Self { code: traced.code, closed, inputs, outputs, scope: Scope::current(), routine: OnceLock::new() })
    }

    /// The settings that it was traced under.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The dtype and shape of each input.
    pub fn inputs(&self) -> &[Abstract] {
        &self.inputs
    }

    /// The dtype and shape of each output.
    pub fn outputs(&self) -> &[Abstract] {
        &self.outputs
    }

    /// Adds a call to the function that is being traced.
    pub fn call(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        require_like(inputs, &self.inputs)?;
        let function = trace::push(Kind::Closure(self.closed.clone()), inputs, Known::Anything)?;
        unpacked(&trace::call(&function, [])?, &self.outputs.iter().cloned().map(Tensor::symbolic_zeros).collect_cold())
    }

    fn routine(&self) -> Result<&Routine> {
        let compile = || Routine::compile(&self.code, self.inputs.iter().cloned().map(Type::Tensor))?.sound();
        self.routine.get_or_init(|| self.scope.enter(compile)).as_ref().map_err(Clone::clone)
    }

    /// Compiles it, and says which inputs it reads.
    pub fn reads(&self) -> Result<&[usize]> {
        Ok(self.routine()?.reads())
    }

    /// Runs it. Nothing but the results holds on to an input afterwards.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Tensors> {
        require_like(inputs, &self.inputs)?;
        let routine = self.routine()?;
        let read: smallvec::SmallVec<[_; 6]> = routine.reads().iter().map(|&position| &inputs[position]).collect_cold();
        routine.run(&read)?.into_iter().map(result).collect_cold()
    }

    /// The backward pass for the inputs at the positions `needs`.
    pub fn reverse(&self, needs: &[usize]) -> Result<Reverse> {
        let douts: Vec<Abstract> = self.outputs.iter().filter(|meta| meta.dtype.has_gradient()).cloned().collect_cold();
        self.scope.enter(|| {
            let k =
                k_transform(&self.code, (0..self.inputs.len()).map(|at| needs.contains(&at)).collect_cold(), false)?;
            let mut split = Split::new(k, &self.inputs, &self.pull(needs, &douts)?, &douts)?;
            split.backward = split.backward.sound()?;
            let border = |source: &Source| if let Source::Border(at) = source { Some(*at) } else { None };
            let mut kept: Vec<usize> = split.sources.iter().filter_map(border).collect_cold();
            kept.sort_unstable();
            kept.dedup();
            let (inputs, outputs) = (self.inputs.clone(), self.outputs.len());
            let taped = Taped { split, kept: kept.clone(), inputs, outputs, douts: douts.clone() };
            if !taped.split.are_dense.is_empty() || taped.split.backward.block().is_none() {
                return Ok(Reverse { kept, rest: Rest::Inner(taped) });
            }
            let border = [&self.inputs[..], &self.outputs].concat();
            let takes = kept.iter().map(|&at| border[at].clone()).chain(douts).collect_cold();
            let pullback = Self::new(|all| taped.backward(&all[..kept.len()], &[], None, &all[kept.len()..]), takes)?;
            Ok(Reverse { kept, rest: Rest::Nothing(pullback) })
        })
    }

    /// A graph from this function's tape and the `douts` of its float outputs to the gradients.
    fn pull(&self, needs: &[usize], douts: &[Abstract]) -> Result<Code> {
        let body = || {
            let (tape, mut douts) = (trace::param(Known::Anything)?, parameters(douts)?.into_iter());
            let seed = |meta: &Abstract| meta.dtype.has_gradient().then(|| douts.next()).flatten();
            let seeds = self.outputs.iter().map(seed).map(|seed| seed.map_or_else(trace::zero, Ok));
            let gradients = trace::call(&tape, [&trace::tuple(&seeds.collect_cold::<Result<Vec<_>>>()?)?])?;
            let gradient = |&at: &usize| {
                trace::like(&trace::part(&gradients, at + 1)?, &Tensor::symbolic_zeros(self.inputs[at].clone()))
            };
            needs.iter().map(gradient).collect_cold::<Result<Vec<_>>>()
        };
        Ok(TracedFunction::of("backward", Role::Program, Flags::default(), body)?.code)
    }
}

/// A forward pass that leaves what the rules read, and the backward pass that reads it.
pub struct Taped {
    split: Split,
    kept: Vec<usize>,
    inputs: Vec<Abstract>,
    outputs: usize,
    douts: Vec<Abstract>,
}

/// What a forward pass left that is no dense tensor. It may hold on to any input or output.
pub struct Remainder(Vec<Datum>);

impl Taped {
    /// The dtype and shape of each float output.
    pub fn douts(&self) -> &[Abstract] {
        &self.douts
    }

    /// Whether [`forward`](Self::forward) leaves a remainder.
    pub fn has_remainder(&self) -> bool {
        self.split.are_dense.contains(&false)
    }

    /// The outputs, followed by the dense tensors that the rules read besides the kept ones, and the remainder.
    pub fn forward(&self, inputs: &[Tensor]) -> Result<(Vec<Tensor>, Option<Remainder>)> {
        require_like(inputs, &self.inputs)?;
        let are_dense = std::iter::repeat_n(&true, self.outputs).chain(&self.split.are_dense);
        let (mut dense, mut others) = (Vec::new(), Vec::new());
        for (value, &is_dense) in self.split.run_forward(inputs, self.outputs)?.into_iter().zip(are_dense) {
            if is_dense { dense.push(result(Some(value.tensor()?.clone()))?) } else { others.push(value) }
        }
        Ok((dense, self.has_remainder().then_some(Remainder(others))))
    }

    /// The gradients, from the kept values, what [`forward`](Self::forward) left, and a dout for each float output.
    pub fn backward(
        &self,
        kept: &[Tensor],
        dense: &[Tensor],
        remainder: Option<&Remainder>,
        douts: &[Tensor],
    ) -> Result<Vec<Tensor>> {
        let (mut dense, mut others) = (dense.iter(), remainder.into_iter().flat_map(|remainder| &remainder.0));
        let next = |&is_dense| if is_dense { dense.next().cloned().map(Datum::Tensor) } else { others.next().cloned() };
        let inner: Vec<Option<Datum>> = self.split.are_dense.iter().map(next).collect_cold();
        let value = |source: &Source| match source {
            Source::Border(at) => kept.get(self.kept.binary_search(at).ok()?).cloned().map(Datum::Tensor),
            Source::Constant(array) => Some(Datum::Tensor(Tensor::from_concrete(array.clone()))),
            &Source::Inner(at) => inner[at].clone(),
            &Source::Dout(at) => douts.get(at).cloned().map(Datum::Tensor),
        };
        let read = self.split.sources.iter().map(value).collect_cold::<Option<Vec<_>>>();
        let read = read.ok_or_else(|| error!(Value, "a value that the backward pass reads was not saved"))?;
        self.split.backward.run_on_values(read)?.into_iter().map(result).collect_cold()
    }
}

fn parameters(metas: &[Abstract]) -> Result<Vec<Tensor>> {
    metas.iter().map(|meta| trace::param(Known::Tensor(meta.clone()))).collect_cold()
}

fn result(result: Option<Tensor>) -> Result<Tensor> {
    result.ok_or_else(|| error!(Type, "a result is not a tensor"))?.checked()
}

fn require_like(given: &[Tensor], metas: &[Abstract]) -> Result<()> {
    let fits = given.iter().map(Tensor::known_meta).eq(metas.iter().map(Some));
    let found = || given.iter().filter_map(Tensor::known_meta).collect_cold::<Vec<_>>();
    ensure!(fits, Type, "the function was traced for {metas:?}, not for {:?}", found());
    Ok(())
}

/// Another framework may drop a call or repeat it, and a derivative may run it again.
fn require_pure(graph: &Graph) -> Result<()> {
    graph.body.iter().try_for_each(|stmt| match &stmt.kind {
        Kind::Primitive(site) => {
            let declaration = site.op.as_ref().declaration();
            if !declaration.effects || declaration.only_watches {
                return Ok(());
            }
            let error = error!(General, "another framework may repeat this effect or drop it");
            Err(error.within(declaration.name, None).at(site.caller))
        }
        Kind::Closure(code) if let Body::Graph(nested) = code.body() => require_pure(nested),
        _ => Ok(()),
    })
}
