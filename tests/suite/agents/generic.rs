//! `hook generic`, as docs/hooks.md and its schema describe it.

use std::cell::RefCell;

use super::*;

/// An app that holds several conversations.
struct Host {
    repo: Dir,
    /// Each event, and its answer.
    sent: RefCell<Vec<[Value; 2]>>,
}

impl Host {
    fn new() -> Self {
        Self { repo: stage(), sent: RefCell::default() }
    }

    fn send(&self, session: &str, event: &str, details: &Value) -> Value {
        let mut input = json!({ "version": 1, "event": event, "agent": "mine", "session": session, "later": [1] });
        input.as_object_mut().unwrap().extend(details.as_object().unwrap().clone());
        let answer = call_hook(&self.repo, "generic", &input);
        self.sent.borrow_mut().push([input, answer.clone()]);
        answer
    }

    fn start(&self, session: &str) -> String {
        let answer = self.send(session, "session_start", &json!({}));
        let name = answer["actor"].as_str().unwrap();
        assert_says(answer["for_model"].as_str().unwrap(), &[&format!("you are {name}.")]);
        name.into()
    }

    /// Runs `script` as the tool, unless that is denied. Returns all that the model hears.
    fn uses(&self, session: &str, mut details: Value, script: &str) -> String {
        details["id"] = script.into();
        let before = self.send(session, "before_tool", &details);
        if let Some(reason) = before["deny"].as_str() {
            return reason.into();
        }
        let variables = before["env"].as_object().into_iter().flatten();
        let outcome = self
            .repo
            .sh(script)
            .envs(variables.map(|(name, value)| (name, value.as_str().unwrap())))
            .run();
        details["exit_code"] = outcome.code().into();
        let after = self.send(session, "after_tool", &details);
        outcome.stderr + after["for_model"].as_str().unwrap_or_default()
    }

    fn runs(&self, session: &str, script: &str) -> String {
        self.uses(session, tool("shell", json!({ "command": script })), script)
    }

    /// Everything that it has sent and heard must be as the schema says.
    fn finish(self) {
        let pairs = self.sent.take();
        let (events, answers): (Vec<Value>, Vec<Value>) = pairs.into_iter().map(Into::into).unzip();
        for (part, values) in [("", events), ("/$defs/Answer", answers)] {
            let errors =
                schema_errors("hook.schema.json", values.into_iter().map(|one| (part.into(), one)));
            assert!(errors.iter().flatten().all(String::is_empty), "{errors:?}");
        }
    }
}

fn tool(name: &str, input: Value) -> Value {
    json!({ "tool": name, "input": input })
}

#[test]
fn each_conversation_is_an_actor_and_each_tool_is_guarded() {
    let host = Host::new();
    let (repo, [one, two]) = (&host.repo, ["1", "2"].map(|session| host.start(session)));
    assert!(one.starts_with("mine-") && one != two);
    host.uses("2", tool("read", json!({ "path": "f" })), "true");
    let edit = tool("edit", json!({ "path": "f", "edits": [{ "old": "1", "new": "A" }] }));
    assert_eq!(host.uses("1", edit, "sed -i s/1/A/ f"), "");
    for blind in [
        tool("write", json!({ "path": "f", "content": "" })),
        tool("delete", json!({ "path": "f" })),
        tool("patch", json!({ "patch": "*** Begin Patch\n*** Delete File: f\n*** End Patch" })),
    ] {
        assert_says(&host.uses("2", blind, "rm f"), &[&format!("changed by {one}")]);
    }
    assert_says(&host.runs("2", "git reset --hard"), &["interlock: owned", &one]);
    host.runs("2", "echo x > new && git add -A && git commit -m new");
    assert_eq!(
        (repo.git("show --format= --name-only"), owners(repo)),
        ("new".into(), format!("{one}: f"))
    );
    assert_says(&repo.interlock("status").ok(), &["running (mine, pid"]);
    host.finish();
}

#[test]
fn a_subagent_leaves_its_changes_to_its_parent_and_an_ended_conversation_to_anyone() {
    let host = Host::new();
    let (repo, name, child) = (&host.repo, host.start("1"), json!({ "subagent": "kid" }));
    host.send("1", "subagent_start", &child);
    let script = "sed -i s/1/A/ f; interlock edit -- printenv INTERLOCK_ACTOR >&2";
    let mut command = tool("shell", json!({ "command": script }));
    command["subagent"] = "kid".into();
    assert_eq!(host.uses("1", command, script), format!("{name}/kid\n"));
    assert_eq!(owners(repo), format!("{name}/kid: f"));
    host.send("1", "subagent_stop", &child);
    assert_eq!(owners(repo), format!("{name}: f"));

    repo.by("bo", "git reset --hard").run().fails(77, "owned");
    host.send("1", "session_end", &json!({}));
    assert_says(&host.runs("2", "git commit -am taken"), &[&name]);
    assert_eq!(repo.changes(), "");
    assert_eq!(host.start("1"), name);
    assert_eq!(host.send("3", "session_start", &json!({ "continues": true }))["actor"], name);
    host.finish();
}

