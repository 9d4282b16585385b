//! `watch`: a live view, from which a step can be undone. Otherwise it changes nothing, except that
//! it settles lost workers as any look does.
//!
//! One thread looks at the checkout and one at the workers; one answers what the user asks about a
//! step; one reads keys and one waits for signals. The main thread draws when any of them has news,
//! so neither a slow store nor a lost worker makes the rest wait.

mod controls;
mod look;
mod panel;
mod panels;
mod screen;
mod steps;
mod workers;

use std::io::{self, IsTerminal as _};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use ratatui::crossterm::event::{self, Event, KeyCode, KeyEventKind, KeyModifiers};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use self::controls::{Controls, Undo};
use self::look::Observer;
use self::panel::{Panel, View};
use self::screen::Screen;
use self::steps::{Answer, Question};
use super::options::{Globals, parse_duration};
use super::{output, status};
use crate::{Checkout, Error, Result, sys};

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
    Workers(Vec<Panel>),
    Answer(Answer),
    Input(io::Result<Event>),
    Signal(i32),
}

pub(super) fn watch(globals: &Globals, watch: Watch) -> Result<()> {
    if globals.json {
        return status::status(&globals.checkout(), globals.output());
    }
    // A notice would be printed across the screen.
    let checkout = globals.quiet_checkout();
    let mut observer = Observer::new(checkout.clone());
    let first = observer.look()?;
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    if watch.once || is_dumb || !io::stdout().is_terminal() {
        return output::print(first.with(&workers::Observer::new(checkout).look()).text());
    }
    match live(checkout, observer, first, watch.interval.max(SHORTEST_INTERVAL)) {
        Ok(None) => Ok(()),
        Ok(Some(signal)) => sys::signals::die_by(signal),
        Err(error) => Err(Error::io("use", Path::new("the terminal"), error)),
    }
}

/// Returns the signal that ended it, if one did, with the terminal as it was found.
fn live(
    checkout: Checkout,
    mut observer: Observer,
    mut view: View,
    interval: Duration,
) -> io::Result<Option<i32>> {
    let (tell, news) = mpsc::channel();
    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    let [of_signals, of_input] = [tell.clone(), tell.clone()];
    thread::Builder::new().spawn(move || {
        signals.forever().try_for_each(|signal| of_signals.send(News::Signal(signal)).ok())
    })?;
    let of_checkout = repeat(interval, tell.clone(), move |is_asked| {
        if is_asked {
            observer.forget();
        }
        News::View(observer.look().unwrap_or_else(|error| View::of_failure(&error)))
    })?;
    let ask = answer_questions(checkout.clone(), tell.clone())?;
    let mut observer = workers::Observer::new(checkout);
    let of_workers = repeat(interval, tell, move |is_asked| {
        if is_asked {
            observer.forget();
        }
        News::Workers(observer.look())
    })?;
    let _ = of_workers.send(());
    let mut screen = Screen::open()?;
    thread::Builder::new().spawn(
        move || {
            while of_input.send(News::Input(event::read())).is_ok() {}
        },
    )?;

    let (mut controls, mut workers, mut whole) = (Controls::default(), Vec::new(), view.clone());
    let (mut is_changed, mut is_quitting) = (true, false);
    // An undo that has begun is seen to its end.
    while !is_quitting || matches!(controls.undo, Undo::Undoing) {
        controls.follow_selection(&whole).map(|question| ask.send(question));
        if is_changed {
            screen.draw(&whole, &mut controls)?;
        }
        let Ok(news) = news.recv() else { break };
        is_changed = matches!(news, News::Input(_) | News::Answer(_));
        match news {
            News::Signal(signal) => return Ok(Some(signal)),
            News::View(latest) => view = latest,
            News::Workers(latest) => workers = latest,
            News::Answer(answer) => {
                matches!(answer, Answer::Done(..)).then(|| of_checkout.send(()));
                controls.hear(answer);
            }
            News::Input(input) => match input? {
                Event::Key(key) if key.kind != KeyEventKind::Release => match key.code {
                    KeyCode::Char('c' | 'd') if key.modifiers == KeyModifiers::CONTROL => {
                        is_quitting = true
                    }
                    KeyCode::Char('q') => is_quitting = true,
                    KeyCode::Char('r') => drop([&of_checkout, &of_workers].map(|ask| ask.send(()))),
                    other => drop(controls.press(other, &whole).map(|question| ask.send(question))),
                },
                _ => {}
            },
        }
        let latest = view.clone().with(&workers);
        is_changed |= latest != whole;
        whole = latest;
    }
    Ok(None)
}

/// Answers on a thread of its own, in order. A diff is skipped once another has been asked for.
fn answer_questions(checkout: Checkout, tell: Sender<News>) -> io::Result<Sender<Question>> {
    let (ask, questions) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        while let Ok(first) = questions.recv() {
            let mut waiting: Vec<Question> =
                [first].into_iter().chain(questions.try_iter()).collect();
            let is_diff = |question: &Question| matches!(question, Question::Diff(_));
            let last_diff = waiting.extract_if(.., |question| is_diff(question)).last();
            for question in last_diff.into_iter().chain(waiting) {
                let _ = tell.send(News::Answer(steps::answer(&checkout, question)));
            }
        }
    })?;
    Ok(ask)
}

/// Looks on a thread of its own, after each pause and whenever the returned sender asks.
fn repeat(
    interval: Duration,
    tell: Sender<News>,
    mut look: impl FnMut(bool) -> News + Send + 'static,
) -> io::Result<Sender<()>> {
    const LONGEST_REST: Duration = Duration::from_secs(10);
    let (ask, asks) = mpsc::channel();
    let mut pause = interval;
    thread::Builder::new().spawn(move || {
        while let asked @ (Ok(()) | Err(RecvTimeoutError::Timeout)) = asks.recv_timeout(pause) {
            let started = Instant::now();
            let _ = tell.send(look(asked.is_ok()));
            // However large the repository, most of the machine is left to those who work in it.
            pause = interval.max(LONGEST_REST.min(started.elapsed() * 4));
        }
    })?;
    Ok(ask)
}
