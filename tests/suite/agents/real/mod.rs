//! The real agents, unmodified, after `interlock setup`. Only their model is scripted.
//!
//! `INTERLOCK_TEST_AGENTS` names the folder that has their commands.

mod shell;
mod worktrees;

use std::io::{BufRead as _, BufReader, Write as _};
use std::path::PathBuf;

use super::model::{LANES, Model, Step};
use super::setup::finding;
use super::*;

const CODEX: &str = "model = 'gpt-5.5'
model_provider = 'scripted'
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = { plugins = false, apps = false }

[model_providers.scripted]
name = 'scripted'
wire_api = 'responses'
env_key = 'DUMMY_KEY'
";

/// A project in a home that has been set up for the agents.
struct Desk {
    repo: Dir,
    programs: PathBuf,
}

impl Desk {
    fn new() -> Option<Self> {
        let Some(programs) = std::env::var_os("INTERLOCK_TEST_AGENTS") else {
            skip("the real agents, as INTERLOCK_TEST_AGENTS is not set");
            return None;
        };
        let repo = stage();
        let gemini = json!({
            "security": { "auth": { "selectedType": "gemini-api-key" } },
            "privacy": { "usageStatisticsEnabled": false },
            "telemetry": { "enabled": false },
            "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
        });
        repo.home().write(".gemini/settings.json", gemini.to_string());
        repo.home().write(".codex/config.toml", CODEX);
        // A login shell may reset PATH, and the user's profile then finds Interlock again.
        repo.home().write(".profile", "PATH=$HOME/bin:$PATH\n");
        repo.home().mkdir("tmp");
        repo.interlock("setup claude codex gemini").ok();
        Some(Self { repo, programs: programs.into() })
    }

