//! The step of an optimiser that touches only the rows of a gradient.

use crate::operand::Forward;
use crate::ops::effects::{contents, kernel};
use crate::primitive::{Binding, Signature, unsupported};
use crate::{Result, ensure, primitive};

/// Adds `scale` times `value`, which is dense or row-sparse, to what a parameter holds, and returns the parameter.
///
/// `scale` has rank 0. The table is written in place, so a row-sparse `value` costs only its own rows. A table that
/// something else still holds, such as the result of a `load`, is copied first. No gradient flows through a store.
#[primitive(inputs(parameter, value, scale), no_grad(parameter, value, scale), effects, sparse_inputs)]
pub struct AssignAddScaled;

#[diagnostic::do_not_recommend]
impl Forward for AssignAddScaled {
    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        let (held, [parameter, value, scale]) =
            (contents(&signature)?, [0, 1, 2].map(|at| &signature.inputs.items[at]));
        signature.common_dtype(&[0, 1, 2])?;
        if !held.dtype.is_float() {
            return Err(unsupported(held.dtype, "floats"));
        }
        value.without_rows().require_dense("value")?;
        ensure!(value.shape == held.shape, Value, "cannot add {value} to a parameter of {held}");
        scale.require_dense("scale")?;
        super::require_shape("scale", scale, &[])?;
        Ok(kernel(parameter.clone(), |inputs| {
            // A table that no lookup reached has zeros in no memory for its gradient.
            if !inputs[1].is_stored_as_zeros() {
                inputs[0].contents()?.add_scaled(inputs[1], inputs[2].to_vec_of::<f64>()?[0])?;
            }
            Ok(inputs[0].clone())
        }))
    }
}
