//! The barrier on real folders and real locks. No step of an admission waits, so one thread plays
//! every party, in exactly the order that a test needs.

mod duties;
mod line;
mod names;
mod places;
mod sections;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::board::Folders;
use super::flag::Level::{self, Bulk, Deep, Edit, Index};
use super::lineage::Lineage;
use super::{Caller, Options, Request};
use crate::repo::discover::Chain;
use crate::repo::state::State;
use crate::{Error, ErrorKind};

type Admission = super::admission::Admission<Caller>;

const HOUR: Duration = Duration::from_secs(3600);

/// As much of a repository as the barrier looks at.
struct Checkout {
    top: PathBuf,
    caller: Arc<Caller>,
    folder: Arc<tempfile::TempDir>,
}

impl Checkout {
    fn new() -> Self {
        let folder = Arc::new(tempfile::tempdir().unwrap());
        let top = folder.path().canonicalize().unwrap();
        Self { top, caller: Arc::default(), folder }.init("repo")
    }

    fn init(&self, relative: &str) -> Self {
        let top = self.top.join(relative);
        fs::create_dir_all(top.join(".git/refs")).unwrap();
        crate::repo::discover::init_for_test(&top);
        let top = top.canonicalize().unwrap();
        Self { top, caller: self.caller.clone(), folder: self.folder.clone() }
    }

    fn ask(&self, level: Level) -> Request {
        let options = Options::new().wait(HOUR);
        let request = Request::new(&self.caller, self.top.clone(), Some(level), options);
        Request { lineage: Lineage::default(), ..request }
    }

    fn ask_for(&self, path: &str) -> Request {
        self.ask(Edit).edit_of([path.into()])
    }

    fn chain(&self) -> Chain {
        Chain::find(&self.top).unwrap()
    }

    fn state(&self) -> State {
        State::of(self.chain().own()).unwrap()
    }

    fn board(&self) -> Folders {
        Folders::open([self.top.as_path()]).unwrap()
    }
}

impl Request {
    fn within(mut self, parent: &Admission) -> Self {
        self.lineage = parent.request.lineage.clone();
        self.lineage.push(parent.party.id, false);
        self
    }

    fn beside(mut self, own: &Admission) -> Self {
        self.callers_own.push(own.party.id);
        self
    }

    fn and(self, folder: &Path, level: Level) -> Self {
        let extras = [self.extras.clone(), vec![(folder.to_owned(), level)]].concat();
        self.with_extras(extras)
    }

    fn arrives(self) -> Admission {
        Admission::arrive(self).unwrap()
    }

    #[track_caller]
    fn enters(self) -> Admission {
        let mut admission = self.arrives();
        assert!(admission.gets_in());
        admission
    }

    #[track_caller]
    fn waits(self) -> Admission {
        let mut admission = self.arrives();
        assert!(!admission.gets_in());
        admission
    }

    /// Why it cannot enter at once.
    #[track_caller]
    fn refusal(mut self) -> Error {
        self.options.wait = Some(Duration::ZERO);
        self.arrives().failure()
    }
}

impl Admission {
    #[track_caller]
    fn gets_in(&mut self) -> bool {
        self.poll_enter().unwrap().is_none()
    }

    #[track_caller]
    fn failure(&mut self) -> Error {
        self.poll_enter().map(drop).unwrap_err()
    }
}
