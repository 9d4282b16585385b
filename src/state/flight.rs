//! One run of some work for many threads or tasks of one process.
//!
//! **Resource:** a key's flight. **Invariant:** a key has at most one, and only its leader works.
//! **States:** flying → landed with a value, or flying → abandoned, when the leader panics or its
//! future is dropped. Either way the flight leaves the map first, so the first follower to look
//! again becomes the leader and the others follow it.

use std::collections::HashMap;
use std::hash::Hash;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::barrier::Owner;
use crate::repo::duration;
use crate::{Error, ErrorKind, Result};

/// Lets concurrent callers with one key share one run, inside one process. Nothing is kept: a
/// caller that comes after the run starts another.
///
/// ```
/// use std::time::Duration;
///
/// let refreshes = interlock::SingleFlight::new();
/// let token = refreshes.run("api", Duration::from_secs(30), || String::from("fresh"))?;
/// assert_eq!(token, "fresh");
/// # Ok::<(), interlock::Error>(())
/// ```
#[derive(Debug)]
pub struct SingleFlight<K, V> {
    flights: Mutex<HashMap<K, Arc<Flight<V>>>>,
}

#[derive(Debug)]
struct Flight<V> {
    /// Set for a leader that blocks. A task may well follow another of its own futures.
    blocked_leader: Option<Owner>,
    progress: Mutex<Progress<V>>,
}

#[derive(Debug)]
enum Progress<V> {
    Flying(Vec<Waker>),
    Landed(V),
    Abandoned,
}

enum Role<'a, K: Eq + Hash, V> {
    Leader(Lead<'a, K, V>),
    Follower(Arc<Flight<V>>),
}

/// Ends the flight when dropped.
struct Lead<'a, K: Eq + Hash, V> {
    all: &'a SingleFlight<K, V>,
    key: K,
    value: Option<V>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<K, V> Default for SingleFlight<K, V> {
    fn default() -> Self {
        Self { flights: Mutex::default() }
    }
}

impl<K: Clone + Eq + Hash, V: Clone> SingleFlight<K, V> {
    /// With nothing in flight.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs `work`, or waits at most `wait` for the value of a run that is under way. If that
    /// run's leader panics or is cancelled, one of those who wait runs its own `work`.
    ///
    /// # Errors
    ///
    /// [`Timeout`](ErrorKind::Timeout), and [`Deadlock`](ErrorKind::Deadlock) from inside the
    /// key's own `work`.
    pub fn run(&self, key: K, wait: Duration, work: impl FnOnce() -> V) -> Result<V> {
        let (started, me) = (Instant::now(), Some(Owner::current()));
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        loop {
            let flight = match self.join(&key, me) {
                Role::Leader(lead) => return Ok(lead.land(work())),
                Role::Follower(flight) if flight.blocked_leader == me => {
                    let message = "this would wait for ever: the caller itself runs that key";
                    return Err(Error::new(ErrorKind::Deadlock, message, "Use another key."));
                }
                Role::Follower(flight) => flight,
            };
            let mut ended = pin!(flight.ended());
            loop {
                match ended.as_mut().poll(&mut Context::from_waker(&waker)) {
                    Poll::Ready(Some(value)) => return Ok(value),
                    Poll::Ready(None) => break,
                    Poll::Pending if started.elapsed() >= wait => return Err(timeout(wait)),
                    Poll::Pending => thread::park_timeout(wait.saturating_sub(started.elapsed())),
                }
            }
        }
    }

    /// Like [`run`](Self::run), for a task. `work` is only polled by a leader, and the future is
    /// safe to drop.
    ///
    /// # Errors
    ///
    /// [`Timeout`](ErrorKind::Timeout).
    #[cfg(feature = "tokio")]
    pub async fn run_async(
        &self,
        key: K,
        wait: Duration,
        work: impl Future<Output = V>,
    ) -> Result<V> {
        let started = Instant::now();
        loop {
            let flight = match self.join(&key, None) {
                Role::Leader(lead) => return Ok(lead.land(work.await)),
                Role::Follower(flight) => flight,
            };
            let ended =
                tokio::time::timeout(wait.saturating_sub(started.elapsed()), flight.ended());
            if let Some(value) = ended.await.map_err(|_| timeout(wait))? {
                return Ok(value);
            }
        }
    }

