//! Many files changed whole or not at all.
#![allow(dead_code, unused_imports)]

pub(crate) mod content;
pub(crate) mod merge;
pub(crate) mod patch;
