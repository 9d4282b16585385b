//! Every speed and memory figure, as a ratio to a peer in the same run.
//!
//! `cargo bench` runs all groups, and `cargo bench -- barrier` those whose name is given.

#![allow(clippy::disallowed_methods)]

mod agents;
mod alone;
mod apply;
mod attribution;
mod backends;
mod barrier;
mod clients;
mod git;
mod harness;
mod history;
mod hooks;
mod looking_back;
mod ownership;
mod state;
mod traces;
mod workers;

use harness::Bench;

type Group = (&'static str, fn(&Bench));

fn main() {
    let groups: &[Group] = &[
        ("barrier", barrier::run),
        ("apply", apply::run),
        ("git", git::run),
        ("history", history::run),
        ("looking-back", looking_back::run),
        ("ownership", ownership::run),
        ("state", state::run),
        ("workers", workers::run),
        ("alone", alone::run),
        ("hooks", hooks::run),
        ("agents", agents::run),
        ("clients", clients::run),
        ("attribution", attribution::run),
        ("traces", traces::run),
        ("backends", backends::run),
    ];
    let Some(bench) = Bench::enter() else { return };
    let chosen: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for (name, run) in groups
        .iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|word| word == name))
    {
        println!("\n{name}\n\n| Case | Interlock | Peer | Ratio | Target |\n|---|---|---|---|---|");
        run(&bench);
    }
}
