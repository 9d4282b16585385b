//! Shared state through the library.

use std::process::Command;
use std::time::Duration;

use interlock::{Checkout, ErrorKind, LockOptions, OnceOptions, UpdateOptions};

use crate::support::*;

fn at_once() -> LockOptions {
    LockOptions::new().wait(Duration::ZERO)
}

#[test]
fn threads_exclude_each_other_and_never_wait_for_themselves() {
    isolated(|repo| {
        let checkout = Checkout::at(&repo.path);
        let held = checkout.lock(["x"]).unwrap();
        assert_eq!(checkout.lock(["y", "x"]).unwrap_err().kind(), ErrorKind::Deadlock);
        assert!(held.lock_with(["x"], at_once()).unwrap().fence() > held.fence());
        let held = held.detach();
        assert_eq!(checkout.lock_with(["x"], at_once()).unwrap_err().kind(), ErrorKind::Timeout);
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| checkout.lock(["x"]).unwrap().fence());
            repo.until_lockers(2);
            let before = held.fence();
            drop(held);
            assert!(waiter.join().unwrap() > before);
        });
    });
}

#[test]
fn a_cycle_of_threads_is_refused_once() {
    isolated(|repo| {
        let (checkout, both_hold) = (Checkout::at(&repo.path), std::sync::Barrier::new(2));
        let take = |first: &str, second: &str| {
            let _first = checkout.lock([first]).unwrap();
            both_hold.wait();
            checkout.lock([second]).map(drop).map_err(|error| error.kind())
        };
        let outcomes = std::thread::scope(|scope| {
            let other = scope.spawn(|| take("b", "a"));
            [take("a", "b"), other.join().unwrap()]
        });
        assert!(outcomes.contains(&Ok(())) && outcomes.contains(&Err(ErrorKind::Deadlock)));
    });
}

#[test]
fn the_library_and_the_command_share_a_run() {
    isolated(|repo| {
        let mut command = Command::new("sh");
        command.args(["-c", "echo $$"]);
        let outcome = Checkout::at(&repo.path).once("k", command, OnceOptions::new()).unwrap();
        assert!(outcome.ran);
        assert_eq!(repo.wrap("once k", "echo $$").run().stdout.as_bytes(), outcome.stdout);
    });
}

#[test]
fn a_filter_gives_new_bytes_or_its_own_error() {
    isolated(|repo| {
        let checkout = Checkout::at(&repo.path);
        let grow = |old: &[u8]| interlock::Result::<_>::Ok([old, b"x"].concat());
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| checkout.update("n", UpdateOptions::new(), grow).unwrap());
            }
        });
        checkout.bulk().unwrap().update("n", UpdateOptions::new(), grow).unwrap();
        let refuse = |_: &[u8]| Err(Box::<dyn std::error::Error>::from("no"));
        assert_eq!(
            checkout.update("n", UpdateOptions::new(), refuse).unwrap_err().to_string(),
            "no"
        );
        assert_eq!(repo.read("n"), "x".repeat(9));
    });
}

#[cfg(feature = "tokio")]
mod tasks {
    use super::*;
    use crate::support::postgres::Server;

    fn dropping_a_future_gives_up_its_place(repo: &Dir, checkout: Checkout) {
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().unwrap();
        let lock = |checkout: Checkout| async move {
            let options = LockOptions::new().wait(PATIENCE * 2);
            checkout.lock_async(["x"], options).await.map(interlock::Lock::detach)
        };
        let held = runtime.block_on(lock(checkout.clone())).unwrap();
        let cancelled = runtime.spawn(lock(checkout.clone()));
        repo.until_lockers(2);
        let patient = runtime.spawn(lock(checkout.clone()));
        repo.until_lockers(3);
        cancelled.abort();
        repo.until_lockers(2);
        runtime.block_on(async {
            drop(held);
            drop(patient.await.unwrap().unwrap());
            let _own = checkout.lock_async(["x"], at_once()).await.unwrap();
            let again = checkout.lock_async(["x"], LockOptions::new()).await;
            assert_eq!(again.unwrap_err().kind(), ErrorKind::Deadlock);
            checkout.clone().with_actor("ann").put_fact_async("k", "2").await.unwrap();
            // The blocking entry works on a runtime's thread too.
            assert_eq!(checkout.facts("k").unwrap().sum().unwrap(), 2.0);
        });
    }

    #[test]
    fn an_update_whose_future_was_dropped_writes_nothing() {
        isolated(|repo| {
            let runtime = tokio::runtime::Runtime::new().unwrap();
            let update = |checkout: Checkout, more: &'static [u8]| async move {
                let grow = move |old: &[u8]| interlock::Result::<_>::Ok([old, more].concat());
                checkout.update_async("n", UpdateOptions::new(), grow).await
            };
            let bulk = repo.hold("bulk");
            let cancelled = runtime.spawn(update(Checkout::at(&repo.path), b"cancelled"));
            repo.until_waiters(1);
            let patient = runtime.spawn(update(Checkout::at(&repo.path), b"patient"));
            repo.until_waiters(2);
            cancelled.abort();
            assert!(runtime.block_on(cancelled).unwrap_err().is_cancelled());
            bulk.release();
            runtime.block_on(patient).unwrap().unwrap();
            assert_eq!(repo.read("n"), "patient");
        });
    }

    #[test]
    fn on_one_machine() {
        isolated(|repo| dropping_a_future_gives_up_its_place(&repo, Checkout::at(&repo.path)));
    }

    #[test]
    fn on_postgres() {
        let Some(server) = Server::start() else { return };
        let repo = repository().on_store(server.url("1h"));
        let checkout = Checkout::at(&repo.path).with_store(server.url("1h"));
        dropping_a_future_gives_up_its_place(&repo, checkout);
    }
}
