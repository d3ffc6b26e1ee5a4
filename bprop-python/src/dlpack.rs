//! DLPack's structures, and tensors in capsules of them.

use std::ffi::{CStr, c_void};
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};

use bprop::__bindings::{DTYPES, array_of, borrowed, detached, memory_of};
use bprop::kernel::arrays::Array;
use bprop::{Abstract, DType, DTypeExt, Result, Shape, Tensor, ensure, error};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::border::{in_rust, to_exception};
use crate::value::Value;

pub const MAJOR_VERSION: u32 = 1;
const CPU: i32 = 1;
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;

/// `DLTensor`
#[repr(C)]
pub struct Description {
    data: *mut u8,
    device_type: i32,
    device_id: i32,
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

impl Description {
    /// `list` is its shape or its strides.
    fn for_axes(&self, list: *const i64) -> impl Iterator<Item = i64> {
        // SAFETY: both lists have an entry for each axis, for as long as the description holds.
        (0..self.rank.max(0) as usize).map(move |axis| unsafe { list.add(axis).read() })
    }

    /// Appends the device, the dtype and the shape.
    pub fn add_to(&self, signature: &mut Vec<u8>) {
        signature.extend([self.device_type as u8, self.code, self.bits, self.lanes as u8]);
        signature.extend(self.rank.to_ne_bytes());
        self.for_axes(self.shape).for_each(|extent| signature.extend(extent.to_ne_bytes()));
    }
}

/// `DLManagedTensorVersioned`
#[repr(C)]
pub struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    description: Description,
}

/// `DLManagedTensor`, from before version 1.
#[repr(C)]
struct Legacy {
    description: Description,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// A description together with the way to release what it describes.
pub trait Managed: Sized + 'static {
    /// The name of its capsule, and the one that a consumer gives that when it takes over.
    const NAMES: [&CStr; 2];

    fn new(description: Description, flags: u64) -> Self;
    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)>;
    fn description(&self) -> Result<&Description>;
    fn is_copy(&self) -> bool;
}

impl Managed for Versioned {
    const NAMES: [&CStr; 2] = [c"dltensor_versioned", c"used_dltensor_versioned"];

    fn new(description: Description, flags: u64) -> Self {
        Self { version: [MAJOR_VERSION, 0], context: ptr::null_mut(), deleter: Some(release), flags, description }
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }

    fn description(&self) -> Result<&Description> {
        ensure!(self.version[0] == MAJOR_VERSION, Value, "version {} of DLPack is not supported", self.version[0]);
        Ok(&self.description)
    }

    fn is_copy(&self) -> bool {
        self.flags & IS_COPIED != 0
    }
}

impl Managed for Legacy {
    const NAMES: [&CStr; 2] = [c"dltensor", c"used_dltensor"];

    fn new(description: Description, _flags: u64) -> Self {
        Self { description, context: ptr::null_mut(), deleter: Some(release) }
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }

    fn description(&self) -> Result<&Description> {
        Ok(&self.description)
    }

    fn is_copy(&self) -> bool {
        false
    }
}

/// `DLDataTypeCode`
fn code_of(dtype: DType) -> u8 {
    match dtype {
        DType::U8 => 1,
        DType::BF16 => 4,
        _ if dtype.is_complex() => 5,
        _ if dtype.is_integer() || dtype.is_byte() => 0,
        _ if dtype.is_float() => 2,
        _ => 6,
    }
}

/// The one who has to release a managed tensor.
pub struct Owned<M: Managed>(NonNull<M>);

// SAFETY: DLPack lets any thread call a deleter, and nothing else changes a managed tensor.
unsafe impl<M: Managed> Send for Owned<M> {}
// SAFETY: as above.
unsafe impl<M: Managed> Sync for Owned<M> {}

impl<M: Managed> Drop for Owned<M> {
    fn drop(&mut self) {
        if let Some(deleter) = self.get().deleter() {
            // SAFETY: this is the one owner, and it is never used again.
            unsafe { deleter(self.0.as_ptr()) };
        }
    }
}

/// What bprop hands out: the managed tensor, followed by all that it points to.
#[repr(C)]
struct Export<M> {
    managed: M,
    shape_and_strides: Vec<i64>,
    array: Array,
}

unsafe extern "C" fn release<M>(managed: *mut M) {
    // SAFETY: only `Owned::of` sets this deleter, on the first field of a boxed `Export`.
    drop(unsafe { Box::from_raw(managed.cast::<Export<M>>()) });
}

impl<M: Managed> Owned<M> {
    /// # Safety
    /// `managed` follows DLPack, and nobody else will release it.
    pub unsafe fn new(managed: NonNull<M>) -> Self {
        Self(managed)
    }

    /// Describes an array, and keeps it alive.
    pub fn of(array: Array, flags: u64) -> Result<Self> {
        let ((data, strides), meta) = (memory_of(&array)?, array.meta());
        let extents = meta.shape().iter().map(|&extent| extent as i64);
        let shape_and_strides: Vec<i64> = extents.chain(strides.map(|stride| stride as i64)).collect();
        let description = Description {
            data,
            device_type: CPU,
            device_id: 0,
            rank: meta.rank() as i32,
            code: code_of(meta.dtype()),
            bits: 8 * meta.dtype().size() as u8,
            lanes: 1,
            shape: shape_and_strides.as_ptr(),
            strides: shape_and_strides[meta.rank()..].as_ptr(),
            byte_offset: 0,
        };
        let export = Box::new(Export { managed: M::new(description, flags), shape_and_strides, array });
        Ok(Self(NonNull::from(Box::leak(export)).cast()))
    }

