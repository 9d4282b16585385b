//! What files were at one moment, as far as that was recorded.
//!
//! Operations and checkpoints each saw a file at one time. What happened between two of them is not
//! known, since a person's editor tells nobody. So the answer is, in this order:
//!
//! | The file | Is taken to have been |
//! |---|---|
//! | Has not been touched since | As it is now |
//! | Was seen at that moment, or alike before and after it | That version, exactly |
//! | Was seen at any other time | The version that was seen nearest to the moment |
//! | Was never seen, or Git has replaced the nearest version in between | As in the commit that was checked out |

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::checkpoint::{CheckpointRecord, Extent};
use crate::git::{Conversions, Depth, ObjectId, RepoPath, Repository, is_within};
use crate::ownership::versions::Versions;
use crate::repo::entry::Entry;
use crate::repo::paths::RepoPaths;
use crate::repo::version::{REGULAR, SYMLINK, Version, is_alike};
use crate::store::log::{Log, Moment, Query};
use crate::store::operation::{Id, Kind, Mark};
use crate::{Result, sys};

/// How many checkpoints on each side of the moment are looked at.
const MOST_CHECKPOINTS: usize = 16;
/// How far the clock for files' times may lag.
const CLOCK_TICK: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub(super) enum Content {
    Absent,
    /// With the operation or checkpoint that has the copy.
    Saved(Id, Version),
    /// As Git would check it out.
    Committed(Entry),
}

/// A file as it was seen at one moment.
#[derive(Clone)]
pub(super) struct Sighting {
    pub(super) moment: Moment,
    pub(super) content: Content,
}

pub(super) enum Source {
    /// The version is known to be that of the moment.
    Exact(Moment),
    /// `other` is the nearest on the other side of the moment, which differs.
    Nearest { seen: Moment, other: Option<Moment> },
    /// What was uncommitted then is not known.
    Commit(ObjectId),
}

pub(super) struct Past {
    /// The files that may have been different.
    pub(super) files: BTreeMap<RepoPath, (Content, Source)>,
    /// Those that have changed since, and of which no version is known.
    pub(super) unknown: Vec<RepoPath>,
}

/// The last sighting of each file before the moment, or the first after it.
type Side = BTreeMap<RepoPath, Sighting>;

/// `only` are files and folders.
pub(super) fn at(repo: &RepoPaths, moment: Moment, only: &[Vec<u8>]) -> Result<Past> {
    let [mut earlier, mut later] = in_log(repo, moment, only)?;
    let mut paths: BTreeSet<RepoPath> = earlier.keys().chain(later.keys()).cloned().collect();
    let mut commits = repo.git_dir.as_ref().map(|_| Commits::new(repo)).transpose()?;
    let checkpoints = nearby_checkpoints(repo, moment);
    if let Some(commits) = &commits {
        let listed = checkpoints.iter().flatten().flat_map(|record| &record.files);
        let listed = listed.map(|(path, _)| RepoPath::recorded(path));
        // Its own checkpoint knows HEAD better than the reflog, which has only seconds.
        let head = match checkpoints.iter().flatten().find(|record| record.id == moment.id()) {
            Some(record) => record.head.clone(),
            None => commits.head_at(second_of(moment))?,
        };
        let others = commits.changed_since(head, only)?.into_iter().chain(listed);
        paths.extend(others.filter(|path| only.iter().any(|only| is_within(path, only))));
    }
    let mut past = Past { files: BTreeMap::new(), unknown: Vec::new() };
    for named in only.iter().map(|path| RepoPath::recorded(path)) {
        match repo.file(&named).symlink_metadata() {
            _ if paths.iter().any(|path| is_within(path, &named)) => {}
            Ok(found) if found.is_dir() => {}
            Ok(_) => drop(paths.insert(named)),
            Err(_) => past.unknown.push(named),
        }
    }
    let then = since_1970(moment.id().time());
    paths.retain(|path| {
        let is_same = || !later.contains_key(path) && is_untouched(&repo.file(path), then);
        !is_same() && !is_nested(repo, path)
    });

    if let Some(commits) = &mut commits {
        commits.paths = paths.iter().cloned().collect();
        for (side, records) in [&mut earlier, &mut later].into_iter().zip(&checkpoints) {
            add_checkpoints(side, records, moment, commits)?;
        }
    }
    for path in paths {
        let mut found = choose(moment, [earlier.remove(&path), later.remove(&path)]);
        if let Some(commits) = &mut commits {
            found = commits.correct(&path, moment, found)?;
        }
        match found {
            // It was there then, whatever was seen earlier or later.
            Some((Content::Absent, Source::Nearest { .. } | Source::Commit(_)))
                if was_there(&repo.file(&path), then) =>
            {
                past.unknown.push(path);
            }
            Some(found) => drop(past.files.insert(path, found)),
            None => past.unknown.push(path),
        }
    }
    Ok(past)
}

