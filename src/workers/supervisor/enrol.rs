//! Makes a worker's record. Its name, its worktree's place, its key and its turn are all decided in
//! that one transaction.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use crate::git::{Head, RefName, Repository};
use crate::store::operation::Id;
use crate::store::records::millis;
use crate::sys::{life, lifeline};
use crate::workers::lifecycle::{Event, Life};
use crate::workers::queue::{self, Turn};
use crate::workers::record::{Holding, More, Notify, Record, Tree, as_path};
use crate::workers::registry::{BELL, FOLDER, LIFELINE, Role};
use crate::workers::settings::bounded;
use crate::workers::table::Table;
use crate::workers::{Registry, RunOptions, enclosing, external, survivors, worktree};
use crate::{Error, ErrorKind, Result, printable};

pub(super) enum Enrolled {
    New(Box<Seat>),
    /// The trigger has become part of this worker, which has not started yet.
    Joined(Box<Record>),
}

/// What makes this process a worker's supervisor. A disk may have no named pipes.
pub(super) struct Seat {
    pub(super) record: Record,
    /// The worker whose worktree it has resumed.
    pub(super) predecessor: Option<Record>,
    pub(super) bell: Option<File>,
    pub(super) lifeline: Option<File>,
    pub(super) _role: File,
}

pub(super) fn enrol(
    registry: &Registry,
    command: &[OsString],
    options: &RunOptions,
) -> Result<Enrolled> {
    let predecessor = options.resume.as_deref().map(|id| registry.find_holder(id)).transpose()?;
    let predecessor =
        predecessor.map(|record| require_resumable(registry, record, command)).transpose()?;
    predecessor.iter().try_for_each(|record| survivors::require_none(registry, record))?;
    let mut record = draft(registry, command, options, predecessor.as_ref())?;
    let id = record.id;
    // Frees the places and the names of the lost.
    registry.live()?;
    let role = registry.attend(id, Role::Supervisor)?;
    let folder = registry.repo.shared.create_folder(&format!("{FOLDER}/{id}"))?;
    let [lifeline, bell] =
        [LIFELINE, BELL].map(|name| lifeline::hold(&folder.join(name)).ok().map(|held| held.0));
    registry.milestone("worker-enrol")?;
    let joined = registry.write(|table| {
        let mut live = table.live()?;
        let mut same_key = live
            .iter()
            .filter(|other| other.coalesce.is_some() && other.coalesce == record.coalesce);
        if let (Some(_), Some(next)) = (same_key.next(), same_key.next_back())
            && registry.is_attended(next.id, Role::Supervisor)?
        {
            return Ok(Some(next.clone()));
        }
        match &predecessor {
            Some(predecessor) => take_over(registry, table, predecessor.id, id)?,
            None => make_unique(table, &mut record, options.name.is_some())?,
        }
        live.push(record.clone());
        if matches!(queue::turn(&live, live.len() - 1), Turn::Go) {
            record.hear(Event::Start, None);
        }
        table.put(&record).map(|()| None)
    });
    if !matches!(joined, Ok(None)) {
        let _ = fs::remove_dir_all(folder);
    }
    Ok(match joined? {
        Some(next) => Enrolled::Joined(next.into()),
        None => Enrolled::New(Seat { record, predecessor, bell, lifeline, _role: role }.into()),
    })
}

fn require_resumable(registry: &Registry, record: Record, command: &[OsString]) -> Result<Record> {
    let (why, hint) = match record.held() {
        Some(tree) if tree.folder().is_none() => {
            ("has no worktree", "Start from it with `interlock run --from BRANCH`.")
        }
        _ if command.is_empty() && (record.is_external() || record.more.is_hosted) => {
            ("has no command", "Name one after `--`.")
        }
        _ => return external::adopt(registry, record),
    };
    Err(Error::new(ErrorKind::Invalid, format!("{} {why}", record.shown()), hint))
}

