//! Products over segments, with derivatives of every order that are exact at zeros.

use super::unsorted::{reduced, sample_ids, segments, spread, with_own_segments};
use crate::batching::{Larger, into_joined};
use crate::compute::scratch::{collected, filled};
use crate::compute::unbounded::Unbounded;
use crate::index::rows::{require_possible, require_shape, require_within};
use crate::prelude::*;

/// The work and the memory of a derivative double with each direction.
const MOST_DIRECTIONS: usize = 8;

/// As `UnsortedSegmentSum`, with the product. An empty segment gives 1.
///
/// An element's derivative is the product of the others in its segment, which holds at zeros too.
#[primitive(
    inputs(x, segment_ids),
    no_grad(segment_ids),
    batch(with = |p, inputs| with_own_segments(p.num_segments, inputs, |num_segments| UnsortedSegmentProd { num_segments }))
)]
pub struct UnsortedSegmentProd {
    /// The number of segments.
    pub num_segments: usize,
}

#[forward]
impl UnsortedSegmentProd {
    fn infer(&self, x: &Abstract, segment_ids: &Abstract) -> Result<Abstract> {
        reduced(x, segment_ids, self.num_segments)
    }

    fn kernel<T: Number>(x: In<T>, segment_ids: Indices, mut y: Unfilled<T>) -> Result<()> {
        let rows = segments(y.shape(), &segment_ids)?;
        if const { matches!(T::DTYPE, DType::F32 | DType::F64) } {
            let mut products = filled(Unbounded::ONE, y.len())?;
            rows.scatter(&x, &mut products, |product, factor| *product = *product * factor.into());
            y.iter_mut().zip(products).for_each(|(slot, product)| *slot = product.rounded());
        } else {
            y.fill(T::ONE);
            rows.scatter(&x, &mut y, |product, factor| *product = product.times(factor));
        }
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let with_zeros = (Tensor::from([0.0, 1.5, 0.0, 0.0, -2.0, 0.5]), Tensor::from([0i32, 0, 1, 1, 1, 0]));
        [(Sample::floats([5, 2]), sample_ids()), with_zeros].sampled(|x| Sample::new(Self { num_segments: 4 }, x))
    }
}

#[bprop("UnsortedSegmentProd")]
fn unsorted_segment_prod(x: Node, segment_ids: Node, num_segments: usize, dout: Node) -> Grads {
    let others: Node = SegmentProdOfOthers { num_segments }.call((x, segment_ids, None::<Node>, [x; 0]));
    Grads { x: spread(dout, segment_ids) * others }
}

/// For each element of `x`, the product of the others in its segment, or 0 if its id is negative. Nothing is divided.
///
/// With a `direction`, and up to seven `more`, all shaped like `x`, it is the mixed derivative of that along them.
#[primitive(
    inputs(x, segment_ids, direction?, more..),
    no_grad(segment_ids),
    linear(direction),
    batch(with = others_of_each),
    methods()
)]
pub struct SegmentProdOfOthers {
    /// The number of segments.
    pub num_segments: usize,
}

#[forward]
impl SegmentProdOfOthers {
    fn infer(
        &self,
        x: &Abstract,
        segment_ids: &Abstract,
        direction: Option<&Abstract>,
        more: &[Abstract],
    ) -> Result<Abstract> {
        ensure!(more.len() < MOST_DIRECTIONS, Value, "takes at most {MOST_DIRECTIONS} directions");
        direction.into_iter().chain(more).try_for_each(|along| require_shape("direction", along, x.shape()))?;
        let products = reduced(x, segment_ids, self.num_segments)?;
        require_possible(products.shape(), size_of::<Unbounded>() << more.len())?;
        Ok(x.clone())
    }

    fn kernel<T: Real>(
        &self,
        x: In<T>,
        segment_ids: Indices,
        direction: Option<In<T>>,
        more: Vec<In<T>>,
        mut y: Out<T>,
    ) -> Result<()> {
        require_within("segment_ids", &segment_ids, i64::MIN..self.num_segments as i64)?;
        let (width, x) = (x.len() / segment_ids.len().max(1), &x[..]);
        let size = self.num_segments * width;
        let rows = segment_ids.iter().enumerate().filter(|row| *row.1 >= 0);
        let members =
            rows.flat_map(|(row, &id)| (0..width).map(move |at| (row * width + at, id as usize * width + at)));
        match &direction.iter().chain(&more).map(|along| &along[..]).collect::<Vec<_>>()[..] {
            [] => products_of_others(x, members, size, &mut y),
            directions => derivatives_of_others(x, directions, members, size, &mut y),
        }
    }

