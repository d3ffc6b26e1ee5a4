//! A primitive bound to the abstracts of its inputs: inferred once, and then found in a cache.

use std::cell::{Cell, RefCell};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHasher;
use smallvec::{SmallVec, smallvec};

use super::fused::Fused;
use crate::cache::{Cache, fresh_id};
use crate::error::contain_panic;
use crate::graph::Routine;
use crate::inspect::profile;
use crate::ops::{Add, Load, StopGradient, Sub};
use crate::primitive::{Binding, Bound, Grouped, InputDeclaration, KernelCall, Op, OpRef, Signature, Writer};
use crate::registry::{Scope, stamp};
use crate::value::{Abstracts, Array, Arrays, Layout};
use crate::{Abstract, Declaration, Result, ensure};

/// One flag for each input or output of a call.
pub(crate) type Mask = SmallVec<[bool; 16]>;

thread_local! {
    static CALLS: RefCell<Cache<Arc<Call>>> = const { RefCell::new(Cache::new(8192)) };
    static EFFECTS: Cell<u64> = const { Cell::new(0) };
}

/// How many calls that must not be repeated this thread has run or traced.
pub fn effects_so_far() -> u64 {
    EFFECTS.get()
}

#[inline]
pub(crate) fn count_effect(declaration: &Declaration) {
    if declaration.effects && !declaration.is::<Load>() {
        EFFECTS.set(EFFECTS.get() + 1);
    }
}

pub(crate) struct Call {
    /// Stands for the primitive, its attributes, the abstracts and the settings.
    pub(crate) id: u64,
    pub(crate) op: Op,
    pub(crate) declaration: &'static Declaration,
    pub(crate) inputs: Abstracts,
    pub(crate) outputs: Abstracts,
    /// The inputs through which a gradient can flow.
    pub(crate) carries: Mask,
    pub(super) bound: Bound,
    /// Its kernel, if that can add its result to a sum.
    adder: Option<Writer>,
    /// What computes a call that is bound to its composition.
    pub(super) composition: Option<Routine>,
    /// The settings under which it is made, and so under which it is differentiated.
    pub(crate) scope: Scope,
    /// What computes a lone element-wise call or sum.
    alone: OnceLock<Fused>,
}

/// What a call comes to because some of its inputs are symbolic zeros.
pub(crate) enum Shortcut {
    Zeros,
    Input(usize),
}

/// Whether a gradient can flow through an input, whose abstract may be unknown as yet.
///
/// A residual always carries one, so that differentiating through it is refused rather than taken for zero.
pub(crate) fn carries_gradient(declaration: &Declaration, input: &InputDeclaration, meta: Option<&Abstract>) -> bool {
    match meta {
        Some(meta) if meta.layout == Layout::Residual => !declaration.is::<StopGradient>(),
        _ => input.differentiable && meta.is_none_or(|meta| meta.dtype.is_float()),
    }
}

impl Call {
    /// The call of a primitive whose shapes do not depend on data.
    #[inline]
    pub(crate) fn of(op: OpRef<'_>, inputs: &[&Abstract]) -> Result<Arc<Self>> {
        Self::cached(op, inputs, None)
    }

    /// The call of any primitive on concrete inputs.
    #[inline]
    pub(crate) fn on(op: OpRef<'_>, data: &[&Array]) -> Result<Arc<Self>> {
        let inputs: SmallVec<[_; 6]> = data.iter().map(|array| array.meta()).collect();
        let reads_data = op.declaration().shape_depends_on_data;
        Self::cached(op, &inputs, reads_data.then(|| Self::bind(op, &inputs, data)).transpose()?)
    }

    /// The call that gave these outputs, for its rule. If its shapes depend on data, it cannot be run.
    pub(crate) fn with_outputs(op: OpRef<'_>, inputs: &[&Abstract], outputs: &[&Abstract]) -> Result<Arc<Self>> {
        if !op.declaration().shape_depends_on_data {
            return Self::of(op, inputs);
        }
        let [inputs, outputs] = [inputs, outputs].map(|metas| metas.iter().copied().cloned().collect());
        let unbound =
            Bound::Kernel(Box::new(|_| Err(crate::error!(General, "a call that was made only for its rule"))));
        Ok(Arc::new(Self::new(op, inputs, Binding { outputs, bound: unbound, writer: None }, None)))
    }

    /// Looks a call up. One that is `bound` already is known by its outputs too.
    fn cached(op: OpRef<'_>, inputs: &[&Abstract], bound: Option<Self>) -> Result<Arc<Self>> {
        let mut state = FxHasher::with_seed(op.primitive.fingerprint() as usize);
        inputs
            .iter()
            .copied()
            .chain(bound.iter().flat_map(|call| &call.outputs))
            .for_each(|meta| meta.hash(&mut state));
        let hash = state.finish();
        let matches = |call: &Arc<Self>| {
            call.inputs.iter().eq(inputs.iter().copied())
                && call.op.groups.iter().eq(op.groups)
                && op.primitive.equals(&*call.op.primitive)
                && bound.as_ref().is_none_or(|bound| bound.outputs == call.outputs)
        };
        if let Some(call) = CALLS.with_borrow(|calls| calls.get(hash, matches)) {
            return Ok(call);
        }
        let stamp = stamp();
        let call = Arc::new(bound.map_or_else(|| Self::bind(op, inputs, &[]), Ok)?);
        if !call.declaration.holds_payload {
            CALLS.with_borrow_mut(|calls| calls.insert(hash, stamp, 1, call.clone()));
        }
        Ok(call)
    }

