//! Makes files what they were at a [past](super::past) moment, as one journaled change. The index,
//! HEAD and all other files stay as they are.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::SystemTime;

use super::past::{self, Content, Past, Source};
use super::way_back::{Preview, check_owners, tell_changed};
use crate::apply::journal::{Draft, Permissions};
use crate::apply::merge::{Merged, merge_lines};
use crate::apply::{Filled, transact};
use crate::barrier::Request;
use crate::git::{Depth, RepoPath, Repository, Status, StatusEntry};
use crate::ownership::authorship::{Owner, Purpose};
use crate::ownership::ledger::{Ledger, Side};
use crate::ownership::versions::Versions;
use crate::repo::duration;
use crate::repo::paths::RepoPaths;
use crate::repo::version::is_alike;
use crate::store::log::Moment;
use crate::store::operation::{Kind, Mark, Operation};
use crate::{ApplyOptions, Error, ErrorKind, FileChange, RestoreOptions, Result, printable};

/// How many files get a line that says how near their version is.
const MOST_LINES: usize = 8;

/// What a restore of files did, or would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Restored {
    /// The restore's own id, for an undo. `None` for a dry run, and if no file had to change.
    pub id: Option<String>,
    /// The files that changed.
    pub files: Vec<FileChange>,
    /// Where the version of each of those comes from.
    pub versions: Vec<PastVersion>,
    /// For a dry run, the change as a diff, in the files' own bytes.
    pub diff: Vec<u8>,
}

/// How near to the moment the version of one file is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PastVersion {
    /// Relative to the checkout's top.
    pub path: PathBuf,
    /// Whether the file was seen so at that moment, or both before and after it.
    pub exact: bool,
    /// When the file was seen so. `None` for the version of a commit.
    pub time: Option<SystemTime>,
    /// The id of the operation, checkpoint or commit that has it.
    pub source: String,
}

/// `request` is for an edit.
pub(crate) fn run(request: &Request, moment: Moment, options: &RestoreOptions) -> Result<Restored> {
    let repo = RepoPaths::find(&request.path)?;
    let (caller, only) = (&request.caller, request.files_below_top(&repo, &options.paths)?);
    let past = past::at(&repo, moment, &only)?;
    require_known(&repo, &past, &only)?;
    let (label, mut preview) = (format!("restore --at {}", moment_text(moment)), None);
    let fill = |draft: &mut Draft<'_>| {
        let mut versions = Versions::new(&repo);
        for (path, (content, _)) in &past.files {
            match content {
                _ if is_alike(draft.version(path)?, content.version()) => {}
                Content::Absent => draft.remove(path)?,
                Content::Committed(file) => draft.put_entry(path, file, None)?,
                Content::Saved(id, old) => {
                    let bytes = versions.open(*id, path, old)?;
                    draft.put(path, bytes, old.size, Permissions::Exactly(old.mode))?;
                }
            }
        }
        if options.dry_run || draft.changed_paths().next().is_none() {
            return draft.preview(&mut preview);
        }
        let mut marks = vec![Mark::Revives];
        if caller.actor.is_some() && repo.git_dir.is_some() {
            let git = Repository::at(repo.root())?;
            let status = losing_others_changes(draft, &git)?;
            let hint = "Revert only your own changes with `interlock undo --since WHEN`.";
            marks.extend(check_owners(draft, &git, &status, &only, hint)?);
        }
        Ok(Filled::Commit(Operation {
            marks,
            ..Operation::new(Kind::Restore, &label, &repo, caller)
        }))
    };
    let paths = past.files.keys().map(|path| path.to_vec()).collect();
    let receipt =
        transact(request, &repo, paths, &ApplyOptions::new(), || blake3::hash(&[]), fill)?;

    let id = preview.is_none().then(|| receipt.id.clone());
    let files = preview.as_ref().map_or(&receipt.files, |preview| &preview.files).clone();
    let sources = files.iter().filter_map(|file| {
        past.files
            .get_key_value(file.path.as_os_str().as_encoded_bytes())
            .map(|one| (one.0, &one.1.1))
    });
    let sources: Vec<(&RepoPath, &Source)> = sources.collect();
    tell_nearness(request, &repo, moment, &sources);
    if !past.unknown.is_empty() {
        let files = printable::some_of(&past.unknown);
        caller.tell(&format!("left alone, since no version of then is known: {files}"));
    }
    match &id {
        Some(_) => tell_changed(caller, "restored", &receipt),
        None if files.is_empty() => caller.tell("nothing differs from what was recorded then"),
        None => {}
    }
    let versions = sources.into_iter().map(PastVersion::of).collect();
    Ok(Restored {
        id,
        files,
        versions,
        diff: preview.map(|Preview { diff, .. }| diff).unwrap_or_default(),
    })
}

