//! Shows where a landing stands, and what its check prints.
//!
//! The leader links the check's output into the folder of each worker that it checks, and a worker that
//! joins the queue first drops the link from its last try. So any process can follow any landing.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::repo::discover::identity;
use crate::repo::duration;
use crate::store::operation::Id;
use crate::sys::signals::spawn_deaf;
use crate::workers::record::{Record, now};
use crate::workers::{Registry, log};
use crate::{Error, Result, printable};

const GLANCE: Duration = Duration::from_millis(100);
/// How long a check may run before a caller without a terminal hears of it.
const TELL_AFTER: Duration = Duration::from_secs(10);

/// How a lander shows its progress.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "cli"), expect(dead_code))]
pub(crate) enum View {
    /// One notice, if the check takes long.
    Notice,
    Live {
        lines: fn(&[u8]),
        standing: fn(String),
    },
}

/// For one that is in the queue, such as `2 of 3 in the queue for main`.
fn standing(registry: &Registry, id: Id) -> Result<Option<(Record, String)>> {
    let mut queue = super::waiting(registry)?;
    let target = |record: &Record| Some(record.landing.as_ref()?.route.target.clone());
    let Some(own) = queue.iter().find(|record| record.id == id).and_then(target) else {
        return Ok(None);
    };
    queue.retain(|record| target(record).as_ref() == Some(&own));
    let (place, length) =
        (queue.iter().position(|record| record.id == id).unwrap_or(0), queue.len());
    let doing = if registry.folder(id).join(log::CHECK).exists() { ", being checked" } else { "" };
    let text = format!(
        "{} of {length} in the queue for {}{doing}",
        place + 1,
        printable::text(own.short())
    );
    Ok(Some((queue.swap_remove(place), text)))
}

/// The file that is being read.
#[derive(Default)]
struct Tail(Option<File>);

impl Tail {
    fn copy(&mut self, registry: &Registry, id: Id, out: &mut dyn Write) -> io::Result<()> {
        let inode = |file: &File| file.metadata().map(|file| identity(&file)).ok();
        let newest = File::open(registry.folder(id).join(log::CHECK)).ok();
        let next =
            newest.filter(|newest| self.0.as_ref().is_none_or(|last| inode(last) != inode(newest)));
        for mut file in self.0.take().into_iter().chain(next) {
            io::copy(&mut file, out)?;
            self.0 = Some(file);
        }
        out.flush()
    }
}

/// The output of the worker's latest check. If it `follows`, until the worker has left the queue.
#[cfg_attr(not(feature = "cli"), expect(dead_code))]
pub(crate) fn copy(
    registry: &Registry,
    id: &str,
    follows: bool,
    out: &mut dyn Write,
) -> Result<()> {
    let (id, mut tail, mut told) = (registry.find(id)?.id, Tail::default(), String::new());
    loop {
        let standing = standing(registry, id)?;
        if let Some((record, text)) = standing.as_ref().filter(|(_, text)| *text != told) {
            let since =
                record.landing.as_ref().map_or(0, |entry| now().saturating_sub(entry.since));
            let time = duration::show(Duration::from_secs(since / 1000));
            registry.caller.tell(&format!("{} is {text}, {time} so far", record.shown()));
            told.clone_from(text);
        }
        tail.copy(registry, id, out)
            .map_err(|error| Error::io("copy the log in", &registry.folder(id), error))?;
        if !follows || standing.is_none() {
            return Ok(());
        }
        registry.sleep(&[], &[], GLANCE);
    }
}

/// Follows workers from a thread of its own, until it is dropped.
pub(super) struct Viewer(Option<(Sender<()>, JoinHandle<Result<()>>)>);

impl Viewer {
    pub(super) fn start(registry: &Registry, ids: Vec<Id>, view: Option<View>) -> Self {
        let (top, caller) = (registry.repo.root().to_owned(), Arc::clone(&registry.caller));
        let (running, end) = mpsc::channel();
        let pause = move |time| end.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
        let Some(view) = view else { return Self(None) };
        let work = move || match view {
            View::Notice if pause(TELL_AFTER) => tell(&Registry::at(&top, &caller)?, &ids, pause),
            View::Notice => Ok(()),
            View::Live { lines, standing } => {
                show(&Registry::at(&top, &caller)?, &ids, lines, standing, pause)
            }
        };
        Self(spawn_deaf(work).ok().map(|thread| (running, thread)))
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.0.take() {
            drop(running);
            // A landing goes on without its view.
            let _ = thread.join();
        }
    }
}

fn first_waiting(registry: &Registry, ids: &[Id]) -> Result<Option<(Record, String)>> {
    ids.iter().find_map(|&id| standing(registry, id).transpose()).transpose()
}

fn tell(registry: &Registry, ids: &[Id], pause: impl Fn(Duration) -> bool) -> Result<()> {
    let started = Instant::now();
    loop {
        if let Some((record, text)) = first_waiting(registry, ids)?
            && registry.folder(record.id).join(log::CHECK).exists()
        {
            let (id, time) = (
                record.id,
                duration::show(TELL_AFTER + Duration::from_secs(started.elapsed().as_secs())),
            );
            let notice = format!(
                "{} is {text}, {time} so far; see `interlock worker logs --check --follow {id}`",
                record.shown()
            );
            registry.caller.tell(&notice);
            return Ok(());
        }
        if !pause(Duration::from_secs(1)) {
            return Ok(());
        }
    }
}

fn show(
    registry: &Registry,
    ids: &[Id],
    lines: fn(&[u8]),
    standing: fn(String),
    pause: impl Fn(Duration) -> bool,
) -> Result<()> {
    let (mut tail, mut unsaid, mut id) = (Tail::default(), Vec::new(), ids.first().copied());
    loop {
        let goes_on = pause(GLANCE);
        if let Some((record, text)) = first_waiting(registry, ids)? {
            standing(format!("{} is {text}", printable::text(&record.name)));
            id = Some(record.id);
        }
        id.inspect(|&id| _ = tail.copy(registry, id, &mut unsaid));
        // The line of progress would overwrite half a line.
        if !goes_on && !unsaid.is_empty() && !unsaid.ends_with(b"\n") {
            unsaid.push(b'\n');
        }
        if let Some(end) = memchr::memrchr(b'\n', &unsaid) {
            lines(unsaid.drain(..=end).as_slice());
        }
        if !goes_on {
            return Ok(());
        }
    }
}
