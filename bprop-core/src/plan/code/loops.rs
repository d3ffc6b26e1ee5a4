//! Loops and branches in register code.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use smallvec::SmallVec;

use super::arrays::Operand;
use super::compiler::{Compiler, Value};
use super::course::{Course, Place, Progress, Rows};
use super::frame::{Cell, Cells};
use super::small::padded_pairs;
use super::words::Transfer;
use super::{FEW, is_small};
use crate::Abstract;
use crate::plan::steps::Holder;
use crate::plan::{Block, Flow, Loop, Trips};
use crate::primitive::Bound;
use crate::util::CollectCold;
use crate::value::Array;

impl Compiler {
    /// Gives each of the `variables` its value, all at once.
    fn assign(&mut self, variables: &[Value], values: &mut [Value], metas: &[Abstract], needed: &[bool]) {
        let (mut pairs, mut arrays) = (BTreeMap::<usize, Vec<_>>::new(), Vec::<(Operand, u32)>::new());
        let is_in = |cell: &Cell, variable: &Value| {
            variable.cells.iter().flat_map(|cells| cells.first()).any(|first| Rc::ptr_eq(&first.region, &cell.region))
        };
        let mut held = Vec::<Cells>::new();
        for at in (0..variables.len()).filter(|&at| needed[at]) {
            let (value, meta, width) = (&mut values[at], &metas[at], metas[at].dtype.size());
            let Some(target) = &variables[at].cells else {
                let (holder, slot) = (self.holder(value, meta), variables[at].holder.and_then(Holder::slot));
                arrays.iter_mut().filter(|other| other.0.holder == holder).for_each(|other| other.0.is_taken = false);
                arrays.extend(slot.map(|slot| (Operand { holder, is_taken: value.is_owned }, slot)));
                continue;
            };
            let mut cells = self.cells(value, meta);
            if cells.iter().zip(target.iter()).all(|(from, to)| from.at == to.at) {
                continue;
            }
            if cells.iter().any(|cell| variables.iter().any(|variable| is_in(cell, variable))) {
                cells = self.copied(&cells, width);
            }
            pairs.entry(width).or_default().extend(padded_pairs(&cells, target, width));
            held.push(cells);
        }
        pairs.into_iter().for_each(|(width, pairs)| self.words.copy(width, pairs));
        if !arrays.is_empty() {
            self.words.push(move |_, state| {
                let values: SmallVec<[Array; 8]> = arrays.iter().map(|one| state.operand(one.0)).collect_cold();
                arrays.iter().zip(values).for_each(|(one, value)| state.slots[one.1 as usize] = Some(value));
                Ok(())
            });
        }
    }

    pub(super) fn branch(&mut self, flow: &Flow, mut inputs: Vec<Value>, kept: &[bool]) -> Vec<Value> {
        let variable =
            |(meta, &is_kept): (&Abstract, &bool)| if is_kept { self.variable(meta) } else { Value::default() };
        let results: Vec<Value> = flow.outputs.iter().zip(kept).map(variable).collect_cold();
        let condition = self.in_a_row(&mut inputs[0], &flow.inputs[0]);
        let arm = |this: &mut Self, body: &Block| {
            let mut values = this.block(body, inputs.clone(), kept);
            this.assign(&results, &mut values, &flow.outputs, kept);
        };
        // SAFETY: the place is trusted.
        let to_second = self.words.jump(move |frame, _| Ok(unsafe { !frame.at::<bool>(condition).read() }));
        arm(self, &flow.bodies[0]);
        let to_end = self.words.jump(|_, _| Ok(true));
        self.words.land(to_second);
        arm(self, &flow.bodies[1]);
        self.words.land(to_end);
        results
    }

