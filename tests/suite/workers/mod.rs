//! Workers, their inbox and the merge queue.

mod checking;
mod conflicts;
mod external;
mod inbox;
mod interrupted;
mod landing;
mod library;
mod proposing;
mod queueing;
mod races;
mod remote;
mod removal;
mod repeating;
mod starting;
mod stopping;
mod strategies;
mod surprises;
mod target;
mod undoing;
mod warm;
mod working;

use std::process::Command;

use serde_json::Value;

use crate::support::{Dir, Gate, Run as _, eventually, is_running};

const STRATEGIES: [&str; 4] = ["merge", "squash", "rebase", "ff-only"];

impl Dir {
    /// Starts a detached worker, and returns its id.
    #[track_caller]
    fn detach(&self, options: &str, script: &str) -> String {
        self.wrap(&format!("run --detach {options}"), script).ok()
    }

    /// Runs a worker of this name to its success, and returns its worktree.
    #[track_caller]
    fn work(&self, name: &str, script: &str) -> Dir {
        self.wrap(&format!("run --name {name}"), script).ok();
        self.worktree(name)
    }

    #[track_caller]
    fn worker(&self, id: &str) -> Value {
        self.json(&format!("worker show {id}"))
    }

    #[track_caller]
    fn worktree(&self, id: &str) -> Dir {
        self.at(self.worker(id)["worktree"].as_str().unwrap())
    }

    #[track_caller]
    fn state_of(&self, id: &str) -> String {
        self.worker(id)["state"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    fn until_state(&self, id: &str, state: &str) {
        eventually(state, || self.state_of(id) == state);
    }

    /// Waits for it, and returns its final state.
    #[track_caller]
    fn end_of(&self, id: &str) -> String {
        let succeeded = self.interlock(&format!("worker wait {id}")).run().code() == Some(0);
        let state = self.state_of(id);
        assert_eq!(succeeded, state == "succeeded");
        state
    }

    #[track_caller]
    fn supervisor(&self, id: &str) -> u32 {
        self.worker(id)["pid"].as_u64().unwrap() as u32
    }

    fn tip(&self) -> String {
        self.git("rev-parse main")
    }

    fn merges(&self) -> usize {
        self.git("rev-list --count --merges main").parse().unwrap()
    }

    /// The lines of a file in the home folder, run together. Empty if there is none.
    fn noted(&self, name: &str) -> String {
        std::fs::read_to_string(self.home().path.join(name))
            .unwrap_or_default()
            .replace('\n', " ")
            .trim()
            .into()
    }
}

/// Makes `command` stop at `gate` before the first step of that name.
fn pausing<'a>(command: &'a mut Command, step: &str, gate: &Gate) -> &'a mut Command {
    command.env("INTERLOCK_FAULT", format!("run {step}#1 {gate}"))
}
