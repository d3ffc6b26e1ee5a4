//! The abstracts of sparse tensors, and what such a tensor is made of.

use super::{Abstract, Array, DType, Layout, Shape, View, from_bytes, write_bytes};
use crate::{Error, Result, ensure, error};

/// The arrays that a sum of row-sparse arrays keeps apart, so that adding one more seldom copies the others.
const MOST_PIECES: usize = 256;

/// How a sparse tensor stores its entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SparseFormat {
    /// A list of whole rows, as in the gradient of a lookup: see [`MakeRowTensor`](crate::ops::MakeRowTensor).
    Rows,
    /// Compressed rows: see `MakeCSRTensor`.
    Csr,
    /// Coordinates: see `MakeCOOTensor`.
    Coo,
}

impl SparseFormat {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Rows => "row-sparse",
            Self::Csr => "CSR",
            Self::Coo => "COO",
        }
    }
}

/// The dense arrays of a sparse one, in the order in which it holds them. A row-sparse one may hold several pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part {
    /// A slice for each entry.
    Values,
    /// The `i64` row, column or coordinates of each entry.
    Indices,
    /// The `i64` position at which each row starts, and then the number of entries. Only CSR has these.
    RowStarts,
}

/// The sparse tensor that is made of these parts, in the order of [`Part`]. Indices may also be `i32`.
pub fn sparse_of(format: SparseFormat, dense_shape: &[usize], parts: &[&Abstract]) -> Result<Abstract> {
    let count = if format == SparseFormat::Csr { 3 } else { 2 };
    ensure!(parts.len() == count, Type, "a {} tensor has {count} parts, not {}", format.name(), parts.len());
    let whole = Abstract::sparse(format, parts[0].dtype, dense_shape, parts[1].shape.first().copied().unwrap_or(0))?;
    let named = [("values", Part::Values), ("indices", Part::Indices), ("indptr", Part::RowStarts)].into_iter();
    for ((name, part), given) in named.clone().zip(parts).rev() {
        ensure!(part == Part::Values || given.dtype.is_integer(), Type, "`{name}` must be i32 or i64, not {given}");
    }
    for ((name, part), given) in named.zip(parts) {
        let shape = whole.part(part).shape;
        given.require_dense(name)?;
        ensure!(given.shape == shape, Value, "`{name}` must have shape {shape:?}, not {:?}", given.shape);
    }
    Ok(whole)
}

/// One part of `x`, which must be a sparse tensor of this format.
pub fn part_of(x: &Abstract, format: SparseFormat, part: Part) -> Result<Abstract> {
    ensure!(x.sparse_format() == Some(format), Type, "`x` must be a {} tensor, not {x}", format.name());
    ensure!(part != Part::RowStarts || format == SparseFormat::Csr, Type, "{x} has no row starts");
    Ok(x.part(part))
}

impl Abstract {
    /// How the tensor is stored, unless it is dense.
    #[inline]
    pub fn sparse_format(&self) -> Option<SparseFormat> {
        if let Layout::Sparse(format) = self.layout { Some(format) } else { None }
    }

    pub(crate) fn sparse(format: SparseFormat, dtype: DType, shape: &[usize], entries: usize) -> Result<Self> {
        let least = if format == SparseFormat::Csr { 2 } else { 1 };
        ensure!(shape.len() >= least, Value, "the dense shape must have rank {least} or more, not {shape:?}");
        ensure!(shape.iter().all(|&extent| extent < i64::MAX as usize), Value, "the shape {shape:?} is too large");
        let entries = u32::try_from(entries).map_err(|_| error!(Value, "{entries} entries are too many"))?;
        Ok(Self { dtype, layout: Layout::Sparse(format), entries, shape: shape.into() })
    }

    #[inline]
    pub(crate) fn is_row_sparse(&self) -> bool {
        self.layout == Layout::Sparse(SparseFormat::Rows)
    }

    /// Whether only the stored entries are variables, so that a gradient has one number for each of them.
    #[inline]
    pub(crate) fn has_pattern(&self) -> bool {
        matches!(self.layout, Layout::Sparse(SparseFormat::Csr | SparseFormat::Coo))
    }

