//! Cursor, with the payloads of its documentation. The program itself has not been run.

use super::*;

/// Calls each of the `hooks`, as Cursor does when it also reads Claude Code's settings.
fn send(
    repo: &Dir,
    hooks: &[&str],
    conversation: &str,
    event: &str,
    details: &Value,
) -> Vec<Value> {
    let mut input = json!({
        "hook_event_name": event, "conversation_id": conversation, "generation_id": "g",
        "cursor_version": "3.0.0", "workspace_roots": [repo.path], "cwd": "",
    });
    input.as_object_mut().unwrap().extend(details.as_object().unwrap().clone());
    // A user's hooks start in Cursor's own folder.
    let running =
        Vec::from_iter(hooks.iter().map(|hook| start_hook_of(&repo.home(), hook, &input)));
    running.into_iter().map(answer).filter(|answer| *answer != json!({})).collect()
}

fn guards_two_conversations(hooks: &[&str]) {
    let repo = stage();
    let send =
        |conversation, event, details: &Value| send(&repo, hooks, conversation, event, details);
    let [one, two] = ["1", "2"].map(|conversation| {
        let [greeting] = &send(conversation, "sessionStart", &json!({}))[..] else { panic!() };
        let text = greeting["additional_context"].as_str().unwrap();
        text.split("you are ").nth(1).unwrap().split('.').next().unwrap().to_owned()
    });
    assert!(one.starts_with("cursor-") && one != two);

    let write = call("Write", json!({ "file_path": repo.path.join("new"), "content": "x\n" }));
    assert!(send("1", "preToolUse", &write).is_empty());
    repo.write("new", "x\n");
    assert!(send("1", "postToolUse", &write).is_empty());
    assert_eq!(
        (owners(&repo), repo.json("history").as_array().unwrap().len()),
        (format!("{one}: new"), 1)
    );
    let [denial] = &send("2", "preToolUse", &call("Delete", json!({ "file_path": "new" })))[..]
    else {
        panic!()
    };
    assert_eq!(denial["permission"], "deny");
    assert_says(denial["agent_message"].as_str().unwrap(), &[&one]);

    let run = |script: &str| {
        let mut shell = call("Shell", json!({ "command": script, "working_directory": repo.path }));
        let [changed] = &send("2", "preToolUse", &shell)[..] else { panic!() };
        assert_eq!(changed["updated_input"]["working_directory"], repo.text());
        shell["tool_input"] = changed["updated_input"].clone();
        let outcome = repo.sh(shell["tool_input"]["command"].as_str().unwrap()).run();
        shell["tool_output"] = json!({ "exitCode": outcome.code() }).to_string().into();
        send("2", "postToolUse", &shell);
        outcome.stderr
    };
    assert_says(&run("touch other; git clean -f"), &["interlock: owned", &one]);
    run("git add -A && git commit -m other");
    assert_eq!(repo.git("show --format= --name-only"), "other");
    send("1", "sessionEnd", &json!({}));
    run("git clean -f");
    assert_eq!(repo.changes(), "");
}

#[test]
fn through_its_own_hooks() {
    guards_two_conversations(&["cursor"]);
}

#[test]
fn through_claudes_hooks() {
    guards_two_conversations(&["claude"]);
}

#[test]
fn through_both_at_once() {
    guards_two_conversations(&["claude", "cursor"]);
}

#[test]
fn a_tool_that_only_its_own_hooks_are_called_for_is_still_guarded() {
    let repo = stage();
    repo.write("notes", "the user's");
    send(&repo, &["claude"], "1", "preToolUse", &call("Read", json!({ "file_path": "f" })));
    let delete = call("Delete", json!({ "path": "notes" }));
    assert_eq!(send(&repo, &["cursor"], "1", "preToolUse", &delete)[0]["permission"], "deny");
}
