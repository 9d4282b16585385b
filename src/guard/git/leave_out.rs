//! Keeps other active actors' changes out of a named actor's `add`, `commit` and `stash`, and out
//! of harm's way when it gives up a merge or rebase.
//!
//! Their files on disk are never moved aside. `add` runs as typed and their entries are then put
//! back; `commit` and `stash` get a private index without their changes. So whenever the command
//! dies, the worst that remains is staging, which the next commit filters again.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt as _;

use tempfile::{TempDir, TempPath};

use super::arguments::Arguments;
use super::need::Invocation;
use super::risk::{Role, STASH_VALUES};
use super::scene::Scene;
use super::subcommands::COMMIT_VALUES;
use crate::apply::content::Entry;
use crate::apply::patching::with_conversions;
use crate::apply::{Filled, transact};
use crate::barrier::Level;
use crate::commit::landing::{Following, others_staging};
use crate::git::command::Launcher;
use crate::git::index::{self, Index};
use crate::git::objects::{self, Forms};
use crate::git::status::{Depth, Dirty, Survey};
use crate::history::merge;
use crate::ownership::authorship::Owner;
use crate::ownership::ledger::{self, Holdings, Ledger, Side};
use crate::printable::{self, some_of};
use crate::store::operation::{Kind, Mark, Operation, Restaging};
use crate::{ApplyOptions, Error, ErrorKind, Options, Result};

/// How the command differs from what was typed, and what has to follow it.
#[derive(Default)]
pub(super) struct Detour {
    /// The whole command line, in place of the user's.
    pub(super) words: Option<Vec<OsString>>,
    pub(super) index: Option<TempPath>,
    /// Empty folders that keep their parents from being removed while the command runs.
    _props: Vec<TempDir>,
    sequel: Sequel,
}

#[derive(Default)]
enum Sequel {
    #[default]
    Nothing,
    /// With the index as it was.
    Unstage(Index),
    FollowCommit(Following),
    /// With the paths that were left out.
    FollowStash(BTreeSet<Vec<u8>>),
    CarryOver(Vec<Carried>),
}

/// A file on disk without and with the rivals' changes.
struct Carried {
    path: Vec<u8>,
    actor: String,
    without: Option<Entry>,
    with: Option<Entry>,
}

pub(super) fn plan(
    scene: &Scene<'_>,
    ledger: &Ledger<'_>,
    role: &Role,
    invocation: &Invocation,
) -> Result<Detour> {
    match role {
        // These two suspend no edit, so a rival may yet appear.
        Role::Add => {
            Ok(Detour { sequel: Sequel::Unstage(Index::read(&scene.git)?), ..Detour::default() })
        }
        Role::Commit => {
            require_same_branch(scene, ledger).and_then(|()| commit(scene, ledger, invocation))
        }
        _ if !ledger.has_rivals(scene.actor()) => Ok(Detour::default()),
        Role::Stash => stash(scene, ledger, invocation),
        Role::Abandon => {
            Ok(Detour { sequel: Sequel::CarryOver(carried(scene, ledger)?), ..Detour::default() })
        }
        _ => Ok(Detour::default()),
    }
}

impl Detour {
    pub(super) fn finish(self, scene: &Scene<'_>) -> Result<()> {
        match self.sequel {
            Sequel::Nothing => Ok(()),
            Sequel::Unstage(before) => unstage(scene, &before),
            Sequel::FollowCommit(following) => following.finish(&scene.site, &scene.git),
            Sequel::FollowStash(left_out) => {
                let (real, private) = (
                    Index::read(&scene.git)?,
                    Index::read(&with_index(&scene.git, self.index.as_ref()))?,
                );
                let paths: BTreeSet<&Vec<u8>> = real
                    .0
                    .keys()
                    .chain(private.0.keys())
                    .filter(|path| !left_out.contains(*path))
                    .collect();
                index::update(
                    &scene.git,
                    &paths
                        .into_iter()
                        .filter_map(|path| real.restaging(path, private.at(path)))
                        .collect::<Vec<_>>(),
                )
            }
            Sequel::CarryOver(carried) => carry_over(scene, &carried),
        }
    }
}

fn require_same_branch(scene: &Scene<'_>, ledger: &Ledger<'_>) -> Result<()> {
    let me = Owner::of(scene.actor());
    let mut elsewhere = ledger.paths_of(me);
    elsewhere.retain(|&path| ledger.require_same_branch(scene.actor(), [path]).is_err());
    if elsewhere.is_empty() {
        return Ok(());
    }
    let survey = Survey::take(&scene.git, Depth::Untracked)?;
    let dirty: Vec<&Dirty> = elsewhere.into_iter().filter_map(|path| survey.file(path)).collect();
    let attributed = ledger.attribute(&scene.git, &dirty, Side::Disk)?;
    let still_mine = attributed.iter().filter(|(_, authorship)| authorship.owners().contains(&me));
    ledger.require_same_branch(scene.actor(), still_mine.map(|(file, _)| &file.path[..]))
}

