//! A primitive bound to the abstracts of its inputs: inferred once, and ready to run.

use std::sync::{Arc, OnceLock};

use smallvec::smallvec;

use super::fused::Fused;
use super::{Block, Flow};
use crate::error::contain_panic;
use crate::observer;
use crate::primitive::{
    Binding, Bound, Grouped, InputDeclaration, Kernel, KernelCall, MAX_OPERANDS, Mask, Op, OpRef, Packing, Signature,
    Writer,
};
use crate::scope::Scope;
use crate::util::fresh_id;
use crate::value::{Abstracts, Array, Arrays, Layout};
use crate::{Abstract, AttributeValue, Declaration, Result, ensure};

/// The most elements of a lone element-wise call that is run as one tile.
const DIRECT: usize = 512;

pub(crate) struct Call {
    /// Stands for the primitive, its attributes, the abstracts and the settings.
    pub(crate) id: u64,
    pub(crate) op: Op,
    pub(crate) declaration: &'static Declaration,
    pub(crate) inputs: Abstracts,
    pub(crate) outputs: Abstracts,
    /// The inputs through which a gradient can flow.
    pub(crate) carries: Mask,
    pub(crate) bound: Bound,
    /// Its name in the profile.
    pub(crate) label: &'static str,
    /// Its kernel, if that can add its result to a sum.
    pub(super) adder: Option<Writer>,
    /// Its kernel, if that can write its result over its first input.
    pub(super) updater: Option<Writer>,
    /// The call whose result it adds to its first input, if that is what it does.
    pub(super) adds: Option<Arc<Call>>,
    /// What computes a call that is bound to its composition.
    pub(crate) composition: Option<Composition>,
    /// The loop or branch that it runs.
    pub(crate) flow: Option<Arc<Flow>>,
    pub(super) packing: Option<Packing>,
    /// The settings under which it is made, and so under which it is differentiated.
    pub(crate) scope: Scope,
    /// What computes a lone element-wise call or sum.
    pub(super) alone: OnceLock<Fused>,
    /// Whether its element function is the instruction that it declares.
    pub(super) is_as_declared: OnceLock<bool>,
}

/// A primitive's composition, compiled for one call.
pub(crate) struct Composition {
    pub(crate) run: Kernel,
    /// All of it, if it is straight code, which a plan then opens.
    pub(crate) block: Option<Arc<Block>>,
    /// The inputs that the block takes.
    pub(crate) reads: Vec<usize>,
    /// Each output that is a symbolic zero. The block gives the others.
    pub(crate) zeros: Vec<Option<Array>>,
}

/// What a call comes to because some of its inputs are symbolic zeros.
pub(crate) enum Shortcut {
    Zeros,
    Input(usize),
}

/// Whether a gradient can flow through an input, whose abstract may be unknown as yet.
///
/// A residual always carries one, so that differentiating through it is refused rather than taken for zero.
pub(crate) fn carries_gradient(input: &InputDeclaration, meta: Option<&Abstract>) -> bool {
    meta.is_some_and(|meta| meta.layout == Layout::Residual)
        || input.differentiable && meta.is_none_or(|meta| meta.dtype.has_gradient())
}

