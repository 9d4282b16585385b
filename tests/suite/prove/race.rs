use std::os::unix::process::ExitStatusExt as _;

use rustix::process::Signal;
use serde_json::json;

use super::{pick, verdict};
use crate::support::{Run as _, eventually, repository, sandbox, signal};

const COUNTED: &str = "--setup 'echo 0 > n' --check 'cat n; [ $(cat n) = $INTERLOCK_SUCCEEDED ]'";
/// Goes on only when all the racers of this round have come.
const MEET: &str = "echo >> met-$INTERLOCK_ROUND
    until [ $(wc -l < met-$INTERLOCK_ROUND) = $INTERLOCK_RACERS ]; do sleep 0.01; done";

#[test]
fn a_lost_update_fails_the_race_and_leaves_its_state() {
    let folder = sandbox();
    let increment = format!("read -r n < n; {MEET}; echo $((n + 1)) > n");
    let (code, report) =
        verdict(&mut folder.wrap(&format!("--json race -n 5 {COUNTED}"), &increment));
    assert_eq!((code, &report["passed"]), (Some(1), &json!(false)));
    let [round] = &report["rounds"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(pick(round, "overlapped peak succeeded"), json!([5, 5, 5]));
    assert_eq!(pick(&round["check"], "exit output"), json!([1, "1"]));
    assert_eq!(folder.read("n"), "1\n");
}

#[test]
fn update_passes_every_round() {
    let repo = repository();
    let increment = format!("{MEET}; interlock update --no-sync n -- sh -c 'echo $(($(cat) + 1))'");
    let text =
        repo.home().wrap(&format!("-C repo race -n 4 --rounds 2 {COUNTED}"), &increment).ok();
    let round = "4 of 4 overlapped, 4 at once; 4 succeeded; the check passed";
    assert_eq!(text, format!("round 1: {round}\nround 2: {round}\npassed"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it uses /proc")]
fn every_racer_is_prepared_before_the_first_starts() {
    let folder = sandbox();
    // The racers are the children of `race`, and none ends before all have counted.
    let script =
        format!("cat /proc/[0-9]*/stat 2> /dev/null | grep -c \") . $PPID \" >> seen; {MEET}");
    folder.wrap("race -n 30 --rounds 1 --check true", &script).ok();
    assert_eq!(folder.read("seen"), "30\n".repeat(30));
}

#[test]
fn racers_get_their_number_their_words_and_the_actor() {
    let folder = sandbox();
    let script = "printf '%s\\n' \"$INTERLOCK_ACTOR $0 $1\" > $INTERLOCK_RACER; cat";
    folder
        .wrap("--as ann race -n 2 --rounds 1 --check true", script)
        .args(["a  b", "$HOME;*"])
        .ok();
    assert_eq!([folder.read("1"), folder.read("2")], ["ann a  b $HOME;*\n"; 2]);
}

#[test]
fn a_failing_racer_is_shown_as_text_and_left_to_the_check() {
    let script = "[ $INTERLOCK_RACER != 2 ] || { printf 'no\\033[2J\\n'; exit 3; }";
    let text =
        sandbox().wrap("race -n 3 --rounds 1 --check '[ $INTERLOCK_FAILED = 1 ]'", script).ok();
    let end = "2 succeeded, 1 failed; the check passed\n  racer 2 exited with 3\n  | no\\u{1b}[2J\npassed";
    assert!(text.ends_with(end), "{text}");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it uses /proc")]
fn a_seed_kills_the_same_racers_again() {
    let folder = sandbox();
    // Each lives until three have become zombies.
    let script = "until [ $(cat /proc/[0-9]*/stat 2> /dev/null | grep -c \") Z $PPID \") -ge 3 ]
        do sleep 0.02; done; echo $INTERLOCK_RACER >> alive";
    let survivors = |seed: u32| {
        let options = "-n 6 --kill 3 --within 1ms --rounds 1 --setup 'rm -f alive' --check '[ $INTERLOCK_KILLED = 3 ]'";
        let (code, report) =
            verdict(&mut folder.wrap(&format!("--json race --seed {seed} {options}"), script));
        let counts = pick(&report["rounds"][0], "killed succeeded failed");
        assert_eq!((code, counts), (Some(0), json!([3, 3, 0])));
        folder.sh("sort alive").ok()
    };
    let first = survivors(1);
    assert_eq!(first, survivors(1));
    assert_ne!(first, survivors(2));
}

#[test]
fn a_paused_racer_goes_on() {
    // A pause that comes before the trap is set goes unnoticed, so the loop has an end.
    let script = "trap 'exit 0' CONT; n=0; while [ $((n += 1)) -lt 300 ]; do sleep 0.01; done";
    let options = "--json race -n 2 --pause 2 --within 500ms --seed 1 --rounds 1 --check true";
    let (code, report) = verdict(&mut sandbox().wrap(options, script));
    assert_eq!((code, pick(&report["rounds"][0], "paused succeeded")), (Some(0), json!([2, 2])));
}

#[test]
fn racers_that_hang_are_killed_and_fail_the_round() {
    let (code, report) =
        verdict(&mut sandbox().wrap("--json race -n 2 --timeout 300ms --check true", "sleep 600"));
    assert_eq!(
        (code, pick(&report["rounds"][0], "timed_out passed")),
        (Some(1), json!([2, false]))
    );
}

#[test]
fn an_interrupted_race_leaves_no_racer_and_no_file() {
    let folder = sandbox();
    let (gate, temporary) = (folder.gate("racers"), folder.mkdir("temporary"));
    let mut race =
        folder.wrap("race -n 2 --check 'touch checked'", &format!("echo $$ >> pids; {gate}"));
    let race = race.env("TMPDIR", &temporary.path).start();
    gate.reached();
    gate.reached();
    signal(race.pid(), Signal::INT);
    assert_eq!(race.finish().status.signal(), Some(libc::SIGINT));
    let is_gone = crate::support::is_reaped;
    eventually("the racers ended", || folder.read("pids").lines().all(is_gone));
    assert_eq!((temporary.sh("ls -A").ok(), folder.has("checked")), (String::new(), false));
}

#[test]
fn a_wrong_call_starts_no_racer() {
    let folder = sandbox();
    for options in
        ["-n 0", "-n 1", "-n 99999", "--rounds 0", "-n 2 --kill 2 --pause 1", "--timeout 0"]
    {
        folder.wrap(&format!("race {options} --check true"), "touch ran").run().fails(2, "usage");
    }
    folder.wrap("race", "touch ran").run().fails(2, "usage");
    let said = folder.wrap("race --setup 'echo why; false' --check true", "touch ran").run();
    assert!(said.fails(65, "invalid").contains("| why"));
    folder.interlock("race --check true -- no-such-program").run().fails(127, "command_not_found");
    folder.wrap("-C missing race --check true", "touch ran").run().fails(66, "lookup");
    assert!(!folder.has("ran"));
}