    fn samples() -> Vec<Sample> {
        let sample = |direction: Option<Tensor>, more: Vec<Tensor>| {
            let (x, ids) = (Tensor::from([0.5, 0.0, 1.5, -2.0, 0.7, 1.2]), Tensor::from([0i64, 0, -1, 0, 0, 0]));
            Sample::new(Self { num_segments: 2 }, (x, ids, direction, more))
        };
        vec![sample(None, vec![]), sample(Some(Sample::floats([6])), vec![Sample::floats([6])])]
    }
}

// Mixed derivatives are symmetric, so `dout` is one more direction, or takes the place of the one that it is for.
fn others_of_each(&SegmentProdOfOthers { num_segments }: &SegmentProdOfOthers, inputs: &[Batched]) -> Larger {
    let (ids, mut directions) = (into_joined(&inputs[1], &[num_segments]), inputs[2..].iter().map(Batched::stacked));
    let larger = SegmentProdOfOthers { num_segments: num_segments.checked_mul(inputs[0].count())? };
    Some(vec![larger.call((inputs[0].stacked(), ids, directions.next(), directions.collect::<Vec<_>>()))])
}

#[bprop("SegmentProdOfOthers")]
fn segment_prod_of_others(
    primitive: SegmentProdOfOthers,
    x: Node,
    segment_ids: Node,
    direction: Option<Node>,
    more: Vec<Node>,
    dout: Node,
) -> Grads {
    let along = |others: &[&[Node]]| primitive.call((x, segment_ids, dout, others.concat()));
    let all_but = |at: usize| along(&[direction.as_slice(), &more[..at], &more[at + 1..]]);
    Grads {
        x: along(&[direction.as_slice(), &more]),
        direction: direction.map(|_| along(&[&more])),
        more: (0..more.len()).map(all_but).collect(),
    }
}

/// Each element's position, with that of the product in which it is a factor.
trait Members: DoubleEndedIterator<Item = (usize, usize)> + Clone {}
impl<I: DoubleEndedIterator<Item = (usize, usize)> + Clone> Members for I {}

/// Multiplies the product of the factors before each element by that of the factors after it.
fn products_of_others<T: Real>(x: &[T], members: impl Members, size: usize, y: &mut [T]) -> Result<()> {
    let (mut running, mut before) = (filled(Unbounded::ONE, size)?, filled(Unbounded::ONE, x.len())?);
    members.clone().for_each(|(element, product)| {
        before[element] = running[product];
        running[product] = running[product] * x[element].into();
    });
    running.fill(Unbounded::ONE);
    members.rev().for_each(|(element, product)| {
        y[element] = (before[element] * running[product]).rounded();
        running[product] = running[product] * x[element].into();
    });
    Ok(())
}

/// As [`products_of_others`], where a product has a term for each subset of the directions: its derivative along them.
fn derivatives_of_others<T: Real>(
    x: &[T],
    directions: &[&[T]],
    members: impl Members,
    size: usize,
    y: &mut [T],
) -> Result<()> {
    let terms = 1 << directions.len();
    let ones = || collected((0..size * terms).map(|at| Unbounded::from(at % terms == 0)));
    let multiply = |product: &mut [Unbounded], element: usize| {
        for subset in (0..terms).rev() {
            let own = directions.iter().enumerate().filter(|(bit, _)| subset >> bit & 1 == 1);
            let undifferentiated = product[subset] * x[element].into();
            product[subset] = own
                .fold(undifferentiated, |sum, (bit, along)| sum + product[subset ^ 1 << bit] * along[element].into());
        }
    };
    let (mut running, mut before) = (ones()?, filled(Unbounded::ZERO, x.len() * terms)?);
    members.clone().for_each(|(element, product)| {
        let product = &mut running[product * terms..][..terms];
        before[element * terms..][..terms].copy_from_slice(product);
        multiply(product, element);
    });
    running = ones()?;
    members.rev().for_each(|(element, product)| {
        let after = &mut running[product * terms..][..terms];
        // Backwards, the subsets are the complements of those forwards.
        let pairs = before[element * terms..].iter().zip(after.iter().rev());
        y[element] = pairs.fold(Unbounded::ZERO, |sum, (&before, &after)| sum + before * after).rounded();
        multiply(after, element);
    });
    Ok(())
}
