//! Turns a function of whole rows into a loop over tiles.

use std::slice;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Binding, Bound, MAX_OPERANDS, Signature, TileLoop};
use crate::{DType, Result, Storable, ensure};

/// Takes the rows of each input, those of the output, and the length of one.
type RowKernel<T> = Box<dyn Fn(&[&[T]], &mut [T], usize) + Send + Sync>;

struct RowLoop<T> {
    kernel: RowKernel<T>,
    inputs: usize,
    length: usize,
}

impl<T: Storable> TileLoop for RowLoop<T> {
    unsafe fn run(&self, table: &[*mut u8], slots: &[u32; MAX_OPERANDS], count: usize) {
        let tile = |operand: usize| table[slots[operand] as usize].cast::<T>();
        if count == 0 {
            return;
        }
        // SAFETY: the caller vouches for the tiles. Any bytes are a number, but only some are a bool.
        unsafe {
            let inputs: SmallVec<[&[T]; 6]> =
                (0..self.inputs).map(|at| slice::from_raw_parts(tile(at), count)).collect();
            if T::STORED_AS == DType::Bool {
                tile(self.inputs).write_bytes(0, count);
            }
            (self.kernel)(&inputs, slice::from_raw_parts_mut(tile(self.inputs), count), self.length);
        }
    }
}

impl Binding {
    pub fn rows<T: Storable>(signature: &Signature<'_>, kernel: RowKernel<T>) -> Result<Self> {
        let inputs = signature.inputs.items.len();
        Self::by_rows(signature, T::STORED_AS, Box::new(move |length| Arc::new(RowLoop { kernel, inputs, length })))
    }

    fn by_rows(
        signature: &Signature<'_>,
        dtype: DType,
        tiles: Box<dyn FnOnce(usize) -> Arc<dyn TileLoop>>,
    ) -> Result<Self> {
        let (first, name) = (&signature.inputs.items[0], signature.names[0].name);
        for (meta, input) in signature.inputs.items.iter().zip(signature.names) {
            super::kernel::require_dtype(meta, input.name, dtype)?;
            ensure!(meta.shape == first.shape, Value, "`{name}` is {first}, but `{}` is {meta}", input.name);
        }
        let last = first.shape.axis(-1)?;
        Ok(Self::new(first.clone(), Bound::Rows(tiles(first.shape[last]), first.shape.with(last, 1))))
    }
}
