//! What a Git command that writes can do to uncommitted work, judged from its arguments.

use std::ffi::OsString;

use super::arguments::Arguments;
use super::need::Invocation;
use super::subcommands::{COMMIT_VALUES, STRATEGY, is_listed};
use crate::guard::safeguard::Meaning;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Risk {
    pub(super) discards: Discards,
    /// Whether it can change uncommitted files at all.
    pub(super) rewrites: bool,
    pub(super) brings: Brings,
    /// Whether a commit can lose its last reference.
    pub(super) moves_refs: bool,
    pub(super) meaning: Meaning,
    /// Whether it leaves uncommitted changes of its own.
    pub(super) creates: bool,
    pub(super) role: Role,
}

/// What the command is meant to destroy.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Discards {
    #[default]
    Nothing,
    /// Staged and unstaged changes in these pathspecs. None is all.
    Tracked(Vec<Vec<u8>>),
    Unstaged(Vec<Vec<u8>>),
    Staged(Vec<Vec<u8>>),
    /// What `git clean -n` lists.
    Cleaned,
    /// Whatever is at this path.
    Destination(Vec<u8>),
    Worktree,
}

/// Where files come from that may overwrite ignored ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Brings {
    #[default]
    Nothing,
    Revision(Vec<u8>),
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Role {
    #[default]
    Other,
    Add,
    Commit,
    Switch,
    /// Starts or continues a merge, rebase or the like.
    Sequence,
    /// Gives one up, or one step of it.
    Abandon,
    Stash,
    /// Pops, applies or drops this stash. `None` is all of them.
    Unstash(Option<Vec<u8>>),
    /// A program or script, which may do anything.
    Unknown,
}

pub(super) const STASH_VALUES: &str = "-m --message --pathspec-from-file";

impl Risk {
    pub(super) fn unknown() -> Self {
        Self {
            rewrites: true,
            brings: Brings::Unknown,
            moves_refs: true,
            creates: true,
            role: Role::Unknown,
            ..Self::default()
        }
    }

    /// `has_hooks` is for a commit. `is_revision` is asked only for `git checkout`.
    pub(super) fn of(
        invocation: &Invocation,
        has_hooks: bool,
        is_revision: impl Fn(&[u8]) -> bool,
    ) -> Self {
        let words = &invocation.arguments[..];
        let scan = |valued: &str| Arguments::scan(words, valued);
        let none = Self::default();
        let expected =
            Self { rewrites: true, meaning: Meaning::Expected, creates: true, ..Self::default() };
        match &invocation.subcommand[..] {
            b"add" | b"stage" => Self { role: Role::Add, ..none },
            b"commit" => {
                let moves_refs = scan(COMMIT_VALUES).mentions("--amend");
                Self {
                    rewrites: has_hooks,
                    moves_refs,
                    meaning: Meaning::Formatted,
                    role: Role::Commit,
                    ..none
                }
            }
            b"switch" => switch(&scan("-c -C -t? --create --force-create --orphan --conflict")),
            b"checkout" => {
                checkout(&scan("-b -B -t? --orphan --conflict --pathspec-from-file"), is_revision)
            }
            b"restore" => {
                let arguments = scan("-s --source --conflict --pathspec-from-file");
                let source = arguments.value("-s --source");
                let discards =
                    match (arguments.has("-S --staged"), arguments.mentions("-W --worktree")) {
                        (true, false) => Discards::Staged,
                        (true, true) => Discards::Tracked,
                        (false, _) => Discards::Unstaged,
                    };
                Self {
                    brings: source.map_or(Brings::Nothing, revision),
                    creates: source.is_some(),
                    ..discarding(discards(owned(&arguments.operands)))
                }
            }
            b"reset" => reset(&scan("--pathspec-from-file"), is_revision),
            b"clean" => discarding(Discards::Cleaned),
            b"rm" => {
                let arguments = scan("--pathspec-from-file");
                match (
                    arguments.has("-n --dry-run"),
                    arguments.has("--cached"),
                    arguments.mentions("-f --force"),
                ) {
                    (true, ..) | (_, true, false) => none,
                    (_, true, true) => discarding(Discards::Staged(owned(&arguments.operands))),
                    (_, false, true) => Self {
                        creates: true,
                        ..discarding(Discards::Tracked(owned(&arguments.operands)))
                    },
                    (_, false, false) => expected,
                }
            }
            b"mv" => match scan("") {
                arguments if arguments.has("-n --dry-run") => none,
                arguments if arguments.mentions("-f --force") => Self {
                    creates: true,
                    ..discarding(Discards::Destination(
                        arguments.operands.last().copied().unwrap_or_default().to_vec(),
                    ))
                },
                _ => expected,
            },
            b"stash" => stash(words, expected),
            name @ (b"merge" | b"rebase" | b"cherry-pick" | b"revert" | b"am" | b"pull") => {
                let arguments = scan(STRATEGY);
                let moves_refs = is_listed("rebase pull", name);
                match &arguments.operands[..] {
                    _ if arguments.mentions("--abort --skip") => Self {
                        brings: Brings::Unknown,
                        moves_refs: true,
                        creates: true,
                        role: Role::Abandon,
                        ..discarding(Discards::Tracked(Vec::new()))
                    },
                    [other] if name == b"merge" => {
                        Self { brings: revision(other), role: Role::Sequence, ..expected }
                    }
                    _ => Self {
                        brings: Brings::Unknown,
                        moves_refs,
                        role: Role::Sequence,
                        ..expected
                    },
                }
            }
            b"read-tree" => match scan("--prefix --index-output --exclude-per-directory") {
                arguments if arguments.has("-n --dry-run") => none,
                arguments if !arguments.has("-u") => discarding(Discards::Staged(Vec::new())),
                arguments if arguments.mentions("--reset") => {
                    Self { brings: Brings::Unknown, ..discarding(Discards::Tracked(Vec::new())) }
                }
                _ => Self { brings: Brings::Unknown, ..expected },
            },
            b"checkout-index" => match scan("--prefix --stage") {
                arguments
                    if arguments.mentions("-f --force")
                        && !arguments.mentions("--prefix --temp") =>
                {
                    discarding(Discards::Unstaged(owned(&arguments.operands)))
                }
                _ => expected,
            },
            b"apply" if scan("").has("--cached") => none,
            b"apply" | b"merge-file" | b"rerere" | b"mergetool" => expected,
            b"bisect" | b"sparse-checkout" => {
                Self { brings: Brings::Unknown, creates: false, ..expected }
            }
            b"worktree" if scan("").verb() == b"remove" => {
                Self { moves_refs: true, ..discarding(Discards::Worktree) }
            }
            b"worktree" => {
                Self { moves_refs: scan("--reason --expire -b -B").mentions("-B"), ..none }
            }
            b"branch" => {
                Self { moves_refs: scan("-u").mentions("-d -D -f -M -C --delete --force"), ..none }
            }
            b"tag" | b"update-ref" => Self { moves_refs: true, ..none },
            b"submodule" if is_listed("init sync", scan("").verb()) => none,
            b"submodule" | b"filter-branch" | b"merge-index" | b"hook" | b"for-each-repo" => {
                Self::unknown()
            }
            _ => none,
        }
    }
}

