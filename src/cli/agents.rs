//! `setup` and `hook`.

use std::fmt::Write as _;
use std::io::{self, Read as _};
use std::process::ExitStatus;

use serde_json::{Value, json};

use super::options::Globals;
use super::output;
use crate::agents::setup::{self, Goal, Plan, SettingsFile};
use crate::agents::{Agent, hook};
use crate::apply::merge::render_diff;
use crate::git::RepoPath;
use crate::repo::entry::{Entry, Kind};
use crate::{Result, printable};

#[derive(clap::Args)]
pub(super) struct Setup {
    /// Only these [default: all that are installed]
    #[arg(value_name = "AGENT")]
    agents: Vec<Agent>,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Take out what `setup` has added
    #[arg(long)]
    remove: bool,
    /// Let Interlock make Claude Code's worktrees, with ports and the ignored files
    #[arg(long, conflicts_with = "remove")]
    worktrees: bool,
    /// Leave those to Claude Code again
    #[arg(long, conflicts_with_all = ["remove", "worktrees"])]
    no_worktrees: bool,
    /// Also change settings files that Git tracks
    #[arg(long)]
    tracked: bool,
}

#[derive(clap::Args)]
pub(super) struct Hook {
    /// Whose event is on standard input
    agent: Agent,
}

pub(super) fn setup(globals: &Globals, setup: Setup) -> Result<()> {
    let goal = if setup.remove { Goal::Remove } else { Goal::Install };
    let worktrees = (setup.worktrees || setup.no_worktrees).then_some(setup.worktrees);
    let plans = setup::plan(&setup.agents, goal, worktrees)?;
    if !setup.dry_run {
        setup::carry_out(&plans, setup.tracked)?;
    }
    let next = |plan: &Plan| if setup.dry_run { Vec::new() } else { plan.next_steps() };
    let text = |plan: &Plan| {
        let state = match (plan.files.is_empty(), setup.remove, setup.dry_run) {
            (true, false, _) => "already set up",
            (true, true, _) => "not set up",
            (false, false, false) => "set up",
            (false, true, false) => "removed",
            (false, false, true) => "would be set up",
            (false, true, true) => "would be removed",
        };
        let mut text = format!("{}: {state}\n", plan.agent.title());
        for file in &plan.files {
            let _ = writeln!(text, "  {}", printable::path(&file.path));
            let lines = if setup.dry_run { changed_lines(file) } else { Vec::new() };
            text.extend(lines.iter().map(|line| format!("    {line}\n")));
        }
        text.extend(next(plan).iter().map(|step| format!("  Next: {step}\n")));
        text
    };
    let object = |plan: &Plan| {
        let files: Value = plan.files.iter().map(|file| output::path(&file.path)).collect();
        json!({ "agent": plan.agent.code(), "files": files, "next": next(plan) })
    };
    globals.output().result(
        || plans.iter().map(text).collect::<String>(),
        || json!({ "agents": plans.iter().map(object).collect::<Value>() }),
    )
}

/// Without the lines around them, which may hold keys.
fn changed_lines(file: &SettingsFile) -> Vec<String> {
    let [old, new] =
        [&file.old, &file.new].map(|text| Entry { kind: Kind::PLAIN, bytes: text.clone().into() });
    let mut diff = Vec::new();
    render_diff(&RepoPath::recorded(b"settings"), Some(&old), Some(&new), &mut diff);
    let lines = diff.split(|&byte| byte == b'\n').skip_while(|line| !line.starts_with(b"@@"));
    let changed = lines.filter(|line| matches!(line, [b'+' | b'-', ..]));
    changed.map(|line| printable::text(line.trim_ascii_end())).collect()
}

pub(super) fn hook(globals: &Globals, Hook { agent }: Hook) -> Result<ExitStatus> {
    let mut input = Vec::new();
    // What is cut short is no JSON, and is answered as that.
    let _ = io::stdin().lock().read_to_end(&mut input);
    let here =
        std::env::current_dir().unwrap_or_default().join(globals.folder().unwrap_or_default());
    let actor = globals.actor.clone().or_else(|| std::env::var("INTERLOCK_ACTOR").ok());
    let actor = actor.as_deref().filter(|name| !name.is_empty());
    let caller = hook::Caller { agent, here: &here, actor, store: globals.store.as_deref() };
    if let Some(top) = hook::worktree::answer(&caller, &input) {
        top?.map_or(Ok(()), |top| {
            output::print([top.as_os_str().as_encoded_bytes(), b"\n"].concat())
        })?;
    } else if let Some(answer) = hook::answer(&caller, &input) {
        output::print(format!("{answer}\n"))?;
    }
    Ok(ExitStatus::default())
}
