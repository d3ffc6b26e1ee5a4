//! The identity matrix.

use crate::prelude::*;

/// The `[n, m]` matrix with ones on one diagonal and zeros elsewhere. In Rust this is also `Tensor::eye`.
#[primitive(inputs())]
pub struct Eye {
    /// The number of rows.
    pub n: usize,
    /// The number of columns, if it is not `n`.
    #[default(None)]
    pub m: Option<usize>,
    /// The column less the row, on the diagonal.
    #[default(0)]
    pub k: i64,
    /// Any dtype.
    #[default(DType::F32)]
    pub dtype: DType,
}

#[forward]
impl Eye {
    fn infer(&self) -> Abstract {
        Abstract::new(self.dtype, [self.n, self.m.unwrap_or(self.n)])
    }

    fn kernel<T: Element>(&self, mut y: Out<T>) {
        let columns = y.shape()[1].max(1);
        for (row, line) in y.chunks_exact_mut(columns).enumerate() {
            if let Some(entry) = line.get_mut(row.wrapping_add(self.k as usize)) {
                *entry = T::ONE;
            }
        }
    }

    #[complex]
    fn of_complex(&self) -> Node {
        Self { dtype: self.dtype.part(), ..*self }.call::<Node>(()).with_imag(0.0)
    }
}
