use std::collections::HashSet;
use std::sync::Barrier;

use super::*;

/// Tests run side by side, and would find a shared pool busy.
impl Pool {
    fn for_each<I>(&'static self, threads: usize, items: impl Iterator<Item = I> + Send, body: impl Fn(I) + Sync) {
        self.perform(threads.min(items.size_hint().1.unwrap_or(threads)), &Queue(UnsafeCell::new(items), body));
    }
}

fn pool() -> &'static Pool {
    Box::leak(Box::new(Pool::new()))
}

/// Runs `body` on exactly `count` threads at once, and tells it which is the caller.
fn on_each_thread(pool: &'static Pool, count: usize, body: impl Fn(bool) + Sync) {
    let (caller, barrier) = (thread::current().id(), Barrier::new(count));
    pool.for_each(count, 0..count, |_| {
        barrier.wait();
        body(thread::current().id() == caller);
    });
}

fn assert_inline(pool: &'static Pool, threads: usize, count: usize) {
    let (caller, seen) = (thread::current().id(), Mutex::new(Vec::new()));
    pool.for_each(threads, 0..count, |item| lock(&seen).push((item, thread::current().id())));
    assert_eq!(*lock(&seen), Vec::from_iter((0..count).map(|item| (item, caller))));
}

fn wait_until(ready: impl Fn() -> bool) {
    while !ready() {
        thread::yield_now();
    }
}

#[test]
fn every_item_is_visited_once() {
    let pool = pool();
    for round in 0..5000 {
        let mut visits = vec![0; round % 37];
        pool.for_each(1 + round % 4, visits.iter_mut(), |count| *count += 1);
        assert!(visits.iter().all(|&count| count == 1));
    }
}

#[test]
fn callers_may_compete_with_items_of_unknown_number() {
    let pool = pool();
    let call = || {
        let sum = AtomicUsize::new(0);
        pool.for_each(3, (0..).take_while(|&item| item < 100), |item| _ = sum.fetch_add(item, Relaxed));
        assert_eq!(sum.into_inner(), 4950);
    };
    thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| (0..300).for_each(|_| call()))));
}

#[test]
fn workers_that_were_sent_to_sleep_come_back_for_the_next_job() {
    let pool = pool();
    for _ in 0..2000 {
        on_each_thread(pool, 3, |_| {});
        pool.board.expects_more.store(false, Relaxed);
    }
    wait_until(|| lock(&pool.workers).iter().all(|worker| worker.asleep.load(SeqCst)));
}

#[test]
fn a_team_stands_in_for_the_workers() {
    let pool = pool();
    let team = |job: &(dyn Fn() + Sync)| thread::scope(|scope| (0..5).for_each(|_| _ = scope.spawn(job)));
    crate::cpu::with_team(Some(team), || on_each_thread(pool, 3, |_| assert_inline(pool, 3, 9)));
    assert!(lock(&pool.workers).is_empty());
}

#[test]
fn small_jobs_start_no_worker() {
    let pool = pool();
    for (threads, count) in [(4, 0), (4, 1), (1, 9)] {
        assert_inline(pool, threads, count);
    }
    assert!(lock(&pool.workers).is_empty());
}

#[test]
fn a_busy_pool_leaves_the_work_to_the_caller() {
    let pool = pool();
    on_each_thread(pool, 3, |_| {
        assert_inline(pool, 3, 9);
        thread::scope(|scope| _ = scope.spawn(|| assert_inline(pool, 3, 9)));
    });
}

#[test]
fn a_lower_count_leaves_workers_out() {
    let (pool, seen) = (pool(), Mutex::new(HashSet::new()));
    on_each_thread(pool, 4, |_| ());
    pool.for_each(2, 0..200, |_| {
        lock(&seen).insert(thread::current().id());
        thread::yield_now();
    });
    assert!(lock(&seen).len() <= 2);
}

#[test]
fn idle_workers_sleep_and_wake() {
    let pool = pool();
    for _ in 0..3 {
        on_each_thread(pool, 3, |_| ());
        wait_until(|| lock(&pool.workers).iter().all(|worker| worker.asleep.load(SeqCst)));
    }
    assert_eq!(lock(&pool.workers).len(), 2);
}

#[test]
fn the_caller_does_not_wait_for_an_absent_worker() {
    let pool = pool();
    lock(&pool.workers).push(Worker { thread: thread::current(), asleep: Arc::default() });
    assert_inline(pool, 2, 9);
}

#[test]
fn a_panic_resumes_on_the_caller_after_the_workers_have_left() {
    let pool = pool();
    for caller_panics in [true, false] {
        let finished = AtomicUsize::new(0);
        let body = |is_caller: bool| {
            if !is_caller {
                wait_until(|| pool.board.state.load(SeqCst) & CALLER_ASLEEP != 0);
                finished.fetch_add(1, Relaxed);
            }
            assert!(is_caller != caller_panics, "in the body");
        };
        let panic = catch_unwind(AssertUnwindSafe(|| on_each_thread(pool, 3, body))).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"in the body"));
        assert_eq!(finished.into_inner(), 2);
        on_each_thread(pool, 3, |_| ());
    }
}

#[test]
fn a_panic_in_the_iterator_resumes_too() {
    let pool = pool();
    let items = (0..).inspect(|&item| assert!(item != 50, "in the iterator"));
    let panic = catch_unwind(AssertUnwindSafe(|| pool.for_each(3, items, drop))).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"in the iterator"));
    on_each_thread(pool, 3, |_| ());
}

#[test]
fn the_default_count_is_a_positive_setting_or_the_cores() {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    for (setting, count) in [("7", 7), (" 5 ", 5), ("999999", MAX_THREADS), ("0", cores), ("-1", cores), ("", cores)] {
        assert_eq!(default_threads(Some(setting)), count, "{setting:?}");
    }
    assert_eq!(default_threads(None), cores);
}

#[test]
fn the_count_can_be_set_and_restored() {
    let default = threads();
    for (chosen, count) in [(3, 3), (usize::MAX, MAX_THREADS), (0, default)] {
        set_threads(chosen);
        assert_eq!(threads(), count);
    }
}
