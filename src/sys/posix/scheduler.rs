//! Where threads run, and who becomes the parent of orphans. POSIX has a say in neither.

pub(crate) fn leave_this_cpu() -> Option<fn()> {
    None
}

#[cfg(feature = "cli")]
pub(crate) fn adopt_orphans(_: bool) -> bool {
    false
}

#[cfg(feature = "cli")]
pub(crate) fn forgo_core_dump() {
    use rustix::process::{Resource, Rlimit, setrlimit};
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
}
