//! How much is saved before a Git command, and how its changes are worded afterwards.
//!
//! The lock decides: a bulk change saves all that is uncommitted. Arguments only add to that, or
//! spare the cost of large ignored folders where every option is one that is known here.

use std::collections::HashSet;

use super::context::{Aim, GuardContext};
use super::need::Invocation;
use super::subcommands::{COMMIT_VALUES, STASH_VALUES, STRATEGY, is_listed};
use crate::Result;
use crate::barrier::Level;
use crate::git::{Config, Head, TreeChange, Unfinished};
use crate::guard::losses::Meaning;
use crate::history::checkpoint::capture::Scope;
use crate::history::checkpoint::commits::Refs;
use crate::ownership::ledger::Ledger;
use crate::ownership::sweep::Standing;
use crate::repo::discover::is_checkout_top;

/// Larger ignored folders are passed over: linking `node_modules` would slow every `git pull`.
const MAX_IGNORED_ENTRIES: usize = 1000;
pub(super) const MAKE_COMMITS: &str = "am cherry-pick commit merge pull rebase revert";
pub(super) const SWITCH_VALUES: &str = "-b -B -c -C -s --create --force-create --orphan --source";

pub(super) struct Watch {
    pub(super) scope: Scope,
    pub(super) meaning: Meaning,
    /// Whether it can leave uncommitted changes of its own.
    pub(super) creates: bool,
    /// Whether it runs a program of the user's, which may write files in any way.
    pub(super) runs_programs: bool,
}

impl Watch {
    /// `ledger` is there for an actor whom the rule binds.
    pub(super) fn of(context: &GuardContext<'_>, ledger: Option<&Ledger<'_>>) -> Result<Self> {
        let is = |names| context.typed(names).is_some();
        let is_script = context.locks.invocation.is_none()
            || is("filter-branch for-each-repo hook merge-index")
            || context
                .typed("bisect submodule")
                .is_some_and(|typed| is_listed("run foreach", typed.scan("").verb()));
        let scope = match context.aim {
            Aim::RefsOnly => Scope { refs: Refs::All, ..Scope::default() },
            Aim::Removal => {
                Scope { copied_entries: 0, links: true, unshown: true, ..Scope::ANYTHING }
            }
            _ if !context.is_bulk() => for_index(context, ledger),
            _ => match plain_switch(context, ledger)? {
                Some(at_risk) => Scope { at_risk, ..Scope::default() },
                None => for_tree(context, is_script),
            },
        };
        let is_pop = context.typed("stash").is_some_and(is_pop);
        Ok(Self {
            scope,
            meaning: meaning(context),
            creates: context.is_bulk() && (is_pop || !is("clean stash")),
            runs_programs: is_script || is("commit"),
        })
    }
}

pub(super) fn is_pop(stash: &Invocation) -> bool {
    stash
        .arguments
        .first()
        .is_some_and(|verb| is_listed("pop apply branch", verb.as_encoded_bytes()))
}

fn meaning(context: &GuardContext<'_>) -> Meaning {
    let Some(typed) = &context.locks.invocation else { return Meaning::Discarded };
    let gives_up = !typed.is("commit") && typed.scan(STRATEGY).mentions("--abort --skip");
    match () {
        () if typed.is("mv") => Meaning::Moved,
        () if typed.is("apply merge-file mergetool rerere") => Meaning::Edited,
        () if typed.is("add bisect notes sparse-checkout stage update-index") => Meaning::Rewritten,
        () if (typed.is(MAKE_COMMITS) && !gives_up) || (typed.is("stash") && is_pop(typed)) => {
            Meaning::Rewritten
        }
        () => Meaning::Discarded,
    }
}

