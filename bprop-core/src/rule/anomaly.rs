//! Stops at the first NaN or infinity.
//!
//! The mode is a setting of the scope, so what is compiled under it is cached apart. Each call of the user's is made in
//! a scope that also says where it is written, and its rule is expanded in that scope. The outputs of such a call and
//! the results of every expansion are checked. Nothing else is: a rule may well mask an infinity of its own.

use std::sync::Arc;

use super::marks::{CheckFinite, is_mark};
use crate::engine::batch::ForEach;
use crate::operand::context::{PLACE, SCOPE};
use crate::operand::trace;
use crate::operand::{Tensors, trace_call};
use crate::place::Caller;
use crate::plan::Call;
use crate::primitive::{Op, OpRef, Shared, input_names, output_name};
use crate::scope::{Scope, Watch};
use crate::util::CollectCold;
use crate::value::{Array, Layout, Part};
use crate::{Abstract, BpropHandle, Declaration, Error, Payload, Result, Tensor, error};

/// Runs `body`, in which the first NaN or infinity is an error: in an output, a gradient or a forward derivative.
///
/// The error names the primitive and the line that called it, and for a gradient also the input and the rule. It holds
/// on this thread, in both engines and at every order. Nothing is fused meanwhile, so it is slow.
///
/// ```
/// # use bprop::{Tensor, grad, inspect::detect_anomalies};
/// let error = detect_anomalies(|| grad(|x: &Tensor| 1e-10 / x)(&Tensor::scalar(1e-200))).unwrap_err();
/// assert!(error.to_string().starts_with("Div: -inf in the gradient of `y`, by the rule at "));
/// ```
pub fn detect_anomalies<R>(body: impl FnOnce() -> R) -> R {
    Scope::current().detecting_anomalies(true).enter(body)
}

/// Whether anomalies are being detected on this thread.
#[inline]
pub fn is_on() -> bool {
    SCOPE.read(Scope::detects_anomalies)
}

fn watch() -> Option<Watch> {
    SCOPE.read(|scope| scope.watch().cloned())
}

/// The watch, where calls are the user's own.
fn users_watch() -> Option<Watch> {
    watch().filter(|watch| watch.inside.is_none())
}

/// Makes a call in a scope that says where it is written, and checks the outputs that have data.
#[cold]
pub(crate) fn watched(
    op: OpRef<'_>,
    inputs: &[&Tensor],
    caller: Caller,
    call: &dyn Fn() -> Result<Tensors>,
) -> Result<Tensors> {
    if users_watch().is_none() {
        return call();
    }
    let place = PLACE.get();
    let watch = Watch { caller: caller.filter(|_| place.is_none()), place, ..Watch::default() };
    Scope::current().watching(Some(watch)).enter(|| checked_outputs(op, inputs, call()?))
}

/// The outputs of a call that was made in this scope, unless one has an anomaly.
pub(crate) fn checked_outputs(op: OpRef<'_>, inputs: &[&Tensor], outputs: Tensors) -> Result<Tensors> {
    for (index, output) in outputs.iter().enumerate() {
        if let Some(check) = output.known_meta().and_then(|meta| Check::of_output(op, index, meta))
            && let Ok(data) = output.concrete()
        {
            check.run(data, &inputs.iter().filter_map(|input| input.concrete().ok()).collect_cold::<Vec<_>>())?;
        }
    }
    Ok(outputs)
}

/// Runs `body`, whose calls are part of a rule or a composition of `primitive`.
#[inline]
pub(crate) fn inside<R>(primitive: &'static str, body: impl FnOnce() -> R) -> R {
    if is_on() { scope_inside(primitive, &Scope::current()).enter(body) } else { body() }
}

/// The present scope, for the insides of a call of `primitive` that was made in `made_in`.
#[cold]
pub(crate) fn scope_inside(primitive: &'static str, made_in: &Scope) -> Scope {
    let watch = made_in.watch().cloned().unwrap_or_default();
    Scope::current().watching(Some(Watch { inside: watch.inside.or(Some(primitive)), transposing: false, ..watch }))
}

/// `scope`, for expanding a rule that is to be transposed.
pub(crate) fn transposing(scope: &Scope) -> Scope {
    let marked = |watch: &Watch| scope.watching(Some(Watch { transposing: true, ..watch.clone() }));
    scope.watch().map_or_else(|| scope.clone(), marked)
}

/// The checks for the results of an expansion. They are made before it is traced.
pub(crate) struct Checks(Vec<Check>);

impl Checks {
    /// One for each input.
    pub(crate) fn of_gradients(call: &Call, rule: &BpropHandle) -> Self {
        Self::new(call, |of| {
            let subject = |name| format!("the gradient of `{name}`{of}, by the rule at {}", rule.location());
            (input_names(call.op.as_ref()).into_iter().map(subject).collect_cold(), "the gradient of its output")
        })
    }

    /// One for each output.
    pub(crate) fn of_tangents(call: &Call) -> Self {
        Self::new(call, |of| {
            let subject = |index| format!("the forward derivative of `{}`{of}", output_name(call.declaration, index));
            ((0..call.outputs.len()).map(subject).collect_cold(), "the tangent of an input")
        })
    }

