//! Whose each uncommitted line is, and which actors are active.
//!
//! The [log](crate::store::log) says who took which file from which version to which. Two steps
//! turn that into owners, and each keeps its result, so that a question costs what the diff costs:
//!
//! 1. The [`table`] takes in the log's tail, and sorts it into one [`record`] for each file. That
//!    needs neither Git nor any content.
//! 2. A record's waiting steps are [folded](fold) into a [`difference`] between HEAD and the file's
//!    last logged version: one diff for each step.
//!
//! The [`ledger`] does both for a question, and [`upkeep`] when nobody has asked for a while. What
//! is on disk and not in the log is worked out anew for each question, as nobody's. So commits,
//! resets and editors that bypass Interlock cannot make ownership wrong, only unknown.

pub(crate) mod activity;
pub(crate) mod authorship;
mod deferred;
mod difference;
mod fold;
pub(crate) mod ledger;
pub(crate) mod moves;
mod record;
pub(crate) mod sent;
pub(crate) mod sweep;
mod table;
pub(crate) mod underway;
pub(crate) mod upkeep;
pub(crate) mod versions;
mod weave;
