//! PyTorch's OpenMP threads, as a team for bprop's kernels.

use std::ffi::{c_uint, c_void};
use std::sync::OnceLock;

use bprop::__bindings::Team;
use pyo3::prelude::*;

/// `GOMP_parallel`: what each thread runs, its argument, the number of threads or 0 for the usual one, and flags.
type Parallel = unsafe extern "C" fn(unsafe extern "C" fn(*mut c_void), *mut c_void, c_uint, c_uint);

static PARALLEL: OnceLock<Parallel> = OnceLock::new();

/// `address` is that of `GOMP_parallel`, in a library that stays loaded.
#[pyfunction]
pub fn use_openmp(address: std::num::NonZeroUsize) {
    // SAFETY: the only caller, in this package, has looked that name up.
    PARALLEL.get_or_init(|| unsafe { std::mem::transmute::<usize, Parallel>(address.get()) });
}

pub fn team() -> Option<Team> {
    PARALLEL.get().map(|_| on_each_thread as Team)
}

fn on_each_thread(mut job: &(dyn Fn() + Sync)) {
    unsafe extern "C" fn run(job: *mut c_void) {
        // SAFETY: this is the pointer below, and the job lives until every thread has returned.
        (unsafe { *job.cast::<&(dyn Fn() + Sync)>() })();
    }
    let Some(parallel) = PARALLEL.get() else { return job() };
    // SAFETY: it calls `run` on the pointer in each thread, and waits for them all.
    unsafe { parallel(run, (&raw mut job).cast(), 0, 0) };
}
