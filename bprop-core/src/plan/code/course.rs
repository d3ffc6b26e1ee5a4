//! What a loop does as it runs: it counts its trips, and keeps its stacks.

use super::State;
use super::words::Base;
use crate::plan::steps::Holder;
use crate::plan::{Loop, Trips};
use crate::value::{Array, Layout};
use crate::{Abstract, Result, ensure, error, interrupt, limits};

/// The trips, of all loops together, after which the host may stop the run.
const POLLED: usize = 1 << 10;
/// The bytes that the largest stack of a loop of unknown length starts with.
const FIRST_ROOM: usize = 4 << 10;

/// How far a loop has come. It lies in the frame.
#[repr(C)]
pub(super) struct Progress {
    trips: usize,
    /// The trips that it is to make or, if that is not known, that its stacks have room for.
    end: usize,
}

/// The rows of one value that is sliced or stacked.
#[derive(Clone)]
pub(super) struct Rows {
    pub(super) row: Abstract,
    /// Where all of them are. An array is dense while the loop runs.
    pub(super) whole: Place,
    /// Where the address of the present one lies.
    pub(super) cursor: i32,
    /// Where the step has it.
    pub(super) own: Place,
}

#[derive(Clone, Copy)]
pub(super) enum Place {
    Frame(i32),
    Array(Holder),
}

/// What the words of one loop share.
pub(super) struct Course {
    pub(super) looping: Loop,
    pub(super) progress: i32,
    /// Where the condition or the count lies.
    pub(super) decider: i32,
    /// Each with the array that it is read from, unless that is in the frame.
    pub(super) sliced: Vec<(Rows, Option<Holder>)>,
    pub(super) stacked: Vec<Rows>,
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

impl Course {
    pub(super) fn has_arrays(&self) -> bool {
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
    pub(super) fn begin(&self, frame: Base, state: &mut State<'_>) -> Result<bool> {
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
    pub(super) fn advance(&self, frame: Base, state: &mut State<'_>) -> Result<bool> {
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

    pub(super) fn end(&self, frame: Base, state: &mut State<'_>) -> Result<()> {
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