/// The entries that take the rivals' changes out of `git`'s index, and whose they were.
fn without_rivals<'l>(
    scene: &Scene<'_>,
    ledger: &'l Ledger<'_>,
    git: &Launcher,
    files: &[&Dirty],
) -> Result<(Vec<Restaging>, Holdings<'l>)> {
    let (mut holdings, mut views, mut changed) = (Holdings::new(), Vec::new(), Vec::new());
    let is_rival = |owner: Owner<'_>| ledger.is_rival(owner, scene.actor());
    let suspect: Vec<&Dirty> = files
        .iter()
        .copied()
        .filter(|file| file.is_staged() && file.index.len() < 2 && ledger.has_seen(&file.path))
        .collect();
    for (file, authorship) in ledger.attribute(git, &suspect, Side::Index)? {
        let rivals: Vec<&str> = authorship
            .owners()
            .into_iter()
            .filter(|&owner| is_rival(owner))
            .filter_map(Owner::name)
            .collect();
        if !rivals.is_empty() {
            for rival in rivals {
                holdings.entry(rival).or_default().insert(file.path.clone());
            }
            // A change that builds on theirs has to wait for theirs.
            views.push(
                authorship
                    .with_only(|owner| !is_rival(owner))
                    .unwrap_or_else(|_| authorship.head.clone()),
            );
            changed.push(file);
        }
    }
    let entries = objects::store(git, &views.iter().map(Option::as_ref).collect::<Vec<_>>())?;
    let restage = |(file, entry): (&Dirty, _)| Restaging {
        path: file.path.clone(),
        before: file.index.clone(),
        after: Vec::from_iter(entry),
    };
    Ok((changed.into_iter().zip(entries).map(restage).collect(), holdings))
}

fn tell(scene: &Scene<'_>, holdings: &Holdings<'_>) {
    if !holdings.is_empty() {
        scene
            .section
            .caller()
            .tell(&format!("left out the changes of {}", ledger::describe(holdings)));
    }
}

fn unstage(scene: &Scene<'_>, before: &Index) -> Result<()> {
    let ledger = Ledger::read(&scene.site)?;
    if !ledger.has_rivals(scene.actor()) {
        return Ok(());
    }
    let survey = Survey::take(&scene.git, Depth::Tracked)?;
    // Adding a file in conflict says that it is resolved, as a whole.
    let added: Vec<&Dirty> = survey
        .files
        .iter()
        .filter(|file| file.index != before.at(&file.path) && before.at(&file.path).len() < 2)
        .collect();
    let (mut changes, holdings) = without_rivals(scene, &ledger, &scene.git, &added)?;
    // What they had staged themselves stays staged.
    let earlier = |change: &Restaging| {
        Some(Dirty {
            index: before.at(&change.path).to_vec(),
            ..survey.file(&change.path)?.clone()
        })
    };
    let earlier: Vec<Dirty> = changes.iter().filter_map(earlier).collect();
    let theirs =
        others_staging(&ledger, &scene.git, &earlier.iter().collect::<Vec<_>>(), |_, owner| {
            !ledger.is_rival(owner, scene.actor())
        })?;
    let wanted = changes
        .iter()
        .zip(&earlier)
        .map(|(change, file)| {
            (change.path.clone(), file.head.clone(), change.after.first().cloned())
        })
        .collect();
    for (change, entries) in changes.iter_mut().zip(theirs.on_top_of(&scene.git, wanted)?) {
        change.after = entries;
    }
    index::update(&scene.git, &changes)?;
    tell(scene, &holdings);
    Ok(())
}

