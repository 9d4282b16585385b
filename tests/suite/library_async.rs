//! The library under tokio.

use std::future::{Future, poll_fn};
use std::pin::{Pin, pin};
use std::sync::mpsc;
use std::task::Poll;

use interlock::{Checkout, ErrorKind, Options, Section};

use crate::support::*;

/// On one thread, so that a wait that blocked would hang the test.
fn block_on(test: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(test);
}

async fn is_pending(mut future: Pin<&mut impl Future>) -> bool {
    poll_fn(|context| Poll::Ready(future.as_mut().poll(context).is_pending())).await
}

#[test]
fn another_task_waits_its_turn_and_ones_own_is_a_deadlock() {
    isolated(|repo| {
        let checkout = Checkout::at(&repo.path);
        let owner = async move {
            let edit = checkout.edit_async(Options::new()).await.unwrap();
            assert_eq!(
                checkout.bulk_async(Options::new()).await.unwrap_err().kind(),
                ErrorKind::Deadlock
            );
            let theirs = checkout.clone();
            let other = tokio::spawn(async move {
                let bulk = theirs.bulk_async(Options::new()).await.unwrap();
                drop(bulk.bulk_async(Options::new()).await.unwrap());
                bulk.finish().await.unwrap();
            });
            tokio::task::yield_now().await;
            assert_eq!(checkout.status().unwrap().waiters.len(), 1);
            drop(edit.edit_async(Options::new()).await.unwrap());
            drop(edit);
            other.await.unwrap();
            assert_eq!(checkout.epoch().unwrap().number(), 4);
        };
        block_on(async { tokio::spawn(owner).await.unwrap() });
    });
}

#[test]
fn a_future_dropped_while_it_waits_or_holds_reopens_admission() {
    isolated(|repo| {
        let checkout = Checkout::at(&repo.path);
        block_on(async {
            let edit = repo.hold("edit");
            {
                let waiting = pin!(checkout.bulk_async(Options::new()));
                assert!(is_pending(waiting).await && !repo.admits_edits());
            }
            assert!(repo.admits_edits());
            edit.release();

            let (entered, inside) = tokio::sync::oneshot::channel();
            let holder = tokio::spawn(async move {
                let _bulk = checkout.bulk_async(Options::new()).await.unwrap();
                entered.send(()).unwrap();
                std::future::pending::<()>().await;
            });
            inside.await.unwrap();
            assert!(!repo.admits_edits());
            holder.abort();
            holder.await.unwrap_err();
            assert!(repo.admits_edits());
        });
    });
}

#[test]
fn a_future_dropped_during_a_settler_holds_until_the_settler_returns() {
    isolated(|repo| {
        let ((started, settling), (finish, finished)) = (mpsc::channel(), mpsc::channel());
        let finished = std::sync::Mutex::new(finished);
        let checkout = Checkout::at(&repo.path).with_settler(move |_: &Section<'_>| {
            started.send(()).unwrap();
            finished.lock().unwrap().recv().map_err(|_| unreachable!())
        });
        block_on(async {
            assert!(is_pending(pin!(checkout.bulk_async(Options::new()))).await);
            settling.recv().unwrap();
            assert!(!repo.admits_edits());
            finish.send(()).unwrap();
            drop(checkout.edit_async(Options::new().wait(PATIENCE)).await.unwrap());
        });
    });
}
