//! Names the values of straight-line code, and leaves out the statements that are not needed to compute them.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Block, Call, Facts, Origin, Reg, Regs, Shortcut, Statement};
use crate::primitive::Bound;
use crate::util::CollectCold;
use crate::value::{Array, Layout};
use crate::{Abstract, DType};

/// The most elements of a result that is computed while compiling.
const LARGEST_FOLDED: usize = 64;

enum Fact {
    /// Any value: a tuple, a function, or a tensor of unknown shape.
    Anything,
    Tensor(Abstract),
    Constant(Array),
}

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Scalar(DType, u64),
    Address(usize),
}

/// The calls made so far. Each is filed under its newest input, which keeps the search in recently used memory.
#[derive(Default)]
struct Computed {
    /// For each register, the first call filed under it.
    first: Vec<Option<(CallKey, Regs, Reg)>>,
    others: FxHashMap<(CallKey, Regs), Reg>,
}

type CallKey = (u64, u64);

impl Computed {
    /// Where the results of a call are: at `fresh`, unless it was made before.
    fn first_output(&mut self, call: (u64, u64), inputs: &Regs, fresh: Reg) -> Reg {
        let newest = inputs.iter().max().map_or(0, |&reg| reg as usize);
        self.first.resize(self.first.len().max(newest + 1), None);
        match self.first[newest].get_or_insert_with(|| (call, inputs.clone(), fresh)) {
            (same, same_inputs, output) if *same == call && same_inputs == inputs => *output,
            _ => *self.others.entry((call, inputs.clone())).or_insert(fresh),
        }
    }
}

/// Propagates symbolic zeros, folds constants and shares common subexpressions. It rewrites no arithmetic, so NaN
/// and infinity come out as they would without it.
pub(crate) struct Emitter {
    facts: Vec<Fact>,
    constants: FxHashMap<Identity, Reg>,
    computed: Computed,
    simplify: bool,
    /// Whether equal calls become one, whose rule would then see the sum of their douts.
    pub(crate) shares: bool,
    /// Stands for the body of a loop or branch, outside of which its values do not exist.
    pub(super) body: u64,
}

impl Emitter {
    pub(crate) fn new(simplify: bool) -> Self {
        Self {
            facts: Vec::new(),
            constants: FxHashMap::default(),
            computed: Computed::default(),
            simplify,
            shares: true,
            body: 0,
        }
    }

    /// One that keeps equal calls apart, and so keeps their derivatives.
    pub(crate) fn apart() -> Self {
        Self { shares: false, ..Self::new(true) }
    }

    pub(crate) fn unknowns(&mut self, metas: &[Abstract]) -> Vec<Reg> {
        metas.iter().map(|meta| self.unknown(Some(meta.clone()))).collect_cold()
    }

    /// Emits the statements of a block as they are, and gives its outputs.
    pub(crate) fn inline(&mut self, block: &Block, inputs: &[Reg], into: &mut Vec<Statement>) -> Vec<Reg> {
        let mut regs = inputs.to_vec();
        regs.extend(block.constants.iter().map(|constant| self.constant(constant.clone())));
        for Statement { call, inputs, origin, .. } in &block.statements {
            let inputs = inputs.iter().map(|&reg| regs[reg as usize]).collect_cold();
            regs.extend(self.emit(call, inputs, *origin, |statement| into.push(statement)));
        }
        block.outputs.iter().map(|&reg| regs[reg as usize]).collect_cold()
    }

    /// A register for a value that exists only at run time.
    pub(crate) fn unknown(&mut self, meta: Option<Abstract>) -> Reg {
        self.facts.push(meta.map_or(Fact::Anything, Fact::Tensor));
        self.facts.len() as Reg - 1
    }

    pub(crate) fn constant(&mut self, array: Array) -> Reg {
        let is_scalar = array.meta().rank() == 0 && array.meta().dtype.is_float() && !array.is_symbolic_zero();
        let identity = match is_scalar.then(|| array.to_vec_of::<f64>()) {
            Some(Ok(value)) => Identity::Scalar(array.meta().dtype, value[0].to_bits()),
            _ => Identity::Address(array.address()),
        };
        *self.constants.entry(identity).or_insert_with(|| {
            self.facts.push(Fact::Constant(array));
            self.facts.len() as Reg - 1
        })
    }

    pub(crate) fn is_zero(&self, reg: Reg) -> bool {
        self.constant_in(reg).is_some_and(Array::is_symbolic_zero)
    }

    /// The registers of a call's outputs. If they have to be computed, `append` gets the statement.
    pub(crate) fn emit(
        &mut self,
        call: &Arc<Call>,
        inputs: Regs,
        origin: Origin,
        append: impl FnOnce(Statement),
    ) -> Regs {
        match call.shortcut(|position| self.is_zero(inputs[position])) {
            Some(Shortcut::Input(position)) => return smallvec![inputs[position]],
            Some(Shortcut::Zeros) => {
                return call
                    .outputs
                    .iter()
                    .map(|meta| self.constant(Array::symbolic_zeros(meta.clone())))
                    .collect_cold();
            }
            None => {}
        }
        let (fresh, count) = (self.facts.len() as Reg, call.outputs.len() as Reg);
        if self.simplify && !call.declaration.effects && count > 0 {
            if let Some(folded) = self.fold(call, &inputs) {
                return folded;
            }
            // A checkpoint relies on a fence to keep its second run apart from its first.
            let is_shared = self.shares && !matches!(call.bound, Bound::Fence);
            let first =
                if is_shared { self.computed.first_output((call.id, self.body), &inputs, fresh) } else { fresh };
            if first != fresh {
                return (first..first + count).collect_cold();
            }
        }
        self.facts.extend(call.outputs.iter().cloned().map(Fact::Tensor));
        append(Statement { call: call.clone(), inputs, first: fresh, origin });
        (fresh..fresh + count).collect_cold()
    }

    /// A call that fails is left to fail at run time, if it is reached. So is a loop, which may not end.
    fn fold(&mut self, call: &Call, inputs: &[Reg]) -> Option<Regs> {
        let constants: SmallVec<[_; 4]> =
            inputs.iter().map(|&reg| self.constant_in(reg)).collect_cold::<Option<_>>()?;
        let is_small = |meta: &Abstract| meta.size() <= LARGEST_FOLDED && meta.layout == Layout::Dense;
        let results =
            (call.flow.is_none() && call.outputs.iter().all(is_small)).then(|| call.run(&constants).ok())??;
        drop(constants);
        Some(results.into_iter().map(|array| self.constant(array)).collect_cold())
    }
}

impl Facts for Emitter {
    fn simplifies(&self) -> bool {
        self.simplify
    }

    fn register_count(&self) -> usize {
        self.facts.len()
    }

    fn meta(&self, reg: Reg) -> Option<&Abstract> {
        match &self.facts[reg as usize] {
            Fact::Anything => None,
            Fact::Tensor(meta) => Some(meta),
            Fact::Constant(array) => Some(array.meta()),
        }
    }

    fn constant_in(&self, reg: Reg) -> Option<&Array> {
        if let Some(Fact::Constant(array)) = self.facts.get(reg as usize) { Some(array) } else { None }
    }
}
