//! `setup` and `hook`.

use std::fmt::Write as _;
use std::io::{self, Read as _};
use std::process::ExitStatus;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::objects::{self, AgentSetup, Tracing};
use super::options::Globals;
use super::output;
use crate::agents::setup::{self, Goal, Plan, Scope, SettingsFile};
use crate::agents::source::Source;
use crate::agents::{Agent, adapters, hook, traces};
use crate::apply::merge::render_diff;
use crate::git::RepoPath;
use crate::json::texts;
use crate::repo::entry::{Entry, Kind};
use crate::{Result, printable};

#[derive(clap::Args)]
pub(super) struct Setup {
    /// Only these [default: all that are installed]
    #[arg(value_name = "AGENT", value_parser = one_of(adapters::ALL.to_vec()))]
    agents: Vec<Agent>,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Take out what `setup` has added
    #[arg(long)]
    remove: bool,
    /// Change this checkout's settings, for a team to commit, in place of your own
    #[arg(long, conflicts_with_all = ["worktrees", "no_worktrees"])]
    project: bool,
    /// Let Interlock make the worktrees of agents that allow it, with ports and the ignored files
    #[arg(long, conflicts_with = "remove")]
    worktrees: bool,
    /// Leave those to the agents again
    #[arg(long, conflicts_with_all = ["remove", "worktrees"])]
    no_worktrees: bool,
    /// On Linux, watch each shell command's writes, for exact owners and no scans
    #[arg(long, conflicts_with_all = ["remove", "project"])]
    trace: bool,
    /// Stop doing so
    #[arg(long, conflicts_with_all = ["remove", "project", "trace"])]
    no_trace: bool,
    /// Also change settings files that Git tracks
    #[arg(long)]
    tracked: bool,
}

#[derive(clap::Args)]
pub(super) struct Hook {
    /// Whose event is on standard input
    #[arg(value_parser = one_of([adapters::ALL, &[adapters::GENERIC]].concat()))]
    agent: Agent,
    /// The event's name, for an agent that does not send it
    event: Option<String>,
    /// Where this hook is installed
    #[arg(long, value_name = "SOURCE", default_value = "user")]
    from: Source,
}

fn one_of(agents: Vec<Agent>) -> impl TypedValueParser<Value = Agent> {
    let codes = agents.iter().map(|agent| PossibleValue::new(agent.code).help(agent.title));
    PossibleValuesParser::new(codes).try_map(move |code| {
        agents.iter().copied().find(|agent| agent.code == code).ok_or("there is no such agent")
    })
}

pub(super) fn setup(globals: &Globals, setup: Setup) -> Result<()> {
    let goal = if setup.remove { Goal::Remove } else { Goal::Install };
    let worktrees = (setup.worktrees || setup.no_worktrees).then_some(setup.worktrees);
    let top = setup.project.then(|| setup::project_top(&globals.here())).transpose()?;
    let scope = top.as_deref().map_or(Scope::User { worktrees }, Scope::Project);
    let plans = setup::plan(&setup.agents, goal, scope)?;
    // Tracing is for all agents at once.
    let removes_all = setup.remove && !setup.project && setup.agents.is_empty();
    let trace =
        (setup.trace || setup.no_trace || (removes_all && traces::is_on())).then_some(setup.trace);
    if !setup.dry_run {
        setup::carry_out(&plans, setup.tracked || setup.project)?;
        trace.map(traces::turn).transpose()?;
    }
    let trace =
        trace.map(|on| Tracing { on, notes: if on { traces::notes() } else { Vec::new() } });
    let trace_text = |Tracing { on, notes }: &Tracing| {
        let notes: String = notes.iter().map(|note| format!("  {note}\n")).collect();
        let tense = if setup.dry_run { "would be " } else { "" };
        format!("Tracing: {tense}{}\n{notes}", if *on { "on" } else { "off" })
    };
    let next = |plan: &Plan<'_>| if setup.dry_run { Vec::new() } else { plan.next_steps() };
    let text = |plan: &Plan<'_>| {
        let state = match (plan.files.is_empty(), setup.remove, setup.dry_run) {
            (true, false, _) => "already set up",
            (true, true, _) => "not set up",
            (false, false, false) => "set up",
            (false, true, false) => "removed",
            (false, false, true) => "would be set up",
            (false, true, true) => "would be removed",
        };
        let mut text = format!("{}: {state}\n", plan.agent.title);
        for file in &plan.files {
            let _ = writeln!(text, "  {}", printable::path(&file.path));
            let lines = if setup.dry_run { changed_lines(file) } else { Vec::new() };
            text.extend(lines.iter().map(|line| format!("    {line}\n")));
        }
        text.extend(next(plan).iter().map(|step| format!("  Next: {step}\n")));
        text
    };
    let object = |plan: &Plan<'_>| AgentSetup {
        agent: plan.agent.code,
        files: texts(plan.files.iter().map(|file| &file.path)),
        next: next(plan),
    };
    globals.output().result(
        || plans.iter().map(text).chain(trace.iter().map(trace_text)).collect::<String>(),
        || objects::Setup { agents: plans.iter().map(object).collect(), trace: trace.clone() },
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

pub(super) fn hook(globals: &Globals, Hook { agent, event, from }: Hook) -> Result<ExitStatus> {
    let mut input = Vec::new();
    // What is cut short is no JSON, and is answered as that.
    let _ = io::stdin().lock().take(hook::MOST_BYTES as u64 + 1).read_to_end(&mut input);
    // An agent may take a payload that it cannot finish writing for a hook that has failed.
    if input.len() > hook::MOST_BYTES {
        let _ = io::copy(&mut io::stdin().lock().take(1 << 30), &mut io::sink());
    }
    let here =
        std::env::current_dir().unwrap_or_default().join(globals.folder().unwrap_or_default());
    let actor = globals.actor.clone().or_else(|| std::env::var("INTERLOCK_ACTOR").ok());
    let actor = actor.as_deref().filter(|name| !name.is_empty());
    let (event_name, store) = (event.as_deref().unwrap_or_default(), globals.store.as_deref());
    let caller = hook::Caller { agent, source: from, event_name, here: &here, actor, store };
    output::print(hook::answer(&caller, &input)?).map(|()| ExitStatus::default())
}
