//! The list of subcommands, and the parser of the command line.

use std::ffi::OsString;

use clap::error::ErrorKind as Complaint;
use clap::{Args as _, Command, CommandFactory as _, FromArgMatches as _, Parser};

use super::options::Globals;
use super::{
    agents, events, files, help, history, manual, prove, reports, sections, state, trial, undo,
    update, watch, workers,
};
use crate::{Error, ErrorKind, Result, printable};

const LADDER: &str = "\
Separate before serializing. Take the first rung that fits:
  1. Separate     give each actor its own worktree or key: run, land, try, facts
  2. Compare      write only if what was read still holds: apply, sync, commit, update
  3. Serialize    where one writer is a real invariant: edit, bulk, git, lock, claim, once
  4. Converge     after any crash there is one outcome: recover, undo, inbox
  5. Prove        see whether your own commands are safe together: race, audit

To guard every `git` in this shell: eval \"$(interlock env)\"";

/// Lets many agents, editors and scripts work on one Git repository without losing each other's work
#[derive(Parser)]
#[command(name = "interlock", bin_name = "interlock", version, after_help = LADDER)]
pub(super) struct CommandLine {
    #[command(flatten)]
    globals: Globals,
    #[command(subcommand)]
    subcommand: Subcommand,
}

// The subcommands come in groups, so that a run builds the definitions of one group only.
#[derive(clap::Subcommand)]
pub(super) enum Subcommand {
    #[command(flatten)]
    Workers(WorkerCommand),
    #[command(flatten)]
    Changes(ChangeCommand),
    #[command(flatten)]
    Sections(SectionCommand),
    #[command(flatten)]
    State(StateCommand),
    #[command(flatten)]
    History(HistoryCommand),
    #[command(flatten)]
    Agents(AgentCommand),
    #[command(flatten)]
    Tools(ToolCommand),
}