fn for_index(context: &GuardContext<'_>, ledger: Option<&Ledger<'_>>) -> Scope {
    let commits_as_staged = |typed: &Invocation| {
        let arguments = typed.scan(COMMIT_VALUES);
        arguments.operands.is_empty()
            && arguments.is_plain("-m --message -F --file -q --quiet -s -n --no-verify --amend --no-edit --allow-empty")
    };
    let (staging, refs) = match &context.locks.invocation {
        Some(typed) if typed.is("add stage update-index") => (true, Refs::None),
        Some(typed) if typed.is("write-tree stash") => (false, Refs::None),
        Some(typed) if typed.is("commit") => (!commits_as_staged(typed), Refs::Head),
        Some(typed) if typed.is("checkout switch") => (false, Refs::Head),
        // These can also rewrite the tree, by an option.
        _ if !context.git.has_own_index() => {
            return Scope { any_untracked: false, links: true, refs: Refs::All, ..Scope::BY_HAND };
        }
        _ => (false, Refs::All),
    };
    // To leave others' changes out of `commit -a`, they have to be found.
    let unstaged = context.typed("commit").is_some()
        && ledger.is_some_and(|ledger| ledger.may_hold(&context.sweep, Standing::Protected));
    Scope { staging: staging && !context.git.has_own_index(), unstaged, refs, ..Scope::default() }
}

fn for_tree(context: &GuardContext<'_>, is_script: bool) -> Scope {
    let has_submodules = context.locks.indexes.len() > 1;
    let sweeps = |typed: &Invocation| match &typed.subcommand[..] {
        b"clean" => !typed.scan("").is_plain("-f --force -d -q --quiet"),
        b"stash" => !typed
            .scan(STASH_VALUES)
            .is_plain("-m --message -q --quiet -u --include-untracked -k --keep-index --index"),
        b"rm" => {
            let is_file = |path: &&[u8]| context.users_git.locate(path).is_file();
            let arguments = typed.scan("");
            has_submodules
                && !(arguments.is_plain("-f --force -r -q --quiet")
                    && arguments.operands.iter().all(is_file))
        }
        b"submodule" => {
            let arguments = typed.scan("");
            !(is_listed("update add", arguments.verb())
                && arguments.is_plain("--init --recursive --remote -q --quiet"))
        }
        name => name == b"sparse-checkout",
    };
    let sweeps = is_script || context.locks.invocation.as_ref().is_some_and(sweeps);
    Scope {
        uncommitted: true,
        any_untracked: is_script,
        unshown: context.typed("clean").is_some(),
        ignored_entries: if sweeps { usize::MAX } else { MAX_IGNORED_ENTRIES },
        // Git replaces a file where another program may write into it, and so through a link.
        copied_entries: if is_script { MAX_IGNORED_ENTRIES } else { 0 },
        links: true,
        submodules: has_submodules || context.locks.level == Some(Level::Deep),
        nested: context.locks.level == Some(Level::Deep),
        at_risk: likely_overwritten(context),
        staging: true,
        unstaged: true,
        refs: Refs::All,
    }
}

/// For `git switch BRANCH` and nothing more, which overwrites only ignored files: those files.
fn plain_switch(
    context: &GuardContext<'_>,
    ledger: Option<&Ledger<'_>>,
) -> Result<Option<Vec<Vec<u8>>>> {
    let Some(typed) = context.typed("checkout switch") else { return Ok(None) };
    let (arguments, git_dir) = (typed.scan(""), &context.layout.git_dir);
    let config = Config::seen_by(&context.users_git, Some(git_dir));
    let is_plain = context.aim == Aim::Own
        && typed.globals.is_empty()
        && arguments.is_plain("-q --quiet")
        && (arguments.operands.len() == 1 && arguments.separator != Some(0))
        && context.locks.indexes.len() == 1
        && Head::in_git_dir(git_dir).branch().is_some()
        && Unfinished::in_git_dir(git_dir)?.is_none()
        && !context.layout.hooks.may_run("post-checkout", &config).unwrap_or(true);
    let Some(changes) = is_plain.then(|| changes_to(context, arguments.verb())).flatten() else {
        return Ok(None);
    };
    // Git takes a deleted file for an unchanged one, and may find staged changes in the target.
    let actors = context.among_actors();
    let is_anothers = |TreeChange { path, old, .. }: &TreeChange| {
        let is_deleted = old.is_some() && context.repo.file(path).symlink_metadata().is_err();
        let sweep = if is_deleted { &context.sweep } else { &actors };
        ledger.is_some_and(|ledger| ledger.may_hold_in(sweep, path, Standing::Protected))
    };
    Ok((!changes.iter().any(is_anothers)).then(|| in_the_way(context, &changes)))
}

