//! Shows on a terminal what long work is doing, and for how long.
//!
//! It is one line on stderr, which appears once the work has proved long. The cursor stays at its
//! start, and whoever prints a notice erases it first.

use std::io::{self, IsTerminal as _, Write as _};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::sys::signals::spawn_deaf;

const QUIET_AT_FIRST: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);
const ERASE_LINE: &str = "\x1b[K";
/// A line that wraps could not be erased.
const NO_WRAP: &str = "\x1b[?7l";
const WRAP: &str = "\x1b[?7h";

struct Line {
    /// Empty while there is none.
    shown: String,
    percent: Option<usize>,
    /// In place of what the work was first said to do.
    doing: Option<String>,
}

static LINE: Mutex<Line> = Mutex::new(Line { shown: String::new(), percent: None, doing: None });

pub(super) fn during<T>(doing: &'static str, work: impl FnOnce() -> T) -> T {
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    if is_dumb || !io::stderr().is_terminal() {
        return work();
    }
    let (started, (running, end)) = (Instant::now(), mpsc::channel::<()>());
    let ticker = spawn_deaf(move || {
        let mut pause = QUIET_AT_FIRST;
        while end.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            draw(doing, started.elapsed());
            pause = TICK;
        }
    });
    let outcome = work();
    drop(running);
    let _ = ticker.map(|ticker| ticker.join());
    say("");
    outcome
}

/// Says how many of the files are written.
pub(super) fn count(done: usize, total: usize) {
    LINE.lock().unwrap_or_else(PoisonError::into_inner).percent = Some(100 * done / total.max(1));
}

/// Says what the work is doing now.
pub(super) fn describe(doing: String) {
    LINE.lock().unwrap_or_else(PoisonError::into_inner).doing = Some(doing);
}

/// Writes `text` to stderr in the line's place.
pub(super) fn say(text: &str) {
    let mut line = LINE.lock().unwrap_or_else(PoisonError::into_inner);
    let erase = if std::mem::take(&mut line.shown).is_empty() { "" } else { ERASE_LINE };
    // In one write, so that neighbours' lines do not mix. There is nowhere to report a failure.
    let _ = io::stderr().write_all([erase, text].concat().as_bytes());
}

fn draw(doing: &str, elapsed: Duration) {
    let mut line = LINE.lock().unwrap_or_else(PoisonError::into_inner);
    let text = match line.percent {
        Some(percent) => format!("writing files: {percent}%"),
        None => format!("{}: {}s", line.doing.as_deref().unwrap_or(doing), elapsed.as_secs()),
    };
    if text != line.shown {
        let _ = io::stderr().write_all(format!("{ERASE_LINE}{NO_WRAP}{text}{WRAP}\r").as_bytes());
        line.shown = text;
    }
}
