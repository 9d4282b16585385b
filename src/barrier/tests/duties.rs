//! When the barrier calls on the layers above.

use std::sync::Mutex;
use std::thread::{self, ThreadId};

use super::*;
use crate::Result;
use crate::barrier::{Delay, Duties, Epilogue, Guard, Section};
use crate::repo::paths::RepoPaths;

#[derive(Default)]
struct Diary {
    writers_keep_dying: bool,
    calls: Mutex<Vec<(String, ThreadId)>>,
    delays: Mutex<Vec<Duration>>,
}

impl Diary {
    fn kept_for(self, repo: &mut Checkout) -> &'static Self {
        let diary = Box::leak(Box::new(self));
        repo.caller = Caller { duties: Some(diary), ..Caller::default() }.into();
        diary
    }

    fn note(&self, call: impl Into<String>) {
        self.calls.lock().unwrap().push((call.into(), thread::current().id()));
    }

    fn take(&self) -> Vec<String> {
        self.calls.lock().unwrap().drain(..).map(|(call, _)| call).collect()
    }
}

impl Duties for Diary {
    fn before_bulk(&self, _: &Section<'_>) -> Result<()> {
        Ok(())
    }

    fn has_unfinished(&self, _: &Section<'_>) -> bool {
        self.writers_keep_dying
    }

    fn finish_unfinished(&self, _: &Request) -> Result<()> {
        self.note("finish");
        Ok(())
    }

    fn watch(&self, _: &Section<'_>, _: &[Vec<u8>]) -> Result<Option<Epilogue>> {
        self.note("watch");
        Ok(None)
    }

    fn checkpoint(&self, _: &Section<'_>) -> Result<Epilogue> {
        self.note("checkpoint");
        Ok(Box::new(|| {}))
    }

    fn after_waiting(&self, _: &Caller, delay: &Delay) {
        self.note(format!("{:?}, gave up: {}", delay.awaited, delay.gave_up()));
        self.delays.lock().unwrap().push(delay.time());
    }

    fn before_removal(&self, _: &Section<'_>, _: &RepoPaths) -> Result<()> {
        Ok(())
    }

    fn after_writing(&self, _: &RepoPaths, _: &Caller, _: usize) {}
}

#[test]
fn a_wait_is_reported_with_what_it_was_for_and_how_it_ended() {
    let mut repo = Checkout::new();
    let diary = Diary::default().kept_for(&mut repo);
    for (held, wanted, awaited) in [
        (repo.ask_for("a"), repo.ask_for("a"), "Paths([[97]])"),
        (repo.ask(Deep), repo.ask_for("a"), "Checkout"),
        (repo.ask(Index), repo.ask(Index), "Index"),
    ] {
        let holder = held.enters();
        wanted.clone().refusal();
        let mut waiter = wanted.waits();
        drop(holder);
        assert!(waiter.gets_in());
        drop(waiter);
        assert_eq!(diary.take(), [true, false].map(|end| format!("{awaited}, gave up: {end}")));
    }
    assert!(!diary.delays.lock().unwrap().contains(&Duration::ZERO));
}

#[test]
fn a_checkpoint_is_saved_only_for_a_bulk_change_that_asks() {
    let mut repo = Checkout::new();
    let diary = Diary::default().kept_for(&mut repo);
    for (level, asks, calls) in [(Deep, true, 1), (Deep, false, 0), (Edit, true, 0)] {
        let options = Options::new().checkpoint(asks);
        drop(Guard::enter(Request { options, ..repo.ask(level) }).unwrap());
        assert_eq!(diary.take(), vec!["checkpoint"; calls]);
    }
}

#[test]
fn an_edit_gives_up_if_writers_keep_dying() {
    let mut repo = Checkout::new();
    let diary = Diary { writers_keep_dying: true, ..Diary::default() }.kept_for(&mut repo);
    assert_eq!(Guard::enter(repo.ask(Edit)).unwrap_err().kind(), ErrorKind::Timeout);
    assert_eq!(diary.take(), ["finish"; 32]);
}

#[cfg(feature = "tokio")]
mod tasks {
    use super::super::super::AsyncGuard;
    use super::*;

    fn enter(request: Request) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(AsyncGuard::enter(request)).map(drop)
    }

    #[test]
    fn an_edit_gives_up_if_writers_keep_dying() {
        let mut repo = Checkout::new();
        let diary = Diary { writers_keep_dying: true, ..Diary::default() }.kept_for(&mut repo);
        assert_eq!(enter(repo.ask(Edit)).unwrap_err().kind(), ErrorKind::Timeout);
        assert_eq!(diary.take(), ["finish"; 32]);
    }

    #[test]
    fn named_paths_are_read_off_the_runtimes_thread() {
        let mut repo = Checkout::new();
        let diary = Diary::default().kept_for(&mut repo);
        enter(Request { options: Options::new().path("a"), ..repo.ask(Edit) }).unwrap();
        assert_ne!(diary.calls.lock().unwrap()[0].1, thread::current().id());
    }
}
