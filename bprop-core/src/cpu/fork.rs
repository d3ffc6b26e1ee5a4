//! Forks. A child has only the thread that forked: no workers, and nobody to release what another thread had locked.

use std::cell::Cell;
use std::sync::Once;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

/// A thread that takes longer than this is in a long kernel, or waits for the forking one.
const PATIENCE: Duration = Duration::from_secs(2);

/// How many threads a fork waits for.
static AWAITED: AtomicUsize = AtomicUsize::new(0);

thread_local!(static IS_AWAITED: Cell<bool> = const { Cell::new(false) });

/// Sets whether a fork waits for this thread, which may then be holding a lock, and returns the old setting.
///
/// Something that the forking thread holds, such as Python's GIL, must keep others from setting it meanwhile.
#[inline]
pub fn delay_forks(delays: bool) -> bool {
    let delayed = IS_AWAITED.replace(delays);
    match (delayed, delays) {
        (false, true) => {
            watch_forks();
            AWAITED.fetch_add(1, Relaxed);
        }
        (true, false) => _ = AWAITED.fetch_sub(1, Release),
        _ => {}
    }
    delayed
}

#[inline]
pub(super) fn watch_forks() {
    static WATCHING: Once = Once::new();
    WATCHING.call_once(|| {
        #[cfg(all(unix, not(miri)))]
        // SAFETY: the hooks are plain functions, and the child's only stores to atomics.
        unsafe {
            libc::pthread_atfork(Some(before_fork), None, Some(in_child));
        }
    });
}

#[cfg_attr(any(not(unix), miri), expect(dead_code, reason = "there are no forks"))]
extern "C" fn before_fork() {
    let start = Instant::now();
    while AWAITED.load(Acquire) > IS_AWAITED.get().into() && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_micros(50));
    }
}

#[cfg_attr(any(not(unix), miri), expect(dead_code, reason = "there are no forks"))]
extern "C" fn in_child() {
    AWAITED.store(IS_AWAITED.get().into(), Relaxed);
    super::threads::abandon_pool();
}
