//! Histories of 32 processes at a time under faults, checked for linearizability.
//!
//! Each object is of a kind whose results fix the order of its operations, so the check needs no
//! search. An operation that failed or was killed may have taken effect, at any later time.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use rustix::process::Signal;

use crate::support::postgres::Server;
use crate::support::*;

const CLIENTS: u64 = 32;
const ROUNDS: u64 = 4;
/// Reads, lets others run, and then writes.
const INCREMENT: &str =
    "n=$(wc -l < counter); sleep 0.002; echo $n $INTERLOCK_FENCE >> counter; echo $n";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// Fetch and add, under a lock.
    Increment,
    /// A register that is written once.
    Once(u64),
    /// The first client's own register.
    Put(u64),
    Get,
    /// A mutex.
    Claim,
    Release,
}

#[derive(Clone, Copy, Debug)]
struct Operation {
    client: u64,
    kind: Kind,
    invoked: u64,
    /// When it returned, and what. `None` if that is not known.
    returned: Option<(u64, u64)>,
}

impl Operation {
    fn precedes(&self, other: &Self) -> bool {
        self.returned.is_some_and(|(time, _)| time < other.invoked)
    }

    fn value(&self) -> Option<u64> {
        self.returned.map(|(_, value)| value)
    }
}

fn perform(repo: &Dir, clock: &AtomicU64, client: u64, kind: Kind, dice: [u8; 32]) -> Operation {
    let mut command = match kind {
        Kind::Increment => repo.wrap("lock counter --wait 40s", INCREMENT),
        Kind::Once(key) => repo.wrap(&format!("once {key}"), "echo $$"),
        Kind::Put(value) => repo.interlock(&format!("facts put k {value}")),
        Kind::Get => repo.interlock("facts get k --merge sum"),
        Kind::Claim => repo.interlock("claim a.txt"),
        Kind::Release => repo.interlock("release"),
    };
    let invoked = clock.fetch_add(1, SeqCst);
    let running = command.env("INTERLOCK_ACTOR", client.to_string()).start();
    // These sleeps only scatter the faults.
    let scatter = || thread::sleep(Duration::from_millis(dice[1].into()));
    let is_killed = dice[0] < 16;
    if dice[0] < 32 {
        scatter();
        match dice[0] {
            ..8 => running.signal_group(Signal::KILL),
            8..16 => signal(running.pid(), Signal::KILL),
            _ => {
                running.signal_group(Signal::STOP);
                scatter();
                running.signal_group(Signal::CONT);
            }
        }
    }
    let outcome = running.finish();
    let time = clock.fetch_add(1, SeqCst);
    assert!(is_killed || matches!(outcome.code(), Some(0 | 69 | 75 | 77)), "{outcome:#?}");
    let is_known = outcome.status.success() && !outcome.stderr.contains("not shared");
    let returned = is_known.then(|| (time, outcome.stdout.trim().parse().unwrap_or(0)));
    Operation { client, kind, invoked, returned }
}

/// `disturb` is called with each quarter of the history that has passed.
fn record(repo: &Dir, mut disturb: impl FnMut(u64)) -> Vec<Operation> {
    repo.write("counter", "");
    let clock = &AtomicU64::new(0);
    let client = |client: u64| {
        let register = |round| if client == 0 { Kind::Put(round + 1) } else { Kind::Get };
        let kinds = (0..ROUNDS).flat_map(|round| {
            [Kind::Increment, Kind::Once(round), register(round), Kind::Claim, Kind::Release]
        });
        let dice = |step: usize| blake3::hash(&[client as u8, step as u8]).into();
        let perform = |(step, kind)| perform(repo, clock, client, kind, dice(step));
        kinds.enumerate().map(perform).collect::<Vec<_>>()
    };
    thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|id| scope.spawn(move || client(id))).collect();
        for quarter in 1..4 {
            eventually("progress", || clock.load(SeqCst) >= CLIENTS * ROUNDS * 10 * quarter / 4);
            disturb(quarter);
        }
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    })
}

fn check(repo: &Dir, history: &[Operation]) {
    // Also waits for a command whose wrapper was killed.
    let counter = repo.interlock("lock counter -- cat counter").ok();
    let mut last_token = 0_u64;
    for (position, line) in counter.lines().enumerate() {
        let (read, token) = line.split_once(' ').unwrap();
        assert_eq!(read, position.to_string(), "two holders overlapped:\n{counter}");
        assert!(std::mem::replace(&mut last_token, token.parse().unwrap()) < last_token);
    }
    let of = |kind: Kind| history.iter().filter(move |operation| operation.kind == kind);
    let known = |kind| of(kind).filter(|operation| operation.returned.is_some());
    assert!(known(Kind::Increment).count() as u64 > CLIENTS * ROUNDS / 2, "too little got done");
    assert!([Kind::Get, Kind::Claim, Kind::Once(0)].iter().all(|&kind| known(kind).count() > 0));

    for (index, one) in history.iter().enumerate() {
        let Some((time, value)) = one.returned else { continue };
        let others = || history.iter().filter(|other| other.invoked != one.invoked);
        let peers = || others().filter(|other| other.kind == one.kind && other.returned.is_some());
        let is_allowed = match one.kind {
            Kind::Increment => {
                value < counter.lines().count() as u64
                    && value
                        < of(Kind::Increment).filter(|other| other.invoked < time).count() as u64
                    && peers().all(|other| other.value() != Some(value))
                    && peers().all(|other| !other.precedes(one) || other.value() < Some(value))
            }
            Kind::Once(_) => peers().all(|other| other.value() == Some(value)),
            Kind::Get => {
                (value == 0 || of(Kind::Put(value)).any(|put| put.invoked < time))
                    && others().filter(|other| other.precedes(one)).all(|other| match other.kind {
                        Kind::Put(put) => put <= value,
                        Kind::Get => other.value() <= Some(value),
                        _ => true,
                    })
            }
            // Nobody else gets it wholly between this grant and its release.
            Kind::Claim => peers().filter(|other| other.client != one.client).all(|other| {
                let (other_time, other_token) = other.returned.unwrap();
                other_token < value && !one.precedes(other)
                    || other_token > value && history[index + 1].invoked < other_time
            }),
            Kind::Put(_) | Kind::Release => true,
        };
        assert!(is_allowed, "{one:?} has no place among {:#?}", peers().collect::<Vec<_>>());
    }
}

#[test]
fn on_one_machine_under_kills_and_pauses() {
    let repo = repository();
    check(&repo, &record(&repo, |_| {}));
}

#[test]
fn on_postgres_under_kills_pauses_a_restart_and_cut_connections() {
    let Some(mut server) = Server::start() else { return };
    let cable = server.cable();
    let repo = repository().on_store(cable.url("3s"));
    let history = record(&repo, |quarter| match quarter {
        1 => cable.reset(),
        2 => server.restart(),
        _ => {
            cable.silence();
            let expired = "SELECT count(*) FROM interlock.queue
                WHERE expires > extract(epoch FROM clock_timestamp()) * 1000";
            eventually("every lease ended", || server.sql(expired) == "0");
            cable.reset();
        }
    });
    check(&repo, &history);
}
