//! Arguments, `--hold`, `status` and `doctor`.

use serde_json::json;

use crate::support::*;

#[test]
fn wrong_calls_are_usage_errors_in_either_form() {
    let repo = repository();
    for line in [
        "",
        "nonsense",
        "edit",
        "edit --hold -- true",
        "bulk --wait soon -- true",
        "edit --nonsense -- true",
        "-C",
        "status extra",
    ] {
        repo.interlock(line).run().fails(2, "usage");
        assert!(
            repo.interlock(&format!("--json {line}")).run().stderr.starts_with("{\"error\""),
            "{line}"
        );
    }
    assert!(repo.interlock("--help").ok().contains("Separate before serializing"));
}

#[test]
fn global_options_work_after_the_subcommand() {
    let repo = repository();
    let script = "echo $INTERLOCK_ACTOR \"$PWD\"";
    assert_eq!(
        repo.home().wrap("edit -C repo --as ann --json", script).ok(),
        format!("ann {}", repo.text())
    );
    repo.mkdir("sub");
    assert_eq!(repo.home().wrap("-C repo -C sub edit", "pwd").ok(), repo.at("sub").text());
    assert_eq!(repo.interlock("edit -- echo --json -C x").ok(), "--json -C x");
}

#[test]
fn a_commands_own_status_is_not_an_error_object() {
    let outcome = repository().wrap("--json edit", "exit 75").run();
    assert_eq!((outcome.code(), outcome.stderr.as_str()), (Some(75), ""));
}

#[test]
fn an_enormous_wait_is_a_wait() {
    let repo = repository();
    let edit = repo.hold("edit");
    let bulk = repo.queue(1, &mut repo.interlock("bulk --wait 99999999999999d -- true"));
    edit.release();
    bulk.ok();
}

#[test]
fn a_bad_setting_is_named() {
    let repo = repository();
    repo.set("interlock.wait", "soon");
    let _edit = repo.hold("edit");
    assert!(
        repo.interlock("bulk -- true")
            .run()
            .fails(65, "invalid")
            .contains("interlock.wait is `soon`")
    );
    assert_eq!(repo.interlock("doctor").run().code(), Some(1));
}

#[test]
fn hold_prints_where_it_is_and_leaves_when_its_input_closes() {
    let repo = repository();
    let hold = repo.hold("edit");
    assert_eq!(
        (&hold.line["root"], &hold.line["token"]),
        (&json!(repo.text()), &json!(repo.token()))
    );
    assert!(!repo.is_free());
    hold.release();
    assert!(repo.is_free());
}

#[test]
fn status_shows_who_holds_and_who_waits() {
    let outer = repository();
    let inner = outer.init("inner");
    assert!(inner.interlock("status").ok().contains("nobody holds or waits"));
    let edit = Hold::enter(inner.interlock("edit --hold").env("INTERLOCK_ACTOR", "ann\x1b[2J"));
    let _unrelated = outer.hold("edit");
    let bulk = inner.queue(1, &mut outer.interlock("--as bob bulk -- sleep 0"));

    let status = inner.json("status");
    let facts = |list: &str| -> Vec<_> {
        status[list]
            .as_array()
            .unwrap()
            .iter()
            .map(|one| json!([one["kind"], one["root"], one["pid"], one["actor"], one["command"]]))
            .collect()
    };
    assert_eq!(
        facts("holders"),
        [json!(["edit", inner.text(), edit.pid(), "ann\x1b[2J", "--hold"])]
    );
    assert_eq!(facts("waiters"), [json!(["bulk", outer.text(), bulk.pid(), "bob", "sleep 0"])]);
    let text = outer.interlock("status").ok();
    assert!(
        text.contains("holding: work in a nested checkout by ann\\u{1b}[2J")
            && text.contains("waiting: a bulk change by bob"),
        "{text}"
    );
}

#[test]
fn a_command_line_is_not_kept_after_its_section() {
    let repo = repository();
    repo.interlock("bulk -- true secret-word").ok();
    assert_eq!(repo.sh("grep -r secret-word .git").run().code(), Some(1));
}

#[test]
fn doctor_says_what_is_unguarded() {
    let repo = repository();
    let warnings = |script: &str| {
        let report: serde_json::Value = serde_json::from_str(&repo.sh(script).ok()).unwrap();
        let checks =
            report["checks"].as_array().unwrap().iter().filter(|check| check["severity"] != "ok");
        checks.map(|check| check["name"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(warnings("interlock doctor --json"), ["shim"]);
    assert_eq!(warnings("eval \"$(interlock env)\"; interlock doctor --json"), [""; 0]);
    assert_eq!(
        warnings("eval \"$(interlock env)\"; INTERLOCK_OFF=1 interlock -C .. doctor --json"),
        ["checkout", "shim"]
    );
    assert!(repo.interlock("doctor").ok().contains("no agent is hooked"));
    repo.home().mkdir(".claude");
    assert_eq!(warnings("interlock doctor --json"), ["shim", "claude", "agents"]);
    repo.interlock("setup").ok();
    assert!(!repo.interlock("doctor").ok().contains("no agent is hooked"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it uses /proc")]
fn no_file_takes_the_place_of_a_closed_stream() {
    let repo = repository();
    let look = "readlink /proc/$PPID/fd/[012] | cat > ~/streams";
    repo.sh(&format!("interlock edit -- sh -c '{look}' <&- >&- 2>&-")).ok();
    assert_eq!(repo.home().read("streams"), "/dev/null\n".repeat(3));
}

#[test]
fn a_reader_that_has_gone_is_no_error_but_still_ends_a_command() {
    let repo = repository();
    let status = |arguments: &str| {
        let (_, writer) = std::io::pipe().unwrap();
        repo.interlock(arguments).stdout(writer).status().unwrap()
    };
    assert_eq!(status("epoch").code(), Some(0));
    assert_eq!(
        std::os::unix::process::ExitStatusExt::signal(&status("edit -- yes")),
        Some(libc::SIGPIPE)
    );
}
