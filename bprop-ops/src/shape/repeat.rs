//! Repeating a whole tensor, or each of its slices.

use super::route::with_rank;
use crate::prelude::*;

/// Copies of the whole of `x`, side by side along each axis.
#[primitive(inputs(x), linear(x))]
pub struct Tile {
    /// The number of copies along each axis, 0 or more. If this list or the shape of `x` is the shorter, it gets
    /// leading ones.
    pub dims: Vec<i64>,
}

#[forward]
impl Tile {
    fn compose(&self, x: Node) -> Result<Node> {
        let copies: Option<Shape> = self.dims.iter().map(|&count| count.try_into().ok()).collect();
        let copies = copies.ok_or_else(|| error!(Value, "`dims` {:?} must not be negative", self.dims))?;
        let (copies, shape) = (with_rank(&copies, x.rank()), with_rank(&x.shape(), copies.len()));
        let axes = || copies.iter().copied().zip(shape.iter().copied());
        let single: Shape = axes().flat_map(|(_, extent)| [1, extent]).collect();
        let tiled = x.reshape(single).broadcast_to(axes().flat_map(<[usize; 2]>::from).collect::<Shape>());
        Ok(tiled.reshape(axes().map(|(count, extent)| count.saturating_mul(extent)).collect::<Shape>()))
    }

    fn samples() -> Vec<Sample> {
        [vec![2], vec![2, 1, 2], vec![0, 1]].sampled(|dims| Sample::new(Self { dims }, Sample::floats([2, 2])))
    }
}

