//! What a Git command needs from the barrier.

use std::ffi::OsString;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Need {
    pub(super) work: Work,
    pub(super) config: Option<ConfigFile>,
    /// Whether it consumes standard input, which may come from another guarded command.
    pub(super) reads_input: bool,
    /// Whether it may take a ref away, although it needs no lock.
    pub(super) drops_refs: bool,
    /// For a script that speaks of removing a worktree, the words that may name one.
    pub(super) removes: Vec<Vec<u8>>,
    /// The built-in that it comes to after its aliases.
    pub(super) invocation: Option<Invocation>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Invocation {
    /// Those that aliases added.
    pub(super) globals: Vec<OsString>,
    pub(super) subcommand: Vec<u8>,
    pub(super) arguments: Vec<OsString>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Work {
    /// Touches neither the working tree nor the index.
    #[default]
    Neither,
    /// A read that would refresh the index, unless told not to.
    Status,
    /// A read that refreshes the index even when told not to.
    Diff,
    Index,
    Tree(Reach),
    /// Removes or moves the worktree that this argument names.
    OtherTree(Vec<u8>),
}

/// Which nested checkouts a change of the working tree can touch.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Reach {
    None,
    Submodules,
    /// The submodules, and whatever is in these paths.
    Within(Vec<Vec<u8>>),
    All,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum ConfigFile {
    Repository,
    User,
    Named(Vec<u8>),
}

impl Need {
    pub(super) fn takes_no_lock(&self) -> bool {
        self.config.is_none() && matches!(self.work, Work::Neither | Work::Status | Work::Diff)
    }

    /// For a command that takes no lock.
    pub(super) fn refs_unless(only_reads: bool) -> Self {
        Self { drops_refs: !only_reads, ..Self::default() }
    }

    pub(super) fn and_config_if(mut self, writes: bool) -> Self {
        self.config = writes.then_some(ConfigFile::Repository);
        self
    }

    pub(super) fn and_input_if(mut self, reads: bool) -> Self {
        self.reads_input |= reads;
        self
    }
}

impl From<Work> for Need {
    fn from(work: Work) -> Self {
        Self { work, ..Self::default() }
    }
}
