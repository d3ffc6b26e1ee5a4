//! A function as a list of statements.
//!
//! Statements run in the order of the list, which is also the order of their effects. Free variables are lifted: a
//! graph lists them as its captures, and a `Closure` statement supplies their values. A graph reaches itself through
//! `This`, so graphs never refer to each other in a cycle.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Code;
use crate::Abstract;
use crate::place::Caller;
use crate::place::Place;
use crate::primitive::Mask;
use crate::primitive::Op;
use crate::scope::Scope;
use crate::value::Array;

pub(crate) type Var = u32;
pub(crate) type Vars = SmallVec<[Var; 4]>;

/// One call of a primitive in a program.
pub(crate) struct Site {
    pub(crate) op: Op,
    /// The inputs through which a gradient may flow.
    pub(crate) carries: Mask,
    /// The overrides and target under which the call was made.
    pub(crate) scope: Scope,
    pub(crate) caller: Caller,
    pub(crate) place: Place,
}

#[derive(Clone)]
pub(crate) enum Kind {
    Constant(Array),
    /// Defines one variable for each output. Every other kind defines one.
    Primitive(Arc<Site>),
    MakeTuple,
    /// An element of a tuple, whose length is checked if it is given.
    TupleGetItem {
        index: usize,
        of: Option<usize>,
    },
    /// A function value. The inputs are the values of its captures.
    Closure(Code),
    /// The function value that is running.
    This,
    /// The first input, applied to the others.
    Call,
    /// The second input if the first is true, else the third.
    Switch,
    /// The one of the other inputs that the first indexes.
    SwitchLayer,
    /// The first input, once the second is computed.
    Depend,
    /// The input, but what is computed from it is not shared with what was computed from the input.
    Anew,
    /// The input, as a constant for every derivative if it is a tensor.
    Settle,
    /// The input, which is a tensor of this abstract even where inference cannot tell.
    Assume(Box<Abstract>),
    /// The symbolic zero gradient of the input, if there is one, or of anything: a tensor, a tuple or a function.
    Zero,
    /// The sum of two gradients, by structure.
    Accumulate,
    /// An element of the gradient of a tuple, or an entry of that of a function (its env). A missing one is zero.
    Part(usize),
    /// The first input as the gradient of the second: a zero gets its dtype and shape, and a tensor must have them.
    Like,
    /// `Like`, except that a row-sparse gradient stays so. Where it is differentiated it becomes `Like`, because the
    /// entries of a repeated row have no derivatives of their own.
    LikeOrRows,
}

#[derive(Clone)]
pub(crate) struct Stmt {
    pub(crate) kind: Kind,
    pub(crate) inputs: Vars,
    pub(crate) outputs: Range<Var>,
    /// Made inside `no_grad`: a constant for every transform.
    pub(crate) stopped: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Flags {
    /// `MetaFuncGraphBprop`: the body is one call of a rule that is not expanded yet.
    pub(crate) wraps_bprop: bool,
    /// `ReAutoMonad`: the backward pass has effects. The order of the statements already keeps theirs.
    pub(crate) re_auto_monad: bool,
    /// Stays a call, so that a loop is not unrolled.
    pub(crate) never_inline: bool,
    /// A checkpoint: its tape saves its inputs, and runs it again.
    pub(crate) recomputed: bool,
    /// The function of a `vmap`, which captures only tensors.
    pub(crate) batched: bool,
    /// Loops and branches in it stay calls, for what walks its program.
    pub(crate) keeps_calls: bool,
    /// How deep the derivatives that were traced in it nest.
    pub(crate) order: usize,
}

#[derive(Default)]
pub(crate) struct Graph {
    pub(crate) captures: Vec<Var>,
    pub(crate) params: Vec<Var>,
    pub(crate) body: Vec<Stmt>,
    pub(crate) output: Var,
    /// One more than the highest variable.
    pub(crate) vars: Var,
    pub(crate) flags: Flags,
}

impl Graph {
    pub(crate) fn fresh(&mut self, count: usize) -> Range<Var> {
        let first = self.vars;
        self.vars += count as Var;
        first..self.vars
    }

    pub(crate) fn add_params(&mut self, count: usize) -> Range<Var> {
        let vars = self.fresh(count);
        self.params.extend(vars.clone());
        vars
    }

    pub(crate) fn add_captures(&mut self, count: usize) -> Range<Var> {
        let vars = self.fresh(count);
        self.captures.extend(vars.clone());
        vars
    }

    /// Appends a statement with `count` outputs.
    pub(crate) fn push_many(&mut self, kind: Kind, inputs: Vars, count: usize, stopped: bool) -> Range<Var> {
        let outputs = self.fresh(count);
        self.body.push(Stmt { kind, inputs, outputs: outputs.clone(), stopped });
        outputs
    }

    pub(crate) fn push(&mut self, kind: Kind, inputs: impl IntoIterator<Item = Var>) -> Var {
        self.push_many(kind, inputs.into_iter().collect(), 1, false).start
    }
}

impl Stmt {
    /// The inputs that a gradient can pass through.
    pub(crate) fn carriers(&self) -> impl Iterator<Item = (usize, Var)> {
        self.inputs.iter().copied().enumerate().filter(|&(position, _)| {
            !self.stopped
                && match &self.kind {
                    Kind::Primitive(site) => site.carries[position],
                    Kind::Switch | Kind::SwitchLayer => position > 0,
                    Kind::Depend | Kind::Like | Kind::LikeOrRows => position == 0,
                    Kind::Zero | Kind::Settle => false,
                    _ => true,
                }
        })
    }
}
