//! Saved content: its size, its soundness, what is dropped first, and who can read it.

use serde_json::{Value, json};

use crate::support::*;

fn finding(repo: &Dir, name: &str) -> Value {
    let findings = repo.json("doctor");
    let mut all = findings["checks"].as_array().unwrap().iter();
    all.find(|one| one["name"] == name).unwrap().clone()
}

/// Replaces a file as a recorded edit.
fn write_as(repo: &Dir, actor: &str, path: &str, content: &str) -> Outcome {
    repo.home().write("next", content);
    let outcome = repo.by(actor, &format!("edit --path {path} -- cp ../next {path}")).run();
    outcome.ok();
    outcome
}

fn last_operation(repo: &Dir) -> String {
    repo.json("history").as_array().unwrap().last().unwrap()["id"].as_str().unwrap().into()
}

#[test]
fn many_versions_of_a_file_take_little_more_than_one() {
    let repo = project();
    let large = noise(1, 300_000);
    for turn in 0..30 {
        write_as(&repo, "ann", "large", &format!("{large}\n{turn}\n"));
    }
    assert!(repo.json("gc")["kept_bytes"].as_u64().unwrap() < 250_000);
    repo.by("ann", "undo").ok();
    assert_eq!(repo.read("large"), format!("{large}\n28\n"));
}

#[test]
fn a_base_stays_for_as_long_as_a_delta_needs_it() {
    let repo = project();
    let large = noise(1, 50_000);
    repo.write("f", &large);
    repo.interlock("checkpoint save").ok();
    repo.write("f", format!("{large} and more"));
    let pinned = repo.interlock("checkpoint save --pin").ok();
    assert_eq!(repo.json("gc --max-size 0")["kept_bytes"].as_u64().unwrap() / 10_000, 3);
    repo.set("interlock.retention", "0");
    assert_eq!(repo.json("gc")["dropped"], 1);
    repo.git("checkout f");
    repo.interlock(&format!("checkpoint restore {pinned}")).ok();
    assert_eq!(repo.read("f"), large + " and more");
}

#[test]
fn a_damaged_copy_is_saved_afresh_before_the_file_is_discarded() {
    for content in ["small".into(), noise(1, 20_000)] {
        for discard in ["git reset -q --hard", "edit --path f -- rm f"] {
            let repo = project();
            repo.write("f", &content);
            repo.interlock("checkpoint save").ok();
            repo.sh("truncate -s 3 .git/interlock/content/*").ok();
            repo.interlock(discard).ok();
            repo.interlock("undo").ok();
            assert_eq!(repo.read("f"), content, "{discard}");
        }
    }
}

#[test]
fn damage_is_called_damage_and_stops_nothing_else() {
    let repo = project();
    assert_eq!(finding(&repo, "saved")["severity"], "ok");
    repo.write("f", noise(1, 20_000));
    let checkpoint = repo.interlock("checkpoint save").ok();
    repo.interlock("git reset -q --hard").ok();
    repo.sh("truncate -s 900 .git/interlock/content/*.zst").ok();
    for command in ["undo", &format!("checkpoint restore {checkpoint}")] {
        assert!(repo.interlock(command).run().fails(74, "io").contains("is damaged"), "{command}");
    }
    assert!(finding(&repo, "saved")["detail"].as_str().unwrap().ends_with(".zst is damaged"));
    repo.replace_as("ann", "f", "1", "A");
    repo.interlock("gc").ok();
    repo.by("ann", "commit -m mine").ok();
}

#[test]
fn a_damaged_record_keeps_its_content_and_the_rest_is_collected() {
    let repo = project();
    repo.write("f", "named by the damaged one");
    let damaged = repo.interlock("checkpoint save").ok();
    repo.sh(&format!("truncate -s -1 .git/interlock/checkpoints/{damaged}")).ok();
    repo.write("f", "named by a whole one");
    repo.interlock("checkpoint save").ok();
    repo.set("interlock.retention", "0");
    repo.interlock("gc").ok();
    assert_eq!(repo.sh("cat .git/interlock/content/*").ok(), "named by the damaged one");
    assert!(finding(&repo, "saved")["detail"].as_str().unwrap().contains(&damaged));
}

