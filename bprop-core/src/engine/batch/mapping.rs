//! A graph for one example, as a function of stacks.

use std::sync::Arc;

use super::call::has_effects;
use super::deferred::deferred;
use super::looped::of_batch;
use super::parts::Parts;
use super::{Batched, Unbatchable, examples_of, stacked};
use crate::engine::graph::{Action, Datum, Late, Program};
use crate::ir::{Body, Code, Kind};
use crate::operand::trace;
use crate::util::CollectCold;
use crate::{Abstract, Error, Result, Tensor, ensure};

pub(crate) struct Mapping {
    /// It returns a tuple of tensors.
    code: Code,
    count: usize,
    /// Whether each capture, and then each argument, is the same for all the examples.
    is_shared: Vec<bool>,
    /// Whether each result must be so, and is then not stacked.
    stays_shared: Vec<bool>,
    together: Late,
    in_turn: Late,
}

impl Mapping {
    /// `inputs` are the captures of `code` and then its arguments.
    pub(crate) fn new(code: Code, inputs: &[Batched], stays_shared: Vec<bool>) -> Arc<Self> {
        Self::with(code, inputs[0].count, inputs.iter().map(|input| input.is_shared).collect_cold(), stays_shared)
    }

    fn with(code: Code, count: usize, is_shared: Vec<bool>, stays_shared: Vec<bool>) -> Arc<Self> {
        let (together, in_turn) = (Late::differentiated(Some(count)), Late::differentiated(None));
        Arc::new(Self { code, count, is_shared, stays_shared, together, in_turn })
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    /// The same function for another number of examples.
    pub(super) fn for_count(&self, count: usize) -> Arc<Self> {
        Self::with(self.code.clone(), count, self.is_shared.clone(), self.stays_shared.clone())
    }

    /// The stacked results of a rule or a composition, which are like `results` for one example.
    pub(super) fn of_rule(code: Code, inputs: &[Batched], results: Vec<Abstract>) -> Result<Vec<Tensor>> {
        let mapping = Self::new(code, inputs, vec![false; results.len()]);
        let inputs: Vec<Tensor> = inputs.iter().map(|input| input.tensor.clone()).collect_cold();
        mapping.apply(&inputs, Some(&results)).or_else(|error| {
            match Unbatchable::caused(&error) && trace::is_active() {
                true => mapping.defer(&inputs, Some(&results)),
                false => Err(error),
            }
        })
    }

    /// Runs on data, or adds to the graph that is being traced. There it may be [`Unbatchable`].
    ///
    /// `results` are the abstracts for one example, if they are all known.
    pub(crate) fn apply(self: &Arc<Self>, inputs: &[Tensor], results: Option<&[Abstract]>) -> Result<Vec<Tensor>> {
        if !trace::is_active() {
            return self.run(inputs);
        }
        if self.program(inputs)?.is_some_and(|program| is_straight(&program)) {
            return self.run_together(inputs);
        }
        match first_effect(&self.code) {
            Some(name) => Err(Unbatchable::because("`vmap` would change the order of its effects").within(name, None)),
            None => self.defer(inputs, results),
        }
    }

    /// What one example runs, if its shapes are known.
    pub(crate) fn program(&self, inputs: &[Tensor]) -> Result<Option<Arc<Program>>> {
        let is_known = inputs.iter().all(|input| input.known_meta().is_some());
        is_known.then(|| Ok(self.together.specialize(&self.call_on(self.data(inputs)?))?.0)).transpose()
    }

    /// Leaves all of it to run time, when it is known which way each example goes.
    fn defer(self: &Arc<Self>, inputs: &[Tensor], results: Option<&[Abstract]>) -> Result<Vec<Tensor>> {
        let whole = |(meta, &stays): (&Abstract, &bool)| if stays { meta.clone() } else { of_batch(meta, self.count) };
        let (this, metas) =
            (self.clone(), results.map(|all| all.iter().zip(&self.stays_shared).map(whole).collect_cold()));
        let is_divisible =
            results.is_some() && !self.stays_shared.contains(&true) && first_effect(&self.code).is_none();
        let parts = self.program(inputs)?.filter(|_| is_divisible).and_then(|program| Parts::of(self, &program));
        let run = move |inputs: &[Tensor]| match &parts {
            Some(parts) if inputs.iter().all(Tensor::is_only_data) => {
                parts.run(&this.batched(inputs).collect_cold::<Vec<_>>())
            }
            _ => this.run(inputs),
        };
        deferred(Box::new(run), inputs, self.stays_shared.len(), metas)
    }

    pub(super) fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        // No effect has taken place when this is found.
        self.run_together(inputs)
            .or_else(|error| if Unbatchable::caused(&error) { self.run_in_turn(inputs, &error) } else { Err(error) })
    }

