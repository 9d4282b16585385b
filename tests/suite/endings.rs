//! How a section ends while a member is still at work.

use interlock::{Checkout, ErrorKind};

use crate::support::*;

fn member(repo: &Dir, section: &str) -> Hold {
    Hold::enter(repo.interlock("edit --hold").env("INTERLOCK_SECTION", section))
}

#[test]
fn finishing_a_guard_waits_for_its_members() {
    isolated(|repo| {
        repo.set("interlock.wait", "10ms");
        let bulk = Checkout::at(&repo.path).bulk().unwrap();
        let _member = member(&repo, &bulk.id());
        assert_eq!(bulk.finish().unwrap_err().kind(), ErrorKind::Timeout);
    });
}

#[test]
#[cfg(feature = "tokio")]
fn finishing_a_tasks_guard_waits_for_its_members() {
    isolated(|repo| {
        repo.set("interlock.wait", "10ms");
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let checkout = Checkout::at(&repo.path);
        let bulk = runtime.block_on(checkout.bulk_async(interlock::Options::new())).unwrap();
        let _member = member(&repo, &bulk.id());
        assert_eq!(runtime.block_on(bulk.finish()).unwrap_err().kind(), ErrorKind::Timeout);
    });
}

#[test]
fn an_owner_whose_command_was_killed_does_not_wait_for_its_member() {
    let repo = repository();
    repo.set("interlock.wait", "10ms");
    let gate = repo.gate("command");
    let script = format!("printf $INTERLOCK_SECTION > id; {gate}; kill -KILL $$");
    let owner = repo.wrap("bulk", &script).start();
    gate.reached();
    let _member = member(&repo, &repo.read("id"));
    gate.open();
    assert_eq!(owner.finish().stderr, "");
}
