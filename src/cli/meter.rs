//! Shows on a terminal how far a long apply has come.

use std::io::{self, Write as _};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

const QUIET_AT_FIRST: Duration = Duration::from_millis(500);
const NOTHING: usize = usize::MAX;
const ERASE_LINE: &str = "\x1b[K";

/// One line on stderr, which appears once the work has proved long and goes when this is dropped.
pub(super) struct Meter {
    started: Instant,
    shown_percent: AtomicUsize,
}

impl Meter {
    pub(super) fn start() -> Self {
        Self { started: Instant::now(), shown_percent: AtomicUsize::new(NOTHING) }
    }

    pub(super) fn show(&self, done: usize, total: usize) {
        let percent = 100 * done / total.max(1);
        if self.started.elapsed() > QUIET_AT_FIRST
            && self.shown_percent.swap(percent, Ordering::Relaxed) != percent
        {
            // The cursor goes back, so that a notice writes over this line.
            draw(&format!("{ERASE_LINE}writing files: {percent}%\r"));
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if *self.shown_percent.get_mut() != NOTHING {
            draw(ERASE_LINE);
        }
    }
}

fn draw(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