/// Files that are worth saving even in a folder which is passed over.
fn likely_overwritten(context: &GuardContext<'_>) -> Vec<Vec<u8>> {
    if context.aim == Aim::Borrowed {
        let folder = context.locks.checkout.strip_prefix(context.repo.root()).ok();
        let folder = folder.map(|folder| folder.as_os_str().as_encoded_bytes().to_vec());
        return Vec::from_iter(folder.filter(|folder| !folder.is_empty()));
    }
    if let Some(typed) = context.typed("mv") {
        let operands = typed.scan("").operands;
        let Some((&target, sources)) = operands.split_last() else { return Vec::new() };
        let within = |source: &&[u8]| {
            [target, b"/", source.rsplit(|&byte| byte == b'/').next().unwrap_or_default()].concat()
        };
        let paths = sources.iter().map(within).chain([target.to_vec()]);
        let paths = paths.filter_map(|path| context.below_top(&path));
        return paths.filter(|path| context.repo.file(path).is_file()).collect();
    }
    let changes = named_revision(context).and_then(|revision| {
        changes_to(context, &revision).or_else(|| {
            // Git may guess a remote's branch.
            let refs = context.git.refs().ok()?.into_keys();
            let mut remote = refs
                .filter(|name| name.is_remote() && name.ends_with(&[b"/", &revision[..]].concat()));
            changes_to(context, &remote.next()?)
        })
    });
    changes.map(|changes| in_the_way(context, &changes)).unwrap_or_default()
}

/// The revision whose files the command seems to bring. It may be wrong.
pub(super) fn named_revision(context: &GuardContext<'_>) -> Option<Vec<u8>> {
    if context.typed("stash").is_some_and(is_pop) {
        return Some(b"stash".to_vec());
    }
    let typed =
        context.typed("checkout cherry-pick merge read-tree rebase reset restore switch")?;
    let arguments = typed.scan(if typed.is("merge rebase") { STRATEGY } else { SWITCH_VALUES });
    let named = match typed.is("restore") {
        true => arguments.value("-s --source"),
        false => arguments.operands.first().copied().filter(|_| arguments.separator != Some(0)),
    };
    named.filter(|&named| named != b".").map(<[u8]>::to_vec)
}

/// From HEAD to a revision as it is typed.
pub(super) fn changes_to(context: &GuardContext<'_>, revision: &[u8]) -> Option<Vec<TreeChange>> {
    context.git.changes_between("HEAD", if revision == b"-" { b"@{-1}" } else { revision }).ok()
}

/// What is on disk where `changes` bring files that HEAD lacks.
fn in_the_way(context: &GuardContext<'_>, changes: &[TreeChange]) -> Vec<Vec<u8>> {
    let tracked: HashSet<&[u8]> = changes
        .iter()
        .filter(|change| change.old.is_some())
        .map(|change| &change.path[..])
        .collect();
    let is_new_file = |change: &&TreeChange| {
        change.old.is_none() && change.new.as_ref().is_some_and(|new| !new.is_submodule())
    };
    let is_folder =
        |path: &[u8]| context.repo.file(path).symlink_metadata().is_ok_and(|found| found.is_dir());
    let (mut found, mut unvisited) = (Vec::new(), Vec::new());
    for TreeChange { path, .. } in changes.iter().filter(is_new_file) {
        let end = memchr::memchr_iter(b'/', path).find(|&end| !is_folder(&path[..end]));
        unvisited.push(path[..end.unwrap_or(path.len())].to_vec());
    }
    unvisited.dedup();
    while let Some(path) = unvisited.pop() {
        let file = context.repo.file(&path);
        if is_folder(&path) && !is_checkout_top(&file) {
            let entries = file.read_dir().into_iter().flatten().flatten();
            unvisited.extend(
                entries
                    .map(|entry| [&path[..], b"/", entry.file_name().as_encoded_bytes()].concat()),
            );
        } else if file.symlink_metadata().is_ok() && !tracked.contains(&path[..]) {
            found.push(path);
        }
    }
    found
}
