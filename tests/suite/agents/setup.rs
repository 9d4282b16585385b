//! `setup`, and what `doctor` says of it.

use super::*;

pub(super) const COPY: &str = ".local/share/interlock/program/interlock";
const CLAUDE: &str = "{\r\n\t\"model\": \"x\",\r\n\t\"hooks\": {\r\n\t\t\"PreToolUse\": [\r\n\t\t\t{ \"matcher\": \"Bash\", \"hooks\": [{ \"type\": \"command\", \"command\": \"mine hook claude\" }] }\r\n\t\t]\r\n\t},\r\n\t\"n\": 1.50\r\n}\r\n";
const CODEX: &str = "# mine\nmodel = 'x'  # why\nshell_environment_policy = { set = { A = \"1\" } }\n\n[mcp_servers.other]\ncommand = \"o\"\n";
const GEMINI: &str = "\u{feff}// mine\n{\n  \"theme\": \"é\" /* why */\n}\n";

/// A home with the settings of all three agents.
fn home() -> Dir {
    let home = sandbox();
    home.write("dotfiles/claude.json", CLAUDE);
    home.chmod("dotfiles/claude.json", 0o640);
    home.sh("mkdir .claude && ln -s ../dotfiles/claude.json .claude/settings.json").ok();
    home.write(".codex/config.toml", CODEX);
    home.write(".gemini/settings.json", GEMINI);
    home.write(".gemini/.env", "KEY=secret\n");
    home
}

