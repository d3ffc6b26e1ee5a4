//! Invents inputs of other shapes and layouts. Their numbers stay near the sample's, and so within its domain.

use super::numbers::{like, scale, tensor_of, unit, values_of};
use super::trial::Trial;
use crate::util::CollectCold;
use crate::value::{Array, Layout, from_bytes, write_bytes};
use crate::{Abstract, DTypeExt, Error, Operand, Result, Shape, Tensor, View, ensure, error};

/// Over two vectors of most machines, and not a multiple of any.
const ODD_EXTENT: usize = 19;
const MOST_ODD_ELEMENTS: usize = 8192;
/// The share of its distance from the mean by which a repeated element moves, so that there are no ties.
const JITTER: f64 = 0.02;

/// A shape for each input.
#[derive(Clone, PartialEq)]
pub(super) struct Extents(Vec<Shape>);

impl Extents {
    pub(super) fn of(inputs: &[Tensor]) -> Self {
        Self(inputs.iter().map(Tensor::shape).collect_cold())
    }

    /// The extents over 1. Axes of equal extent are taken to belong together.
    pub(super) fn classes(&self) -> Vec<usize> {
        let mut all: Vec<usize> = self.0.iter().flat_map(|shape| shape.iter().copied()).collect_cold();
        all.retain(|&extent| extent > 1);
        all.sort_unstable();
        all.dedup();
        all
    }

    pub(super) fn replacing(&self, class: usize, extent: usize) -> Self {
        Self(
            self.0
                .iter()
                .map(|shape| shape.iter().map(|&own| if own == class { extent } else { own }).collect_cold())
                .collect_cold(),
        )
    }

    fn most_elements(&self) -> usize {
        self.0.iter().map(Shape::size).max().unwrap_or(0)
    }

    /// Small shapes like these. With `widely`, also those in which the inputs or their axes agree more, or less.
    pub(super) fn alike(&self, widely: bool) -> Vec<Self> {
        let by_class =
            self.classes().into_iter().flat_map(|class| [0, 1, ODD_EXTENT].map(|extent| self.replacing(class, extent)));
        let mut all: Vec<Self> = by_class.collect_cold();
        let mut add = |other: Self| all.extend((!all.contains(&other)).then_some(other));
        for (input, shape) in self.0.iter().enumerate().filter(|_| widely) {
            let by_axis = (0..shape.len())
                .filter(|&axis| shape[axis] > 1)
                .flat_map(|axis| [1, shape[axis] + 1].map(|extent| shape.with(axis, extent)));
            for own in by_axis.chain([shape.inserting(0, 2)]) {
                let mut other = self.clone();
                other.0[input] = own;
                add(other);
            }
            add(Self(vec![shape.clone(); self.0.len()]));
        }
        if widely {
            add(self.classes().into_iter().fold(self.clone(), |merged, class| merged.replacing(class, 3)));
        }
        all.retain(|other| other != self && other.most_elements() <= MOST_ODD_ELEMENTS);
        all
    }

    /// These shapes with a class so long, and odd, that an input has about this many elements, unless one has already.
    pub(super) fn grown(&self, class: usize, elements: usize) -> Option<Self> {
        let extent = |shape: &Shape| {
            let (axes, rest) =
                (shape.iter().filter(|&&own| own == class).count(), shape.iter().filter(|&&own| own != class));
            (axes > 0)
                .then(|| (elements as f64 / rest.product::<usize>().max(1) as f64).powf(1.0 / axes as f64) as usize | 1)
        };
        self.0
            .iter()
            .filter_map(extent)
            .min()
            .filter(|&extent| extent > class)
            .map(|extent| self.replacing(class, extent))
    }
}

/// The elements of a tensor at these positions.
fn gathered(tensor: &Tensor, shape: Shape, positions: &[usize]) -> Result<Array> {
    let (mut bytes, width) = (Vec::new(), tensor.dtype().size());
    write_bytes(tensor.concrete()?, &mut bytes).map_err(Error::caused_by)?;
    from_bytes(&Abstract::new(tensor.dtype(), shape), &mut |to| {
        to.chunks_mut(width).zip(positions).for_each(|(to, at)| to.copy_from_slice(&bytes[at * width..][..width]));
        Ok(())
    })
}

/// For each element of a shape, the sum over its axes of what `offset` gives for the axis and the index.
fn positions(shape: &Shape, offset: impl Fn(usize, usize) -> usize) -> Vec<usize> {
    shape.iter().enumerate().fold(vec![0], |outer, (axis, &extent)| {
        let offsets: Vec<usize> = (0..extent).map(|index| offset(axis, index)).collect_cold();
        outer.iter().flat_map(|start| offsets.iter().map(move |offset| start + offset)).collect_cold()
    })
}

