//! Puts words together, and has those that move and compute elements in the frame.
//!
//! A word trusts the places that it was made with: each lies in the frame, and holds what the word reads by then.

use std::any::Any;
use std::sync::Arc;

use super::State;
use super::arrays::copy_bytes;
use super::native::Native;
use crate::cpu::native::{Executable, Form, Instruction};
use crate::plan::sum::sum_rows;
use crate::primitive::{Action, MAX_OPERANDS, TileLoop, Word};
use crate::util::CollectCold;
use crate::{DType, Result};

/// What a word's data points to.
pub(super) type Kept = Box<dyn Any + Send + Sync>;

/// The most words that call each other before one returns.
const LONGEST_CHAIN: usize = 64;
/// The most bytes that machine code goes through without a loop.
const UNROLLED: usize = 128;

/// The start of the frame of a run.
#[derive(Clone, Copy)]
pub(super) struct Base(*mut u8);

impl Base {
    #[inline(always)]
    pub(super) fn at<T>(self, offset: i32) -> *mut T {
        self.0.wrapping_offset(offset as isize).cast()
    }
}

#[derive(Default)]
pub(super) struct Words {
    words: Vec<Word>,
    data: Vec<Kept>,
    chained: usize,
    native: Option<Native>,
}

/// A small row on its way between the frame and the place of a cursor.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub(super) cursor: i32,
    pub(super) at: i32,
    pub(super) bytes: usize,
    pub(super) width: usize,
    pub(super) stride: isize,
}

impl Transfer {
    /// The address of the present row, after which the cursor moves on.
    ///
    /// # Safety
    /// The cursor has been set.
    #[inline(always)]
    pub(super) unsafe fn step(self, frame: Base) -> *mut u8 {
        let cursor = frame.at::<*mut u8>(self.cursor);
        // SAFETY: the caller's promise.
        unsafe { cursor.replace(cursor.read().wrapping_offset(self.stride)) }
    }
}

unsafe extern "C-unwind" fn stop(_: *const Word, _: *mut u8, _: *mut ()) -> *const Word {
    std::ptr::null()
}

/// A word that may jump.
#[derive(Clone, Copy)]
pub(super) struct Jump(usize);

/// Elements that are copied together.
struct Run {
    from: i32,
    to: i32,
    count: u32,
    /// Whether they are all copies of the first.
    repeats: bool,
}

impl Run {
    fn elements(self, width: usize) -> impl Iterator<Item = (i32, i32)> {
        (0..)
            .step_by(width)
            .take(self.count as usize)
            .map(move |by| (if self.repeats { self.from } else { self.from + by }, self.to + by))
    }
}

impl Words {
    pub(super) fn new(is_native: bool) -> Self {
        Self { native: is_native.then(Native::default), ..Self::default() }
    }

    /// The run of machine code that comes next, if there may be one.
    fn native(&mut self) -> Option<&mut Native> {
        let native = self.native.as_mut()?;
        if native.begin(self.words.len()) {
            self.words.push(Word { run: stop, data: std::ptr::null(), at: [0; 5], count: 0 });
        }
        Some(native)
    }

    fn add(&mut self, run: Action, data: *const (), places: &[i32], count: usize) {
        self.here();
        let mut at = [0; 5];
        at[..places.len()].copy_from_slice(places);
        self.words.push(Word { run, data, at, count: count as u32 });
    }

