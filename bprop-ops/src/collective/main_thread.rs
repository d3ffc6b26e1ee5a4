//! MPI must end on the thread that started it. The first collective may be on any thread, so it gets one of its own.

use std::sync::{Barrier, OnceLock};

use mpi::Threading;
use mpi::environment::{is_initialized, threading_support};

use crate::prelude::*;

/// Where that thread meets the caller of `start`, and twice that of `finalize`.
static MEETING: Barrier = Barrier::new(2);
static STARTED: OnceLock<()> = OnceLock::new();

/// Nothing is started if the program has done that itself; the end is then its own business too.
pub(super) fn start() -> Result<()> {
    if is_initialized() {
        return Ok(());
    }
    let live = || {
        if let Some(universe) = mpi::initialize_with_threading(Threading::Serialized) {
            std::mem::forget(universe);
            STARTED.get_or_init(|| ());
        }
        MEETING.wait();
        if is_started() {
            MEETING.wait();
            // SAFETY: MPI was initialised on this thread, and the caller of `finalize` vouches for the rest.
            unsafe { mpi::ffi::MPI_Finalize() };
            MEETING.wait();
        }
    };
    let thread = std::thread::Builder::new().name("bprop-mpi".into()).stack_size(8 << 20).spawn(live);
    thread.map_err(|error| error!(General, "cannot start a thread for MPI: {error}"))?;
    MEETING.wait();
    Ok(())
}

/// Whether it was `start` that started MPI.
pub(super) fn is_started() -> bool {
    STARTED.get().is_some()
}

/// # Safety
/// `start` has started MPI, nothing has finalised it, and no thread uses it from now on.
pub(super) unsafe fn finalize() {
    MEETING.wait();
    MEETING.wait();
}

/// Refuses a thread that the level which MPI granted does not let in.
pub(super) fn require_access() -> Result<()> {
    let (granted, mut is_main) = (threading_support(), 0);
    if granted < Threading::Serialized {
        // SAFETY: MPI is initialised, and any thread may ask this.
        unsafe { mpi::ffi::MPI_Is_thread_main(&raw mut is_main) };
        let need = "collectives on another thread than the one that initialised it need `Serialized`";
        ensure!(is_main != 0, General, "MPI grants the threading level `{granted:?}`, but {need}");
    }
    Ok(())
}
