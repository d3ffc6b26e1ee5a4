//! The types in which a kernel receives its inputs and outputs.

use std::any::Any;
use std::fmt::{self, Debug};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};

use ndarray::{ArrayView, ArrayViewMut, Dimension};

use super::Grouped;
use crate::cpu::parallel;
use crate::value::{Array, Layout, dimension};
use crate::{Abstract, DType, Error, Result, Shape, Storable, ensure, error};

/// The bytes of an output that one thread sets to zero at a time.
const CLEARED_PIECE: usize = 512 << 10;

/// An input as a row-major slice with a shape. The engine copies a tensor that is not contiguous.
pub struct In<T>(Array, PhantomData<T>);

impl<T> In<T> {
    /// The extent of each axis.
    pub fn shape(&self) -> &Shape {
        &self.0.meta().shape
    }
}

impl<T: Storable> Deref for In<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        self.0.as_slice().unwrap_or_default()
    }
}

impl<T: Storable> Debug for In<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("In").field("data", &&**self).field("shape", self.shape()).finish()
    }
}

/// A first input of which the kernel's one output is a copy with some elements changed.
///
/// In a compiled program, the output takes over its memory if nothing else reads that. A loop that updates one row of its
/// state then takes no time for the others.
pub struct Updated<T>(Array, PhantomData<T>);

impl<T: Storable> Updated<T> {
    /// The extent of each axis.
    pub fn shape(&self) -> &Shape {
        &self.0.meta().shape
    }

    /// Fills the output with this input. Do so before any other write to it.
    #[inline(never)]
    pub fn copy_to(&self, output: &mut Unfilled<'_, T>) -> Result<()> {
        let (own, target) = (self.0.meta(), output.as_mut_ptr().cast());
        ensure!(own.shape == output.shape(), Value, "cannot fill shape {:?} with {own}", output.shape());
        if self.0.data() != target {
            // SAFETY: the input is dense, and the output has its dtype and size in other memory.
            unsafe { self.0.copy_to(target) };
        }
        Ok(())
    }
}

/// An `i32` or `i64` input, as an [`In<i64>`].
#[derive(Debug)]
pub struct Indices(In<i64>);

impl Deref for Indices {
    type Target = In<i64>;

    #[inline]
    fn deref(&self) -> &In<i64> {
        &self.0
    }
}

/// A Rust value that a forward kernel left in its [`ResidualSlot`], as an input of the backward kernel.
///
/// It is freed with the tape. bprop cannot know how it depends on the inputs, so a second derivative through it is
/// refused. If the backward kernel's own rule accounts for that through its other inputs, pass the residual through
/// `stop_gradient`.
pub struct Residual<R>(Arc<R>);

impl<R> Deref for Residual<R> {
    type Target = R;

    fn deref(&self) -> &R {
        &self.0
    }
}

/// An output that takes any Rust value. Its abstract is [`Abstract::residual`].
pub struct ResidualSlot<'a>(&'a OnceLock<Arc<dyn Any + Send + Sync>>);

impl ResidualSlot<'_> {
    /// Leaves `value` for the backward kernel.
    pub fn set(self, value: impl Any + Send + Sync) {
        self.0.get_or_init(|| Arc::new(value));
    }
}

/// An output as a row-major slice with a shape, filled with zeros.
#[derive(Debug)]
pub struct Out<'a, T> {
    data: &'a mut [T],
    shape: &'a Shape,
}

/// An [`Out`] that holds arbitrary values, which saves a pass over memory. The kernel must write every element.
#[derive(Debug)]
pub struct Unfilled<'a, T>(Out<'a, T>);

impl<'a, T> Out<'a, T> {
    /// The extent of each axis.
    pub fn shape(&self) -> &'a Shape {
        self.shape
    }

    /// The elements as an `ndarray` view, or an error if `D` has another rank.
    pub fn view_mut<D: Dimension>(&mut self) -> Result<ArrayViewMut<'_, T, D>> {
        ArrayViewMut::from_shape(dimension::<D>(self.shape)?, self.data).map_err(Error::caused_by)
    }
}

impl<T> Deref for Out<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        self.data
    }
}

impl<T> DerefMut for Out<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        self.data
    }
}

