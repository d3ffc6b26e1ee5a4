//! A loop or a branch of fixed types, as one call whose bodies are blocks.

use std::fmt::{self, Display};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::{Block, Call, Emitter, Origin, Reg, Statement};
use crate::primitive::{Binding, Bound, Mask, Op};
use crate::scope::Scope;
use crate::util::{CollectCold, fresh_id, lock};
use crate::value::{Abstracts, Array, Layout};
use crate::{Abstract, error};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trips {
    /// This many, which is at least one.
    Fixed(usize),
    /// For as long as the first carried value, a bool, is true.
    While,
    /// As many as the first shared input says.
    Given,
}

/// The inputs are the carried values, the sliced ones and the shared ones. The outputs are the carried values and the
/// stacked ones. The step has the same, with one row in place of each that is sliced or stacked.
#[derive(Clone, Copy)]
pub(crate) struct Loop {
    pub(crate) trips: Trips,
    /// Whether it goes from the last row to the first.
    pub(crate) is_reversed: bool,
    pub(crate) carried: usize,
    pub(crate) sliced: usize,
}

impl Loop {
    pub(crate) fn first_shared(self) -> usize {
        self.carried + self.sliced
    }

    /// What holds one `row` for each trip.
    pub(crate) fn all_of(self, row: &Abstract) -> Abstract {
        match self.trips {
            Trips::Fixed(count) => row.with_shape(row.shape.inserting(0, count)),
            Trips::While | Trips::Given => Abstract { layout: Layout::Stack, ..row.clone() },
        }
    }
}

impl Display for Loop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.trips {
            Trips::Fixed(count) => write!(f, "{count} trips"),
            Trips::While => f.write_str("while true"),
            Trips::Given => f.write_str("as many trips as given"),
        }?;
        write!(
            f,
            "{}, carried={}, sliced={}",
            if self.is_reversed { ", backwards" } else { "" },
            self.carried,
            self.sliced
        )
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Control {
    /// Runs the first body if the first input is true, and else the second. Both take all the inputs.
    Branch,
    Loop(Loop),
}

/// Says that a flow computes all that another one does, so that one need not run.
pub(crate) struct Extension {
    pub(crate) of: u64,
    /// Where each input and each output of the other one stands in this one.
    pub(crate) inputs: Vec<usize>,
    pub(crate) outputs: Vec<usize>,
}

/// What a dependence passes through.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Through {
    Values,
    Gradients,
}

pub(crate) struct Flow {
    pub(crate) id: u64,
    pub(crate) control: Control,
    pub(crate) bodies: Vec<Block>,
    pub(crate) extends: Option<Extension>,
    pub(crate) inputs: Abstracts,
    pub(crate) outputs: Abstracts,
    /// How deep the flows in it nest, counting itself.
    pub(crate) height: usize,
    /// The answers of `needed_for`, without which nested loops would take exponential time.
    needs: Mutex<FxHashMap<(Mask, Through), Mask>>,
}

impl Flow {
    pub(crate) fn new(control: Control, bodies: Vec<Block>, extends: Option<Extension>) -> Arc<Self> {
        let body = &bodies[0];
        let mut inputs: Abstracts = body.inputs.iter().cloned().collect();
        let mut outputs: Abstracts = body.outputs.iter().map(|&reg| body.abstract_of(reg).clone()).collect_cold();
        if let Control::Loop(looping) = control {
            let rows =
                inputs[looping.carried..looping.first_shared()].iter_mut().chain(&mut outputs[looping.carried..]);
            rows.for_each(|row| *row = looping.all_of(row));
        }
        let inner = bodies.iter().flat_map(|body| &body.statements).filter_map(|one| one.call.flow.as_ref());
        let height = 1 + inner.map(|flow| flow.height).max().unwrap_or(0);
        Arc::new(Self { id: fresh_id(), control, bodies, extends, inputs, outputs, height, needs: Mutex::default() })
    }