#[test]
fn no_limit_takes_the_owners_of_uncommitted_lines() {
    for (setting, value) in [("retention", "0"), ("retentionSize", "0")] {
        let repo = project();
        repo.git("worktree add -q ../w");
        let linked = repo.home().at("w");
        // The two differ, so that neither keeps the other's content alive.
        for (tree, line) in [(&repo, "A"), (&linked, "C")] {
            tree.edit_as("ann", "f", &format!("sed -i s/1/{line}/ f"));
            tree.edit_as("bob", "f", "sed -i s/9/B/ f");
        }
        linked.interlock("git stash -q").ok();
        repo.set(&format!("interlock.{setting}"), value);
        assert_ne!(repo.json("gc")["dropped"], 0);
        repo.interlock("gc").ok();
        linked.interlock("git stash pop -q").ok();
        for tree in [&repo, &linked] {
            // So that the version that the owners are known for is only in the store.
            tree.sh("sed -i s/5/U/ f").ok();
            tree.by("bob", "git reset --hard").run().fails(77, "owned");
            tree.by("bob", "commit -m mine").ok();
            assert_eq!(tree.squeezed("HEAD:f"), "12345678B", "{setting}");
        }
    }
}

#[test]
fn a_large_files_rewrites_go_before_an_older_discard_and_the_user_is_told() {
    let repo = project();
    repo.set("interlock.retentionSize", "500k");
    repo.write("only", noise(0, 100_000));
    repo.interlock("git clean -qf").ok();
    let discard = last_operation(&repo);
    repo.write("other", "so that the first is not the latest");
    repo.interlock("git clean -qf").ok();
    let said: String =
        (1..20).map(|turn| write_as(&repo, "ann", "log", &noise(turn, 100_000)).stderr).collect();
    assert!(
        said.contains("of the last day's steps") && said.contains("interlock.retentionSize"),
        "{said}"
    );
    assert!(repo.json("gc")["kept_bytes"].as_u64().unwrap() <= 512_000);
    repo.interlock(&format!("undo {discard}")).ok();
    assert_eq!(repo.read("only"), noise(0, 100_000));
}

#[test]
fn a_discard_over_the_limit_can_be_undone_and_forces_nothing_else_out() {
    let repo = project();
    repo.set("interlock.retentionSize", "50k");
    repo.edit_as("ann", "f", "sed -i s/1/A/ f");
    repo.write("big", noise(1, 200_000));
    let said = repo.interlock("git clean -qf").run().stderr;
    assert!(said.contains("`interlock undo") && said.lines().count() == 1, "{said}");
    repo.interlock("undo").ok();
    repo.by("ann", "undo").ok();
    assert_eq!((repo.read("big"), repo.changes()), (noise(1, 200_000), "?? big".into()));
}

