//! Shapes, and abstracts: what is known of a value before it exists.

use std::fmt::{self, Debug, Display};
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut, Index, IndexMut};
use std::slice::SliceIndex;

use smallvec::SmallVec;

use super::failure::Failure;
use super::{DType, Part, SparseFormat};
use crate::{Error, Result, ensure, error, limits};

/// The extent of each axis of a tensor. It dereferences to `[usize]`.
///
/// That of a failed tensor is empty and holds the error, which [`axis`](Self::axis) returns and an index panics with.
#[derive(Clone)]
pub struct Shape(Extents);

const INLINE: usize = 4;

#[derive(Clone)]
enum Extents {
    /// The rank, and the extents followed by zeros.
    Few(u8, [usize; INLINE]),
    Many(Box<[usize]>),
    Failed(Failure),
}

impl Shape {
    #[inline]
    fn of(extents: &[usize]) -> Self {
        Self(match extents.len() {
            // Shapes are too short to repay a call of `memcpy`.
            rank @ ..=INLINE => Extents::Few(rank as u8, std::array::from_fn(|axis| *extents.get(axis).unwrap_or(&0))),
            _ => Extents::Many(extents.into()),
        })
    }

    /// What stands in for the shape of a tensor that has none.
    pub(crate) fn failed(error: Error) -> Self {
        Self(Extents::Failed(Failure::new(error)))
    }

    /// The error that this shape stands in for, if any.
    #[inline]
    pub(crate) fn checked(&self) -> Result<()> {
        if let Extents::Failed(failure) = &self.0 { Err(failure.error()) } else { Ok(()) }
    }

    /// The number of elements.
    #[inline]
    pub fn size(&self) -> usize {
        self.iter().fold(1, |size, &extent| size.saturating_mul(extent))
    }

    /// The position of an axis that may count from the end.
    pub fn axis(&self, axis: i64) -> Result<usize> {
        self.checked()?;
        let rank = self.len() as i64;
        ensure!((-rank..rank).contains(&axis), Value, "axis {axis} is out of range for shape {self:?}");
        Ok(axis.rem_euclid(rank) as usize)
    }

    /// The positions of distinct axes, in the order given.
    pub fn axes(&self, axes: &[i64]) -> Result<Vec<usize>> {
        let mut found = Vec::new();
        for &axis in axes {
            let position = self.axis(axis)?;
            ensure!(!found.contains(&position), Value, "axes {axes:?} name axis {position} twice");
            found.push(position);
        }
        Ok(found)
    }

    /// The shape that this one and `other` broadcast to, as in NumPy.
    pub fn broadcast(&self, other: &[usize]) -> Result<Self> {
        let (mut long, short) = if self.len() >= other.len() { (self.clone(), other) } else { (other.into(), &**self) };
        for (extent, &aligned) in long.iter_mut().rev().zip(short.iter().rev()) {
            if *extent == 1 {
                *extent = aligned;
            }
            ensure!(aligned == 1 || aligned == *extent, Value, "shapes {self:?} and {other:?} do not broadcast");
        }
        Ok(long)
    }

    /// The number of elements before an axis, its extent, and the number of elements after it.
    ///
    /// # Panics
    /// If there is no such axis. [`axis`](Self::axis) checks one.
    pub fn around(&self, axis: usize) -> (usize, usize, usize) {
        (self[..axis].iter().product(), self[axis], self[axis + 1..].iter().product())
    }

    /// This shape with another extent on one axis.
    pub fn with(&self, axis: usize, extent: usize) -> Self {
        self.iter().enumerate().map(|(i, &old)| if i == axis { extent } else { old }).collect()
    }

    /// This shape without one axis.
    pub fn without(&self, axis: usize) -> Self {
        self.iter().enumerate().filter(|&(i, _)| i != axis).map(|(_, &extent)| extent).collect()
    }

    /// This shape with a new axis at position `axis`.
    ///
    /// # Panics
    /// If `axis` is above the rank.
    pub fn inserting(&self, axis: usize, extent: usize) -> Self {
        self[..axis].iter().chain([&extent]).chain(&self[axis..]).copied().collect()
    }
}

impl Default for Shape {
    #[inline]
    fn default() -> Self {
        Self(Extents::Few(0, [0; INLINE]))
    }
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        match &self.0 {
            Extents::Few(rank, extents) => &extents[..INLINE.min(usize::from(*rank))],
            Extents::Many(extents) => extents,
            Extents::Failed(_) => &[],
        }
    }
}

