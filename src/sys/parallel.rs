//! Shares system calls on many separate files among a few threads.
//!
//! Each thread takes the next index from one counter, so a thread that gets no CPU leaves its share
//! to the others. All threads have ended when the call returns.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

use super::backend;

/// For fewer files than this, a thread costs about as much to start as it saves.
pub(crate) const LEAST_PER_THREAD: usize = 16;

/// Runs both at once, the second on a thread of its own.
pub(crate) fn join<A, B: Send>(
    one: impl FnOnce() -> A,
    other: impl FnOnce() -> B + Send,
) -> (A, B) {
    thread::scope(|threads| {
        let other = threads.spawn(other);
        (one(), other.join().unwrap_or_else(|panic| panic::resume_unwind(panic)))
    })
}

/// The result of `work` for each item, in their order. It is for a few items that each take long.
pub(crate) fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let run = || {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        Vec::from_iter(indexes.map_while(|index| Some((index, work(items.get(index)?)))))
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(items.len());
    let mut all = thread::scope(|scope| {
        let helpers = Vec::from_iter((1..threads).map(|_| scope.spawn(run)));
        let mut all = run();
        for helper in helpers {
            all.extend(helper.join().unwrap_or_else(|why| panic::resume_unwind(why)));
        }
        all
    });
    all.sort_by_key(|&(index, _)| index);
    all.into_iter().map(|(_, result)| result).collect()
}

/// Calls `work` for each index below `count`, on at most `most_threads` threads including the
/// caller's. No more calls start once one has failed.
///
/// The error is that of the lowest index, as it would be in a plain loop. `on_start` is called on
/// the caller's thread only, with each index that this thread takes.
pub(crate) fn try_for_each<E: Send>(
    count: usize,
    most_threads: usize,
    on_start: impl Fn(usize),
    work: impl Fn(usize) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let next = AtomicUsize::new(0);
    let run_until_failure = |on_start: &dyn Fn(usize)| loop {
        let index = next.fetch_add(1, Ordering::Relaxed);
        if index >= count {
            return None;
        }
        on_start(index);
        if let Err(error) = work(index) {
            next.store(count, Ordering::Relaxed);
            return Some((index, error));
        }
    };
    let threads = most_threads.min(count / LEAST_PER_THREAD);
    // The kernel may queue a new thread behind its parent while another CPU idles, and balance the two
    // only after milliseconds, when the work is over. So the parent yields once, and the thread moves.
    let leave_cpu = backend::leave_this_cpu();
    let first = thread::scope(|scope| {
        // If no thread can be started, the caller's does all the work.
        let start = |number| {
            let run_until_failure = &run_until_failure;
            let helper = move || {
                if let (1, Some(leave_cpu)) = (number, leave_cpu) {
                    leave_cpu();
                }
                run_until_failure(&drop)
            };
            let started = thread::Builder::new().spawn_scoped(scope, helper).ok();
            if number == 1 {
                thread::yield_now();
            }
            started
        };
        let helpers: Vec<_> = (1..threads).map_while(start).collect();
        let ours = run_until_failure(&on_start);
        let theirs = helpers
            .into_iter()
            .filter_map(|helper| helper.join().unwrap_or_else(|why| panic::resume_unwind(why)));
        theirs.chain(ours).min_by_key(|(index, _)| *index)
    });
    first.map_or(Ok(()), |(_, error)| Err(error))
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, Mutex};

    use super::*;

    #[test]
    fn every_index_is_worked_on_once() {
        for count in [0, 1, 31, 32, 1000] {
            let seen = Mutex::new(Vec::new());
            let outcome = try_for_each(count, 8, drop, |index| {
                seen.lock().unwrap().push(index);
                Ok::<_, ()>(())
            });
            let mut seen = seen.into_inner().unwrap();
            seen.sort_unstable();
            assert_eq!((outcome, seen), (Ok(()), Vec::from_iter(0..count)));
        }
    }

    #[test]
    fn of_two_failures_at_once_the_lower_index_is_reported() {
        for _ in 0..50 {
            let both = Barrier::new(2);
            let outcome = try_for_each(1000, 2, drop, |index| {
                assert!(index < 2, "work began after a failure");
                both.wait();
                Err(index)
            });
            assert_eq!(outcome, Err(0));
        }
    }
}
