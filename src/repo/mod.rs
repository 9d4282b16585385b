//! Which checkout a path is in, where its state lives, its settings, and the real Git.

pub(crate) mod config;
pub(crate) mod duration;
pub(crate) mod place;
pub(crate) mod real_git;
pub(crate) mod site;
pub(crate) mod state;