fn owned(words: &[&[u8]]) -> Vec<Vec<u8>> {
    words.iter().map(|word| word.to_vec()).collect()
}

fn revision(name: &[u8]) -> Brings {
    Brings::Revision(if name == b"-" { b"@{-1}" } else { name }.to_vec())
}

fn discarding(discards: Discards) -> Risk {
    Risk { discards, rewrites: true, ..Risk::default() }
}

/// Unless it is forced, Git itself refuses to overwrite anything but ignored files.
fn switch(arguments: &Arguments<'_>) -> Risk {
    let forced = arguments.mentions("-f --force --discard-changes");
    Risk {
        discards: if forced { Discards::Tracked(Vec::new()) } else { Discards::Nothing },
        rewrites: forced || arguments.mentions("-m --merge --conflict"),
        brings: arguments.operands.first().map_or(Brings::Nothing, |target| revision(target)),
        moves_refs: arguments.mentions("-B -C --force-create"),
        meaning: if arguments.mentions("-m --merge") {
            Meaning::Expected
        } else {
            Meaning::Discarded
        },
        role: Role::Switch,
        ..Risk::default()
    }
}

fn checkout(arguments: &Arguments<'_>, is_revision: impl Fn(&[u8]) -> bool) -> Risk {
    let names_paths = arguments.mentions("-p --patch --pathspec-from-file");
    let makes_branch = arguments.mentions("-b -B -t --orphan --track --detach");
    let (source, paths) =
        split_revision(arguments, |first| makes_branch || first == b"-" || is_revision(first));
    match source {
        _ if paths.is_empty() && !names_paths => switch(arguments),
        Some(source) => Risk {
            brings: revision(source),
            creates: true,
            ..discarding(Discards::Tracked(owned(paths)))
        },
        // A remote's branch, or a path.
        None if arguments.separator.is_none()
            && paths.len() == 1
            && arguments.mentions("-f --force")
            && !paths[0].starts_with(b".") =>
        {
            Risk { brings: Brings::Unknown, ..discarding(Discards::Tracked(Vec::new())) }
        }
        None if arguments.separator.is_none() && paths.len() == 1 && !paths[0].contains(&b'.') => {
            Risk { brings: Brings::Unknown, ..discarding(Discards::Unstaged(owned(paths))) }
        }
        None => discarding(Discards::Unstaged(owned(paths))),
    }
}

