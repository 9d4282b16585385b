//! Disks that ignore letter case and Unicode form.

use super::*;

const COMPOSED: &str = "caf\u{e9}";
const DECOMPOSED: &str = "cafe\u{301}";

/// Runs a test in a repository on such a disk. Its `src/cart.js` has the committed lines `1` to `9`.
fn folding(test: impl FnOnce(Dir)) {
    let backing = sandbox().mkdir("backing");
    let repo = backing.mkdir("repo");
    let start = "git init -q --template= && mkdir src && seq 9 > src/cart.js && git add . \
        && git commit -qm first && git config core.ignoreCase true \
        && git config core.checkStat minimal && git config interlock.hookLease 10m";
    repo.sh(start).ok();
    if backing.has("REPO") {
        test(repo);
    } else if let Some(_disk) = Disk::mount(&backing, "disk", "folds") {
        test(backing.home().at("disk/repo"));
    }
}

fn apply(repo: &Dir, actor: &str, patch: &str) -> Command {
    let mut command = repo.sh("printf %s \"$0\" | interlock apply --wait 60");
    command.arg(patch).env("INTERLOCK_ACTOR", actor);
    command
}

fn envelope(body: &str) -> String {
    format!("*** Begin Patch\n{body}\n*** End Patch\n")
}

fn listing(repo: &Dir, folder: &str) -> String {
    repo.command("ls").arg(folder).ok().replace('\n', " ")
}

/// The owned lines, as in `ann:two bob:eight`.
fn blame(repo: &Dir, path: &str) -> String {
    let lines = repo.json(&format!("blame {path}"));
    let owned = |line: &Value| {
        Some(format!("{}:{}", line["actor"].as_str()?, line["text"].as_str()?.trim_end()))
    };
    Vec::from_iter(lines.as_array().unwrap().iter().filter_map(owned)).join(" ")
}

#[test]
fn locks_hold_for_every_spelling_of_a_path_and_of_the_checkout() {
    folding(|repo| {
        let shouted = repo.at("../REPO/SRC");
        let holder = repo.hold(&format!("edit --path src/cart.js --path new/{COMPOSED}"));
        let take =
            |path: &str| shouted.interlock(&format!("edit --wait 0 --path {path} -- true")).run();
        for path in ["Cart.js", ".", &format!("../NEW/{DECOMPOSED}")] {
            take(path).fails(75, "timeout");
        }
        take("other.js").ok();
        holder.release();

        let holder = repo.hold("bulk");
        assert!(!shouted.admits_edits());
        holder.release();
        let lock =
            "env -i PATH=\"$PATH\" HOME=\"$HOME\" interlock -C ../REPO lock x --wait 0 -- true";
        repo.wrap("lock x", lock).run().fails(75, "timeout");

        repo.set("interlock.wait", "0");
        let gate = repo.gate("hook");
        repo.mkdir(".git/hooks").script("reference-transaction", &format!("rm \"$0\"; {gate}"));
        // With `-c`, Git itself is asked where the config is.
        let renaming = shouted.interlock("git -c a.b=c branch -m other").start();
        gate.reached();
        repo.interlock("git config x.y z").run().fails(75, "timeout");
        gate.open();
        renaming.ok();
    });
}

#[test]
fn claims_cover_every_spelling() {
    folding(|repo| {
        let token = repo.by("ann", &format!("claim 'SRC/*.JS' Docs/{COMPOSED}")).ok();
        for glob in ["src/cart.js", "'src/c*.js'", &format!("docs/{DECOMPOSED}")] {
            repo.by("bob", &format!("claim {glob}")).run().fails(77, "claimed");
        }
        apply(&repo, "bob", &envelope("*** Add File: src/New.js\n+new")).run().fails(77, "claimed");
        let again = format!("claim 'src/*.js' docs/{DECOMPOSED}");
        assert_eq!(repo.by("ann", &again).ok(), token);
        repo.by("ann", "release 'src/*.Js'").ok();
        repo.by("bob", "claim src/cart.js").ok();
    });
}

