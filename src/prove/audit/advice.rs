//! From the way in which something is shared to the highest rung of the ladder that fits it.

use super::usage::{Access, Usage};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rung {
    Separate,
    Compare,
    Serialize,
}

impl Rung {
    pub(crate) fn code(self) -> &'static str {
        match self {
            Self::Separate => "separate",
            Self::Compare => "compare",
            Self::Serialize => "serialize",
        }
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Advice {
    pub(crate) rung: Rung,
    pub(crate) reason: &'static str,
    /// `None` if the rung is already in use.
    pub(crate) command: Option<String>,
}

/// Where a file is, which decides whether a worktree of one's own would hold a copy of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Region {
    WorkingTree,
    /// The index, `HEAD` and the rest of what Git keeps for each worktree.
    WorktreeGit,
    /// Refs, config and the rest of what all worktrees share.
    CommonGit,
    Elsewhere,
}

/// The ways of sharing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sharing {
    Worktree,
    Repository,
    KernelLock,
    LockFile,
    Appended,
    ReadAndRewritten,
    MadeOnDemand,
    InOneTree,
    Overwritten,
    Removed,
    WrittenInPlace,
    Replaced,
    // The rest are seen in the history.
    Bypassed,
    SameLines,
    OtherLines,
    QueuedUpdates,
    Updated,
    NamedLock,
    Once,
}

impl Sharing {
    /// How commands share a file, if they do: one changes or locks it, and another uses it.
    pub(super) fn of(region: Region, usages: &[Usage]) -> Option<Self> {
        let users: Vec<Usage> = usages.iter().copied().filter(|usage| usage.is_use()).collect();
        let writers: Vec<Usage> = users.iter().copied().filter(|usage| usage.writes()).collect();
        let all = |test: fn(&Usage) -> bool| writers.iter().all(test);
        let are_locking = users.iter().all(|usage| usage.has(Access::Lock));
        // Files that all of them only remove are nobody's work.
        let is_litter = users.iter().all(|usage| *usage == Usage::from_iter([Access::Remove]));
        if users.len() < 2 || is_litter || (writers.is_empty() && !are_locking) {
            return None;
        }
        let are_several = writers.len() > 1;
        // `cp` and `mv` also ask about their target, but a mere reader does not.
        let have_all_looked = users.iter().all(|usage| usage.writes() || usage.has(Access::Look));
        Some(match region {
            Region::WorktreeGit => Self::Worktree,
            Region::CommonGit => Self::Repository,
            _ if are_locking => Self::KernelLock,
            _ if are_several && all(|usage| usage.has(Access::CreateNew) && !usage.read_first) => {
                Self::LockFile
            }
            _ if are_several && all(|usage| usage.writes_only_by(Access::Append)) => Self::Appended,
            _ if are_several && writers.iter().any(|usage| usage.read_first) => {
                Self::ReadAndRewritten
            }
            _ if !are_several && all(|usage| usage.missed_first) && have_all_looked => {
                Self::MadeOnDemand
            }
            Region::WorkingTree => Self::InOneTree,
            Region::Elsewhere if are_several => Self::Overwritten,
            Region::Elsewhere if all(|usage| usage.has(Access::Remove)) => Self::Removed,
            Region::Elsewhere if all(|usage| usage.writes_only_by(Access::Replace)) => {
                Self::Replaced
            }
            Region::Elsewhere => Self::WrittenInPlace,
        })
    }

