use super::{stored, table};
use crate::support::Run as _;

#[test]
fn workers_with_their_landings_logs_and_outcomes() {
    let repo = stored("workers-1");
    let keys = ["name", "state", "attempts", "exit_code", "branch", "landing", "conflicts"];
    assert_eq!(
        table(&repo.json("worker list"), &keys),
        [
            "landed succeeded 1 0 interlock/landed landed []",
            "conflict succeeded 1 0 interlock/conflict conflict [\"g\"]",
            "failed failed 2 3 null null []",
            "lost lost 1 null null null []",
        ]
    );
    assert_eq!(repo.json("worker show landed")["commit"], repo.git("rev-parse main"));
    assert_eq!(repo.interlock("worker logs failed").ok(), "words\nwords");
    assert_eq!(
        table(&repo.json("inbox"), &["name", "deliveries", "failure"]),
        ["conflict 1 null", "failed 5 the command exited with 4", "lost 1 null"]
    );
}

#[test]
fn a_landing_that_was_killed_before_its_ref_moved() {
    let repo = stored("advancing-1");
    assert!(repo.interlock("recover").run().stderr.contains("it has landed"));
    assert_eq!(
        ["f", "main:f"].map(|name| repo.squeezed(name)),
        ["mine234five6789", "1234five6789"]
    );
    assert_eq!(repo.changes(), " M f");
}

#[test]
fn an_external_branch_and_a_rebase_that_was_killed() {
    let repo = stored("workers-2");
    repo.sh("mv .git/tree ../tree && git worktree repair ../tree").ok();
    let keys = ["name", "state", "landing"];
    assert_eq!(
        table(&repo.json("worker list --branches"), &keys),
        ["w succeeded interrupted", "topic external landed"]
    );
    let (before, landing) = (repo.git("rev-parse main"), repo.json("land w"));
    assert!(landing["commit"] == before && landing["worktree"].is_null(), "{landing}");
    assert_eq!(repo.interlock("worker diff w --stat").ok(), "f  +1 -1\ng  +1 -1\n2 files +2 -2");
    assert_eq!(repo.interlock("worker remove --all").ok(), "removed topic");
}