impl<'a, T> Deref for Unfilled<'a, T> {
    type Target = Out<'a, T>;

    #[inline]
    fn deref(&self) -> &Out<'a, T> {
        &self.0
    }
}

impl<T> DerefMut for Unfilled<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// A type in which a kernel can receive one tensor.
pub trait KernelInput<'a>: Sized {
    const IS_UPDATED: bool = false;

    fn accepts(meta: &Abstract, name: &str) -> Result<()>;
    fn read(array: &'a Array) -> Result<Self>;
}

pub(super) fn require_dtype(meta: &Abstract, name: &str, dtype: DType) -> Result<()> {
    meta.require_dense(name)?;
    ensure!(meta.dtype == dtype, Type, "`{name}` must be {dtype}, not {meta}");
    Ok(())
}

impl<T: Storable> KernelInput<'_> for In<T> {
    fn accepts(meta: &Abstract, name: &str) -> Result<()> {
        require_dtype(meta, name, T::STORED_AS)
    }
    fn read(array: &Array) -> Result<Self> {
        Ok(Self(array.to_contiguous()?, PhantomData))
    }
}

impl<'a, T: Storable, D: Dimension> KernelInput<'a> for ArrayView<'a, T, D> {
    fn accepts(meta: &Abstract, name: &str) -> Result<()> {
        let rank = D::NDIM.unwrap_or(meta.rank());
        ensure!(rank == meta.rank(), Value, "`{name}` must have rank {rank}, not shape {:?}", meta.shape);
        require_dtype(meta, name, T::STORED_AS)
    }
    fn read(array: &'a Array) -> Result<Self> {
        array.as_ndarray()
    }
}

impl<T: Storable> KernelInput<'_> for Updated<T> {
    const IS_UPDATED: bool = true;

    fn accepts(meta: &Abstract, name: &str) -> Result<()> {
        require_dtype(meta, name, T::STORED_AS)
    }
    fn read(array: &Array) -> Result<Self> {
        Ok(Self(array.clone(), PhantomData))
    }
}

impl KernelInput<'_> for Indices {
    fn accepts(meta: &Abstract, name: &str) -> Result<()> {
        ensure!(meta.dtype.is_integer(), Type, "`{name}` must be i32 or i64, not {meta}");
        meta.require_dense(name)
    }
    fn read(array: &Array) -> Result<Self> {
        Ok(Self(In(array.to_indices()?, PhantomData)))
    }
}

impl<R: Any + Send + Sync> KernelInput<'_> for Residual<R> {
    fn accepts(meta: &Abstract, name: &str) -> Result<()> {
        ensure!(meta.layout == Layout::Residual, Type, "`{name}` must be a residual, not {meta}");
        Ok(())
    }
    fn read(array: &Array) -> Result<Self> {
        let value = array.residual().and_then(OnceLock::get).and_then(|value| value.clone().downcast().ok());
        value.map(Self).ok_or_else(|| error!(Type, "the residual holds no `{}`", std::any::type_name::<R>()))
    }
}

/// A type in which a kernel can receive a declared input.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot receive an input as `{Self}`",
    label = "write `In<T>`, an `ArrayView`, `Indices` or `Residual<R>`, or an `Option` or `Vec` of one"
)]
pub trait InputGroup<'a>: Sized {
    const IS_UPDATED: bool;

    fn accepts(meta: &Abstract, name: &str) -> Result<()>;
    fn read(arrays: &'a [&'a Array]) -> Result<Self>;
}

macro_rules! input_group {
    ($($ty:ty, |$arrays:ident| $read:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a, I: KernelInput<'a>> InputGroup<'a> for $ty {
            const IS_UPDATED: bool = I::IS_UPDATED;

            fn accepts(meta: &Abstract, name: &str) -> Result<()> {
                I::accepts(meta, name)
            }
            fn read($arrays: &'a [&'a Array]) -> Result<Self> {
                $read
            }
        }
    )*};
}

input_group! {
    I, |arrays| I::read(arrays[0]);
    Option<I>, |arrays| arrays.first().map(|array| I::read(array)).transpose();
    Vec<I>, |arrays| arrays.iter().map(|array| I::read(array)).collect();
}

