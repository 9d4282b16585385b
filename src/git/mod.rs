//! The only code that starts Git or reads its files.

pub(crate) mod blob;
pub(crate) mod command;
pub(crate) mod config;
pub(crate) mod convert;
pub(crate) mod index;
pub(crate) mod index_shield;
pub(crate) mod objects;
pub(crate) mod path;
pub(crate) mod status;
pub(crate) mod unfinished;
pub(crate) mod worktrees;