fn draft(
    registry: &Registry,
    command: &[OsString],
    options: &RunOptions,
    predecessor: Option<&Record>,
) -> Result<Record> {
    let (id, settings) = (Id::new(), &registry.settings);
    let command = match predecessor {
        Some(predecessor) if command.is_empty() => predecessor.command.clone(),
        _ => command.iter().map(|word| word.as_bytes().to_vec()).collect(),
    };
    let name =
        options.name.clone().or_else(|| Some(predecessor?.name.clone())).unwrap_or_else(|| {
            let program = command.first().and_then(|program| as_path(program).file_name());
            format!(
                "{}-{}",
                slug(&program.unwrap_or_default().to_string_lossy()),
                &id.to_string()[12..]
            )
        });
    for (what, text) in [("name", Some(&name)), ("key", options.coalesce.as_ref())] {
        if text
            .is_some_and(|text| !(1..=200).contains(&text.len()) || text.contains(char::is_control))
        {
            let hint = "Use 1 to 200 bytes, without control characters.";
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("that {what} cannot be used"),
                hint,
            ));
        }
    }
    let tree = match predecessor {
        Some(predecessor) => Some(predecessor.require_tree("resume")?.clone()),
        None if options.in_place => None,
        None => Some(plan_tree(registry, id, &name, options.from.as_deref())?),
    };
    let target = tree.as_ref().and_then(|tree| tree.target.as_ref());
    let exists = |target: &RefName| registry.git()?.resolve(target).map(|tip| tip.is_some());
    if options.land && !target.map_or(Ok(false), exists)? {
        let hint = "Start it from a local branch, as with `--from main`, and not in place.";
        return Err(Error::new(
            ErrorKind::Invalid,
            "the worker would have no branch to land on",
            hint,
        ));
    }
    let parent =
        enclosing().map(|parent| registry.read(|table| table.get(parent))).transpose()?.flatten();
    let visibility = millis(settings.visibility()?);
    let notify = |command: &OsString| Notify {
        command: command.as_bytes().to_vec(),
        visibility,
        failure: None,
    };
    let supervisor = life::Life::of(std::process::id()).ok_or_else(|| {
        Error::io("examine", Path::new("this process"), std::io::ErrorKind::NotFound.into())
    })?;
    let source =
        predecessor.map_or(registry.repo.root(), |predecessor| as_path(&predecessor.source));
    Ok(Record {
        id,
        name,
        command,
        source: bytes(source),
        tree,
        ancestors: parent
            .map(|parent| [parent.ancestors, vec![parent.id]].concat())
            .unwrap_or_default(),
        coalesce: options.coalesce.clone(),
        cap: if options.host.is_some() { u32::MAX } else { settings.cap()? },
        grace: millis(options.grace.map_or_else(|| settings.grace(), |grace| Ok(bounded(grace)))?),
        notify: options.notify.as_ref().map(notify),
        lands: options.land,
        temp: bytes(&temp_root().join(survivors::temp_name(id))),
        supervisor,
        life: Life::NEW,
        started: None,
        ended: None,
        status: None,
        reason: None,
        landing: None,
        dismissed: false,
        has_files: true,
        more: More {
            is_foreign: predecessor.is_some_and(|predecessor| predecessor.more.is_foreign),
            is_warm: match predecessor {
                Some(predecessor) => predecessor.more.is_warm,
                None => !options.in_place && (options.warm || settings.is_warm()?),
            },
            is_hosted: options.host.is_some(),
            made: predecessor.and_then(|predecessor| predecessor.more.made.clone()),
            ..More::default()
        },
    })
}

fn bytes(path: &Path) -> Vec<u8> {
    path.as_os_str().as_bytes().to_vec()
}