    /// `name` is ready to be pasted into a shell.
    pub(super) fn advice(self, name: &str) -> Advice {
        use Rung::{Compare, Separate, Serialize};
        let (rung, reason, command) = match self {
            Self::Worktree => {
                (Separate, "they share one checkout and its index", "run --land -- CMD")
            }
            Self::Repository => {
                (Serialize, "every worktree shares Git's refs and config", "git ARG…")
            }
            Self::KernelLock => (Serialize, "each of them already locks it", ""),
            Self::LockFile => (
                Serialize,
                "it serves as a lock, which a killed holder would leave behind",
                "lock {} -- CMD",
            ),
            Self::Appended => {
                (Separate, "each only adds its own part", "--as NAME facts put KEY VALUE")
            }
            Self::ReadAndRewritten => (
                Compare,
                "it is read and written back, so another's change can be lost",
                "update {} -- FILTER",
            ),
            Self::MadeOnDemand => (
                Serialize,
                "it is made if it is missing, so it can be made twice or read half made",
                "once {} -- CMD",
            ),
            Self::InOneTree => {
                (Separate, "in a worktree of its own, each has its own copy", "run -- CMD")
            }
            Self::Overwritten => (
                Separate,
                "none reads what another wrote, so each can have a path or key of its own",
                "--as NAME facts put KEY VALUE",
            ),
            Self::Removed => (Serialize, "one removes it while another needs it", "lock {} -- CMD"),
            Self::WrittenInPlace => {
                (Compare, "a reader can see it half written", "update {} -- FILTER")
            }
            Self::Replaced => (Separate, "it has one writer, which replaces it whole", ""),
            Self::Bypassed => {
                (Serialize, "a writer that takes no lock got in between", "edit --path {} -- CMD")
            }
            Self::SameLines => (
                Serialize,
                "their changes collide, and in two worktrees they would too",
                "--as NAME claim {}",
            ),
            Self::OtherLines => {
                (Separate, "their changes have never collided, so they merge", "run --land -- CMD")
            }
            Self::QueuedUpdates => (
                Separate,
                "its updates queue, which they need not if each adds its own value",
                "--as NAME facts put KEY VALUE",
            ),
            Self::Updated => (Compare, "every writer already uses `update`", ""),
            Self::NamedLock => (
                Serialize,
                "its holders queue, which those that only read need not",
                "lock --shared {} -- CMD",
            ),
            Self::Once => (Serialize, "its callers already share one run", ""),
        };
        let command = Some(command).filter(|command| !command.is_empty());
        let command = command.map(|command| format!("interlock {}", command.replace("{}", name)));
        Advice { rung, reason, command }
    }
}

#[cfg(test)]
mod tests {
    use super::Access::*;
    use super::Region::*;
    use super::*;

    #[test]
    fn each_way_of_sharing_is_told_from_the_others() {
        type Accesses = &'static [Access];
        let cases: [(Region, Accesses, Accesses, Option<Sharing>); 15] = [
            (Elsewhere, &[Read], &[Read], None),
            (Elsewhere, &[Write], &[Look], None),
            (Elsewhere, &[Remove], &[Remove], None),
            (WorktreeGit, &[Read, Replace], &[Read], Some(Sharing::Worktree)),
            (CommonGit, &[Append], &[Append], Some(Sharing::Repository)),
            (Elsewhere, &[Read, Lock], &[Write, Lock], Some(Sharing::KernelLock)),
            (Elsewhere, &[CreateNew, Remove], &[CreateNew], Some(Sharing::LockFile)),
            (WorkingTree, &[Append], &[Append, Read], Some(Sharing::Appended)),
            (WorkingTree, &[Read, Write], &[Read, Replace], Some(Sharing::ReadAndRewritten)),
            (Elsewhere, &[Miss, Write, Read], &[Look, Read], Some(Sharing::MadeOnDemand)),
            (WorkingTree, &[Write, Read], &[Write, Read], Some(Sharing::InOneTree)),
            (Elsewhere, &[Write, Read], &[Write, Read], Some(Sharing::Overwritten)),
            (Elsewhere, &[Read], &[Remove], Some(Sharing::Removed)),
            (Elsewhere, &[Look, Replace], &[Read], Some(Sharing::Replaced)),
            (Elsewhere, &[Write], &[Read], Some(Sharing::WrittenInPlace)),
        ];
        for (region, one, other, expected) in cases {
            let usages = [one, other].map(|accesses| accesses.iter().copied().collect());
            assert_eq!(Sharing::of(region, &usages), expected, "{one:?} {other:?}");
        }
    }
}
