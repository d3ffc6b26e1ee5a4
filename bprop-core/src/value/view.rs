//! Rearrangements of a tensor that copy nothing.

use smallvec::SmallVec;

use super::{Shape, Walk};
use crate::{Result, ensure};

/// The distance, in elements, between neighbours along each axis.
pub(crate) type Strides = SmallVec<[isize; 4]>;

/// Where a tensor's elements lie in memory. A view primitive turns its input's `View` into its output's.
///
/// Every method keeps the view inside the input's elements, or returns an error. A primitive's `view` function runs
/// when a call's shapes are inferred, and its answer then serves every input of that shape, however it is strided.
#[derive(Clone, Debug)]
pub struct View {
    pub(super) shape: Shape,
    pub(super) strides: Strides,
    pub(super) offset: isize,
    /// Set by a reshape that strides cannot express, after which they mean nothing.
    pub(super) needs_copy: bool,
}

impl View {
    pub(crate) fn contiguous(shape: &Shape) -> Self {
        let mut strides = Strides::from_elem(0, shape.len());
        let mut stride = 1isize;
        for (slot, &extent) in strides.iter_mut().zip(shape.iter()).rev() {
            *slot = stride;
            stride = stride.wrapping_mul(extent.max(1) as isize);
        }
        Self { shape: shape.clone(), strides, offset: 0, needs_copy: false }
    }

    /// Where its elements start, if it has any and they follow each other.
    pub(crate) fn start_if_contiguous(&self) -> Option<usize> {
        (self.is_contiguous() && self.shape.size() > 0).then_some(self.offset as usize)
    }

    pub(super) fn is_contiguous(&self) -> bool {
        let packed = Self::contiguous(&self.shape).strides;
        self.shape.contains(&0)
            || self.axes().zip(packed).all(|((extent, stride), packed)| extent == 1 || stride == packed)
    }

    fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + ExactSizeIterator {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    fn with_axes(&self, axes: impl Iterator<Item = (usize, isize)>) -> Self {
        let axes: SmallVec<[_; 6]> = axes.collect();
        Self {
            shape: axes.iter().map(|axis| axis.0).collect(),
            strides: axes.iter().map(|axis| axis.1).collect(),
            ..*self
        }
    }

    fn require_axis(&self, axis: usize) -> Result<()> {
        ensure!(axis < self.shape.len(), Value, "axis {axis} is out of range for shape {:?}", self.shape);
        Ok(())
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The same elements in row-major order under another shape. Apply it before any other rearrangement.
    pub fn reshape(&self, shape: impl Into<Shape>) -> Result<Self> {
        let shape = shape.into();
        ensure!(shape.size() == self.shape.size(), Value, "cannot reshape {:?} to {shape:?}", self.shape);
        require_countable(&shape)?;
        let mut view = Self { offset: self.offset, ..Self::contiguous(&shape) };
        view.needs_copy = self.needs_copy;
        if shape.size() > 0 && self.spread_strides(&shape, &mut view.strides).is_none() {
            view.needs_copy = true;
        }
        Ok(view)
    }

    /// Cuts runs of evenly spaced elements into the axes of `shape`, if none of them spans two runs.
    fn spread_strides(&self, shape: &Shape, strides: &mut [isize]) -> Option<()> {
        let mut old = self.axes().rev().filter(|&(extent, _)| extent != 1);
        let (mut left, mut stride) = (1, 1);
        for (&extent, slot) in shape.iter().zip(strides).rev() {
            while left % extent != 0 {
                let (next_extent, next_stride) = old.next()?;
                if left == 1 {
                    stride = next_stride;
                } else if next_stride != stride * left as isize {
                    return None;
                }
                left *= next_extent;
            }
            *slot = stride;
            left /= extent;
            stride *= extent as isize;
        }
        Some(())
    }

    /// Axis `i` of the result is axis `order[i]` of this view.
    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        let rank = self.shape.len();
        let is_permutation = order.len() == rank && (0..rank).all(|axis| order.contains(&axis));
        ensure!(is_permutation, Value, "{order:?} is not a permutation of the axes of shape {:?}", self.shape);
        Ok(self.with_axes(order.iter().map(|&axis| (self.shape[axis], self.strides[axis]))))
    }

    /// Stretches axes of extent 1, and adds leading ones, as in NumPy.
    pub fn broadcast(&self, shape: impl Into<Shape>) -> Result<Self> {
        let shape = shape.into();
        let fits = self.shape.broadcast(&shape).is_ok_and(|common| common == shape);
        ensure!(fits, Value, "cannot broadcast {:?} to {shape:?}", self.shape);
        require_countable(&shape)?;
        let kept = self.axes().map(|(extent, stride)| if extent == 1 { 0 } else { stride });
        let strides = std::iter::repeat_n(0, shape.len() - self.shape.len()).chain(kept).collect();
        Ok(Self { shape, strides, ..*self })
    }

    /// `count` positions of an axis, from `start` and `step` apart. A negative step runs backwards.
    pub fn slice(&self, axis: usize, start: usize, count: usize, step: isize) -> Result<Self> {
        self.require_axis(axis)?;
        let (extent, last) = (self.shape[axis], start as i128 + (count as i128 - 1) * step as i128);
        let inside = count == 0 || (start < extent && (0..extent as i128).contains(&last));
        ensure!(inside, Value, "positions {start} to {last} leave axis {axis} of shape {:?}", self.shape);
        let mut view = self.clone();
        view.shape[axis] = count;
        if count > 0 {
            view.offset += start as isize * self.strides[axis];
        }
        if count > 1 {
            view.strides[axis] *= step;
        }
        Ok(view)
    }

    /// One position of an axis, which is removed.
    pub fn index(&self, axis: usize, position: usize) -> Result<Self> {
        let view = self.slice(axis, position, 1, 1)?;
        Ok(view.with_axes(view.axes().enumerate().filter(|&(i, _)| i != axis).map(|(_, kept)| kept)))
    }

    /// The elements whose positions on two axes are equal. Both axes are removed, and the diagonal comes last.
    pub fn diagonal(&self, first: usize, second: usize) -> Result<Self> {
        self.require_axis(first.max(second))?;
        ensure!(first != second, Value, "a diagonal needs two different axes, not axis {first} twice");
        let diagonal = (self.shape[first].min(self.shape[second]), self.strides[first] + self.strides[second]);
        let others = self.axes().enumerate().filter(|&(i, _)| i != first && i != second).map(|(_, kept)| kept);
        Ok(self.with_axes(others.chain([diagonal])))
    }

    /// This view of each of `count` tensors of `size` elements that follow each other, along a new first axis.
    pub(crate) fn repeated(&self, count: usize, size: usize) -> Self {
        self.with_axes(std::iter::once((count, size as isize)).chain(self.axes()))
    }

    /// Where each element lies, in row-major order.
    pub(crate) fn positions(&self) -> Vec<usize> {
        let along = |outer: Vec<usize>, (extent, stride): (usize, isize)| {
            let line = |&first: &usize| (0..extent as isize).map(move |step| first.wrapping_add_signed(step * stride));
            outer.iter().flat_map(line).collect()
        };
        self.axes().fold(vec![self.offset as usize], along)
    }

    /// Whether it is all `size` elements in their order.
    pub(crate) fn is_all_of(&self, size: usize) -> bool {
        self.shape.size() == size && self.is_contiguous()
    }

    pub(crate) fn strides(&self) -> &[isize] {
        &self.strides
    }

    pub(crate) fn needs_copy(&self) -> bool {
        self.needs_copy
    }

    /// The positions of the lowest and the highest element, of a view that has any.
    fn reach(&self) -> Option<(isize, isize)> {
        self.axes().try_fold((self.offset, self.offset), |(low, high), (extent, stride)| {
            let span = isize::try_from(extent.checked_sub(1)?).ok()?.checked_mul(stride)?;
            Some((low.checked_add(span.min(0))?, high.checked_add(span.max(0))?))
        })
    }

    /// Whether every element is between the lowest and the highest one of `other`.
    pub(crate) fn lies_within(&self, other: &Self) -> bool {
        let inside = |((low, high), (lowest, highest))| lowest <= low && high <= highest;
        self.shape.contains(&0) || self.reach().zip(other.reach()).is_some_and(inside)
    }

    /// This view of contiguous elements, as one of the same elements where `walk` finds them, if strides can say that.
    ///
    /// A position has a digit for each axis of the walk. Strides can say it if no step of this view carries from one
    /// digit into the next.
    pub(super) fn through(&self, walk: &Walk) -> Option<Self> {
        let mut view = Self { strides: Strides::from_elem(0, self.shape.len()), offset: 0, ..self.clone() };
        if self.shape.contains(&0) {
            return Some(view);
        }
        let mut unit = 1;
        for &(base, distance) in walk.axes().iter().filter(|&&(base, _)| base > 1) {
            let digit = |position: isize| position / unit % base as isize;
            let first = digit(self.offset);
            let (mut low, mut high) = (first, first);
            for ((extent, stride), slot) in self.axes().zip(&mut view.strides).filter(|((extent, _), _)| *extent > 1) {
                let step = digit(self.offset + stride) - first;
                let span = step.checked_mul(extent as isize - 1)?;
                (low, high) = (low.checked_add(span.min(0))?, high.checked_add(span.max(0))?);
                *slot += step * distance;
            }
            if low < 0 || high >= base as isize {
                return None;
            }
            view.offset += first * distance;
            unit *= base as isize;
        }
        Some(view)
    }
}

/// Keeps the arithmetic of strides from overflowing.
fn require_countable(shape: &Shape) -> Result<()> {
    let count = shape.iter().try_fold(1usize, |count, &extent| count.checked_mul(extent.max(1)));
    let fits = count.is_some_and(|count| count <= isize::MAX as usize / 2);
    ensure!(fits, Value, "shape {shape:?} exceeds the limit of any tensor");
    Ok(())
}