    /// The inputs that the `kept` outputs depend on. A carried value counts if they depend on it at any trip.
    pub(crate) fn needed_for(&self, kept: &[bool], through: Through) -> Mask {
        let key = (Mask::from(kept), through);
        if let Some(known) = lock(&self.needs).get(&key) {
            return known.clone();
        }
        let (mut kept, mut needed) = (key.0.clone(), Mask::from_elem(false, self.inputs.len()));
        let decider = match self.control {
            Control::Branch | Control::Loop(Loop { trips: Trips::While, .. }) => Some(0),
            Control::Loop(looping) => (looping.trips == Trips::Given).then(|| looping.first_shared()),
        };
        decider.filter(|_| through == Through::Values).into_iter().for_each(|at| needed[at] = true);
        let carried = if let Control::Loop(looping) = self.control { looping.carried } else { 0 };
        loop {
            for body in &self.bodies {
                needed.iter_mut().zip(body.live(&kept, through)).for_each(|(needed, is_live)| *needed |= is_live);
            }
            let is_complete = (0..carried).all(|at| kept[at] || !needed[at]);
            (0..carried).for_each(|at| (kept[at], needed[at]) = (kept[at] | needed[at], kept[at] | needed[at]));
            if is_complete {
                lock(&self.needs).insert(key, needed.clone());
                return needed;
            }
        }
    }

    /// How it runs as a call of `op` on its own.
    pub(crate) fn binding(self: &Arc<Self>, op: Op, scope: Scope) -> Binding {
        let call = Arc::new(Call::new(op.as_ref(), self.inputs.clone(), self.inside_a_plan(), scope));
        // Symbolic zeros absorb NaN, so each pattern of them has a plan.
        let plans = Mutex::new(FxHashMap::<Mask, (Arc<Block>, Vec<Reg>)>::default());
        let run = move |inputs: &[&Array]| {
            let zeros = inputs.iter().map(|input| input.is_symbolic_zero()).collect_cold();
            let (block, read) = lock(&plans).entry(zeros).or_insert_with_key(|zeros| alone(&call, zeros)).clone();
            block.run(&read.iter().map(|&at| inputs[at as usize]).collect_cold::<Vec<_>>(), false)
        };
        Binding { bound: Bound::Kernel(Box::new(run)), ..self.inside_a_plan() }
    }

    pub(super) fn inside_a_plan(self: &Arc<Self>) -> Binding {
        let unbound = Bound::Kernel(Box::new(|_| Err(error!(General, "a loop or branch runs only as register code"))));
        let label = if let Control::Branch = self.control { "Branch" } else { "Loop" };
        Binding { flow: Some(self.clone()), ..Binding::of(self.outputs.clone(), unbound).labelled(label) }
    }
}

/// A block of one call, and the positions of the inputs that it takes.
fn alone(call: &Arc<Call>, zeros: &[bool]) -> (Arc<Block>, Vec<Reg>) {
    let mut emitter = Emitter::new(true);
    let input = |(meta, &is_zero): (&Abstract, &bool)| match is_zero {
        true => emitter.constant(Array::symbolic_zeros(meta.clone())),
        false => emitter.unknown(Some(meta.clone())),
    };
    let (inputs, mut statements) = (call.inputs.iter().zip(zeros).map(input).collect_cold(), Vec::new());
    let outputs = emitter.emit(call, inputs, Origin::default(), |statement| statements.push(statement));
    let (block, read) = Block::new(&emitter, statements, &outputs);
    (Arc::new(block), read)
}

impl Block {
    /// The registers that the `kept` outputs depend on. Unlike `needed_for`, this looks into loops and branches.
    pub(crate) fn live(&self, kept: &[bool], through: Through) -> Vec<bool> {
        let mut live = vec![false; self.register_count()];
        self.outputs.iter().zip(kept).for_each(|(&reg, kept)| live[reg as usize] |= kept);
        for statement in self.statements.iter().rev() {
            for (&reg, is_needed) in statement.inputs.iter().zip(statement.reads(&live, through)) {
                live[reg as usize] |= is_needed;
            }
        }
        live
    }
}

impl Statement {
    pub(super) fn is_needed(&self, live: &[bool]) -> bool {
        self.call.declaration.effects || self.outputs().any(|reg| live[reg as usize])
    }

    /// Which inputs its `live` outputs depend on.
    pub(super) fn reads(&self, live: &[bool], through: Through) -> Mask {
        let call = &self.call;
        let counts = |(reg, meta): (Reg, &Abstract)| {
            live[reg as usize] && (through == Through::Values || meta.is_differentiable())
        };
        let kept: Mask = self.outputs().zip(&call.outputs).map(counts).collect_cold();
        match &call.flow {
            _ if !kept.contains(&true) && !call.declaration.effects => Mask::from_elem(false, self.inputs.len()),
            Some(flow) => flow.needed_for(&kept, through),
            None if through == Through::Gradients => call.carries.clone(),
            None => Mask::from_elem(true, self.inputs.len()),
        }
    }
}
