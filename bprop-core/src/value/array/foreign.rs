//! Arrays over another library's memory, and memory for another library.

use std::any::Any;
use std::sync::Arc;

use super::{Array, Storage};
use crate::value::{View, with_element};
use crate::{Abstract, DType, Result, ensure};

/// What keeps another library's memory alive. Holding the last one never gives the right to write.
pub(super) struct Loan(#[expect(dead_code, reason = "it only has to be dropped")] Box<dyn Any + Send + Sync>);

/// A dense array over the elements at `first`, whose `strides` count elements. None means row-major order.
///
/// # Safety
/// Those elements are initialised, stay in place until `lender` is dropped, and are not written while they are read.
pub unsafe fn borrowed(
    meta: Abstract,
    first: *const u8,
    strides: Option<&[isize]>,
    lender: Box<dyn Any + Send + Sync>,
) -> Result<Array> {
    meta.require_within_limit()?;
    if meta.size() == 0 {
        return Ok(Array::zeros(meta));
    }
    ensure!(!first.is_null(), Value, "the tensor has no data");
    ensure!(first.addr().is_multiple_of(meta.dtype.alignment()), Value, "the elements of {meta} are not aligned");
    let is_strided =
        |strides: &&[isize]| !View { strides: (*strides).into(), ..View::contiguous(&meta.shape) }.is_contiguous();
    let (strides, owner) = (strides.filter(is_strided).map(Into::into), Arc::new(Loan(lender)));
    let array = Array::new(meta, Storage::Borrowed { first, strides, owner });
    if array.meta().dtype != DType::Bool {
        return Ok(array);
    }
    // Other libraries take any byte but 0 for true, and Rust only 1.
    let bools = array.copy()?;
    // SAFETY: the copy is fresh, and has one byte for each element.
    let bytes = unsafe { std::slice::from_raw_parts_mut(bools.data(), bools.meta().size()) };
    bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    Ok(bools)
}

/// The elements in row-major order, in memory that nothing else can reach: the array's own if that holds, or a copy.
pub fn detached(mut array: Array) -> Result<Array> {
    with_element!(array.meta().dtype, T => array.make_mut::<T>().map(drop))?;
    Ok(array)
}

/// The first element of a dense array, and its strides in elements. They hold for as long as the array does.
pub fn memory_of(array: &Array) -> Result<(*mut u8, impl Iterator<Item = isize> + use<>)> {
    array.meta().require_dense("a tensor for another library")?;
    Ok((array.data(), array.view().strides.into_iter()))
}
