//! `watch`: a live view that only reads.
//!
//! One thread looks at the checkout, one reads keys and one waits for signals. The main thread
//! draws when any of them has news, so a slow disk or store never makes the keys wait.

mod look;
mod panel;
mod panels;
mod screen;

use std::io::{self, IsTerminal as _};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use ratatui::crossterm::event::{self, Event, KeyCode, KeyEventKind, KeyModifiers};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use self::look::Observer;
use self::panel::View;
use self::screen::Screen;
use super::arguments::{Globals, parse_duration};
use super::{output, reports};
use crate::{Error, Result, sys};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub(super) struct Watch {
    /// Look this often
    #[arg(long, value_name = "D", value_parser = parse_duration, default_value = "500ms")]
    interval: Duration,
    /// Print the view once, as text [default: if stdout is no terminal]
    #[arg(long)]
    once: bool,
}

enum News {
    View(View),
    Input(io::Result<Event>),
    Signal(i32),
}

pub(super) fn watch(globals: &Globals, watch: Watch) -> Result<()> {
    if globals.json {
        return reports::status(&globals.checkout(), globals.output());
    }
    // A notice would be printed across the screen.
    let checkout = globals.checkout().with_notices(|_| {});
    let mut observer = Observer::new(checkout);
    let first = observer.look()?;
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    if watch.once || is_dumb || !io::stdout().is_terminal() {
        return output::print(first.text());
    }
    match live(observer, first, watch.interval.max(SHORTEST_INTERVAL)) {
        Ok(None) => Ok(()),
        Ok(Some(signal)) => sys::signals::die_by(signal),
        Err(error) => Err(Error::io("use", Path::new("the terminal"), error)),
    }
}

/// Returns the signal that ended it, if one did, with the terminal as it was found.
fn live(observer: Observer, first: View, interval: Duration) -> io::Result<Option<i32>> {
    let (tell, news) = mpsc::channel();
    let (refresh, refreshes) = mpsc::channel();
    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    let [of_signals, of_input] = [tell.clone(), tell.clone()];
    thread::Builder::new().spawn(move || {
        signals.forever().try_for_each(|signal| of_signals.send(News::Signal(signal)).ok())
    })?;
    thread::Builder::new().spawn(move || observe(observer, interval, &refreshes, &tell))?;
    let mut screen = Screen::open(first)?;
    thread::Builder::new().spawn(
        move || {
            while of_input.send(News::Input(event::read())).is_ok() {}
        },
    )?;

    screen.draw()?;
    for news in news {
        match news {
            News::Signal(signal) => return Ok(Some(signal)),
            News::View(view) if view == screen.view => continue,
            News::View(view) => screen.view = view,
            News::Input(input) => match input? {
                Event::Key(key) if key.kind != KeyEventKind::Release => match key.code {
                    KeyCode::Char('c' | 'd') if key.modifiers == KeyModifiers::CONTROL => break,
                    KeyCode::Char('q') => break,
                    KeyCode::Char('r') => drop(refresh.send(())),
                    other => screen.press(other),
                },
                _ => {}
            },
        }
        screen.draw()?;
    }
    Ok(None)
}

fn observe(mut observer: Observer, interval: Duration, asks: &Receiver<()>, tell: &Sender<News>) {
    let mut pause = interval;
    loop {
        match asks.recv_timeout(pause) {
            Ok(()) => observer.forget(),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        let started = Instant::now();
        let view = observer.look().unwrap_or_else(|error| View::of_failure(&error));
        // However large the repository, most of the machine is left to those who work in it.
        pause = interval.max(started.elapsed() * 4);
        if tell.send(News::View(view)).is_err() {
            return;
        }
    }
}