    fn join(&self, key: &K, blocked_leader: Option<Owner>) -> Role<'_, K, V> {
        let mut flights = locked(&self.flights);
        if let Some(flight) = flights.get(key) {
            return Role::Follower(Arc::clone(flight));
        }
        let (own, progress) = (key.clone(), Progress::Flying(Vec::new()).into());
        flights.insert(key.clone(), Arc::new(Flight { blocked_leader, progress }));
        Role::Leader(Lead { all: self, key: own, value: None })
    }
}

impl<V: Clone> Flight<V> {
    fn ended(&self) -> impl Future<Output = Option<V>> {
        std::future::poll_fn(|task| match &mut *locked(&self.progress) {
            Progress::Flying(wakers) => {
                if !wakers.iter().any(|waker| waker.will_wake(task.waker())) {
                    wakers.push(task.waker().clone());
                }
                Poll::Pending
            }
            Progress::Landed(value) => Poll::Ready(Some(value.clone())),
            Progress::Abandoned => Poll::Ready(None),
        })
    }
}

impl<K: Eq + Hash, V: Clone> Lead<'_, K, V> {
    fn land(mut self, value: V) -> V {
        self.value = Some(value.clone());
        value
    }
}

impl<K: Eq + Hash, V> Drop for Lead<'_, K, V> {
    fn drop(&mut self) {
        let Some(flight) = locked(&self.all.flights).remove(&self.key) else { return };
        let end = self.value.take().map_or(Progress::Abandoned, Progress::Landed);
        let before = std::mem::replace(&mut *locked(&flight.progress), end);
        if let Progress::Flying(wakers) = before {
            wakers.into_iter().for_each(Waker::wake);
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn timeout(wait: Duration) -> Error {
    let message = format!("gave up after {} of waiting for the key's run", duration::show(wait));
    Error::new(ErrorKind::Timeout, message, "Retry, or allow a longer wait.")
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    const LONG: Duration = Duration::from_secs(60);

    fn until_followers(flights: &SingleFlight<u8, usize>, count: usize) {
        let flight = Arc::clone(&locked(&flights.flights)[&0]);
        while !matches!(&*locked(&flight.progress), Progress::Flying(all) if all.len() == count) {
            thread::yield_now();
        }
    }

    #[test]
    fn one_follower_takes_over_from_a_leader_that_panics() {
        let (flights, runs) = (SingleFlight::new(), AtomicUsize::new(0));
        let work = || {
            let run = runs.fetch_add(1, SeqCst);
            until_followers(&flights, 7 - run);
            assert_ne!(run, 0, "the first leader fails");
            run
        };
        let values: Vec<usize> = thread::scope(|scope| {
            let callers = [(); 8].map(|()| scope.spawn(|| flights.run(0, LONG, work).unwrap()));
            callers.into_iter().filter_map(|caller| caller.join().ok()).collect()
        });
        assert_eq!((values, runs.into_inner()), (vec![1; 7], 2));
    }

    #[test]
    fn waits_end() {
        let flights = SingleFlight::new();
        let follow = |wait| flights.run(0, wait, || 0).unwrap_err().kind();
        let led = flights.run(0, LONG, || {
            assert_eq!(follow(LONG), ErrorKind::Deadlock);
            let elsewhere = thread::scope(|scope| scope.spawn(|| follow(Duration::ZERO)).join());
            assert_eq!(elsewhere.unwrap(), ErrorKind::Timeout);
            1
        });
        assert_eq!((led.unwrap(), flights.run(0, LONG, || 2).unwrap()), (1, 2));
    }

    #[cfg(feature = "tokio")]
    #[tokio::test]
    async fn one_follower_takes_over_from_a_cancelled_leader() {
        let flights = SingleFlight::new();
        let mut task = Context::from_waker(Waker::noop());
        let mut leader = Box::pin(flights.run_async(0, LONG, std::future::pending()));
        let slow = |value| async move {
            tokio::task::yield_now().await;
            value
        };
        let mut first = Box::pin(flights.run_async(0, LONG, slow(1)));
        let mut second = Box::pin(flights.run_async(0, LONG, slow(2)));
        assert!(leader.as_mut().poll(&mut task).is_pending());
        assert!(first.as_mut().poll(&mut task).is_pending());
        assert!(second.as_mut().poll(&mut task).is_pending());
        drop(leader);
        let (first, second) = tokio::join!(first, second);
        assert_eq!((first.unwrap(), second.unwrap()), (1, 1));
    }
}