/// The uncommitted files in which the draft lacks a change that is not its actor's.
fn losing_others_changes(draft: &mut Draft<'_>, git: &Repository) -> Result<Status> {
    let (repo, section) = (draft.repo(), draft.section());
    let (mut status, changing) = (git.status(Depth::Untracked)?, draft.changes());
    let files: Vec<&StatusEntry> =
        changing.iter().filter_map(|one| status.file(&one.path)).collect();
    let (ledger, mut whole) = (Ledger::read(repo, section.wait())?, HashSet::new());
    for (file, authorship) in ledger.attribute(git, &files, Side::Disk)? {
        let is_others = |owner: Owner<'_>| {
            matches!(owner, Owner::Likely(_)) || !owner.is_of(section.caller().actor.as_deref())
        };
        let (others, new) =
            (authorship.split(Purpose::Copy, is_others), draft.current(&file.path)?);
        let merged = merge_lines([authorship.head(), new.as_ref(), others.chosen.as_ref()]);
        if others.blocked.is_empty() && matches!(merged, Merged::Clean(merged) if merged == new) {
            whole.insert(file.path.clone());
        }
    }
    status.files.retain(|file| !whole.contains(&file.path));
    Ok(status)
}

/// A file that was named must have a version, or else still be as it was.
fn require_known(repo: &RepoPaths, past: &Past, only: &[Vec<u8>]) -> Result<()> {
    let named = past.unknown.iter().find(|path| only.iter().any(|only| only[..] == path[..]));
    let Some(path) = named else { return Ok(()) };
    let why = match repo.file(path).symlink_metadata() {
        Ok(_) => "has no recorded version from around that moment",
        Err(_) => "is neither on disk nor in the history",
    };
    Err(Error::new(
        ErrorKind::Invalid,
        format!("{} {why}; nothing was restored", printable::text(path)),
        format!("See `interlock history -- {}`.", printable::pasteable_bytes(path)),
    ))
}

fn tell_nearness(
    request: &Request,
    repo: &RepoPaths,
    moment: Moment,
    files: &[(&RepoPath, &Source)],
) {
    let (exact, others): (Vec<_>, Vec<_>) =
        files.iter().partition(|(_, source)| matches!(source, Source::Exact(_)));
    let names = |files: &[&(&RepoPath, &Source)]| printable::some_of(files.iter().map(|one| one.0));
    if !exact.is_empty() {
        request.caller.tell(&format!("{}: exactly as at that moment", names(&exact)));
    }
    let offset = |seen: Moment| {
        let side = if moment.precedes(seen.id()) { "after" } else { "before" };
        format!("{} {side}", duration::show(past::distance(seen, moment)))
    };
    let (listed, rest) = others.split_at(others.len().min(MOST_LINES));
    for (path, source) in listed {
        let how = match source {
            Source::Commit(commit) => {
                format!("as in commit {commit:.12}, which was checked out then")
            }
            Source::Exact(seen) | Source::Nearest { seen, other: None } => {
                format!("as recorded {} that moment", offset(*seen))
            }
            Source::Nearest { seen, other: Some(other) } => format!(
                "as recorded {} that moment; `interlock restore --at {} -- {}` gives it as {}",
                offset(*seen),
                moment_text(*other),
                printable::pasteable(request.spelling_of(repo, path)),
                offset(*other)
            ),
        };
        request.caller.tell(&format!("{}: {how}", printable::text(path)));
    }
    if !rest.is_empty() {
        request.caller.tell(&format!("{}: as recorded nearest to that moment", names(rest)));
    }
}

/// As a user would give it.
fn moment_text(moment: Moment) -> String {
    match moment {
        Moment::Before(id) if id.is_only_a_time() => {
            printable::pasteable(super::when::show(id.time()))
        }
        Moment::Before(id) => format!("{id}~"),
        Moment::After(id) => id.to_string(),
    }
}

impl PastVersion {
    fn of((path, source): (&RepoPath, &Source)) -> Self {
        let exact = matches!(source, Source::Exact(_));
        let (time, source) = match source {
            Source::Exact(seen) | Source::Nearest { seen, .. } => {
                (Some(seen.id().time()), seen.id().to_string())
            }
            Source::Commit(commit) => (None, commit.to_string()),
        };
        Self { path: path.as_path().to_owned(), exact, time, source }
    }
}