#[test]
fn a_hook_that_names_a_file_in_another_spelling_means_that_file() {
    folding(|repo| {
        let (ann, bob) = (Player::claude(&repo, "ann"), Player::claude(&repo, "bob"));
        let shouted = repo.path.parent().unwrap().join("REPO/SRC/Cart.js");
        bob.reads("Src/CART.js");
        ann.uses(
            &edit(shouted.to_str().unwrap(), "2", "two"),
            "ed=$(sed s/2/two/ src/cart.js); echo \"$ed\" > SRC/Cart.js",
        );
        let denial = bob.is_denied(&write("src/Cart.JS", "mine\n"));
        assert_says(&denial, &["src/cart.js has been changed by ann since you read it"]);
        assert_eq!(owners(&repo), "ann: src/cart.js");
        assert_eq!(blame(&repo, "SRC/CART.JS"), "ann:two");
        assert_says(&repo.interlock("history SRC/CART.JS").ok(), &["ann"]);
        repo.by("ann", "undo").ok();
        assert_eq!(repo.changes(), "");
    });
}

#[test]
fn a_writer_that_waited_for_a_new_file_finds_it_in_the_first_writers_spelling() {
    folding(|repo| {
        let (ann, bob) = (Player::claude(&repo, "ann"), Player::claude(&repo, "bob"));
        let first = write("Lib/New.js", "1\n2\n");
        ann.begin(&first);
        let second = bob.start_hook("PreToolUse", write("lib/new.js", "bob's\n"));
        repo.until_waiters(1);
        let change = envelope("*** Update File: LIB/NEW.JS\n@@\n-2\n+two");
        let third = repo.queue(2, &mut apply(&repo, "cy", &change));
        let fourth =
            repo.queue(3, repo.by("di", "update lib/NEW.js --").args(["sh", "-c", "cat; echo 3"]));
        repo.write("Lib/New.js", "1\n2\n");
        ann.after(&first);
        assert_says(
            &answer(second).to_string(),
            &["deny", "Lib/New.js has uncommitted content by ann"],
        );
        third.ok();
        fourth.ok();
        assert_eq!(blame(&repo, "lib/new.js"), "ann:1 cy:two di:3");
    });
}

#[test]
fn a_patch_may_name_one_file_in_several_spellings() {
    folding(|repo| {
        let patch = format!(
            "*** Update File: src/cart.js\n@@\n-2\n+two\n*** Update File: SRC/Cart.js\n@@\n-8\n+eight\n\
            *** Add File: New/{COMPOSED}\n+a\n*** Update File: new/{DECOMPOSED}\n@@\n-a\n+b\n\
            *** Add File: NEW/other\n+c"
        );
        apply(&repo, "ann", &envelope(&patch)).ok();
        assert_eq!(repo.squeezed("src/cart.js"), "1two34567eight9");
        assert_eq!(owners(&repo), format!("ann: New/{COMPOSED} New/other src/cart.js"));
        assert_eq!(repo.read(&format!("new/{DECOMPOSED}")), "b\n");
        let twice = envelope("*** Add File: x\n+one\n*** Add File: X\n+two");
        apply(&repo, "ann", &twice).run().fails(73, "conflict");

        repo.home().sh("mkdir copy && echo 1 > copy/y && echo 2 > copy/Y").ok();
        if listing(&repo.home(), "copy") == "Y y" {
            let sync = repo.interlock("sync --name copy").arg(repo.home().path.join("copy")).run();
            assert_says(&sync.fails(73, "conflict"), &["are one file on this disk"]);
        }
        assert_eq!(listing(&repo, "."), "New src");
    });
}

#[test]
fn a_patch_that_renames_only_the_case_loses_nothing() {
    folding(|repo| {
        repo.replace_as("ann", "src/cart.js", "2", "two");
        let rename = "*** Update File: SRC/cart.js\n*** Move to: SRC/Cart.js\n@@\n-8\n+eight";
        apply(&repo, "bob", &envelope(rename)).ok();
        assert_eq!(listing(&repo, "src"), "Cart.js");
        // Git goes on calling it by the name in the index.
        repo.replace_as("cy", "src/Cart.js", "5", "five");
        assert_eq!(blame(&repo, "src/Cart.js"), "ann:two cy:five bob:eight");
        repo.by("cy", "undo").ok();
        repo.by("bob", "undo").ok();
        assert_eq!(listing(&repo, "src"), "cart.js");
        assert_eq!(repo.squeezed("src/cart.js"), "1two3456789");

        // Git puts the new name first.
        repo.write("b", "same\n");
        let diff = "--- /dev/null\n+++ b/B\n@@ -0,0 +1 @@\n+same\n--- a/b\n+++ /dev/null\n@@ -1 +0,0 @@\n-same\n";
        apply(&repo, "bob", diff).ok();
        assert_eq!(listing(&repo, "."), "B src");
        repo.by("bob", "undo").ok();
        assert_eq!((listing(&repo, "."), repo.read("b")), ("b src".into(), "same\n".into()));
    });
}

