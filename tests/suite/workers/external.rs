//! Worktrees and branches that Interlock has not made.

use serde_json::{Value, json};

use super::STRATEGIES;
use crate::support::{Dir, Run as _, project, sandbox};
use crate::undoing_many::quoted_command;

/// As Claude Code and Codex make theirs, and a branch that has none. Each has one commit.
fn three() -> Dir {
    let repo = project();
    repo.sh("echo .claude > .git/info/exclude
        git worktree add -q .claude/worktrees/tidy -b worktree-tidy
        git worktree add -q --detach ~/.codex/worktrees/7f/shop
        git worktree add -q ../lone -b lone
        for top in .claude/worktrees/tidy ~/.codex/worktrees/7f/shop ../lone; do
            (cd $top; seq 2 > ${top##*/}; git add .; git commit -qm ${top##*/})
        done
        git worktree remove ../lone")
        .ok();
    repo
}

fn listed(repo: &Dir, options: &str) -> Vec<String> {
    let row = |one: &Value| {
        ["name", "state", "branch", "target", "files", "added", "ahead"]
            .map(|key| one[key].to_string())
            .join(" ")
            .replace('"', "")
    };
    let mut rows = Vec::from_iter(
        repo.json(&format!("worker list {options}")).as_array().unwrap().iter().map(row),
    );
    rows.sort();
    rows
}

#[test]
fn they_are_listed_and_diffed_without_a_write() {
    let repo = three();
    repo.write(".claude/worktrees/tidy/more", "x\n");
    let worktrees =
        ["shop external null main 1 2 1", "worktree-tidy external worktree-tidy main 2 3 1"];
    assert_eq!([listed(&repo, ""), listed(&repo, "--all")], [worktrees; 2]);
    assert_eq!(
        listed(&repo, "--branches"),
        [&["lone external lone main 1 2 1"], &worktrees[..]].concat()
    );
    let id = repo.worker("tidy")["id"].as_str().unwrap().to_owned();
    for name in ["worktree-tidy", "tidy", ".claude/worktrees/tidy", &id] {
        assert_eq!(
            repo.interlock(&format!("worker path {name}")).ok(),
            repo.at(".claude/worktrees/tidy").text()
        );
        assert!(repo.interlock(&format!("worker diff {name}")).ok().contains("+++ b/more"));
    }
    assert_eq!(
        repo.json("worker diff lone --stat"),
        json!([{ "path": "lone", "added": 2, "removed": 0 }])
    );
    assert!(repo.json("worker list --size")[0]["size"].as_u64().unwrap() > 0);
    assert!(!repo.has(".git/interlock/workers.sqlite"));
    ["main", "nothing", "."]
        .iter()
        .for_each(|name| _ = repo.interlock(&format!("land {name}")).run().fails(65, "invalid"));
}

#[test]
fn they_land_on_the_main_checkouts_branch_and_stay_until_they_are_removed() {
    for strategy in &STRATEGIES[..3] {
        let repo = three();
        repo.set("interlock.landStrategy", strategy);
        repo.git("switch -qc develop");
        let (claude, codex) =
            (repo.at(".claude/worktrees/tidy"), repo.home().at(".codex/worktrees/7f/shop"));
        claude.write("rest", "x");
        let (id, lone) = (repo.worker("tidy")["id"].clone(), repo.git("rev-parse lone"));
        assert_eq!(repo.json("land --all"), json!([]));
        assert_eq!(repo.json("land tidy")["id"], id);
        repo.interlock("land lone").ok();
        codex.interlock("land").ok();
        assert_eq!(repo.git("diff --name-only main develop"), "lone\nrest\nshop\ntidy");
        assert!(claude.has("rest") && codex.has("lone") && repo.git("rev-parse lone") == lone);
        assert_eq!(codex.git("rev-parse HEAD"), repo.git("rev-parse develop"));
        assert_eq!(repo.json("land lone")["new"], false);
        assert_eq!(repo.json("worker remove --all").as_array().unwrap().len(), 3);
        assert_eq!(
            [repo.git("branch"), repo.git("worktree list").lines().count().to_string()],
            ["* develop\n  main", "1"]
        );
    }
}

#[test]
fn unlanded_work_is_removed_only_by_force_and_can_be_had_back() {
    let repo = three();
    let lone = repo.git("rev-parse lone");
    for name in ["tidy", "shop", "lone"] {
        assert!(
            repo.interlock(&format!("worker remove {name}"))
                .run()
                .fails(77, "in_use")
                .contains("has not landed")
        );
    }
    assert_eq!(repo.json("worker remove --all"), json!([]));
    for name in ["tidy", "shop"] {
        let outcome = repo.interlock(&format!("worker remove --force {name}")).run();
        assert!(outcome.ok().is_empty() && outcome.stderr.contains("checkpoint"), "{outcome:?}");
    }
    let said = repo.interlock("worker remove --force lone").run().stderr;
    assert_eq!((listed(&repo, "--branches"), repo.git("branch")), (Vec::new(), "* main".into()));
    repo.sh(quoted_command(&said, "interlock")).ok();
    assert_eq!(repo.git("rev-parse lone"), lone);
}

#[test]
fn a_branch_that_is_only_pushed_outlasts_its_worktree() {
    let repo = three();
    repo.git("update-ref refs/remotes/origin/tidy worktree-tidy");
    let outcome = repo.interlock("worker remove tidy").run();
    assert!(
        outcome.stderr.contains("kept the branch") && !repo.has(".claude/worktrees/tidy"),
        "{outcome:?}"
    );
    assert_eq!(listed(&repo, "--branches").len(), 3);
}

#[test]
fn one_that_is_being_landed_is_not_removed() {
    let repo = three();
    let gate = repo.gate("gate");
    let lander = repo.interlock("land tidy --check").arg(gate.to_string()).start();
    gate.reached();
    assert!(
        repo.interlock("worker remove -f worktree-tidy")
            .run()
            .fails(77, "in_use")
            .contains("being landed")
    );
    gate.open();
    lander.ok();
    repo.git("worktree remove .claude/worktrees/tidy");
    assert_eq!(listed(&repo, ""), ["shop external null main 1 2 1"]);
}

#[test]
fn a_conflict_is_mended_there_and_a_resumed_one_is_still_not_cleared_away() {
    let repo = three();
    repo.sh("echo theirs > tidy; git add .; git commit -qm theirs; echo mine > .env").ok();
    repo.set("interlock.prepare", "touch prepared");
    assert!(repo.interlock("land tidy").run().fails(73, "conflict").contains("tidy merge main"));
    ["tidy", "lone -- true"].iter().for_each(|rest| {
        _ = repo.interlock(&format!("run --resume {rest}")).run().fails(65, "invalid")
    });
    repo.wrap("run --resume tidy --land", "echo both > tidy").ok();
    assert!(
        repo.squeezed("tidy") == "both"
            && repo.has(".claude/worktrees/tidy/tidy")
            && !repo.has("prepared")
    );
}

#[test]
fn beside_a_bare_repository_its_default_branch_is_the_target() {
    let home = sandbox();
    home.init("seed").git("clone -q --bare . ../project.git");
    home.sh("cd project.git; git worktree add -q ../main main; git worktree add -q ../topic; touch ../topic/new").ok();
    assert_eq!(listed(&home.at("main"), "--branches"), ["topic external topic main 1 0 0"]);
    home.at("topic").interlock("land").ok();
    assert!(home.has("main/new") && home.has("topic/new"));
}

#[test]
fn a_verdict_does_not_follow_a_worktree_to_another_branch() {
    let repo = three();
    repo.interlock("land tidy").ok();
    repo.at(".claude/worktrees/tidy").git("switch -qc release");
    repo.git("update-ref refs/remotes/origin/release release");
    assert_eq!(
        (&repo.worker("release")["landing"], repo.json("worker remove --all")),
        (&Value::Null, json!([]))
    );
    repo.interlock("worker remove release").ok();
    assert_eq!(repo.git("branch --list release"), "release");
}

#[test]
fn the_main_checkouts_own_branch_lands_only_its_commits_and_only_elsewhere() {
    let repo = project();
    repo.sh("git switch -qc topic; touch new; git add .; git commit -qm new; echo dirty >> f").ok();
    let topic = repo.git("rev-parse topic");
    repo.interlock("land").run().fails(2, "usage");
    repo.interlock("land topic").run().fails(65, "invalid");
    repo.interlock("land --onto main --strategy squash -m Squashed").ok();
    assert_eq!(repo.json("land topic --onto main")["new"], false);
    repo.interlock("worker remove -f topic").run().fails(77, "in_use");
    assert_eq!(
        [repo.git("diff topic main"), repo.changes(), repo.git("rev-parse HEAD")],
        ["", " M f", &topic]
    );
}
