//! Work on behalf of another framework, whose threads and settings are not bprop's.

use std::cell::Cell;

use crate::util::OnExit;

/// Runs a job on each thread of another library's pool, the calling one included, and returns when all are done.
pub type Team = fn(&(dyn Fn() + Sync));

thread_local!(static TEAM: Cell<Option<Team>> = const { Cell::new(None) });

/// Has `team` stand in for the workers during `work`. Its threads, spinning while idle, would crowd those out.
#[inline]
pub fn with_team<R>(team: Option<Team>, work: impl FnOnce() -> R) -> R {
    let outer = TEAM.replace(team);
    let _restore = OnExit(|| TEAM.set(outer));
    work()
}

pub(super) fn team() -> Option<Team> {
    TEAM.get()
}

/// Runs `work` with subnormal numbers, on a thread that may flush them to zero. A worker would inherit that for good.
pub fn with_subnormals<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    let _restore = {
        use std::arch::asm;
        const FLUSHING: u32 = 1 << 15 | 1 << 6;
        let mut control = 0u32;
        // SAFETY: this writes the four bytes of `control`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut control, options(nostack)) };
        // SAFETY: this sets the state that Rust assumes, or puts back the one that the caller was running in.
        let set = |control: u32| unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const control, options(nostack)) };
        set(control & !FLUSHING);
        OnExit(move || set(control))
    };
    work()
}
