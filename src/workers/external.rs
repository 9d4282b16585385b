//! Worktrees and branches that Interlock has not made, in the guise of workers that have ended.
//!
//! Git knows which exist, so they are read from Git each time. One gets a stored record only when it
//! is to be landed, resumed or removed, in a transaction that first looks for another's. So the same
//! roles exclude each other on it as on a worker. A branch without a worktree has its ref's name in the
//! place of a path.

use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::lifecycle::{Life, Phase, Post};
use super::record::{Holding, More, Record, Tree, now};
use super::{Registry, retention, worktree};
use crate::git::{Head, RefName, worktrees};
use crate::ownership::sweep::WORKERS_BRANCH;
use crate::repo::paths::RepoPaths;
use crate::store::operation::Id;
use crate::{Result, sys};

/// The branch of the main checkout, or a bare repository's default one.
pub(super) fn default_target(common_dir: &Path) -> Option<RefName> {
    Head::in_git_dir(common_dir).branch().cloned()
}

/// The worktrees, oldest first. A worktree that has the default target open is not among them.
pub(super) fn worktrees(registry: &Registry) -> Result<Vec<Record>> {
    let Some(common_dir) = &registry.repo.common_dir else { return Ok(Vec::new()) };
    let linked: Vec<_> =
        worktrees::linked(common_dir).filter(|one| !retention::is_old_check(&one.top)).collect();
    if linked.is_empty() {
        return Ok(Vec::new());
    }
    // A worker's record is there before its worktree.
    let (known, mut all) = (Known::read(registry)?, Vec::new());
    let own = || known.workers_trees();
    for linked in linked.iter().filter(|one| own().all(|tree| tree.path != bytes(&one.top))) {
        let Some(repo) = worktree::at(registry, &linked.top)? else { continue };
        let label = std::fs::read(repo.own.path().join(WORKERS_BRANCH)).unwrap_or_default();
        let branch = Head::of(&repo).moving_ref();
        if own().all(|tree| tree.path != bytes(repo.root()) && *tree.branch != label)
            && Some(&branch) != known.target.as_ref()
        {
            let born = worktrees::birth(&linked.git_dir);
            all.push(known.describe(bytes(repo.root()), branch, born));
        }
    }
    all.sort_by_key(|record| record.id);
    Ok(all)
}

/// The branches that no linked worktree has open and no worker holds. The default target is among
/// them, since it may land on another.
pub(super) fn branches(registry: &Registry) -> Result<Vec<Record>> {
    let Some(common_dir) = &registry.repo.common_dir else { return Ok(Vec::new()) };
    let (branches, known) = (registry.git()?.branches()?, Known::read(registry)?);
    let present = worktrees::linked(common_dir).filter(|linked| linked.top.exists());
    let open = present.map(|linked| Head::in_git_dir(&linked.git_dir).moving_ref());
    let taken: Vec<RefName> =
        open.chain(known.workers_trees().map(|tree| tree.branch.clone())).collect();
    let one = |(branch, seconds): (RefName, u64)| {
        let born = UNIX_EPOCH.checked_add(Duration::from_secs(seconds)).unwrap_or(UNIX_EPOCH);
        known.describe(&branch.clone(), branch, born)
    };
    Ok(branches.into_iter().filter(|(branch, _)| !taken.contains(branch)).map(one).collect())
}

/// What has this id, this branch or this name, or the worktree that this path is in. It may be a
/// worker's.
pub(super) fn find(registry: &Registry, text: &str) -> Result<Option<Record>> {
    let (id, branch) = (Id::parse(text), RefName::branch(text));
    let is_it = |record: &Record| {
        Some(record.id) == id || record.held().is_some_and(|tree| tree.branch == branch)
    };
    let mut all = registry.read(|table| table.listed(0))?;
    all.retain(|record| !record.is_external());
    all.extend(worktrees(registry)?);
    if !all.iter().any(is_it) {
        all.extend(branches(registry)?);
    }
    let folder = registry.here.join(text);
    let inside = RepoPaths::find(&folder).ok().filter(|_| folder.is_dir() && !text.is_empty());
    let is_around = |record: &Record| {
        record
            .held()
            .zip(inside.as_ref())
            .is_some_and(|(tree, repo)| tree.path == bytes(repo.root()))
    };
    let is_called_so = |record: &Record| {
        record
            .held()
            .and_then(Tree::folder)
            .is_some_and(|top| top.file_name().is_some_and(|name| name == text))
    };
    let is_path = text.contains('/')
        || text.starts_with('.')
        || registry.repo.root() != inside.as_ref().map_or(Path::new(""), RepoPaths::root);
    let found =
        all.iter().position(is_it).or_else(|| all.iter().position(is_around).filter(|_| is_path));
    // Codex gives each of its worktrees the project's name.
    let sole = || {
        let mut places = (0..all.len()).filter(|&place| is_called_so(&all[place]));
        places.next().filter(|_| places.next().is_none())
    };
    Ok(found.or_else(sole).map(|place| all.swap_remove(place)))
}

