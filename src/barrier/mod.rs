//! The checkout barrier: no edit overlaps a bulk change of its checkout.
//!
//! [`protocol`] states the rules and why they hold, and [`flag`] how they are written into kernel
//! locks. The rest gives them folders, deadlines and owners.

mod admission;
mod board;
mod delay;
mod duties;
mod epoch;
mod flag;
mod guard;
mod lineage;
#[cfg(test)]
mod model;
mod names;
mod paths;
mod protocol;
mod queue;
mod request;
mod section;
mod settler;
mod status;
#[cfg(test)]
mod tests;
mod wait;

pub(crate) use admission::config_lane;
pub(crate) use delay::{Awaited, Delay};
pub(crate) use duties::{Duties, Epilogue};
pub use epoch::Epoch;
pub(crate) use flag::Level;
#[cfg(feature = "tokio")]
pub use guard::AsyncGuard;
pub use guard::Guard;
pub(crate) use guard::Owner;
pub(crate) use paths::{below_top, holds_paths, sweep_path_lists};
pub use request::Options;
pub(crate) use request::{Caller, Request};
pub use section::Section;
pub use settler::{Refusal, Settler};
pub(crate) use status::participants;
pub use status::{Participant, SectionKind};
pub(crate) use wait::default_wait;
