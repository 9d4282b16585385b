//! The options that every command has, and the values that several of them parse.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::output::Output;
use crate::Checkout;
use crate::repo::duration;

#[derive(Args, Default)]
#[command(next_help_heading = "Options of every command")]
pub(super) struct Globals {
    /// Work in DIR
    #[arg(short = 'C', value_name = "DIR", global = true)]
    pub(super) folders: Vec<OsString>,
    /// Act as NAME [default: $INTERLOCK_ACTOR, else the hooked agent]
    #[arg(id = "as", long = "as", value_name = "NAME", global = true)]
    pub(super) actor: Option<String>,
    /// Print results, notices and errors as JSON
    #[arg(long, global = true)]
    pub(super) json: bool,
    /// Keep locks, claims, `once` and facts in postgres://… [default: $INTERLOCK_STORE, else local]
    #[arg(long, value_name = "URL", global = true)]
    pub(super) store: Option<String>,
}

impl Globals {
    /// Returns the folder that `-C` names. Each `-C` is relative to the one before, as in Git.
    pub(super) fn folder(&self) -> Option<PathBuf> {
        Some(self.folders.iter().collect::<PathBuf>())
            .filter(|folder| !folder.as_os_str().is_empty())
    }

    /// The folder to work in.
    pub(super) fn here(&self) -> PathBuf {
        self.folder().unwrap_or_else(|| ".".into())
    }

    pub(super) fn output(&self) -> Output {
        Output { json: self.json }
    }

    pub(super) fn checkout(&self) -> Checkout {
        let output = self.output();
        self.quiet_checkout().relaying_signals().with_notices(move |notice| output.notice(notice))
    }

    /// One that prints nothing and leaves signals alone, for a command with threads.
    pub(super) fn quiet_checkout(&self) -> Checkout {
        let checkout = self.store.iter().fold(Checkout::at(self.here()), Checkout::with_store);
        let given = std::env::var_os("INTERLOCK_ACTOR");
        let hooked = || crate::agents::identity::actor_of_shell(given.as_deref());
        match self.actor.clone().or_else(hooked) {
            Some(name) => checkout.with_actor(name),
            None => checkout,
        }
    }
}

pub(super) fn parse_duration(text: &str) -> Result<Duration, String> {
    duration::parse(text).ok_or_else(|| format!("use {}", duration::EXAMPLES))
}
