//! The program of a case, with its names resolved to slots.

use std::sync::Arc;

use bprop::__bindings::{at_place, is_placed};
use bprop::{Argument, DynPrimitive, Error, Input, Many, Result, Tensor};
use smallvec::SmallVec;

use super::within;

/// The position of a value in the frame of one call.
pub type Slot = usize;

/// The slot in which a function finds itself. Its parameters follow.
pub const ITSELF: Slot = 0;

/// The program itself, or one function in it.
pub struct Body {
    pub name: String,
    pub parameters: usize,
    pub slots: usize,
    /// The name of each slot.
    pub names: Vec<String>,
    pub captures: Vec<Capture>,
    pub instructions: Vec<Instruction>,
    pub outputs: Vec<Slot>,
}

/// A value of the enclosing body that a function uses.
pub struct Capture {
    pub outer: Slot,
    pub inner: Slot,
}

/// What each run reads is inline and the rest is boxed, to spare a long program cache misses.
pub struct Instruction {
    pub operation: Operation,
    /// Where each result goes; nowhere if nothing reads it.
    pub results: SmallVec<[Option<Slot>; 1]>,
    /// The slots that this instruction is the last to read.
    pub last_reads: SmallVec<[Slot; 2]>,
    pub site: Box<Site>,
}

/// How errors refer to a node.
pub struct Site {
    op: String,
    place: Arc<str>,
}

impl Site {
    pub fn new(op: &str, first_result: Option<&String>, function: Option<&str>) -> Self {
        let node = first_result.map_or_else(|| "a node without `outs`".into(), |name| format!("node `{name}`"));
        let around = function.map(|name| format!(" in Function `{name}`")).unwrap_or_default();
        Self { op: op.into(), place: (node + &around).into() }
    }

    /// Makes this node's calls, so that what goes wrong with them later can name it.
    pub fn enter<R>(&self, calls: impl FnOnce() -> R) -> R {
        at_place(self.place.clone(), calls)
    }

    #[cold]
    pub fn blame(&self, error: Error) -> Error {
        if is_placed(&error) {
            return error;
        }
        within(&self.place, if error.primitive().is_some() { error } else { within(&self.op, error) })
    }
}

pub enum Operation {
    Primitive(Application),
    Function(Box<Body>),
    Call { function: Slot, arguments: Vec<Slot> },
    Partial { function: Slot, arguments: Vec<Slot> },
    Switch { condition: Slot, then: Slot, otherwise: Slot },
    Depend { value: Slot, after: Slot },
}

impl Operation {
    pub fn reads(&self) -> Vec<Slot> {
        match self {
            Self::Primitive(call) => call.arguments.iter().flat_map(Argument::as_slice).copied().collect(),
            Self::Function(body) => body.captures.iter().map(|capture| capture.outer).collect(),
            Self::Call { function, arguments } | Self::Partial { function, arguments } => {
                [&[*function], &**arguments].concat()
            }
            Self::Switch { condition, then, otherwise } => vec![*condition, *then, *otherwise],
            Self::Depend { value, after } => vec![*value, *after],
        }
    }
}

/// A primitive and its arguments.
pub struct Application {
    pub primitive: DynPrimitive,
    pub arguments: SmallVec<[Argument<Slot>; 2]>,
}

impl Application {
    /// Calls the primitive on the tensors that `tensor` finds in the slots.
    #[inline]
    pub fn call<T: Input<Tensor>>(&self, tensor: impl Fn(Slot) -> Result<T>) -> Result<Many<Tensor>> {
        let mut arguments = SmallVec::<[Argument<T>; 6]>::new();
        for argument in &self.arguments {
            arguments.push(match argument {
                Argument::One(slot) => Argument::One(tensor(*slot)?),
                Argument::Tuple(slots) => {
                    Argument::Tuple(slots.iter().map(|slot| tensor(*slot)).collect::<Result<_>>()?)
                }
                _ => Argument::None,
            });
        }
        self.primitive.call(&arguments)
    }
}
