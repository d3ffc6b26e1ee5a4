//! Lowers the bodies of loops and branches, with what is known around them. Work that no trip changes leaves its loop.

use std::mem::{replace, take};
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::Lowering;
use super::absence::{Presence, flag_meta};
use crate::plan::{Block, Call, Control, Facts, Flow, Loop, Origin, Reg, Regs, Statement, Trips};
use crate::primitive::Bound;
use crate::util::{CollectCold, chosen, fresh_id};
use crate::value::Array;

/// Statements, and the registers of their results.
type Body = (Vec<Statement>, Vec<Reg>);

impl Lowering {
    pub(super) fn flow(&mut self, call: &Arc<Call>, flow: &Flow, inputs: &[Reg], origin: Origin) -> Vec<Reg> {
        match flow.control {
            Control::Branch => self.branch(call, &flow.bodies, inputs, origin),
            Control::Loop(looping) => self.repeat(call, looping, &flow.bodies[0], inputs, origin),
        }
    }

    /// Lowers a body apart from what is around it, with all its results clean.
    fn body(&mut self, block: &Block, inputs: &[Reg]) -> Body {
        let around = (take(&mut self.statements), replace(&mut self.emitter.body, fresh_id()));
        let outputs = self.block(block, inputs, None).into_iter().map(|reg| self.cleaned(reg)).collect_cold();
        self.emitter.body = around.1;
        (replace(&mut self.statements, around.0), outputs)
    }

    /// The values, followed by the flags of those that are `flagged`.
    fn with_flags(&mut self, values: &[Reg], flagged: &[bool]) -> Vec<Reg> {
        let flags = chosen(values, flagged).into_iter().map(|&reg| self.flag(reg));
        values.iter().copied().chain(flags).collect_cold()
    }

    /// The opposite of [`with_flags`](Self::with_flags).
    fn take_flags(&mut self, all: &[Reg], flagged: &[bool]) {
        for (&reg, &flag) in chosen(all, flagged).into_iter().zip(&all[flagged.len()..]) {
            self.set_presence(reg, Presence { flag, is_clean: true });
        }
    }

    fn emit_flow(&mut self, model: &Call, flow: &Arc<Flow>, inputs: &[Reg], origin: Origin) -> Regs {
        self.emit(&Arc::new(model.auxiliary(flow.inputs.clone(), flow.inside_a_plan())), inputs.into(), origin)
    }

    fn branch(&mut self, call: &Call, arms: &[Block], inputs: &[Reg], origin: Origin) -> Vec<Reg> {
        if let Some(known) = self.emitter.constant_in(inputs[0]) {
            return self.block(&arms[usize::from(known.as_slice() != Some(&[true]))], inputs, None);
        }
        let [mut then, mut otherwise] = [0, 1].map(|arm| self.body(&arms[arm], inputs));
        let is_flagged = |(&a, &b): (&Reg, &Reg)| self.may_be_absent(a) || self.may_be_absent(b);
        let flagged: Vec<bool> = then.1.iter().zip(&otherwise.1).map(is_flagged).collect_cold();
        (then.1, otherwise.1) = (self.with_flags(&then.1, &flagged), self.with_flags(&otherwise.1, &flagged));
        let read = Block::taking(&self.emitter, &inputs[..1], then.0.clone(), &then.1).1;
        let (otherwise, read) = Block::taking(&self.emitter, &read, otherwise.0, &otherwise.1);
        let then = Block::taking(&self.emitter, &read, then.0, &then.1).0;
        let outputs = self.emit_flow(call, &Flow::new(Control::Branch, vec![then, otherwise], None), &read, origin);
        self.take_flags(&outputs, &flagged);
        outputs[..flagged.len()].to_vec()
    }

