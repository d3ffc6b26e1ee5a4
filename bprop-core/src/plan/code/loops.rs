//! Loops and branches in register code.

use std::collections::BTreeMap;
use std::rc::Rc;

use smallvec::SmallVec;

use super::arrays::Operand;
use super::compiler::{Compiler, Value};
use super::frame::{Cell, Cells};
use super::small::padded_pairs;
use super::words::{Base, Transfer};
use super::{FEW, State, is_small};
use crate::plan::steps::Holder;
use crate::plan::{Block, Flow, Loop, Trips};
use crate::primitive::Bound;
use crate::value::{Array, Layout};
use crate::{Abstract, Result, ensure, error, interrupt, limits};

/// The trips, of all loops together, after which the host may stop the run.
const POLLED: usize = 1 << 10;
/// The bytes that the largest stack of a loop of unknown length starts with.
const FIRST_ROOM: usize = 4 << 10;

/// How far a loop has come. It lies in the frame.
#[repr(C)]
struct Progress {
    trips: usize,
    /// The trips that it is to make or, if that is not known, that its stacks have room for.
    end: usize,
}

/// The rows of one value that is sliced or stacked.
#[derive(Clone)]
struct Rows {
    row: Abstract,
    /// Where all of them are. An array is dense while the loop runs.
    whole: Place,
    /// Where the address of the present one lies.
    cursor: i32,
    /// Where the step has it.
    own: Place,
}

#[derive(Clone, Copy)]
enum Place {
    Frame(i32),
    Array(Holder),
}