// With `defer`, clap builds the options of the chosen subcommand only.
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum WorkerCommand {
    /// Run a command as a worker, with a branch and a worktree of its own
    Run(Box<workers::Run>),
    /// See, wait for, cancel and remove workers
    #[command(subcommand)]
    Worker(workers::Worker),
    /// Queue a worker's work, check the merged result, and advance the target
    Land(workers::Land),
    /// Show which worktrees would conflict, with what they have not committed too
    Conflicts,
    /// Take the outcomes of workers, each at least once
    Inbox(workers::Inbox),
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum ChangeCommand {
    /// Apply a patch, whole or not at all
    Apply(files::Apply),
    /// Preview a patch, and make a plan that applies exactly that
    Plan(files::Plan),
    /// Merge an outside copy into the checkout
    Sync(files::Sync),
    /// Commit the caller's changes, and nobody else's
    Commit(history::Commit),
    /// Run a command on HEAD plus your changes alone, or find whose changes make it fail
    Try(trial::Try),
    /// Run one hook of a guarded `git commit` in a side tree
    #[command(hide = true)]
    GitHook(trial::GitHook),
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum SectionCommand {
    /// Print a token that changes with every bulk change
    Epoch,
    /// Run a command as an edit: beside other edits, never beside a bulk change
    Edit(sections::Edit),
    /// Run a command as a bulk change: alone, after the running edits
    Bulk(sections::Bulk),
    /// Run Git under the narrowest guard that the command needs
    Git {
        /// Git's own arguments
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum StateCommand {
    /// Replace a file with a filter's output, as one step
    Update(update::Update),
    /// Share values without waiting: each actor writes its own, and a read merges them
    #[command(subcommand)]
    Facts(state::Facts),
    /// Run a command once, and give every caller its output and status
    Once(state::Once),
    /// Run a command while holding named locks
    Lock(state::Lock),
    /// Lease paths, so that other actors' writes there are refused, and print the token
    Claim(state::Claim),
    /// Give up your claims
    Release(state::Release),
    /// Print shell lines that put a guarding `git` first on PATH
    Env {
        /// The syntax to print [default: fish if $SHELL is fish, else sh]
        #[arg(long, value_enum)]
        shell: Option<reports::Shell>,
    },
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum HistoryCommand {
    /// Settle the applies, commits and landings of writers that died
    Recover(files::Recover),
    /// See and restore the files that changes displaced
    #[command(subcommand)]
    Kept(files::Kept),
    /// Save and restore uncommitted work
    #[command(subcommand)]
    Checkpoint(history::Checkpoint),
    /// Take back a step, an agent's steps or a landing, and keep all later work
    Undo(undo::Undo),
    /// Make files what they were at an earlier moment
    Restore(undo::Restore),
    /// Show who is here, whose changes are uncommitted, and what needs attention
    Status,
    /// Show who did what, with the ids to show and undo by
    History(events::History),
    /// Show who, when, why and the patch, for any id
    Show(events::Show),
    /// Show whose each uncommitted line of a file is
    Blame(events::Blame),
    /// Drop what has outlived its retention
    Gc(history::Gc),
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum AgentCommand {
    /// Check what this disk and set-up support, and what is unguarded
    Doctor,
    /// Follow actors, workers and each step's diff live, and undo with a key
    Watch(watch::Watch),
    /// Install hooks, so that your coding agents take part
    Setup(agents::Setup),
    /// Answer a hook of an agent or an editor
    Hook(agents::Hook),
    /// Serve Interlock's tools over MCP, on stdio
    Mcp,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum ToolCommand {
    /// Start a command many times at the same instant, and check the result
    Race(prove::Race),
    /// Report the files that actors or commands share, and what to do about each
    Audit(prove::Audit),
    /// Play two agents and a person, then races without and with Interlock
    Demo(prove::Demo),
    /// Print a shell's completions
    Completions(manual::Completions),
    /// Print the man page
    Man,
}

pub(super) fn command() -> Command {
    help::add_to(CommandLine::command())
}

/// Parses the command line. Returns `None` after printing the help or the version.
pub(super) fn parse(words: &[OsString]) -> Result<Option<(Globals, Subcommand)>> {
    // Every word after `git` is Git's, even one that is also an option of ours.
    let git = words
        .get(subcommand_position(words)..)
        .and_then(<[OsString]>::split_first)
        .filter(|(name, _)| *name == "git");
    let ours = &words[..words.len() - git.map_or(0, |(_, arguments)| arguments.len())];
    let git = git.map(|(_, arguments)| {
        Subcommand::Sections(SectionCommand::Git { arguments: arguments.to_vec() })
    });
    // With no option of ours before `git` there is nothing to parse.
    if let (2, Some(_)) = (ours.len(), &git) {
        return Ok(git.map(|git| (Globals::default(), git)));
    }
    let with_help =
        || CommandLine::from_arg_matches_mut(&mut command().try_get_matches_from(ours)?);
    match parse_named(ours).map_or_else(with_help, Ok) {
        Ok(line) => Ok(Some((line.globals, git.unwrap_or(line.subcommand)))),
        Err(complaint) if !complaint.use_stderr() => {
            let _ = complaint.print();
            Ok(None)
        }
        Err(complaint) => Err(usage(&complaint, words)),
    }
}

/// Returns whether a command line that did not parse wants its error as JSON.
pub(super) fn asks_for_json(words: &[OsString]) -> bool {
    words.iter().take_while(|word| *word != "--").any(|word| word == "--json")
}

/// Gives clap only the subcommand that is named: building them all takes a sixth of a short run.
/// `None` on any complaint, which is then worded with all subcommands known.
fn parse_named(words: &[OsString]) -> Option<CommandLine> {
    fn within<Group: clap::Subcommand>(name: &str) -> Option<Command> {
        let group =
            Group::has_subcommand(name).then(|| Group::augment_subcommands(Command::new("")))?;
        group.find_subcommand(name).cloned()
    }
    let name = words.get(subcommand_position(words))?.to_str()?;
    let groups = [
        within::<WorkerCommand>,
        within::<ChangeCommand>,
        within::<SectionCommand>,
        within::<StateCommand>,
        within::<HistoryCommand>,
        within::<AgentCommand>,
        within::<ToolCommand>,
    ];
    let named = groups.iter().find_map(|within| within(name))?;
    let root = Globals::augment_args(Command::new("interlock")).disable_help_subcommand(true);
    let mut matches = root.subcommand(named).try_get_matches_from(words).ok()?;
    CommandLine::from_arg_matches_mut(&mut matches).ok()
}

fn subcommand_position(words: &[OsString]) -> usize {
    let mut at = 1;
    while let Some(option) = words.get(at).filter(|word| word.as_encoded_bytes().starts_with(b"-"))
    {
        at += if option == "-C" || option == "--as" || option == "--store" { 2 } else { 1 };
    }
    at
}

fn usage(complaint: &clap::Error, words: &[OsString]) -> Error {
    let is_known = |name: &&str| <Subcommand as clap::Subcommand>::has_subcommand(name);
    let name =
        words.get(subcommand_position(words)).and_then(|word| word.to_str()).filter(is_known);
    let hint = format!(
        "See `interlock {}--help`.",
        name.map(|name| format!("{name} ")).unwrap_or_default()
    );
    if complaint.kind() == Complaint::DisplayHelpOnMissingArgumentOrSubcommand {
        return Error::new(ErrorKind::Usage, "a subcommand is needed", hint);
    }
    let text = complaint.render().to_string();
    let lines =
        text.trim_start_matches("error: ").lines().map(str::trim).filter(|line| !line.is_empty());
    let lines: Vec<&str> = lines
        .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"))
        .collect();
    Error::new(ErrorKind::Usage, printable::text(lines.join(" ")), hint)
}
