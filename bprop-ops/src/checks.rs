//! What compositions ask of their inputs. A kernel's bounds do the same for it.

use crate::prelude::*;

pub(crate) use crate::index::rows::require_shape;

/// Refuses anything but floats of one dtype.
pub(crate) fn require_same_floats(inputs: &[Node]) -> Result<()> {
    let first = inputs[0].meta()?;
    ensure!(first.dtype().is_float(), Type, "takes floats, not {first}");
    require_same_dtype(inputs)
}

/// Refuses anything but floats or complex numbers of one dtype.
pub(crate) fn require_same_field(inputs: &[Node]) -> Result<()> {
    if inputs[0].dtype().is_complex() { require_same_dtype(inputs) } else { require_same_floats(inputs) }
}

pub(crate) fn require_same_dtype(inputs: &[Node]) -> Result<()> {
    let Some(other) = inputs.iter().find(|input| input.dtype() != inputs[0].dtype()) else { return Ok(()) };
    let (first, other) = (inputs[0].meta()?, other.meta()?);
    Err(error!(Type, "{first} and {other} must have one dtype, so cast the {} to {}", other.dtype(), first.dtype()))
}

/// Refuses anything but floats or integers of one dtype.
pub(crate) fn require_same_numbers(inputs: &[Node]) -> Result<()> {
    ensure!(inputs[0].dtype() != DType::Bool, Type, "takes floats or integers, not {}", inputs[0].meta()?);
    require_same_dtype(inputs)
}

pub(crate) fn require_shaped(name: &str, x: Node, shape: &[usize]) -> Result<()> {
    require_shape(name, &x.meta()?, shape)
}

pub(crate) fn require_broadcasts(name: &str, from: &Shape, to: &[usize]) -> Result<()> {
    let fits = from.broadcast(to).is_ok_and(|common| common == to);
    ensure!(fits, Value, "`{name}` of shape {from:?} does not broadcast to {to:?}");
    Ok(())
}

/// The extents of a shape that must have rank `N`.
pub(crate) fn extents<const N: usize>(name: &str, shape: &[usize]) -> Result<[usize; N]> {
    shape.try_into().map_err(|_| error!(Value, "`{name}` must have rank {N}, not shape {shape:?}"))
}

/// An index tensor as `i64`.
pub(crate) fn as_indices(name: &str, x: Node) -> Result<Node> {
    ensure!(x.dtype().is_integer(), Type, "`{name}` must hold i32 or i64, not {}", x.dtype());
    Ok(if x.dtype() == DType::I64 { x } else { x.cast(DType::I64) })
}

/// An index tensor as `i64`, which is refused when it is computed unless its entries lie from `least` to `most`.
pub(crate) fn indices_within(name: &str, x: Node, least: i64, most: i64) -> Result<Node> {
    let x = as_indices(name, x)?;
    Ok(provided(x, is_within(x, least, most), format_args!("`{name}` must lie from {least} to {most}")))
}

pub(crate) fn is_within(x: Node, least: i64, most: i64) -> Node {
    x.greater_equal(least).logical_and(x.less_equal(most))
}

/// `x`, which is refused for this `cause` when it is computed unless all of `holds` is true.
pub(crate) fn provided(x: Node, holds: Node, cause: impl std::fmt::Display) -> Node {
    crate::unary::Require { cause: cause.to_string() }.call((x, holds))
}
