//! Evidence about users' own commands.
//!
//! [`race`] shows whether a command is safe beside copies of itself, and [`audit`] what actors or
//! commands share. [`demo`] shows what is lost without Interlock.

pub(crate) mod audit;
pub(crate) mod demo;
mod heat;
pub(crate) mod race;
mod stage;

pub(crate) use heat::Ending;
pub(crate) use stage::Stage;
