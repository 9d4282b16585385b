//! `facts`, `once`, `lock`, `claim` and `release`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, IsTerminal as _, Write as _};
use std::os::unix::ffi::OsStrExt as _;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};

use super::objects::{self, Fact};
use super::options::{Globals, parse_duration};
use super::output;
use crate::repo::duration;
use crate::{Checkout, Error, LockOptions, LockRequest, OnceOptions, Result, printable};

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Facts {
    /// Set your own record under KEY
    Put {
        key: String,
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Print all actors' records under KEY, or under every key
    Get {
        key: Option<String>,
        /// How to merge the actors' records
        #[arg(long, value_enum, default_value = "actor")]
        merge: Merge,
    },
    /// Remove your own record under KEY
    Drop { key: String },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Merge {
    /// Each actor's value
    Actor,
    /// The value that was put last
    Latest,
    /// The sum of the values
    Sum,
}

#[derive(Args)]
pub(super) struct Once {
    /// Callers with the same key share one run
    key: String,
    /// Replay a success for this long [default: 1h]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    keep: Option<Duration>,
    /// Wait for someone else's run for this long at most [default: 60s]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    wait: Option<Duration>,
    /// If the runner died, fail as `unknown` instead of running the command again
    #[arg(long)]
    at_most_once: bool,
    /// The command and its arguments
    #[arg(value_name = "CMD", last = true, required = true)]
    command: Vec<OsString>,
}

#[derive(Args)]
pub(super) struct Lock {
    /// The names to hold, all or none
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    /// Hold them beside other shared holders
    #[arg(long)]
    shared: bool,
    /// Wait for this long at most [default: 60s]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    wait: Option<Duration>,
    /// The command and its arguments. It gets the fencing token in INTERLOCK_FENCE
    #[arg(value_name = "CMD", last = true, required = true)]
    command: Vec<OsString>,
}

#[derive(Args)]
pub(super) struct Claim {
    /// Files, folders, or quoted globs such as 'src/**/*.rs'
    #[arg(value_name = "GLOB", required = true)]
    globs: Vec<OsString>,
    /// End the claim this long after your last write [default: 15m]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    ttl: Option<Duration>,
}

#[derive(Args)]
pub(super) struct Release {
    /// The globs, as they were claimed [default: all of yours]
    #[arg(value_name = "GLOB")]
    globs: Vec<OsString>,
}

pub(super) fn facts(globals: &Globals, action: Facts) -> Result<()> {
    let (checkout, output) = (globals.checkout(), globals.output());
    let (key, merge) = match action {
        Facts::Put { key, value } => return checkout.put_fact(&key, &value),
        Facts::Drop { key } => return checkout.drop_fact(&key),
        Facts::Get { key, merge } => (key, merge),
    };
    let Some(key) = key else {
        let (mut text, mut object) = (String::new(), BTreeMap::new());
        for facts in checkout.all_facts()? {
            let value = merged(&facts, merge)?;
            text += &lines(&format!("{}\t", printable::text(&facts.key)), &value);
            object.insert(facts.key, value);
        }
        return output.result(|| text, || object);
    };
    let value = merged(&checkout.facts(&key)?, merge)?;
    let text = || match &value {
        Fact::Latest(Some(only)) if !io::stdout().is_terminal() => format!("{only}\n"),
        _ => lines("", &value),
    };
    output.result(text, || &value)
}

fn merged(facts: &crate::Facts, merge: Merge) -> Result<Fact> {
    Ok(match merge {
        Merge::Actor => Fact::ByActor(
            facts.by_actor.iter().map(|fact| (fact.actor.clone(), fact.value.clone())).collect(),
        ),
        Merge::Latest => Fact::Latest(facts.latest().map(|fact| fact.value.clone())),
        Merge::Sum => match facts.sum()? {
            sum if sum.fract() == 0.0 && sum.abs() < 1e18 => Fact::Sum((sum as i64).into()),
            sum => serde_json::Number::from_f64(sum).map_or(Fact::Latest(None), Fact::Sum),
        },
    })
}

/// A line for each value, with tabs between the columns.
fn lines(start: &str, merged: &Fact) -> String {
    match merged {
        Fact::ByActor(by_actor) => by_actor
            .iter()
            .map(|(actor, value)| {
                format!("{start}{}\t{}\n", printable::text(actor), printable::text(value))
            })
            .collect(),
        Fact::Latest(Some(value)) => format!("{start}{}\n", printable::text(value)),
        Fact::Latest(None) => String::new(),
        Fact::Sum(sum) => format!("{start}{sum}\n"),
    }
}

pub(super) fn once(globals: &Globals, once: Once) -> Result<ExitStatus> {
    let options = OnceOptions { keep: once.keep, wait: once.wait, at_most_once: once.at_most_once };
    let outcome = globals.checkout().once(&once.key, command(globals, &once.command)?, options)?;
    let _ = io::stderr().write_all(&outcome.stderr);
    output::print(&outcome.stdout).map(|()| outcome.status)
}

pub(super) fn lock(globals: &Globals, lock: Lock) -> Result<ExitStatus> {
    let options = LockOptions { shared: lock.shared, wait: lock.wait };
    let command = command(globals, &lock.command)?;
    globals.checkout().lock_with(&lock.names, options)?.run(command)
}

pub(super) fn claim(globals: &Globals, claim: Claim) -> Result<()> {
    let claim = globals.checkout().claim(claim.globs, claim.ttl)?;
    globals.output().result(|| format!("{}\n", claim.fence), || objects::Claim::from(&claim))
}

pub(super) fn release(globals: &Globals, release: Release) -> Result<()> {
    let checkout = globals.checkout();
    if release.globs.is_empty() { checkout.release_all() } else { checkout.release(release.globs) }
}

/// `words` as a command that runs in the folder of `-C`.
pub(super) fn command(globals: &Globals, words: &[OsString]) -> Result<Command> {
    let mut command = Command::new(words.first().cloned().unwrap_or_default());
    command.args(words.iter().skip(1));
    if let Some(folder) = globals.folder() {
        let folder = folder.canonicalize().map_err(|error| Error::lookup(&folder, error))?;
        command.env("PWD", &folder).current_dir(folder);
    }
    Ok(command)
}

/// What `status` says about named locks and claims.
pub(super) struct Report {
    pub(super) locks: Vec<LockRequest>,
    pub(super) claims: Vec<crate::Claim>,
}

impl Report {
    pub(super) fn of(checkout: &Checkout) -> Result<Self> {
        Ok(Self { locks: checkout.locks()?, claims: checkout.claims()? })
    }

    pub(super) fn text(&self) -> String {
        let lock = |lock: &LockRequest| {
            format!("{}: {lock}\n", if lock.fence.is_some() { "holding" } else { "waiting" })
        };
        let claim = |claim: &crate::Claim| {
            let globs: Vec<_> =
                claim.globs.iter().map(|glob| printable::text(glob.as_bytes())).collect();
            let (actor, left) = (printable::text(&claim.actor), duration::show(claim.remaining));
            format!("claimed: {} by {actor}, for {left} more\n", globs.join(" "))
        };
        self.locks.iter().map(lock).chain(self.claims.iter().map(claim)).collect()
    }
}
