//! Where threads run, and who becomes the parent of orphans.

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// Returns a function that moves the thread that calls it off this thread's CPU, if it is there,
/// and leaves it free to go anywhere afterwards.
pub(crate) fn leave_this_cpu() -> Option<impl Fn() + Copy + Send> {
    let cpu = sched_getcpu();
    Some(move || {
        let Ok(allowed) = sched_getaffinity(None) else { return };
        if sched_getcpu() == cpu && cpu < CpuSet::MAX_CPU {
            let mut others = allowed;
            others.unset(cpu);
            // This fails where there is no other CPU, and the thread then stays.
            let _ =
                sched_setaffinity(None, &others).and_then(|()| sched_setaffinity(None, &allowed));
        }
    })
}

/// Starts or stops adopting orphaned descendants, and says whether that worked.
#[cfg(feature = "cli")]
pub(crate) fn adopt_orphans(adopts: bool) -> bool {
    rustix::process::set_child_subreaper(adopts.then(rustix::process::getpid)).is_ok()
}

#[cfg(feature = "cli")]
pub(crate) fn forgo_core_dump() {
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_has_left_a_cpu_may_still_use_every_one() {
        let allowed = sched_getaffinity(None).unwrap();
        leave_this_cpu().unwrap()();
        assert_eq!(sched_getaffinity(None).unwrap(), allowed);
    }
}
