//! Checkpointing on a tape: logs the calls that a function makes, and makes them again in place of saving their results.
//!
//! The function's nodes are recorded as usual, so hooks, pruning and captured tensors need no care. Each call is made
//! again just as it was, so the values come back to the bit.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::FunctionContext;
use super::record::TapeNode;
use crate::operand::context::LOG;
use crate::plan::{Call, Origin, Reg, Regs, Statement};
use crate::util::{CollectCold, lock};
use crate::value::{Array, Arrays, Witness};
use crate::{Result, Tensor};

#[derive(Default)]
pub(crate) struct Log {
    /// The register of each array that a call has read or made, by address.
    registers: FxHashMap<usize, (Reg, Witness)>,
    /// For each register, the array if no logged call made it.
    given: Vec<Option<Array>>,
    statements: Vec<Statement>,
    nodes: Vec<Arc<TapeNode>>,
}

/// Whether this thread is inside a checkpointed function.
#[inline]
pub(crate) fn is_checkpointed() -> bool {
    LOG.read(Option::is_some)
}

/// Runs `body`, and then has the nodes that it recorded give up every value that can be computed again.
pub(crate) fn checkpointed<R>(body: impl FnOnce() -> R) -> R {
    if is_checkpointed() {
        return body();
    }
    let (result, log) = LOG.holding(Some(Box::default()), body);
    log.into_iter().for_each(|log| log.discard_saved_values());
    result
}

/// A call with effects must not run twice, so its results count as given.
#[cold]
pub(super) fn log_call(call: &Arc<Call>, inputs: &[&Array], outputs: &Arrays) {
    if !call.declaration.effects {
        LOG.write(|log| log.iter_mut().for_each(|log| log.push(call, inputs, outputs)));
    }
}

#[cold]
pub(super) fn log_node(node: &Arc<TapeNode>) {
    LOG.write(|log| log.iter_mut().for_each(|log| log.nodes.push(node.clone())));
}

impl Log {
    fn register(&mut self, array: &Array, given: Option<&Array>) -> Reg {
        let fresh = self.given.len() as Reg;
        self.given.push(given.cloned());
        self.registers.entry(array.address()).or_insert_with(|| (fresh, array.witness())).0
    }

    fn push(&mut self, call: &Arc<Call>, inputs: &[&Array], outputs: &Arrays) {
        let read = |&input: &&Array| match self.registers.get(&input.address()) {
            Some(&(known, _)) => known,
            None => self.register(input, Some(input)),
        };
        let inputs: Regs = inputs.iter().map(read).collect_cold();
        let first = self.given.len() as Reg;
        outputs.iter().for_each(|output| _ = self.register(output, None));
        self.statements.push(Statement { call: call.clone(), inputs, first, origin: Origin::default() });
    }

    fn computed(&self, saved: &Tensor) -> Option<Reg> {
        let &(reg, _) = self.registers.get(&saved.concrete().ok()?.address())?;
        self.given[reg as usize].is_none().then_some(reg)
    }

    fn discard_saved_values(mut self) {
        let (mut claims, mut changed) = (FxHashMap::<Reg, usize>::default(), Vec::new());
        // From the last node back, so that one which only the log holds lets go of its producers.
        while let Some(node) = self.nodes.pop() {
            let mut places = Vec::new();
            if let Some(context) = lock(&node.state).context.as_mut().filter(|_| Arc::strong_count(&node) > 1) {
                for (place, saved) in context.saved_values().enumerate() {
                    let Some((reg, meta)) = self.computed(saved).zip(saved.known_meta()) else { continue };
                    *saved = saved.around(Array::zeros(meta.clone()));
                    *claims.entry(reg).or_default() += 1;
                    places.push((place, reg));
                }
            }
            changed.extend((!places.is_empty()).then_some((node, places)));
        }
        let replay = Arc::new(Replay::new(self.given, self.statements, claims));
        for (node, places) in changed {
            if let Some(context) = &mut lock(&node.state).context {
                context.discarded = Some(Arc::new(Discarded { replay: replay.clone(), places }));
            }
        }
    }
}

/// The calls that lead from the given arrays to the discarded ones.
struct Replay {
    given: Vec<Option<Array>>,
    /// Each with the registers that it is the last to read.
    statements: Vec<(Statement, Regs)>,
    /// How many saved values each discarded array stands for.
    claims: FxHashMap<Reg, usize>,
    /// What has been computed again, with the claims that are still open.
    ready: Mutex<FxHashMap<Reg, (Array, usize)>>,
}

impl Replay {
    fn new(mut given: Vec<Option<Array>>, all: Vec<Statement>, claims: FxHashMap<Reg, usize>) -> Self {
        let mut live = vec![false; given.len()];
        claims.keys().for_each(|&reg| live[reg as usize] = true);
        let mut statements = Vec::new();
        for statement in all.into_iter().rev() {
            let ending = statement.inputs.iter().copied().filter(|&reg| !live[reg as usize]).collect_cold();
            if statement.keep_if_needed(&mut live) {
                statements.push((statement, ending));
            }
        }
        statements.reverse();
        given.iter_mut().zip(live).filter(|(_, live)| !live).for_each(|(unread, _)| *unread = None);
        Self { given, statements, claims, ready: Mutex::default() }
    }

    fn run(&self) -> Result<FxHashMap<Reg, (Array, usize)>> {
        let mut values = self.given.clone();
        for (statement, ending) in &self.statements {
            let inputs: Vec<&Array> =
                statement.inputs.iter().filter_map(|&reg| values[reg as usize].as_ref()).collect_cold();
            let results = statement.call.run(&inputs)?;
            statement.outputs().zip(results).for_each(|(reg, result)| values[reg as usize] = Some(result));
            ending.iter().for_each(|&reg| values[reg as usize] = None);
        }
        let claimed = |(&reg, &count): (&Reg, &usize)| Some((reg, (values[reg as usize].take()?, count)));
        Ok(self.claims.iter().filter_map(claimed).collect_cold())
    }

    fn claim(&self, reg: Reg) -> Result<Array> {
        let mut ready = lock(&self.ready);
        if !ready.contains_key(&reg) {
            *ready = self.run()?;
        }
        let (array, open) = ready.remove(&reg).expect("a replay computes all that was discarded");
        if open > 1 {
            ready.insert(reg, (array.clone(), open - 1));
        }
        Ok(array)
    }
}

/// The saved values of one node that have to be computed again.
pub(super) struct Discarded {
    replay: Arc<Replay>,
    /// Positions among the saved values, in order.
    places: Vec<(usize, Reg)>,
}

impl FunctionContext {
    fn saved_values(&mut self) -> impl Iterator<Item = &mut Tensor> {
        self.inputs.iter_mut().chain(&mut self.outputs).flatten()
    }

    /// Brings back what a checkpoint discarded.
    #[inline]
    pub(super) fn restore(&mut self) -> Result<()> {
        let Some(discarded) = self.discarded.take() else { return Ok(()) };
        let mut saved: Vec<&mut Tensor> = self.saved_values().collect_cold();
        for &(place, reg) in &discarded.places {
            *saved[place] = saved[place].around(discarded.replay.claim(reg)?);
        }
        Ok(())
    }
}
