//! What Interlock stores.

pub(crate) mod content;
pub(crate) mod frame;
pub(crate) mod log;
pub(crate) mod operation;
pub(crate) mod version;
