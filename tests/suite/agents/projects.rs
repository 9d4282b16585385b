//! `setup` of the agents that have a file of their own, of a project, and beside the plugin.

use super::setup::finding;
use super::*;

const ALL: &str = "claude codex gemini opencode copilot pi cursor";

fn files(folder: &Dir) -> String {
    let find = "find . -type f ! -path './.git/*' ! -path './.local/*' ! -path './.cache/*' -exec cksum {} +";
    folder.sh(&format!("{find} | sort")).ok()
}

#[test]
fn each_is_set_up_once_and_a_removal_gives_back_every_byte() {
    let home = sandbox();
    let theirs = "{\r\n  \"version\": 1,\r\n  \"hooks\": {\r\n    \"stop\": [\r\n      { \"command\": \"./mine\" }\r\n    ]\r\n  }\r\n}\r\n";
    for cursor in [None, Some(theirs)] {
        cursor.inspect(|text| home.write(".cursor/hooks.json", text));
        let before = files(&home);
        home.interlock(&format!("setup {ALL}")).ok();
        assert_eq!(home.interlock("setup").ok().matches("already set up").count(), 7);
        for agent in ["opencode", "copilot", "pi", "cursor"] {
            assert_says(&finding(&home, agent), &["have not run yet"]);
        }
        let settings: Value = home.read(".cursor/hooks.json").parse().unwrap();
        assert_eq!(settings["hooks"]["stop"].as_array().unwrap().len(), 1 + cursor.iter().len());
        home.interlock("setup --remove").ok();
        assert_eq!(files(&home), before);
        assert_says(&finding(&home, "pi"), &["unguarded", "interlock setup pi"]);
    }
}

#[test]
fn a_module_of_someone_elses_is_left_alone_and_a_missing_program_is_seen() {
    let (home, file) = (sandbox(), ".config/opencode/plugins/interlock.js");
    home.write(file, "// mine");
    assert_says(&home.interlock("setup opencode pi").run().fails(73, "conflict"), &[file]);
    home.interlock("setup --remove").ok();
    assert!(home.read(file) == "// mine" && !home.has(".pi"));

    home.interlock("setup pi copilot").ok();
    home.write(".copilot/settings.json", "{\"disableAllHooks\": true}");
    assert_says(&finding(&home, "copilot"), &["disableAllHooks"]);
    home.sh("rm -r .local/share/interlock/program").ok();
    assert_says(&finding(&home, "pi"), &["which is gone"]);
}

#[test]
fn a_projects_settings_name_nothing_of_this_machine_and_can_be_taken_out() {
    let repo = project();
    repo.write(".claude/settings.json", "{\n  \"model\": \"x\"\n}\n");
    repo.sh("git add -A && git commit -qm settings").ok();
    let (before, outside) = (files(&repo), files(&repo.home().mkdir(".claude")));
    assert_says(
        &repo.mkdir("src").interlock(&format!("setup --project {ALL}")).ok(),
        &["Commit .pi/"],
    );
    let written = repo.sh("git add -A && git diff --cached").ok();
    assert!(written.matches("\n+++ ").count() == 7 && !written.contains(repo.home().text()));
    assert_eq!(files(&repo.home().at(".claude")), outside);
    assert_says(&finding(&repo, "claude"), &["have not run yet"]);
    start_hook_of(&repo, "claude --from project", &json!({ "hook_event_name": "SessionStart" }))
        .ok();
    assert_says(&finding(&repo, "claude"), &["the project's hooks are active"]);
    repo.interlock("setup --project --remove").ok();
    assert_eq!(files(&repo), before);
}

#[test]
fn a_project_cannot_lead_setup_to_other_files() {
    let repo = project();
    repo.home().write("elsewhere/settings.json", "{}");
    repo.sh("ln -s ../elsewhere .claude").ok();
    assert_says(
        &repo.interlock("setup --project claude").run().fails(65, "invalid"),
        &["leads out"],
    );
    repo.home().interlock("setup --project claude").run().fails(2, "usage");
    repo.home().git("init -q");
    assert_says(
        &repo.home().interlock("setup --project claude").run().fails(65, "invalid"),
        &["your own"],
    );
    assert!(repo.home().read("elsewhere/settings.json") == "{}" && !repo.home().has(".claude"));
}

