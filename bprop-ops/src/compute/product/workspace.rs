//! The buffer that the library takes at a thread's first large product, and without which it aborts the process.

use std::cell::Cell;
use std::fs;
use std::hint::black_box;
use std::sync::{LazyLock, Mutex};

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use crate::compute::scratch::{OrFail, reserved};

/// The library needs no buffer for a product of up to this side cubed.
pub(super) const SMALL_SIDE: usize = 16;

/// Has the library take this thread's buffer while there is known to be room for it, or [fails](OrFail).
#[inline]
pub(crate) fn claim_library_buffer() {
    thread_local!(static CLAIMED: Cell<bool> = const { Cell::new(false) });
    if !CLAIMED.get() {
        claim();
        CLAIMED.set(true);
    }
}

#[cold]
fn claim() {
    const SIDE: usize = SMALL_SIDE + 1;
    static BYTES: LazyLock<usize> = LazyLock::new(|| 2 * last_level_caches().max(16 << 20) + (1 << 20));
    // Two threads must not count on the same room.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    drop(black_box(reserved::<u8>(*BYTES).or_fail()));
    let (zeros, mut result) = (MatRef::from_column_major_slice(&[0.0; SIDE * SIDE], SIDE, SIDE), [0.0; SIDE * SIDE]);
    matmul(MatMut::from_column_major_slice_mut(&mut result, SIDE, SIDE), Accum::Replace, zeros, zeros, 1.0, Par::Seq);
}

/// The bytes of all the machine's third caches, of which the library takes up to twice as many. 0 if unknown.
fn last_level_caches() -> usize {
    let cache = |cpu: usize| {
        let read = |name| fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/cache/index3/{name}")).ok();
        Some((read("shared_cpu_list")?, read("size")?.trim().strip_suffix('K')?.parse::<usize>().ok()? << 10))
    };
    let (mut seen, mut total) = (Vec::new(), 0);
    for (sharers, bytes) in (0..).map_while(cache) {
        if !seen.contains(&sharers) {
            seen.push(sharers);
            total += bytes;
        }
    }
    total
}
