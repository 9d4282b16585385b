//! What only macOS's kernel can tell. This is the code that Linux cannot run, so it is kept small.
//! Each function means the same as its namesake in `linux/`.

mod machine;
mod procargs;
mod processes;

pub(crate) use self::{machine::*, processes::*};