    #[cold]
    fn bind(op: OpRef<'_>, inputs: &[&Abstract], data: &[&Array]) -> Result<Self> {
        let declaration = op.declaration();
        let inputs: Abstracts = inputs.iter().copied().cloned().collect();
        let infer = || {
            let (tensors, monads) = inputs.split_at(op.input_count());
            let arity = declaration.inputs.len();
            ensure!(monads.iter().all(Abstract::is_monad), Type, "takes {arity} inputs, not {}", arity + monads.len());
            for (input, meta) in op.owners().zip(tensors).filter(|_| !declaration.sparse_inputs) {
                meta.sparse_format().map_or(Ok(()), |_| meta.require_dense(input.name))?;
            }
            let grouped = Grouped { items: tensors, groups: op.groups };
            let Binding { mut outputs, bound, writer } =
                op.primitive.bound(Signature { inputs: grouped, names: declaration.inputs, data })?;
            let mut composition = None;
            if let Bound::Composition = bound {
                let (routine, results) = crate::expander::compile_composition(op, tensors)?;
                (composition, outputs) = (Some(routine), results);
            }
            let (found, declared) = (outputs.len(), declaration.output_count().unwrap_or(outputs.len()));
            ensure!(found == declared, General, "declares {declared} outputs, but its forward pass gives {found}");
            outputs.iter().try_for_each(Abstract::require_within_limit)?;
            Ok((Binding { outputs, bound, writer }, composition))
        };
        let (binding, composition) = contain_panic(infer).map_err(|error| error.within(declaration.name, None))?;
        Ok(Self::new(op, inputs, binding, composition))
    }

    pub(super) fn new(
        op: OpRef<'_>,
        inputs: Abstracts,
        Binding { outputs, bound, writer }: Binding,
        composition: Option<Routine>,
    ) -> Self {
        let declaration = op.declaration();
        let mut carries: Mask =
            op.owners().zip(&inputs).map(|(input, meta)| carries_gradient(declaration, input, Some(meta))).collect();
        carries.resize(inputs.len(), false);
        Self {
            id: fresh_id(),
            op: op.to_owned(),
            declaration,
            inputs,
            outputs,
            carries,
            bound,
            adder: writer.filter(|_| declaration.adds_to_output),
            composition,
            scope: Scope::current(),
            alone: OnceLock::new(),
        }
    }

    pub(crate) fn is_view(&self) -> bool {
        matches!(self.bound, Bound::View(_))
    }

    /// The inputs that are not monads.
    pub(crate) fn tensors(&self) -> &[Abstract] {
        &self.inputs[..self.op.as_ref().input_count()]
    }

    #[inline]
    pub(crate) fn shortcut(&self, is_zero: impl Fn(usize) -> bool) -> Option<Shortcut> {
        if self.declaration.effects || !(0..self.inputs.len()).any(&is_zero) {
            return None;
        }
        if self.op.as_ref().linear_sets().any(|set| !set.is_empty() && set.into_iter().all(&is_zero)) {
            return Some(Shortcut::Zeros);
        }
        let adds = self.declaration.is::<Add>();
        let other = if is_zero(0) { adds.then_some(1) } else { (adds || self.declaration.is::<Sub>()).then_some(0) };
        other.filter(|&other| self.inputs[other] == self.outputs[0]).map(Shortcut::Input)
    }

    pub(crate) fn can_add(&self) -> bool {
        self.adder.is_some() && self.outputs.len() == 1
    }

    /// Adds the result to `sum` in place, and says whether it could.
    pub(crate) fn add_to(&self, inputs: &[&Array], sum: &mut Array) -> Result<bool> {
        let fits = self.outputs[..] == [sum.meta().clone()] && inputs.iter().map(|input| input.meta()).eq(&self.inputs);
        let run = KernelCall::adding(Grouped { items: inputs, groups: &self.op.groups }, sum);
        let (true, Some(run), Some(adder)) = (fits, run, &self.adder) else { return Ok(false) };
        let _span = profile::span(std::slice::from_ref(&self.declaration.name), || self.bytes_moved());
        contain_panic(|| adder(run)).map(|()| true).map_err(|error| error.within(self.declaration.name, None))
    }

    #[inline]
    pub(crate) fn run(&self, inputs: &[&Array]) -> Result<Arrays> {
        let inputs = if self.declaration.effects { &inputs[..self.tensors().len()] } else { inputs };
        count_effect(self.declaration);
        let _span = profile::span(std::slice::from_ref(&self.declaration.name), || self.bytes_moved());
        contain_panic(|| match (&self.bound, &self.composition) {
            (Bound::View(kernel) | Bound::Kernel(kernel), _) => kernel(inputs),
            (Bound::Alias, _) => Ok(smallvec![inputs[0].clone()]),
            (_, Some(routine)) => routine.run_concrete(inputs),
            _ => self.alone.get_or_init(|| Fused::of_call(self)).run(inputs, &[]),
        })
        .map_err(|error| error.within(self.declaration.name, None))
    }
}
