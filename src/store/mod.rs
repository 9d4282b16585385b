//! What Interlock stores.

pub(crate) mod content;
pub(crate) mod contention;
pub(crate) mod frame;
pub(crate) mod log;
pub(crate) mod operation;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
pub(crate) mod prefix;
pub(crate) mod presence;
pub(crate) mod records;
pub(crate) mod sqlite;
