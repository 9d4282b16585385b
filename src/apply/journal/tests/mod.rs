//! The journal on real files, in one process. The reports of progress are the points at which a
//! stranger saves or the writer dies.

mod drafts;
mod records;
mod recovery;
mod swaps;

use std::fs;
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::*;
use crate::apply::ApplyOptions;
use crate::barrier::{Caller, Guard, Level, Options, Request};
use crate::repo::entry::Kind;
use crate::repo::paths::RepoPaths;
use crate::store::operation::{self, Operation};
use crate::sys::disk;
use crate::{ErrorKind, Result};

const PLAIN: Permissions<'_> = Permissions::Inherited { kind: Kind::PLAIN, origin: None };

struct Desk {
    repo: RepoPaths,
    request: Request,
    notices: Arc<Mutex<Vec<String>>>,
    _folder: Option<tempfile::TempDir>,
}

impl Desk {
    /// Each of `files` holds `old`.
    fn new(files: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let desk = Self::at(folder.path(), files);
        Self { _folder: Some(folder), ..desk }
    }

    fn at(top: &Path, files: &[&str]) -> Self {
        if !top.join(".git").exists() {
            crate::repo::discover::init_for_test(top);
        }
        files.iter().for_each(|name| save(&top.join(name), "old"));
        let notices = Arc::new(Mutex::new(Vec::new()));
        let heard = Arc::clone(&notices);
        let listener = Arc::new(move |notice: &str| heard.lock().unwrap().push(notice.to_owned()));
        let caller = Caller { listener: Some(listener), ..Caller::default() }.into();
        let request = Request::new(&caller, top.to_owned(), Some(Level::Edit), Options::new());
        Self { repo: RepoPaths::find(top).unwrap(), request, notices, _folder: None }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.repo.root().join(name)
    }

    fn draft<T>(&self, work: impl FnOnce(Draft<'_>) -> T) -> T {
        let section = Guard::enter(self.request.edit_of([Vec::new()])).unwrap();
        work(Draft::begin(&self.repo, &section).unwrap())
    }

    /// `before_step` gets the top folder, and the steps done and in all.
    fn commit(
        &self,
        fill: impl FnOnce(&mut Draft<'_>),
        before_step: impl Fn(&Path, usize, usize) + Send + Sync + 'static,
    ) -> Result<Commit> {
        let top = self.repo.root().to_owned();
        let options = ApplyOptions::new().progress(move |done, all| before_step(&top, done, all));
        let operation =
            Operation::new(operation::Kind::Apply, "", &self.repo, &self.request.caller);
        self.draft(|mut draft| {
            fill(&mut draft);
            draft.commit(operation, false, &options.progress)
        })
    }

    #[track_caller]
    fn apply(&self, fill: impl FnOnce(&mut Draft<'_>)) {
        assert!(matches!(self.commit(fill, |_, _, _| {}).unwrap(), Commit::Done(_)));
    }

    /// Dies after this many swaps, and returns the transaction's folder.
    fn crash(&self, swaps: usize, fill: impl FnOnce(&mut Draft<'_>)) -> PathBuf {
        let die = move |_: &Path, done, all| {
            if done == all / 2 + swaps + 1 {
                resume_unwind(Box::new(()));
            }
        };
        assert!(catch_unwind(AssertUnwindSafe(|| self.commit(fill, die))).is_err());
        let folder = recover::abandoned(&self.repo.own).pop().unwrap();
        entries(&folder).unwrap().iter().for_each(|file| until_closed(file));
        folder
    }

    /// For each transaction that is settled, whether it is in place.
    #[track_caller]
    fn recover(&self) -> Vec<bool> {
        recover::all(&self.request).unwrap().iter().map(|settled| settled.applied).collect()
    }

    /// The working tree, as `name=content` for a file and `name/` for an empty folder.
    fn tree(&self) -> String {
        let mut names = listing(self.repo.root(), "");
        names.retain(|name| !name.starts_with(".git/") && !name.starts_with(".git="));
        names.join(" ")
    }

    /// The kept copies, in the same form.
    fn kept(&self) -> Vec<String> {
        let folders = entries(&self.repo.shared.path().join(KEPT)).unwrap();
        let mut names: Vec<_> = folders.iter().flat_map(|folder| listing(folder, "")).collect();
        names.retain(|name| name.starts_with(|first: char| first.is_ascii_digit()));
        names
    }

    fn told(&self) -> String {
        self.notices.lock().unwrap().join("\n")
    }
}

impl Draft<'_> {
    fn write(&mut self, path: &str, content: &str) {
        self.put(path.as_bytes(), content.as_bytes(), 0, PLAIN).unwrap();
    }

    fn delete(&mut self, path: &str) {
        self.remove(path.as_bytes()).unwrap();
    }
}

fn listing(folder: &Path, prefix: &str) -> Vec<String> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (name, path) = (format!("{prefix}{}", entry.file_name().display()), entry.path());
        match fs::read_link(&path) {
            Ok(target) => names.push(format!("{name}->{}", target.display())),
            Err(_) if path.is_dir() => match listing(&path, &format!("{name}/")) {
                below if below.is_empty() => names.push(format!("{name}/")),
                below => names.extend(below),
            },
            Err(_) => names.push(format!("{name}={}", fs::read(path).unwrap().escape_ascii())),
        }
    }
    names.sort();
    names
}

fn save(path: &Path, content: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
    until_closed(path);
}

/// Another test's fork may keep a file open for writing for an instant, and the journal would notice.
fn until_closed(path: &Path) {
    let started = Instant::now();
    while fs::File::open(path).is_ok_and(|file| disk::has_writer(&file)) {
        assert!(started.elapsed() < Duration::from_secs(60));
        std::thread::yield_now();
    }
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().mode() & 0o7777
}
