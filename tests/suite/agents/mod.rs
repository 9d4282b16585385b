//! `setup` and `hook`: first with the agents' payloads, then with the agents themselves.

mod advice;
mod commands;
mod cursor;
mod generic;
mod installations;
mod leases;
mod model;
mod names;
mod news;
mod overlap;
mod projects;
mod real;
mod saves;
mod setup;
mod shells;
mod spellings;
mod subagents;
mod takings;
#[cfg(not(posix_backend))]
mod traces;
mod user;
mod writes;

use std::process::{Child, Command, Stdio};
use std::rc::Rc;

use serde_json::{Value, json};

use crate::support::*;

/// Plays an agent: it has a process, calls the hooks, and does what the tools would.
pub struct Player {
    repo: Dir,
    kind: &'static str,
    session: String,
    /// Empty where Interlock is to choose one.
    name: &'static str,
    /// Its subagent's id, or empty.
    thread: &'static str,
    process: Rc<Process>,
}

struct Process(Child);

/// What a hook has said to the model, and to the user.
#[derive(Debug, Default, PartialEq)]
struct Told {
    model: String,
    user: String,
}

impl Told {
    fn of(answer: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let model = text(&answer["hookSpecificOutput"]["additionalContext"]);
        Self { model, user: text(&answer["systemMessage"]) }
    }
}

/// A project in which no lease lapses by itself.
fn stage() -> Dir {
    let repo = project();
    repo.set("interlock.hookLease", "10m");
    repo
}

impl Player {
    pub fn new(repo: &Dir, kind: &'static str, name: &'static str, session: &str) -> Self {
        let process = repo.command("cat").stdin(Stdio::piped()).spawn().unwrap();
        let process = Rc::new(Process(process));
        Self { repo: repo.clone(), kind, session: session.into(), name, thread: "", process }
    }

    /// One of its subagents, at work in `repo`.
    fn child(&self, thread: &'static str, repo: &Dir) -> Self {
        let (session, process) = (self.session.clone(), Rc::clone(&self.process));
        Self { repo: repo.clone(), session, thread, process, ..*self }
    }

    pub fn claude(repo: &Dir, name: &'static str) -> Self {
        Self::new(repo, "claude", name, name)
    }

    fn start_hook(&self, event: &str, fields: Value) -> Running {
        self.start_faulty_hook(event, &fields, "")
    }

    fn start_faulty_hook(&self, event: &str, fields: &Value, fault: &str) -> Running {
        let mut fields = fields.clone();
        let common =
            [("hook_event_name", event), ("session_id", &self.session), ("cwd", self.repo.text())];
        let thread = Some(("agent_id", self.thread)).filter(|_| !self.thread.is_empty());
        for (key, value) in common.into_iter().chain(thread) {
            fields.as_object_mut().unwrap().entry(key).or_insert(value.into());
        }
        self.hook_command(&fields.to_string()).env("INTERLOCK_FAULT", fault).start()
    }

    fn start_with_input(&self, input: &str) -> Running {
        self.hook_command(input).start()
    }

    fn hook_command(&self, input: &str) -> Command {
        let mut hook = self.repo.sh("printf %s \"$1\" | interlock hook $0");
        hook.args([self.kind, input]).env("INTERLOCK_ACTOR", self.name);
        hook.env("CLAUDE_PID", self.process.0.id().to_string());
        hook
    }

    #[track_caller]
    pub fn hook(&self, event: &str, fields: Value) -> Value {
        answer(self.start_hook(event, fields))
    }

    #[track_caller]
    fn before(&self, call: &Value) -> Value {
        self.hook(if self.kind == "gemini" { "BeforeTool" } else { "PreToolUse" }, call.clone())
    }

    #[track_caller]
    fn after(&self, call: &Value) -> Value {
        self.hook(if self.kind == "gemini" { "AfterTool" } else { "PostToolUse" }, call.clone())
    }

    #[track_caller]
    fn begin(&self, call: &Value) {
        assert_eq!(self.before(call), Value::Null);
    }

    #[track_caller]
    fn end(&self, call: &Value) {
        assert_eq!(self.after(call), Value::Null);
    }

    /// Both hooks must be silent. `script` does what the tool does.
    #[track_caller]
    fn uses(&self, call: &Value, script: &str) {
        self.begin(call);
        self.shell(script).ok();
        self.end(call);
    }

    /// The same, where the second hook may speak.
    #[track_caller]
    fn hears(&self, call: &Value, script: &str) -> Told {
        self.begin(call);
        self.shell(script).ok();
        Told::of(&self.after(call))
    }