impl Call {
    /// Infers a call. `data` are its inputs, if its shapes depend on them. `compose` compiles its composition, if it
    /// is bound to that, and gives the abstracts of its results.
    #[cold]
    pub(crate) fn bind(
        op: OpRef<'_>,
        inputs: &[&Abstract],
        data: &[&Array],
        scope: Scope,
        compose: impl FnOnce(OpRef<'_>, &[Abstract]) -> Result<(Composition, Abstracts)>,
    ) -> Result<Self> {
        let declaration = op.declaration();
        let inputs: Abstracts = inputs.iter().copied().cloned().collect();
        let infer = || {
            let (tensors, monads) = inputs.split_at(op.input_count());
            let arity = declaration.inputs.len();
            ensure!(monads.iter().all(Abstract::is_monad), Type, "takes {arity} inputs, not {}", arity + monads.len());
            for (input, meta) in op.owners().zip(tensors).filter(|_| !declaration.sparse_inputs) {
                meta.sparse_format().map_or(Ok(()), |_| meta.require_dense(input.name))?;
            }
            let mut binding = match op.primitive.bound(Signature { data, ..op.signature(tensors) }) {
                // The composition is then the same call in dtypes that it takes, or else this error.
                Err(_) if !declaration.shape_depends_on_data && op.meets_storage(tensors) => Binding::composition(),
                bound => bound?,
            };
            let mut composition = None;
            if let Bound::Composition = binding.bound {
                let (compiled, results) = compose(op, tensors)?;
                (composition, binding.outputs) = (Some(compiled), results);
            }
            let (found, declared) =
                (binding.outputs.len(), declaration.output_count().unwrap_or(binding.outputs.len()));
            ensure!(found == declared, General, "declares {declared} outputs, but its forward pass gives {found}");
            binding.outputs.iter().try_for_each(Abstract::require_within_limit)?;
            Ok((binding, composition))
        };
        let (binding, composition) = contain_panic(infer).map_err(|error| error.within(declaration.name, None))?;
        Ok(Self { composition, ..Self::new(op, inputs, binding, scope) })
    }

    pub(crate) fn new(
        op: OpRef<'_>,
        inputs: Abstracts,
        Binding { outputs, bound, writer, updates_first, label, flow, packing }: Binding,
        scope: Scope,
    ) -> Self {
        let declaration = op.declaration();
        // What only hands a value on without its gradient does so for a residual too.
        let stops = matches!(bound, Bound::Alias) && !declaration.is_differentiable();
        // A composition says what a call means without its residuals.
        let is_ignored = |meta: &Abstract| stops || declaration.has_meaning && meta.layout == Layout::Residual;
        let mut carries: Mask = op
            .owners()
            .zip(&inputs)
            .map(|(input, meta)| !is_ignored(meta) && carries_gradient(input, Some(meta)))
            .collect();
        carries.resize(inputs.len(), false);
        Self {
            id: fresh_id(),
            op: op.to_owned(),
            declaration,
            inputs,
            outputs,
            carries,
            bound,
            label: label.unwrap_or(declaration.name),
            updater: writer.clone().filter(|_| updates_first),
            adder: writer.filter(|_| declaration.adds_to_output),
            adds: None,
            composition: None,
            flow: flow.and_then(|flow| flow.downcast().ok()),
            packing,
            scope,
            alone: OnceLock::new(),
            is_as_declared: OnceLock::new(),
        }
    }

    /// A call that a plan makes on this one's behalf. Nothing differentiates it.
    pub(super) fn auxiliary(&self, inputs: Abstracts, binding: Binding) -> Self {
        let op = OpRef { primitive: &*self.op.primitive, groups: &[inputs.len() as u32] };
        Self::new(op, inputs, binding, self.scope.clone())
    }

    /// Whether it is element-wise and linear in each input, as a sum or a product is.
    pub(crate) fn is_cheap(&self) -> bool {
        let is_linear_in = |input| self.declaration.linear.iter().any(|set| set.contains(&input));
        let is_like =
            |out: &Abstract| self.inputs.iter().enumerate().all(|(at, x)| is_linear_in(at) && x.dtype == out.dtype);
        self.declaration.elementwise && matches!(&self.outputs[..], [only] if is_like(only))
    }

    /// Whether it is the sum of two tensors that are like it.
    pub(crate) fn is_plain_sum(&self) -> bool {
        self.declaration.neutral.len() == 2
            && self.declaration.linear == [[0, 1]]
            && self.inputs.iter().all(|input| *input == self.outputs[0])
    }

    /// Whether a cache that kept this call would keep a user's resource alive.
    pub(crate) fn holds_payload(&self) -> bool {
        let is_payload = |value: &AttributeValue| matches!(value, AttributeValue::Payload(_));
        self.declaration.holds_payload
            || self.declaration.is_internal() && self.op.primitive.values().iter().any(is_payload)
    }

    pub(crate) fn is_view(&self) -> bool {
        matches!(self.bound, Bound::View(..) | Bound::Broadcast(_) | Bound::Fence)
    }

    /// What computes the call, if that is a composition which reads no input.
    pub(crate) fn constant_block(&self) -> Option<&Block> {
        self.composition.as_ref().filter(|composition| composition.reads.is_empty())?.block.as_deref()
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
        let other = self.declaration.neutral.iter().find(|&&input| is_zero(input)).map(|input| 1 - input);
        other.filter(|&other| self.inputs[other] == self.outputs[0]).map(Shortcut::Input)
    }

    /// Reading a parameter does not count, since it may be repeated.
    #[inline]
    pub(crate) fn count_effect(&self) {
        if self.declaration.effects && !matches!(self.tensors(), [only] if only.layout == Layout::Parameter) {
            observer::count_effect();
        }
    }

    pub(crate) fn can_add(&self) -> bool {
        self.adder.is_some() && self.outputs.len() == 1
    }

    /// Adds the result to `sum` in place, and says whether it could.
    pub(crate) fn add_to(&self, inputs: &[&Array], sum: &Array) -> Result<bool> {
        self.write_over(self.adder.as_ref(), inputs, sum)
    }

    /// Runs a kernel with an array that nothing else holds as its output, and says whether it could.
    pub(super) fn write_over(&self, kernel: Option<&Writer>, inputs: &[&Array], output: &Array) -> Result<bool> {
        let fits =
            self.outputs[..] == [output.meta().clone()] && inputs.iter().map(|input| input.meta()).eq(&self.inputs);
        let run = KernelCall::adding(Grouped { items: inputs, groups: &self.op.groups }, output);
        let (true, Some(run), Some(kernel)) = (fits, run, kernel) else { return Ok(false) };
        let _span = observer::span(std::slice::from_ref(&self.declaration.name), || self.bytes_moved());
        contain_panic(|| kernel(run)).map(|()| true).map_err(|error| error.within(self.declaration.name, None))
    }

    #[inline]
    pub(crate) fn run(&self, inputs: &[&Array]) -> Result<Arrays> {
        let inputs = if self.declaration.effects { &inputs[..self.tensors().len()] } else { inputs };
        self.count_effect();
        let _span = observer::span(std::slice::from_ref(&self.label), || self.bytes_moved());
        self.compute(inputs)
    }

    /// [`run`](Self::run) for a call with one output and no effects. A small element-wise one needs no group.
    #[inline]
    pub(crate) fn run_for_one(&self, inputs: &[&Array]) -> Result<Array> {
        let (meta, size) = (&self.outputs[0], self.outputs[0].size());
        let is_whole = |(input, planned): (&&Array, &Abstract)| {
            input.meta() == planned && planned.size() == size && input.is_contiguous()
        };
        let is_direct =
            size <= DIRECT && inputs.len() == self.inputs.len() && inputs.iter().zip(&self.inputs).all(is_whole);
        let (Bound::Map(tiles), true) = (&self.bound, is_direct) else { return Ok(self.run(inputs)?.swap_remove(0)) };
        let _span = observer::span(std::slice::from_ref(&self.label), || self.bytes_moved());
        let output = Array::unfilled(meta)?;
        let mut table = [output.data(); MAX_OPERANDS];
        table.iter_mut().zip(inputs).for_each(|(tile, input)| *tile = input.data());
        // SAFETY: each input is one whole tile of the planned dtype, and the output is fresh.
        let compute = || unsafe {
            tiles.run(&table, &std::array::from_fn(|slot| slot as u32), size);
            Ok(())
        };
        contain_panic(compute).map(|()| output).map_err(|error| error.within(self.declaration.name, None))
    }

    /// [`run`](Self::run), unobserved.
    #[inline]
    pub(crate) fn compute(&self, inputs: &[&Array]) -> Result<Arrays> {
        contain_panic(|| match (&self.bound, &self.composition) {
            (Bound::View(kernel, _) | Bound::Broadcast(kernel) | Bound::Kernel(kernel), _) => kernel(inputs),
            (Bound::Alias | Bound::Fence, _) => Ok(smallvec![inputs[0].clone()]),
            (_, Some(composition)) => (composition.run)(inputs),
            _ => {
                let mut results = Arrays::new();
                self.alone.get_or_init(|| Fused::of_call(self)).run(inputs, &[], &[], &mut results).map(|()| results)
            }
        })
        .map_err(|error| error.within(self.declaration.name, None))
    }
}
