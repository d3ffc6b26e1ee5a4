//! What running kernels report to whoever watches this thread: their time, and whether they had effects.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::util::OnExit;

/// The tallies being kept on all threads. While there is none, a kernel pays for one load.
static RUNNING: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
struct Observer {
    /// The innermost comes last.
    tallies: Vec<Tallies>,
    /// The time of all kernels so far, from which one learns how long those inside it took.
    counted: Duration,
    effects: u64,
}

thread_local!(static OBSERVER: RefCell<Observer> = RefCell::default());

/// By the primitives that a kernel computes.
type Tallies = FxHashMap<Vec<&'static str>, Tally>;

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) time: Duration,
    pub(crate) calls: u64,
    pub(crate) bytes: u64,
}

/// How many calls that must not be repeated this thread has run or traced.
pub(crate) fn effects_so_far() -> u64 {
    OBSERVER.with_borrow(|observer| observer.effects)
}

pub(crate) fn count_effect() {
    OBSERVER.with_borrow_mut(|observer| observer.effects += 1);
}

/// Runs `body`, and measures its kernels.
pub(crate) fn tallied<R>(body: impl FnOnce() -> R) -> (R, Tallies) {
    OBSERVER.with_borrow_mut(|observer| observer.tallies.push(Tallies::default()));
    RUNNING.fetch_add(1, Relaxed);
    let mut tallies = None;
    let end = OnExit(|| {
        RUNNING.fetch_sub(1, Relaxed);
        tallies = OBSERVER.with_borrow_mut(|observer| observer.tallies.pop());
    });
    let result = body();
    drop(end);
    (result, tallies.unwrap_or_default())
}

/// One run of a kernel, which is counted when this is dropped.
pub(crate) struct Span<'a> {
    primitives: &'a [&'static str],
    bytes: u64,
    counted: Duration,
    start: Instant,
}

/// Starts to measure a kernel that computes these primitives, if anything watches.
#[inline(always)]
pub(crate) fn span<'a>(primitives: &'a [&'static str], bytes: impl FnOnce() -> u64) -> Option<Span<'a>> {
    if RUNNING.load(Relaxed) == 0 { None } else { start_span(primitives, bytes) }
}

#[cold]
#[inline(never)]
fn start_span<'a>(primitives: &'a [&'static str], bytes: impl FnOnce() -> u64) -> Option<Span<'a>> {
    let counted = OBSERVER.with_borrow(|observer| observer.tallies.first().map(|_| observer.counted))?;
    Some(Span { primitives, bytes: bytes(), counted, start: Instant::now() })
}

impl Drop for Span<'_> {
    #[cold]
    fn drop(&mut self) {
        let elapsed = self.start.elapsed();
        OBSERVER.with_borrow_mut(|Observer { tallies, counted, .. }| {
            let time = elapsed.saturating_sub(*counted - self.counted);
            *counted += time;
            for tallies in tallies {
                let tally = match tallies.get_mut(self.primitives) {
                    Some(known) => known,
                    None => tallies.entry(self.primitives.to_vec()).or_default(),
                };
                *tally = Tally {
                    time: tally.time + time,
                    calls: tally.calls + 1,
                    bytes: tally.bytes.saturating_add(self.bytes),
                };
            }
        });
    }
}