    fn get(&self) -> &M {
        // SAFETY: it lives until this owner is dropped.
        unsafe { self.0.as_ref() }
    }

    pub fn into_raw(self) -> NonNull<M> {
        ManuallyDrop::new(self).0
    }

    /// An array over the very memory. Whoever keeps it must know that nothing will write there.
    pub fn into_array(self) -> Result<Array> {
        let found = self.get().description()?;
        ensure!(
            found.device_type == CPU,
            Value,
            "the tensor is on a device of type {}, not the CPU",
            found.device_type
        );
        let (code, bits, lanes) = (found.code, usize::from(found.bits), found.lanes);
        let dtype = DTYPES.into_iter().find(|&dtype| (code_of(dtype), 8 * dtype.size(), 1) == (code, bits, lanes));
        let dtype = dtype.ok_or_else(|| {
            let kinds = ["int", "uint", "float", "handle", "bfloat", "complex", "bool"];
            let kind = kinds.get(usize::from(code)).unwrap_or(&"float");
            error!(Type, "the dtype {kind}{bits} is not supported; convert it to one such as float32 or int64")
        })?;
        let shape: Shape = found.for_axes(found.shape).map(|extent| extent as usize).collect();
        let strides = || found.for_axes(found.strides).map(|stride| stride as isize).collect::<Vec<_>>();
        let strides = (!found.strides.is_null()).then(strides);
        let first = found.data.wrapping_add(found.byte_offset as usize);
        // SAFETY: the producer keeps these elements in place until it is released.
        unsafe { borrowed(Abstract::new(dtype, shape), first, strides.as_deref(), Box::new(self)) }
    }

    fn into_capsule(self, py: Python<'_>) -> PyResult<Bound<'_, PyCapsule>> {
        unsafe extern "C" fn release_if_unused<M: Managed>(capsule: *mut ffi::PyObject) {
            // SAFETY: a capsule that still has its first name owns its managed tensor.
            unsafe {
                if ffi::PyCapsule_IsValid(capsule, M::NAMES[0].as_ptr()) != 0 {
                    drop(NonNull::new(ffi::PyCapsule_GetPointer(capsule, M::NAMES[0].as_ptr()).cast::<M>()).map(Owned));
                }
            }
        }
        // SAFETY: the pointer is valid until the destructor or a consumer releases it.
        let capsule = unsafe {
            PyCapsule::new_with_pointer_and_destructor(py, self.0.cast(), M::NAMES[0], Some(release_if_unused::<M>))
        };
        capsule.inspect(|_| _ = self.into_raw())
    }

    fn taken_from(capsule: &Bound<'_, PyCapsule>) -> Option<Self> {
        let managed = capsule.pointer_checked(Some(M::NAMES[0])).ok()?;
        // SAFETY: the name is static, and it tells the capsule that it no longer owns the managed tensor.
        (unsafe { ffi::PyCapsule_SetName(capsule.as_ptr(), M::NAMES[1].as_ptr()) } == 0).then(|| Self(managed.cast()))
    }
}

/// The array in a capsule, over its memory, and whether that is a copy which nobody else has.
pub fn opened(capsule: &Bound<'_, PyCapsule>) -> PyResult<(Array, bool)> {
    fn open<M: Managed>(capsule: &Bound<'_, PyCapsule>) -> Option<Result<(Array, bool)>> {
        let owned = Owned::<M>::taken_from(capsule)?;
        let is_copy = owned.get().is_copy();
        Some(owned.into_array().map(|array| (array, is_copy)))
    }
    let found = open::<Versioned>(capsule).or_else(|| open::<Legacy>(capsule));
    let found = found.ok_or_else(|| PyTypeError::new_err("the capsule holds no DLPack tensor, or has been used"))?;
    found.map_err(|error| to_exception(capsule.py(), &error))
}

/// A capsule of an array that nothing else can reach.
pub fn given_away(py: Python<'_>, array: Array, versioned: bool) -> PyResult<Bound<'_, PyCapsule>> {
    let failed = |error| to_exception(py, &error);
    match versioned {
        true => Owned::<Versioned>::of(array, IS_COPIED).map_err(failed)?.into_capsule(py),
        false => Owned::<Legacy>::of(array, 0).map_err(failed)?.into_capsule(py),
    }
}

/// The tensor in a capsule. `copy` is that of `from_dlpack`, and the memory is shared only if it `never_changes`.
#[pyfunction]
pub fn from_capsule(capsule: &Bound<'_, PyCapsule>, never_changes: bool, copy: Option<bool>) -> PyResult<Value> {
    let (array, is_copy) = opened(capsule)?;
    if is_copy || (never_changes && copy != Some(true)) {
        return Ok(Value(Tensor::from(array)));
    }
    if copy == Some(false) {
        return Err(PyBufferError::new_err("a tensor cannot share memory that may be written later; allow a copy"));
    }
    in_rust(capsule.py(), || detached(array.clone())).map(|array| Value(Tensor::from(array)))
}

#[pyfunction]
pub fn copy_to_capsule(py: Python<'_>, value: Value, versioned: bool) -> PyResult<Bound<'_, PyCapsule>> {
    given_away(py, in_rust(py, || detached(array_of(&value.0)?))?, versioned)
}

/// A capsule of the tensor's own memory, marked as read-only.
#[pyfunction]
pub fn share_in_capsule(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyCapsule>> {
    let owned = array_of(&value.0).and_then(|array| Owned::<Versioned>::of(array, READ_ONLY));
    owned.map_err(|error| to_exception(py, &error))?.into_capsule(py)
}
