//! Between a CSR or COO tensor and its values.
//!
//! Inside the engines, the gradient of such a tensor is the dense gradient of its values. These two primitives
//! convert where a derivative is given or reported.

use super::{handing_on, require_shape};
use crate::operand::Forward;
use crate::primitive::{Binding, Bound, Signature};
use crate::value::{Array, Part};
use crate::{Node, Result, Sample, SparseFormat, bprop, ensure, primitive};

/// The CSR or COO tensor with the pattern and dtype of `pattern` and these values. With any other `pattern`, it is
/// `values`.
#[primitive(inputs(values, pattern), no_grad(pattern), sparse_inputs)]
pub struct WithPatternOf;

#[diagnostic::do_not_recommend]
impl Forward for WithPatternOf {
    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        let (values, pattern) = (&signature.inputs.items[0], &signature.inputs.items[1]);
        if !pattern.has_pattern() {
            return Ok(Binding::new(values.clone(), Bound::Alias));
        }
        signature.common_dtype(&[0, 1])?;
        values.require_dense("values")?;
        require_shape("values", values, &pattern.part(Part::Values).shape)?;
        Ok(handing_on(pattern.clone(), |inputs| inputs[1].with_values(inputs[0])))
    }

    fn sample_calls() -> Vec<Sample> {
        vec![Sample::new(Self, (Sample::floats([3]), super::coo::sample()))]
    }
}

#[bprop("WithPatternOf")]
fn with_pattern_of(dout: Node) -> Grads {
    Grads { values: dout }
}

/// The values of a CSR or COO tensor `x`, which must have the pattern of `pattern`. Any other `x` is itself.
#[primitive(inputs(x, pattern), no_grad(pattern), methods(), sparse_inputs)]
pub struct ValuesInPatternOf;

#[diagnostic::do_not_recommend]
impl Forward for ValuesInPatternOf {
    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        let (x, pattern) = (&signature.inputs.items[0], &signature.inputs.items[1]);
        if !x.has_pattern() {
            return Ok(Binding::new(x.clone(), Bound::Alias));
        }
        crate::engine::graph::check_gradient(x, pattern)?;
        Ok(handing_on(x.part(Part::Values), |inputs| {
            ensure!(same_pattern(inputs[0], inputs[1])?, Value, "a seed or tangent differs from its value in pattern");
            inputs[0].part(Part::Values)
        }))
    }

    fn sample_calls() -> Vec<Sample> {
        vec![Sample::new(Self, (super::csr::sample(), super::csr::sample()))]
    }
}

fn same_pattern(a: &Array, b: &Array) -> Result<bool> {
    let same = |part| {
        let (a, b) = (a.part(part)?, b.part(part)?);
        Result::Ok(a.address() == b.address() || a.to_vec::<i64>()? == b.to_vec::<i64>()?)
    };
    Ok(same(Part::Indices)? && (a.meta().sparse_format() != Some(SparseFormat::Csr) || same(Part::RowStarts)?))
}

#[bprop("ValuesInPatternOf")]
fn values_in_pattern_of(dout: Node) -> Grads {
    Grads { x: dout }
}