/// A stored one as it is now. One that Git no longer has is recorded as removed.
pub(super) fn refresh(registry: &Registry, record: Record) -> Result<Record> {
    let Some(tree) = record.held() else { return Ok(record) };
    let all = if tree.folder().is_some() { worktrees(registry) } else { branches(registry) }?;
    match all.into_iter().find(|one| one.id == record.id) {
        Some(fresh) => Ok(fresh),
        None => registry.update(record.id, |record| {
            record.tree.iter_mut().for_each(|tree| tree.holding = Holding::Removed);
            (record.dismissed, record.ended) = (true, Some(now()));
        }),
    }
}

/// Stores its record, unless it is a worker.
pub(super) fn adopt(registry: &Registry, record: Record) -> Result<Record> {
    let Some(tree) = record.held().filter(|_| record.is_external()) else { return Ok(record) };
    registry.write(|table| {
        let adopted = match table.holder_of(&tree.path)? {
            Some(stored) if !stored.is_external() => return Ok(stored),
            Some(stored) => {
                let landing = stored
                    .landing
                    .filter(|entry| entry.verdict.is_none() || stored.name == record.name);
                Record { name: record.name.clone(), tree: record.tree.clone(), landing, ..stored }
            }
            None if table.get(record.id)?.is_some() => Record { id: Id::new(), ..record.clone() },
            None => record.clone(),
        };
        table.put(&adopted).map(|()| adopted)
    })
}

/// What is the same for all of them.
struct Known {
    records: Vec<Record>,
    target: Option<RefName>,
    source: PathBuf,
}

impl Known {
    fn read(registry: &Registry) -> Result<Self> {
        let (records, common_dir) =
            (registry.read(|table| table.listed(0))?, registry.common_dir()?);
        Ok(Self {
            records,
            target: default_target(common_dir),
            source: worktrees::project_folder(common_dir),
        })
    }

    fn workers_trees(&self) -> impl Iterator<Item = &Tree> {
        self.records.iter().filter(|record| !record.is_external()).filter_map(Record::held)
    }

    fn describe(&self, path: &[u8], branch: RefName, born: SystemTime) -> Record {
        let name = match branch.is_branch() {
            true => branch.short(),
            false => path.rsplit(|&byte| byte == b'/').next().unwrap_or(path),
        };
        let (name, target) = (String::from_utf8_lossy(name).into_owned(), self.target.clone());
        let from = target.as_deref().unwrap_or(b"main-worktree/HEAD").to_vec();
        let tree = Tree { path: path.to_vec(), branch, from, target, holding: Holding::Held };
        let is_it = |record: &&Record| record.held().is_some_and(|tree| tree.path == path);
        if let Some(stored) = self.records.iter().find(is_it) {
            // A verdict on another branch says nothing of this one.
            let landing = stored
                .landing
                .clone()
                .filter(|entry| entry.verdict.is_none() || stored.name == name);
            return Record { name, tree: Some(tree), landing, ..stored.clone() };
        }
        Record::external(Id::derived(born, path), name, &self.source, tree)
    }
}

impl Record {
    /// One that has never run.
    pub(super) fn external(id: Id, name: String, source: &Path, tree: Tree) -> Self {
        Self {
            id,
            name,
            command: Vec::new(),
            source: bytes(source).to_vec(),
            tree: Some(tree),
            ancestors: Vec::new(),
            coalesce: None,
            cap: 0,
            grace: 0,
            notify: None,
            lands: false,
            temp: Vec::new(),
            supervisor: sys::life::Life::default(),
            life: Life { phase: Phase::Succeeded, attempt: 0, post: Post::Acknowledged },
            started: None,
            ended: Some(now()),
            status: None,
            reason: None,
            landing: None,
            dismissed: false,
            has_files: true,
            more: More { is_foreign: true, ..More::default() },
        }
    }
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}