    fn command(&self, kind: &str, model: &Model) -> Command {
        let mut command = self.repo.command(self.programs.join(kind));
        let url = model.url.as_str();
        command.env("TMPDIR", self.repo.home().path.join("tmp")).env("SHLVL", "1");
        command.envs(["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, url)));
        command.env("NO_PROXY", "127.0.0.1");
        match kind {
            "claude" => command.envs([
                ("ANTHROPIC_BASE_URL", url),
                ("ANTHROPIC_API_KEY", "dummy"),
                ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
                ("DISABLE_TELEMETRY", "1"),
                ("DISABLE_AUTOUPDATER", "1"),
            ]),
            "codex" => command.env("DUMMY_KEY", "dummy"),
            _ => command.envs([
                ("GOOGLE_GEMINI_BASE_URL", url),
                ("GEMINI_API_KEY", "dummy"),
                ("GEMINI_CLI_TRUST_WORKSPACE", "true"),
            ]),
        };
        command
    }

    /// Does what the user does in `/hooks`, with the keys and hashes that Codex itself gives.
    fn trust_the_hooks(&self) {
        assert_says(&finding(&self.repo, "codex"), &["until you trust them"]);
        let model = Model::serve("codex");
        let mut command = self.command("codex", &model);
        command.args(["-c", &provider(&model), "app-server"]).stderr(Stdio::null());
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
        let mut ask = |method: &str, params: Value| {
            let request = json!({ "id": method, "method": method, "params": params });
            writeln!(server.stdin.as_ref().unwrap(), "{request}").unwrap();
            let mut answers = lines.by_ref().map(|line| line.unwrap().parse::<Value>().unwrap());
            answers.find(|answer| answer["id"] == method).unwrap()
        };
        ask("initialize", json!({ "clientInfo": { "name": "test", "version": "1" } }));
        let listed = ask("hooks/list", json!({ "cwds": [self.repo.text()] }));
        server.wait().unwrap();
        let mut config = self.repo.home().read(".codex/config.toml");
        for hook in listed["result"]["data"][0]["hooks"].as_array().unwrap() {
            config +=
                &format!("[hooks.state.{}]\ntrusted_hash = {}\n", hook["key"], hook["currentHash"]);
        }
        self.repo.home().write(".codex/config.toml", config);
        assert_says(&finding(&self.repo, "codex"), &["have not run yet"]);
    }

    fn start(&self, kind: &'static str) -> Real {
        self.start_with(
            kind,
            match kind {
                "claude" => "-p go --allowedTools Bash,Edit,Write",
                "codex" => "exec -s danger-full-access go",
                _ => "-p go --yolo",
            },
        )
    }

    /// Returns once the agent has asked its model what to do.
    fn start_with(&self, kind: &'static str, arguments: &str) -> Real {
        let model = Model::serve(kind);
        let mut command = self.command(kind, &model);
        match kind {
            "codex" => command.args(["-c", &provider(&model)]),
            "gemini" => command.args(["-m", "gemini-2.5-flash"]),
            _ => &mut command,
        };
        let process = command.args(shlex::split(arguments).unwrap()).start();
        let mut agent = Real {
            kind,
            repo: self.repo.clone(),
            model,
            process,
            lane: 0,
            greeting: String::new(),
        };
        agent.greeting = agent.listen();
        agent
    }
}

fn provider(model: &Model) -> String {
    format!("model_providers.scripted.base_url='{}/v1'", model.url)
}

/// An agent in the middle of a turn. Each method is one call of a tool, and gives what the model hears.
struct Real {
    kind: &'static str,
    repo: Dir,
    model: Model,
    process: Running,
    /// The conversation that the test is speaking in.
    lane: usize,
    /// Its first request.
    greeting: String,
}

impl Real {
    fn listen(&mut self) -> String {
        // These are large programs, and slow to start on a busy machine.
        for _ in 0..5 * PATIENCE.as_secs() {
            match self.model.lanes[self.lane].heard.recv_timeout(std::time::Duration::from_secs(1))
            {
                Ok(heard) => return heard,
                Err(_) if self.process.is_running() => {}
                Err(_) => break,
            }
        }
        panic!("{} fell silent: {}", self.kind, self.process.stderr());
    }

    fn tool(&mut self, name: &str, input: Value) -> String {
        self.say(Some((name.into(), input)));
        self.listen()
    }

    fn say(&self, step: Step) {
        self.model.lanes[self.lane].say.send(step).unwrap();
    }

    fn on(&mut self, lane: usize) -> &mut Self {
        self.lane = lane;
        self
    }

    /// Starts a subagent on that lane beside its parent, and gives its first request.
    fn spawn(&mut self, lane: usize, has_worktree: bool) -> String {
        let (prompt, mut input) =
            (LANES[lane], json!({ "description": "help", "run_in_background": true }));
        (input["subagent_type"], input["prompt"]) = ("general-purpose".into(), prompt.into());
        has_worktree.then(|| input["isolation"] = "worktree".into());
        match self.kind {
            "claude" => self.on(0).tool("Agent", input),
            _ => self.on(0).tool("multi_agent_v1.spawn_agent", json!({ "message": prompt })),
        };
        self.on(lane).listen()
    }

    fn run(&mut self, script: &str) -> String {
        self.launch(script);
        self.listen()
    }

    /// Does not wait for the command.
    fn launch(&self, script: &str) {
        let (tool, input) = match self.kind {
            "claude" => ("Bash", json!({ "command": script })),
            "codex" => ("exec_command", json!({ "cmd": script, "yield_time_ms": 30_000 })),
            _ => ("run_shell_command", json!({ "command": script })),
        };
        self.say(Some((tool.into(), input)));
    }

    fn read(&mut self, path: &str) -> String {
        let input = json!({ "file_path": self.repo.path.join(path) });
        match self.kind {
            "claude" => self.tool("Read", input),
            "codex" => self.run(&format!("cat {path}")),
            _ => self.tool("read_file", input),
        }
    }

    fn patch(&mut self, body: &str) -> String {
        self.tool("apply_patch", format!("*** Begin Patch\n{body}\n*** End Patch\n").into())
    }

    fn replace(&mut self, path: &str, old: &str, new: &str) -> String {
        let mut input =
            json!({ "file_path": self.repo.path.join(path), "old_string": old, "new_string": new });
        match self.kind {
            "claude" => self.tool("Edit", input),
            "codex" => self.patch(&format!("*** Update File: {path}\n@@\n-{old}\n+{new}")),
            _ => {
                input["instruction"] = "Replace it.".into();
                self.tool("replace", input)
            }
        }
    }

    fn write(&mut self, path: &str, line: &str) -> String {
        let input =
            json!({ "file_path": self.repo.path.join(path), "content": format!("{line}\n") });
        match self.kind {
            "claude" => self.tool("Write", input),
            "codex" => self.patch(&format!("*** Add File: {path}\n+{line}")),
            _ => self.tool("write_file", input),
        }
    }

    fn name(&mut self) -> String {
        let heard = self.run("interlock edit -- printenv INTERLOCK_ACTOR | tr a-z A-Z");
        let start = heard.find(&format!("{}-", self.kind.to_uppercase())).expect(&heard);
        let is_in_name = |letter: &char| letter.is_ascii_alphanumeric() || *letter == '-';
        heard[start..].chars().take_while(is_in_name).collect::<String>().to_lowercase()
    }

    fn finish(self) {
        // The end of a subagent wakes its parent once more.
        (0..LANES.len()).for_each(|_| self.model.lanes[0].say.send(None).unwrap());
        self.process.ok();
        assert_eq!(
            *self.model.strays.lock().unwrap(),
            [""; 0],
            "{} needs more than its model",
            self.kind
        );
    }
}

/// `second` does everything that would lose the work of `first`.
fn share_a_file(first: &'static str, second: &'static str) {
    let Some(desk) = Desk::new() else { return };
    if [first, second].contains(&"codex") {
        desk.trust_the_hooks();
    }
    let (repo, mut one, mut two) = (&desk.repo, desk.start(first), desk.start(second));
    let name = one.name();
    assert_says(&finding(repo, second), &["the hooks are active"]);
    one.read("f");
    two.read("f");
    one.replace("f", "1", "first");
    let refused = two.write("f", "everything");
    // Claude Code notices this much by itself, before it asks a hook.
    assert!(refused.contains(&format!("changed by {name}")) || second == "claude", "{refused}");
    if second == "claude" {
        two.read("f");
    }
    two.replace("f", "9", "second");
    assert_eq!(repo.squeezed("f"), "first2345678second");

    repo.by(&name, "claim a.txt").ok();
    two.read("a.txt");
    assert_says(&two.replace("a.txt", "one", "two"), &[&format!("claimed by {name}")]);
    one.run("echo made > by-shell");
    assert_says(&two.run("git reset --hard"), &["interlock: owned", &name]);
    assert_eq!(repo.changes(), " M f,?? by-shell");

    two.run("git add -A && git commit -m second");
    assert_eq!(repo.squeezed("HEAD:f"), "12345678second");
    assert_eq!(owners(repo), format!("{name}: by-shell f"));
    one.run("interlock commit -m first");
    assert_eq!(
        (repo.changes(), repo.git("log -2 --format=%s")),
        ("".into(), "first\nsecond".into())
    );

    one.write("last", "word");
    repo.by("bo", "git clean -f").run().fails(77, "owned");
    one.finish();
    two.finish();
    repo.by("bo", "git clean -f").ok();
}

#[test]
fn claude_and_codex_share_a_file() {
    share_a_file("claude", "codex");
}

#[test]
fn codex_and_gemini_share_a_file() {
    share_a_file("codex", "gemini");
}

#[test]
fn gemini_and_claude_share_a_file() {
    share_a_file("gemini", "claude");
}

#[test]
fn each_is_the_same_actor_when_resumed() {
    let Some(desk) = Desk::new() else { return };
    desk.trust_the_hooks();
    for (kind, again) in [
        ("claude", "--continue -p go --allowedTools Bash"),
        ("codex", "exec -s danger-full-access resume --last go"),
        ("gemini", "--resume latest -p go --yolo"),
    ] {
        let mut agent = desk.start(kind);
        let name = agent.name();
        agent.finish();
        let mut agent = desk.start_with(kind, again);
        assert_eq!(agent.name(), name);
        agent.finish();
    }
}

#[test]
fn claude_still_asks_for_permission_and_a_denied_write_holds_nothing() {
    let Some(desk) = Desk::new() else { return };
    let mut claude = desk.start_with("claude", "-p go --permission-mode default");
    assert_says(&claude.write("new", "x"), &["permission"]);
    assert!(!desk.repo.has("new"));
    desk.repo.interlock("bulk -- true").ok();
    claude.finish();
}

#[test]
fn gemini_is_guarded_also_where_a_project_hides_its_start_up_file() {
    let Some(desk) = Desk::new() else { return };
    desk.repo.write(".env", "PORT=1\n");
    desk.repo.replace_as("bo", "f", "1", "B");
    let mut gemini = desk.start("gemini");
    assert_says(&gemini.run("touch new; git reset --hard"), &["interlock: owned"]);
    assert_says(&owners(&desk.repo), &["bo: f; gemini-", ": new"]);
    gemini.finish();
}

#[test]
fn codex_commits_through_mcp_from_its_sandbox() {
    let Some(desk) = Desk::new() else { return };
    desk.trust_the_hooks();
    desk.repo.replace_as("bo", "f", "9", "B");
    let approval = "mcp_servers.interlock.default_tools_approval_mode='approve'";
    let mut codex =
        desk.start_with("codex", &format!("exec -s workspace-write -c \"{approval}\" go"));
    if codex.run("true").contains("bwrap") {
        return skip("Codex's sandbox, which cannot start here");
    }
    codex.run(
        "apply_patch <<'EOF'\n*** Begin Patch\n*** Update File: f\n@@\n-1\n+C\n*** End Patch\nEOF",
    );
    codex.run("echo x > new");
    assert_says(&codex.run("interlock commit -m mine"), &["read_only", "MCP"]);
    let heard = codex.tool("mcp__interlock.commit", json!({ "message": "mine" }));
    assert_eq!(desk.repo.squeezed("HEAD:f"), "C23456789", "{heard}");
    assert_eq!(owners(&desk.repo), "bo: f");
    codex.finish();
}