/// Whether a path leads into a submodule or another checkout.
fn is_nested(repo: &RepoPaths, path: &[u8]) -> bool {
    let ends = memchr::memchr_iter(b'/', path).chain([path.len()]);
    ends.map(|end| repo.file(&path[..end]))
        .any(|top| !top.is_symlink() && top.join(".git").exists())
}

/// The kernel sets a file's change time, and nothing can put it back.
fn is_untouched(file: &Path, since: Duration) -> bool {
    file.symlink_metadata().is_ok_and(|found| {
        // It comes from a coarse clock, and some disks keep only every second second.
        let time = sys::host::change_time(&found);
        let slack = if time % 1_000_000_000 == 0 { Duration::from_secs(2) } else { CLOCK_TICK };
        time < since.saturating_sub(slack).as_nanos() as i128
    })
}

fn was_there(file: &Path, then: Duration) -> bool {
    let born = file.symlink_metadata().and_then(|found| found.created());
    born.is_ok_and(|born| since_1970(born) + CLOCK_TICK < then)
}

fn in_log(repo: &RepoPaths, moment: Moment, only: &[Vec<u8>]) -> Result<[Side; 2]> {
    let (log, worktree) = (Log::open(&repo.shared)?, repo.worktree());
    let all = Query { paths: only.to_vec(), ..Query::default() };
    let [mut earlier, mut later] = [Side::new(), Side::new()];
    let sighting = |moment: Moment, version: Option<Version>| Sighting {
        moment,
        content: version.map_or(Content::Absent, |version| Content::Saved(moment.id(), version)),
    };
    for operation in log.newest_first(&Query { since: Some(moment), ..all.clone() })? {
        let operation = operation?;
        let changes = operation.changes.iter().filter(|change| all.wants_path(&change.path));
        for change in changes.filter(|_| operation.worktree == worktree) {
            // What a rollback found was only there while the refused command ran.
            let seen = match operation.kind {
                Kind::Rollback => sighting(Moment::After(operation.id), change.after),
                _ => sighting(Moment::Before(operation.id), change.before),
            };
            later.insert(RepoPath::recorded(&change.path), seen);
        }
    }
    // Whatever came before was done in another worktree of this name.
    let mut first = None;
    if !worktree.is_empty() {
        let is_start = |one: &crate::store::operation::Operation| {
            one.worktree == worktree && one.marks.contains(&Mark::NewWorktree)
        };
        first = log.newest_first(&Query::default())?.flatten().find(is_start).map(|one| one.id);
    }
    let query = Query { since: first.map(Moment::After), until: Some(moment), ..all.clone() };
    for operation in log.newest_first(&query)? {
        let operation = operation?;
        let changes = operation.changes.iter().filter(|change| all.wants_path(&change.path));
        for change in changes.filter(|_| operation.worktree == worktree) {
            let seen = || sighting(Moment::After(operation.id), change.after);
            earlier.entry(RepoPath::recorded(&change.path)).or_insert_with(seen);
        }
    }
    Ok([earlier, later])
}

