//! One step: the outputs of a program and their derivatives, in either mode.

use bprop::DTypeExt;
use bprop::inspect::{Drawing, Stage, draw};
use bprop::ops::{OnesLikeExt, ZerosLikeExt};
use bprop::{Frozen, Operand, Result, Tensor, Tree, ensure, jit, jvp, vjp};

use super::program::Body;
use super::{Case, interpret, trace};

/// Which engine runs a case.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Mode {
    /// Run each node at once, and record a tape
    Eager,
    /// Compile the program and its derivatives first
    Graph,
}

/// What a step computes of a case that has tangents.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Everything,
    AllButJvp,
}

/// What is drawn of a case.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Shown {
    /// The program that computes the outputs
    Program,
    /// The program that also computes the gradients, with every rule expanded
    Gradient,
    /// That program as graph mode runs it, in fused groups
    Plan,
}

/// The data of a case, none of which is a constant of the compiled step.
#[derive(Tree)]
pub struct Arguments {
    pub inputs: Vec<Tensor>,
    pub douts: Option<Vec<Option<Tensor>>>,
    pub tangents: Option<Vec<Tensor>>,
}

#[derive(Tree)]
pub struct Results {
    pub outputs: Vec<Tensor>,
    pub grads: Vec<Tensor>,
    pub jvp: Option<Vec<Tensor>>,
    pub hvp: Option<Vec<Tensor>>,
}

/// A program, and the inputs with respect to which it is differentiated.
pub struct Problem {
    pub(super) program: Body,
    wrt: Vec<Variable>,
}

pub(super) struct Variable {
    pub(super) input: usize,
    is_float: bool,
}

impl Problem {
    pub fn new(program: Body, wrt: Vec<usize>, inputs: &[Tensor]) -> Result<Self> {
        let variable =
            |input: usize| Ok(Variable { input, is_float: inputs[input].meta()?.dtype().is_differentiable() });
        Ok(Self { program, wrt: wrt.into_iter().map(variable).collect::<Result<_>>()? })
    }

    pub(super) fn floats(&self) -> impl Iterator<Item = &Variable> {
        self.wrt.iter().filter(|variable| variable.is_float)
    }
}

impl Case {
    /// A function that runs one step each time it is called. In graph mode the first call compiles it.
    pub fn stepper(&self, mode: Mode, wanted: Wanted) -> Box<dyn Fn() -> Result<Results> + '_> {
        let Self { problem, arguments, .. } = self;
        match mode {
            Mode::Eager => Box::new(move || Step { problem, arguments, run: interpret::run }.results(wanted)),
            Mode::Graph => {
                let compiled = jit(move |arguments| Step { problem, arguments, run: trace::run }.results(wanted));
                Box::new(move || compiled(arguments))
            }
        }
    }

    /// One of the programs that graph mode makes of this case, with the case's names in it.
    pub fn drawing(&self, shown: Shown) -> Result<Drawing> {
        let Self { problem, arguments, .. } = self;
        let step = |arguments: &_| Step { problem, arguments, run: trace::run_named }.results(Wanted::AllButJvp);
        let program = |inputs: &Vec<Tensor>| trace::run_named(&problem.program, inputs.clone());
        match shown {
            Shown::Program => draw(program, &arguments.inputs, Stage::Expanded),
            Shown::Gradient => draw(step, arguments, Stage::Expanded),
            Shown::Plan => draw(step, arguments, Stage::Fused),
        }
    }
}

/// The float entries of `wrt`, or something for each of them.
type Primals = Vec<Tensor>;

pub(super) struct Step<'a> {
    pub(super) problem: &'a Problem,
    pub(super) arguments: &'a Arguments,
    pub(super) run: fn(&Body, Vec<Tensor>) -> Result<Vec<Tensor>>,
}

impl Step<'_> {
    pub(super) fn results(&self, wanted: Wanted) -> Result<Results> {
        let primals = self.problem.floats().map(|variable| self.arguments.inputs[variable.input].clone()).collect();
        let Some(tangents) = &self.arguments.tangents else {
            let (grads, Frozen(outputs)) = self.gradients(&primals)?;
            return Ok(Results { outputs, grads: self.with_zeros(grads), jvp: None, hvp: None });
        };
        let tangents = tangents.iter().zip(&self.problem.wrt).filter(|(_, variable)| variable.is_float);
        let tangents: Primals = tangents.map(|(tangent, _)| tangent.clone()).collect();
        let ((grads, outputs), pullback) = vjp(|primals| self.gradients(primals), &primals)?;
        let seeds = (tangents, outputs);
        let hvp = pullback.apply_once(&seeds)?;
        let (tangents, Frozen(outputs)) = seeds;
        let forward = (wanted == Wanted::Everything).then(|| jvp(|primals| self.outputs(primals), &primals, &tangents));
        let jvp = forward.transpose()?.map(|(_, derivatives)| derivatives);
        Ok(Results { outputs, grads: self.with_zeros(grads), jvp, hvp: Some(self.with_zeros(hvp)) })
    }

    fn outputs(&self, primals: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut inputs = self.arguments.inputs.clone();
        self.problem.floats().zip(primals).for_each(|(variable, primal)| inputs[variable.input] = primal.clone());
        (self.run)(&self.problem.program, inputs)
    }

    /// The gradients, and the outputs of the same run.
    fn gradients(&self, primals: &Primals) -> Result<(Primals, Frozen<Vec<Tensor>>)> {
        let douts = self.arguments.douts.as_ref();
        let seeded_and_all = |primals: &Primals| {
            let outputs = self.outputs(primals)?;
            douts.map_or(Ok(()), |douts| require_fitting(douts, &outputs))?;
            let seeded = outputs.iter().enumerate().filter(|&(index, _)| douts.is_none_or(|all| all[index].is_some()));
            Ok((seeded.map(|(_, output)| output.clone()).collect::<Vec<_>>(), Frozen(outputs)))
        };
        let ((seeded, outputs), pullback) = vjp(seeded_and_all, primals)?;
        let seeds = match douts {
            Some(given) => given.iter().flatten().cloned().collect(),
            None => seeded.iter().map(Tensor::ones_like).collect(),
        };
        let seeds = (seeds, outputs);
        Ok((pullback.apply_once(&seeds)?, seeds.1))
    }

    /// One gradient for each entry of `wrt`, with zeros for those that are not floats.
    fn with_zeros(&self, gradients: Primals) -> Vec<Tensor> {
        let mut gradients = gradients.into_iter();
        let gradient = |variable: &Variable| {
            let found = if variable.is_float { gradients.next() } else { None };
            found.unwrap_or_else(|| self.arguments.inputs[variable.input].zeros_like())
        };
        self.problem.wrt.iter().map(gradient).collect()
    }
}

/// Checks the douts against the float outputs whose shapes are known. The engine checks the rest.
fn require_fitting(douts: &[Option<Tensor>], outputs: &[Tensor]) -> Result<()> {
    for (index, (dout, output)) in douts.iter().zip(outputs).enumerate() {
        if let (Some(Ok(found)), Ok(expected)) = (dout.as_ref().map(Tensor::meta), output.meta()) {
            let fits = found == expected || !expected.dtype().is_differentiable();
            ensure!(fits, Value, "`douts[{index}]`: it is {found}, but its output is {expected}");
        }
    }
    Ok(())
}