    /// A command with guarded Git, which may fail.
    #[track_caller]
    fn tries(&self, script: &str) -> (Outcome, Told) {
        self.begin(&bash(script));
        let outcome = self.shell(&format!("git() {{ interlock git \"$@\"; }}; {script}")).run();
        (outcome, Told::of(&self.after(&bash(script))))
    }

    /// The same, for one that must succeed. Returns its notices.
    #[track_caller]
    fn does(&self, script: &str) -> (String, Told) {
        let (outcome, told) = self.tries(script);
        outcome.ok();
        (outcome.stderr, told)
    }

    /// What it is told when its user next speaks.
    fn news(&self) -> Told {
        Told::of(&self.hook("UserPromptSubmit", json!({})))
    }

    #[track_caller]
    fn reads(&self, path: &str) {
        self.begin(&call("Read", json!({ "file_path": path })));
    }

    #[track_caller]
    fn edits(&self, path: &str, old: &str, new: &str) {
        self.uses(&edit(path, old, new), &format!("sed -i s/{old}/{new}/ {path}"));
    }

    #[track_caller]
    fn runs(&self, script: &str) {
        self.uses(&bash(script), script);
    }

    /// The reason, which the model reads.
    #[track_caller]
    pub fn is_denied(&self, call: &Value) -> String {
        let answer = self.before(call);
        let (decision, reason) = match (self.kind, &answer["hookSpecificOutput"]) {
            ("gemini", _) => (&answer["decision"], &answer["reason"]),
            (_, output) => (&output["permissionDecision"], &output["permissionDecisionReason"]),
        };
        assert_eq!(decision, "deny", "{answer}");
        reason.as_str().unwrap().to_owned()
    }

    /// With what the agent puts in a command's environment.
    fn shell(&self, script: &str) -> Command {
        let mut shell = self.repo.sh(script);
        let variable =
            if self.kind == "codex" { "CODEX_SESSION_ID" } else { "CLAUDE_CODE_SESSION_ID" };
        shell.env(variable, &self.session);
        shell.envs((self.kind == "codex").then_some(("CODEX_THREAD_ID", self.thread)));
        shell
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// `Null` for silence.
#[track_caller]
fn answer(hook: Running) -> Value {
    let outcome = hook.finish();
    assert_eq!((outcome.code(), &*outcome.stderr), (Some(0), ""), "{outcome:?}");
    assert!(!outcome.stdout.contains("\"allow\""), "{outcome:?}");
    if outcome.stdout.is_empty() {
        Value::Null
    } else {
        serde_json::from_str(&outcome.stdout).unwrap()
    }
}

/// Starts `interlock hook ARGUMENTS`, as a child of the test's own process.
fn start_hook_of(folder: &Dir, arguments: &str, input: &Value) -> Running {
    folder.sh("printf %s \"$1\" | interlock hook $0").args([arguments, &input.to_string()]).start()
}

#[track_caller]
fn call_hook(folder: &Dir, arguments: &str, input: &Value) -> Value {
    answer(start_hook_of(folder, arguments, input))
}

fn call(tool: &str, input: Value) -> Value {
    json!({ "tool_name": tool, "tool_use_id": input.to_string(), "tool_input": input })
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    call("Edit", json!({ "file_path": path, "old_string": old, "new_string": new }))
}

pub fn write(path: &str, content: &str) -> Value {
    call("Write", json!({ "file_path": path, "content": content }))
}

fn bash(script: &str) -> Value {
    call("Bash", json!({ "command": script }))
}

fn patch(body: &str) -> Value {
    call("apply_patch", json!({ "command": format!("*** Begin Patch\n{body}\n*** End Patch\n") }))
}

/// Whose the uncommitted files are, as in `ann: f g; nobody: h`.
pub fn owners(repo: &Dir) -> String {
    let status = repo.json("status");
    let line = |actor: &Value, files: &Value| {
        let files: Vec<&str> = files.as_array()?.iter().filter_map(Value::as_str).collect();
        (!files.is_empty())
            .then(|| format!("{}: {}", actor.as_str().unwrap_or("nobody"), files.join(" ")))
    };
    let actors = status["actors"].as_array().unwrap().iter();
    let named = actors.filter_map(|actor| line(&actor["actor"], &actor["files"]));
    named.chain(line(&Value::Null, &status["unowned"])).collect::<Vec<_>>().join("; ")
}

/// Runs, as the user, the `interlock undo` that a notice offers.
#[track_caller]
fn follow_undo(repo: &Dir, notice: &str) {
    let undo = notice.split('`').find(|part| part.starts_with("interlock undo ")).expect(notice);
    repo.sh(undo).ok();
}
