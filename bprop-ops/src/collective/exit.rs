//! Ends MPI with the process, so that no rank waits for one that has gone.

use std::ffi::c_int;
use std::sync::OnceLock;

use mpi::environment::{is_finalized, is_initialized};
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;

use super::main_thread;
use super::turn::Turn;
use crate::World;

/// The process that has to end MPI. A forked child must not.
static RESPONSIBLE: OnceLock<u32> = OnceLock::new();

pub(super) fn watch_exit() {
    RESPONSIBLE.get_or_init(|| {
        system::call_at_exit();
        std::process::id()
    });
}

/// Writes a line in one piece. `eprintln!` writes several, and `mpirun` puts other ranks' output between them.
fn say(line: String) {
    eprint!("{line}");
}

/// Finalises MPI if all ranks end well. A process that ends without that makes `mpirun` end the others.
fn leave(status: c_int) {
    let is_ours = main_thread::is_started() || !is_initialized();
    if RESPONSIBLE.get() != Some(&std::process::id()) || !is_ours || is_finalized() {
        return;
    }
    if status != 0 {
        return say(format!("bprop: a rank failed with exit status {status}, which ends the job\n"));
    }
    let Some(turn) = World::join().ok().filter(|_| main_thread::is_started()).and_then(Turn::if_free) else { return };
    if let Err(disagreement) = turn.agree(&["the end of the program".into()], false) {
        say(format!("bprop: rank {} ended early, which ends the job: {disagreement}\n", turn.world.rank));
        SimpleCommunicator::world().abort(1);
    }
    // SAFETY: MPI is initialised and not finalised, and the turn keeps other threads out of it.
    unsafe { main_thread::finalize() };
    // A collective on a thread that is still running must now wait for the process to end.
    std::mem::forget(turn);
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod system {
    use std::ffi::{c_int, c_void};

    /// Tells the programs that a rank runs, which inherit the launcher's variables, that they are not ranks.
    const TAKEN: &str = "BPROP_RANK_TAKEN";

    /// MPI's start waits for every rank, so one that ends before its first collective must still turn up.
    #[used]
    #[unsafe(link_section = ".init_array")]
    static BEFORE_MAIN: extern "C" fn() = before_main;

    extern "C" fn before_main() {
        if crate::collective::launch::Launch::find().is_some() && std::env::var_os(TAKEN).is_none() {
            // SAFETY: the program is being loaded, so it has no other threads yet. One that loads this code as a
            // library must keep them out of the environment meanwhile, as for MPI's start, which also writes to it.
            unsafe { std::env::set_var(TAKEN, "1") };
            super::watch_exit();
        }
    }

    pub(super) fn call_at_exit() {
        unsafe extern "C" {
            safe fn on_exit(hook: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        }
        extern "C" fn hook(status: c_int, _: *mut c_void) {
            super::leave(status);
        }
        on_exit(hook, std::ptr::null_mut());
    }
}

/// Other C libraries do not tell the exit status, so a failure is noticed at the other ranks' next collective.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
mod system {
    pub(super) fn call_at_exit() {
        unsafe extern "C" {
            safe fn atexit(hook: extern "C" fn()) -> std::ffi::c_int;
        }
        extern "C" fn hook() {
            super::leave(0);
        }
        atexit(hook);
    }
}
