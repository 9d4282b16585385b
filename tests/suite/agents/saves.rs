//! Saves that an editor announces, during commands that would otherwise be credited with them.

use super::*;

fn announce(repo: &Dir, event: &str) {
    let answer = call_hook(repo, "generic", &json!({ "version": 1, "event": event, "path": "f" }));
    assert_eq!(answer, json!({ "version": 1 }));
}

fn owner_of_each_line(repo: &Dir) -> String {
    let lines = repo.json("blame f");
    let owner = |line: &Value| {
        format!("{}:{}", line["text"].as_str().unwrap(), line["actor"].as_str().unwrap_or("user"))
    };
    lines.as_array().unwrap().iter().map(owner).collect::<Vec<_>>().join(" ")
}

/// `save` changes line 5, between two writes of a command that names the file.
fn around(save: impl FnOnce(&Dir)) -> String {
    let repo = stage();
    let (ann, command) =
        (Player::claude(&repo, "ann"), bash("sed -i s/1/A/ f; make; sed -i s/9/B/ f"));
    ann.begin(&command);
    repo.sh("sed -i s/1/A/ f").ok();
    save(&repo);
    repo.sh("sed -i s/9/B/ f").ok();
    ann.after(&command);
    owner_of_each_line(&repo)
}

#[test]
fn a_save_is_the_users_only_if_it_is_announced() {
    let save = |events: [Option<&str>; 2]| {
        around(|repo| {
            events[0].inspect(|event| announce(repo, event));
            repo.sh("sed -i s/5/U/ f").ok();
            events[1].inspect(|event| announce(repo, event));
        })
    };
    assert_eq!(save([None, None]), "A:ann U:ann B:ann");
    assert_eq!(save([Some("before_save"), Some("after_save")]), "A:ann U:user B:ann");
    assert_eq!(save([None, Some("after_save")]), "A:user U:user B:ann");
}

#[test]
fn a_command_that_ends_in_the_middle_of_a_save_gets_none_of_it() {
    let repo = stage();
    let (ann, command) = (Player::claude(&repo, "ann"), bash("prettier --write f"));
    ann.begin(&command);
    announce(&repo, "before_save");
    // As an editor does that keeps a backup.
    repo.sh("mv f ~/backup").ok();
    assert_eq!(Told::of(&ann.after(&command)), Told::default());
    ann.begin(&command);
    repo.sh("sed s/5/U/ ~/backup > f").ok();
    ann.after(&command);
    announce(&repo, "after_save");
    assert_eq!(owner_of_each_line(&repo), "U:user");
    let rows = repo.json("history f");
    assert!(rows.as_array().unwrap().iter().all(|row| row["actor"].is_null()), "{rows}");
    ann.runs("sed -i s/1/A/ f");
    assert_eq!(owner_of_each_line(&repo), "A:ann U:user");
}

#[test]
fn a_save_leaves_nothing_where_interlock_has_never_been() {
    let repo = project();
    ["before_save", "after_save"].iter().for_each(|event| announce(&repo, event));
    assert!(!repo.has(".git/interlock"));
}

fn snippet(language: &str) -> &'static str {
    let manual = include_str!("../../../docs/hooks.md");
    manual.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap()
}

fn until_recorded(repo: &Dir) {
    let is_users = |row: &Value| row["actor"].is_null();
    eventually("the save was logged", || {
        repo.json("history f").as_array().unwrap().iter().any(is_users)
    });
}

#[test]
fn the_manuals_snippet_for_neovim() {
    let Some(neovim) = std::env::var_os("INTERLOCK_TEST_NEOVIM") else {
        return skip("Neovim, as INTERLOCK_TEST_NEOVIM is not set");
    };
    let owners = around(|repo| {
        repo.home().write("init.lua", snippet("lua"));
        repo.command(neovim)
            .args(["--headless", "-n", "-u", "../init.lua", "+%s/5/U/", "+wq", "f"])
            .ok();
        until_recorded(repo);
    });
    assert_eq!(owners, "A:ann U:user B:ann");
}

#[test]
fn the_manuals_snippet_for_vs_code() {
    const EDITOR: &str = r#"
        const fs = require("node:fs"), document = { fileName: `${process.cwd()}/f` };
        require("../extension.js").activate({ subscriptions: [] });
        const { will, did } = require("../node_modules/vscode").listeners;
        will({ document, waitUntil: (ready) => ready.then(() => {
            fs.writeFileSync("f", fs.readFileSync("f", "utf8").replace("5", "U"));
            did(document);
        }) });"#;
    const API: &str = "const listeners = exports.listeners = {};
        exports.workspace = {
            onWillSaveTextDocument: (listener) => listeners.will = listener,
            onDidSaveTextDocument: (listener) => listeners.did = listener,
        };";
    if std::env::var_os("INTERLOCK_TEST_NODE_MODULES").is_none() {
        return skip("Node.js, as INTERLOCK_TEST_NODE_MODULES is not set");
    }
    let owners = around(|repo| {
        repo.home().write("extension.js", snippet("js"));
        repo.home().write("node_modules/vscode/index.js", API);
        repo.command("node").args(["-e", EDITOR]).ok();
    });
    assert_eq!(owners, "A:ann U:user B:ann");
}
