//! The places that advanced indices name.

use super::rows::{Rows, require_possible, wrapped};
use crate::compute::scratch::{collected, filled, reserved};
use crate::prelude::*;
use crate::shape::route::strides;

/// Where the index tensors of a call lie among the axes of a table.
pub(super) struct Layout {
    table: Shape,
    /// The first axis that each covers.
    pub(super) firsts: Vec<usize>,
    /// The axes that none covers.
    others: Vec<usize>,
    /// How many of those come before the axes of the indices in the result.
    pub(super) lead: usize,
    /// The axis after the last that is covered.
    end: usize,
}

/// The number of axes that an index tensor covers.
fn width(index: &Abstract) -> usize {
    if index.dtype() == DType::Bool { index.rank() } else { 1 }
}

impl Layout {
    #[inline(never)]
    pub(super) fn new(table: &Shape, indices: &[Abstract], axes: &Option<Vec<i64>>) -> Result<Self> {
        ensure!(!indices.is_empty(), Value, "takes one index tensor or more");
        let count = axes.as_ref().map_or(indices.len(), Vec::len);
        ensure!(count == indices.len(), Value, "`axes` has {count} entries for {} index tensors", indices.len());
        let (mut firsts, mut others, mut end) = (Vec::new(), Vec::new(), 0);
        for (at, index) in indices.iter().enumerate() {
            let is_mask = index.dtype() == DType::Bool && index.rank() > 0;
            ensure!(is_mask || index.dtype().is_integer(), Type, "cannot index with {index}");
            let first = table.axis(axes.as_ref().map_or(end as i64, |axes| axes[at]))?;
            ensure!(first >= end, Value, "`axes` must ascend, and the index tensors must not overlap");
            let fits = !is_mask || table[first..].starts_with(index.shape());
            ensure!(fits, Value, "the mask {index} does not match shape {table:?} from axis {first} on");
            others.extend(end..first);
            firsts.push(first);
            end = first + width(index);
        }
        let lead = if others.len() == firsts[0] { firsts[0] } else { 0 };
        others.extend(end..table.len());
        Ok(Self { table: table.clone(), firsts, others, lead, end })
    }

    /// The shape of what is read, where the indices broadcast to `common`.
    pub(super) fn picked(&self, common: &[usize]) -> Shape {
        let others: Vec<usize> = self.others.iter().map(|&axis| self.table[axis]).collect();
        [&others[..self.lead], common, &others[self.lead..]].concat().into()
    }

    /// The shape of what integer indices read. With a mask, it depends on the data.
    pub(super) fn known_shape(&self, indices: &[Abstract]) -> Result<Option<Shape>> {
        let integers = indices.iter().filter(|index| index.dtype().is_integer());
        let common = integers.clone().try_fold(Shape::default(), |common, index| common.broadcast(index.shape()))?;
        Ok((integers.count() == indices.len()).then(|| self.picked(&common)))
    }
}

/// The rows of a table that are picked, each of which runs over the axes after the last indexed one.
pub(super) struct Places {
    pub(super) shape: Shape,
    pub(super) positions: Vec<i64>,
    layout: Layout,
}

fn layout_of(table: &Shape, indices: &[Tensor], axes: &Option<Vec<i64>>) -> Result<Layout> {
    Layout::new(table, &indices.iter().map(Tensor::meta).collect::<Result<Vec<_>>>()?, axes)
}

/// The shape that an index tensor counts as.
fn effective_shape(index: &Tensor) -> Result<Shape> {
    Ok(match index.dtype() {
        DType::Bool => [index.to_vec::<bool>()?.into_iter().map(usize::from).sum()].into(),
        _ => index.shape(),
    })
}

impl Places {
    #[inline(never)]
    pub(super) fn shape(table: &Shape, indices: &[Tensor], axes: &Option<Vec<i64>>) -> Result<Shape> {
        let layout = layout_of(table, indices, axes)?;
        let common = indices.iter().try_fold(Shape::default(), |all, index| all.broadcast(&effective_shape(index)?))?;
        Ok(layout.picked(&common))
    }

