//! Times a wait for admission, and reports it once nobody waits for this party any more.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Caller;
use crate::repo::place::Chain;

/// What stood in the way first.
#[derive(Debug)]
pub(crate) enum Awaited {
    /// Another writer of one of these.
    Paths(Arc<[Vec<u8>]>),
    /// A writer of Git's index or config.
    Index,
    Checkout,
}

/// Dropping it tells the caller's [duties](super::Duties::after_waiting).
#[derive(Debug)]
pub(crate) struct Delay {
    pub(crate) caller: Arc<Caller>,
    pub(crate) chain: Chain,
    pub(crate) awaited: Awaited,
    started: Instant,
    admitted_after: Option<Duration>,
}

impl Delay {
    pub(super) fn begin(caller: &Arc<Caller>, chain: &Chain, awaited: Awaited) -> Self {
        let (caller, chain) = (Arc::clone(caller), chain.clone());
        Self { caller, chain, awaited, started: Instant::now(), admitted_after: None }
    }

    pub(super) fn end(&mut self) {
        self.admitted_after = Some(self.started.elapsed());
    }

    pub(crate) fn time(&self) -> Duration {
        self.admitted_after.unwrap_or_else(|| self.started.elapsed())
    }

    pub(crate) fn gave_up(&self) -> bool {
        self.admitted_after.is_none()
    }
}

impl Drop for Delay {
    fn drop(&mut self) {
        self.caller.duties.inspect(|duties| duties.after_waiting(self));
    }
}
