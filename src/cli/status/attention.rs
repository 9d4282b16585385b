//! What needs a person's attention. All text here is printable.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::apply::journal::recover;
use crate::apply::kept;
use crate::cli::{events, output};
use crate::git::Unfinished;
use crate::history::recent::standing_takings;
use crate::ownership::sweep::USER;
use crate::printable::{self, some_of};
use crate::repo::paths::RepoPaths;
use crate::store::operation::{How, Kind};
use crate::{LandingState, Result, Worker, WorkerState};

/// How long work that was taken from its owner is pointed out.
const TAKINGS_LAST: Duration = Duration::from_secs(3600);
/// How many of the newest changes have their kept copies looked at. `kept list` looks at all.
const NEWEST_CHANGES: usize = 200;

pub(in crate::cli) struct Concern {
    pub(in crate::cli) what: String,
    /// The command to go on with.
    pub(in crate::cli) next: String,
}

impl std::fmt::Display for Concern {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}: `{}`", self.what, self.next)
    }
}

pub(in crate::cli) fn of_interrupted(command: &String) -> Concern {
    Concern { what: format!("interrupted: {command}"), next: "interlock recover".into() }
}

pub(in crate::cli) fn in_checkout(repo: &RepoPaths) -> Result<Vec<Concern>> {
    let mut concerns = Vec::new();
    let mut note = |what: String, next: String| concerns.push(Concern { what, next });
    if !recover::abandoned(&repo.own).is_empty() {
        note("a change of files was interrupted".into(), "interlock recover".into());
    }
    if let Some(Unfinished { sequence, .. }) = Unfinished::at(repo)? {
        note(format!("unfinished {sequence}"), "git status".into());
    }
    for operation in standing_takings(repo, TAKINGS_LAST)? {
        let mut taken: BTreeMap<(How, Option<&str>), Vec<&[u8]>> = BTreeMap::new();
        for taking in operation.takings() {
            taken.entry((taking.how, taking.from.as_deref())).or_default().push(&taking.path);
        }
        let (id, who) = (operation.id, events::actor(operation.actor.as_deref()));
        for ((how, from), paths) in taken {
            let (from, paths) = (printable::text(from.unwrap_or(USER)), some_of(paths));
            if operation.kind == Kind::Land {
                let what = format!(
                    "a landing changed {paths}, which {from} has claimed, {}",
                    output::ago(id.time())
                );
                note(what, format!("interlock show {id}"));
                continue;
            }
            let verb = if how == How::Unsaved { "show" } else { "undo" };
            let what = format!(
                "{who} {} work of {from} in {paths}, {}",
                how.verb(),
                output::ago(id.time())
            );
            note(what, format!("interlock {verb} {id}"));
        }
    }
    for copy in kept::needing_attention(repo, NEWEST_CHANGES)? {
        let what =
            format!("a kept copy of {} has work that the file lacks", printable::path(&copy.path));
        note(what, format!("interlock show {}", copy.id));
    }
    Ok(concerns)
}

/// For one that has ended, and left work in its worktree.
pub(super) fn of_worker(worker: &Worker) -> Option<Concern> {
    let (id, name) = (&worker.id, printable::text(&worker.name));
    let (what, verb) = match (worker.landing, worker.state) {
        _ if worker.worktree.is_none() || !worker.state.is_final() => return None,
        (Some(LandingState::Landed | LandingState::Queued), _) | (None, WorkerState::External) => {
            return None;
        }
        (Some(landing), _) => (format!("did not land ({})", landing.code()), "worker show"),
        (None, WorkerState::Succeeded) => ("has succeeded, and not landed".into(), "land"),
        (None, state) => (format!("has ended as {state}"), "worker logs"),
    };
    Some(Concern { what: format!("worker {name} {what}"), next: format!("interlock {verb} {id}") })
}
