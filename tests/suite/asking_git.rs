//! Cases in which an imitation of Git would give another answer than Git does.

use std::fs;
use std::os::unix::fs::PermissionsExt as _;

use crate::support::{Dir, Run as _, eventually, repository, sandbox, skip};

fn edit(repo: &Dir, actor: &str, path: &str, content: &str) {
    repo.wrap(&format!("--as {actor} edit --path {path}"), &format!("printf '{content}' > {path}"))
        .ok();
}

/// Gives `main` and a new branch `other` one commit each, which conflict in `a.txt`.
fn diverge(repo: &Dir) {
    repo.sh("set -e; git switch -qc other; echo other > a.txt; git commit -qam other
             git switch -q main; echo main > a.txt; git commit -qam main")
        .ok();
}

#[test]
fn an_unfinished_am_is_named_and_its_hint_works() {
    let repo = repository();
    diverge(&repo);
    repo.sh("git format-patch -1 --stdout other | git am; test -e .git/rebase-apply/applying").ok();
    edit(&repo, "ann", "b.txt", "new");
    let outcome = repo.interlock("--as ann commit -m change").run();
    assert!(outcome.stderr.contains("an am is unfinished"), "{}", outcome.stderr);
    assert!(outcome.stderr.contains("`git am --abort`") && !outcome.stderr.contains("rebase"));
    repo.git("am --abort");
    repo.interlock("--as ann commit -m change").ok();
}

#[test]
fn anothers_unfinished_pick_or_revert_is_seen_in_a_reftable() {
    for (command, target) in [("cherry-pick", "other"), ("revert", "other")] {
        let repo = sandbox().mkdir("repo");
        if repo.sh("git init -q --ref-format=reftable").run().code() != Some(0) {
            return skip("this Git has no reftable");
        }
        repo.sh("echo one > a.txt; git add a.txt; git commit -qm first").ok();
        diverge(&repo);
        assert_eq!(
            repo.interlock(&format!("--as ann git {command} {target}")).run().code(),
            Some(1)
        );
        let refused = repo.interlock(&format!("--as bo git {command} --abort")).run();
        assert!(
            refused.stderr.contains(&format!("ann has an unfinished {command}")),
            "{}",
            refused.stderr
        );
        repo.interlock(&format!("--as ann git {command} --abort")).ok();

        // The same one, begun again by the user, is not ann's.
        assert_eq!(repo.sh(&format!("git {command} {target}")).run().code(), Some(1));
        repo.interlock(&format!("--as bo git {command} --abort")).ok();
    }
}

#[test]
fn a_setting_is_true_or_false_as_git_reads_it() {
    for value in ["00", "0x0", "0k", "-0", "+0", "Off", "", "01", "0x10", "1k", "-1", "YES"] {
        let repo = repository();
        repo.command("git").args(["config", "--", "core.fileMode", value]).ok();
        repo.chmod("a.txt", 0o755);
        edit(&repo, "ann", "a.txt", "changed");
        repo.interlock("--as ann commit -m change a.txt").ok();
        let is_true = repo.git("config --type=bool core.fileMode") == "true";
        assert_eq!(repo.git("ls-tree HEAD a.txt").starts_with("100755"), is_true, "{value}");
    }
}

#[test]
fn a_guarded_diff_outlives_any_clean_up_of_the_git_folder() {
    for clean_up in ["find .git -name '*.lock' -delete", "rm .git/interlock/index-shield/[36]*"] {
        let repo = repository();
        repo.interlock("git diff").ok();
        repo.sh(&format!("{clean_up}; touch -d '1 minute ago' a.txt")).ok();
        let index = fs::read(repo.path.join(".git/index")).unwrap();
        assert_eq!(repo.interlock("git diff").ok(), "");
        assert_eq!(fs::read(repo.path.join(".git/index")).unwrap(), index);
        repo.sh("echo staged > a.txt; git add a.txt").ok();
        assert_eq!(repo.interlock("git diff").ok(), "", "{clean_up}");
    }
}

#[test]
fn a_dot_git_folder_that_is_no_repository_neither_joins_nor_splits() {
    let outer = sandbox().mkdir("outer");
    outer.write(".git/HEAD", "ref: refs/heads/main\n");
    outer.mkdir("one").interlock("--as ann facts put note text").ok();
    assert!(outer.at("one").interlock("facts get note").ok().contains("text"));
    assert!(!outer.mkdir("two").interlock("facts get note").run().stdout.contains("text"));
    assert!(!outer.has(".git/interlock"));

    let repo = repository();
    repo.sh("mkdir src; echo old > src/main; git add src; git commit -qm src").ok();
    repo.write("src/.git/HEAD", "ref: refs/heads/main\n");
    edit(&repo.at("src"), "ann", "main", "anns\\n");
    assert_ne!(repo.at("src").interlock("--as bo git reset --hard").run().code(), Some(0));
    repo.home().write("patch", "--- a/src/main\n+++ b/src/main\n@@ -1 +1 @@\n-anns\n+patched\n");
    repo.interlock("--as ann apply ../patch").ok();
    assert_eq!(repo.read("src/main"), "patched\n");
}

/// A repository whose `deps.lock` has nine lines and the given attribute.
fn with_lock_file(attribute: &str) -> Dir {
    let repo = repository();
    repo.write(".gitattributes", format!("deps.lock {attribute}\n"));
    repo.set("merge.special.driver", "false");
    repo.sh("seq 9 > deps.lock; git add -A; git commit -qm lock").ok();
    repo
}

const MERGE_ATTRIBUTES: [(&str, bool); 6] = [
    ("merge", true),
    ("merge=undefined", true),
    ("-merge", false),
    ("binary", false),
    ("merge=binary", false),
    ("merge=special", false),
];

#[test]
fn a_landing_merges_into_uncommitted_lines_only_where_the_attribute_allows() {
    for (attribute, merges) in MERGE_ATTRIBUTES {
        for stage in ["true", "git add deps.lock; seq 9 > deps.lock"] {
            let repo = with_lock_file(attribute);
            repo.interlock("run --name job -- sed -i s/1/worker/ deps.lock").ok();
            repo.sh(&format!("sed -i s/9/local/ deps.lock; {stage}")).ok();
            let has_landed = repo.interlock("land job").run().code() == Some(0);
            assert_eq!(
                (has_landed, repo.read("deps.lock").contains("worker")),
                (merges, merges),
                "{attribute}"
            );
            assert!((repo.read("deps.lock") + &repo.git("show :deps.lock")).contains("local"));
        }
    }
}

#[test]
fn undo_and_sync_merge_lines_only_where_the_attribute_allows() {
    for (attribute, merges) in MERGE_ATTRIBUTES {
        let repo = with_lock_file(attribute);
        repo.interlock("--as ann edit --path deps.lock -- sed -i s/1/ann/ deps.lock").ok();
        repo.sh("sed -i s/9/local/ deps.lock").ok();
        assert_eq!(repo.interlock("--as ann undo").run().code() == Some(0), merges, "{attribute}");
        assert_eq!(repo.read("deps.lock").contains("ann"), !merges);

        let repo = with_lock_file(attribute);
        repo.sh("mkdir ../copy; cp deps.lock ../copy; interlock sync --name copy ../copy").ok();
        repo.sh("sed -i s/1/copy/ ../copy/deps.lock; sed -i s/9/local/ deps.lock").ok();
        assert_eq!(
            repo.interlock("sync --name copy ../copy").run().code() == Some(0),
            merges,
            "{attribute}"
        );
        assert_eq!(repo.read("deps.lock").contains("copy"), merges);
    }
}

#[test]
fn a_commit_waits_for_a_lock_of_git_in_any_language_and_names_one_that_stays() {
    let repo = repository();
    edit(&repo, "ann", "a.txt", "changed");
    repo.write(".git/index.lock", "");
    let outcome = repo.interlock("--as ann commit -m change").run();
    assert!(outcome.stderr.contains("another Git holds") && outcome.stderr.contains("index.lock"));

    // This Git's messages say nothing, and the lock goes only after it has failed on it.
    let real = repo.sh("command -v git").ok();
    let failed = format!("{real} \"$@\" 2>/dev/null && exit; status=$?");
    repo.home().script(
        "bin/git",
        &format!("{failed}; [ \"$1\" = update-index ] && rm .git/index.lock; exit $status"),
    );
    repo.interlock("--as ann commit -m change").ok();
    assert_eq!(repo.git("show HEAD:a.txt"), "changed");
}

/// The setting `interlock.settler` shows what a bulk change has read: each value prints itself.
struct Settlers(Dir);

impl Settlers {
    /// Returns what the settlers printed, and whether Git was asked.
    fn run(&self) -> (String, bool) {
        let outcome = self.0.interlock("bulk -- true").env("INTERLOCK_LOG", "1").run();
        assert_eq!(outcome.code(), Some(0), "{}", outcome.stderr);
        let printed: Vec<&str> =
            outcome.stderr.lines().filter_map(|line| line.strip_prefix("settler ")).collect();
        (printed.join(" "), outcome.stderr.contains("config --list"))
    }

    /// Runs until the answer comes from the cache, which must say the same.
    #[track_caller]
    fn are(&self, expected: &str) {
        eventually("the config was cached", || {
            let (printed, has_asked) = self.run();
            assert_eq!(printed, expected);
            !has_asked
        });
    }

    fn add(&self, file: &str, name: &str) {
        self.0
            .sh(&format!("git config -f {file} --add interlock.settler 'echo settler {name}'"))
            .ok();
    }
}

#[test]
fn cached_config_follows_every_file_that_git_reads_or_looks_for() {
    let settlers = Settlers(repository());
    let repo = &settlers.0;
    settlers.are("");
    settlers.add(".git/config", "local");
    settlers.are("local");
    repo.home().mkdir(".config/git");
    settlers.add("~/.config/git/config", "user");
    settlers.are("user local");

    repo.set("include.path", "../../later");
    settlers.are("user local");
    settlers.add("~/later", "included");
    settlers.are("user local included");
    // The same size, in the same inode.
    repo.sh("text=$(sed s/included/replaced/ ~/later); echo \"$text\" > ~/later").ok();
    settlers.are("user local replaced");
    repo.sh("rm ~/later").ok();
    settlers.are("user local");

    let other = repo.interlock("bulk -- true").env("GIT_CONFIG_GLOBAL", "/dev/null").run();
    assert_eq!(other.stderr, "settler local\n");
}

#[test]
fn cached_config_follows_the_branch() {
    for format in ["files", "reftable"] {
        let settlers = Settlers(repository());
        if settlers.0.sh(&format!("[ {format} = files ] || (git init -q --ref-format=reftable new && rm -r .git && mv new/.git .)")).run().code() != Some(0) {
            return skip("this Git has no reftable");
        }
        settlers.add("~/topic", "topic");
        settlers.0.set("includeIf.onbranch:topic.path", "~/topic");
        settlers.are("");
        settlers.0.git("switch -qc topic");
        settlers.are("topic");
    }
}

#[test]
fn settings_that_can_hold_passwords_are_not_cached() {
    let settlers = Settlers(repository());
    settlers.0.set("remote.origin.url", "https://user:hunter2@example.com/repo");
    settlers.0.set("http.extraHeader", "Authorization: hunter2");
    settlers.add(".git/config", "local");
    settlers.are("local");
    let cache = settlers.0.sh("cat ~/.cache/interlock/config/* | tr -cd '[:print:]'").ok();
    assert!(cache.contains("settler local") && !cache.contains("hunter2"), "{cache}");
}

#[test]
fn the_system_config_is_wherever_gits_launcher_puts_it() {
    let settlers = Settlers(repository());
    let home = settlers.0.home();
    settlers.are("");
    let real = home.sh("command -v git").ok();
    home.script(
        "bin/git",
        &format!("unset GIT_CONFIG_NOSYSTEM; GIT_CONFIG_SYSTEM=~/system exec {real} \"$@\""),
    );
    if home.sh("git var GIT_CONFIG_SYSTEM").run().code() == Some(0) {
        settlers.are("");
    }
    settlers.add("~/system", "system");
    settlers.are("system");
}

#[test]
fn config_that_changes_while_git_reads_it_is_not_cached() {
    let settlers = Settlers(repository());
    let home = settlers.0.home();
    let real = home.sh("command -v git").ok();
    let late = format!("{real} config interlock.settler 'echo settler late'");
    home.script("bin/git", &format!("{real} \"$@\" || exit; if [ \"$2\" = --list ] && mkdir ~/once 2>/dev/null; then {late}; fi"));
    assert_eq!(settlers.run().0, "");
    settlers.are("late");
}

#[test]
fn a_damaged_foreign_or_unwritable_cache_only_costs_time() {
    let settlers = Settlers(repository());
    let home = settlers.0.home();
    settlers.add(".git/config", "local");
    settlers.are("local");
    for entry in fs::read_dir(home.path.join(".cache/interlock/config")).unwrap() {
        let file = entry.unwrap().path();
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0);
        let forged = bstr::ByteSlice::replace(
            &fs::read(&file).unwrap()[..],
            "settler local",
            "settler wrong",
        );
        fs::write(file, forged).unwrap();
    }
    assert_eq!(settlers.run(), ("local".into(), true));

    if rustix::process::geteuid().is_root() {
        settlers.are("local");
        home.sh("chown nobody .cache/interlock/config/*").ok();
        assert_eq!(settlers.run(), ("local".into(), true));
    }

    home.sh("rm -r .cache; touch .cache").ok();
    assert_eq!(settlers.run(), ("local".into(), true));
}

#[test]
fn without_git_a_bulk_change_runs_unless_a_setting_would_be_ignored() {
    let repo = repository();
    let bulk = || {
        repo.interlock("bulk -- /bin/sh -c true").env("PATH", repo.home().path.join("bin")).run()
    };
    bulk().ok();
    repo.set("interlock.settler", "false");
    assert!(bulk().stderr.contains("Git is not on PATH"));
}

#[test]
fn a_branch_that_stays_locked_fails_the_commit_and_leaves_the_index_as_it_was() {
    let repo = repository();
    edit(&repo, "ann", "a.txt", "changed");
    repo.write(".git/refs/heads/main.lock", "");
    let outcome = repo.interlock("--as ann commit -m change").run();
    assert!(
        outcome.stderr.contains("`git update-ref") && outcome.stderr.contains("main.lock"),
        "{}",
        outcome.stderr
    );
    assert_eq!(repo.git("diff --cached --name-only"), "");
    repo.sh("rm .git/refs/heads/main.lock; interlock --as ann commit -m change").ok();
}