/// What the words of one loop share.
struct Shape {
    looping: Loop,
    progress: i32,
    /// Where the condition or the count lies.
    decider: i32,
    /// Each with the array that it is read from, unless that is in the frame.
    sliced: Vec<(Rows, Option<Holder>)>,
    stacked: Vec<Rows>,
}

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
                let values: SmallVec<[Array; 8]> = arrays.iter().map(|one| state.operand(one.0)).collect();
                arrays.iter().zip(values).for_each(|(one, value)| state.slots[one.1 as usize] = Some(value));
                Ok(())
            });
        }
    }

    pub(super) fn branch(&mut self, flow: &Flow, mut inputs: Vec<Value>, kept: &[bool]) -> Vec<Value> {
        let variable =
            |(meta, &is_kept): (&Abstract, &bool)| if is_kept { self.variable(meta) } else { Value::default() };
        let results: Vec<Value> = flow.outputs.iter().zip(kept).map(variable).collect();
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
        let mut results: Vec<Value> = flow.inputs[..carried].iter().zip(needed).map(variable).collect();
        self.assign(&results, &mut inputs, &flow.inputs, needed);
        self.prepare_shared(step, first_shared, &mut inputs, needed);
        let decider = match looping.trips {
            Trips::Fixed(_) => 0,
            Trips::While => self.in_a_row(&mut results[0], &flow.inputs[0]),
            Trips::Given => self.in_a_row(&mut inputs[first_shared], &flow.inputs[first_shared]),
        };
        // These places must last as long as the loop.
        let mut lasting = vec![self.frame.fresh(1, size_of::<Progress>(), false)];
        let mut shape = Shape { looping, progress: lasting[0][0].at, decider, sliced: Vec::new(), stacked: Vec::new() };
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
                shape.sliced.push((Rows { row, whole, cursor: cursor(self), own: place(&parameters[at]) }, source));
            }
        }
        parameters.extend(inputs[first_shared..].iter().map(Value::lent));
        for (meta, &is_kept) in flow.outputs.iter().zip(kept).skip(carried) {
            results.push(if is_kept { self.room(meta) } else { Value::default() });
        }
        let stacks: Vec<(usize, i32)> =
            (carried..kept.len()).filter(|&at| kept[at]).map(|at| (at, cursor(self))).collect();
        for &(at, cursor) in &stacks {
            let (row, whole) = (step.abstract_of(step.outputs[at]).clone(), place(&results[at]));
            shape.stacked.push(Rows { row, whole, cursor, own: whole });
        }

        let shape = std::sync::Arc::new(shape);
        let own = shape.clone();
        let skip = self.words.jump(move |frame, state| own.begin(frame, state).map(|goes_on| !goes_on));
        let start = self.words.here();
        self.load(shape.sliced.iter().map(|one| one.0.clone()).collect(), looping.is_reversed);
        let mut next = self.block(step, parameters, &[&needed[..carried], &kept[carried..]].concat());
        let mut stored = shape.stacked.clone();
        for (rows, &(at, _)) in stored.iter_mut().zip(&stacks) {
            rows.own = match is_small(&rows.row) {
                true => Place::Frame(self.in_a_row(&mut next[at], &rows.row)),
                false => Place::Array(self.holder(&mut next[at], &rows.row)),
            };
        }
        self.store(stored, looping.is_reversed);
        let is_carried = |value: &Value| next[..carried].iter().any(|other| other.holder == value.holder);
        let ended = next[carried..].iter().filter(|value| value.is_owned && !is_carried(value));
        self.release(ended.filter_map(|value| value.holder).collect());
        self.assign(&results[..carried], &mut next, &flow.inputs, needed);
        let own = shape.clone();
        let again = self.words.jump(move |frame, state| own.advance(frame, state));
        self.words.aim(again, start);
        self.words.land(skip);
        if shape.has_arrays() {
            self.words.push(move |frame, state| shape.end(frame, state));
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

impl Rows {
    fn meta(&self, count: usize) -> Abstract {
        self.row.with_shape(self.row.shape.inserting(0, count))
    }

    fn slot(&self) -> Option<usize> {
        if let Place::Array(Holder::Slot(slot)) = self.whole { Some(slot as usize) } else { None }
    }

    /// Puts the cursor at a row.
    #[inline]
    fn seek(&self, frame: Base, state: &State<'_>, row: usize) {
        let first = match self.whole {
            Place::Frame(at) => frame.at(at),
            Place::Array(holder) => state.array(holder).data(),
        };
        // SAFETY: the place is trusted.
        unsafe { frame.at::<*mut u8>(self.cursor).write(first.wrapping_add(row * self.row.bytes())) };
    }

    /// Replaces the stack by one with room for `count` rows, of which the first `filled` are the old ones.
    fn reserve(&self, state: &mut State<'_>, count: usize, filled: usize) -> Result<()> {
        let Some(slot) = self.slot() else { return Ok(()) };
        let meta = self.meta(count);
        meta.require_within_limit().map_err(|error| error.within("Loop", None))?;
        let larger = Array::unfilled(&meta)?;
        if let Some(old) = state.slots[slot].as_ref().filter(|_| filled > 0) {
            // SAFETY: both have at least so many rows, and the new one is fresh.
            unsafe { larger.data().copy_from_nonoverlapping(old.data(), filled * self.row.bytes()) };
        }
        state.slots[slot] = Some(larger);
        Ok(())
    }
}

impl Shape {
    fn has_arrays(&self) -> bool {
        self.sliced.iter().map(|one| &one.0).chain(&self.stacked).any(|rows| rows.slot().is_some())
    }

    #[inline(always)]
    fn progress<'a>(&self, frame: Base) -> &'a mut Progress {
        // SAFETY: the place is trusted, `begin` has written it, and only one word at a time uses it.
        unsafe { &mut *frame.at(self.progress) }
    }

    #[inline(always)]
    fn holds(&self, frame: Base) -> bool {
        // SAFETY: the place is trusted, and is that of a bool in a loop that has a condition.
        unsafe { frame.at::<bool>(self.decider).read() }
    }

    /// Gets the stacks ready, and says whether there is a first trip.
    fn begin(&self, frame: Base, state: &mut State<'_>) -> Result<bool> {
        let widest = || self.stacked.iter().map(|rows| rows.row.bytes()).max().unwrap_or(0);
        let end = match self.looping.trips {
            Trips::Fixed(count) => count,
            // SAFETY: the place is trusted.
            Trips::Given => unsafe { frame.at::<i64>(self.decider).read() }.max(0) as usize,
            Trips::While => (FIRST_ROOM / widest().max(1)).clamp(1, most_trips().max(1)),
        };
        // SAFETY: the place is trusted.
        unsafe { frame.at::<Progress>(self.progress).write(Progress { trips: 0, end }) };
        let first = if self.looping.is_reversed { end.saturating_sub(1) } else { 0 };
        for (rows, source) in &self.sliced {
            if let Some((slot, source)) = rows.slot().zip(*source) {
                let (whole, zeros) = (state.array(source), || Array::zeros(rows.meta(end)));
                let whole = match whole.meta().layout {
                    Layout::Stack => whole.stacked_rows().cloned().unwrap_or_else(zeros),
                    _ => whole.clone(),
                };
                ensure!(*whole.meta() == rows.meta(end), General, "a loop of {end} trips got {}", whole.meta());
                state.slots[slot] = Some(whole.to_contiguous()?);
            }
            rows.seek(frame, state, first);
        }
        for rows in &self.stacked {
            rows.reserve(state, end, 0)?;
            rows.seek(frame, state, first);
        }
        Ok(if self.looping.trips == Trips::While { self.holds(frame) } else { end > 0 })
    }

    /// Counts a trip, and says whether there is another.
    #[inline(always)]
    fn advance(&self, frame: Base, state: &mut State<'_>) -> Result<bool> {
        let progress = self.progress(frame);
        (progress.trips, state.trips) = (progress.trips + 1, state.trips + 1);
        let goes_on =
            if self.looping.trips == Trips::While { self.holds(frame) } else { progress.trips < progress.end };
        if state.trips.is_multiple_of(POLLED) {
            interrupt::poll()?;
        }
        if goes_on && progress.trips == progress.end {
            self.grow(frame, state)?;
        }
        Ok(goes_on)
    }

    #[cold]
    fn grow(&self, frame: Base, state: &mut State<'_>) -> Result<()> {
        let Progress { trips, end } = self.progress(frame);
        if *trips >= most_trips() {
            return Err(limits::too_deep("while_loop"));
        }
        *end = (2 * *end).min(most_trips());
        self.stacked
            .iter()
            .try_for_each(|rows| rows.reserve(state, *end, *trips).map(|()| rows.seek(frame, state, *trips)))
    }

    fn end(&self, frame: Base, state: &mut State<'_>) -> Result<()> {
        self.sliced.iter().filter_map(|one| one.0.slot()).for_each(|slot| state.slots[slot] = None);
        for rows in self.stacked.iter().filter(|_| !matches!(self.looping.trips, Trips::Fixed(_))) {
            let slot = rows.slot().ok_or_else(|| error!(General, "a stack lies in the frame"))?;
            let (room, meta) = (state.array(Holder::Slot(slot as u32)), rows.meta(self.progress(frame).trips));
            // SAFETY: the loop has filled so many rows.
            state.slots[slot] = Some(unsafe { room.window(meta, room.data()) }.into_stack());
        }
        Ok(())
    }
}

fn most_trips() -> usize {
    limits::call_depth() / 2
}