#[test]
fn an_agent_that_another_has_started_is_not_taken_for_that_one() {
    let host = Host::new();
    let outer = host.start("1");
    // `awk` stands for the inner agent: its hook and its command are its children.
    let event = json!({ "hook_event_name": "SessionStart", "session_id": "inner" });
    host.repo.home().write("event", event.to_string());
    let script = r#"GEMINI_CLI=1 awk 'BEGIN { system("interlock hook gemini < ~/event > /dev/null")
        system("interlock edit -- printenv INTERLOCK_ACTOR >&2") }'"#;
    let inner = host.runs("1", script);
    assert!(inner.starts_with("gemini-") && !inner.contains(&outer), "{inner}");
}

#[test]
fn what_is_unknown_is_ignored_and_what_is_malformed_is_named() {
    let repo = stage();
    let cases = [
        (json!({ "version": 1, "event": "later" }), ""),
        (json!({ "version": 1, "event": "before_tool", "tool": "browse" }), ""),
        (json!({ "version": 2, "event": "stop", "session": "s" }), "\"version\": 1"),
        (json!({ "version": 1, "event": "stop" }), "`session`"),
        (json!({ "version": 1, "event": "stop", "session": "s", "agent": "a/b" }), "`agent`"),
        (json!({ "version": 1, "event": "stop", "session": "s", "agent": "worker" }), "`agent`"),
        (json!({ "version": 1.0, "event": "before_tool" }), "`tool`"),
        (json!({ "version": 1, "event": "after_save" }), "`path`"),
        (
            json!({ "version": 1, "event": "before_tool", "session": "s", "tool": "read", "input": { "path": "f" } }),
            "`id`",
        ),
        (
            json!({ "version": 1, "event": "before_tool", "session": "s", "id": "1", "tool": "edit", "input": { "path": "f" } }),
            "`input` of `edit`",
        ),
    ];
    let errors = schema_errors(
        "hook.schema.json",
        cases.iter().map(|(event, _)| (String::new(), event.clone())),
    );
    for (index, (event, lack)) in cases.iter().enumerate() {
        let answer = call_hook(&repo, "generic", event);
        match *lack {
            "" => assert_eq!(answer, json!({ "version": 1 })),
            _ => assert_says(answer["for_user"].as_str().unwrap(), &[lack, "docs/hooks.md"]),
        }
        assert!(errors.iter().all(|errors| errors[index].is_empty() == lack.is_empty()), "{event}");
    }
}

#[test]
fn a_payload_past_the_limit_gets_a_warning_from_each_agent_and_the_tool_runs() {
    let repo = stage();
    repo.set("interlock.hookStrict", "true");
    repo.home().write("large", write("f", &"x".repeat(40 << 20)).to_string());
    for agent in
        ["claude", "codex", "gemini", "opencode", "copilot preToolUse", "pi", "cursor", "generic"]
    {
        let answer =
            repo.sh(&format!("(cat ~/large || echo cut >&2) | interlock hook {agent}")).run();
        assert_says(&answer.ok(), &["past the limit of 32 MiB"]);
        assert!(!answer.stdout.contains("deny") && answer.stderr.is_empty(), "{answer:?}");
    }
}

#[test]
fn opencodes_plugin_keeps_a_name_for_a_new_conversation_unless_they_run_side_by_side() {
    // Each step is a prompt in that conversation, or the end of its turn.
    const OPENCODE: &str = r#"
        const { Interlock } = await import(`${process.env.HOME}/plugin.mjs`);
        const plugin = await Interlock({ directory: process.cwd(), client: { session: { get: async () => ({}) } } });
        for (const step of ["a", "a.", "b", "a", "c"]) {
            const [sessionID, parts] = [process.pid + step[0], []];
            if (step[1]) await plugin.event({ event: { type: "session.idle", properties: { sessionID } } });
            else await plugin["chat.message"]({ sessionID }, { message: {}, parts });
            if (!step[1]) console.log(parts[0]?.text.match(/you are ([^.]*)/)[1] ?? "same");
        }
        await plugin.dispose();"#;
    if std::env::var_os("INTERLOCK_TEST_NODE_MODULES").is_none() {
        return skip("Node.js, as INTERLOCK_TEST_NODE_MODULES is not set");
    }
    let repo = stage();
    repo.sh("interlock setup opencode && cp ~/.config/opencode/plugins/interlock.js ~/plugin.mjs")
        .ok();
    // For each prompt, the first with its name.
    let pattern = |word: &str| {
        let printed = repo.command("node").args(["--input-type=module", "-e", OPENCODE, word]).ok();
        let names = Vec::from_iter(printed.lines());
        let first = |name: &&str| names.iter().position(|other| other == name).unwrap();
        (Vec::from_iter(names.iter().map(first)), names[2] == "same")
    };
    assert_eq!(pattern("run"), (vec![0, 0, 2, 3], false));
    assert_eq!(pattern("serve"), (vec![0, 1, 2, 3], true));
}
