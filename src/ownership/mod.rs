//! Whose each uncommitted line is, and which actors are active.
//!
//! The [log](crate::store::log) says who took which file from which version to which. Ownership is
//! never stored: [`ledger`] works it out from the log, HEAD and the file as it is now. So commits,
//! resets and editors that bypass Interlock cannot make it wrong, only unknown.

pub(crate) mod activity;
pub(crate) mod authorship;
pub(crate) mod ledger;
pub(crate) mod moves;
pub(crate) mod underway;
pub(crate) mod versions;
mod weave;
