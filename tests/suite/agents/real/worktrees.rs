//! Claude Code's worktrees, made by `setup --worktrees`.

use super::*;

const LOOK: &str = "echo $(cat .env) $(git branch --show-current) ports $INTERLOCK_PORTS on $PORT";

fn desk() -> Option<Desk> {
    let desk = Desk::new()?;
    desk.repo.write(".env", "secret");
    desk.repo.interlock("setup claude --worktrees").ok();
    Some(desk)
}

fn ports_in(heard: &str) -> String {
    let words =
        Vec::from_iter(heard.split(" ports ").last().unwrap().split([' ', '-', '"', '\\']).take(4));
    assert!(words[0].parse::<u16>().is_ok() && words[0] == words[3], "{heard}");
    words[0].into()
}

#[test]
fn a_session_gets_a_warm_worktree_lands_from_it_and_finds_it_again() {
    let Some(desk) = desk() else { return };
    let mut claude = desk.start_with("claude", "-p go -w tidy --allowedTools Bash,Edit,Write");
    let heard = claude.run(LOOK);
    assert_says(&heard, &["secret interlock/tidy"]);
    ports_in(&heard);
    claude.run("echo one > one && git add -A && git commit -qm one && echo half > half");
    desk.repo.sh("echo other > other; git add other; git commit -qm other").ok();
    assert_says(
        &claude.run("interlock land --strategy squash"),
        &["tidy landed on main", "half stay behind"],
    );
    assert_says(
        &claude.run("cat other half; git add -A; git status -s"),
        &["other\\nhalf\\nA  half"],
    );
    claude.finish();
    assert!(desk.repo.has("one") && desk.repo.json("worker wait tidy")[0]["state"] == "succeeded");

    let mut claude = desk.start_with("claude", "-p go -w tidy --allowedTools Bash");
    assert_says(&claude.run("cat half"), &["half"]);
    claude.finish();
    desk.repo.interlock("worker wait tidy").ok();
}

#[test]
fn subagents_get_ports_of_their_own_and_only_a_changed_worktree_stays() {
    let Some(desk) = desk() else { return };
    desk.repo.set("interlock.workers", "1");
    let mut claude = desk.start("claude");
    let ports = [1, 2].map(|lane| (claude.spawn(lane, true), ports_in(&claude.run(LOOK))).1);
    assert_ne!(ports[0], ports[1]);
    assert_says(&claude.on(0).run("echo \"[$PORT]\""), &["[]"]);
    claude.on(2).run("echo work > work");
    (1..=2).for_each(|lane| claude.on(lane).say(Vec::new()));
    eventually("one is left", || {
        let listed = desk.repo.json("worker list");
        matches!(&listed.as_array().unwrap()[..], [one] if one["state"] == "succeeded" && one["files"] == 1)
    });
    desk.repo.interlock("land --all").ok();
    assert!(desk.repo.has("work") && desk.repo.git("branch") == "* main");
    claude.finish();
}

#[test]
fn a_worktree_that_is_left_for_good_is_saved_and_removed() {
    let Some(desk) = desk() else { return };
    let mut claude =
        desk.start_with("claude", "-p go --allowedTools Bash,EnterWorktree,ExitWorktree");
    claude.tool("EnterWorktree", json!({ "name": "try" }));
    ports_in(&claude.run(&format!("echo draft > draft; {LOOK}")));
    let heard = claude.tool("ExitWorktree", json!({ "action": "remove", "discard_changes": true }));
    assert_eq!(desk.repo.git("branch"), "* main", "{heard}");
    assert!(desk.repo.interlock("checkpoint list").ok().contains("worker remove"));
    claude.finish();
}
