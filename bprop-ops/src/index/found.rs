//! Listing what a tensor holds, in results whose shapes depend on that.

use bprop::kernel::parallel;

use super::places::true_places;
use super::rows::{PIECE, Rows, extremes, require_shape};
use crate::checks::extents;
use crate::compute::scratch::collected;
use crate::prelude::*;
use crate::ranges::counting;
use crate::reduce::rank;

/// The `i64` coordinates, `[count, rank]`, of the elements of `x` that are not 0 or false, in row-major order.
///
/// NaN counts, and -0 does not.
#[primitive(inputs(x), no_grad(x), methods(nonzero()))]
pub struct NonZero;

fn truths(x: &Tensor) -> Result<Vec<bool>> {
    x.cast(DType::Bool).to_vec()
}

#[forward]
impl NonZero {
    fn infer(x: Tensor) -> Result<Abstract> {
        Ok(Abstract::new(DType::I64, [truths(&x)?.into_iter().map(usize::from).sum(), x.rank()]))
    }

    fn kernel(x: Tensor, mut indices: Unfilled<i64>) -> Result<()> {
        let shape = x.shape();
        let Some((&length, outer)) = shape.split_last() else { return Ok(()) };
        // The coordinates of a row are worked out only when another one starts.
        let (mut row, mut start, mut end) = (vec![0; shape.len()], 0, 0);
        for (point, place) in indices.chunks_exact_mut(shape.len()).zip(true_places(&truths(&x)?)?) {
            if place >= end {
                let mut rest = place / length as i64;
                (start, end) = (rest * length as i64, (rest + 1) * length as i64);
                for (axis, &extent) in outer.iter().enumerate().rev() {
                    (row[axis], rest) = (rest % extent as i64, rest / extent as i64);
                }
            }
            for (axis, coordinate) in point.iter_mut().enumerate() {
                *coordinate = if axis == outer.len() { place - start } else { row[axis] };
            }
        }
        Ok(())
    }
}

/// The distinct floats or integers of `x` in ascending order, the `i64` place among them of each element, and how
/// often each occurs. Each NaN is distinct.
///
/// An element's first occurrence in row-major order gets its gradient.
#[primitive(inputs(x), outputs(y, inverse, counts))]
pub struct Unique;

/// Integers in the order of the elements, and the one that stands for NaN.
fn ranks(x: &Tensor) -> Result<(Vec<u64>, Option<u64>)> {
    Ok(match x.dtype().is_float() {
        true => (collected(x.cast(DType::F64).to_vec::<f64>()?.into_iter().map(rank))?, Some(rank(f64::NAN))),
        false => (collected(x.cast(DType::I64).to_vec::<i64>()?.into_iter().map(rank))?, None),
    })
}

/// Parts a long list around the median of a sample, and sorts the two sides at the same time.
fn sort_on_threads<K: Ord + Copy + Send>(keys: &mut [K]) {
    const SAMPLE: usize = 255;
    if keys.len() < PIECE {
        return keys.sort_unstable();
    }
    let mut sample: [K; SAMPLE] = std::array::from_fn(|at| keys[keys.len() / SAMPLE * at]);
    sample.sort_unstable();
    let (pivot, mut lower) = (sample[SAMPLE / 2], 0);
    for at in 0..keys.len() {
        keys.swap(lower, at);
        lower += usize::from(keys[lower] < pivot);
    }
    parallel(<[_; 2]>::from(keys.split_at_mut(lower)), <[K]>::sort_unstable);
}

/// Writes the two outputs of integers, and returns where each distinct element occurs first.
#[inline(never)]
fn group_equals(x: &Tensor, inverse: &mut [i64], counts: &mut [i64]) -> Result<Vec<i64>> {
    let (ranks, nan) = ranks(x)?;
    let mut keys = collected(ranks.into_iter().zip(0u128..).map(|(rank, at)| u128::from(rank) << 64 | at))?;
    sort_on_threads(&mut keys);
    let groups = keys.chunk_by(|a, b| a >> 64 == b >> 64 && Some((a >> 64) as u64) != nan);
    collected(groups.enumerate().map(|(place, group)| {
        group.iter().for_each(|&key| inverse[key as usize] = place as i64);
        counts[place] = group.len() as i64;
        group[0] as i64
    }))
}

#[forward]
impl Unique {
    fn infer(x: Tensor) -> Result<(Abstract, Abstract, Abstract)> {
        ensure!(x.dtype() != DType::Bool, Type, "takes floats or integers, not {}", x.meta()?);
        let ((mut ranks, nan), x) = (ranks(&x)?, x.meta()?);
        sort_on_threads(&mut ranks);
        let y = x.with_shape([ranks.chunk_by(|a, b| a == b && Some(*a) != nan).count()]);
        Ok((y.clone(), x.with_dtype(DType::I64), y.with_dtype(DType::I64)))
    }

    fn kernel<T: Number>(
        x: Tensor,
        mut y: Unfilled<T>,
        mut inverse: Unfilled<i64>,
        mut counts: Unfilled<i64>,
    ) -> Result<()> {
        let firsts = group_equals(&x, &mut inverse, &mut counts)?;
        Rows::leading(firsts.into(), &[x.size()], 1).gather(&x.to_vec::<T>()?, &mut y);
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, Tensor::from([[0.5, -1.0], [2.0, 1.25]]))]
    }
}

#[bprop("Unique")]
fn unique(x: Node, out: (Node, Node, Node), dout: (Node, Node, Node)) -> Grads {
    let firsts = counting(x.size()).unsorted_segment_min(out.1.flatten_all(), out.0.size());
    Grads { x: dout.0.unsorted_segment_sum(firsts, x.size()).reshape(x.shape()) }
}

/// For each number from 0 to the largest in the integer vector `x`, how often it occurs, as an `i64`.
///
/// With float `weights`, one for each entry, it is the sum of theirs. A negative entry is refused.
#[primitive(inputs(x, weights?), no_grad(x), linear(weights))]
pub struct Bincount {
    /// The least length of the result.
    #[default(0)]
    pub minlength: usize,
}

#[forward]
impl Bincount {
    fn infer(&self, x: Indices, weights: Option<&Abstract>) -> Result<Abstract> {
        extents::<1>("x", x.shape())?;
        let (least, most) = extremes(&x);
        ensure!(least >= 0, Value, "`x` holds {least}, which is negative");
        let length = self.minlength.max((most.max(-1) as usize).wrapping_add(1));
        let Some(weights) = weights else { return Ok(Abstract::new(DType::I64, [length])) };
        ensure!(weights.dtype().is_float(), Type, "`weights` must be floats, not {weights}");
        require_shape("weights", weights, x.shape()).map(|()| weights.with_shape([length]))
    }

    fn kernel<T: Number>(x: Indices, weights: Option<In<T>>, mut y: Out<T>) {
        match weights {
            Some(weights) => Rows::leading(x[..].into(), y.shape(), 1).add(&weights, &mut y),
            None => x.iter().for_each(|&entry| y[entry as usize] = y[entry as usize].plus(T::ONE)),
        }
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { minlength: 4 }, (Tensor::from([2i64, 0, 2]), Sample::floats([3])))]
    }
}

#[bprop("Bincount")]
fn bincount(x: Node, weights: Option<Node>, dout: Node) -> Grads {
    Grads { weights: weights.map(|_| dout.gather(x, 0)) }
}
