//! The back end for macOS. It makes only calls that Linux has too, so that it is tested there.
//!
//! Where POSIX has no means for something, the function says so, and its caller does without.

mod events;
mod files;
mod scheduler;
mod signals;

pub(crate) use self::{events::*, files::*, scheduler::*, signals::*};