#[bprop("Tile", complex)]
fn tile(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The shape whose slices are repeated, and the axis along which they lie.
fn repeated_along(shape: &Shape, dim: Option<i64>) -> Result<(Shape, usize)> {
    dim.map_or_else(|| Ok(([shape.size()].into(), 0)), |dim| Ok((shape.clone(), shape.axis(dim)?)))
}

fn require_output_size(output_size: Option<usize>, total: usize) -> Result<usize> {
    let stated = output_size.unwrap_or(total);
    ensure!(stated == total, Value, "`output_size` is {stated}, but the repeats add up to {total}");
    Ok(total)
}

/// Each slice of `x` along an axis, the same number of times in a row.
#[primitive(inputs(x), linear(x), methods(repeat_interleave(repeats, dim)))]
pub struct RepeatInterleaveInt {
    /// How often each slice appears.
    pub repeats: usize,
    /// The axis, which may be negative. Without it, the slices are the elements and the result is a vector.
    #[default(None)]
    pub dim: Option<i64>,
    /// If given, the extent that the result must have on that axis.
    #[default(None)]
    pub output_size: Option<usize>,
}

#[forward]
impl RepeatInterleaveInt {
    fn compose(&self, x: Node) -> Result<Node> {
        let (shape, axis) = repeated_along(&x.shape(), self.dim)?;
        let total = require_output_size(self.output_size, shape[axis].saturating_mul(self.repeats))?;
        let repeated = x.reshape(shape.inserting(axis + 1, 1)).broadcast_to(shape.inserting(axis + 1, self.repeats));
        Ok(repeated.reshape(shape.with(axis, total)))
    }

    fn samples() -> Vec<Sample> {
        [None, Some(0)].sampled(|dim| Sample::new(Self { dim, ..Self::new(2) }, Sample::floats([2, 2])))
    }
}

#[bprop("RepeatInterleaveInt", complex)]
fn repeat_interleave_int(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The count of each of `extent` slices.
fn counts(repeats: &Indices, extent: usize) -> Result<impl Iterator<Item = usize> + Clone> {
    let fits = repeats.shape().len() <= 1 && (repeats.len() == extent || repeats.len() == 1);
    ensure!(fits, Value, "`repeats` must be a vector of 1 or {extent} counts, not of shape {:?}", repeats.shape());
    if let Some(count) = repeats.iter().find(|&&count| count < 0) {
        return Err(error!(Value, "`repeats` must not be negative, but holds {count}"));
    }
    Ok(repeats.iter().map(|&count| count as usize).cycle().take(extent))
}

fn total(repeats: &Indices, extent: usize) -> Result<usize> {
    let counts = counts(repeats, extent)?;
    Ok(if let [each] = repeats[..] {
        extent.saturating_mul(each as usize)
    } else {
        counts.fold(0, usize::saturating_add)
    })
}

/// Each slice of `x` along an axis, as many times in a row as the integer vector `repeats` says.
///
/// `repeats` has a count for each slice, or one for all. The shape of the result depends on its data.
#[primitive(inputs(x, repeats), no_grad(repeats), linear(x), methods(repeat_interleave_by(dim)))]
pub struct RepeatInterleaveTensor {
    /// The axis, which may be negative. Without it, the slices are the elements and the result is a vector.
    #[default(None)]
    pub dim: Option<i64>,
    /// If given, the extent that the result must have on that axis.
    #[default(None)]
    pub output_size: Option<usize>,
}

#[forward]
impl RepeatInterleaveTensor {
    fn infer(&self, x: &Abstract, repeats: Indices) -> Result<Abstract> {
        let (shape, axis) = repeated_along(x.shape(), self.dim)?;
        Ok(x.with_shape(shape.with(axis, require_output_size(self.output_size, total(&repeats, shape[axis])?)?)))
    }

    fn kernel<T: Element>(&self, x: In<T>, repeats: Indices, mut y: Unfilled<T>) -> Result<()> {
        let (shape, axis) = repeated_along(x.shape(), self.dim)?;
        let (_, extent, inner) = shape.around(axis);
        if y.is_empty() {
            return Ok(());
        }
        let mut end = 0;
        for (slice, count) in x.chunks_exact(inner).zip(counts(&repeats, extent)?.cycle()) {
            let copies = &mut y[end..][..count * inner];
            match slice {
                &[value] => copies.fill(value),
                _ => copies.chunks_exact_mut(inner).for_each(|copy| copy.copy_from_slice(slice)),
            }
            end += count * inner;
        }
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let sample = |dim, repeats| Sample::new(Self { dim, output_size: None }, (Sample::floats([2, 3]), repeats));
        vec![sample(Some(-1), Tensor::from([2i64, 0, 1])), sample(None, Tensor::from([2i32]))]
    }
}

#[bprop("RepeatInterleaveTensor", complex)]
fn repeat_interleave_tensor(x: Node, repeats: Node, dim: Option<i64>, dout: Node) -> Result<Grads> {
    let (shape, axis) = repeated_along(&x.shape(), dim)?;
    let sources: Node = RepeatedPositions { extent: shape[axis], output_size: dout.shape()[axis] }.call(repeats);
    Ok(Grads { x: GatherGrad::new(shape.to_vec(), axis).call::<Node>((dout, sources)).reshape(x.shape()) })
}

/// The `i64` positions from 0 to `extent - 1`, each as many times in a row as the integer vector `repeats` says.
#[primitive(inputs(repeats), no_grad(repeats), methods())]
pub struct RepeatedPositions {
    /// The number of positions. `repeats` has this many counts, or one for all.
    pub extent: usize,
    /// The length of the result, which the counts must add up to.
    pub output_size: usize,
}

#[forward]
impl RepeatedPositions {
    fn infer(&self, repeats: &Abstract) -> Abstract {
        repeats.with_shape([self.output_size]).with_dtype(DType::I64)
    }

    fn kernel(&self, repeats: Indices, mut y: Unfilled<i64>) -> Result<()> {
        if require_output_size(Some(self.output_size), total(&repeats, self.extent)?)? > 0 {
            counts(&repeats, self.extent)?.zip(0..).fold(0, |start, (count, position)| {
                y[start..][..count].fill(position);
                start + count
            });
        }
        Ok(())
    }
}
