//! One run of the checker: which points it visits, and what becomes of a fault at each.

use std::cell::RefCell;
use std::fmt::Display;
use std::time::{Duration, Instant};

use super::numbers::is_single;
use super::point::Point;
use super::shapes::{self, Extents};
use super::sparse::{comparable, rebuilt, variables};
use super::{CheckReport, Checker, batches, declarations, variants};
use crate::error::contain_panic;
use crate::primitive::Op;
use crate::rule::expander::NotWritten;
use crate::rule::registry::StandIn;
use crate::util::CollectCold;
use crate::value::Layout;
use crate::{Abstract, DTypeExt, Declaration, Error, ErrorKind, Operand, Result, Tensor, ensure, error};

/// The elements of an input that cross a vector, a tile and the share of a thread. Each is the one before, doubled often.
pub(super) const SIZES: [usize; 3] = [300, 4_800, 76_800];
/// Inputs stop growing once a gradient takes longer than this, or there are more results.
const LONGEST: Duration = Duration::from_millis(if cfg!(debug_assertions) { 400 } else { 25 });
const MOST_RESULTS: usize = 1 << 18;
/// The most elements of an invented input that is also tried in a batch.
const BATCHED: usize = 2;
/// The most elements of an input that a message lists.
const LISTED: usize = 16;

pub(super) type Flat<'a> = &'a dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>;

/// Why a point does not pass.
pub(super) enum Fault {
    /// Two ways to a number disagree.
    Wrong(Error),
    /// There is no number.
    Refused(Error),
}

impl Fault {
    pub(super) fn wrong(message: impl Display) -> Self {
        Self::Wrong(Error::new(ErrorKind::Value, message))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

pub(super) type Verdict<T = ()> = std::result::Result<T, Fault>;

/// Who chose a point. Where the user did not, only a wrong number fails.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Given,
    /// A sample's inputs with other attributes, or more draws from a domain.
    Adapted,
    /// Other shapes, on which only the first order is checked.
    Invented,
}

/// A primitive's call or a function, over all its tensors.
#[derive(Clone)]
pub(super) struct Subject<'a> {
    pub(super) function: Flat<'a>,
    pub(super) stand_in: Option<StandIn>,
    pub(super) op: Option<&'a Op>,
    pub(super) names: Vec<String>,
    /// The inputs that have a gradient if they are floats.
    pub(super) is_free: Vec<bool>,
}

pub(super) fn has_gradient(tensor: &Tensor) -> bool {
    tensor.known_meta().is_none_or(|meta| meta.dtype.has_gradient())
}

