//! Builds the clients in `clients/`, and runs their own tests and their examples on the real command.

use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

const CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/clients");

fn hosts_three_agents(repo: &Dir, host: impl Fn() -> Command) {
    let shown = host().ok();
    for name in ["usage", "layout", "testing"] {
        assert_says(&shown, &[&format!("{name}: thinking"), &format!("{name} has landed on main")]);
        assert_says(&repo.read(&format!("{name}.md")), &[&format!("Write {name}.md")]);
    }
    assert_eq!((repo.changes(), repo.git("branch")), ("".into(), "* main".into()));
    let failed = host().arg("false").run();
    assert_eq!(
        (failed.code(), failed.stderr.matches("has failed").count()),
        (Some(1), 3),
        "{failed:?}"
    );
}

#[test]
fn node() {
    let modules = std::env::var_os("INTERLOCK_TEST_NODE_MODULES").map(PathBuf::from);
    let Some(compiler) = modules.map(|modules| modules.join(".bin/tsc")).filter(|tsc| tsc.exists())
    else {
        return skip("the client for Node.js, as INTERLOCK_TEST_NODE_MODULES has no typescript");
    };
    let repo = repository();
    let home = repo.home();
    home.command(compiler).args(["--project", &format!("{CLIENTS}/node"), "--outDir", "out"]).ok();
    home.sh("mkdir node_modules && ln -s ../out/src node_modules/git-interlock").ok();
    assert_says(
        &home.sh("node --test-reporter=tap out/test/client.test.js").ok(),
        &["# pass 7", "# fail 0"],
    );
    hosts_three_agents(&repo, || {
        let mut host = repo.command("node");
        host.arg("../out/examples/host.js");
        host
    });
}

#[test]
fn python() {
    let Some(python) = std::env::var_os("INTERLOCK_TEST_PYTHON") else {
        return skip("the client for Python, as INTERLOCK_TEST_PYTHON is not set");
    };
    let repo = repository();
    let script = |arguments: &[&str]| {
        let mut command = repo.command(&python);
        command
            .env("PYTHONPATH", format!("{CLIENTS}/python"))
            .args(["-B", "-W", "error"])
            .args(arguments);
        command
    };
    let tested =
        script(&["-m", "unittest", "discover", "-s", &format!("{CLIENTS}/python/tests")]).run();
    tested.ok();
    assert!(
        tested.stderr.contains("Ran 9 tests") && !tested.stderr.contains("Warning"),
        "{}",
        tested.stderr
    );
    hosts_three_agents(&repo, || script(&[&format!("{CLIENTS}/python/examples/host.py")]));
}
