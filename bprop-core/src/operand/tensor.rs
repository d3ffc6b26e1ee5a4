//! A value in a program: data, data that is being differentiated, a traced value, or an error.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::engine::eager::{Edge, Level};
use crate::operand::trace::{Known, Traced};
use crate::value::Array;
use crate::{Abstract, DType, Error, Result, error};

/// An immutable array of numbers. Cloning it copies no data.
///
/// Operations are the arithmetic operators and the methods of the [prelude](crate::prelude). None of them panics or
/// needs `?`: one that fails gives a tensor that carries the error, and reading or differentiating it returns that.
///
/// ```
/// # use bprop::prelude::*;
/// let matrix = Tensor::from_vec([2, 2], vec![1.0, 2.0, 3.0, 4.0]);
/// assert_eq!((&matrix * 2.0).sum_over(0).to_vec::<f64>()?, [8.0, 12.0]);
/// assert!((matrix + Tensor::from([1.0, 2.0, 3.0])).exp().error().is_some());
/// # Ok::<(), bprop::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor(Contents);

pub(crate) type Tensors = SmallVec<[Tensor; 3]>;

#[derive(Clone)]
enum Contents {
    Array(Array),
    Layer(Arc<Layer>),
    Traced(Arc<Traced>),
    Failed(Error),
}

/// What one level of differentiation knows of a value. The layers of newer levels lie outside those of older ones.
pub(crate) struct Layer {
    pub(crate) inner: Tensor,
    pub(crate) level: Level,
    pub(crate) link: Link,
}

#[derive(Clone)]
pub(crate) enum Link {
    Taped(Edge),
    Tangent(Tensor),
}

#[derive(Clone, Copy)]
pub(crate) enum State<'a> {
    Concrete(&'a Array),
    /// The outermost layer whose level is recording.
    Tracked(&'a Layer),
    Traced(&'a Traced),
    Failed(&'a Error),
}

impl Tensor {
    #[inline]
    pub(crate) fn from_concrete(array: Array) -> Self {
        Self(Contents::Array(array))
    }

    pub(crate) fn from_traced(traced: Traced) -> Self {
        Self(Contents::Traced(Arc::new(traced)))
    }

    pub(crate) fn failed(error: Error) -> Self {
        Self(Contents::Failed(error))
    }

    pub(crate) fn or_failed(result: Result<Self>) -> Self {
        result.unwrap_or_else(Self::failed)
    }

    pub(crate) fn symbolic_zeros(meta: Abstract) -> Self {
        Self::from_concrete(Array::symbolic_zeros(meta))
    }

    #[inline]
    pub(crate) fn layered(self, level: &Level, link: Link) -> Self {
        Self(Contents::Layer(Arc::new(Layer { inner: self, level: level.clone(), link })))
    }

    /// The same layers around other data.
    pub(crate) fn around(&self, data: Array) -> Self {
        match &self.0 {
            Contents::Layer(layer) => layer.inner.around(data).layered(&layer.level, layer.link.clone()),
            _ => Self::from_concrete(data),
        }
    }

    /// This value without the layers of levels that have ended or are suspended.
    #[inline]
    pub(crate) fn live(&self) -> &Self {
        let mut tensor = self;
        while let Contents::Layer(layer) = &tensor.0
            && !layer.level.is_recording()
        {
            tensor = &layer.inner;
        }
        tensor
    }

    #[inline]
    pub(crate) fn state(&self) -> State<'_> {
        match &self.live().0 {
            Contents::Array(array) => State::Concrete(array),
            Contents::Layer(layer) => State::Tracked(layer),
            Contents::Traced(traced) => State::Traced(traced),
            Contents::Failed(error) => State::Failed(error),
        }
    }

    /// Every layer, recording or not, from the outside in.
    pub(crate) fn layers(&self) -> impl Iterator<Item = &Layer> {
        fn layer(tensor: &Tensor) -> Option<&Layer> {
            if let Contents::Layer(layer) = &tensor.0 { Some(layer) } else { None }
        }
        std::iter::successors(layer(self), |outer| layer(&outer.inner))
    }

    pub(crate) fn link_at(&self, level: &Level) -> Option<&Link> {
        self.layers().find(|layer| layer.level == *level).map(|layer| &layer.link)
    }

    /// Whether it is neither traced nor being differentiated.
    pub(crate) fn is_only_data(&self) -> bool {
        matches!(self.0, Contents::Array(_))
    }

    /// The data under all the layers.
    #[inline]
    pub(crate) fn concrete(&self) -> Result<&Array> {
        let mut tensor = self;
        loop {
            match &tensor.0 {
                Contents::Array(array) => return Ok(array),
                Contents::Layer(layer) => tensor = &layer.inner,
                Contents::Failed(error) => return Err(error.clone()),
                Contents::Traced(_) => {
                    return Err(error!(General, "a traced tensor has no data to read; branch on it with `cond`"));
                }
            }
        }
    }

    /// The array of a tensor that has no layers, unless it is a symbolic zero.
    #[inline]
    pub(crate) fn plain(&self) -> Option<&Array> {
        if let Contents::Array(array) = &self.0 { Some(array).filter(|array| !array.is_symbolic_zero()) } else { None }
    }

    /// The array of a tensor that has no layers.
    #[inline]
    pub(crate) fn plain_mut(&mut self) -> Option<&mut Array> {
        if let Contents::Array(array) = &mut self.0 { Some(array) } else { None }
    }

    /// The error that this tensor carries in place of data, if an operation that led to it failed.
    pub fn error(&self) -> Option<&Error> {
        if let Contents::Failed(error) = &self.0 { Some(error) } else { None }
    }

    pub(crate) fn checked(self) -> Result<Self> {
        if let Contents::Failed(error) = self.0 { Err(error) } else { Ok(self) }
    }

    pub(crate) fn known_meta(&self) -> Option<&Abstract> {
        match &self.0 {
            Contents::Array(array) => Some(array.meta()),
            Contents::Layer(layer) => layer.inner.known_meta(),
            Contents::Traced(traced) if let Known::Tensor(meta) = &traced.known => Some(meta),
            _ => None,
        }
    }

    pub(crate) fn known_dtype(&self) -> Option<DType> {
        match &self.0 {
            Contents::Traced(traced) if let Known::Varying(example) = &traced.known => Some(example.dtype),
            _ => self.known_meta().map(Abstract::dtype),
        }
    }

    pub(crate) fn known(&self) -> Known {
        match &self.0 {
            Contents::Traced(traced) => traced.known.clone(),
            _ => self.known_meta().cloned().map_or(Known::SomeTensor, Known::Tensor),
        }
    }

    #[inline]
    pub(crate) fn is_symbolic_zero(&self) -> bool {
        matches!(&self.0, Contents::Array(array) if array.is_symbolic_zero())
    }

    /// Whether both are handles to the very same value.
    pub(crate) fn is(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Contents::Array(a), Contents::Array(b)) => a.address() == b.address(),
            (Contents::Layer(a), Contents::Layer(b)) => Arc::ptr_eq(a, b),
            (Contents::Traced(a), Contents::Traced(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }

    pub(crate) fn is_derivative(&self) -> bool {
        matches!(&self.0, Contents::Traced(traced) if traced.is_derivative)
    }

    /// What a user gets: no dead layers, which would keep a tape alive, and no zeros that absorb NaN.
    pub(crate) fn for_user(&self) -> Self {
        match self.state() {
            State::Concrete(array) => Self::from_concrete(array.clone().into_ordinary()),
            _ => self.live().clone(),
        }
    }
}
