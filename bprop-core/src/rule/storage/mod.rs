//! Gives every primitive the dtypes that its forward pass does not take, by a composition of calls that it does.
//!
//! No kernel is compiled for them. A 16-bit float or a byte is widened, and a complex number is taken apart.

mod complex;
mod narrow;
mod reformat;
mod wide_rules;

pub(crate) use complex::{is_complex_call, require_complex_rule};
pub(crate) use wide_rules::WideCall;

use crate::operand::{Tensors, trace_call};
use crate::primitive::{Bound, Grouped, OpRef, Variant, input_names, mixed};
use crate::rule::expander::values;
use crate::util::CollectCold;
use crate::value::Layout;
use crate::{Abstract, DType, DTypeExt, Error, ErrorKind, Node, Operand, Result, Tensor, error};

/// Makes a call on other tensors.
pub(crate) type Emit<'a> = &'a dyn Fn(OpRef<'_>, &[&Tensor]) -> Result<Tensors>;

/// What a call that is bound to a composition is made of.
pub(crate) fn composition(op: OpRef<'_>, inputs: &[Node]) -> Result<Vec<Node>> {
    let metas = inputs.iter().map(Node::meta).collect_cold::<Result<Vec<_>>>()?;
    let own = || written(op, inputs).unwrap_or_else(|| Err(error!(General, "has no `compose` function")));
    if !op.meets_storage(&metas) || variant(op, &metas).is_some() {
        return own();
    }
    let adapted = |refusal: Error| {
        let outputs = adapted(op, &values(inputs), &metas, &|op, inputs| trace_call(op, inputs, None, None), refusal)?;
        Ok(outputs.into_iter().map(Node::new).collect_cold())
    };
    match op.primitive.bound(op.signature(&metas)).map(|binding| binding.bound) {
        Err(refusal) => adapted(refusal),
        // Its steps would each be rounded. But it may hold narrow constants, which only narrow inputs fit.
        Ok(Bound::Composition) if narrow::is_better_wide(op, &metas) => {
            adapted(error!(Type, "cannot be widened")).or_else(|_| own())
        }
        Ok(_) => own(),
    }
}

/// The composition that the primitive's author wrote for these inputs, if there is one.
pub(crate) fn written(op: OpRef<'_>, inputs: &[Node]) -> Option<Result<Vec<Node>>> {
    let grouped = || Grouped { items: inputs, groups: op.groups };
    let metas: Vec<Abstract> = inputs.iter().flat_map(Node::meta).collect_cold();
    match variant(op, &metas).filter(|_| metas.len() == inputs.len()) {
        Some(variant) => match require_one_float_dtype(op, &metas) {
            Ok(()) => Some(op.primitive.variant(variant)?(op.primitive, op.signature(&metas), grouped())),
            Err(error) => Some(Err(error)),
        },
        None => op.primitive.composed(grouped()),
    }
}

fn variant(op: OpRef<'_>, inputs: &[Abstract]) -> Option<Variant> {
    let has = |is_such: fn(DType) -> bool| {
        inputs.iter().map(Abstract::dtype).chain(op.dtype_attributes().flatten()).any(is_such)
    };
    let mut all = [(Variant::Complex, DType::is_complex as fn(_) -> _), (Variant::Half, DType::is_half)].into_iter();
    all.find(|&(variant, is_such)| op.primitive.variant(variant).is_some() && has(is_such)).map(|(variant, _)| variant)
}

/// The outputs of a call whose forward pass has given this `refusal`, which stands if no other dtypes will do.
pub(crate) fn adapted(
    op: OpRef<'_>,
    inputs: &[Tensor],
    metas: &[Abstract],
    emit: Emit<'_>,
    refusal: Error,
) -> Result<Tensors> {
    if metas.iter().any(|meta| meta.dtype.is_storage() && meta.layout != Layout::Dense) {
        return Err(refusal);
    }
    require_one_float_dtype(op, metas)?;
    let outputs = match metas.iter().any(|meta| meta.dtype.is_complex()) {
        true => complex::by_parts(op, inputs, metas, emit),
        false => narrow::widened(op, inputs, metas, emit),
    };
    // A forward pass that has taken the dtypes and refused something else knows better why.
    outputs.map_err(|error| if refusal.kind() == ErrorKind::Value { refusal.clone() } else { error })?.ok_or(refusal)
}

/// Once they are widened or taken apart, nothing else could tell floats of different dtypes.
fn require_one_float_dtype(op: OpRef<'_>, metas: &[Abstract]) -> Result<()> {
    require_one_dtype(op, metas, &|at| metas[at].dtype.has_gradient())
}

fn require_one_dtype(op: OpRef<'_>, metas: &[Abstract], counts: &dyn Fn(usize) -> bool) -> Result<()> {
    let mut all = (0..metas.len()).filter(|&at| counts(at));
    let Some(first) = all.next() else { return Ok(()) };
    let Some(other) = all.find(|&at| metas[at].dtype != metas[first].dtype) else { return Ok(()) };
    let names = input_names(op);
    Err(mixed([first, other].map(|at| (&*names[at], &metas[at]))))
}
