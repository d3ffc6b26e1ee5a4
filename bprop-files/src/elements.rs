//! The elements of a tensor as little-endian bytes, in row-major order.

use std::io::{self, Read, Write};

use bprop::__bindings::{array_of, from_bytes, write_bytes};
use bprop::{Abstract, Error, Result, Tensor};

/// Reads a tensor straight into its own buffer, so the data is never in memory twice.
pub fn read_tensor(source: &mut dyn Read, meta: &Abstract) -> Result<Tensor> {
    from_bytes(meta, &mut |bytes| source.read_exact(bytes).map_err(Error::caused_by)).map(Tensor::from)
}

/// Writes a tensor straight from its memory.
pub fn write_tensor(file: &mut dyn Write, tensor: &Tensor) -> io::Result<()> {
    write_bytes(&array_of(tensor).map_err(io::Error::other)?, file)
}
