//! Each agent's hooks, beside the peers and with the targets of the group `hooks`.

use std::fs;
use std::os::unix::fs::FileExt as _;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::*;

const ROUNDS: usize = 201;

struct Agent {
    code: &'static str,
    /// Before and after a tool.
    events: [&'static str; 2],
    /// Those that read, edit and run a command.
    tools: [&'static str; 3],
    /// For the path, the old text and the new.
    keys: [&'static str; 3],
}

const USUAL_KEYS: [&str; 3] = ["file_path", "old_string", "new_string"];
const USUAL_EVENTS: [&str; 2] = ["PreToolUse", "PostToolUse"];
const GENERIC_EVENTS: [&str; 2] = ["before_tool", "after_tool"];
const CAMEL_EVENTS: [&str; 2] = ["preToolUse", "postToolUse"];

const AGENTS: [Agent; 8] = [
    Agent {
        code: "claude",
        events: USUAL_EVENTS,
        tools: ["Read", "Edit", "Bash"],
        keys: USUAL_KEYS,
    },
    Agent {
        code: "codex",
        events: USUAL_EVENTS,
        tools: ["Bash", "apply_patch", "Bash"],
        keys: USUAL_KEYS,
    },
    Agent {
        code: "gemini",
        events: ["BeforeTool", "AfterTool"],
        tools: ["read_file", "replace", "run_shell_command"],
        keys: USUAL_KEYS,
    },
    Agent {
        code: "opencode",
        events: GENERIC_EVENTS,
        tools: ["read", "edit", "bash"],
        keys: ["filePath", "oldString", "newString"],
    },
    Agent {
        code: "copilot",
        events: CAMEL_EVENTS,
        tools: ["view", "edit", "bash"],
        keys: ["path", "old_str", "new_str"],
    },
    Agent {
        code: "pi",
        events: GENERIC_EVENTS,
        tools: ["read", "edit", "bash"],
        keys: ["path", "oldText", "newText"],
    },
    Agent {
        code: "cursor",
        events: CAMEL_EVENTS,
        tools: ["Read", "StrReplace", "Shell"],
        keys: USUAL_KEYS,
    },
    Agent {
        code: "generic",
        events: GENERIC_EVENTS,
        tools: ["read", "edit", "shell"],
        keys: ["path", "old", "new"],
    },
];

pub fn run(bench: &Bench) {
    let large = bench.repository("agents-large", 20_000);
    // So that no file is as young as the index, which would make Git read them all.
    shell(&large, "sleep 2 && git update-index --force-write-index && git status && sync");
    for agent in &AGENTS {
        let (code, top) = (agent.code, bench.repository(&format!("agents-{}", agent.code), 2));
        let flock = || time(&mut command(&top, "flock", [".git/HEAD", "true"]));
        let beside = "beside `flock FILE true`";
        report(
            &format!("{code}: a read, {beside}"),
            medians(ROUNDS, || agent.read(&top), flock),
            3.0,
        );
        for (which, name) in ["before", "after"].into_iter().enumerate() {
            let times = medians(ROUNDS, || agent.edit(&top)[which], flock);
            report(&format!("{code}: {name} a write, {beside}"), times, 3.0);
        }
        assert!(fs::metadata(top.join(".git/interlock/log")).unwrap().len() > 10_000, "{code}");
        let status = || time(&mut command(&large, "git", ["status"]));
        let times = medians(31, || agent.command(&large), status);
        report(
            &format!("{code}: both of a command, 20,000 files, beside `git status`"),
            times,
            2.2,
        );
    }
}

impl Agent {
    /// No agent minds the keys of the others, so one payload serves all.
    fn hook(&self, top: &Path, which: usize, tool: &str, input: &Value) -> Duration {
        let (event, session) = (self.events[which], format!("{} {}", self.code, top.display()));
        let mut payload =
            json!({ "version": 1, "cwd": top, "id": "1", "tool_output": "{\"exitCode\":0}" });
        payload["toolResult"] = json!({ "textResultForLlm": "<completed with exit code 0>" });
        for (keys, value) in [
            (&["event", "hook_event_name"][..], json!(event)),
            (&["session", "session_id", "sessionId"], json!(session)),
            (&["tool", "tool_name", "toolName"], json!(tool)),
            (&["input", "tool_input", "toolArgs"], input.clone()),
        ] {
            keys.iter().for_each(|key| payload[key] = value.clone());
        }
        let [stdin, stdout] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        stdin.write_all_at(payload.to_string().as_bytes(), 0).unwrap();
        let mut hook = command(top, INTERLOCK, ["hook", self.code, event]);
        let taken = time(hook.stdin(stdin).stdout(stdout.try_clone().unwrap()));
        let mut answer = vec![0; stdout.metadata().unwrap().len() as usize];
        stdout.read_exact_at(&mut answer, 0).unwrap();
        let answer = String::from_utf8(answer).unwrap();
        assert!(!answer.contains("Interlock"), "{answer}");
        taken
    }

    fn read(&self, top: &Path) -> Duration {
        let name = file_name(0);
        self.hook(
            top,
            0,
            self.tools[0],
            &json!({ self.keys[0]: name, "command": format!("cat {name}") }),
        )
    }

    /// Both hooks of an edit that makes content which has never been stored.
    fn edit(&self, top: &Path) -> [Duration; 2] {
        let (name, new) = (file_name(0), format!("{:016x}", fastrand::u64(..)));
        let content = fs::read_to_string(top.join(&name)).unwrap();
        let (old, rest) = content.split_once('\n').unwrap();
        let mut input = json!({ self.keys[0]: name, self.keys[1]: old, self.keys[2]: new });
        input["edits"] = json!([input]);
        input["command"] =
            format!("*** Begin Patch\n*** Update File: {name}\n@@\n-{old}\n+{new}\n*** End Patch")
                .into();
        let before = self.hook(top, 0, self.tools[1], &input);
        fs::write(top.join(&name), format!("{new}\n{rest}")).unwrap();
        [before, self.hook(top, 1, self.tools[1], &input)]
    }

    /// It changes a file that was clean.
    fn command(&self, top: &Path) -> Duration {
        let (input, file) = (json!({ "command": "make" }), top.join(file_name(7)));
        let before = self.hook(top, 0, self.tools[2], &input);
        fs::write(&file, format!("{}\n", fastrand::u64(..))).unwrap();
        let after = self.hook(top, 1, self.tools[2], &input);
        fs::write(&file, file_content(7)).unwrap();
        before + after
    }
}
