use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");

/// `append` takes a file and a line.
fn appends_as_an_edit(repo: &Dir, append: impl Fn() -> Command) {
    let bulk = repo.hold("bulk");
    let start = |(place, name): (usize, &str)| {
        repo.queue(place + 1, append().args(["a.txt", name]).env("INTERLOCK_ACTOR", name))
    };
    let writers: Vec<Running> = ["ann", "bob", "cy"].into_iter().enumerate().map(start).collect();
    assert_eq!(repo.read("a.txt"), "one\n");
    bulk.release();
    writers.into_iter().for_each(|writer| drop(writer.ok()));
    assert_eq!(repo.sh("sort a.txt | xargs").ok(), "ann bob cy one");
    assert_eq!(repo.json("status")["actors"].as_array().unwrap().len(), 3);

    let failed = append().args(["missing", "x"]).run();
    assert!(!failed.status.success() && repo.is_free(), "{failed:?}");
    repo.by("ann", "claim a.txt").ok();
    let refused = append().args(["a.txt", "dan"]).run();
    assert!(refused.stderr.contains("claimed") && refused.stderr.contains(" 77"), "{refused:?}");
    assert!(!refused.status.success() && !repo.read("a.txt").contains("dan"));
}

#[test]
fn hold_from_python() {
    let Some(python) = std::env::var_os("INTERLOCK_TEST_PYTHON") else {
        return skip("the Python example, as INTERLOCK_TEST_PYTHON is not set");
    };
    let repo = repository();
    appends_as_an_edit(&repo, || {
        let mut command = repo.command(&python);
        command.arg(format!("{EXAMPLES}/hold.py"));
        command
    });
}

#[test]
fn hold_from_typescript() {
    let modules = std::env::var_os("INTERLOCK_TEST_NODE_MODULES").map(PathBuf::from);
    let Some(modules) = modules.filter(|modules| modules.join(".bin/tsc").exists()) else {
        return skip("the TypeScript example, as INTERLOCK_TEST_NODE_MODULES has no typescript");
    };
    let repo = repository();
    let options =
        "--strict --skipLibCheck --module nodenext --target es2022 --outDir . --types node";
    let mut compiler = repo.home().command(modules.join(".bin/tsc"));
    compiler.args(options.split(' ')).arg("--typeRoots").arg(modules.join("@types"));
    compiler.arg(format!("{EXAMPLES}/hold.mts")).ok();
    appends_as_an_edit(&repo, || {
        let mut command = repo.command("node");
        command.arg("../hold.mjs");
        command
    });
}
