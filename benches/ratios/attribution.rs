//! Who is credited with the lines that overlapping shell commands write, while a person types.
//!
//! Each agent runs 20 commands of about 0.2 seconds, for 30% of its time, and each command appends
//! one line to a file of that agent's. Then each agent in turn commits all that it may.

use std::fs::File;
use std::io::Write as _;
use std::path::Path;
use std::process::Stdio;
use std::thread::{self, sleep};
use std::time::Duration;

use serde_json::json;

use crate::harness::*;

const COMMANDS: usize = 20;
const COMMAND: Duration = Duration::from_millis(200);
const PAUSE: Duration = Duration::from_millis(467);

pub fn run(bench: &Bench) {
    for unnamed in [false, true] {
        for (agents, has_long) in [(1, false), (4, false), (4, true), (16, false), (16, true)] {
            let top = bench.repository(&format!("attribution-{unnamed}-{agents}-{has_long}"), 1);
            let typed = play(&top, agents, has_long, unnamed);
            let [own, others, users] = commit_in_turn(&top, agents);
            let share =
                |part: usize, whole: usize| format!("{:.0}%", 100.0 * part as f64 / whole as f64);
            let all = agents * COMMANDS;
            let is_met = unnamed || (own * 100 >= all * 99 && others == 0 && users * 20 <= typed);
            println!(
                "| {agents} agents{}{} | right: {} | taken by another: {} | the user's taken: {} of {typed} | {} |",
                if has_long { ", and a test run" } else { "" },
                if unnamed { ", a third of the writes unnamed" } else { "" },
                share(own, all),
                share(others, all),
                share(users, typed),
                if unnamed { String::new() } else { format!("99%, 0%, 5%{}", verdict(is_met)) },
            );
        }
    }
}

/// Returns how many lines the person has typed.
fn play(top: &Path, agents: usize, has_long: bool, unnamed: bool) -> usize {
    has_long.then(|| hook(top, "tester", "PreToolUse", "cargo test"));
    let typed = thread::scope(|threads| {
        let work = |number| threads.spawn(move || work(top, number, unnamed));
        let agents: Vec<_> = (0..agents).map(work).collect();
        let (mut random, mut typed) = (fastrand::Rng::with_seed(0), 0);
        while !agents.iter().all(|agent| agent.is_finished()) {
            sleep((COMMAND + PAUSE).mul_f64(2.0 * random.f64()));
            append(top, "user", &format!("user {typed}"));
            typed += 1;
        }
        typed
    });
    has_long.then(|| hook(top, "tester", "PostToolUse", "cargo test"));
    typed
}

fn work(top: &Path, number: usize, unnamed: bool) {
    let (name, mut random) =
        (format!("agent{number}"), fastrand::Rng::with_seed(1 + number as u64));
    for count in 0..COMMANDS {
        sleep(PAUSE.mul_f64(2.0 * random.f64()));
        let (line, length, at) =
            (format!("{name} {count}"), COMMAND.mul_f64(2.0 * random.f64()), random.f64());
        let (text, file) = match unnamed && count % 3 == 2 {
            true => ("npm run generate".into(), format!("{name}-{count}.out")),
            false => (format!("echo {line} >> {name}"), name.clone()),
        };
        hook(top, &name, "PreToolUse", &text);
        sleep(length.mul_f64(at));
        append(top, &file, &line);
        sleep(length.mul_f64(1.0 - at));
        hook(top, &name, "PostToolUse", &text);
    }
}

/// The lines committed by their author, by another agent, and of the user's.
fn commit_in_turn(top: &Path, agents: usize) -> [usize; 3] {
    let mut counts = [0; 3];
    for name in (0..agents).map(|number| format!("agent{number}")).chain(["tester".into()]) {
        hook(top, &name, "UserPromptSubmit", "");
        let script =
            r#""$0" git add -A && "$0" git commit -qm all > /dev/null && git show -U0 --format="#;
        let mut sweep = command(top, "sh", ["-c", script, INTERLOCK]);
        let shown = sweep.env("INTERLOCK_ACTOR", &name).stdout(Stdio::piped()).output().unwrap();
        let shown = String::from_utf8(shown.stdout).unwrap();
        for (author, _) in shown.lines().filter_map(|line| line.strip_prefix('+')?.split_once(' '))
        {
            match author {
                "++" => {}
                "user" => counts[2] += 1,
                _ => counts[usize::from(author != name)] += 1,
            }
        }
    }
    counts
}

fn append(top: &Path, file: &str, line: &str) {
    let mut file = File::options().append(true).create(true).open(top.join(file)).unwrap();
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
}

fn hook(top: &Path, actor: &str, event: &str, text: &str) {
    let input = json!({
        "hook_event_name": event, "session_id": actor, "cwd": top,
        "tool_name": "Bash", "tool_input": { "command": text },
    });
    let mut hook = command(top, INTERLOCK, ["hook", "claude"]);
    let mut hook = hook.env("INTERLOCK_ACTOR", actor).stdin(Stdio::piped()).spawn().unwrap();
    hook.stdin.take().unwrap().write_all(input.to_string().as_bytes()).unwrap();
    assert!(hook.wait().unwrap().success());
}
