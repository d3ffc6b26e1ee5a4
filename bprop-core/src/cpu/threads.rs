//! The threads that share large work.
//!
//! A caller posts a job and starts on it at once. Workers join while it is open, so the caller only ever waits for
//! those that are already at work, and a worker that is asleep or has no core costs nothing.

use std::cell::UnsafeCell;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{env, hint, ptr};

use crate::util::{OnExit, lock};

const MAX_THREADS: usize = 1024;

/// Long enough to bridge the gap between two operations, since waking a thread takes tens of microseconds.
const SPIN: Duration = Duration::from_micros(200);

/// What `set_threads` chose, or 0.
static CHOSEN: AtomicUsize = AtomicUsize::new(0);
/// Null until it is first needed, and again in a forked child.
static POOL: AtomicPtr<Pool> = AtomicPtr::new(ptr::null_mut());

/// Calls `body` on every item, in any order and on up to [`threads`] threads, and returns when all are done.
///
/// The calling thread does all the work if there is at most one item, or if the workers are taken: by an enclosing
/// call, or by another thread. If `body` panics, the items not yet started are skipped and the panic resumes here.
///
/// ```
/// # use bprop::kernel::parallel;
/// let mut data = vec![1.0f32; 1 << 16];
/// parallel(data.chunks_mut(1 << 14), |piece| piece.iter_mut().for_each(|x| *x *= 2.0));
/// assert!(data.iter().all(|&x| x == 2.0));
/// ```
pub fn parallel<I: Send>(items: impl IntoIterator<Item = I, IntoIter: Send>, body: impl Fn(I) + Sync) {
    let items = items.into_iter();
    perform_all(items.size_hint().1, &Queue(UnsafeCell::new(items), body));
}

/// Items, and what is done with each.
struct Queue<I, F>(UnsafeCell<I>, F);

// SAFETY: one thread at a time takes an item, as the callers of `step` promise.
unsafe impl<I: Send, F: Sync> Sync for Queue<I, F> {}

/// One function for each call of [`parallel`], and the pool's code once for all.
trait Tasks: Sync {
    /// Takes the next item, tells `taken` whether there was one, and then works on it.
    ///
    /// # Safety
    /// No other step starts until this one has called `taken`.
    unsafe fn step(&self, taken: &mut dyn FnMut(bool));
}

impl<I: Iterator + Send, F: Fn(I::Item) + Sync> Tasks for Queue<I, F> {
    unsafe fn step(&self, taken: &mut dyn FnMut(bool)) {
        // SAFETY: the caller's promise.
        let Some(item) = unsafe { &mut *self.0.get() }.next() else { return taken(false) };
        taken(true);
        self.1(item);
    }
}

#[inline(never)]
fn perform_all(most: Option<usize>, tasks: &dyn Tasks) {
    pool().perform(threads().min(most.unwrap_or(MAX_THREADS)), tasks);
}

/// Sends idle workers to sleep at once, where they would wait a little for more: another library needs the cores.
#[inline]
pub fn yield_cores() {
    let expects_more = &pool().board.expects_more;
    if expects_more.load(Relaxed) {
        expects_more.store(false, Relaxed);
    }
}

#[inline]
fn pool() -> &'static Pool {
    // SAFETY: a pool is never freed.
    unsafe { POOL.load(Acquire).as_ref() }.unwrap_or_else(new_pool)
}

#[cold]
fn new_pool() -> &'static Pool {
    super::fork::watch_forks();
    _ = POOL.compare_exchange(ptr::null_mut(), Box::leak(Box::new(Pool::new())), Release, Relaxed);
    pool()
}

/// For a forked child, in which the workers are gone, and their locks may be taken for good.
pub(super) fn abandon_pool() {
    POOL.store(ptr::null_mut(), Relaxed);
}

