//! docs/output.schema.json is generated from the types. This holds it to what the commands print.

use serde_json::Value;

use crate::support::*;

/// Each line is a name in the schema, and a script that prints what has that name. `i` is
/// `interlock --json`, and `id` takes an id from JSON.
const SCRIPTS: &str = r#"
error: i show missing 2>&1
notice: i land --all 2>&1 >/dev/null
epoch: i epoch
edit --hold: i edit --hold
bulk --hold: i -C gone bulk --skip-missing --hold
plan: patch a | i plan
apply: patch a | i apply
undo --dry-run: i undo --dry-run
undo: i undo
update: i update f -- tr 1 x
update --show-version: i update f --show-version
kept list: i kept list
kept diff: i kept diff $(i kept list | id)
kept restore: i kept restore $(i kept list | id)
kept dismiss: i kept dismiss $(i kept list | id)
sync: mkdir ../copy; echo s > ../copy/s; i sync --name copy ../copy
recover: i recover
claim: i claim f
facts get: i facts put key 1; i facts get
facts get KEY: i facts get key; i facts get key --merge sum; i facts get none --merge latest
status: echo mine > notes; i lock name -- interlock edit -- interlock --json status
blame: i blame s; i blame notes
checkpoint save: i checkpoint save
checkpoint list: i checkpoint list
checkpoint diff: rm notes; i checkpoint diff $(i checkpoint list | id)
checkpoint restore: i checkpoint restore $(i checkpoint list | id)
restore: i restore s --dry-run --at $(i history | id); i restore s --at $(i checkpoint list | id)
checkpoint drop: i checkpoint drop $(i checkpoint list | id)
try --blame: i try --blame -- test ! -e s
commit: i release; i commit -m mine
history: i history
history --follow: i history --follow | head -n 1
show: i show $(i history | id)
run --detach: for name in one two; do i run -d --name $name -- sh -c "echo $name | tee w"; done
worker wait: i worker wait one two
worker list: i worker list --size
worker show: i worker show one
worker path: i worker path one
worker logs: i worker logs one
worker diff: i worker diff one
worker diff --stat: i worker diff one --stat
conflicts: i conflicts
inbox: i inbox --peek
inbox ack: i inbox ack $(i inbox | id)
land: i land one --keep --strategy ff-only
worker cancel: i worker cancel two
worker remove: i worker remove --force two
worker remove --all: i worker remove --all
land --all: interlock run -- touch three; i land --all
audit: interlock --as bo update f -- tr 2 y; interlock update f -- tr 3 z; i audit
audit -- CMD: i audit -- touch t ::: touch t
race: i race -n 2 --rounds 1 --check false -- false
gc: i gc
doctor: i doctor
env: i env
setup: i setup pi
demo: i demo"#;

const FUNCTIONS: &str = r#"export INTERLOCK_ACTOR=ann
i() { interlock --json "$@"; }
id() { grep -o '"id":"[^"]*' | head -n 1 | cut -c 7-; }
patch() { echo "{\"edits\": [{\"op\": \"write\", \"path\": \"$1\", \"content\": \"x\"}]}"; }
"#;

#[test]
fn each_command_prints_what_the_schema_says() {
    let schema: Value = include_str!("../../../docs/output.schema.json").parse().unwrap();
    let (repo, mut values) = (project(), Vec::new());
    let scripts = Vec::from_iter(SCRIPTS.lines().filter_map(|line| line.split_once(": ")));
    let mut names = Vec::from_iter(scripts.iter().map(|(name, _)| *name));
    names.sort_unstable();
    assert_eq!(names, Vec::from_iter(schema["properties"].as_object().unwrap().keys()));

    for (name, script) in scripts {
        if name == "audit -- CMD" && repo.sh("strace -o /dev/null true").run().code() != Some(0) {
            skip("the schema of an audit of commands, which needs strace");
            continue;
        }
        let outcome = repo.sh(&format!("{FUNCTIONS}{script}")).run();
        assert!(!matches!(outcome.stdout.trim(), "" | "[]"), "{name}: {outcome:?}");
        let lines = outcome.stdout.lines().map(|line| line.parse().expect(line));
        values.extend(lines.map(|value| (format!("/properties/{name}"), value)));
    }
    let errors = schema_errors("output.schema.json", values.clone()).unwrap_or_default();
    let wrong = Vec::from_iter(values.iter().zip(errors).filter(|(_, error)| !error.is_empty()));
    assert!(wrong.is_empty(), "{wrong:#?}");

    let snapshot = include_str!("../../snapshots/command-line.txt");
    let listed = snapshot.lines().filter_map(|line| line.strip_prefix("exit ")?.split(' ').nth(1));
    let codes = schema["$defs"]["ErrorKind"]["enum"].as_array().unwrap();
    assert!(
        listed.clone().count() == codes.len()
            && listed.into_iter().all(|code| codes.contains(&code.into()))
    );
}