#[test]
#[cfg(debug_assertions)]
fn a_rename_of_only_the_case_that_is_cut_short_leaves_the_file() {
    folding(|repo| {
        let rename = r#"{"edits": [{"op": "rename", "path": "src/cart.js", "to": "src/Cart.js"}]}"#;
        // A power cut may keep a draft's record, and lose its slots.
        for (step, loss) in
            [("place#1", "true"), ("rename#1", "rm .git/interlock/applying/*/[0-9]")]
        {
            let killed =
                apply(&repo, "ann", rename).env("INTERLOCK_FAULT", format!("kill {step}")).run();
            assert_eq!(killed.code(), Some(137), "{killed:?}");
            repo.sh(loss).ok();
            repo.interlock("recover").ok();
            assert_eq!(listing(&repo, "src").to_lowercase(), "cart.js");
            assert_eq!(repo.squeezed("src/cart.js"), "123456789");
            repo.sh("mv src/cart.js aside && mv aside src/cart.js").ok();
        }
    });
}

#[test]
fn a_command_that_renames_only_the_case_keeps_the_owners() {
    folding(|repo| {
        let bob = Player::claude(&repo, "bob");
        repo.edit_as("ann", "NEW.JS", "echo new > new.js");
        // GNU `mv` refuses to do this in one step.
        let rename = "mv new.js aside && mv aside New.js";
        bob.hears(&bash(rename), rename);
        assert_eq!(blame(&repo, "new.js"), "ann:new");
        repo.by("bob", "undo").ok();
        assert_eq!(listing(&repo, "."), "new.js src");
        repo.sh("mv new.js aside && mv aside NEW.js").ok();
        assert_eq!(blame(&repo, "new.js"), "ann:new");

        repo.edit_as("ann", "lib", "mkdir lib && echo a > lib/a");
        bob.hears(&bash("make tidy"), "mv lib aside && mv aside Lib && echo b > Lib/b");
        let history = repo.interlock("history").ok();
        assert!(history.contains("Lib/b") && !history.contains("lib/b"), "{history}");
        repo.sh("rm Lib/b").ok();
        repo.edit_as("cy", "lib/a", "mv Lib/a aside && mv aside Lib/A");
        assert_eq!(owners(&repo), "ann: Lib/A NEW.js");
    });
}

#[test]
fn git_mv_of_only_the_case_can_be_committed_and_brought_back() {
    folding(|repo| {
        repo.replace_as("ann", "src/cart.js", "2", "two");
        repo.at("../REPO").by("ann", "git mv src/cart.js src/Cart.js").ok();
        assert_eq!(blame(&repo, "src/cart.js"), "ann:two");
        repo.by("ann", "git reset -q --hard").ok();
        assert_eq!(repo.changes(), "");
        repo.by("ann", "undo").ok();
        assert_eq!(listing(&repo, "src"), "Cart.js");
        repo.by("ann", "commit -m rename").ok();
        assert_eq!(repo.git("ls-tree -r --name-only HEAD"), "src/Cart.js");
        assert_eq!(repo.squeezed("HEAD:src/Cart.js"), "1two3456789");
    });
}

#[test]
fn a_disk_that_tells_spellings_apart_has_a_file_for_each() {
    let repo = stage();
    if repo.has("F") {
        return skip("a disk that tells spellings apart");
    }
    repo.set("core.ignoreCase", "true");
    repo.set("core.precomposeUnicode", "true");
    repo.by("ann", &format!("claim f 'g*' {COMPOSED}")).ok();
    let holder = repo.hold(&format!("--as ann edit --path {COMPOSED}"));
    let patch = format!("*** Add File: F\n+1\n*** Add File: G\n+2\n*** Add File: {DECOMPOSED}\n+3");
    apply(&repo, "bob", &envelope(&patch)).ok();
    holder.release();
    apply(&repo, "bob", &envelope("*** Update File: F\n@@\n-1\n+one")).ok();
    assert_eq!([repo.squeezed("f"), repo.squeezed("F")], ["123456789", "one"]);
}
