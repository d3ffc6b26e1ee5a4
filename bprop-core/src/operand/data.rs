//! Data into tensors, and out of them.

use std::fmt::{self, Debug, Display};

use ndarray::{ArrayView, Dimension, IxDyn};

use super::{State, Tensor};
use crate::value::{Array, Layout, with_element};
use crate::{Abstract, DType, Result, Shape, Storable, View, ensure, error};

impl Tensor {
    #[track_caller]
    fn made(array: Result<Array>) -> Self {
        let caller = Some(std::panic::Location::caller());
        Self::or_failed(array.map(Self::from_concrete).map_err(|error| error.at(caller)))
    }

    /// A tensor of the given shape that takes over `data`, in row-major order.
    #[track_caller]
    pub fn from_vec<T: Storable>(shape: impl Into<Shape>, data: Vec<T>) -> Self {
        Self::made(Array::from_vec(shape.into(), data))
    }

    /// A tensor of rank 0.
    pub fn scalar<T: Storable>(value: T) -> Self {
        Self::from_concrete(Array::scalar(value))
    }

    /// One value everywhere, converted to `dtype`. It takes no memory for its size.
    #[track_caller]
    pub fn full(dtype: DType, shape: impl Into<Shape>, value: f64) -> Self {
        let meta = Abstract::new(dtype, shape);
        Self::made(meta.require_within_limit().and_then(|()| {
            let element = with_element!(dtype, T => Array::scalar(T::from_numbers(value, 0.0)));
            let stretched = View::contiguous(&Shape::default()).broadcast(&meta.shape)?;
            element.viewed(stretched).ok_or_else(|| error!(General, "cannot make {meta}"))
        }))
    }

    /// Zeros of the given dtype and shape.
    #[track_caller]
    pub fn zeros(dtype: DType, shape: impl Into<Shape>) -> Self {
        let meta = Abstract::new(dtype, shape);
        Self::made(meta.require_within_limit().map(|()| Array::zeros(meta)))
    }

    /// Ones of the given dtype and shape.
    #[track_caller]
    pub fn ones(dtype: DType, shape: impl Into<Shape>) -> Self {
        Self::full(dtype, shape, 1.0)
    }

    /// A mutable cell that starts with this tensor's data. `load` reads it and `assign` writes it.
    #[track_caller]
    pub fn to_parameter(&self) -> Self {
        Self::made(self.concrete().and_then(|array| {
            let is_tracked = matches!(self.state(), State::Tracked(_));
            ensure!(!is_tracked, General, "no gradient flows into a parameter's first value; use `stop_gradient`");
            array.meta().require_dense("a parameter's first value")?;
            Ok(Array::parameter(array.clone()))
        }))
    }

    /// The elements in row-major order. `T` must be the tensor's dtype.
    pub fn to_vec<T: Storable>(&self) -> Result<Vec<T>> {
        self.concrete()?.to_vec()
    }

    /// The one element of a tensor of size 1. `T` must be the tensor's dtype.
    pub fn item<T: Storable>(&self) -> Result<T> {
        let array = self.concrete()?;
        ensure!(array.meta().size() == 1, Value, "`item` needs exactly one element, not {}", array.meta());
        Ok(array.to_vec()?[0])
    }

    /// The elements as an `ndarray` view, without a copy. `T` must be the tensor's dtype.
    pub fn as_ndarray<T: Storable, D: Dimension>(&self) -> Result<ArrayView<'_, T, D>> {
        self.concrete()?.as_ndarray()
    }
}

/// The same data, for an `array_kernel` to read.
impl From<Array> for Tensor {
    fn from(array: Array) -> Self {
        Self::from_concrete(array.into_ordinary())
    }
}

/// Takes over the array's memory, whatever its strides.
impl<T: Storable, D: Dimension + 'static> From<ndarray::Array<T, D>> for Tensor {
    fn from(array: ndarray::Array<T, D>) -> Self {
        Self::from_concrete(Array::from_ndarray(array))
    }
}

/// A vector.
impl<T: Storable> From<Vec<T>> for Tensor {
    fn from(data: Vec<T>) -> Self {
        Self::from_vec([data.len()], data)
    }
}

/// A vector.
impl<T: Storable, const N: usize> From<[T; N]> for Tensor {
    fn from(data: [T; N]) -> Self {
        Self::from_vec([N], data.into())
    }
}

/// A matrix, by its rows.
impl<T: Storable, const M: usize, const N: usize> From<[[T; N]; M]> for Tensor {
    fn from(rows: [[T; N]; M]) -> Self {
        Self::from_vec([M, N], rows.as_flattened().into())
    }
}

/// A stack of matrices.
impl<T: Storable, const L: usize, const M: usize, const N: usize> From<[[[T; N]; M]; L]> for Tensor {
    fn from(matrices: [[[T; N]; M]; L]) -> Self {
        Self::from_vec([L, M, N], matrices.as_flattened().as_flattened().into())
    }
}

/// The elements, shortened if there are many.
impl Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.state(), self.known_meta()) {
            (State::Failed(error), _) => write!(f, "<error: {error}>"),
            (State::Traced(_), _) | (_, None) => f.write_str("<traced>"),
            (_, Some(meta)) => with_element!(meta.dtype, T => match self.as_ndarray::<T, IxDyn>() {
                Ok(view) if meta.size() > 0 => Display::fmt(&view, f),
                Ok(_) => f.write_str("[]"),
                Err(_) => write!(f, "<{meta}>"),
            }),
        }
    }
}

/// The dtype and shape, and then the elements.
impl Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.known_meta().map_or(Ok(()), |meta| write!(f, "{meta} "))?;
        Display::fmt(self, f)
    }
}

/// The U monad: a token without data, which a call with effects on memory may take after its inputs.
///
/// Effects run in the order in which they are written, so no program needs one.
pub fn memory_monad() -> Tensor {
    Tensor::from_concrete(Array::zeros(Abstract::token(Layout::MemoryMonad)))
}

/// The IO monad, which is to input and output what [`memory_monad`] is to memory. It comes last.
pub fn io_monad() -> Tensor {
    Tensor::from_concrete(Array::zeros(Abstract::token(Layout::IoMonad)))
}
