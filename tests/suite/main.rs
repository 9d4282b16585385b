//! Tests with real processes and real Git. They are one program, so that it is linked once.

#![allow(clippy::disallowed_methods)]

mod agents;
mod alone;
mod any_git;
mod apply;
mod architecture;
mod asking_git;
#[cfg(debug_assertions)]
mod atomic_writes;
mod checkpoints;
mod clients;
mod command_line;
mod commits;
mod diffs;
mod disks;
mod endings;
mod epochs;
mod following;
mod formats;
mod git_guard;
mod git_killed;
mod git_rollback;
mod git_saving;
mod git_transparency;
mod history;
mod identity;
mod interface;
mod layers;
mod library;
#[cfg(feature = "tokio")]
mod library_async;
mod like_git;
mod logging;
mod manual;
mod mcp;
mod nesting;
mod owned_lines;
mod ownership;
mod portability;
mod prove;
mod restoring;
mod retention;
mod sections;
mod settlers;
mod state;
mod status;
mod support;
mod undoing;
mod undoing_many;
mod watch;
mod workers;
