//! What is checked, with which settings.

use std::fmt::{self, Display};
use std::sync::Arc;

use super::sample;
use super::trial::{Origin, SIZES, Subject, Trial};
use crate::error::contain_panic;
use crate::operand::sample::SEED;
use crate::operand::{dispatch_adapted, leaves, variables, with_leaves};
use crate::primitive::{Erased, Op, input_names};
use crate::rule::registry::{OnComplex, StandIn, dormant_python_bprop, resolve_declared};
use crate::util::CollectCold;
use crate::{
    AttributeValue, DTypeExt, Declaration, Input, Operand, Outcome, Primitive, Result, Sample, Tensor, Tree, ensure,
    with_override,
};

/// Checks the rule and the declarations of a primitive, to second order.
///
/// It takes the primitive's `samples`, also with the attributes of this one, and for an element-wise primitive draws
/// more from its stated domain. The error names the input, the element, both values and the rule's line. [`Checker`]
/// has options.
///
/// ```
/// # use bprop::prelude::*;
/// #[bprop("Sin", scoped)]
/// fn wrong(x: Node, dout: Node) -> Grads {
///     Grads { x: dout * x.sin() }
/// }
///
/// bprop::check(Sin)?;
/// assert!(bprop::with_override(&wrong(), || bprop::check(Sin)).is_err());
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn check<P: Primitive>(primitive: P) -> Result<()> {
    Checker::new().primitive(primitive).map(drop)
}

impl Declaration {
    /// Checks this primitive's rule as [`check`] does, with default attributes and to any order.
    pub fn check(&self, order: usize) -> Result<()> {
        Checker::new().order(order).declared(self).map(drop)
    }
}

/// [`check`] with options, for a primitive or for any function.
///
/// ```
/// # use bprop::v2::{Checker, prelude::*};
/// let (x, w) = (Sample::floats([4, 3]), Sample::floats([3, 2]));
/// Checker::new().order(1).call(MatMul::default(), (&x, &w))?;
/// Checker::new().seed(5).function(|(x, w): &(Tensor, Tensor)| x.matmul(w).tanh(), &(x, w))?;
/// # Ok::<(), bprop::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Checker {
    pub(super) order: usize,
    pub(super) seed: u64,
    pub(super) directions: Option<usize>,
    pub(super) invents: bool,
}

/// What a check that passed could not judge.
#[derive(Clone, Debug, Default)]
pub struct CheckReport {
    pub(super) notes: Vec<String>,
    pub(super) called: Vec<&'static Declaration>,
}

impl CheckReport {
    /// One line for each thing, such as an error on a shape that the checker invented.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The primitives of other crates that were checked on the way, such as a backward kernel.
    pub fn called(&self) -> &[&'static Declaration] {
        &self.called
    }
}

/// The notes, one on each line.
impl Display for CheckReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))
    }
}

impl Default for Checker {
    fn default() -> Self {
        Self::new()
    }
}

impl Checker {
    /// The settings of [`check`].
    pub fn new() -> Self {
        // An invented shape may well make a kernel panic.
        Self { order: 2, seed: SEED, directions: None, invents: cfg!(panic = "unwind") }
    }

    /// The highest order of derivative. A pair of kernels without a composition has only the first.
    pub fn order(self, order: usize) -> Self {
        Self { order, ..self }
    }

    /// Draws other samples, douts and directions.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Takes finite differences along this many random directions of each input, and not element by element. An input
    /// of over 256 elements gets two in any case.
    pub fn directions(self, count: usize) -> Self {
        Self { directions: Some(count), ..self }
    }

    /// Invents no shapes, for a kernel that trusts its caller.
    pub fn given_shapes_only(self) -> Self {
        Self { invents: false, ..self }
    }

    /// Checks a primitive on its samples.
    pub fn primitive<P: Primitive>(&self, primitive: P) -> Result<CheckReport> {
        self.instance(primitive.__erased().shared())
    }

    /// Checks a primitive on its samples, with their attributes alone.
    pub fn declared(&self, declaration: &Declaration) -> Result<CheckReport> {
        let instance = declaration.instantiate(&[]).ok().map(Into::into);
        self.rule(declaration, &|| sample::cases(declaration, instance.clone(), false, self.seed))
    }

    /// Checks one call, with inputs as for [`Primitive::call`].
    pub fn call<P: Primitive>(&self, primitive: P, inputs: impl Input<Tensor>) -> Result<CheckReport> {
        self.sample(P::declaration(), Sample::new(primitive, inputs))
    }

    /// Checks the derivatives of a function at `primals`, and the declarations of your primitives in it.
    pub fn function<P: Tree, O: Outcome>(&self, f: impl Fn(&P) -> O, primals: &P) -> Result<CheckReport> {
        let flat = |inputs: &[Tensor]| Ok(variables(&f(&with_leaves(primals, inputs.iter().cloned())).into_result()?));
        let (inputs, is_free) = leaves(primals).into_iter().map(|(leaf, frozen)| (leaf.into_owned(), !frozen)).unzip();
        self.flat(&flat, inputs, is_free)
    }