#[test]
fn of_installations_that_race_one_answers_and_any_may_go() {
    let repo = stage();
    repo.write("notes", "the user's");
    // Whichever answers denies this.
    let answering = |id: &str, sources: &[&str]| {
        let mut event = patch("*** Delete File: notes");
        (event["hook_event_name"], event["tool_use_id"]) = ("PreToolUse".into(), id.into());
        let start = |source: &&str| start_hook_of(&repo, &format!("codex --from {source}"), &event);
        let hooks = Vec::from_iter(sources.iter().map(start));
        hooks.into_iter().map(answer).filter(|answer| !answer.is_null()).count()
    };
    let all = ["user", "project", "plugin"];
    (0..20).for_each(|_| assert_eq!(answering("again", &all), 1));
    (0..2).for_each(|_| assert_eq!(answering("again", &all[..1]), 1));
    // As after switches between branches with and without the project's settings.
    for (id, sources) in [&all[..1], &all[..], &all[2..], &all[1..], &all[1..2]].iter().enumerate()
    {
        assert_eq!(answering(&id.to_string(), sources), 1);
    }
}

#[test]
fn the_plugin_has_the_hooks_of_setup_and_says_if_it_lacks_the_program() {
    let (repo, plugin) = (project(), concat!(env!("CARGO_MANIFEST_DIR"), "/plugin"));
    let read = |file: &str| {
        std::fs::read_to_string(format!("{plugin}/{file}")).unwrap().parse::<Value>().unwrap()
    };
    let run = format!("PATH=/usr/bin:/bin sh {plugin}/hooks/run claude");
    let without =
        |event: &str| repo.sh(&format!("echo '{{\"hook_event_name\":\"{event}\"}}' | {run}")).ok();
    assert!(without("SessionStart").contains("unguarded") && without("PreToolUse").is_empty());

    repo.interlock("setup --project claude codex").ok();
    for (agent, ours, settings) in [("claude", "hooks", "settings"), ("codex", "codex", "hooks")] {
        let without_commands = |mut file: Value| {
            let events = file["hooks"].as_object_mut().unwrap().values_mut();
            events.for_each(|groups| drop(groups[0]["hooks"][0]["command"].take()));
            file
        };
        let settings = repo.read(&format!(".{agent}/{settings}.json")).parse().unwrap();
        assert_eq!(
            without_commands(read(&format!("hooks/{ours}.json"))),
            without_commands(settings)
        );
        assert_eq!(
            read(&format!(".{agent}-plugin/plugin.json"))["version"],
            env!("CARGO_PKG_VERSION")
        );
    }
}

#[test]
fn copilot_keeps_its_name_after_a_clear_and_not_beside_another_conversation() {
    let repo = stage();
    let send = |event: &str, session: &str, reason: &str| {
        call_hook(
            &repo,
            &format!("copilot {event}"),
            &json!({ "sessionId": session, "reason": reason }),
        )
    };
    let name = |session| {
        let greeting = send("sessionStart", session, "");
        greeting["additionalContext"].as_str().unwrap().split('.').next().unwrap().to_owned()
    };
    let first = name("1");
    send("sessionEnd", "1", "user_exit");
    assert_eq!(name("2"), first);
    send("sessionEnd", "2", "complete");
    assert_ne!(name("3"), first);
}

#[test]
fn a_hook_for_claude_that_copilot_calls_does_nothing() {
    let (repo, event) = (stage(), json!({ "hook_event_name": "SessionStart", "timestamp": "now" }));
    let mut hook = repo.sh(&format!("echo '{event}' | interlock hook claude --from project"));
    assert_eq!(hook.env("COPILOT_PROJECT_DIR", repo.text()).ok(), "");
    assert_says(&hook.env_remove("COPILOT_PROJECT_DIR").ok(), &["you are claude-"]);
}