impl Subject<'_> {
    pub(super) fn varied(&self, inputs: &[Tensor]) -> Vec<usize> {
        (0..self.is_free.len()).filter(|&at| self.is_free[at] && has_gradient(&inputs[at])).collect_cold()
    }

    /// Whether it may be run on anything but its samples.
    pub(super) fn is_plain(&self, inputs: &[Tensor]) -> bool {
        let is_dense = |input: &Tensor| input.known_meta().is_some_and(|meta| meta.layout == Layout::Dense);
        let has_effects = |op: &Op| op.as_ref().declaration().effects || op.as_ref().declaration().side_effect_backprop;
        inputs.iter().all(is_dense) && !self.op.is_some_and(has_effects)
    }

    /// Hands `body` the point of these inputs.
    pub(super) fn at(
        &self,
        trial: &Trial<'_>,
        inputs: &[Tensor],
        origin: Origin,
        body: &mut dyn FnMut(&Point<'_>) -> Verdict,
    ) -> Verdict {
        let names: Vec<String> = self.varied(inputs).iter().map(|&at| self.names[at].clone()).collect_cold();
        self.with_function(inputs, |functions, varied, is_single| {
            body(&Point::first(trial, functions, varied, names, origin, is_single)?)
        })
    }

    /// Hands `body` the function from the varied inputs to the float outputs, and its stand-in; those inputs; and
    /// whether anything is rounded to `f32`.
    pub(super) fn with_function<R>(
        &self,
        inputs: &[Tensor],
        body: impl FnOnce([Flat<'_>; 2], Vec<Tensor>, bool) -> Verdict<R>,
    ) -> Verdict<R> {
        let (positions, outputs) = (self.varied(inputs), (self.function)(inputs)?);
        let with = |varied: &[Tensor]| {
            let mut all = inputs.to_vec();
            positions.iter().zip(varied).for_each(|(&at, value)| all[at] = rebuilt(&inputs[at], value));
            all
        };
        let floats = |all: Vec<Tensor>| {
            all.iter()
                .zip(&outputs)
                .filter(|(_, model)| has_gradient(model))
                .map(|(own, _)| comparable(own))
                .collect_cold()
        };
        let actual = |varied: &[Tensor]| (self.function)(&with(varied)).map(floats);
        let reference = |varied: &[Tensor]| {
            self.stand_in.map_or_else(|| actual(varied), |function| Ok(floats(function(&with(varied)))))
        };

        let varied: Vec<Tensor> = positions.iter().map(|&at| variables(&inputs[at])).collect_cold();
        let mut dtypes = varied.iter().chain(&outputs).filter_map(Tensor::known_dtype);
        if let Some(half) = dtypes.find(|dtype| dtype.is_half()) {
            return Err(
                error!(Type, "{half} is too coarse for finite differences; check f32, whose rule it uses").into()
            );
        }
        let is_single = inputs.iter().chain(&outputs).any(|tensor| tensor.known_dtype().is_some_and(is_single));
        body([&actual, &reference], varied, is_single)
    }

    fn describe(&self, inputs: &[Tensor]) -> String {
        let metas: Vec<Abstract> = inputs.iter().flat_map(Tensor::meta).collect_cold();
        self.op.map_or(format!("the function on {metas:?}"), |op| format!("{} on {metas:?}", op.as_ref()))
    }

    fn elements(&self, inputs: &[Tensor]) -> String {
        let listed = |(name, input): (&String, &Tensor)| {
            let array = input.concrete().ok().filter(|array| array.meta().size() <= LISTED)?;
            let numbers = array.to_numbers().ok()?;
            Some(match array.meta().dtype.is_complex() {
                true => format!(", {name} = {:?}", numbers.chunks(2).collect_cold::<Vec<_>>()),
                false => format!(", {name} = {numbers:?}"),
            })
        };
        self.names.iter().zip(inputs).filter_map(listed).collect_cold()
    }
}

pub(super) struct Trial<'a> {
    pub(super) settings: &'a Checker,
    pub(super) is_of_function: bool,
    /// The most elements of an invented input.
    pub(super) largest: usize,
    random: RefCell<fastrand::Rng>,
    report: RefCell<CheckReport>,
}

impl<'a> Trial<'a> {
    pub(super) fn new(settings: &'a Checker, is_of_function: bool) -> Result<Self> {
        ensure!(settings.directions != Some(0), Value, "a check needs at least one direction");
        Ok(Self {
            settings,
            is_of_function,
            largest: SIZES[2],
            random: fastrand::Rng::with_seed(settings.seed).into(),
            report: RefCell::default(),
        })
    }

    pub(super) fn into_report(self) -> CheckReport {
        self.report.into_inner()
    }

    pub(super) fn note(&self, note: impl Display) {
        let (note, notes) = (note.to_string(), &mut self.report.borrow_mut().notes);
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    /// The verdict on data that the checker made up, of which an error is only noted.
    pub(super) fn leniently(&self, what: &str, verdict: impl FnOnce() -> Verdict) -> Verdict {
        match contain_panic(|| Ok(verdict())).unwrap_or_else(|error| Err(error.into())) {
            Err(Fault::Refused(error)) => self.note(format_args!("{what} it gives an error: {error}")),
            verdict => verdict?,
        }
        Ok(())
    }

    pub(super) fn note_called(&self, declaration: &'static Declaration) {
        let called = &mut self.report.borrow_mut().called;
        if !called.iter().any(|known| std::ptr::eq(*known, declaration)) {
            called.push(declaration);
        }
    }

    /// Random numbers of either sign, between 0.5 and 1.5 in size.
    pub(super) fn draws(&self, count: usize) -> Vec<f64> {
        let random = &mut *self.random.borrow_mut();
        (0..count).map(|_| random.f64() * 2.0 - 1.0).map(|draw| draw + 0.5f64.copysign(draw)).collect_cold()
    }

    /// Checks a subject on some inputs, and on other shapes like theirs. The first case of each kind also grows large.
    pub(super) fn case(&self, subject: &Subject<'_>, inputs: &[Tensor], origin: Origin, grows: bool) -> Result<()> {
        let subject = &self.without_unwritten(subject, inputs);
        self.visit(subject, inputs, origin)?;
        if !self.settings.invents || !subject.is_plain(inputs) {
            return Ok(());
        }
        let extents = Extents::of(inputs);
        for other in extents.alike(grows).iter().flat_map(|other| self.resized(subject, inputs, other)) {
            self.visit(subject, &other, Origin::Invented)?;
        }
        extents.classes().into_iter().filter(|_| grows).try_for_each(|class| self.grow(subject, inputs, class))
    }

    /// Checks a subject on complex numbers near some real inputs.
    pub(super) fn complex_case(&self, subject: &Subject<'_>, inputs: &[Tensor], origin: Origin) -> Result<()> {
        let turned = shapes::turned(self, inputs)?;
        self.visit(&self.without_unwritten(subject, &turned), &turned, origin)
    }

    /// Doubles the inputs for as long as that is cheap, since their cost may grow by any power.
    fn grow(&self, subject: &Subject<'_>, inputs: &[Tensor], class: usize) -> Result<()> {
        let (extents, mut visited) = (Extents::of(inputs), None);
        for size in (0..).map(|doublings| (SIZES[0] / 4) << doublings).take_while(|&size| size <= self.largest) {
            let Some(shapes) = extents.grown(class, size).filter(|shapes| visited.as_ref() != Some(shapes)) else {
                continue;
            };
            let Ok(larger) = self.resized(subject, inputs, &shapes) else { break };
            let (start, mut results) = (Instant::now(), 0);
            let mut count = |point: &Point<'_>| {
                results = point.outputs.iter().map(Vec::len).sum();
                Ok(())
            };
            _ = contain_panic(|| Ok(subject.at(self, &larger, Origin::Invented, &mut count)));
            let is_last = size < self.largest && (start.elapsed() > LONGEST || results > MOST_RESULTS);
            if is_last || SIZES.contains(&size) {
                self.visit(subject, &larger, Origin::Invented)?;
                visited = Some(shapes);
            }
            if is_last {
                self.note(format_args!("anything larger than {} would take too long", subject.describe(&larger)));
                break;
            }
        }
        Ok(())
    }

    fn resized(&self, subject: &Subject<'_>, inputs: &[Tensor], extents: &Extents) -> Result<Vec<Tensor>> {
        shapes::resized(self, inputs, &subject.varied(inputs), extents)
    }

    fn without_unwritten<'s>(&self, subject: &Subject<'s>, inputs: &[Tensor]) -> Subject<'s> {
        let is_unwritten = |subject: &Subject<'_>| matches!(subject.at(self, inputs, Origin::Adapted, &mut |_| Ok(())), Err(Fault::Refused(error)) if NotWritten::caused(&error));
        let mut written = subject.clone();
        if subject.is_plain(inputs) && is_unwritten(subject) {
            for at in subject.varied(inputs) {
                let is_free = (0..subject.is_free.len()).map(|other| other == at).collect_cold();
                if is_unwritten(&Subject { is_free, ..subject.clone() }) {
                    self.note(format_args!("the gradient of {} is not written", subject.names[at]));
                    written.is_free[at] = false;
                }
            }
        }
        written
    }

    fn visit(&self, subject: &Subject<'_>, inputs: &[Tensor], origin: Origin) -> Result<()> {
        let (cause, shown) = match self.verdict(subject, inputs, origin) {
            Ok(()) => return Ok(()),
            Err(Fault::Refused(error)) if origin != Origin::Given => {
                self.note(format_args!("{} gives an error: {error}", subject.describe(inputs)));
                return Ok(());
            }
            Err(Fault::Refused(error)) => (error, subject.describe(inputs)),
            Err(Fault::Wrong(error)) => {
                let (inputs, error) = self.shrunk(subject, inputs, origin, error);
                (error, subject.describe(&inputs) + &subject.elements(&inputs))
            }
        };
        Err(Error::new(cause.kind(), format_args!("{cause}; the sample is {shown}")))
    }

    /// The smallest leading parts of the inputs on which a number is still wrong.
    fn shrunk(
        &self,
        subject: &Subject<'_>,
        inputs: &[Tensor],
        origin: Origin,
        mut error: Error,
    ) -> (Vec<Tensor>, Error) {
        let (mut inputs, origin) = (inputs.to_vec(), if origin == Origin::Given { Origin::Adapted } else { origin });
        let shrinks = self.settings.invents && subject.is_plain(&inputs);
        for class in Extents::of(&inputs).classes().into_iter().filter(|_| shrinks) {
            // Two elements still tell a factor from any other mistake.
            let (whole, mut passes, mut fails) = (inputs.clone(), 1, class);
            while fails - passes > 1 {
                let extent = if passes == 1 { 2 } else { passes.midpoint(fails) };
                let Ok(smaller) = self.resized(subject, &whole, &Extents::of(&whole).replacing(class, extent)) else {
                    break;
                };
                match self.verdict(subject, &smaller, origin) {
                    Err(Fault::Wrong(found)) => (inputs, error, fails) = (smaller, found, extent),
                    _ => passes = extent,
                }
            }
        }
        (inputs, error)
    }

    pub(super) fn verdict(&self, subject: &Subject<'_>, inputs: &[Tensor], origin: Origin) -> Verdict {
        let order = if origin == Origin::Invented { self.settings.order.min(1) } else { self.settings.order };
        let is_plain = subject.is_plain(inputs);
        let verdict = || {
            // A false declaration would only confuse what follows.
            subject.op.filter(|_| is_plain).map_or(Ok(()), |op| declarations::of_call(self, op, inputs))?;
            subject.at(self, inputs, origin, &mut |point| {
                point.check(order, is_plain)?;
                if !is_plain || order == 0 {
                    return Ok(());
                }
                variants::check(subject, inputs, point)?;
                let is_batched =
                    subject.op.is_some() && (origin != Origin::Invented || inputs.iter().all(|x| x.size() <= BATCHED));
                if is_batched {
                    self.leniently("under `vmap`", || batches::check(subject, inputs, point))
                } else {
                    Ok(())
                }
            })
        };
        contain_panic(|| Ok(verdict()))?
    }
}
