//! A function that is traced at one moment and used at another, and a gradient for it that reads its values.

use rustc_hash::FxHashMap;

use super::outcome::{TracedFunction, parameters_like, unpacked};
use crate::ir::{Body, Code, Flags, Graph, Kind, Stmt, Var};
use crate::operand::trace::{self, Known, Role};
use crate::util::CollectCold;
use crate::{Abstract, Declaration, Node, Result, Tensor, ensure};

/// The graph of a function, which no later change to what the function captured can reach.
pub struct Snapshot {
    code: Code,
    /// What is known of the arguments that it was traced for.
    takes: Vec<Option<Abstract>>,
    results: Vec<Tensor>,
    /// The frame that it was traced in.
    frame: u64,
}

impl Snapshot {
    /// Traces `f` on tensors like `models`. Capturing a tensor that is traced or being differentiated is an error.
    pub fn new(f: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>, models: &[Tensor]) -> Result<Self> {
        let mut frame = 0;
        let traced = TracedFunction::of("snapshot", Role::Program, Flags::default(), || {
            frame = trace::frame()?;
            f(&parameters_like(&models.to_vec()))
        })?;
        let takes = models.iter().map(|model| model.known_meta().cloned()).collect_cold();
        Ok(Self { code: traced.code, takes, results: traced.result, frame })
    }

    /// Traces `backward` on tensors like this function's results. It may use any value that this function made.
    ///
    /// The snapshot takes this function's arguments, its results, and the arguments of `backward`. It computes the
    /// values again from the first two, so a derivative of a result is never taken through the steps that led to it.
    pub fn sequel(&self, backward: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>) -> Result<Self> {
        let body = || backward(&parameters_like(&self.results));
        let traced = TracedFunction::of("sequel", Role::Sequel(self.frame), Flags::default(), body)?;
        let Body::Graph(earlier) = self.code.body() else { unreachable!("tracing gives a graph") };
        let mut graph = Graph { vars: earlier.vars, params: earlier.params.clone(), ..Graph::default() };
        let given = self.results.iter().map(trace::variable).zip(graph.add_params(self.results.len()));
        // A result that is an argument stays that argument.
        let made = given.filter_map(|(var, param)| Some((var.filter(|var| !earlier.params.contains(var))?, param)));
        let captured: Vec<Var> = traced.captured.iter().filter_map(trace::variable).collect_cold();
        let captured = repeat(earlier, &captured, &made.collect_cold(), &mut graph);
        let function = graph.push(Kind::Closure(traced.code), captured);
        let douts = graph.add_params(self.results.len());
        graph.output = graph.push(Kind::Call, std::iter::once(function).chain(douts));
        Ok(Self { code: Code::new("sequel", Body::Graph(graph)), takes: Vec::new(), results: traced.result, frame: 0 })
    }

    /// Calls the function in the rule or composition that is being expanded.
    pub fn emit(&self, arguments: &[Node]) -> Result<Vec<Node>> {
        let function = trace::push(Kind::Closure(self.code.clone()), [], Known::Anything)?;
        let arguments: Vec<Tensor> = arguments.iter().map(|node| node.value()).collect_cold();
        for (given, traced) in arguments.iter().zip(&self.takes) {
            if let (Some(given), Some(traced)) = (given.known_meta(), traced) {
                let fits = given.dtype == traced.dtype && given.shape == traced.shape;
                ensure!(fits, Type, "the function was traced for {traced}, not for {given}");
            }
        }
        Ok(unpacked(&trace::call(&function, &arguments)?, &self.results)?.into_iter().map(Node::new).collect_cold())
    }
}

/// Copies the statements that lead to `wanted` from the parameters and from the `given` variables, and returns the
/// names of `wanted`.
fn repeat(from: &Graph, wanted: &[Var], given: &FxHashMap<Var, Var>, into: &mut Graph) -> Vec<Var> {
    let renamed = |var: &Var| *given.get(var).unwrap_or(var);
    let mut live = vec![false; into.vars as usize];
    wanted.iter().for_each(|var| live[renamed(var) as usize] = true);
    for stmt in from.body.iter().rev() {
        if stmt.outputs.clone().any(|var| live[var as usize]) {
            let mut copy = Stmt { inputs: stmt.inputs.iter().map(renamed).collect_cold(), ..stmt.clone() };
            let reports = |declaration: &Declaration| declaration.effects && declaration.only_watches;
            if matches!(&stmt.kind, Kind::Primitive(site) if reports(site.op.as_ref().declaration())) {
                (copy.kind, copy.inputs) = (Kind::Anew, copy.inputs[..1].into());
            }
            copy.inputs.iter().for_each(|&var| live[var as usize] = true);
            into.body.push(copy);
        }
    }
    into.body.reverse();
    wanted.iter().map(renamed).collect_cold()
}