#[test]
fn a_hook_tells_the_user_what_the_limit_has_forced_out() {
    let repo = project();
    repo.set("interlock.retentionSize", "100k");
    let hook = |event: &str| {
        let input = json!({ "hook_event_name": event, "session_id": "s", "cwd": repo.text(), "tool_name": "Bash", "tool_use_id": "1", "tool_input": { "command": "make" } });
        repo.sh("printf %s \"$0\" | interlock --as ann hook claude").arg(input.to_string()).ok()
    };
    let command = |turn| {
        hook("PreToolUse");
        repo.write("log", noise(turn, 50_000));
        hook("PostToolUse")
    };
    let said: String = (0..8).map(command).collect();
    assert!(
        said.contains(r#"{"systemMessage":"Interlock: to stay within its size limit"#),
        "{said}"
    );
}

#[test]
fn a_file_larger_than_the_memory_is_saved_and_brought_back() {
    let repo = project();
    // The limit is on private memory, so the program's own code does not count.
    let script = "truncate -s 150M big && echo end >> big && sum=$(cksum big) && ulimit -d 100000 \
        && id=$(interlock checkpoint save) && interlock git clean -qf && interlock undo \
        && rm big && interlock checkpoint restore $id && [ \"$(cksum big)\" = \"$sum\" ]";
    repo.sh(script).ok();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it needs namespaces")]
fn a_full_disk_is_named_with_a_way_out_that_works() {
    let repo = project();
    repo.mkdir("../small");
    let on_small_disk = |script: &str| {
        let script = format!(
            "mount -t tmpfs -o size=2m none ../small && cp -a . ../small && cd ../small && {script}"
        );
        repo.command("unshare").args(["-rm", "sh", "-c", &script]).run()
    };
    if on_small_disk("true").code() != Some(0) {
        return skip("a full disk, as there are no user namespaces");
    }
    let outcome = on_small_disk(
        "interlock --as ann edit --path f -- sed -i s/1/A/ f
        for turn in 1 2 3; do head -c 300000 /dev/urandom > junk && interlock git clean -qf; done
        head -c 100000 /dev/urandom > junk; cat /dev/zero > .env
        interlock git clean -qf junk && exit 1
        interlock doctor | grep 'disk is full' && interlock gc --max-size 0 && interlock git clean -qf junk \
            && interlock status",
    );
    assert!(outcome.ok().contains("changed by ann"), "{outcome:?}");
    assert!(outcome.stderr.contains("`interlock gc --max-size 0`"), "{outcome:?}");
}

/// The files below the state that hold `text`, and that others can get at.
pub fn exposed(repo: &Dir, text: &str) -> String {
    let find = "find .git/interlock -type d ! -perm /011 -prune -o -type f -perm /044 -exec grep -lF \"$0\" {} +";
    repo.sh(find).arg(text).run().stdout
}

#[test]
fn content_and_command_lines_are_for_their_owner_alone() {
    let repo = project();
    let hook = json!({ "hook_event_name": "PreToolUse", "session_id": "s", "cwd": repo.text(), "tool_name": "Bash", "tool_input": { "command": "make secret" } });
    let script = "interlock edit --path f -- sh -c 'echo secret >> f' && interlock --as bob update f -- sed s/secret/secrets/ \
        && interlock status && interlock checkpoint save --label secret && interlock once key -- echo secret \
        && interlock run --in-place -- echo secret && printf %s \"$0\" | interlock hook claude";
    repo.sh(&format!("umask 0; {script}")).arg(hook.to_string()).ok();
    let gate = repo.gate("running");
    let running =
        repo.interlock("git -c").arg(format!("alias.secret=!{gate}")).arg("secret").start();
    gate.reached();
    assert!(repo.sh("grep -rlF secret .git/interlock").ok().lines().count() >= 8);
    assert_eq!(exposed(&repo, "secret"), "");
    gate.open();
    running.ok();
}

#[test]
fn a_repository_that_git_shares_with_a_group_keeps_its_log_open_to_that_group() {
    let repo = project();
    repo.sh("git init -q --shared=group && chmod g+ws .git").ok();
    repo.edit_as("ann", "f", "echo A >> f");
    assert_eq!(repo.sh("stat -c %a .git/interlock/log").ok(), "660");
}

#[test]
fn no_command_waits_for_a_collection_longer_than_it_was_told_to() {
    let repo = project();
    repo.set("interlock.wait", "1h");
    repo.edit_as("ann", "f", "echo A >> f");
    repo.home().write("patch", r#"{"edits":[{"op":"write","path":"g","content":"x"}]}"#);
    let _collecting = repo.lock_as_collector();
    for command in [
        "apply --wait 0 ../patch",
        "edit --wait 0 --path f -- true",
        "bulk --wait 0 --checkpoint -- true",
        "undo --wait 0",
        "commit --wait 0 -m mine",
    ] {
        assert!(repo.by("ann", command).run().fails(75, "timeout").contains("gc"), "{command}");
    }
    repo.set("interlock.wait", "0");
    for command in ["git reset --hard", "git add -A", "checkpoint save"] {
        repo.by("ann", command).run().fails(75, "timeout");
    }
    assert!(repo.interlock("status").ok().contains("changed by ann"));
}
