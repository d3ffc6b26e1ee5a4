//! The elements of a tensor as bytes, in row-major order.

use std::convert::identity;
use std::io::{self, Read, Write};

use bprop::__bindings::{reserved, with_element};
use bprop::ndarray::IxDyn;
use bprop::{Abstract, Element, Error, Operand, Result, Tensor};

const _: () = assert!(cfg!(target_endian = "little"), "the formats are little-endian, and nothing here swaps bytes");

trait Storable: Element + bytemuck::NoUninit {
    /// A type of that size for which any bytes will do.
    type Raw: bytemuck::Pod;

    fn from_raw(raw: Vec<Self::Raw>) -> Vec<Self>;
}

macro_rules! storable {
    ($($ty:ty: $raw:ty, $convert:expr;)*) => {$(
        impl Storable for $ty {
            type Raw = $raw;

            fn from_raw(raw: Vec<$raw>) -> Vec<Self> {
                $convert(raw)
            }
        }
    )*};
}

storable! {
    f32: f32, identity;
    f64: f64, identity;
    i32: i32, identity;
    i64: i64, identity;
    bool: u8, |bytes: Vec<u8>| bytes.into_iter().map(|byte| byte != 0).collect();
}

/// Reads a tensor straight into its own buffer, so the data is never in memory twice.
pub fn read_tensor(source: &mut dyn Read, meta: &Abstract) -> Result<Tensor> {
    // Zeros take no memory, and are refused if they exceed the limit for a tensor.
    Tensor::zeros(meta.dtype(), meta.shape()).meta()?;
    with_element!(meta.dtype(), T => Ok(Tensor::from_vec(meta.shape(), T::from_raw(read(source, meta.size())?))))
}

fn read<T: bytemuck::Pod>(source: &mut dyn Read, count: usize) -> Result<Vec<T>> {
    let mut elements = reserved(count)?;
    elements.resize(count, T::zeroed());
    source.read_exact(bytemuck::cast_slice_mut(&mut elements)).map_err(Error::caused_by)?;
    Ok(elements)
}

/// Writes a tensor straight from its memory. `file` should have a buffer.
pub fn write_tensor(file: &mut dyn Write, tensor: &Tensor) -> io::Result<()> {
    with_element!(tensor.meta().map_err(io::Error::other)?.dtype(), T => write::<T>(file, tensor))
}

fn write<T: Storable>(file: &mut dyn Write, tensor: &Tensor) -> io::Result<()> {
    let elements = tensor.as_ndarray::<T, IxDyn>().map_err(io::Error::other)?;
    match elements.as_slice() {
        Some(all) => file.write_all(bytemuck::cast_slice(all)),
        None => elements.iter().try_for_each(|element| file.write_all(bytemuck::bytes_of(element))),
    }
}
