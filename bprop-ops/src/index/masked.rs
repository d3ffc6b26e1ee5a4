//! Reading and writing the entries where a mask is true.

use super::rows::require_possible;
use crate::prelude::*;
use crate::shape::route::stretched;

fn count_true(mask: &[bool]) -> usize {
    mask.iter().map(|&keep| usize::from(keep)).sum()
}

/// Fills `packed` with the first entries that are selected; there must be enough.
fn pack<T: Copy>(x: &[T], mask: &[bool], packed: &mut [T]) {
    let mut next = 0;
    // Writing every entry, and moving on only after a selected one, leaves no branch to mispredict.
    for (&value, &keep) in x.iter().zip(mask) {
        let Some(slot) = packed.get_mut(next) else { break };
        *slot = value;
        next += usize::from(keep);
    }
}

fn require_broadcast(mask: &Abstract, x: &Abstract) -> Result<()> {
    let fits = mask.shape().broadcast(x.shape()).is_ok_and(|common| common == x.shape());
    ensure!(fits, Value, "`mask` of shape {:?} does not broadcast to {:?}", mask.shape(), x.shape());
    Ok(())
}

/// The number of true entries, if that many elements are `available`.
fn require_enough(mask: &[bool], available: usize) -> Result<usize> {
    let count = count_true(mask);
    ensure!(count <= available, Value, "`mask` selects {count} entries, but the source has only {available}");
    Ok(count)
}

fn sample_mask() -> Tensor {
    Tensor::from([true, false, true])
}

/// The vector of the entries of `x` where `mask` is true, in row-major order, after both are broadcast together.
///
/// Its length depends on the data.
#[primitive(inputs(x, mask), no_grad(mask), linear(x))]
pub struct MaskedSelect;

#[forward]
impl MaskedSelect {
    fn infer(x: &Abstract, mask: In<bool>) -> Result<Abstract> {
        let shape = x.shape().broadcast(mask.shape())?;
        require_possible(&shape, x.dtype().size())?;
        Ok(x.with_shape([count_true(&mask) * (shape.size() / mask.len().max(1))]))
    }

    fn kernel<T: Element>(x: In<T>, mask: In<bool>, mut y: Unfilled<T>) -> Result<()> {
        let shape = x.shape().broadcast(mask.shape())?;
        pack(&stretched(&x, &shape), &stretched(&mask, &shape), &mut y);
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        [[2, 3], [2, 1]].sampled(|shape| Sample::new(Self, (Sample::floats(shape), sample_mask())))
    }
}

#[bprop("MaskedSelect", complex)]
fn masked_select(x: Node, mask: Node, dout: Node) -> Result<Grads> {
    let zeros = x.out_zeros().broadcast_to(x.shape().broadcast(&mask.shape())?);
    Ok(Grads { x: zeros.masked_scatter(mask, dout).sum_to(x.shape()) })
}

/// `x` with the entries where `mask`, broadcast to it, is true replaced by the first elements of `source`.
///
/// Both go in row-major order. A `source` that is too short is refused, and its unused elements get a gradient of 0.
#[primitive(inputs(x, mask, source), no_grad(mask), linear(x, source))]
pub struct MaskedScatter;

#[forward]
impl MaskedScatter {
    fn infer(x: &Abstract, mask: &Abstract, _source: &Abstract) -> Result<Abstract> {
        require_broadcast(mask, x).map(|()| x.clone())
    }

    fn kernel<T: Element>(x: In<T>, mask: In<bool>, source: In<T>, mut y: Unfilled<T>) -> Result<()> {
        let (mask, source, mut next) = (stretched(&mask, x.shape()), &source[..], 0);
        require_enough(&mask, source.len())?;
        for ((slot, &old), &replace) in y.iter_mut().zip(x.iter()).zip(mask.iter()) {
            *slot = std::hint::select_unpredictable(replace, source.get(next).copied().unwrap_or(old), old);
            next += usize::from(replace);
        }
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (Sample::floats([2, 3]), sample_mask(), Sample::floats([3, 2])))]
    }
}

#[bprop("MaskedScatter", complex)]
fn masked_scatter(mask: Node, source: Node, dout: Node) -> Grads {
    Grads { x: mask.select(0.0, dout), source: MaskedScatterGrad { shape: source.shape().to_vec() }.call((dout, mask)) }
}

/// The gradient of the source of `MaskedScatter`: the entries of `dy` where `mask` is true, and then zeros.
#[primitive(inputs(dy, mask), no_grad(mask), linear(dy), methods())]
pub struct MaskedScatterGrad {
    /// The shape of the result.
    pub shape: Vec<usize>,
}

#[forward]
impl MaskedScatterGrad {
    fn infer(&self, dy: &Abstract, mask: &Abstract) -> Result<Abstract> {
        require_broadcast(mask, dy).map(|()| dy.with_shape(&self.shape))
    }

    fn kernel<T: Element>(dy: In<T>, mask: In<bool>, mut y: Unfilled<T>) -> Result<()> {
        let mask = stretched(&mask, dy.shape());
        let count = require_enough(&mask, y.len())?;
        pack(&dy, &mask, &mut y[..count]);
        y[count..].fill(T::ZERO);
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { shape: vec![5] }, (Sample::floats([2, 3]), sample_mask()))]
    }
}

#[bprop("MaskedScatterGrad", complex)]
fn masked_scatter_grad(dy: Node, mask: Node, dout: Node) -> Grads {
    Grads { dy: dy.out_zeros().masked_scatter(mask, dout) }
}
