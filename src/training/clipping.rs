//! Bounds the norm of a gradient.

use std::sync::LazyLock;

use crate::v2::SparseFormat;
use crate::v2::prelude::*;

type Compiled = LazyLock<Box<dyn Fn(&Tensor) -> Result<Tensor> + Send + Sync>>;

/// Compiled for each shape, so that it is one pass over memory. In `f64`, no square of an `f32` overflows.
static SQUARES: Compiled = LazyLock::new(|| Box::new(jit(|x: &Tensor| x.abs().cast(DType::F64).square().sum())));

/// The gradients, scaled down together if their Euclidean norm is above `largest`, and that norm as an `f64`.
///
/// Frozen tensors do not count, and sparse ones stay sparse. If the norm is not finite, neither are the results: check
/// it to skip such a step.
///
/// ```
/// # use bprop::v2::{prelude::*, train::clip_by_norm};
/// let ((a, b), norm) = clip_by_norm(&(Tensor::scalar(3.0), Tensor::from([4.0f32])), 2.5)?;
/// assert_eq!((a.item::<f64>()?, b.item::<f32>()?, norm.item::<f64>()?), (1.5, 2.0, 5.0));
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn clip_by_norm<P: Tree>(gradients: &P, largest: f64) -> Result<(P, Tensor)> {
    ensure!(largest > 0.0, Value, "the largest norm must be positive, not {largest}");
    let norm = norm_of(gradients.tensors())?;
    let factor = norm.less_equal(largest).select(1.0, largest / norm.maximum(largest));
    Ok((
        gradients.map_tensors(|gradient| {
            if gradient.meta().is_ok() { scaled(gradient, &factor) } else { Scaled.call((gradient, &factor)) }
        }),
        norm,
    ))
}

fn format_of(gradient: &impl Operand) -> Option<SparseFormat> {
    gradient.meta().ok()?.sparse_format()
}

fn norm_of(gradients: Vec<&Tensor>) -> Result<Tensor> {
    let mut total = Tensor::scalar(0.0);
    for gradient in gradients {
        total += SQUARES(&match format_of(gradient) {
            Some(SparseFormat::Rows) => distinct_rows(gradient),
            Some(_) => ValuesInPatternOf.call((gradient, gradient)),
            None => gradient.to_dense(),
        })?;
    }
    Ok(total.sqrt())
}

/// The entries of one row add up before they are squared.
fn distinct_rows(gradient: &Tensor) -> Tensor {
    let rows = gradient.row_indices();
    let sorted = rows.sort(0).0;
    gradient.row_values().unsorted_segment_sum(rows.less(0.0).select(&rows, sorted.search_sorted(&rows)), rows.size())
}

fn scaled<V: Operand>(gradient: &V, factor: &V) -> V {
    // A small factor would lose its digits in 16 bits.
    let times = |x: V| match x.dtype() {
        dtype if dtype.is_half() => (x.cast(DType::F32) * factor.cast(DType::F32)).cast(dtype),
        dtype => x * factor.cast(dtype),
    };
    match format_of(gradient) {
        Some(SparseFormat::Rows) => gradient.row_indices().row_tensor(times(gradient.row_values()), gradient.shape()),
        Some(_) => times(ValuesInPatternOf.call((gradient, gradient))).with_pattern_of(gradient),
        None => times(gradient.clone()),
    }
}

/// [`scaled`] for a traced gradient that may be row-sparse, whose dtype and format are known only later.
#[primitive(inputs(gradient, factor), sparse_inputs, methods())]
struct Scaled;

#[forward]
impl Scaled {
    fn compose(gradient: Node, factor: Node) -> Node {
        scaled(&gradient, &factor)
    }
}