impl DerefMut for Shape {
    #[inline]
    fn deref_mut(&mut self) -> &mut [usize] {
        match &mut self.0 {
            Extents::Few(rank, extents) => &mut extents[..usize::from(*rank)],
            Extents::Many(extents) => extents,
            Extents::Failed(_) => &mut [],
        }
    }
}

impl<I: SliceIndex<[usize]>> Index<I> for Shape {
    type Output = I::Output;

    #[inline]
    fn index(&self, index: I) -> &I::Output {
        match &self.0 {
            Extents::Failed(failure) => match self.get(index) {
                Some(nothing) => nothing,
                None => failure.raise(),
            },
            _ => &(**self)[index],
        }
    }
}

impl<I: SliceIndex<[usize]>> IndexMut<I> for Shape {
    #[inline]
    fn index_mut(&mut self, index: I) -> &mut I::Output {
        if let Extents::Failed(failure) = &self.0 {
            return <[usize]>::get_mut(&mut [], index).unwrap_or_else(|| failure.raise());
        }
        &mut (**self)[index]
    }
}

impl Eq for Shape {}

impl AsRef<[usize]> for Shape {
    #[inline]
    fn as_ref(&self) -> &[usize] {
        self
    }
}

impl<T: AsRef<[usize]>> PartialEq<T> for Shape {
    // Shapes are too short to repay a call of `memcmp`.
    #[inline]
    fn eq(&self, other: &T) -> bool {
        self.len() == other.as_ref().len() && self.iter().zip(other.as_ref()).all(|(a, b)| a == b)
    }
}

impl Hash for Shape {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_usize(self.len());
        self.iter().for_each(|&extent| state.write_usize(extent));
    }
}

impl FromIterator<usize> for Shape {
    fn from_iter<I: IntoIterator<Item = usize>>(extents: I) -> Self {
        Self::of(&extents.into_iter().collect::<SmallVec<[usize; 8]>>())
    }
}

impl<T: AsRef<[usize]> + ?Sized> From<&T> for Shape {
    fn from(extents: &T) -> Self {
        Self::of(extents.as_ref())
    }
}

impl<const N: usize> From<[usize; N]> for Shape {
    fn from(extents: [usize; N]) -> Self {
        Self::from(&extents)
    }
}

impl From<Vec<usize>> for Shape {
    fn from(extents: Vec<usize>) -> Self {
        Self::from(&extents)
    }
}

impl Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &**self)
    }
}

/// What a value is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Layout {
    Dense,
    Sparse(SparseFormat),
    /// A Rust value that a kernel hands to its backward kernel.
    Residual,
    /// A row of this dtype and shape for each trip of a loop, where only the data tell how many those are.
    Stack,
    /// A cell that `Load` reads and `Assign` writes.
    Parameter,
    /// The U monad, a token that orders effects on memory.
    MemoryMonad,
    /// The IO monad, a token that orders input and output.
    IoMonad,
}

/// The dtype and shape of a tensor, without its data.
#[derive(Clone, Eq)]
pub struct Abstract {
    pub(crate) dtype: DType,
    pub(crate) layout: Layout,
    /// How many a sparse tensor stores, and 0 for any other.
    pub(crate) entries: u32,
    pub(crate) shape: Shape,
}

impl PartialEq for Abstract {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        #[inline(never)]
        fn are_same(a: &Shape, b: &Shape) -> bool {
            a == b
        }
        (self.dtype, self.layout, self.entries) == (other.dtype, other.layout, other.entries)
            && match (&self.shape.0, &other.shape.0) {
                (Extents::Few(rank, own), Extents::Few(other_rank, others)) => rank == other_rank && own == others,
                _ => are_same(&self.shape, &other.shape),
            }
    }
}

impl Hash for Abstract {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.dtype, self.layout, self.entries, &self.shape).hash(state);
    }
}

pub(crate) type Abstracts = SmallVec<[Abstract; 2]>;

impl Abstract {
    /// A dense tensor.
    pub fn new(dtype: DType, shape: impl Into<Shape>) -> Self {
        Self { dtype, layout: Layout::Dense, entries: 0, shape: shape.into() }
    }

    /// An opaque output of a kernel: see [`Residual`](crate::kernel::Residual).
    pub fn residual() -> Self {
        Self::token(Layout::Residual)
    }

