//! Puts words together, and has those that move and compute elements in the frame.
//!
//! A word trusts the places that it was made with: each lies in the frame, and holds what the word reads by then.

use std::any::Any;
use std::sync::Arc;

use super::State;
use crate::plan::sum::sum_rows;
use crate::primitive::{Action, MAX_OPERANDS, TileLoop, Word};
use crate::{DType, Result};

/// The most words that call each other before one returns.
const LONGEST_CHAIN: usize = 64;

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
    data: Vec<Box<dyn Any + Send + Sync>>,
    chained: usize,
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

impl Words {
    fn add(&mut self, run: Action, data: *const (), places: &[i32], count: usize) {
        let mut at = [0; 5];
        at[..places.len()].copy_from_slice(places);
        self.words.push(Word { run, data, at, count: count as u32 });
    }

    /// A word that jumps if `work` gives true, and ends the run if that fails.
    pub(super) fn jump<F: Fn(Base, &mut State<'_>) -> Result<bool> + Send + Sync + 'static>(
        &mut self,
        work: F,
    ) -> Jump {
        unsafe fn perform<F: Fn(Base, &mut State<'_>) -> Result<bool>>(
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
    pub(super) fn here(&self) -> usize {
        self.words.len()
    }

    pub(super) fn aim(&mut self, Jump(from): Jump, target: usize) {
        self.words[from].at[0] = target as i32 - from as i32;
    }

    pub(super) fn finish(mut self) -> (Vec<Word>, Vec<Box<dyn Any + Send + Sync>>) {
        self.add(|_, _, _| std::ptr::null(), std::ptr::null(), &[], 0);
        (self.words, self.data)
    }

    /// Computes `count` elements. `places` are those of the inputs and then of the outputs, which overlap nothing.
    pub(super) fn map(&mut self, tiles: &Arc<dyn TileLoop>, places: &[i32], count: usize) {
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
        match width {
            _ if runs.is_empty() => {}
            1 => self.copy_runs::<u8>(runs),
            4 => self.copy_runs::<u32>(runs),
            8 => self.copy_runs::<u64>(runs),
            other => unreachable!("no element has {other} bytes"),
        }
    }

    fn copy_runs<T: Copy>(&mut self, all: Vec<Run>) {
        let (short, long): (Vec<_>, Vec<_>) = all.into_iter().partition(|run| run.count <= 4);
        let single = |Run { from, to, count, repeats }| {
            (0..count as i32 * size_of::<T>() as i32)
                .step_by(size_of::<T>())
                .map(move |by| (if repeats { from } else { from + by }, to + by))
        };
        let singles: Box<[(i32, i32)]> = short.into_iter().flat_map(single).collect();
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
