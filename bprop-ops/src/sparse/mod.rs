//! CSR, COO and row-sparse tensors: how they are made and taken apart, and arithmetic on them.

mod batched;
mod coo_parts;
mod csr;
mod csr_parts;
mod dense;
mod parts;
mod ragged;
mod rows;

pub use batched::*;
pub use coo_parts::*;
pub use csr::*;
pub use csr_parts::*;
pub use dense::*;
pub use ragged::*;
pub use rows::*;

use crate::prelude::*;

/// Checks that `starts` rises from 0 to `total`, so that it cuts that many items into runs.
fn require_starts(name: &str, starts: &[i64], total: usize) -> Result<()> {
    let spans = starts.first() == Some(&0) && starts.last() == Some(&(total as i64));
    ensure!(spans && starts.is_sorted(), Value, "`{name}` must rise from 0 to {total}");
    Ok(())
}

/// The run that each item is in, given starts that were checked.
fn runs_of(starts: &[i64]) -> impl Iterator<Item = usize> {
    starts.windows(2).enumerate().flat_map(|(run, ends)| std::iter::repeat_n(run, (ends[1] - ends[0]) as usize))
}