    fn flat(&self, function: super::trial::Flat<'_>, inputs: Vec<Tensor>, is_free: Vec<bool>) -> Result<CheckReport> {
        let names = (0..inputs.len()).map(|at| format!("argument {at}")).collect_cold();
        let subject = Subject { function, stand_in: None, op: None, names, is_free };
        let trial = Trial::new(self, true)?;
        contain_panic(|| trial.case(&subject, &inputs, Origin::Given, true)).map(|()| trial.into_report())
    }

    fn instance(&self, instance: Arc<dyn Erased>) -> Result<CheckReport> {
        self.rule(instance.declared(), &|| sample::cases(instance.declared(), Some(instance.clone()), true, self.seed))
    }

    fn sample(&self, declaration: &Declaration, sample: Sample) -> Result<CheckReport> {
        let call = sample.into_call();
        self.rule(declaration, &|| call.clone().map(|(op, inputs)| vec![(op, inputs, Origin::Given)]))
    }

    fn rule(&self, declaration: &Declaration, cases: &dyn Fn() -> Result<Vec<sample::Case>>) -> Result<CheckReport> {
        if !declaration.is_differentiable() {
            // What it declares and what it writes can still be wrong.
            let (trial, cases) = (Trial::new(self, false)?, contain_panic(cases).unwrap_or_default());
            let check = |(at, (op, inputs, _)): (usize, &sample::Case)| {
                with_subject(op, None, &|subject| trial.case(subject, inputs, Origin::Invented, at == 0))
            };
            let verdict = cases.iter().enumerate().filter(|_| !declaration.effects).try_for_each(check);
            return verdict.map(|()| trial.into_report()).map_err(|error| error.within(declaration.name, None));
        }
        // Whoever registered it means to use it.
        if let Some(python) = dormant_python_bprop(declaration) {
            with_override(&python, || self.rule(declaration, cases)).map(drop)?;
        }
        let (handle, mut trial) = (resolve_declared(declaration)?.into_handle()?, Trial::new(self, false)?);
        // Hundreds of unoptimised kernels would take many minutes at the largest size.
        let is_brief = cfg!(debug_assertions) && declaration.is_built_in() && handle.is_derivative();
        if is_brief {
            trial.largest = SIZES[0];
        }
        let check_all = || {
            let cases = cases()?;
            ensure!(
                !cases.is_empty(),
                General,
                "there are no samples; add `fn samples() -> Vec<Sample>` to its `#[forward]`"
            );
            for (at, (op, inputs, origin)) in cases.iter().enumerate() {
                let is_first =
                    at == 0 || *origin == Origin::Adapted && !op.primitive.equals(&*cases[at - 1].0.primitive);
                with_subject(op, handle.stand_in(), &|subject| trial.case(subject, inputs, *origin, is_first))?;
            }
            // A rule that takes complex numbers is held to that, even if no sample has any.
            let is_complex = |(_, inputs, _): &sample::Case| inputs.iter().any(|input| input.dtype().is_complex());
            if handle.on_complex() != OnComplex::Refuses && !cases.iter().any(is_complex) {
                for (at, (op, inputs, _)) in cases.iter().filter(|case| case.2 == Origin::Given).enumerate() {
                    let origin = if at == 0 && !is_brief { Origin::Adapted } else { Origin::Invented };
                    with_subject(op, handle.stand_in(), &|subject| trial.complex_case(subject, inputs, origin))?;
                }
            }
            Ok(())
        };
        let part = format!("checking the rule at {}", handle.location());
        contain_panic(check_all)
            .map(|()| trial.into_report())
            .map_err(|error| error.within(declaration.name, Some(&part)))
    }
}

/// Hands `body` a primitive as a function of all its tensors.
fn with_subject(op: &Op, stand_in: Option<StandIn>, body: &dyn Fn(&Subject<'_>) -> Result<()>) -> Result<()> {
    let function = |inputs: &[Tensor]| dispatch_adapted(op.as_ref(), inputs);
    let names = input_names(op.as_ref()).into_iter().map(|name| format!("`{name}`")).collect_cold();
    let is_free = op.as_ref().owners().map(|owner| owner.differentiable).collect_cold();
    body(&Subject { function: &function, stand_in, op: Some(op), names, is_free })
}

/// Checks a primitive that another language names, on its samples or on these `inputs`.
pub fn check_named(
    checker: &Checker,
    declaration: &'static Declaration,
    attributes: &[(&str, AttributeValue)],
    inputs: Option<&[crate::Argument<Tensor>]>,
) -> Result<CheckReport> {
    let instance = || declaration.instantiate(attributes).map_err(|error| error.within(declaration.name, None));
    match inputs {
        Some(inputs) => checker.sample(declaration, Sample::of(&*instance()?, &crate::operand::Arguments(inputs))),
        None if attributes.is_empty() => checker.declared(declaration),
        None => checker.instance(instance()?.into()),
    }
}
