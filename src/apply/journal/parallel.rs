//! Shares the per-file work of a large change with a second thread.
//!
//! An apply spends most of its time in system calls on separate files. Each thread takes the next
//! file from one counter, so a thread that gets no CPU leaves its share to the other. More threads
//! would mostly wait for the kernel's lock on the slots' folder.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

/// For fewer files, starting a thread costs about as much as it saves.
const FEWEST_SHARED: usize = 32;

/// Calls `work` for each index below `count`, and starts no more calls once one has failed.
///
/// The error is that of the lowest index, as it would be in a plain loop. `on_start` is called on
/// the caller's thread only, with each index that this thread takes.
pub(super) fn try_for_each<E: Send>(
    count: usize,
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
    let failures = thread::scope(|scope| {
        // If no thread can be started, the caller's does all the work.
        let start = || thread::Builder::new().spawn_scoped(scope, || run_until_failure(&drop)).ok();
        let helper = if count >= FEWEST_SHARED { start() } else { None };
        let ours = run_until_failure(&on_start);
        let theirs =
            helper.and_then(|helper| helper.join().unwrap_or_else(|why| panic::resume_unwind(why)));
        [ours, theirs]
    });
    let first = failures.into_iter().flatten().min_by_key(|(index, _)| *index);
    first.map_or(Ok(()), |(_, error)| Err(error))
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, Mutex};

    use super::*;

    #[test]
    fn every_index_is_worked_on_once() {
        for count in [0, 1, FEWEST_SHARED - 1, FEWEST_SHARED, 1000] {
            let seen = Mutex::new(Vec::new());
            let outcome = try_for_each(count, drop, |index| {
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
            let outcome = try_for_each(FEWEST_SHARED, drop, |index| {
                assert!(index < 2, "work began after a failure");
                both.wait();
                Err(index)
            });
            assert_eq!(outcome, Err(0));
        }
    }
}
