//! `race`, `audit` and `demo`.

mod audit;
mod common;
mod demo;
mod race;

pub(super) use self::audit::{Audit, audit};
pub(super) use self::demo::{Demo, demo};
pub(super) use self::race::{Race, race};
