//! A call on 16-bit floats or on bytes, as the same call on wider numbers.

use std::sync::Arc;

use super::reformat::reformatted;
use super::{Emit, require_one_dtype};
use crate::operand::Tensors;
use crate::plan::Call;
use crate::primitive::{Op, OpRef};
use crate::util::CollectCold;
use crate::{Abstract, Attribute, DType, DTypeExt, Operand, Result, Tensor, ensure};

/// Whether a composition has 16-bit inputs, and does more than move them.
pub(super) fn is_better_wide(op: OpRef<'_>, inputs: &[Abstract]) -> bool {
    inputs.iter().any(|meta| meta.dtype.is_half()) && !op.declaration().is_internal() && on_bools(op, inputs).is_none()
}

/// The call with bools in place of the narrow inputs. What takes those does no arithmetic.
fn on_bools(op: OpRef<'_>, inputs: &[Abstract]) -> Option<Arc<Call>> {
    let probe = |meta: &Abstract| if meta.dtype.is_storage() { meta.with_dtype(DType::Bool) } else { meta.clone() };
    (!op.declaration().shape_depends_on_data).then_some(())?;
    Call::of(op, &inputs.iter().map(probe).collect_cold::<Vec<_>>().iter().collect::<Vec<_>>()).ok()
}

/// The dtype in which a narrow one is computed. Any other stays.
pub(super) fn wide(dtype: DType) -> DType {
    if dtype.is_complex() { dtype } else { dtype.working() }
}

/// The primitive with wide dtypes in its attributes.
pub(super) fn wide_op(op: OpRef<'_>) -> Result<Op> {
    if op.dtype_attributes().flatten().all(|dtype| wide(dtype) == dtype) {
        return Ok(op.to_owned());
    }
    let values = op.primitive.values().into_iter().zip(op.dtype_attributes());
    let values = values.map(|(value, dtype)| dtype.map_or(value, |dtype| wide(dtype).to_value()));
    let attributes: Vec<_> =
        op.declaration().attributes.iter().map(|attribute| attribute.name).zip(values).collect_cold();
    Ok(Op { primitive: op.declaration().instantiate(&attributes)?.into(), groups: op.groups.into() })
}

/// The outputs of the wide call, each in the dtype that an attribute or the inputs call for. Nothing if it has no
/// narrow dtype, or must not take it.
pub(super) fn widened(op: OpRef<'_>, inputs: &[Tensor], metas: &[Abstract], emit: Emit<'_>) -> Result<Option<Tensors>> {
    let (declaration, named) = (op.declaration(), op.dtype_attributes().flatten().collect_cold::<Vec<_>>());
    let is_index: Vec<bool> =
        op.owners().map(|input| declaration.is_differentiable() && !input.differentiable).collect_cold();
    let find = |is_such: fn(DType) -> bool| metas.iter().map(Abstract::dtype).find(|&dtype| is_such(dtype));
    let (half, byte) = (find(DType::is_half), find(DType::is_byte));
    if metas.iter().zip(&is_index).any(|(meta, &is_index)| is_index && meta.dtype.is_byte())
        || half.or(byte).is_none() && named.iter().all(|&dtype| wide(dtype) == dtype)
    {
        return Ok(None);
    }
    if byte.is_some() {
        require_one_dtype(op, metas, &|at| !is_index[at] && metas[at].dtype != DType::Bool)?;
    }
    // A cast or a comparison must see the very numbers that are stored.
    let is_exact = !named.is_empty() || !declaration.is_differentiable();
    let inputs = inputs.iter().map(|x| reformatted(x, wide(x.dtype()), is_exact)).collect_cold::<Result<Vec<_>>>()?;
    let outputs = emit(wide_op(op)?.as_ref(), &inputs.iter().collect::<Vec<_>>())?;

    let moved = byte.and_then(|_| on_bools(op, metas));
    let mut narrowed = Tensors::new();
    for (at, output) in outputs.iter().enumerate() {
        // Where a shape depends on traced data, so may the dtype be unknown. A lone output then has that of the data.
        let assumed = half.or(byte).map(wide).filter(|_| outputs.len() == 1);
        let found = output.known_dtype().or(assumed).unwrap_or_else(|| output.dtype());
        let dtype = match (named.iter().find(|&&dtype| wide(dtype) == found), half, byte) {
            (Some(&dtype), ..) => dtype,
            (_, Some(half), _) if found == DType::F32 => half,
            (_, _, Some(byte)) if found == DType::I32 => {
                let only_moves = moved.is_some() || declaration.shape_depends_on_data && !declaration.linear.is_empty();
                ensure!(only_moves, Type, "does no arithmetic on {byte}; cast it to i32 or to a float first");
                if moved.as_ref().is_none_or(|call| call.outputs[at].dtype == DType::Bool) { byte } else { found }
            }
            (_, Some(_), _) if found.is_complex() => return Ok(None),
            _ => found,
        };
        narrowed.push(reformatted(output, dtype, is_exact)?);
    }
    Ok(Some(narrowed))
}