/// Those before the moment and those after it, each nearest first.
fn nearby_checkpoints(repo: &RepoPaths, moment: Moment) -> [Vec<CheckpointRecord>; 2] {
    let (mut later, earlier): (Vec<Id>, Vec<Id>) =
        CheckpointRecord::ids(repo).into_iter().partition(|&id| moment.precedes(id));
    later.reverse();
    [earlier, later].map(|ids| {
        let records =
            ids.iter().filter_map(|id| CheckpointRecord::load(repo, &id.to_string()).ok());
        records.filter(|record| record.worktree == repo.worktree()).take(MOST_CHECKPOINTS).collect()
    })
}

/// Puts into `side` what these checkpoints saw, where that is nearer to the moment.
fn add_checkpoints(
    side: &mut Side,
    records: &[CheckpointRecord],
    moment: Moment,
    commits: &mut Commits<'_>,
) -> Result<()> {
    let paths = commits.paths.clone();
    let ignored =
        if records.is_empty() { Default::default() } else { commits.git.ignored_among(&paths)? };
    for path in paths {
        let known = side.get(&path).map(|seen| distance(seen.moment, moment));
        let is_nearer = |record: &&CheckpointRecord| {
            record.id == moment.id()
                || known.is_none_or(|known| distance(Moment::After(record.id), moment) < known)
        };
        for record in records.iter().take_while(is_nearer) {
            let is_skipped = record.skipped.iter().any(|skipped| is_within(&path, skipped));
            let content = match record.version(&path) {
                Some(Some(version)) => Content::Saved(record.id, version),
                Some(None) => Content::Absent,
                None if record.extent == Extent::Nothing || is_skipped => continue,
                None => match commits.file(record.head.as_ref(), &path)? {
                    Some(file) => Content::Committed(file),
                    None if record.extent < Extent::Everything || ignored.contains(&path) => {
                        continue;
                    }
                    None => Content::Absent,
                },
            };
            let seen = if record.id == moment.id() { moment } else { Moment::After(record.id) };
            side.insert(path, Sighting { moment: seen, content });
            break;
        }
    }
    Ok(())
}

fn choose(moment: Moment, mut sides: [Option<Sighting>; 2]) -> Option<(Content, Source)> {
    let rank = |seen: &Sighting| (seen.moment != moment, distance(seen.moment, moment));
    sides.sort_by_key(|side| (side.is_none(), side.as_ref().map(rank)));
    let [nearest, other] = sides;
    let Sighting { moment: seen, content } = nearest?;
    let agrees = |other: &Sighting| is_alike(other.content.version(), content.version());
    let source = match seen == moment || other.as_ref().is_some_and(agrees) {
        true => Source::Exact(seen),
        false => Source::Nearest { seen, other: other.map(|other| other.moment) },
    };
    Some((content, source))
}

pub(super) fn distance(one: Moment, other: Moment) -> Duration {
    since_1970(one.id().time()).abs_diff(since_1970(other.id().time()))
}

fn second_of(moment: Moment) -> u64 {
    since_1970(moment.id().time()).as_secs()
}

fn since_1970(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

impl Content {
    pub(super) fn version(&self) -> Option<Version> {
        use crate::repo::entry::Kind::{File, Symlink};
        match self {
            Self::Absent => None,
            Self::Saved(_, version) => Some(*version),
            Self::Committed(Entry { kind: Symlink, bytes }) => Some(Version::of(SYMLINK, bytes)),
            Self::Committed(Entry { kind: File { executable }, bytes }) => {
                Some(Version::of(REGULAR | if *executable { 0o755 } else { 0o644 }, bytes))
            }
        }
    }
}

/// What Git had checked out, and when.
struct Commits<'a> {
    repo: &'a RepoPaths,
    git: Repository,
    /// HEAD's reflog, newest first.
    moves: Vec<(u64, ObjectId)>,
    /// The only files that are asked about.
    paths: Vec<RepoPath>,
    trees: HashMap<ObjectId, HashMap<RepoPath, Entry>>,
    /// The answers for times that the reflog does not reach back to.
    by_date: std::cell::RefCell<HashMap<u64, Option<ObjectId>>>,
}