fn settings(home: &Dir) -> String {
    let list = "find dotfiles .claude .codex .gemini ! -type d -printf '%p %M\\n' -type f -exec cat {} \\;";
    home.sh(list).ok().lines().collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

pub(super) fn finding(dir: &Dir, agent: &str) -> String {
    let checks = dir.json("doctor")["checks"].as_array().unwrap().clone();
    let check = checks.iter().find(|check| check["name"] == agent).unwrap();
    format!("{} {} {}", check["severity"], check["detail"], check["hint"])
}

#[test]
fn it_merges_and_a_removal_gives_back_every_byte() {
    let home = home();
    let before = settings(&home);
    let preview = home.interlock("setup --dry-run").ok();
    assert_says(
        &preview,
        &["Codex: would be set up", "interlock hook gemini", "+[mcp_servers.interlock]"],
    );
    assert!(!preview.contains("secret") && settings(&home) == before && !home.has(".local"));

    assert_says(&home.interlock("setup").ok(), &["Restart Claude Code", "`/hooks`"]);
    let claude: Value = serde_json::from_str(&home.read(".claude/settings.json")).unwrap();
    let commands = [0, 1].map(|group| &claude["hooks"]["PreToolUse"][group]["hooks"][0]["command"]);
    assert_eq!(commands, ["mine hook claude", &format!("{}/{COPY} hook claude", home.text())]);
    assert!(!home.read(".claude/settings.json").replace("\r\n", "").contains('\n'));
    assert_says(&home.read(".codex/config.toml"), &["# why", "BASH_ENV", "args = [\"mcp\"]"]);

    let installed = settings(&home);
    assert_eq!(home.interlock("setup").ok().matches("already set up").count(), 3);
    assert_eq!(settings(&home), installed);
    home.interlock("setup --remove").ok();
    assert_eq!(settings(&home), before);
    let files = [".claude/settings.json", ".codex/config.toml", ".gemini/settings.json"];
    assert_eq!(files.map(|file| home.read(file)), [CLAUDE, CODEX, GEMINI]);
    assert_eq!(home.interlock("setup --remove").ok().matches("not set up").count(), 3);
}

#[test]
fn it_finds_the_agents_and_their_folders() {
    let home = sandbox();
    let set_up = || {
        let mut setup = home.interlock("--json setup");
        setup.env("PATH", home.path.join("bin")).env("CLAUDE_CONFIG_DIR", home.path.join("moved"));
        setup.run()
    };
    assert_says(&set_up().fails(66, "lookup"), &["interlock setup claude"]);
    home.script("bin/claude", "");
    let report: Value = serde_json::from_str(&set_up().ok()).unwrap();
    let file = format!("{}/moved/settings.json", home.text());
    let next = ["Restart Claude Code if it is running."];
    assert_eq!(report, json!({ "agents": [{ "agent": "claude", "files": [file], "next": next }] }));

    // A new `.env` would hide this one from Gemini CLI.
    home.write(".env", "KEY=secret\n");
    home.interlock("setup gemini codex").ok();
    assert!(home.has(".gemini/settings.json") && !home.has(".gemini/.env"));
    home.interlock("setup --remove gemini codex").ok();
    assert_eq!(home.sh("find .gemini .codex -type f").ok(), "");
}

#[test]
fn a_file_that_it_cannot_parse_stops_everything() {
    for (file, text) in [
        (".gemini/settings.json", &b"{\"a\": 1,}"[..]),
        (".gemini/settings.json", b"[]"),
        (".gemini/settings.json", b"{\"hooks\": []}"),
        (".gemini/settings.json", b"{\"hooks\": {\"BeforeTool\": {}}}"),
        (".gemini/settings.json", b"{\"hooks\": {}, \"hooks\": {}}"),
        (".gemini/settings.json", b"\xff\xfe{\0}\0"),
        (".codex/hooks.json", b"// Codex takes no comments\n{}"),
        (".codex/config.toml", b"a = 1\nb ="),
        (".codex/config.toml", b"mcp_servers = 1"),
    ] {
        let home = home();
        home.write(file, text);
        let before = settings(&home);
        assert_says(&home.interlock("setup").run().fails(65, "invalid"), &[file]);
        assert_eq!(settings(&home), before);
    }
}

#[test]
fn a_tracked_file_is_changed_only_when_asked() {
    let home = home();
    home.at("dotfiles").sh("git init -q && git add .").ok();
    let before = settings(&home);
    assert_says(&home.interlock("setup").run().fails(2, "usage"), &["--tracked"]);
    assert_eq!(settings(&home), before);
    home.interlock("setup --tracked").ok();
    assert_says(&home.read("dotfiles/claude.json"), &["interlock hook claude"]);
}

#[test]
fn doctor_says_whether_the_hooks_are_really_active() {
    let home = home();
    assert_says(&finding(&home, "claude"), &["warning", "unguarded", "interlock setup claude"]);
    home.interlock("setup").ok();
    assert_says(&finding(&home, "codex"), &["warning", "until you trust them"]);
    assert_says(&finding(&home, "claude"), &["warning", "have not run yet"]);
    Player::claude(&home, "ann").hook("SessionStart", json!({}));
    assert_says(&finding(&home, "claude"), &["ok", "active"]);

    let installed = home.read(".claude/settings.json");
    home.write(
        ".claude/settings.json",
        installed.replace("\"n\": 1.50", "\"disableAllHooks\": true"),
    );
    assert_says(&finding(&home, "claude"), &["warning", "disableAllHooks"]);
    home.write(".claude/settings.json", installed.replace("/program/interlock", "/old/interlock"));
    assert_says(&finding(&home, "claude"), &["warning", "which is gone"]);
    home.interlock("setup claude").ok();
    assert_eq!(home.read(".claude/settings.json").matches("interlock hook").count(), 8);
    assert_says(&finding(&home, "claude"), &["have not run yet"]);
}

#[test]
fn a_users_own_server_of_that_name_is_left_alone() {
    let docker = "command = 'docker'\nargs = ['run']\n[mcp_servers.interlock.env]\nA = '1'\n";
    for server in [docker, "url = 'http://localhost/mcp'\n"] {
        let (home, config) = (sandbox(), format!("[mcp_servers.interlock]\n{server}"));
        home.write(".codex/config.toml", &config);
        assert_says(&home.interlock("setup codex").ok(), &["left as it is"]);
        assert_says(&home.read(".codex/config.toml"), &[&config, "BASH_ENV"]);
        home.interlock("setup --remove codex").ok();
        assert_eq!(home.read(".codex/config.toml"), config);
    }
}

#[test]
fn keys_that_the_user_adds_to_a_hook_stay() {
    let (home, file) = (home(), ".claude/settings.json");
    home.interlock("setup claude").ok();
    let mut settings: Value = home.read(file).parse().unwrap();
    settings["hooks"]["PreToolUse"][1]["hooks"][0]["onFailure"] = "block".into();
    home.write(file, settings.to_string());
    assert_says(&home.interlock("setup claude").ok(), &["already set up"]);
    home.write(file, settings.to_string().replace("/program/interlock", "/old/interlock"));
    home.interlock("setup claude").ok();
    assert_eq!(home.read(file).parse::<Value>().unwrap(), settings);
}

#[test]
fn doctor_sees_a_checkout_that_turns_the_hooks_off() {
    let repo = project();
    repo.interlock("setup claude codex gemini").ok();
    repo.write("src/x", "");
    for (agent, file, text) in [
        ("claude", ".claude/settings.json", "{\"disableAllHooks\": true}"),
        ("claude", ".claude/settings.local.json", "{\"disableAllHooks\": true}"),
        ("gemini", ".gemini/settings.json", "{\"hooksConfig\": {\"enabled\": false}}"),
        ("codex", ".codex/config.toml", "[features]\nhooks = false\n"),
    ] {
        repo.write(file, text);
        let file_in_checkout = format!("{}/{file}", repo.text());
        assert_says(&finding(&repo.at("src"), agent), &["turned off", &file_in_checkout]);
        repo.write(file, "{ damaged");
        assert!(!finding(&repo, agent).contains("turned off"));
    }
}

#[test]
fn the_hooks_for_worktrees_are_an_option_that_lasts() {
    let home = home();
    let (before, has) = (settings(&home), || settings(&home).matches("Worktree").count());
    for (options, expected) in
        [("", 0), ("--worktrees", 2), ("", 2), ("--no-worktrees", 0), ("--worktrees", 2)]
    {
        home.interlock(&format!("setup {options}")).ok();
        assert_eq!(has(), expected, "{options}");
    }
    home.interlock("setup --remove").ok();
    assert_eq!(settings(&home), before);
    home.write(
        ".claude/settings.json",
        r#"{"hooks":{"WorktreeCreate":[{"hooks":[{"command":"mine"}]}]}}"#,
    );
    home.interlock("setup --worktrees").run().fails(73, "conflict");
}