    #[inline(never)]
    pub(super) fn new(table: &Shape, indices: &[Tensor], axes: &Option<Vec<i64>>) -> Result<Self> {
        let layout = layout_of(table, indices, axes)?;
        let steps = strides(&table[..layout.end]);
        let mut all = Vec::new();
        for (index, &first) in indices.iter().zip(&layout.firsts) {
            all.push(match index.dtype() {
                DType::Bool => {
                    let places = true_places(&index.to_vec()?)?;
                    (Shape::from([places.len()]), places, steps[first + index.rank() - 1])
                }
                dtype => {
                    let places = if dtype == DType::I64 { index.to_vec() } else { index.cast(DType::I64).to_vec() }?;
                    (index.shape(), wrapped("indices", &places, table[first])?.into_owned(), steps[first])
                }
            });
        }
        let common = all.iter().try_fold(Shape::default(), |common, (own, ..)| common.broadcast(own))?;
        let shape = layout.picked(&common);
        require_possible(&shape, 1)?;
        let mut offsets = filled(0, common.size())?;
        for (own, mut places, step) in all {
            if places.len() != offsets.len() {
                places = collected(sources(&own, &common)?.into_iter().map(|source| places[source as usize]))?;
            }
            offsets.iter_mut().zip(places).for_each(|(offset, place)| *offset += place * step as i64);
        }
        let outer = layout.others.iter().filter(|&&axis| axis < layout.end);
        let outer = grid(&mut outer.map(|&axis| (table[axis], steps[axis])))?;
        let positions = if layout.lead > 0 { sums(&outer, &offsets) } else { sums(&offsets, &outer) }?;
        Ok(Self { shape, positions, layout })
    }

    pub(super) fn row_count(&self) -> usize {
        self.layout.table[..self.layout.end].iter().product()
    }

    pub(super) fn rows(&self) -> Rows<'_> {
        Rows::leading(self.positions[..].into(), &self.layout.table, self.layout.end)
    }
}

/// The positions of the true entries.
pub(super) fn true_places(mask: &[bool]) -> Result<Vec<i64>> {
    let (mut places, mut next) = (filled(0, mask.iter().map(|&flag| usize::from(flag)).sum::<usize>() + 1)?, 0);
    // Writing every position, and moving on only after a true one, leaves no branch to mispredict.
    for (&flag, place) in mask.iter().zip(0..) {
        places[next] = place;
        next += usize::from(flag);
    }
    places.pop();
    Ok(places)
}

/// For each element of a tensor that was broadcast from shape `own` to `common`, the position that it came from.
pub(super) fn sources(own: &[usize], common: &[usize]) -> Result<Vec<i64>> {
    let own = [&vec![1; common.len() - own.len()], own].concat();
    let steps = own.iter().zip(strides(&own)).map(|(&extent, step)| if extent == 1 { 0 } else { step });
    grid(&mut common.iter().copied().zip(steps))
}

/// The offsets of all positions on some axes, each an extent and a step, in row-major order.
fn grid(axes: &mut dyn Iterator<Item = (usize, usize)>) -> Result<Vec<i64>> {
    let mut offsets = vec![0];
    for (extent, step) in axes {
        offsets = sums(&offsets, &collected((0..extent).map(|at| (at * step) as i64))?)?;
    }
    Ok(offsets)
}

/// Each of `outer` plus each of `inner`.
fn sums(outer: &[i64], inner: &[i64]) -> Result<Vec<i64>> {
    let mut sums = reserved(outer.len().saturating_mul(inner.len()))?;
    match *inner {
        [only] => sums.extend(outer.iter().map(|first| first + only)),
        _ => outer.iter().for_each(|first| sums.extend(inner.iter().map(|second| first + second))),
    }
    Ok(sums)
}
