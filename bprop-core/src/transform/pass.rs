//! A backward pass over plain lists of tensors. It knows no trees, so it is compiled only once.

use super::outcome::{TracedFunction, require_floats};
use crate::engine::eager::{Level, Recording, Sweep};
use crate::engine::graph::{check_gradient, k_transform, refuse_effects};
use crate::ir::{Body, Kind};
use crate::operand::trace::{self, Known};
use crate::operand::{Leaves, Report};
use crate::ops::OnesLikeExt;
use crate::rule::anomaly::guard_sum;
use crate::value::blaming_failed_shapes;
use crate::{Result, Tensor, ensure};

/// A function of the tensors that are not frozen.
pub(super) type Flat<'a> = Box<dyn FnOnce(Vec<Tensor>) -> Result<Vec<Tensor>> + 'a>;

enum Record {
    Eager(Level),
    /// The tape that the k-transform returned, and the function that it is of.
    Traced(Tensor, TracedFunction<Vec<Tensor>>),
}

pub(super) struct Pass {
    primals: Vec<Tensor>,
    outputs: Vec<Tensor>,
    record: Record,
    pub(super) report: Report,
}

impl Pass {
    /// Runs `f`, and returns its results with their backward pass.
    pub(super) fn record(f: Flat<'_>, primals: Vec<Tensor>) -> Result<(Vec<Tensor>, Self)> {
        require_floats(&primals)?;
        let report = Report::Dense;
        if trace::is_active() {
            let function = TracedFunction::to_differentiate(|primals: &Vec<Tensor>| f(primals.clone()), &primals)?;
            let [out, tape] = forward(&function, &primals)?;
            let outputs = trace::items(&out, &function.result)?;
            return Ok((outputs.clone(), Self { primals, outputs, record: Record::Traced(tape, function), report }));
        }
        let recording = Recording::start();
        let primals: Vec<Tensor> = primals.iter().map(|primal| recording.leaf(primal)).collect();
        let outputs = blaming_failed_shapes(|| f(primals.clone()))?;
        let record = Record::Eager(recording.clone());
        drop(recording);
        Ok((outputs.iter().map(Tensor::for_user).collect(), Self { primals, outputs, record, report }))
    }

    /// The gradients of a `loss`, which is the first output.
    pub(super) fn of_loss(&mut self, loss: Tensor, report: Report) -> Result<Vec<Tensor>> {
        let seed = match loss.known_meta() {
            Some(meta) => {
                ensure!(meta.dtype.has_gradient(), Type, "a gradient needs a float result, not {meta}");
                ensure!(
                    meta.dtype.is_float(),
                    Type,
                    "a gradient needs a real result, not {meta}; take its `real` or `abs`"
                );
                ensure!(
                    meta.size() == 1,
                    Value,
                    "a gradient needs a result of one element, not {meta}; sum it, or use `vjp`"
                );
                Tensor::ones(meta.dtype, &meta.shape)
            }
            None => loss.ones_like(),
        };
        self.report = report;
        self.pull(vec![Some(seed)], false)
    }

    /// The gradients for one dout of each output. Those of frozen and integer outputs are ignored.
    pub(super) fn of_douts(&self, douts: Leaves<'_>, retain: bool) -> Result<Vec<Tensor>> {
        let seeds = douts.into_iter().zip(&self.outputs).map(|((dout, frozen), output)| {
            (!frozen && output.known_meta().is_none_or(|meta| meta.dtype.has_gradient())).then(|| dout.into_owned())
        });
        self.pull(seeds.collect(), retain)
    }

    /// `seeds` are those of the first outputs.
    fn pull(&self, seeds: Vec<Option<Tensor>>, retain: bool) -> Result<Vec<Tensor>> {
        let seeds = self.outputs.iter().zip(seeds);
        match &self.record {
            Record::Eager(level) => {
                let seeds: Vec<_> = seeds.filter_map(|(output, seed)| Some((output, seed?))).collect();
                Sweep { level, retain, prune: false, report: self.report }
                    .gradients(&seeds, &Vec::from_iter(&self.primals))
            }
            Record::Traced(tape, function) => {
                // A batch takes only tensors. Its examples share the forward pass, which it makes once more.
                let tape = &if trace::is_outside_batch(tape) {
                    if let Body::Graph(graph) = function.code.body() {
                        refuse_effects(graph, "`vmap` of a pullback")?;
                    }
                    forward(function, &self.primals)?[1].clone()
                } else {
                    tape.clone()
                };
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
                self.primals.iter().enumerate().map(gradient).collect()
            }
        }
    }
}

/// The results of a traced function, and its tape.
fn forward(function: &TracedFunction<Vec<Tensor>>, primals: &[Tensor]) -> Result<[Tensor; 2]> {
    let k = k_transform(&function.code, vec![false; function.captured.len()], false)?;
    let pair = trace::call(&trace::push(Kind::Closure(k), &function.captured, Known::Anything)?, primals)?;
    Ok([trace::item(&pair, 0, Known::Anything)?, trace::item(&pair, 1, Known::Anything)?])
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
