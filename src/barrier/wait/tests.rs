use std::process::Command;

use super::super::flag::{Scope, SectionId};
use super::*;

const HOUR: Duration = Duration::from_secs(3600);

fn holder(pid: u32) -> Obstacle {
    let tag = SectionId::new(pid, host::random()).tag();
    let flag = Flag { table: Table::Held, scope: Scope::ROOT, level: Level::Deep, tag };
    Obstacle { board: 0, flag, until: None }
}

/// No time has passed since then, however slowly the test runs.
fn just_now() -> Instant {
    Instant::now() + HOUR
}

fn ago(millis: u64) -> Instant {
    Instant::now() - Duration::from_millis(millis)
}

fn wait(started: Instant, timeout: Duration) -> Wait {
    Wait { started, ..Wait::begin(Tag(host::random() >> 24), timeout) }
}

#[test]
fn only_the_keeper_of_a_dead_holder_is_given_more_time() {
    let mut child = Command::new("true").spawn().unwrap();
    child.wait().unwrap();
    let (live, dead) = (holder(std::process::id()), holder(child.id()));
    assert!(wait(just_now(), Duration::ZERO).is_over(&live));
    assert!(!wait(just_now(), Duration::ZERO).is_over(&dead));
    assert!(wait(ago(200), Duration::ZERO).is_over(&dead));
    assert!(!wait(ago(200), HOUR).is_over(&live));
}

#[test]
fn the_user_is_told_once_after_a_second() {
    assert!(!wait(just_now(), HOUR).is_time_to_tell());
    let mut long = wait(ago(1000), HOUR);
    assert_eq!([(); 3].map(|()| long.is_time_to_tell()), [true, false, false]);
}

#[test]
fn a_waiter_sleeps_on_unless_it_has_one_reason_to_look() {
    let folder = tempfile::tempdir().unwrap();
    let [own, theirs] = [(); 2].map(|()| Folders::open([folder.path()]).unwrap());
    let standing = holder(std::process::id());
    theirs.raise(0, standing.flag.range()).unwrap();
    let sleeps = |wait: Wait, obstacle, since| {
        Wait { watched: Some((obstacle, since)), ..wait }.can_sleep(&own).unwrap()
    };
    let (fresh, long) = (|| wait(just_now(), HOUR), || wait(ago(1000), HOUR));
    assert!(sleeps(fresh(), standing, just_now()));
    assert!(sleeps(fresh(), Obstacle { until: Some(u64::MAX), ..standing }, just_now()));
    assert!(sleeps(Wait { told: true, ..long() }, standing, just_now()));

    assert!(!sleeps(fresh(), holder(1), just_now()), "the obstacle has fallen");
    assert!(
        !sleeps(fresh(), Obstacle { until: Some(0), ..standing }, just_now()),
        "it has expired"
    );
    assert!(!sleeps(fresh(), standing, ago(2000)), "the line may have changed");
    assert!(!sleeps(long(), standing, just_now()), "the user is to be told");
    assert!(!sleeps(wait(just_now(), Duration::ZERO), standing, just_now()), "the wait is over");
}

#[test]
fn a_nap_lasts_a_quarter_of_the_wait_so_far_within_bounds() {
    assert_eq!(wait(just_now(), HOUR).next_sleep().limit, Duration::from_millis(1));
    assert_eq!(wait(ago(1000), HOUR).next_sleep().limit, Duration::from_millis(100));
    let short = wait(ago(20), HOUR);
    let (limit, started) = (short.next_sleep().limit, Instant::now());
    assert!((Duration::from_millis(5)..=short.started.elapsed() / 4).contains(&limit));
    short.next_sleep().run();
    assert!(started.elapsed() >= limit);
}