    pub(crate) fn token(layout: Layout) -> Self {
        Self { dtype: DType::Bool, layout, entries: 0, shape: Shape::default() }
    }

    /// Writes a clone.
    ///
    /// # Safety
    /// `place` has room for one.
    #[inline(always)]
    pub(super) unsafe fn clone_to(&self, place: *mut Self) {
        // SAFETY: the caller's promise. Few extents own nothing, so their bytes are a clone.
        unsafe {
            match self.shape.0 {
                Extents::Few(..) => place.copy_from_nonoverlapping(self, 1),
                _ => place.write(self.clone()),
            }
        }
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The extent of each axis.
    #[inline]
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    #[inline]
    pub fn size(&self) -> usize {
        self.shape.size()
    }

    /// The bytes of the elements, were they all stored.
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.size().saturating_mul(self.dtype.size())
    }

    /// A dense tensor of this dtype and another shape.
    pub fn with_shape(&self, shape: impl Into<Shape>) -> Self {
        Self::new(self.dtype, shape)
    }

    /// A dense tensor of this shape and another dtype.
    pub fn with_dtype(&self, dtype: DType) -> Self {
        Self::new(dtype, &self.shape)
    }

    /// What a gradient of this value is. That of a parameter or a row-sparse tensor is dense, that of a CSR or COO
    /// tensor is that of its values, and a token stands for its own.
    pub(crate) fn gradient(&self) -> Self {
        match self.layout {
            Layout::Parameter | Layout::Sparse(SparseFormat::Rows) => self.with_dtype(self.dtype),
            Layout::Sparse(_) => self.part(Part::Values),
            _ => self.clone(),
        }
    }

    /// Whether the value can depend on what is differentiated.
    #[inline]
    pub(crate) fn is_differentiable(&self) -> bool {
        self.dtype.has_gradient() || self.layout == Layout::Residual
    }

    pub(crate) fn is_monad(&self) -> bool {
        matches!(self.layout, Layout::MemoryMonad | Layout::IoMonad)
    }

    pub(crate) fn require_dense(&self, name: &str) -> Result<()> {
        match self.layout {
            Layout::Dense => Ok(()),
            Layout::Parameter => Err(error!(Type, "`{name}` is a parameter; read it with `load` first")),
            Layout::Sparse(_) => Err(error!(Type, "`{name}` must be dense, not {self}; convert it with `to_dense`")),
            _ => Err(error!(Type, "`{name}` must be a tensor, not {self}")),
        }
    }

    /// Refuses a tensor that is too large. An empty axis excuses nothing, since kernels still walk the others.
    pub(crate) fn require_within_limit(&self) -> Result<()> {
        self.shape.checked()?;
        if self.sparse_format().is_some() {
            return self.part(Part::Values).require_within_limit();
        }
        let bytes = self.shape.iter().try_fold(self.dtype.size(), |bytes, &extent| bytes.checked_mul(extent.max(1)));
        let limit = limits::tensor_bytes().min(isize::MAX as usize / 2);
        ensure!(bytes.is_some_and(|bytes| bytes <= limit), Value, "{self} exceeds the limit of {limit} bytes a tensor");
        Ok(())
    }
}

/// What a parameter holds, or an error if this is not one.
pub fn contents_of(x: &Abstract) -> Result<Abstract> {
    ensure!(x.layout == Layout::Parameter, Type, "takes a parameter, not {x}; make one with `to_parameter`");
    Ok(x.gradient())
}

/// Refuses an input of this name that is sparse, a parameter or a token.
pub fn require_dense(name: &str, x: &Abstract) -> Result<()> {
    x.require_dense(name)
}

impl Display for Abstract {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.layout {
            Layout::Dense => write!(f, "{}{:?}", self.dtype, self.shape),
            Layout::Sparse(format) => {
                write!(f, "{} {}{:?} of {} entries", format.name(), self.dtype, self.shape, self.entries)
            }
            Layout::Parameter => write!(f, "parameter {}{:?}", self.dtype, self.shape),
            Layout::Stack => write!(f, "a stack of {}{:?}", self.dtype, self.shape),
            Layout::Residual => f.write_str("a residual"),
            Layout::MemoryMonad => f.write_str("the U monad"),
            Layout::IoMonad => f.write_str("the IO monad"),
        }
    }
}

impl Debug for Abstract {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
