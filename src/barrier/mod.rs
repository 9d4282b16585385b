//! The checkout barrier: no edit overlaps a bulk change of its checkout.
//!
//! [`protocol`] states the rules and why they hold, and [`flag`] how they are written into kernel
//! locks. [`admission`] runs the protocol on real folders with deadlines, [`section`] is what a
//! caller holds afterwards, and [`guard`] ties that to a thread or task.
//!
//! | Word | Meaning |
//! |---|---|
//! | party | One request for a section, from its arrival until it leaves |
//! | board | An open folder on which parties take byte-range locks |
//! | flag | One such lock. It is raised by locking and lowered by unlocking. |
//! | member | A party that has joined a section, such as a process started inside it |
//! | offer | The flag that says that a section is live, and whether it can still be joined |

mod admission;
mod board;
mod delay;
mod epoch;
mod flag;
mod guard;
mod lineage;
#[cfg(test)]
mod model;
mod names;
mod options;
mod party;
mod path_list;
mod paths;
mod protocol;
mod queue;
mod refusal;
mod request;
mod section;
mod settling;
mod status;
#[cfg(test)]
mod tests;
mod trace;
mod wait;

pub(crate) use board::config_lane;
pub(crate) use delay::{Awaited, Delay};
pub use epoch::Epoch;
pub(crate) use flag::Level;
#[cfg(feature = "tokio")]
pub use guard::AsyncGuard;
pub use guard::Guard;
pub(crate) use guard::Owner;
pub use options::Options;
pub(crate) use paths::{below_top, holds_paths, sweep_path_lists};
pub use refusal::Refusal;
pub(crate) use section::{Caller, Duties, Epilogue, Request};
pub use section::{Section, Settler};
pub(crate) use status::participants;
pub use status::{Participant, SectionKind};
pub(crate) use wait::default_wait;