/// A type in which a kernel can receive outputs.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot receive an output as `{Self}`",
    label = "write `Out<T>`, `Unfilled<T>`, an `ArrayViewMut` or `ResidualSlot`, or a `Vec` of one"
)]
pub trait Output<'a>: Sized {
    fn take(call: &mut KernelCall<'a>) -> Result<Self>;
}

impl<'a, T: Storable> Output<'a> for Out<'a, T> {
    fn take(call: &mut KernelCall<'a>) -> Result<Self> {
        call.next_dense(true)
    }
}

impl<'a, T: Storable> Output<'a> for Unfilled<'a, T> {
    fn take(call: &mut KernelCall<'a>) -> Result<Self> {
        // Arbitrary bytes are not valid bools.
        call.next_dense(T::STORED_AS == DType::Bool).map(Self)
    }
}

impl<'a, T: Storable, D: Dimension> Output<'a> for ArrayViewMut<'a, T, D> {
    fn take(call: &mut KernelCall<'a>) -> Result<Self> {
        let Out { data, shape } = call.next_dense(true)?;
        Self::from_shape(dimension::<D>(shape)?, data).map_err(Error::caused_by)
    }
}

impl<'a> Output<'a> for ResidualSlot<'a> {
    fn take(call: &mut KernelCall<'a>) -> Result<Self> {
        let array = call.next()?;
        array.residual().map(Self).ok_or_else(|| error!(Type, "`infer` gives {} for a residual", array.meta()))
    }
}

impl<'a, O: Output<'a>> Output<'a> for Vec<O> {
    fn take(call: &mut KernelCall<'a>) -> Result<Self> {
        (0..call.outputs.len()).map(|_| O::take(call)).collect()
    }
}

/// The inputs of one run of a kernel, and its fresh outputs, each of which is handed out once.
#[doc(hidden)]
pub struct KernelCall<'a> {
    inputs: Grouped<'a, &'a Array>,
    outputs: std::slice::Iter<'a, Array>,
    /// Whether the output holds a sum that the kernel adds to.
    adds: bool,
}

impl<'a> KernelCall<'a> {
    pub(crate) fn new(inputs: Grouped<'a, &'a Array>, fresh_outputs: &'a [Array]) -> Self {
        Self { inputs, outputs: fresh_outputs.iter(), adds: false }
    }

    /// A run that adds to `sum`, if nothing else can reach that. The caller must not read it meanwhile.
    pub(crate) fn adding(inputs: Grouped<'a, &'a Array>, sum: &'a Array) -> Option<Self> {
        sum.is_exclusive().then(|| Self { inputs, outputs: std::slice::from_ref(sum).iter(), adds: true })
    }

    #[inline(never)]
    pub fn input<G: InputGroup<'a>>(&self, input: usize) -> Result<G> {
        G::read(self.inputs.group(input))
    }

    #[inline(never)]
    pub fn output<O: Output<'a>>(&mut self) -> Result<O> {
        O::take(self)
    }

    /// Makes sure that no output is left with stale contents.
    pub fn finish(&self) -> Result<()> {
        ensure!(self.outputs.len() == 0, General, "`infer` gives more outputs than `kernel` takes");
        Ok(())
    }

    fn next(&mut self) -> Result<&'a Array> {
        self.outputs.next().ok_or_else(|| error!(General, "`kernel` takes more outputs than `infer` gives"))
    }

    fn next_dense<T: Storable>(&mut self, zeroed: bool) -> Result<Out<'a, T>> {
        let array = self.next()?;
        let meta = array.meta();
        let fits = meta.dtype == T::STORED_AS && meta.layout == Layout::Dense;
        ensure!(fits, Type, "`infer` gives {meta} where `kernel` writes {}", T::STORED_AS);
        // SAFETY: the array is exclusive, holds this many initialised elements, and is handed out only here.
        let data = unsafe {
            let first = array.data().cast::<T>();
            if zeroed && !self.adds {
                let bytes = std::slice::from_raw_parts_mut(array.data(), meta.bytes());
                parallel(bytes.chunks_mut(CLEARED_PIECE), |piece| piece.fill(0));
            }
            std::slice::from_raw_parts_mut(first, meta.size())
        };
        Ok(Out { data, shape: &meta.shape })
    }
}