fn commit(scene: &Scene<'_>, ledger: &Ledger<'_>, invocation: &Invocation) -> Result<Detour> {
    let arguments = Arguments::scan(&invocation.arguments, COMMIT_VALUES);
    let all = arguments.has("-a --all") && arguments.operands.is_empty();
    if !all && !ledger.has_rivals(scene.actor()) {
        return Ok(Detour::default());
    }
    let real = Survey::take(&scene.git, Depth::Tracked)?;
    if !arguments.operands.is_empty() {
        let specs: Vec<Vec<u8>> = arguments.operands.iter().map(|spec| spec.to_vec()).collect();
        let named = Survey::matching(&scene.users_git, Depth::Tracked, &specs).unwrap_or_default();
        let is_taken = |file: &&Dirty| {
            named.file(&file.path).is_some() || (arguments.has("-i --include") && file.is_staged())
        };
        let holdings = ledger.holdings(
            &scene.git,
            &real.files.iter().filter(is_taken).collect::<Vec<_>>(),
            scene.actor(),
        )?;
        if holdings.is_empty() {
            return Ok(Detour::default());
        }
        let message = format!(
            "`{}` would commit uncommitted changes of {}",
            scene.label,
            ledger::describe(&holdings)
        );
        return Err(Error::new(
            ErrorKind::Owned,
            message,
            "`interlock commit -m MESSAGE` takes only your own lines of those files.",
        ));
    }
    let index = private_index(scene)?;
    let git = with_index(&scene.git, Some(&index));
    let staged = all
        .then(|| {
            git.feed(["add", "--update"], &[]).and_then(|_| Survey::take(&git, Depth::Tracked))
        })
        .transpose()?;
    let ledger = &Ledger::read(&scene.site)?;
    let (changes, holdings) = without_rivals(
        scene,
        ledger,
        &git,
        &staged.as_ref().unwrap_or(&real).files.iter().collect::<Vec<_>>(),
    )?;
    if changes.is_empty() && !all {
        return Ok(Detour::default());
    }
    index::update(&git, &changes)?;
    let theirs =
        others_staging(ledger, &scene.git, &real.files.iter().collect::<Vec<_>>(), |_, owner| {
            !ledger.is_rival(owner, scene.actor())
        })?;
    let following = Following::begin(scene.section, &scene.site, &real, theirs)?;
    tell(scene, &holdings);
    Ok(Detour {
        words: Some(command_line(scene, invocation, invocation.arguments_with(&["--no-all"]))),
        index: Some(index),
        _props: Vec::new(),
        sequel: Sequel::FollowCommit(following),
    })
}

/// A stash takes whole files, so one that is shared is left out.
fn stash(scene: &Scene<'_>, ledger: &Ledger<'_>, invocation: &Invocation) -> Result<Detour> {
    let verb = invocation
        .arguments
        .first()
        .and_then(|word| word.to_str())
        .filter(|&verb| verb == "push" || verb == "save");
    let rest = &invocation.arguments[usize::from(verb.is_some())..];
    let arguments = Arguments::scan(rest, STASH_VALUES);
    let survey = Survey::take(
        &scene.git,
        if arguments.mentions("-u -a --include-untracked --all") {
            Depth::Untracked
        } else {
            Depth::Tracked
        },
    )?;
    let holdings =
        ledger.holdings(&scene.git, &survey.files.iter().collect::<Vec<_>>(), scene.actor())?;
    if holdings.is_empty() {
        return Ok(Detour::default());
    }
    if arguments.mentions("--pathspec-from-file") {
        let message = format!(
            "`{}` may take uncommitted changes of {}",
            scene.label,
            ledger::describe(&holdings)
        );
        return Err(Error::new(
            ErrorKind::Owned,
            message,
            "Name the files as arguments: `git stash push -- FILE`.",
        ));
    }
    let (left_out, index): (BTreeSet<Vec<u8>>, _) =
        (holdings.values().flatten().cloned().collect(), private_index(scene)?);
    let as_committed = |file: &Dirty| Restaging {
        path: file.path.clone(),
        before: file.index.clone(),
        after: Vec::from_iter(file.head.clone()),
    };
    let staged: Vec<Restaging> = left_out
        .iter()
        .filter_map(|path| survey.file(path))
        .filter(|file| file.is_staged())
        .map(as_committed)
        .collect();
    index::update(&with_index(&scene.git, Some(&index)), &staged)?;

    let is_operand = |word: &OsString| {
        arguments.operands.iter().any(|operand| std::ptr::eq(*operand, word.as_encoded_bytes()))
    };
    let options = rest.iter().filter(|&word| !is_operand(word) && word != "--").cloned();
    let (message, specs) = match (verb, &arguments.operands[..]) {
        (_, []) => (None, vec![b":/".to_vec()]),
        (Some("save"), words) => {
            (Some([&b"--message="[..], &words.join(&b' ')].concat()), vec![b":/".to_vec()])
        }
        (_, specs) => (None, specs.iter().map(|spec| spec.to_vec()).collect()),
    };
    let exclusions = left_out.iter().map(|path| [&b":(top,literal,exclude)"[..], path].concat());
    let ending = message
        .into_iter()
        .chain([b"--".to_vec()])
        .chain(specs)
        .chain(exclusions)
        .map(OsString::from_vec);
    let words = command_line(
        scene,
        invocation,
        ["push".into()].into_iter().chain(options).chain(ending).collect(),
    );
    tell(scene, &holdings);
    // With paths, Git removes and remakes a folder whose every file it takes, from under any shell.
    let changed = survey
        .files
        .iter()
        .filter(|file| file.head.is_some())
        .map(|file| scene.site.file(&file.path));
    let folders: BTreeSet<_> = changed
        .filter_map(|file| Some(file.parent()?.to_owned()))
        .chain([scene.users_git.locate(b".")])
        .collect();
    let props = folders
        .iter()
        .filter_map(|folder| TempDir::with_prefix_in(".interlock-", folder).ok())
        .collect();
    Ok(Detour {
        words: Some(words),
        index: Some(index),
        _props: props,
        sequel: Sequel::FollowStash(left_out),
    })
}