    fn batched(&self, inputs: &[Tensor]) -> impl Iterator<Item = Batched> {
        let input =
            |(tensor, &is_shared): (&Tensor, &bool)| Batched { tensor: tensor.clone(), count: self.count, is_shared };
        inputs.iter().zip(&self.is_shared).map(input)
    }

    fn data(&self, inputs: &[Tensor]) -> Result<Vec<Datum>> {
        self.batched(inputs).map(Datum::of_batch).collect_cold()
    }

    /// The function value and its arguments.
    fn call_on(&self, mut inputs: Vec<Datum>) -> Vec<Datum> {
        let captures = if let Body::Graph(graph) = self.code.body() { graph.captures.len() } else { 0 };
        let function = Datum::closure(self.code.clone(), inputs.drain(..captures).collect_cold());
        inputs.insert(0, function);
        inputs
    }

    fn run_together(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let results = self.together.call(&self.call_on(self.data(inputs)?))?;
        let result = |(index, &stays): (usize, &bool)| {
            let result = results.item(&Kind::Part(index))?.batched(self.count)?;
            ensure!(
                result.is_shared || !stays,
                Value,
                "result {index} of `vmap` has no axis, but differs between the examples"
            );
            Ok(if stays { result.tensor } else { result.stacked() })
        };
        self.stays_shared.iter().enumerate().map(result).collect_cold()
    }

    fn run_in_turn(&self, inputs: &[Tensor], cause: &Error) -> Result<Vec<Tensor>> {
        let cause = || Error::new(cause.kind(), cause);
        if self.count == 0 || self.stays_shared.contains(&true) {
            return Err(cause());
        }
        let examples = self.batched(inputs).map(|input| examples_of(&input)).collect_cold::<Result<Vec<_>>>()?;
        let one = |index: usize| {
            self.in_turn
                .call(&self.call_on(examples.iter().map(|input| Datum::Tensor(input[index].clone())).collect_cold()))
        };
        let results = (0..self.count).map(one).collect_cold::<Result<Vec<_>>>()?;
        let stack = |index: usize| {
            let own = |result: &Datum| result.item(&Kind::Part(index))?.tensor().cloned();
            let all = results.iter().map(own).collect_cold::<Result<Vec<_>>>()?;
            let failed = all.iter().find(|tensor| tensor.error().is_some()).cloned();
            failed.map_or_else(|| stacked(&all).map_err(|_| cause()), Ok)
        };
        (0..self.stays_shared.len()).map(stack).collect_cold()
    }
}

fn is_straight(program: &Program) -> bool {
    program.functions[0].instructions.iter().all(|instruction| matches!(instruction.action, Action::Run(_)))
}

fn first_effect(code: &Code) -> Option<&'static str> {
    let Body::Graph(graph) = code.body() else { return None };
    graph.body.iter().find_map(|stmt| match &stmt.kind {
        Kind::Primitive(site) => {
            Some(site.op.as_ref().declaration()).filter(|one| has_effects(one)).map(|one| one.name)
        }
        Kind::Closure(nested) => first_effect(nested),
        _ => None,
    })
}
