//! Linux: what its kernel tells, and the back end that is built on its own system calls.

#[cfg(not(posix_backend))]
mod events;
#[cfg(not(posix_backend))]
mod files;
mod machine;
mod processes;
#[cfg(not(posix_backend))]
mod scheduler;
#[cfg(all(feature = "cli", not(posix_backend)))]
pub(crate) mod seccomp;
#[cfg(not(posix_backend))]
mod signals;
#[cfg(all(feature = "cli", not(posix_backend)))]
pub(crate) mod stand_in;

pub(super) mod kernel {
    pub(crate) use super::{machine::*, processes::*};
}

#[cfg(not(posix_backend))]
pub(super) mod backend {
    pub(crate) use super::{events::*, files::*, scheduler::*, signals::*};
}