fn carried(scene: &Scene<'_>, ledger: &Ledger<'_>) -> Result<Vec<Carried>> {
    let is_rival = |owner: Owner<'_>| ledger.is_rival(owner, scene.actor());
    let survey = Survey::take(&scene.git, Depth::Tracked)?;
    let suspect =
        survey.files.iter().filter(|file| ledger.may_be_rivals(&file.path, scene.actor()));
    let attributed = ledger.attribute(&scene.git, &suspect.collect::<Vec<_>>(), Side::Disk)?;
    with_conversions(&scene.site, |conversions| {
        let (mut forms, mut carried) = (Forms(conversions), Vec::new());
        for (file, authorship) in attributed {
            let Some(actor) = authorship
                .owners()
                .into_iter()
                .find(|&owner| is_rival(owner))
                .and_then(Owner::name)
            else {
                continue;
            };
            let without = authorship
                .with_only(|owner| !is_rival(owner))
                .unwrap_or_else(|_| authorship.head.clone());
            let without = without.map(|without| forms.for_disk(&file.path, without)).transpose()?;
            carried.push(Carried {
                path: file.path.clone(),
                actor: actor.to_owned(),
                without,
                with: objects::read(&scene.site, &file.path)?,
            });
        }
        Ok(carried)
    })
}

fn carry_over(scene: &Scene<'_>, carried: &[Carried]) -> Result<()> {
    let caller = scene.section.caller();
    for actor in carried.iter().map(|file| &file.actor).collect::<BTreeSet<_>>() {
        let (theirs, mut overlapping) =
            (|| carried.iter().filter(|file| file.actor == *actor), BTreeSet::new());
        let (mut request, paths) = (
            scene.section.nested(Level::Edit, Options::new()),
            theirs().map(|file| file.path.clone()).collect(),
        );
        // It is done in their name, so that it stays theirs.
        std::sync::Arc::make_mut(&mut request.caller).actor = Some(actor.clone());
        transact(
            &request,
            &scene.site,
            paths,
            &ApplyOptions::new(),
            || blake3::hash(&[]),
            |draft| {
                for file in theirs() {
                    match merge(
                        file.without.as_ref(),
                        draft.current(&file.path)?.as_ref(),
                        file.with.as_ref(),
                    ) {
                        Some(merged) => draft.set(&file.path, merged.as_ref())?,
                        None => _ = overlapping.insert(&file.path),
                    }
                }
                let operation = Operation::new(
                    Kind::Restore,
                    format!("carried over `{}`", scene.label),
                    &scene.site,
                    &request.caller,
                );
                Ok(Filled::Commit(Operation { marks: vec![Mark::Revives], ..operation }))
            },
        )?;
        if !overlapping.is_empty() {
            caller.tell(&format!(
                "the changes of {} in {} overlap what was given up, and are only in the checkpoint",
                printable::text(actor),
                some_of(overlapping)
            ));
        }
    }
    Ok(())
}

/// Git only ever replaces an index, so a link is as good as a copy, and keeps its time.
fn private_index(scene: &Scene<'_>) -> Result<TempPath> {
    let path = scene.site.own.create_folder("indexes")?.join(format!("{:x}", scene.section.key()));
    let real = &scene.layout.index;
    match fs::hard_link(real, &path).or_else(|_| fs::copy(real, &path).map(drop)) {
        Err(error) if real.exists() => Err(Error::state(&path, error)),
        _ => TempPath::try_from_path(&path).map_err(|error| Error::state(&path, error)),
    }
}

fn with_index(git: &Launcher, index: Option<&TempPath>) -> Launcher {
    Launcher { index: index.map(|index| index.to_path_buf()), ..git.clone() }
}

fn command_line(
    scene: &Scene<'_>,
    invocation: &Invocation,
    arguments: Vec<OsString>,
) -> Vec<OsString> {
    let subcommand = OsString::from_vec(invocation.subcommand.clone());
    scene
        .users_git
        .globals
        .iter()
        .chain(&invocation.globals)
        .cloned()
        .chain([subcommand])
        .chain(arguments)
        .collect()
}