fn reset(arguments: &Arguments<'_>, is_revision: impl Fn(&[u8]) -> bool) -> Risk {
    let takes_no_paths = arguments.mentions("--hard --merge --keep --soft");
    let (target, paths) = split_revision(arguments, |first| takes_no_paths || is_revision(first));
    let moves_refs = target.is_some() && paths.is_empty();
    let brings = target.map_or(Brings::Nothing, revision);
    match () {
        () if arguments.mentions("--hard --merge") => {
            Risk { brings, moves_refs, ..discarding(Discards::Tracked(Vec::new())) }
        }
        () if arguments.mentions("--keep") => {
            Risk { brings, moves_refs, ..discarding(Discards::Staged(Vec::new())) }
        }
        () if arguments.mentions("--soft") => {
            Risk { moves_refs, meaning: Meaning::Expected, ..Risk::default() }
        }
        () if moves_refs => Risk {
            moves_refs,
            meaning: Meaning::Expected,
            ..discarding(Discards::Staged(Vec::new()))
        },
        () => discarding(Discards::Staged(owned(paths))),
    }
}

fn split_revision<'a, 'w>(
    arguments: &'a Arguments<'w>,
    is_revision: impl Fn(&[u8]) -> bool,
) -> (Option<&'w [u8]>, &'a [&'w [u8]]) {
    match arguments.operands.split_first() {
        Some((first, rest))
            if arguments.separator.map_or_else(|| is_revision(first), |before| before > 0) =>
        {
            (Some(first), rest)
        }
        _ => (None, &arguments.operands),
    }
}

fn stash(words: &[OsString], expected: Risk) -> Risk {
    let arguments = Arguments::scan(words, STASH_VALUES);
    let entry = |position: usize| {
        let named = arguments.operands.get(position).copied().unwrap_or(b"0");
        Role::Unstash(Some(if named.iter().all(u8::is_ascii_digit) {
            [b"stash@{", named, b"}"].concat()
        } else {
            named.to_vec()
        }))
    };
    match words.first().and_then(|word| word.to_str()) {
        Some("pop" | "apply") => Risk { role: entry(1), ..expected },
        Some("branch") => Risk { brings: Brings::Unknown, role: entry(2), ..expected },
        Some("drop") => Risk { moves_refs: true, role: entry(1), ..Risk::default() },
        Some("clear") => Risk { moves_refs: true, role: Role::Unstash(None), ..Risk::default() },
        Some("create" | "store") => Risk::default(),
        _ => {
            let brings =
                if arguments.mentions("-a --all") { Brings::Unknown } else { Brings::Nothing };
            Risk {
                brings,
                meaning: Meaning::Stashed,
                creates: false,
                role: Role::Stash,
                ..expected
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guard::git::shell_alias::split;

    fn risk(line: &str) -> Risk {
        let words = split(line.as_bytes()).unwrap();
        let invocation = Invocation {
            globals: Vec::new(),
            subcommand: words[0].as_encoded_bytes().to_vec(),
            arguments: words[1..].to_vec(),
        };
        Risk::of(&invocation, false, |name| name == b"main")
    }

    #[test]
    fn what_each_command_discards() {
        let paths = |path: &str| vec![path.as_bytes().to_vec()];
        for (lines, discards) in [
            (
                "reset --hard,reset --ha main,checkout -f,checkout -f main,switch --discard-changes x,merge --abort,checkout -f remote",
                Discards::Tracked(Vec::new()),
            ),
            (
                "checkout main a,checkout x -- a,restore -SW a,rm -f a",
                Discards::Tracked(paths("a")),
            ),
            (
                "checkout a,checkout -- a,restore a,restore -s main a,checkout-index -f a",
                Discards::Unstaged(paths("a")),
            ),
            (
                "reset a,reset main a,reset -- a,restore --staged a,rm -f --cached a",
                Discards::Staged(paths("a")),
            ),
            (
                "switch x,checkout main,checkout -,checkout -b x y,reset --soft x,rm a,mv a b,stash,pull,commit -a,rm -fn a",
                Discards::Nothing,
            ),
        ] {
            lines
                .split(',')
                .for_each(|line| assert_eq!(risk(line).discards, discards, "git {line}"));
        }
    }

    #[test]
    fn a_plain_switch_needs_no_survey() {
        for line in ["switch main", "checkout main", "checkout main --"] {
            assert_eq!(
                (risk(line).rewrites, risk(line).brings),
                (false, revision(b"main")),
                "git {line}"
            );
        }
    }

    #[test]
    fn the_stash_is_named_as_git_names_it() {
        for (line, name) in [
            ("stash pop", "stash@{0}"),
            ("stash apply --index 2", "stash@{2}"),
            ("stash branch b stash@{1}", "stash@{1}"),
        ] {
            assert_eq!(risk(line).role, Role::Unstash(Some(name.into())));
        }
    }
}