/// Not inside the folder of an enclosing worker, which may end first.
fn temp_root() -> PathBuf {
    let mut root = std::path::absolute(std::env::temp_dir()).unwrap_or_else(|_| "/tmp".into());
    if enclosing().is_some_and(|parent| root.ends_with(survivors::temp_name(parent))) {
        root.pop();
    }
    root
}

/// Safe in a branch's name and a folder's.
fn slug(name: &str) -> String {
    let words =
        name.split(|character: char| !(character.is_ascii_alphanumeric() || character == '_'));
    let mut slug = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    slug.truncate(60);
    if slug.is_empty() { "worker".into() } else { slug }
}

fn plan_tree(registry: &Registry, id: Id, name: &str, from: Option<&OsStr>) -> Result<Tree> {
    let (home, git) = (worktree::home(registry)?, Repository::at(registry.repo.root())?);
    let revision = from.map_or(&b"HEAD"[..], OsStr::as_bytes);
    let commit = git.resolve([revision, b"^{commit}"].concat())?.ok_or_else(|| match from {
        Some(_) => {
            let message = format!("there is no commit `{}`", printable::text(revision));
            Error::new(ErrorKind::Invalid, message, "See `git branch --all`.")
        }
        None => Error::new(
            ErrorKind::Invalid,
            "there is no commit to start from",
            "Make one, or use `--in-place`.",
        ),
    })?;
    let current = Head::of(&registry.repo).branch().cloned();
    let start = if from.is_some() { git.full_name(revision)? } else { current.clone() };
    let branch = start.as_ref().and_then(|start| {
        if start.is_branch() { Some(start.clone()) } else { start.tracked_branch() }
    });
    let tree = Tree {
        path: bytes(&home.join(slug(name))),
        branch: RefName::branch(format!("interlock/{}", slug(name))),
        // A branch is read when the worker starts, which may be long after it has queued.
        from: start
            .filter(|_| branch.is_some())
            .map_or(commit.as_ref().to_vec(), |start| start.to_vec()),
        target: branch.or(current),
        holding: Holding::Held,
    };
    let is_taken =
        as_path(&tree.path).symlink_metadata().is_ok() || git.resolve(&tree.branch)?.is_some();
    Ok(if is_taken { with_suffix(tree, id) } else { tree })
}

fn with_suffix(tree: Tree, id: Id) -> Tree {
    let suffix = format!("-{id}").into_bytes();
    Tree {
        path: [tree.path, suffix.clone()].concat(),
        branch: RefName::branch([&tree.branch[..], &suffix].concat()),
        ..tree
    }
}

fn make_unique(table: &mut Table<'_, '_>, record: &mut Record, is_name_chosen: bool) -> Result<()> {
    let is_taken_by = |other: &Record| {
        (other.is_live() || other.held().is_some())
            && (other.coalesce.is_none() || other.coalesce != record.coalesce)
    };
    match table.named(&record.name)?.filter(is_taken_by) {
        Some(holder) if is_name_chosen => {
            let id = holder.id;
            let hint = format!(
                "Choose another, go on with `interlock run --resume {id}`, or land or remove that one."
            );
            return Err(Error::new(
                ErrorKind::InUse,
                format!("{} has that name", holder.shown()),
                hint,
            ));
        }
        Some(_) => record.name = format!("{}-{}", record.name, record.id),
        None => {}
    }
    if let Some(tree) = &record.tree
        && table.holder_of(&tree.path)?.is_some()
    {
        record.tree = Some(with_suffix(tree.clone(), record.id));
    }
    Ok(())
}

fn take_over(
    registry: &Registry,
    table: &mut Table<'_, '_>,
    predecessor: Id,
    heir: Id,
) -> Result<()> {
    let Some(mut record) = table.get(predecessor)? else { return Ok(()) };
    registry.require_unattended(&record, &[Role::Lander, Role::Remover])?;
    record.tree =
        Some(Tree { holding: Holding::PassedOn(heir), ..record.require_tree("resume")?.clone() });
    table.put(&record)
}
