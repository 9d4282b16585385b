//! The command lines of `run`, `worker`, `land` and `inbox`.

use std::ffi::OsString;
use std::time::Duration;

use clap::{Args, Subcommand};

use crate::cli::options::parse_duration;

#[derive(Args)]
pub(in crate::cli) struct Run {
    /// Its actor, and the name of its branch and worktree [default: made from the command]
    #[arg(long, value_name = "NAME")]
    pub(super) name: Option<String>,
    /// Start from this branch or commit [default: the current branch]
    #[arg(long, value_name = "REF")]
    pub(super) from: Option<OsString>,
    /// Work in this checkout, without a worktree
    #[arg(long, conflicts_with_all = ["from", "land"])]
    pub(super) in_place: bool,
    /// Go on in the worktree of a worker that has ended, by default with its command
    #[arg(long, value_name = "ID", conflicts_with_all = ["name", "from", "in_place", "coalesce"])]
    pub(super) resume: Option<String>,
    /// Print its id, and leave it running
    #[arg(long, short)]
    pub(super) detach: bool,
    /// Stop it this long after its first attempt began
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub(super) timeout: Option<Duration>,
    /// The time between SIGTERM and SIGKILL [default: 10s]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub(super) grace: Option<Duration>,
    /// Try a command that fails N more times
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(super) retries: u32,
    /// While a worker with this key is live, make all further calls one more run after it
    #[arg(long, value_name = "K")]
    pub(super) coalesce: Option<String>,
    /// Land it when it has succeeded
    #[arg(long)]
    pub(super) land: bool,
    /// The shell command that checks that landing [default: interlock.check]
    #[arg(long, value_name = "CMD", requires = "land")]
    pub(super) check: Option<OsString>,
    /// A shell command that gets the outcome as JSON on stdin; its success is the receipt
    #[arg(long, value_name = "CMD")]
    pub(super) notify: Option<OsString>,
    /// The command and its arguments
    #[arg(value_name = "CMD", trailing_var_arg = true, required_unless_present = "resume")]
    pub(super) command: Vec<OsString>,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(in crate::cli) enum Worker {
    /// List those that are live or have a worktree, and the latest 20 others
    List {
        /// List all the others too
        #[arg(long)]
        all: bool,
    },
    /// Show one, by its id or name
    Show {
        /// The worker's id or name
        id: String,
    },
    /// Wait until they have ended; fails unless all have succeeded
    Wait {
        /// Their ids or names [default: all that are live]
        #[arg(value_name = "ID")]
        ids: Vec<String>,
        /// Wait for this long at most [default: 24h]
        #[arg(long, value_name = "D", value_parser = parse_duration)]
        wait: Option<Duration>,
    },
    /// Print what it has printed
    Logs {
        /// The worker's id or name
        id: String,
        /// Go on until it has ended
        #[arg(long, short)]
        follow: bool,
        /// Print what its latest failed check printed instead
        #[arg(long, conflicts_with = "follow")]
        check: bool,
    },
    /// Print all that it has changed, committed or not
    Diff {
        /// The worker's id or name
        id: String,
    },
    /// Stop it and all its processes, and print the final state that won
    Cancel {
        /// The worker's id or name
        id: String,
    },
    /// Remove its worktree and branch
    Remove {
        /// The worker's id or name
        id: String,
        /// Cancel it if it is live, and save work that has not landed as a checkpoint
        #[arg(long, short)]
        force: bool,
    },
}

#[derive(Args)]
pub(in crate::cli) struct Land {
    /// The worker's id or name [default: the one whose worktree this is]
    pub(super) id: Option<String>,
    /// Land every worker that has succeeded
    #[arg(long, conflicts_with = "id")]
    pub(super) all: bool,
    /// The shell command that must pass on the merged tree [default: interlock.check]
    #[arg(long, value_name = "CMD")]
    pub(super) check: Option<OsString>,
    /// Land on this branch [default: the one that it started from]
    #[arg(long, value_name = "BRANCH")]
    pub(super) onto: Option<OsString>,
    /// Land on that branch in its remote
    #[arg(long)]
    pub(super) push: bool,
    /// Push to this remote [default: the branch's, else origin]
    #[arg(long, value_name = "NAME", requires = "push")]
    pub(super) remote: Option<OsString>,
    /// The message for the commit of its uncommitted work
    #[arg(long, short, value_name = "MSG")]
    pub(super) message: Option<OsString>,
    /// Skip the pre-commit and commit-msg hooks for that commit
    #[arg(long)]
    pub(super) no_verify: bool,
    /// Keep its worktree and branch
    #[arg(long)]
    pub(super) keep: bool,
    /// Wait for its turn for this long at most [default: 24h]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub(super) wait: Option<Duration>,
}

#[derive(Args)]
pub(in crate::cli) struct Inbox {
    /// Take this many at most
    #[arg(long, value_name = "N", default_value_t = 100)]
    pub(super) limit: usize,
    /// Hide them from other takers for this long [default: 60s]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub(super) visibility: Option<Duration>,
    /// Take none, and list all that have no receipt
    #[arg(long, conflicts_with = "visibility")]
    pub(super) peek: bool,
    #[command(subcommand)]
    pub(super) receipt: Option<Receipt>,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Receipt {
    /// Acknowledge outcomes, so that they never come again
    Ack {
        /// Their ids
        #[arg(value_name = "ID", required = true)]
        ids: Vec<String>,
    },
}
