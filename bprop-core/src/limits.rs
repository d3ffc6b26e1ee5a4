//! Limits that turn a runaway program into an error.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static TENSOR_BYTES: AtomicUsize = AtomicUsize::new(16usize.saturating_mul(1 << 30));
static CALL_DEPTH: AtomicUsize = AtomicUsize::new(1 << 21);

/// The most bytes that one tensor may take: 16 GiB unless set.
pub fn tensor_bytes() -> usize {
    TENSOR_BYTES.load(Relaxed)
}

/// Sets [`tensor_bytes`] for the process.
pub fn set_tensor_bytes(bytes: usize) {
    TENSOR_BYTES.store(bytes, Relaxed);
    crate::scope::invalidate_plans();
}

/// How deep calls may nest in a graph, where each trip of a loop is two calls: 2,097,152 unless set.
pub fn call_depth() -> usize {
    CALL_DEPTH.load(Relaxed)
}

/// Sets [`call_depth`] for the process.
pub fn set_call_depth(calls: usize) {
    CALL_DEPTH.store(calls, Relaxed);
}

#[cold]
pub(crate) fn too_deep(function: &str) -> crate::Error {
    let (limit, advice) = (call_depth(), "if it does end, raise the limit with `limits::set_call_depth`");
    crate::error!(General, "the recursion through `{function}` is more than {limit} calls deep; {advice}")
        .within("Call", None)
}
