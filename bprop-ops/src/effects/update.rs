//! The step of an optimiser that touches only the rows of a gradient.

use bprop::SparseFormat;
use bprop::kernel::arrays::{Array, contents_of, require_dense};

use crate::prelude::*;

/// Adds `scale` times `value`, which is dense or row-sparse, to what a parameter holds, and returns the parameter.
///
/// `scale` has rank 0. The table is written in place, so a row-sparse `value` costs only its own rows. A table that
/// something else still holds, such as the result of a `load`, is copied first. No gradient flows through a store.
#[primitive(inputs(parameter, value, scale), no_grad(parameter, value, scale), effects, sparse_inputs)]
pub struct AssignAddScaled;

#[forward]
impl AssignAddScaled {
    fn infer(parameter: &Abstract, value: &Abstract, scale: &Abstract) -> Result<Abstract> {
        let held = contents_of(parameter)?;
        for (name, other) in [("value", value), ("scale", scale)] {
            let fits = other.dtype() == held.dtype();
            ensure!(fits, Type, "`parameter` is {parameter} but `{name}` is {other}; their dtypes must be the same");
        }
        ensure!(held.dtype().is_float(), Type, "takes floats, not {}", held.dtype());
        if value.sparse_format() != Some(SparseFormat::Rows) {
            require_dense("value", value)?;
        }
        ensure!(value.shape() == held.shape(), Value, "cannot add {value} to a parameter of {held}");
        require_dense("scale", scale)?;
        ensure!(scale.rank() == 0, Value, "`scale` must have shape [], not {:?}", scale.shape());
        Ok(parameter.clone())
    }

    fn array_kernel(parameter: &Array, value: &Array, scale: &Array) -> Result<Array> {
        let mut parameter = parameter.clone();
        parameter.add_scaled(value, scale.to_vec_of::<f64>()?[0]).map(|()| parameter)
    }
}