/// The number of threads that share large work, the calling one included.
///
/// The default is `BPROP_THREADS` if that is a positive integer, and otherwise the number of available cores.
pub fn threads() -> usize {
    static DEFAULT: LazyLock<usize> = LazyLock::new(|| default_threads(env::var("BPROP_THREADS").ok().as_deref()));
    match CHOSEN.load(Relaxed) {
        0 => *DEFAULT,
        count => count,
    }
}

/// Sets the number of threads, up to 1,024, for work that starts from now on. Zero restores the default.
pub fn set_threads(count: usize) {
    CHOSEN.store(count.min(MAX_THREADS), Relaxed);
}

fn default_threads(setting: Option<&str>) -> usize {
    let count = setting.and_then(|text| text.trim().parse().ok()).or_else(|| thread::available_parallelism().ok());
    count.map_or(1, NonZero::get).min(MAX_THREADS)
}

/// What every thread on a job runs. It returns when nothing is left to start.
type Job<'a> = &'a (dyn Fn() + Sync);

// The fields of `Board::state`, from the lowest bit up.
/// How many workers are in the job.
const INSIDE: u64 = 0xffff;
/// How many workers, counted from the first, may join. None may once the job is closed.
const INVITED: u64 = 0x7fff << 16;
/// The caller sleeps until the last worker leaves.
const CALLER_ASLEEP: u64 = 1 << 31;
/// The job's serial number, which keeps a worker from joining twice.
const SERIAL: u64 = u64::MAX << 32;

/// What spinning workers watch, on cache lines of its own.
#[repr(align(128))]
struct Board {
    state: AtomicU64,
    job: AtomicPtr<Job<'static>>,
    /// Whether the next job is worth spinning for.
    expects_more: AtomicBool,
}

struct Worker {
    thread: Thread,
    asleep: Arc<AtomicBool>,
}

struct Pool {
    board: Board,
    /// Locked by the caller for the whole of a job.
    workers: Mutex<Vec<Worker>>,
    all_left: (Mutex<()>, Condvar),
}

impl Pool {
    const fn new() -> Self {
        Self {
            board: Board {
                state: AtomicU64::new(0),
                job: AtomicPtr::new(ptr::null_mut()),
                expects_more: AtomicBool::new(false),
            },
            workers: Mutex::new(Vec::new()),
            all_left: (Mutex::new(()), Condvar::new()),
        }
    }

    /// Nothing else may step `tasks` meanwhile.
    fn perform(&'static self, threads: usize, tasks: &dyn Tasks) {
        let (helpers, mut has_more) = (threads.saturating_sub(1), true);
        let Some(workers) = self.take_workers(helpers) else {
            while has_more {
                // SAFETY: this is the only thread.
                unsafe { tasks.step(&mut |found| has_more = found) };
            }
            return;
        };
        let has_more = Mutex::new(has_more);
        self.repeat(workers, helpers, &|| {
            let (mut turn, mut has_worked) = (has_more.lock().ok().filter(|has_more| **has_more), false);
            if turn.is_some() {
                let taken = &mut |found| {
                    has_worked = found;
                    turn.take().into_iter().for_each(|mut has_more| *has_more = found);
                };
                // SAFETY: the lock is held until `taken` is called, and is poisoned if that never happens.
                unsafe { tasks.step(taken) };
            }
            has_worked
        });
    }

