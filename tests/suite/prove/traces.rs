use std::process::Command;

use serde_json::{Value, json};

use super::{pick, verdict};
use crate::support::{Dir, Run as _, project, sandbox, skip};

fn can_trace(folder: &Dir) -> bool {
    let works = folder.sh("strace -o /dev/null true").run().status.success();
    if !works {
        skip("`audit` of commands, which needs strace and ptrace");
    }
    works
}

fn audit(folder: &Dir, options: &str, scripts: [&str; 2]) -> Command {
    let mut command = folder.wrap(&format!("audit {options}"), scripts[0]);
    command.args([":::", "sh", "-c", scripts[1]]);
    command
}

fn shared(folder: &Dir, scripts: [&str; 2], keys: &str) -> Value {
    let (code, report) = verdict(&mut audit(folder, "--json", scripts));
    assert_eq!((code, pick(&report["commands"][1], "exit")), (Some(0), json!([0])), "{report}");
    report["shared"].as_array().unwrap().iter().map(|file| pick(file, keys)).collect()
}

#[test]
fn each_shared_file_gets_the_highest_rung_that_fits() {
    let repo = project();
    if !can_trace(&repo) {
        return;
    }
    repo.write("counter", "0\n");
    let script = "n=$(cat counter); echo $((n + 1)) > counter
        echo line >> log; echo built > out; cat f > own-$$; echo > /dev/null
        [ -e ../cache ] || echo made > ../cache; cat ../cache
        (set -C; : > ../pid) && rm ../pid; flock ../guard true";
    let outside = |name: &str| format!("{}/{name}", repo.home().text());
    let expected = json!([
        [
            outside("cache"),
            [1],
            [1, 2],
            "serialize",
            format!("interlock once {} -- CMD", outside("cache"))
        ],
        [outside("guard"), [], [1, 2], "serialize", null],
        [
            outside("pid"),
            [1, 2],
            [],
            "serialize",
            format!("interlock lock {} -- CMD", outside("pid"))
        ],
        ["counter", [1, 2], [1, 2], "compare", "interlock update counter -- FILTER"],
        ["log", [1, 2], [], "separate", "interlock --as NAME facts put KEY VALUE"],
        ["out", [1, 2], [], "separate", "interlock run -- CMD"],
    ]);
    assert_eq!(shared(&repo, [script; 2], "path writers readers rung command"), expected);
    assert_eq!(repo.read("counter"), "2\n");
}

#[test]
fn one_file_is_found_by_any_name_and_shown_as_text() {
    let folder = sandbox();
    if !can_trace(&folder) {
        return;
    }
    folder.sh("mkdir sub && ln -s sub link").ok();
    let name = r#""$(printf 'a", <b>\033\351')""#;
    // The reader comes first, and finds nothing.
    let scripts =
        [format!("cat link/{name} || :"), format!("cd sub && echo > new && mv new {name}")];
    let text = audit(&folder, "", [&scripts[0], &scripts[1]]).ok();
    assert!(text.contains("\nsub/a\", <b>\\u{1b}\\xe9\n  written by 2; read by 1\n"), "{text}");
}

#[test]
fn gits_index_is_separated_and_its_config_serialized() {
    let repo = project();
    if !can_trace(&repo) {
        return;
    }
    let script = "echo $$ > $$.txt && git add $$.txt && git commit -qm Work && git config a.b $$";
    let found = shared(&repo, [script; 2], "path command");
    let found = found.as_array().unwrap();
    assert!(found.contains(&json!([".git/index", "interlock run --land -- CMD"])), "{found:?}");
    assert!(found.contains(&json!([".git/config", "interlock git ARG…"])), "{found:?}");
    assert!(!found.iter().any(|file| file[0].as_str().unwrap().contains("objects")), "{found:?}");
}

#[test]
fn commands_that_need_each_other_run_together_and_a_failure_is_told() {
    let folder = sandbox();
    if !can_trace(&folder) {
        return;
    }
    let scripts = ["until [ -e ready ]; do sleep 0.01; done", ": > ready; echo why; exit 4"];
    let text = audit(&folder, "--together", scripts).ok();
    assert!(
        text.ends_with("exited with 4\n  | why\n\nNone of them wrote a file that another used."),
        "{text}"
    );
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it needs Linux")]
fn where_tracing_is_not_available_it_says_so_and_runs_nothing() {
    let folder = sandbox();
    let attempt = || {
        let mut command = folder.interlock("audit -- /bin/sh -c ': > ran' ::: /bin/sh -c :");
        command.env("PATH", folder.path.join("bin")).run()
    };
    assert!(attempt().fails(127, "command_not_found").contains("tracing is not available"));
    folder.script("bin/strace", "echo 'ptrace: Operation not permitted' >&2; exit 1");
    let said = attempt().fails(126, "command_not_runnable");
    assert!(said.contains("tracing is not available") && said.contains("not permitted"), "{said}");
    assert!(!folder.has("ran"));
}

#[test]
fn it_takes_two_commands_or_none() {
    let folder = sandbox();
    for arguments in
        ["-- true", "-- true :::", "-- ::: true", "--together", "--since 1h -- a ::: b"]
    {
        folder.interlock(&format!("audit {arguments}")).run().fails(2, "usage");
    }
}
