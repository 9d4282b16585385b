//! `conflicts`.

use serde_json::{Value, json};

use crate::support::{Dir, Run as _, project};

fn found(repo: &Dir) -> String {
    repo.interlock("conflicts").ok().replace('\n', "; ")
}

#[test]
fn changes_conflict_by_their_lines_whether_committed_or_not() {
    let commit = "git add -A; git commit -qm work";
    for (one, other, paths) in [
        ("sed -i s/1/a/ f", "sed -i s/1/b/ f", json!(["f"])),
        ("sed -i s/1/a/ f", "sed -i s/9/b/ f", Value::Null),
        ("sed -i s/1/a/ f", "sed -i s/1/a/ f", Value::Null),
        ("echo a > new", "echo b > new", json!(["new"])),
        ("rm f", "sed -i s/1/b/ f", json!(["f"])),
        ("mv f g", "sed -i s/1/b/ f", Value::Null),
        ("mv f g; sed -i s/1/a/ g", "sed -i s/1/b/ f", json!(["g"])),
        ("ln -s a link", "ln -s b link", json!(["link"])),
    ] {
        let repo = project();
        let trees = [repo.work("a", one), repo.work("b", other)];
        let expected = if paths.is_null() {
            json!([])
        } else {
            json!([{ "between": ["a", "b"], "paths": paths }])
        };
        assert_eq!(repo.json("conflicts"), expected, "{one}, {other}");
        for tree in trees {
            tree.sh(commit).ok();
            assert_eq!(tree.json("conflicts"), expected, "{one}, {other}, committed");
        }
    }
}

#[test]
fn a_file_in_the_place_of_anothers_folder_conflicts() {
    let repo = project();
    repo.work("a", "echo a > new");
    repo.work("b", "mkdir new; echo b > new/file");
    assert!(found(&repo).starts_with("a and b: new"), "{}", found(&repo));
}

#[test]
fn the_target_counts_with_its_checkouts_uncommitted_changes_and_only_as_itself() {
    let repo = project();
    repo.work("old", "sed -i s/1/old/ f");
    repo.sh("sed -i s/1/main/ f").ok();
    assert_eq!(found(&repo), "old and main: f");
    repo.git("commit -qam main");
    repo.work("new", "rm a.txt");
    repo.sh("git worktree add -q ../x main~; sed -i s/1/x/ ../x/f").ok();
    assert_eq!(found(&repo), "old and main: f; old and x: f; x and main: f");
    repo.sh("git worktree remove --force ../x; git switch -qc elsewhere").ok();
    assert_eq!(found(&repo), "old and main: f");
    assert!(repo.interlock("worker list").ok().contains("conflicts with main"));
    let listed = repo.json("worker list");
    assert_eq!(
        [&listed[0]["conflicts_with"], &listed[1]["conflicts_with"]],
        [&json!([{ "name": "main", "paths": ["f"] }]), &json!([])]
    );
}

#[test]
fn work_that_has_landed_conflicts_no_more() {
    let repo = project();
    repo.work("a", "sed -i s/1/a/ f");
    repo.sh("git commit -q --allow-empty -m moved; interlock land a --strategy squash --keep; sed -i s/a/later/ f").ok();
    assert_eq!(found(&repo), "");
}

#[test]
fn it_writes_nothing_and_waits_for_nobody() {
    let repo = project();
    let tree = repo.work("a", "sed -i s/1/a/ f; echo a > new");
    repo.work("b", "sed -i s/1/b/ f; echo b > new; git add f");
    repo.sh("git config --global --remove-section user; git config user.useConfigOnly true").ok();
    let bulk = tree.hold("bulk");
    let all =
        "find . ../repo.workers -type f ! -path '*/.git/interlock/*' -printf '%p %i %T@\\n' | sort";
    let before = repo.sh(all).ok();
    assert_eq!((found(&repo), repo.sh(all).ok()), ("a and b: f, new".into(), before));
    bulk.release();
}

#[test]
fn detached_worktrees_of_one_name_go_by_their_paths() {
    let repo = project();
    repo.sh(
        "for id in 1 2; do git worktree add -q --detach ../$id/app; echo $id > ../$id/app/f; done",
    )
    .ok();
    let [one, other] = [1, 2].map(|id| format!("{}/{id}/app", repo.home().text()));
    assert_eq!(repo.json("conflicts")[0]["between"], json!([one, other]));
    let listed = repo.json("worker list");
    let first = listed.as_array().unwrap().iter().find(|row| row["worktree"] == one).unwrap();
    assert_eq!(first["conflicts_with"][0]["name"], other);
}