    pub(super) fn repeat(
        &mut self,
        flow: &Flow,
        looping: Loop,
        mut inputs: Vec<Value>,
        (needed, kept): (&[bool], &[bool]),
    ) -> Vec<Value> {
        let (step, carried, first_shared) = (&flow.bodies[0], looping.carried, looping.first_shared());
        let variable =
            |(meta, &is_needed): (&Abstract, &bool)| if is_needed { self.variable(meta) } else { Value::default() };
        let mut results: Vec<Value> = flow.inputs[..carried].iter().zip(needed).map(variable).collect_cold();
        self.assign(&results, &mut inputs, &flow.inputs, needed);
        self.prepare_shared(step, first_shared, &mut inputs, needed);
        let decider = match looping.trips {
            Trips::Fixed(_) => 0,
            Trips::While => self.in_a_row(&mut results[0], &flow.inputs[0]),
            Trips::Given => self.in_a_row(&mut inputs[first_shared], &flow.inputs[first_shared]),
        };
        // These places must last as long as the loop.
        let mut lasting = vec![self.frame.fresh(1, size_of::<Progress>(), false)];
        let mut course =
            Course { looping, progress: lasting[0][0].at, decider, sliced: Vec::new(), stacked: Vec::new() };
        let mut cursor = |this: &mut Self| lasting.push_mut(this.frame.fresh(1, size_of::<usize>(), false))[0].at;
        let mut parameters = results.clone();
        for at in carried..first_shared {
            let row = step.inputs[at].clone();
            parameters.push(if needed[at] { self.room(&row) } else { Value::default() });
            if needed[at] {
                let source = (!is_small(&flow.inputs[at])).then(|| self.holder(&mut inputs[at], &flow.inputs[at]));
                let whole = match source {
                    Some(_) => Place::Array(Holder::Slot(self.slot())),
                    None => Place::Frame(self.in_a_row(&mut inputs[at], &flow.inputs[at])),
                };
                course.sliced.push((Rows { row, whole, cursor: cursor(self), own: place(&parameters[at]) }, source));
            }
        }
        parameters.extend(inputs[first_shared..].iter().map(Value::lent));
        for (meta, &is_kept) in flow.outputs.iter().zip(kept).skip(carried) {
            results.push(if is_kept { self.room(meta) } else { Value::default() });
        }
        let stacks: Vec<(usize, i32)> =
            (carried..kept.len()).filter(|&at| kept[at]).map(|at| (at, cursor(self))).collect_cold();
        for &(at, cursor) in &stacks {
            let (row, whole) = (step.abstract_of(step.outputs[at]).clone(), place(&results[at]));
            course.stacked.push(Rows { row, whole, cursor, own: whole });
        }

        let course = Arc::new(course);
        let own = course.clone();
        let skip = self.words.jump(move |frame, state| own.begin(frame, state).map(|goes_on| !goes_on));
        let start = self.words.here();
        self.load(course.sliced.iter().map(|one| one.0.clone()).collect_cold(), looping.is_reversed);
        let mut next = self.block(step, parameters, &[&needed[..carried], &kept[carried..]].concat());
        let mut stored = course.stacked.clone();
        for (rows, &(at, _)) in stored.iter_mut().zip(&stacks) {
            rows.own = match is_small(&rows.row) {
                true => Place::Frame(self.in_a_row(&mut next[at], &rows.row)),
                false => Place::Array(self.holder(&mut next[at], &rows.row)),
            };
        }
        self.store(stored, looping.is_reversed);
        let is_carried = |value: &Value| next[..carried].iter().any(|other| other.holder == value.holder);
        let ended = next[carried..].iter().filter(|value| value.is_owned && !is_carried(value));
        self.release(ended.filter_map(|value| value.holder).collect_cold());
        self.assign(&results[..carried], &mut next, &flow.inputs, needed);
        let own = course.clone();
        let again = self.words.jump(move |frame, state| own.advance(frame, state));
        self.words.aim(again, start);
        self.words.land(skip);
        if course.has_arrays() {
            self.words.push(move |frame, state| course.end(frame, state));
        }
        results
    }

    /// Converts, once for all trips, the shared values that the step reads as vectors or as arrays.
    fn prepare_shared(&mut self, step: &Block, first_shared: usize, inputs: &mut [Value], needed: &[bool]) {
        for statement in step.statements.iter().filter(|statement| statement.call.flow.is_none()) {
            let call = &statement.call;
            let is_in_frame = call.inputs.iter().chain(&call.outputs).all(is_small);
            for (at, meta) in statement.inputs.iter().map(|&reg| reg as usize).zip(&call.inputs) {
                match call.bound {
                    _ if !(first_shared..inputs.len()).contains(&at) || !needed[at] => {}
                    Bound::Map(_) if is_in_frame && call.outputs[0].size() > FEW => {
                        self.vector(&mut inputs[at], meta, &call.outputs[0].shape);
                    }
                    Bound::Kernel(_) => _ = self.holder(&mut inputs[at], meta),
                    _ if !is_in_frame => _ = self.holder(&mut inputs[at], meta),
                    _ => {}
                }
            }
        }
    }

    /// A place for a value that is written without padding.
    fn room(&mut self, meta: &Abstract) -> Value {
        match is_small(meta) {
            true => Value::in_frame(self.frame.fresh(meta.size(), meta.dtype.size(), false)),
            false => self.variable(meta),
        }
    }

    fn load(&mut self, all: Vec<Rows>, is_reversed: bool) {
        let (small, large) = transfers(all, is_reversed);
        self.words.transfer(small, true);
        for (rows, transfer) in large {
            let (Place::Array(whole), Place::Array(Holder::Slot(slot))) = (rows.whole, rows.own) else { continue };
            self.words.push(move |frame, state| {
                // SAFETY: the cursor is at a row for as long as the loop goes on, and the whole is contiguous.
                let row = unsafe { state.array(whole).window(rows.row.clone(), transfer.step(frame)) };
                state.slots[slot as usize] = Some(row);
                Ok(())
            });
        }
    }

    fn store(&mut self, all: Vec<Rows>, is_reversed: bool) {
        let (small, large) = transfers(all, is_reversed);
        self.words.transfer(small, false);
        for (rows, transfer) in large {
            let Place::Array(row) = rows.own else { continue };
            self.words.push(move |frame, state| {
                // SAFETY: the cursor is at a row like this one, which nothing reads yet.
                unsafe { state.array(row).copy_to(transfer.step(frame)) };
                Ok(())
            });
        }
    }
}

fn place(value: &Value) -> Place {
    let in_frame =
        || Place::Frame(value.cells.iter().flat_map(|cells| cells.first()).next().map_or(0, |first| first.at));
    value.holder.map_or_else(in_frame, Place::Array)
}

/// Those of the rows in the frame, and those of the others.
fn transfers(all: Vec<Rows>, is_reversed: bool) -> (Vec<Transfer>, Vec<(Rows, Transfer)>) {
    let (mut small, mut large) = (Vec::new(), Vec::new());
    for rows in all {
        let bytes = rows.row.bytes();
        let stride = if is_reversed { -(bytes as isize) } else { bytes as isize };
        let transfer = Transfer { cursor: rows.cursor, at: 0, bytes, width: rows.row.dtype.size(), stride };
        match rows.own {
            Place::Frame(at) => small.push(Transfer { at, ..transfer }),
            Place::Array(_) => large.push((rows, transfer)),
        }
    }
    (small, large)
}