    fn take_workers(&self, helpers: usize) -> Option<MutexGuard<'_, Vec<Worker>>> {
        (helpers > 0).then(|| self.workers.try_lock().ok())?
    }

    /// Has each thread repeat `step` until it returns false, or until it has panicked in any of them.
    fn repeat(
        &'static self,
        mut workers: MutexGuard<'_, Vec<Worker>>,
        helpers: usize,
        step: &(dyn Fn() -> bool + Sync),
    ) {
        let (failed, first_panic) = (AtomicBool::new(false), Mutex::new(None));
        self.share(&mut workers, helpers, &|| {
            let goes_on = || !failed.load(Relaxed) && step();
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| while goes_on() {})) {
                failed.store(true, Relaxed);
                lock(&first_panic).get_or_insert(panic);
            }
        });
        drop(workers);
        if let Some(panic) = first_panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            resume_unwind(panic);
        }
    }

    /// Runs `job` here, and on those of the first `helpers` workers that come in time.
    fn share(&'static self, workers: &mut Vec<Worker>, helpers: usize, job: Job<'_>) {
        if let Some(team) = super::guest::team() {
            let arrivals = AtomicUsize::new(0);
            return team(&|| _ = (arrivals.fetch_add(1, Relaxed) <= helpers).then(job));
        }
        // If the system refuses a thread, the others do its share.
        while workers.len() < helpers
            && let Some(worker) = self.spawn(workers.len())
        {
            workers.push(worker);
        }
        let Board { state, job: posted, expects_more } = &self.board;
        expects_more.store(true, Relaxed);
        let _close = OnExit(|| self.close());
        posted.store(ptr::from_ref(&job).cast_mut().cast(), Relaxed);
        let serial = (state.load(Relaxed) | !SERIAL).wrapping_add(1);
        // Sequentially consistent, so that a worker about to sleep either sees the job or is seen to sleep.
        state.store(serial | (helpers as u64) << INVITED.trailing_zeros(), SeqCst);
        for worker in workers.iter().take(helpers) {
            if worker.asleep.load(SeqCst) && worker.asleep.swap(false, SeqCst) {
                worker.thread.unpark();
            }
        }
        job();
    }

    /// Lets no more workers in, and waits for those inside.
    fn close(&self) {
        let state = &self.board.state;
        let empty = || state.load(Acquire) & INSIDE == 0;
        if state.fetch_and(!INVITED, AcqRel) & INSIDE != 0 && !spin_until(empty) {
            let guard = lock(&self.all_left.0);
            state.fetch_or(CALLER_ASLEEP, Relaxed);
            drop(self.all_left.1.wait_while(guard, |()| !empty()));
        }
    }

    fn spawn(&'static self, index: usize) -> Option<Worker> {
        let asleep = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&asleep);
        let handle = thread::Builder::new().name(format!("bprop-{index}")).spawn(move || self.serve(index, &flag));
        Some(Worker { thread: handle.ok()?.thread().clone(), asleep })
    }

    /// The life of a worker.
    fn serve(&self, index: usize, asleep: &AtomicBool) {
        let Board { state, job, expects_more } = &self.board;
        let mut last = 0;
        loop {
            let invited = |now: u64| now & SERIAL != last && (now & INVITED) >> INVITED.trailing_zeros() > index as u64;
            spin_until(|| invited(state.load(Relaxed)) || !expects_more.load(Relaxed));
            if !invited(state.load(Relaxed)) {
                asleep.store(true, SeqCst);
                if !invited(state.load(SeqCst)) {
                    thread::park();
                }
                asleep.store(false, Relaxed);
            } else if let Ok(joined) = state.fetch_update(Acquire, Relaxed, |now| invited(now).then_some(now + 1)) {
                last = joined & SERIAL;
                let _leave = OnExit(|| self.leave());
                // SAFETY: the job was posted before it was opened, and this worker joined while it was open. So
                // `share` neither returns nor unwinds, and the job and all that it borrows live, until `leave`.
                let job = unsafe { *job.load(Relaxed) };
                job();
            }
        }
    }

    fn leave(&self) {
        if self.board.state.fetch_sub(1, Release) & (CALLER_ASLEEP | INSIDE) == CALLER_ASLEEP | 1 {
            let _guard = lock(&self.all_left.0);
            self.all_left.1.notify_one();
        }
    }
}

/// Whether `ready` came true within `SPIN`.
fn spin_until(ready: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..128 {
            if ready() {
                return true;
            }
            hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() > SPIN {
            return false;
        }
        // The awaited thread may need this very core.
        thread::yield_now();
    }
}

#[cfg(test)]
mod tests;
