//! The only code that starts Git or reads its files. It gives typed answers and holds no policy.
//!
//! A [`Repository`] says which Git to start, and where. Each file adds the questions of one topic to
//! it. The means to run an arbitrary command, in [`command`], are private to this folder. A command
//! that needs a deadline, a log or a section around it is handed out ready to run, by [`prepared`].

pub(crate) mod blob;
mod command;
mod commits;
mod config;
pub(crate) mod convert;
mod diff;
#[cfg(feature = "cli")]
mod display;
mod files;
pub(crate) mod hooks;
#[allow(dead_code, reason = "only the tracer asks, and not every build has it")]
pub(crate) mod ignore_rules;
pub(crate) mod index;
mod index_file;
pub(crate) mod index_shield;
mod layout;
mod log;
mod merges;
mod names;
mod objects;
pub(crate) mod path;
mod prepared;
pub(crate) mod program;
pub(crate) mod refs;
mod repository;
mod scratch;
mod spelling;
mod state_files;
mod status;
pub(crate) mod submodules;
mod tree;
mod unfinished;
pub(crate) mod worktrees;

pub(crate) use command::GitError;
pub(crate) use commits::NewCommit;
pub(crate) use config::Config;
#[cfg(feature = "cli")]
pub(crate) use config::{may_name_commands, parse_size};
pub(crate) use convert::attributes::Conversions;
pub(crate) use convert::sources::is_attributes_file;
pub(crate) use diff::FileStat;
pub(crate) use files::exclude_file;
pub(crate) use index::{IndexEntry, Restaging};
pub(crate) use layout::{HooksFolder, Layout, config_file, is_repository_config};
pub(crate) use log::{Author, Commit, Fork};
pub(crate) use merges::MergeResult;
pub(crate) use names::{ObjectId, RefName};
pub(crate) use objects::Blobs;
pub(crate) use path::{RepoPath, is_within, literal_pathspec};
#[cfg(feature = "cli")]
pub(crate) use prepared::merge_command;
pub(crate) use refs::{Head, Tips};
pub(crate) use repository::{Repository, clear_repository_variables};
pub(crate) use scratch::{MovedRef, Scratch, ScratchOptions, pattern_for};
pub(crate) use spelling::Speller;
pub(crate) use state_files::StateFiles;
pub(crate) use status::{Depth, Status, StatusEntry};
pub(crate) use tree::TreeChange;
pub(crate) use unfinished::{Sequence, Unfinished};