    fn repeat(&mut self, call: &Call, looping: Loop, step: &Block, inputs: &[Reg], origin: Origin) -> Vec<Reg> {
        let (Loop { trips, carried, .. }, first_shared) = (looping, looping.first_shared());
        let initial: Vec<Reg> = inputs[..carried].iter().map(|&reg| self.cleaned(reg)).collect_cold();
        let (mut rows, mut sliced) = (Vec::new(), Vec::new());
        for (&whole, row) in inputs[carried..first_shared].iter().zip(&step.inputs[carried..]) {
            if self.emitter.is_zero(whole) {
                rows.push(self.emitter.constant(Array::symbolic_zeros(row.clone())));
                continue;
            }
            if let Some(&(_, same)) = sliced.iter().find(|other: &&(Reg, Reg)| other.0 == whole) {
                rows.push(same);
                continue;
            }
            let row = self.emitter.unknown(Some(row.clone()));
            self.presence(whole).into_iter().for_each(|presence| self.set_presence(row, presence));
            rows.push(row);
            sliced.push((whole, row));
        }
        let mut flagged: Vec<bool> = initial.iter().map(|&reg| self.may_be_absent(reg)).collect_cold();
        let (state, (statements, results)) = loop {
            let flags = flagged.iter().filter(|&&is_flagged| is_flagged).map(|_| flag_meta());
            let metas = step.inputs[..carried].iter().cloned().chain(flags);
            let state: Vec<Reg> = metas.map(|meta| self.emitter.unknown(Some(meta))).collect_cold();
            self.take_flags(&state, &flagged);
            let body = self.body(step, &[&state[..carried], &rows, &inputs[first_shared..]].concat());
            let found: Vec<bool> = (0..carried).map(|at| flagged[at] || self.may_be_absent(body.1[at])).collect_cold();
            if replace(&mut flagged, found) == flagged {
                break (state, body);
            }
        };
        let count = &inputs[first_shared..][..usize::from(trips == Trips::Given)];
        let given = [&state[..], &sliced.iter().map(|one| one.1).collect_cold::<Vec<_>>()].concat();
        let statements = self.hoisted(statements, &given, matches!(trips, Trips::Fixed(_)));
        let next = [&self.with_flags(&results[..carried], &flagged), &results[carried..]].concat();
        let (step, mut read) = Block::taking(&self.emitter, &[&given, count].concat(), statements, &next);
        let outer = self.with_flags(&initial, &flagged).into_iter().chain(sliced.iter().map(|one| one.0));
        read.iter_mut().zip(outer).for_each(|(reg, outer)| *reg = outer);
        let control = Control::Loop(Loop { carried: state.len(), sliced: sliced.len(), ..looping });
        let outputs = self.emit_flow(call, &Flow::new(control, vec![step], None), &read, origin);
        let flags = &mut outputs[carried..].iter();
        for at in (0..carried).filter(|&at| flagged[at]) {
            // After a trip or more, the last one decides.
            let may_stay = !matches!(trips, Trips::Fixed(_)) || self.may_be_absent(results[at]);
            if let Some(&flag) = flags.next().filter(|_| may_stay) {
                self.set_presence(outputs[at], Presence { flag, is_clean: true });
            }
        }
        // Equal rows make one stack.
        let stack = |row: &Reg| {
            outputs[state.len() + results[carried..].iter().position(|first| first == row).unwrap_or_default()]
        };
        outputs[..carried].iter().copied().chain(results[carried..].iter().map(stack)).collect_cold()
    }

    /// Moves the statements that do not depend on `changing` ahead of the loop, and returns the others. A kernel, which
    /// may fail on its data, stays unless the loop `always_runs`.
    fn hoisted(&mut self, mut statements: Vec<Statement>, changing: &[Reg], always_runs: bool) -> Vec<Statement> {
        let mut changing: FxHashSet<Reg> = changing.iter().copied().collect();
        let is_invariant = |statement: &mut Statement| {
            let may_fail = matches!(statement.call.bound, Bound::Kernel(_) | Bound::Composition);
            let stays = may_fail && !always_runs || statement.inputs.iter().any(|reg| changing.contains(reg));
            changing.extend(statement.outputs().filter(|_| stays));
            !stays
        };
        self.statements.extend(statements.extract_if(.., is_invariant));
        statements
    }
}
