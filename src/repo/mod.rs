//! Which checkout a path is in, where its state lives, and what its files hold.

pub(crate) mod cache;
pub(crate) mod discover;
pub(crate) mod duration;
pub(crate) mod entry;
pub(crate) mod locks;
pub(crate) mod paths;
pub(crate) mod spelling;
pub(crate) mod stamp;
pub(crate) mod state;
pub(crate) mod version;
pub(crate) mod walk;
