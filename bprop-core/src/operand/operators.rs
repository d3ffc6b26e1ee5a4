//! What tensors and nodes have in common, and their arithmetic operators.

use std::ops;

use super::{Input, Node, Tensor};
use crate::operand::trace;
use crate::ops::{Add, Div, Mul, Neg, ReduceSum, Reshape, ScalarLike, Sub};
use crate::{Abstract, DType, Primitive, Result, Shape, error};

/// Only `Tensor` and `Node` have this, and users cannot name it.
pub trait Repr: Sized {
    /// Whether a call belongs in the graph even if all its inputs are constants.
    const ALWAYS_TRACED: bool;
    fn wrap(tensor: Tensor) -> Self;
    fn unwrapped(&self) -> Tensor;
}

impl Repr for Tensor {
    const ALWAYS_TRACED: bool = false;

    #[inline]
    fn wrap(tensor: Tensor) -> Self {
        tensor
    }
    fn unwrapped(&self) -> Tensor {
        self.clone()
    }
}

impl Repr for Node {
    const ALWAYS_TRACED: bool = true;

    fn wrap(tensor: Tensor) -> Self {
        Self::new(tensor)
    }
    fn unwrapped(&self) -> Tensor {
        self.value()
    }
}

/// A [`Tensor`] or a [`Node`], so that one generic function serves programs and rules.
///
/// ```
/// # use bprop::prelude::*;
/// fn centred<V: Operand>(x: V) -> V {
///     let mean = x.sum() / x.size() as f64;
///     x - mean
/// }
///
/// assert_eq!(centred(Tensor::from([1.0, 3.0])).to_vec::<f64>()?, [-1.0, 1.0]);
/// # Ok::<(), bprop::Error>(())
/// ```
pub trait Operand:
    Repr
    + Clone
    + Input<Self>
    + ops::Neg<Output = Self>
    + ops::Add<Output = Self>
    + ops::Sub<Output = Self>
    + ops::Mul<Output = Self>
    + ops::Div<Output = Self>
    + ops::Add<f64, Output = Self>
    + ops::Sub<f64, Output = Self>
    + ops::Mul<f64, Output = Self>
    + ops::Div<f64, Output = Self>
    + for<'a> ops::Add<&'a Self, Output = Self>
    + for<'a> ops::Sub<&'a Self, Output = Self>
    + for<'a> ops::Mul<&'a Self, Output = Self>
    + for<'a> ops::Div<&'a Self, Output = Self>
{
    /// The dtype and shape. It is an error if the value has failed, or is traced and its shape is not known yet.
    fn meta(&self) -> Result<Abstract> {
        let unknown = || error!(Value, "a shape that is known only at run time cannot be read while tracing");
        self.unwrapped().checked()?.known_meta().cloned().ok_or_else(unknown)
    }

    /// The type of the elements. Where that is not known it is `f32`, and a rule or `jit` around it fails.
    fn dtype(&self) -> DType {
        self.unwrapped().known_dtype().unwrap_or_else(|| meta_or_fail(self).dtype)
    }

    /// The extent of each axis. Where [`meta`](Self::meta) fails it is empty, and a rule or `jit` around it fails.
    ///
    /// Indexing that empty shape panics with the error of `meta`, which a transform around it returns.
    fn shape(&self) -> Shape {
        meta_or_fail(self).shape
    }

    /// The number of axes.
    fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    fn size(&self) -> usize {
        self.shape().size()
    }

    /// Whether this is a row-sparse tensor. Where [`meta`](Self::meta) fails it is not, and a rule or `jit` around it
    /// fails.
    fn is_row_sparse(&self) -> bool {
        meta_or_fail(self).is_row_sparse()
    }

    /// A constant of rank 0 with this value's dtype.
    fn scalar_like(&self, value: f64) -> Self {
        match self.unwrapped().known_meta() {
            Some(meta) => Self::wrap(Tensor::full(meta.dtype, [], value)),
            None => ScalarLike { value }.call(self),
        }
    }

    /// Undoes broadcasting: sums over the axes that `shape` lacks or has with extent 1.
    #[track_caller]
    fn sum_to(&self, shape: impl Into<Shape>) -> Self {
        let (own, shape) = (self.shape(), shape.into());
        if let Err(error) = shape.checked() {
            return Self::wrap(Tensor::failed(error));
        }
        if own == shape || self.meta().is_err() {
            return self.clone();
        }
        if !shape.broadcast(&own).is_ok_and(|common| common == own) {
            let error = error!(Value, "cannot sum {own:?} down to {shape:?}").within("ReduceSum", None);
            return Self::wrap(Tensor::failed(error.at(Some(std::panic::Location::caller()))));
        }
        let added = own.len() - shape.len();
        let stretched = (added..own.len()).filter(|&axis| own[axis] != shape[axis - added]);
        let axis: Vec<i64> = (0..added).chain(stretched).map(|axis| axis as i64).collect();
        let keep_dims = axis.len() > added;
        let sum: Self = ReduceSum { axis, keep_dims, skip_mode: false }.call(self);
        if sum.shape() == shape { sum } else { Reshape { shape: shape.iter().map(|&n| n as i64).collect() }.call(sum) }
    }
}

fn meta_or_fail(operand: &impl Operand) -> Abstract {
    operand.meta().unwrap_or_else(|error| {
        trace::fail(error.clone());
        Abstract::new(DType::F32, Shape::failed(error))
    })
}

impl Operand for Tensor {}
impl Operand for Node {}

macro_rules! operators {
    ($($left:ty => $output:ty),*) => {$(
        operators!(@binary $left, $output, Add add, Sub sub, Mul mul, Div div);

        impl ops::Neg for $left {
            type Output = $output;

            #[track_caller]
            fn neg(self) -> $output {
                Neg.call(self)
            }
        }
    )*};
    (@binary $left:ty, $output:ty, $($name:ident $method:ident),*) => {$(
        impl<R: Input<$output>> ops::$name<R> for $left {
            type Output = $output;

            #[track_caller]
            #[inline]
            fn $method(self, other: R) -> $output {
                $name.call((self, other))
            }
        }

        operators!(@number f64, $left, $output, $name $method);
        operators!(@number i64, $left, $output, $name $method);
    )*};
    (@number $number:ty, $right:ty, $output:ty, $name:ident $method:ident) => {
        impl ops::$name<$right> for $number {
            type Output = $output;

            #[track_caller]
            fn $method(self, other: $right) -> $output {
                $name.call((self, other))
            }
        }
    };
}
operators!(Tensor => Tensor, &Tensor => Tensor, Node => Node, &Node => Node);

macro_rules! assigning {
    ($($trait:ident $method:ident $name:ident),*) => {$(
        assigning!(@one Tensor, $trait $method $name);
        assigning!(@one Node, $trait $method $name);
    )*};
    (@one $ty:ty, $trait:ident $method:ident $name:ident) => {
        /// Rebinds the variable to the result. Other holders of the old value do not see a change.
        impl<R: Input<$ty>> ops::$trait<R> for $ty {
            #[track_caller]
            fn $method(&mut self, other: R) {
                *self = $name.call((&*self, other));
            }
        }
    };
}
assigning!(AddAssign add_assign Add, SubAssign sub_assign Sub, MulAssign mul_assign Mul, DivAssign div_assign Div);
