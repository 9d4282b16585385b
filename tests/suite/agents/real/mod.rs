//! The real agents, unmodified, after `interlock setup`. Only their model is scripted.
//!
//! `INTERLOCK_TEST_AGENTS` names the folder that has their commands.

mod conformance;
mod kinds;
mod plugin;
mod shell;
mod tools;
#[cfg(not(posix_backend))]
mod traces;
mod worktrees;

use std::io::{BufRead as _, BufReader, Write as _};
use std::path::PathBuf;

use self::kinds::{Call, Kind, kind, patch_of};
use super::model::{LANES, Model, Protocol};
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
        Self::bare().inspect(|desk| drop(desk.repo.interlock("setup claude codex gemini").ok()))
    }

    /// Without `setup`.
    fn bare() -> Option<Self> {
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
        Some(Self { repo, programs: programs.into() })
    }

    fn set_up(&self, code: &str) {
        self.repo.interlock(&format!("setup {code}")).ok();
        if code == "codex" {
            self.trust_all_hooks();
        }
    }

    fn command(&self, code: &str, model: &Model) -> Command {
        let mut command = self.repo.command(self.programs.join(code));
        let url = model.url.as_str();
        command.env("TMPDIR", self.repo.home().path.join("tmp")).env("SHLVL", "1");
        command.envs(["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, url)));
        command.env("NO_PROXY", "127.0.0.1");
        (kind(code).connect)(&mut command, &self.repo.home(), url);
        command
    }

    fn trust_the_hooks(&self) {
        assert_says(&finding(&self.repo, "codex"), &["until you trust them"]);
        self.trust_all_hooks();
        assert_says(&finding(&self.repo, "codex"), &["have not run yet"]);
    }

    /// Does what the user does in `/hooks`, with the keys and hashes that Codex itself gives.
    fn trust_all_hooks(&self) {
        let model = Model::serve(Protocol::Responses);
        let mut command = self.command("codex", &model);
        command.arg("app-server").stderr(Stdio::null());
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
        let hooks = listed["result"]["data"][0]["hooks"].as_array().unwrap();
        for hook in hooks.iter().filter(|hook| hook["trustStatus"] != "trusted") {
            config += &format!("[hooks.state.{}]\n", hook["key"]);
            // A plugin's hook also has a hash of the plugin's files.
            let hashes = hook["currentHash"].as_str().unwrap().split('/');
            for (key, hash) in ["trusted_hash", "trusted_content_hash"].iter().zip(hashes) {
                config += &format!("{key} = '{hash}'\n");
            }
        }
        self.repo.home().write(".codex/config.toml", config);
    }

    fn start(&self, code: &str) -> Real {
        self.start_with(code, kind(code).arguments)
    }

    fn start_with(&self, code: &str, arguments: &str) -> Real {
        let model = Model::serve(kind(code).protocol);
        self.launch(code, self.command(code, &model), model, arguments)
    }

    /// Returns once the agent has asked its model what to do.
    fn launch(&self, code: &str, mut command: Command, model: Model, arguments: &str) -> Real {
        let process = command.args(shlex::split(arguments).unwrap()).start();
        let (kind, repo) = (kind(code), self.repo.clone());
        let mut agent = Real { kind, repo, model, process, lane: 0, greeting: String::new() };
        agent.greeting = agent.listen();
        agent
    }
}

/// The name that a greeting gives.
fn name_in(greeting: &str) -> String {
    let rest = greeting.split("In this repository you are ").nth(1).expect(greeting);
    rest.split('.').next().unwrap().to_owned()
}

/// An agent in the middle of a turn. Each method is one call of a tool, and gives what the model hears.
struct Real {
    kind: &'static Kind,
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
        panic!("{} fell silent: {}", self.kind.code, self.process.stderr());
    }

    fn tool(&mut self, name: &str, input: Value) -> String {
        self.tools(vec![(name, input)])
    }

    /// All in one reply.
    fn tools(&mut self, calls: Vec<(&str, Value)>) -> String {
        self.say(calls);
        self.listen()
    }

    fn say(&self, calls: Vec<(&str, Value)>) {
        let step = calls.into_iter().map(|(name, input)| (name.into(), input)).collect();
        self.model.lanes[self.lane].say.send(step).unwrap();
    }

    fn on(&mut self, lane: usize) -> &mut Self {
        self.lane = lane;
        self
    }

    /// Starts a subagent on that lane beside its parent, and gives its first request.
    fn spawn(&mut self, lane: usize, has_worktree: bool) -> String {
        let (tool, mut input): Call = self.kind.subagent.unwrap()(LANES[lane]);
        has_worktree.then(|| input["isolation"] = "worktree".into());
        self.on(0).tool(tool, input);
        self.on(lane).listen()
    }

    fn run(&mut self, script: &str) -> String {
        self.launch(script);
        self.listen()
    }

    /// Does not wait for the command.
    fn launch(&self, script: &str) {
        self.say(vec![(self.kind.shell)(script)]);
    }

    fn read(&mut self, path: &str) -> String {
        self.tools(vec![(self.kind.read)(&self.repo.path.join(path))])
    }

    fn replace(&mut self, path: &str, old: &str, new: &str) -> String {
        self.tools(vec![(self.kind.edit)(&self.repo.path.join(path), old, new)])
    }

    fn write(&mut self, path: &str, line: &str) -> String {
        self.tools(vec![(self.kind.write)(&self.repo.path.join(path), line)])
    }

    fn name(&mut self) -> String {
        let heard = self.run("interlock edit -- printenv INTERLOCK_ACTOR | tr a-z A-Z");
        let start = heard.find(&format!("{}-", self.kind.code.to_uppercase())).expect(&heard);
        let is_in_name = |letter: &char| letter.is_ascii_alphanumeric() || *letter == '-';
        heard[start..].chars().take_while(is_in_name).collect::<String>().to_lowercase()
    }

    fn finish(self) {
        // The end of a subagent wakes its parent once more.
        (0..LANES.len()).for_each(|_| self.model.lanes[0].say.send(Vec::new()).unwrap());
        self.process.ok();
        // With plugins turned on, Codex asks for its makers' catalog. The model refuses that too.
        let has_plugins = self.repo.home().has(".codex/plugins");
        assert_eq!(
            Vec::from_iter(self.model.strays.lock().unwrap().iter().filter(|_| !has_plugins)),
            [""; 0],
            "{} needs more than its model",
            self.kind.code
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
