//! The places that advanced indices name.

use super::rows::{Rows, require_possible, require_within};
use crate::compute::scratch::{collected, filled, reserved};
use crate::compute::views::elements;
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
        DType::Bool => [elements::<bool>(index)?.iter().map(|&flag| usize::from(flag)).sum()].into(),
        _ => index.shape(),
    })
}

fn common_shape(indices: &[Tensor]) -> Result<Shape> {
    indices.iter().try_fold(Shape::default(), |common, index| common.broadcast(&effective_shape(index)?))
}

impl Places {
    #[inline(never)]
    pub(super) fn shape(table: &Shape, indices: &[Tensor], axes: &Option<Vec<i64>>) -> Result<Shape> {
        Ok(layout_of(table, indices, axes)?.picked(&common_shape(indices)?))
    }

    #[inline(never)]
    pub(super) fn new(table: &Shape, indices: &[Tensor], axes: &Option<Vec<i64>>) -> Result<Self> {
        let layout = layout_of(table, indices, axes)?;
        let steps = strides(&table[..layout.end]);
        let common = common_shape(indices)?;
        let shape = layout.picked(&common);
        require_possible(&shape, 1)?;
        let mut positions = filled(0, common.size())?;
        for (index, &first) in indices.iter().zip(&layout.firsts) {
            let meta = index.meta()?;
            let wide = if meta.dtype() == DType::I32 { index.cast(DType::I64) } else { index.clone() };
            let mut places =
                if meta.dtype() == DType::Bool { true_places(&elements(index)?)?.into() } else { elements(&wide)? };
            let (extent, step) =
                (table[first..first + width(&meta)].iter().product::<usize>() as i64, steps[first + width(&meta) - 1]);
            require_within("indices", &places, -extent..extent)?;
            if places.len() != positions.len() {
                let sources = sources(&effective_shape(index)?, &common)?;
                places = collected(sources.into_iter().map(|source| places[source as usize]))?.into();
            }
            for (position, &place) in positions.iter_mut().zip(&*places) {
                *position += (place + if place < 0 { extent } else { 0 }) * step as i64;
            }
        }
        let outer = layout.others.iter().filter(|&&axis| axis < layout.end);
        let outer = grid(&mut outer.map(|&axis| (table[axis], steps[axis])))?;
        if outer.len() != 1 {
            positions = if layout.lead > 0 { sums(&outer, &positions) } else { sums(&positions, &outer) }?;
        }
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