    /// The dense tensor that a row-sparse one stands for. Any other stands for itself.
    pub(crate) fn without_rows(&self) -> Self {
        if self.is_row_sparse() { self.with_dtype(self.dtype) } else { self.clone() }
    }

    /// One part of a sparse tensor.
    pub(crate) fn part(&self, part: Part) -> Self {
        let entries = self.entries as usize;
        let values = |indexed: usize| self.with_shape(Shape::from(&self.shape[indexed..]).inserting(0, entries));
        match (part, self.sparse_format()) {
            (Part::Values, Some(SparseFormat::Rows)) => values(1),
            (Part::Values, Some(SparseFormat::Csr)) => values(2),
            (Part::Values, _) => values(self.rank()),
            (Part::Indices, Some(SparseFormat::Coo)) => Self::new(DType::I64, [entries, self.rank()]),
            (Part::Indices, _) => Self::new(DType::I64, [entries]),
            (Part::RowStarts, _) => Self::new(DType::I64, [self.shape[0] + 1]),
        }
    }
}

impl Array {
    /// The array that [`sparse_of`] describes. It is for the caller to check that the indices are in range.
    pub fn from_parts(format: SparseFormat, dense_shape: &[usize], parts: &[&Self]) -> Result<Self> {
        let whole = sparse_of(format, dense_shape, &parts.iter().map(|part| part.meta()).collect::<Vec<_>>())?;
        let (values, indices) = (Ok(parts[0].clone().into_ordinary()), parts[1..].iter().map(|part| part.to_indices()));
        Ok(Self::sparse(whole, [values].into_iter().chain(indices).collect::<Result<_>>()?))
    }

    /// One part of a sparse array. The entries of row-sparse zeros name no row.
    pub fn part(&self, part: Part) -> Result<Self> {
        let format = self.meta().sparse_format().ok_or_else(|| error!(Type, "{} has no parts", self.meta()))?;
        let meta = part_of(self.meta(), format, part)?;
        match (self.parts().get(part as usize), part) {
            (Some(_), _) if self.meta().is_row_sparse() && self.parts().len() > 2 => {
                let pieces = self.parts().iter().skip(part as usize).step_by(2);
                concatenated(pieces, &meta)
            }
            (Some(stored), _) => Ok(stored.clone()),
            (None, Part::Indices) if self.meta().is_row_sparse() => {
                let everywhere = View::contiguous(&Shape::default()).broadcast(&meta.shape)?;
                Self::scalar(-1i64).viewed(everywhere).ok_or_else(|| error!(General, "cannot make {meta}"))
            }
            (None, _) => Ok(Self::zeros(meta)),
        }
    }

    /// The row-sparse array that lists the entries of this one and then those of `other`. It seldom copies any.
    pub fn joined(&self, other: &Self) -> Result<Self> {
        let (a, b) = (self.meta(), other.meta());
        let fits = a.is_row_sparse() && b.is_row_sparse() && a.without_rows() == b.without_rows();
        ensure!(fits, Type, "cannot join the rows of {a} and {b}");
        let whole = Abstract::sparse(SparseFormat::Rows, a.dtype, &a.shape, a.entries as usize + b.entries as usize)?;
        let pair = |rows: &Self| Ok(vec![rows.part(Part::Values)?, rows.part(Part::Indices)?]);
        let pieces = |rows: &Self| -> Result<_> {
            if (1..MOST_PIECES).contains(&rows.parts().len()) { Ok(rows.parts().to_vec()) } else { pair(rows) }
        };
        Ok(Self::sparse(whole, pieces(self)?.into_iter().chain(pieces(other)?).collect()))
    }
}

fn concatenated<'a>(mut pieces: impl Iterator<Item = &'a Array>, meta: &Abstract) -> Result<Array> {
    from_bytes(meta, &mut |mut to| pieces.try_for_each(|piece| write_bytes(piece, &mut to)).map_err(Error::caused_by))
}