impl<'a> Commits<'a> {
    fn new(repo: &'a RepoPaths) -> Result<Self> {
        let git = Repository::at(repo.root())?;
        let (moves, (paths, trees, by_date)) = (git.moves_of_head()?, Default::default());
        Ok(Self { repo, git, moves, paths, trees, by_date })
    }

    /// At the end of this second, since Git records no finer times.
    fn head_at(&self, seconds: u64) -> Result<Option<ObjectId>> {
        if let Some((_, commit)) = self.moves.iter().find(|(time, _)| *time <= seconds) {
            return Ok(Some(commit.clone()));
        }
        let mut by_date = self.by_date.borrow_mut();
        let known = by_date.get(&seconds).cloned();
        let commit = known.map_or_else(|| self.git.last_commit_by(seconds), Ok)?;
        Ok(by_date.entry(seconds).or_insert(commit).clone())
    }

    /// The files that are uncommitted now, or that an earlier HEAD had otherwise.
    fn changed_since(&self, then: Option<ObjectId>, only: &[Vec<u8>]) -> Result<Vec<RepoPath>> {
        let pathspec = |path: &Vec<u8>| [b":(literal)./", &path[..]].concat();
        let pathspecs: Vec<Vec<u8>> = only.iter().map(pathspec).collect();
        let status = self.git.status_of_files(Depth::Untracked, &pathspecs)?;
        let mut paths: Vec<RepoPath> = status.files.into_iter().map(|file| file.path).collect();
        if let Some((then, now)) = then.zip(status.head) {
            paths
                .extend(self.git.changes(Some(&then), &now)?.into_iter().map(|change| change.path));
        }
        Ok(paths)
    }

    fn file(&mut self, commit: Option<&ObjectId>, path: &RepoPath) -> Result<Option<Entry>> {
        let Some(commit) = commit else { return Ok(None) };
        if !self.trees.contains_key(commit) {
            let paths: Vec<&[u8]> = self.paths.iter().map(|path| &path[..]).collect();
            let entries = self.git.entries_of(commit.as_str(), &paths)?;
            let (blobs, mut conversions) =
                (self.git.blobs(entries.values())?, Conversions::at(self.repo)?);
            let mut tree = HashMap::new();
            for (path, entry) in &entries {
                let file = blobs.file(Some(entry)).map(|file| conversions.for_disk(path, file));
                tree.extend(file.transpose()?.map(|file| (path.clone(), file)));
            }
            self.trees.insert(commit.clone(), tree);
        }
        Ok(self.trees[commit].get(path).cloned())
    }

    /// Git's changes of files that have nothing uncommitted are in no operation.
    fn correct(
        &mut self,
        path: &RepoPath,
        moment: Moment,
        found: Option<(Content, Source)>,
    ) -> Result<Option<(Content, Source)>> {
        if matches!(found, Some((_, Source::Exact(_)))) {
            return Ok(found);
        }
        let Some(head) = self.head_at(second_of(moment))? else { return Ok(found) };
        let committed = self.file(Some(&head), path)?;
        let is_replaced = match &found {
            Some((content, Source::Nearest { seen, .. })) => {
                // HEAD may have moved later within the second of an earlier sighting.
                let second =
                    second_of(*seen).saturating_sub(u64::from(!moment.precedes(seen.id())));
                self.file(self.head_at(second)?.as_ref(), path)? != committed
                    && self.has(path, content)?
            }
            // A file that Git did not have then may have been untracked.
            _ => committed.is_some(),
        };
        let content = committed.map_or(Content::Absent, Content::Committed);
        Ok(if is_replaced { Some((content, Source::Commit(head))) } else { found })
    }

    /// Whether this version is one that was committed or staged at some time.
    fn has(&self, path: &RepoPath, content: &Content) -> Result<bool> {
        let Content::Saved(id, version) = content else { return Ok(true) };
        let file = Versions::new(self.repo).read(*id, path, version);
        file.map_or(Ok(false), |file| self.git.has_blob_for(path, &file.bytes))
    }
}