/// The inputs, cut or repeated along each axis.
pub(super) fn resized(
    trial: &Trial<'_>,
    inputs: &[Tensor],
    varied: &[usize],
    extents: &Extents,
) -> Result<Vec<Tensor>> {
    let resize = |(at, (input, shape)): (usize, (&Tensor, &Shape))| {
        // Shapes are aligned at their last axes.
        let own = input.shape();
        let own: Shape = (0..shape.len())
            .map(|axis| (axis + own.len()).checked_sub(shape.len()).map_or(1, |axis| own[axis]))
            .collect_cold();
        ensure!(input.size() > 0 || shape.size() == 0, Value, "an empty tensor cannot be repeated");
        let positions = positions(shape, |axis, index| index % own[axis].max(1) * own.around(axis).2);
        let repeated = Tensor::from_concrete(gathered(input, shape.clone(), &positions)?);
        if !varied.contains(&at) || shape.iter().zip(own.iter()).all(|(new, old)| new <= old) {
            return Ok(repeated);
        }
        let (mut values, original) = (values_of(&repeated)?, values_of(input)?);
        let draws = trial.draws(values.len());
        let mean = original.iter().filter(|value| value.is_finite()).sum::<f64>() / original.len() as f64;
        for (value, draw) in values.iter_mut().zip(draws).filter(|(value, _)| value.is_finite()) {
            *value += JITTER * (draw.abs() - 0.5) * (mean - *value).clamp(-value.abs(), value.abs());
        }
        like(&repeated, &values)
    };
    inputs.iter().zip(&extents.0).enumerate().map(resize).collect_cold()
}

fn viewed(array: &Array, view: &View) -> Result<Tensor> {
    array
        .rearranged(view)
        .map(Tensor::from_concrete)
        .ok_or_else(|| error!(General, "cannot make a view of {}", array.meta()))
}

/// The same tensor, stored by columns and with gaps.
pub(super) fn spaced(tensor: &Tensor) -> Result<Tensor> {
    let (shape, rank) = (tensor.shape(), tensor.rank());
    if rank == 0 || shape.size() == 0 {
        return Ok(tensor.clone());
    }
    let stored: Shape = shape.iter().rev().copied().chain([2]).collect_cold();
    let mut positions =
        positions(&stored, |axis, index| if axis < rank { index * shape.around(rank - 1 - axis).2 } else { 0 });
    // The gaps hold other elements.
    positions.iter_mut().skip(1).step_by(2).for_each(|at| *at = (*at + 1) % shape.size());
    let view = View::contiguous(&stored).index(rank, 0)?.permute(&(0..rank).rev().collect_cold::<Vec<_>>())?;
    viewed(&gathered(tensor, stored, &positions)?, &view)
}

/// The first slice of a tensor, broadcast to its shape.
pub(super) fn stretched(tensor: &Tensor) -> Result<Tensor> {
    let shape = tensor.shape();
    if shape.is_empty() || shape.size() == 0 {
        return Ok(tensor.clone());
    }
    viewed(&tensor.concrete()?.to_contiguous()?, &View::contiguous(&shape).index(0, 0)?.broadcast(&shape)?)
}

/// The tensors, with each float moved by about this share of its size, as by rounding.
pub(super) fn shaken(trial: &Trial<'_>, tensors: &[Tensor], share: f64) -> Result<Vec<Tensor>> {
    let shake = |tensor: &Tensor| {
        if !tensor.known_meta().is_some_and(|meta| meta.dtype.has_gradient() && meta.layout == Layout::Dense) {
            return Ok(tensor.clone());
        }
        let values = values_of(tensor)?;
        let (whole, draws) = (scale(&values), trial.draws(values.len()));
        like(
            tensor,
            &values
                .iter()
                .zip(draws)
                .map(|(&value, draw)| value + share * draw * unit(value, whole))
                .collect_cold::<Vec<_>>(),
        )
    };
    tensors.iter().map(shake).collect_cold()
}

/// The tensors, with each dense float turned off the real axis by a small angle, which keeps it clear of branch cuts.
pub(super) fn turned(trial: &Trial<'_>, tensors: &[Tensor]) -> Result<Vec<Tensor>> {
    let turn = |tensor: &Tensor| {
        let meta = tensor.meta()?;
        let Some(dtype) = meta.dtype.complex().filter(|_| meta.dtype.is_float() && meta.layout == Layout::Dense) else {
            return Ok(tensor.clone());
        };
        let (values, draws) = (values_of(tensor)?, trial.draws(meta.size()));
        let parts = values.iter().zip(draws).flat_map(|(&real, draw)| [real, 0.25 * draw * real]);
        Ok(tensor_of(dtype, &meta.shape, &parts.collect_cold::<Vec<_>>()))
    };
    tensors.iter().map(turn).collect_cold()
}
