//! Register code: runs loops, branches and small values without a tensor for each.
//!
//! A small value lies in a frame of bytes, at places that are fixed when the code is made. A view of it is only other
//! places, and an element-wise call is one word that runs the primitive's own function. Whatever is left for arrays
//! becomes blocks with plans of their own.

mod arrays;
mod compiler;
mod course;
mod frame;
mod loops;

mod native;
mod small;
mod units;
mod words;

use std::any::Any;
use std::mem::MaybeUninit;

use smallvec::SmallVec;

use super::schedule::{domain, schedule};
use super::steps::Holder;
use super::{Block, Reg, bytes_of};
use crate::error::contain_panic;
use crate::primitive::Word;
use crate::value::{Array, Arrays, Buffer, Layout};
use crate::{Abstract, Error, Result, ensure, observer};

/// The most elements of a value that lies in the frame.
const SMALL: usize = 256;
/// The most elements that are computed one by one.
const FEW: usize = 3;
/// The statements that repay a page of machine code.
const SHORTEST_NATIVE: usize = 8;
const ALIGNMENT: usize = 64;

pub(super) fn is_small(meta: &Abstract) -> bool {
    meta.layout == Layout::Dense && meta.size() <= SMALL
}

pub(super) struct Code {
    words: Vec<Word>,
    /// What the words point to.
    _data: Vec<Box<dyn Any + Send + Sync>>,
    /// The constants, which lie before the frame's start.
    image: Vec<u8>,
    frame_bytes: usize,
    slots: usize,
    constants: Vec<Array>,
    /// Each input with its position among the arguments.
    inputs: Vec<(usize, Abstract)>,
    outputs: Vec<Output>,
    /// The primitives that run in the frame.
    names: Vec<&'static str>,
}

enum Output {
    InFrame(i32, Abstract),
    Held(Holder),
}

/// What a run has besides its frame.
struct State<'a> {
    inputs: &'a [&'a Array],
    constants: &'a [Array],
    slots: SmallVec<[Option<Array>; 4]>,
    /// The trips of all its loops so far.
    trips: usize,
    failure: Option<Error>,
}

impl State<'_> {
    #[inline]
    fn array(&self, holder: Holder) -> &Array {
        holder.read(self.inputs, self.constants, &self.slots)
    }
}

#[repr(align(64))]
struct OnStack(#[expect(dead_code, reason = "it is reached through a pointer")] MaybeUninit<[u8; 2048]>);

impl Code {
    /// Whether a lowered block has loops or branches, or else spends its time between small values.
    pub(super) fn suits(block: &Block) -> bool {
        let calls = || block.statements.iter().map(|statement| &statement.call);
        let domains = || calls().filter_map(|call| domain(call)).map(|shape| shape.size());
        let is_light = block.simplify && domains().count() > 1 && domains().all(|size| size <= SMALL);
        let is_worth_it = || domains().all(|size| size <= 8) || schedule(block, true).len() > 1;
        calls().any(|call| call.flow.is_some())
            || is_light && !calls().any(|call| call.declaration.effects) && is_worth_it()
    }

    /// `positions` says where each of the block's inputs stands among the arguments of [`run`](Self::run).
    pub(super) fn new(block: &Block, positions: &[Reg]) -> Self {
        let is_long =
            block.statements.len() >= SHORTEST_NATIVE || block.statements.iter().any(|one| one.call.flow.is_some());
        let native = (is_long && crate::cpu::native::is_available()).then(|| compiler::compile(block, positions, true));
        native
            .flatten()
            .or_else(|| compiler::compile(block, positions, false))
            .expect("words alone ask nothing of the system")
    }

    /// Appends the outputs to `results`.
    pub(super) fn run(&self, inputs: &[&Array], results: &mut Arrays) -> Result<()> {
        let is_given =
            |(position, meta): &(usize, Abstract)| inputs.get(*position).is_some_and(|one| one.meta() == meta);
        ensure!(self.inputs.iter().all(is_given), General, "the inputs differ from those that were planned for");
        let _span = observer::span(&self.names, || bytes_of(self.inputs.iter().map(|input| &input.1)));
        let (bytes, mut on_stack) = (self.image.len() + self.frame_bytes, OnStack(MaybeUninit::uninit()));
        let on_heap = if bytes > size_of::<OnStack>() { Some(Buffer::new(bytes)?) } else { None };
        let start = on_heap.as_ref().map_or((&raw mut on_stack).cast(), Buffer::data);
        let mut state = State { inputs, constants: &self.constants, slots: SmallVec::new(), trips: 0, failure: None };
        (0..self.slots).for_each(|_| state.slots.push(None));
        let frame = start.wrapping_add(self.image.len());
        let run = || {
            // SAFETY: the frame has the room and the constants that the words were made for, and the inputs are as
            // planned. The last word, and any that fails, returns null.
            unsafe {
                start.copy_from_nonoverlapping(self.image.as_ptr(), self.image.len());
                let mut word = self.words.as_ptr();
                while !word.is_null() {
                    word = ((*word).run)(word, frame, (&raw mut state).cast());
                }
            }
            Ok(())
        };
        contain_panic(run).map_err(|cause| super::steps::in_group(&self.names, cause))?;
        state.failure.take().map_or(Ok(()), Err)?;

        for output in &self.outputs {
            results.push(match output {
                // SAFETY: the words have put such a value there.
                Output::InFrame(at, meta) => unsafe { arrays::boxed(frame.offset(*at as isize), meta)? },
                Output::Held(holder) => state.array(*holder).clone(),
            });
        }
        Ok(())
    }
}

#[cfg(test)]
impl Block {
    /// Runs as on a machine without machine code.
    pub(crate) fn run_as_words(&self, inputs: &[&Array]) -> Result<Arrays> {
        let ((lowered, read), mut results) = (self.lowered(), Arrays::new());
        compiler::compile(&lowered, &read, false).unwrap().run(inputs, &mut results).map(|()| results)
    }
}
