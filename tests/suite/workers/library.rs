use std::process::Command;
use std::time::Duration;

use interlock::{Checkout, ErrorKind, LandOptions, LandingState, RunOptions, WorkerState};

use crate::support::{Run as _, isolated};

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

#[test]
fn a_host_starts_waits_for_lands_and_acknowledges_a_worker() {
    isolated(|repo| {
        let checkout = Checkout::at(&repo.path);
        let mut command = shell("echo $WORD | tee new");
        let options =
            RunOptions::new().name("-w").timeout(Duration::MAX).grace(Duration::from_secs(1));
        let worker = checkout.start_worker(command.env("WORD", "hello"), options.clone()).unwrap();
        assert!(checkout.wait_for_workers([&worker.id], None).unwrap()[0].is_success());
        assert_eq!(checkout.start_worker(&command, options).unwrap_err().kind(), ErrorKind::InUse);
        assert_eq!(checkout.worker_log(&worker.id).unwrap(), b"hello\n");
        assert!(checkout.worker_diff("-w").unwrap().ends_with(b"+hello\n"));
        assert_eq!(checkout.remove_worker("-w").unwrap_err().kind(), ErrorKind::InUse);
        let failure = checkout.land("-w", LandOptions::new().check("false")).unwrap_err();
        assert_eq!(failure.kind(), ErrorKind::CheckFailed);
        assert_eq!(checkout.workers().unwrap()[0].landing, Some(LandingState::CheckFailed));
        let landing =
            checkout.land_all(LandOptions::new().check("test -f new")).unwrap().remove(0).unwrap();
        assert!(landing.checked && landing.is_new && landing.commit == Some(repo.tip()));
        let delivery = checkout.take_outcomes(10, None).unwrap().remove(0);
        checkout.acknowledge_outcome(&delivery.id).unwrap();
        assert!(
            checkout.peek_outcomes(usize::MAX).unwrap().is_empty()
                && checkout.land_queue().unwrap().is_empty()
        );
        let missing = checkout.start_worker(&command, RunOptions::new().program("/nonexistent"));
        assert_eq!(missing.unwrap_err().kind(), ErrorKind::CommandNotFound);
    });
}

#[cfg(feature = "tokio")]
#[test]
fn a_task_can_give_up_a_wait_and_a_place_in_the_land_queue() {
    isolated(|repo| {
        let (checkout, gate) = (Checkout::at(&repo.path), repo.gate("gate"));
        let id = checkout
            .start_worker(&shell(&format!("touch new; {gate}")), RunOptions::new())
            .unwrap()
            .id;
        gate.reached();
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let wait = checkout.wait_for_workers_async([&id], None);
            assert!(tokio::time::timeout(Duration::from_millis(20), wait).await.is_err());
            assert_eq!(
                checkout.cancel_worker_async(&id).await.unwrap().state,
                WorkerState::Cancelled
            );

            let turn = checkout.lock(["land:main"]).unwrap().detach();
            let (lander, name) = (checkout.clone(), id.clone());
            let task =
                tokio::spawn(async move { lander.land_async(&name, LandOptions::new()).await });
            repo.until_lockers(2);
            assert_eq!(checkout.land_queue().unwrap()[0].id, id);
            task.abort();
            crate::support::eventually("it left", || checkout.land_queue().unwrap().is_empty());
            drop(turn);
            assert!(checkout.land_async(&id, LandOptions::new()).await.unwrap().is_new);
        });
    });
}

#[test]
fn a_cancel_says_which_state_won() {
    isolated(|repo| {
        let checkout = Checkout::at(&repo.path);
        let worker =
            checkout.start_worker(&shell("exit 3"), RunOptions::new().in_place(true)).unwrap();
        checkout.wait_for_workers([&worker.id], None).unwrap();
        let ended = checkout.cancel_worker(&worker.id).unwrap();
        assert_eq!((ended.state, ended.status.unwrap().code()), (WorkerState::Failed, Some(3)));
    });
}

#[test]
fn a_branch_is_measured_squashed_and_removed() {
    isolated(|home| {
        let repo = home.init("repo");
        repo.sh("git switch -qc topic; for n in 1 2; do seq $n > new; git add .; git commit -qm $n; done; git switch -q main").ok();
        let checkout = Checkout::at(&repo.path);
        assert_eq!(checkout.workers_and_branches().unwrap()[0].state, WorkerState::External);
        let stat = checkout.worker_stat("topic").unwrap();
        assert_eq!([stat.files, stat.added, stat.removed, stat.ahead], [1, 2, 0, 2]);
        let options = LandOptions::new().strategy(interlock::Strategy::Squash);
        assert_eq!(checkout.land("topic", options).unwrap().commit, Some(repo.tip()));
        assert_eq!(checkout.remove_landed_workers().unwrap().len(), 1);
        assert_eq!([repo.git("log --format=%s"), repo.git("branch")], ["1\nfirst", "* main"]);
    });
}
