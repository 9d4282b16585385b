//! `race`, `audit` and `demo`.

mod demo;
mod history;
mod race;
mod traces;

use std::process::Command;

use serde_json::Value;

use crate::support::Run as _;

/// The exit status and the JSON of a command whose verdict may be either.
#[track_caller]
fn verdict(command: &mut Command) -> (Option<i32>, Value) {
    let outcome = command.run();
    let report = serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:#?}"));
    (outcome.code(), report)
}

/// The values of `keys`, as an array.
fn pick(object: &Value, keys: &str) -> Value {
    keys.split(' ').map(|key| object[key].clone()).collect()
}
