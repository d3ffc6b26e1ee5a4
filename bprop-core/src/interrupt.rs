//! Lets the host of a long computation stop it.

use std::sync::OnceLock;

use crate::Result;

static CHECK: OnceLock<fn() -> Result<()>> = OnceLock::new();

/// Has every plan call `check` before each of its steps, and stop with its error. The first one set stays.
pub fn set_interrupt_check(check: fn() -> Result<()>) {
    CHECK.get_or_init(|| check);
}

#[inline]
pub(crate) fn poll() -> Result<()> {
    CHECK.get().map_or(Ok(()), |check| check())
}
