//! Arrays of any dtype from the bytes of their elements, and back. Those are in row-major order, and the machine's own.

use std::io::{self, Write};

use super::{Array, PIECE};
use crate::{Abstract, DType, Result};

/// A dense array whose bytes `fill` writes. Any byte but 0 is true.
pub fn from_bytes(meta: &Abstract, fill: &mut dyn FnMut(&mut [u8]) -> Result<()>) -> Result<Array> {
    meta.require_dense("this value")?;
    meta.require_within_limit()?;
    let array = Array::unfilled(meta)?;
    // SAFETY: the array is fresh, and has this many initialised bytes.
    let bytes = unsafe { std::slice::from_raw_parts_mut(array.data(), meta.bytes()) };
    fill(bytes)?;
    if meta.dtype == DType::Bool {
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    Ok(array)
}

/// Writes the bytes of a dense array, with no copy of the whole.
pub fn write_bytes(array: &Array, to: &mut dyn Write) -> io::Result<()> {
    let meta = array.meta();
    meta.require_dense("this value").map_err(io::Error::other)?;
    if array.is_contiguous() {
        // SAFETY: such an array holds exactly these bytes, none of which is padding.
        return to.write_all(unsafe { std::slice::from_raw_parts(array.data(), meta.bytes()) });
    }
    let (walk, piece) = (array.walk(&meta.shape), PIECE / 64);
    let mut words = [[0u64; 2]; PIECE / 64];
    (0..meta.size()).step_by(piece).try_for_each(|start| {
        let (count, target) = (piece.min(meta.size() - start), words.as_mut_ptr().cast());
        // SAFETY: the walk is the array's own, and two words hold any element.
        to.write_all(unsafe {
            walk.gather(meta.dtype, array.data(), start, count, target);
            std::slice::from_raw_parts(target, count * meta.dtype.size())
        })
    })
}
