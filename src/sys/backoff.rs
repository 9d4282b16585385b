//! The one way to wait for something that gives no signal: look, pause, and look again.
//!
//! Every pause is the step `pause` at the fault seam. A test can act at the moment when a process
//! starts to wait, and a failure of that step ends the wait as if its time were up.

use std::time::{Duration, Instant};

use super::fault::before;

/// A bounded wait. Each pause is a quarter of the time waited so far, within fixed limits, so a
/// short wait ends promptly and a long one costs little.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    started: Instant,
    patience: Duration,
    shortest: Duration,
    longest: Duration,
}

impl Backoff {
    /// Starts a wait that ends after `patience`, with pauses of 50 µs to 20 ms.
    pub(crate) fn up_to(patience: Duration) -> Self {
        Self {
            started: Instant::now(),
            patience,
            shortest: Duration::from_micros(50),
            longest: Duration::from_millis(20),
        }
    }

    /// Sets other limits for the pauses, for when each look is costly.
    pub(crate) fn with_pauses(self, shortest: Duration, longest: Duration) -> Self {
        Self { shortest, longest, ..self }
    }

    /// Waits until `is_done` holds, and returns false if the time is up first. It looks at least
    /// once, and once more after the last pause.
    pub(crate) fn wait_until(self, mut is_done: impl FnMut() -> bool) -> bool {
        while !is_done() {
            if !self.pause() {
                return false;
            }
        }
        true
    }

    /// Sleeps for one pause. Returns false at once if the time is up.
    #[must_use]
    pub(crate) fn pause(&self) -> bool {
        self.next_pause().map(sleep).is_some()
    }

    /// The length of the next pause, for a caller that sleeps on a descriptor. `None` if the time
    /// is up.
    pub(crate) fn next_pause(&self) -> Option<Duration> {
        let pause = self.pause_after(self.started.elapsed())?;
        before("pause", &[], &[]).ok().map(|()| pause)
    }

    fn pause_after(&self, waited: Duration) -> Option<Duration> {
        let left = self.patience.checked_sub(waited).filter(|left| !left.is_zero())?;
        Some((waited / 4).clamp(self.shortest, self.longest).min(left))
    }
}

/// The delay before retry `number` of a failed command, counted from 1. It starts at `first` and
/// doubles up to a minute. A random part of up to half is taken off, so that retries spread out.
pub(crate) fn retry_delay(first: Duration, number: u32) -> Duration {
    let longest = first.max(Duration::from_secs(60));
    let full = first.saturating_mul(1 << number.saturating_sub(1).min(20)).min(longest);
    full.mul_f64(0.5 + fastrand::Rng::with_seed(super::host::random()).f64() / 2.0)
}

/// Sleeps for the [`retry_delay`].
pub(crate) fn pause_before_retry(first: Duration, number: u32) {
    if before("pause", &[], &[]).is_ok() {
        sleep(retry_delay(first, number));
    }
}

#[expect(clippy::disallowed_methods, reason = "this is the shared helper")]
fn sleep(pause: Duration) {
    std::thread::sleep(pause);
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn pauses_grow_within_their_limits_and_end_with_the_patience() {
        let ms = Duration::from_millis;
        let backoff = Backoff::up_to(ms(1000)).with_pauses(ms(2), ms(100));
        let pauses = [0, 40, 800, 990, 1000, 5000].map(|waited| backoff.pause_after(ms(waited)));
        assert_eq!(pauses, [Some(ms(2)), Some(ms(10)), Some(ms(100)), Some(ms(10)), None, None]);
    }

    #[test]
    fn a_wait_looks_at_least_once_and_never_gives_up_early() {
        assert!(Backoff::up_to(Duration::ZERO).wait_until(|| true));
        let mut looks = 0;
        assert!(Backoff::up_to(Duration::MAX).wait_until(|| {
            looks += 1;
            looks == 3
        }));
        let started = Instant::now();
        let patience = Duration::from_millis(5);
        assert!(!Backoff::up_to(patience).wait_until(|| false));
        assert!(started.elapsed() >= patience);
    }

    #[test]
    fn retry_delays_double_up_to_a_minute_and_differ() {
        for (number, full) in [(1, 1), (2, 2), (4, 8), (7, 60), (u32::MAX, 60)] {
            let full = Duration::from_secs(full);
            let delays: HashSet<Duration> =
                (0..50).map(|_| retry_delay(Duration::from_secs(1), number)).collect();
            assert!(delays.len() > 40);
            assert!(delays.iter().all(|delay| (full / 2..=full).contains(delay)));
        }
    }
}