    /// A word that jumps if `work` gives true, and ends the run if that fails.
    pub(super) fn jump<F: Fn(Base, &mut State<'_>) -> Result<bool> + Send + Sync + 'static>(
        &mut self,
        work: F,
    ) -> Jump {
        unsafe extern "C-unwind" fn perform<F: Fn(Base, &mut State<'_>) -> Result<bool>>(
            word: *const Word,
            frame: *mut u8,
            state: *mut (),
        ) -> *const Word {
            // SAFETY: the word was made below, with a target in its code, and is run with the state of that code.
            unsafe {
                let state = &mut *state.cast::<State<'_>>();
                match (*(*word).data.cast::<F>())(Base(frame), state) {
                    Ok(false) => word.add(1),
                    Ok(true) => word.offset((*word).at[0] as isize),
                    Err(error) => (std::ptr::null(), state.failure = Some(error)).0,
                }
            }
        }
        let work = Arc::new(work);
        self.add(perform::<F>, Arc::as_ptr(&work).cast(), &[], 0);
        self.data.push(Box::new(work));
        self.chained = 0;
        Jump(self.words.len() - 1)
    }

    pub(super) fn push(&mut self, work: impl Fn(Base, &mut State<'_>) -> Result<()> + Send + Sync + 'static) {
        self.jump(move |frame, state| work(frame, state).map(|()| false));
    }

    /// Where the next word will be.
    pub(super) fn here(&mut self) -> usize {
        self.native.iter_mut().for_each(Native::end);
        self.words.len()
    }

    /// Has a word jump to the one that comes next.
    pub(super) fn land(&mut self, jump: Jump) {
        let here = self.here();
        self.aim(jump, here);
    }

    pub(super) fn aim(&mut self, Jump(from): Jump, target: usize) {
        self.words[from].at[0] = target as i32 - from as i32;
    }

    /// Nothing if the system refuses machine code.
    pub(super) fn finish(mut self) -> Option<(Vec<Word>, Vec<Kept>)> {
        self.add(stop, std::ptr::null(), &[], 0);
        if let Some(native) = self.native.filter(|native| !native.entries.is_empty()) {
            let code = Executable::new(&native.code)?;
            for (word, entry) in native.entries {
                // SAFETY: the code there does the work of a word, and lives as long as the others' data.
                self.words[word].run = unsafe { std::mem::transmute::<*const u8, Action>(code.at(entry)) };
            }
            self.data.push(Box::new(code));
        }
        Some((self.words, self.data))
    }

    /// [`map`](Self::map), for a function that may be known as one instruction on elements of some width.
    pub(super) fn compute(
        &mut self,
        tiles: &Arc<dyn TileLoop>,
        known: Option<(Instruction, usize)>,
        places: &[i32],
        count: usize,
    ) {
        let known = known.filter(|(_, width)| count * width <= UNROLLED);
        let Some(((instruction, width), native)) = known.and_then(|known| Some((known, self.native()?))) else {
            return self.map(tiles, places, count);
        };
        let form = Form { width, bytes: if count > 1 { Form::VECTOR } else { width } };
        for done in (0..(count * width) as i32).step_by(form.bytes) {
            native.compute(instruction, form, &places.iter().map(|at| at + done).collect_cold::<Vec<_>>());
        }
    }

    /// Loads the present row of each cursor into the frame, or stores it from there.
    pub(super) fn transfer(&mut self, mut all: Vec<Transfer>, is_load: bool) {
        all.retain(|one| {
            let native = (one.bytes <= UNROLLED && Native::moves(one.width)).then(|| self.native()).flatten();
            native
                .map(|native| native.transfer((one.cursor, one.stride as i32), one.at, [one.bytes, one.width], is_load))
                .is_none()
        });
        if all.is_empty() {
            return;
        }
        self.push(move |frame, _| {
            for one in &all {
                // SAFETY: the places are trusted, and a cursor is at a row for as long as its loop goes on.
                unsafe {
                    let (own, row) = (frame.at(one.at), one.step(frame));
                    if is_load { copy_bytes(row, own, one.bytes) } else { copy_bytes(own, row, one.bytes) }
                }
            }
            Ok(())
        });
    }

    /// Computes `count` elements. `places` are those of the inputs and then of the outputs, which overlap nothing.
    fn map(&mut self, tiles: &Arc<dyn TileLoop>, places: &[i32], count: usize) {
        if self.chained == LONGEST_CHAIN {
            self.push(|_, _| Ok(()));
        }
        let tiles = tiles.clone();
        if let Some((run, data)) = tiles.word(count) {
            self.add(run, data, places, count);
            self.chained += 1;
            return self.data.push(Box::new(tiles));
        }
        let places: [i32; MAX_OPERANDS] = std::array::from_fn(|at| places.get(at).copied().unwrap_or_default());
        self.push(move |frame, _| {
            let (table, slots) = (places.map(|at| frame.at(at)), std::array::from_fn(|at| at as u32));
            // SAFETY: the places are trusted.
            unsafe { tiles.run(&table, &slots, count) };
            Ok(())
        });
    }

    /// Sums `rows` rows of `length` elements, which is at least one.
    pub(super) fn sum(&mut self, dtype: DType, [from, to]: [i32; 2], [rows, length]: [usize; 2], divisor: f64) {
        self.push(move |frame, _| {
            // SAFETY: the places are trusted.
            unsafe { sum_rows(dtype, frame.at(from), frame.at(to), rows, length, divisor) };
            Ok(())
        });
    }

    /// Copies an element of `width` bytes for each pair of a source and a target. No target is a source.
    pub(super) fn copy(&mut self, width: usize, pairs: impl IntoIterator<Item = (i32, i32)>) {
        let mut runs = Vec::<Run>::new();
        for (from, to) in pairs.into_iter().filter(|(from, to)| from != to) {
            if let Some(last) = runs.last_mut().filter(|last| to == last.to + (last.count * width as u32) as i32) {
                let repeats = from == last.from;
                if (repeats || from - last.from == to - last.to) && (last.count == 1 || last.repeats == repeats) {
                    (last.count, last.repeats) = (last.count + 1, repeats);
                    continue;
                }
            }
            runs.push(Run { from, to, count: 1, repeats: false });
        }
        let cost = |run: &Run| {
            if run.repeats || run.count <= 4 {
                run.count as usize * Form::VECTOR / 4
            } else {
                run.count as usize * width
            }
        };
        if !runs.is_empty()
            && Native::moves(width)
            && runs.iter().all(|run| cost(run) <= UNROLLED)
            && let Some(native) = self.native()
        {
            for run in runs {
                match run.repeats || run.count <= 4 {
                    true => run.elements(width).for_each(|(from, to)| native.copy(width, from, to)),
                    false => native.copy_all([run.count as usize * width, width], run.from, run.to),
                }
            }
            return;
        }
        match width {
            _ if runs.is_empty() => {}
            1 => self.copy_runs::<u8>(runs),
            2 => self.copy_runs::<u16>(runs),
            4 => self.copy_runs::<u32>(runs),
            8 => self.copy_runs::<u64>(runs),
            16 => self.copy_runs::<[u64; 2]>(runs),
            other => unreachable!("no element has {other} bytes"),
        }
    }

    fn copy_runs<T: Copy>(&mut self, all: Vec<Run>) {
        let (short, long): (Vec<_>, Vec<_>) = all.into_iter().partition(|run| run.count <= 4);
        let singles: Box<[(i32, i32)]> = short.into_iter().flat_map(|run| run.elements(size_of::<T>())).collect_cold();
        self.push(move |frame, _| {
            // SAFETY: the places are trusted.
            unsafe {
                singles.iter().for_each(|&(from, to)| frame.at::<T>(to).write(frame.at::<T>(from).read()));
                for run in &long {
                    let (from, to, count) = (frame.at::<T>(run.from), frame.at::<T>(run.to), run.count as usize);
                    match run.repeats.then(|| from.read()) {
                        Some(value) => (0..count).for_each(|at| to.add(at).write(value)),
                        None => to.copy_from_nonoverlapping(from, count),
                    }
                }
            }
            Ok(())
        });
    }
}
