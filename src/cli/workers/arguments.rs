//! The command lines of `run`, `worker`, `land` and `inbox`.

use std::ffi::OsString;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, Subcommand};

use crate::Strategy;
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
    /// Copy all ignored files into its worktree, such as dependencies and build output [default: interlock.warm]
    #[arg(long, conflicts_with_all = ["in_place", "resume"])]
    pub(super) warm: bool,
    /// Run nothing, and last as long as this process
    #[arg(long, value_name = "PID", hide = true)]
    pub(super) host: Option<u32>,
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
    /// List those that are live, every worktree, and the latest 20 others
    List {
        /// List all the others too
        #[arg(long)]
        all: bool,
        /// List the branches without a worktree too
        #[arg(long)]
        branches: bool,
        /// Add each worktree's size on disk
        #[arg(long)]
        size: bool,
    },
    /// Print where its worktree is
    Path {
        /// The worker's id or name, or a branch
        id: String,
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
        /// Go on until it has ended, or with --check until it has left the land queue
        #[arg(long, short)]
        follow: bool,
        /// Print what its latest check has printed instead, and its place in the land queue
        #[arg(long)]
        check: bool,
    },
    /// Print all that it has changed, committed or not
    Diff {
        /// The worker's id or name, a branch, or a worktree's path
        id: String,
        /// Only count the lines of each file
        #[arg(long)]
        stat: bool,
    },
    /// Stop it and all its processes, and print the final state that won
    Cancel {
        /// The worker's id or name
        id: String,
    },
    /// Remove its worktree and branch
    Remove {
        /// The worker's id or name, a branch, or a worktree's path
        #[arg(required_unless_present = "all")]
        id: Option<String>,
        /// Remove all that have ended and landed
        #[arg(long, conflicts_with_all = ["id", "force"])]
        all: bool,
        /// Cancel it if it is live, and save work that has not landed as a checkpoint
        #[arg(long, short)]
        force: bool,
    },
}

fn strategies() -> impl TypedValueParser<Value = Strategy> {
    let codes = PossibleValuesParser::new(Strategy::ALL.map(Strategy::code));
    codes.map(|code| Strategy::named(code.as_bytes()).unwrap_or_default())
}

#[derive(Args)]
#[command(group(ArgGroup::new("pushes").multiple(true)))]
pub(in crate::cli) struct Land {
    /// The worker's id or name, a branch, or a worktree's path [default: this worktree]
    pub(super) id: Option<String>,
    /// Land every worker that has succeeded
    #[arg(long, conflicts_with = "id")]
    pub(super) all: bool,
    /// Land this actor's uncommitted lines alone, from this checkout; '' is the user
    #[arg(id = "whose", long = "actor", value_name = "NAME", conflicts_with_all = ["id", "all", "keep", "keep_both"])]
    pub(super) actor: Option<String>,
    /// The shell command that must pass on the merged tree [default: interlock.check]
    #[arg(long, value_name = "CMD")]
    pub(super) check: Option<OsString>,
    /// Which commits the target gets [default: interlock.landStrategy, else merge]
    #[arg(long, value_name = "HOW", value_parser = strategies())]
    pub(super) strategy: Option<Strategy>,
    /// Land on this branch, which with --push may be new [default: the one that it started from]
    #[arg(long, value_name = "BRANCH")]
    pub(super) onto: Option<OsString>,
    /// Land on that branch in its remote
    #[arg(long, group = "pushes")]
    pub(super) push: bool,
    /// Push it as a branch of its own, and open a pull request with gh or glab
    #[arg(long, group = "pushes")]
    pub(super) pr: bool,
    /// The branch that the pull request is for [default: the one that it started from]
    #[arg(long, value_name = "BRANCH", requires = "pr")]
    pub(super) base: Option<OsString>,
    /// Push to this remote [default: the branch's, else origin]
    #[arg(long, value_name = "NAME", requires = "pushes")]
    pub(super) remote: Option<OsString>,
    /// The message for the commit of its uncommitted work, and for a squash
    #[arg(long, short, value_name = "MSG")]
    pub(super) message: Option<OsString>,
    /// Skip the pre-commit and commit-msg hooks for that commit
    #[arg(long)]
    pub(super) no_verify: bool,
    /// Keep both sides where every conflict is two insertions at one place; needs a check
    #[arg(long)]
    pub(super) keep_both: bool,
    /// Let it take back what has landed since it started
    #[arg(long)]
    pub(super) allow_revert: bool,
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
