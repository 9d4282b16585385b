//! Times a wait for admission.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::repo::discover::Chain;

/// The first thing that a party had to wait for.
#[derive(Debug)]
pub(crate) enum Awaited {
    /// Another party was writing one of these paths.
    Paths(Arc<[Vec<u8>]>),
    /// Another party was writing Git's index or config.
    Index,
    Checkout,
}

/// What a party waited for, and for how long.
#[derive(Debug)]
pub(crate) struct Delay {
    pub(crate) chain: Chain,
    pub(crate) awaited: Awaited,
    started: Instant,
    admitted_after: Option<Duration>,
}

impl Delay {
    pub(super) fn begin(chain: &Chain, awaited: Awaited) -> Self {
        Self { chain: chain.clone(), awaited, started: Instant::now(), admitted_after: None }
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
