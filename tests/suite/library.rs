//! The blocking library, across threads and against the command.

use std::sync::atomic::{AtomicIsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use interlock::{Checkout, ErrorKind, Options, Refusal, Section};

use crate::support::*;

fn patiently() -> Options {
    Options::new().wait(PATIENCE)
}

fn until_waiters(checkout: &Checkout, count: usize) {
    eventually("the waiters lined up", || checkout.status().unwrap().waiters.len() == count);
}

#[test]
fn the_library_and_the_command_exclude_each_other() {
    isolated(|repo| {
        let checkout = Checkout::at(repo.path.join("not/yet"));
        let bulk = checkout.bulk().unwrap();
        assert_eq!(bulk.root(), repo.path);
        assert!(!repo.admits_edits());
        assert!(bulk.run(repo.interlock("bulk -- true")).unwrap().success());
        assert!(bulk.git(["reset", "--hard"]).output().unwrap().status.success());
        repo.interlock("edit -- true").env("INTERLOCK_SECTION", bulk.id()).ok();
        bulk.finish().unwrap();

        let _held = repo.hold("bulk");
        assert_eq!(checkout.edit().unwrap_err().kind(), ErrorKind::Suspended);
    });
}

#[test]
fn only_the_guard_joins_and_other_threads_wait_their_turn() {
    isolated(|repo| {
        let checkout = Checkout::at(&repo.path);
        let order = Mutex::new(Vec::new());
        let bulk = checkout.bulk().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                checkout.bulk().map(|_section| order.lock().unwrap().push("stranger")).unwrap()
            });
            until_waiters(&checkout, 1);
            let nested = bulk.bulk().unwrap();
            drop(nested.edit().unwrap());
            thread::scope(|scope| {
                scope.spawn(|| {
                    bulk.bulk().map(|_section| order.lock().unwrap().push("sibling")).unwrap()
                });
                until_waiters(&checkout, 2);
                order.lock().unwrap().push("nested");
                drop(nested);
            });
            drop(bulk);
        });
        assert_eq!(*order.lock().unwrap(), ["nested", "sibling", "stranger"]);
    });
}

#[test]
fn waiting_for_ones_own_section_is_a_deadlock() {
    isolated(|repo| {
        let (checkout, inner) = (Checkout::at(&repo.path), Checkout::at(repo.init("inner").path));
        let edit = checkout.edit().unwrap();
        assert_eq!(checkout.bulk().unwrap_err().kind(), ErrorKind::Deadlock);
        assert_eq!(edit.bulk().unwrap_err().kind(), ErrorKind::Deadlock);
        assert_eq!(
            checkout.git(["reset", "--hard"]).output().unwrap_err().kind(),
            ErrorKind::Deadlock
        );
        drop(edit);

        let bulk = checkout.bulk().unwrap();
        assert_eq!(checkout.bulk().unwrap_err().kind(), ErrorKind::Deadlock);
        assert_eq!(inner.edit_with(patiently()).unwrap_err().kind(), ErrorKind::Deadlock);
        let _detached = bulk.detach();
        assert_eq!(
            checkout.bulk_with(Options::new().wait(Duration::ZERO)).unwrap_err().kind(),
            ErrorKind::Timeout
        );
    });
}

#[test]
fn a_second_edit_on_one_thread_is_admitted_while_a_bulk_change_waits() {
    isolated(|repo| {
        let checkout = Checkout::at(&repo.path);
        let first = checkout.edit().unwrap();
        let bulk = repo.queue(1, &mut repo.interlock("bulk -- true"));
        drop((checkout.edit().unwrap(), first.edit().unwrap()));
        drop(first);
        bulk.ok();
    });
}

#[test]
fn a_panic_ends_the_section_and_the_epoch() {
    isolated(|repo| {
        let checkout = Checkout::at(&repo.path);
        let in_settler = checkout.clone().with_settler(|_: &Section<'_>| panic!("in a settler"));
        thread::scope(|scope| {
            scope
                .spawn(|| checkout.bulk().map(|_section| panic!("in the change")))
                .join()
                .unwrap_err();
            scope.spawn(|| in_settler.bulk().map(drop)).join().unwrap_err();
        });
        assert_eq!(checkout.edit().unwrap().epoch().unwrap().number(), 4);
    });
}

#[test]
fn settlers_get_the_chain_may_edit_and_may_refuse() {
    isolated(|outer| {
        let inner = outer.init("inner");
        drop(Checkout::at(&outer.path).bulk().unwrap());
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&seen);
        let checkout = Checkout::at(&inner.path).with_settler(move |section: &Section<'_>| {
            log.lock().unwrap().push((section.chain(), section.epoch()?.number()));
            drop(section.edit()?);
            drop(section.bulk()?);
            Ok(())
        });
        drop(checkout.bulk().unwrap().bulk().unwrap());
        assert_eq!(*seen.lock().unwrap(), [(vec![outer.path.clone(), inner.path.clone()], 3)]);

        let refusing =
            checkout.with_settler(|_: &Section<'_>| Err(Refusal::new("half done", "Finish it.")));
        let error = refusing.bulk().unwrap_err();
        assert_eq!((error.kind(), error.hint()), (ErrorKind::RecoveryRequired, "Finish it."));
        assert!(inner.admits_edits());
    });
}

#[test]
fn git_runs_guarded_and_a_long_wait_is_told() {
    isolated(|repo| {
        let (sender, notices) = std::sync::mpsc::channel();
        let checkout = Checkout::at(&repo.path)
            .with_notices(move |notice| sender.send(notice.to_owned()).unwrap());
        repo.write("a.txt", "changed");
        let edit = repo.hold("--as ann edit");
        let git = thread::spawn(move || checkout.git(["reset", "--hard"]).output().unwrap());
        assert!(notices.recv_timeout(PATIENCE).unwrap().contains("an edit by ann"));
        assert_eq!(repo.read("a.txt"), "changed");
        edit.release();
        assert!(git.join().unwrap().stdout.starts_with(b"HEAD is now at"));
        assert_eq!(repo.read("a.txt"), "one\n");
    });
}

#[test]
fn threads_never_overlap_and_none_starves() {
    isolated(|repo| {
        const BULK: isize = 1000;
        let (checkout, inside) = (Checkout::at(&repo.path), AtomicIsize::new(0));
        thread::scope(|scope| {
            for weight in [1, 1, 1, 1, BULK, BULK] {
                let (checkout, inside) = (&checkout, &inside);
                scope.spawn(move || {
                    for _ in 0..1500 {
                        let _section = if weight == BULK {
                            checkout.bulk()
                        } else {
                            checkout.edit_with(patiently())
                        }
                        .unwrap();
                        let others = inside.fetch_add(weight, Ordering::SeqCst);
                        thread::yield_now();
                        inside.fetch_sub(weight, Ordering::SeqCst);
                        assert!(
                            others < if weight == BULK { 1 } else { BULK },
                            "{weight} entered beside {others}"
                        );
                    }
                });
            }
        });
        assert_eq!(checkout.epoch().unwrap().number(), 6000);
    });
}