    fn new(call: &Call, describe: impl FnOnce(&str) -> (Vec<String>, &'static str)) -> Self {
        let Some(watch) = watch().filter(|watch| !watch.transposing && is_checked(call.declaration)) else {
            return Self(Vec::new());
        };
        let name = call.declaration.name;
        let (subjects, source) =
            describe(&watch.inside.map(|_| format!(" of a {name} in its rule")).unwrap_or_default());
        let (primitive, sources) = (watch.inside.or(Some(name)), vec![source.to_owned()]);
        let check = |subject| Check { primitive, subject, sources: sources.clone(), watch: watch.clone() };
        Self(subjects.into_iter().map(check).collect_cold())
    }

    /// The result at `index`, which is computed from `sources`, with its check.
    pub(crate) fn guard(&self, index: usize, result: Tensor, sources: &[Tensor]) -> Result<Tensor> {
        match self.0.get(index) {
            Some(check) => check.guard(result, sources),
            None => Ok(result),
        }
    }
}

/// Checks a whole gradient, whose terms can each be finite while their sum is not.
#[inline]
pub(crate) fn guard_sum(gradient: Tensor) -> Result<Tensor> {
    let Some(watch) = users_watch() else { return Ok(gradient) };
    let subject = "the sum of the gradients of an argument".into();
    Check { primitive: None, subject, sources: Vec::new(), watch }.guard(gradient, &[])
}

/// What is said of a value that has an anomaly.
#[derive(Clone)]
pub(crate) struct Check {
    primitive: Option<&'static str>,
    subject: String,
    /// What the value is computed from. The last name also stands for any further sources.
    sources: Vec<String>,
    watch: Watch,
}

/// A batch of calls has the checks of each one inside it.
fn is_checked(declaration: &Declaration) -> bool {
    !is_mark(declaration) && !declaration.is::<ForEach>()
}

fn can_have_anomaly(meta: &Abstract) -> bool {
    meta.dtype.has_gradient() && matches!(meta.layout, Layout::Dense | Layout::Sparse(_))
}

impl Check {
    /// The check for an output of a call that is made in this scope, if it needs one.
    pub(crate) fn of_output(op: OpRef<'_>, index: usize, meta: &Abstract) -> Option<Self> {
        let declaration = op.declaration();
        let watch = users_watch().filter(|_| can_have_anomaly(meta) && is_checked(declaration))?;
        let subject = match declaration.output_count() {
            Some(1) => "the output".into(),
            _ => format!("the output `{}`", output_name(declaration, index)),
        };
        let sources = input_names(op).into_iter().map(|name| format!("the input `{name}`")).collect_cold();
        Some(Self { primitive: Some(declaration.name), subject, sources, watch })
    }

    /// The identity that makes this check, on a value and then its sources.
    pub(crate) fn into_op(self, sources: usize) -> Op {
        Op {
            primitive: Arc::new(CheckFinite { check: Shared { value: Payload::new(self), holds_payload: false } }),
            groups: [1, sources as u32][..].into(),
        }
    }

    fn guard(&self, value: Tensor, sources: &[Tensor]) -> Result<Tensor> {
        if value.is_symbolic_zero() || !value.known_meta().is_none_or(can_have_anomaly) {
            return Ok(value);
        }
        if !trace::is_active() {
            return self.run(value.concrete()?, &[]).map(|()| value);
        }
        let is_data = |source: &&Tensor| !source.is_symbolic_zero() && source.known_meta().is_none_or(can_have_anomaly);
        let inputs: Vec<&Tensor> = std::iter::once(&value).chain(sources.iter().filter(is_data)).collect_cold();
        Ok(trace_call(self.clone().into_op(inputs.len() - 1).as_ref(), &inputs, None, None)?.swap_remove(0))
    }

    pub(super) fn run(&self, value: &Array, sources: &[&Array]) -> Result<()> {
        let Some((index, element)) = first_anomaly(value)? else { return Ok(()) };
        let among = if value.meta().sparse_format().is_some() { " of the stored values" } else { "" };
        let at = if index.is_empty() { String::new() } else { format!(" at {index:?}{among}") };
        let inherited = sources.iter().enumerate().find_map(|(index, source)| {
            let (name, (_, element)) = (self.sources.get(index).or(self.sources.last())?, first_anomaly(source).ok()??);
            Some(format!("; {name} has {element} already"))
        });
        Err(self.placed(error!(Value, "{element}{at} in {}{}", self.subject, inherited.unwrap_or_default())))
    }

    fn placed(&self, error: Error) -> Error {
        let error = self.primitive.into_iter().fold(error, |error, name| error.within(name, None));
        error.at(self.watch.caller).at_place(&self.watch.place).settled()
    }
}

/// The index and the value of the first element that is not finite.
fn first_anomaly(array: &Array) -> Result<Option<(Vec<usize>, f64)>> {
    fn find(elements: impl Iterator<Item = f64>) -> Option<(usize, f64)> {
        elements.enumerate().find(|(_, element)| !element.is_finite())
    }
    let found = match array.meta() {
        meta if !can_have_anomaly(meta) || array.is_stored_as_zeros() => None,
        meta if meta.sparse_format().is_some() => return first_anomaly(&array.part(Part::Values)?),
        _ if let Some(elements) = array.as_slice::<f32>() => find(elements.iter().copied().map(f64::from)),
        meta => find(array.to_numbers()?.into_iter()).map(|(at, number)| (at / meta.dtype.part_count(), number)),
    };
    let shape = &array.meta().shape;
    let index =
        |position: usize| (0..shape.len()).map(|axis| position / shape.around(axis).2 % shape[axis]).collect_cold();
    Ok(found.map(|(position, element)| (index(position), element)))
}
