//! Between a CSR or COO tensor and its values.
//!
//! Inside the engines, the gradient of such a tensor is the dense gradient of its values. These two primitives
//! convert where a derivative is given or reported.

use crate::SparseFormat::{self, Coo, Csr};
use crate::kernel::arrays::{Array, Handover, Part, sparse_of};
use crate::util::CollectCold;
use crate::{Abstract, Node, Result, Sample, Tensor, bprop, ensure, forward, primitive};

/// The CSR or COO tensor with the pattern and dtype of `pattern` and these values. With any other `pattern`, it is
/// `values`.
#[primitive(inputs(values, pattern), no_grad(pattern), sparse_inputs)]
pub struct WithPatternOf;

#[forward]
impl WithPatternOf {
    fn handover(_values: &Abstract, pattern: &Abstract) -> Handover {
        if pattern.has_pattern() { Handover::Parts } else { Handover::Input }
    }

    fn infer(values: &Abstract, pattern: &Abstract) -> Result<Abstract> {
        let fits = values.dtype() == pattern.dtype();
        ensure!(fits, Type, "`values` is {values} but `pattern` is {pattern}; their dtypes must be the same");
        let indices: Vec<Abstract> = index_parts(pattern).iter().map(|&part| pattern.part(part)).collect_cold();
        let format = pattern.sparse_format().unwrap_or(Coo);
        sparse_of(format, pattern.shape(), &[values].into_iter().chain(&indices).collect_cold::<Vec<_>>())
    }

    fn array_kernel(values: &Array, pattern: &Array) -> Result<Array> {
        let meta = pattern.meta();
        let indices = index_parts(meta).iter().map(|&part| pattern.part(part)).collect_cold::<Result<Vec<_>>>()?;
        let format = meta.sparse_format().unwrap_or(Coo);
        Array::from_parts(format, meta.shape(), &[values].into_iter().chain(&indices).collect_cold::<Vec<_>>())
    }

    fn samples() -> Vec<Sample> {
        let pattern = sample(Coo, &[Tensor::from_vec([3, 2], vec![2i32, 1, 0, 0, 2, 1])]);
        vec![Sample::new(Self, (Sample::floats([3]), pattern))]
    }
}

#[bprop("WithPatternOf", complex)]
fn with_pattern_of(dout: Node) -> Grads {
    Grads { values: dout }
}

/// The values of a CSR or COO tensor `x`, which must have the pattern of `pattern`. Any other `x` is itself.
#[primitive(inputs(x, pattern), no_grad(pattern), methods(), sparse_inputs)]
pub struct ValuesInPatternOf;

#[forward]
impl ValuesInPatternOf {
    fn handover(x: &Abstract, _pattern: &Abstract) -> Handover {
        if x.has_pattern() { Handover::Parts } else { Handover::Input }
    }

    fn infer(x: &Abstract, pattern: &Abstract) -> Result<Abstract> {
        crate::engine::graph::check_gradient(x, pattern).map(|()| x.part(Part::Values))
    }

    fn array_kernel(x: &Array, pattern: &Array) -> Result<Array> {
        for &part in index_parts(x.meta()) {
            let (a, b) = (x.part(part)?, pattern.part(part)?);
            let is_shared = a.as_slice::<i64>().zip(b.as_slice()).is_some_and(|(a, b)| std::ptr::eq(a, b));
            let is_same = is_shared || a.to_vec_of::<i64>()? == b.to_vec_of::<i64>()?;
            ensure!(is_same, Value, "a seed or tangent differs from its value in pattern");
        }
        x.part(Part::Values)
    }

    fn samples() -> Vec<Sample> {
        let csr = || sample(Csr, &[Tensor::from([1i32, 0, 1]), Tensor::from([0i32, 2, 2, 3])]);
        vec![Sample::new(Self, (csr(), csr()))]
    }
}

fn index_parts(x: &Abstract) -> &'static [Part] {
    if x.sparse_format() == Some(Csr) { &[Part::Indices, Part::RowStarts] } else { &[Part::Indices] }
}

#[bprop("ValuesInPatternOf", complex)]
fn values_in_pattern_of(dout: Node) -> Grads {
    Grads { x: dout }
}

fn sample(format: SparseFormat, indices: &[Tensor]) -> Tensor {
    let values = Sample::floats([3]);
    let parts = [&values].into_iter().chain(indices).map(Tensor::concrete).collect_cold::<Result<Vec<_>>>();
    Tensor::or_failed(parts.and_then(|parts| Array::from_parts(format, &[3, 2], &parts)).map(Tensor::from))
}
