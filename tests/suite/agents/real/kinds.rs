//! A row for each real agent: how to start it on a scripted model, and how that calls its tools.

use std::path::Path;

use super::*;

pub type Call = (&'static str, Value);

/// Lets Codex call Interlock's tools without asking.
pub const APPROVING: &str = "-c mcp_servers.interlock.default_tools_approval_mode=approve";

pub struct Kind {
    pub code: &'static str,
    pub protocol: Protocol,
    /// For one turn in which it may do anything, and for the same in its latest conversation.
    pub arguments: &'static str,
    pub resuming: &'static str,
    /// Points the command at the model with this URL.
    pub connect: fn(&mut Command, &Dir, &str),
    pub shell: fn(&str) -> Call,
    pub read: fn(&Path) -> Call,
    /// With one line.
    pub write: fn(&Path, &str) -> Call,
    /// Replaces one line with another.
    pub edit: fn(&Path, &str, &str) -> Call,
    /// With its prompt. `None` where it has no subagents that are actors.
    pub subagent: Option<fn(&str) -> Call>,
    /// How the names of Interlock's MCP tools start, and the arguments that give it that server.
    pub mcp: Option<(&'static str, &'static str)>,
}

pub fn kind(code: &str) -> &'static Kind {
    KINDS.iter().find(|kind| kind.code == code).unwrap()
}

pub fn patch_of(body: &str) -> Call {
    ("apply_patch", format!("*** Begin Patch\n{body}\n*** End Patch\n").into())
}

pub static KINDS: [Kind; 6] = [
    Kind {
        code: "claude",
        protocol: Protocol::Messages,
        arguments: "-p go --allowedTools Bash,Edit,Write,mcp__interlock",
        resuming: "--continue -p go --allowedTools Bash,Write",
        connect: |command, _, url| {
            command.envs([
                ("ANTHROPIC_BASE_URL", url),
                ("ANTHROPIC_API_KEY", "dummy"),
                ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
                ("DISABLE_TELEMETRY", "1"),
                ("DISABLE_AUTOUPDATER", "1"),
            ]);
        },
        shell: |script| ("Bash", json!({ "command": script })),
        read: |file| ("Read", json!({ "file_path": file })),
        write: |file, line| ("Write", json!({ "file_path": file, "content": format!("{line}\n") })),
        edit: |file, old, new| {
            ("Edit", json!({ "file_path": file, "old_string": old, "new_string": new }))
        },
        subagent: Some(|prompt| {
            let kind = "general-purpose";
            (
                "Agent",
                json!({ "description": "help", "subagent_type": kind, "prompt": prompt, "run_in_background": true }),
            )
        }),
        mcp: Some((
            "mcp__interlock__",
            r#"--mcp-config '{"mcpServers": {"interlock": {"command": "interlock", "args": ["mcp"]}}}'"#,
        )),
    },
    Kind {
        code: "codex",
        protocol: Protocol::Responses,
        arguments: "exec -s danger-full-access go",
        resuming: "exec -s danger-full-access resume --last go",
        connect: |command, _, url| {
            let provider = format!("model_providers.scripted.base_url='{url}/v1'");
            command.env("DUMMY_KEY", "dummy").args(["-c", &provider]);
        },
        shell: |script| ("exec_command", json!({ "cmd": script, "yield_time_ms": 30_000 })),
        read: |file| ("exec_command", json!({ "cmd": format!("cat {}", file.display()) })),
        write: |file, line| patch_of(&format!("*** Add File: {}\n+{line}", file.display())),
        edit: |file, old, new| {
            patch_of(&format!("*** Update File: {}\n@@\n-{old}\n+{new}", file.display()))
        },
        subagent: Some(|prompt| ("multi_agent_v1.spawn_agent", json!({ "message": prompt }))),
        mcp: Some(("mcp__interlock.", APPROVING)),
    },
    Kind {
        code: "gemini",
        protocol: Protocol::Contents,
        arguments: "-p go --yolo",
        resuming: "--resume latest -p go --yolo",
        connect: |command, _, url| {
            command.args(["-m", "gemini-2.5-flash"]).envs([
                ("GOOGLE_GEMINI_BASE_URL", url),
                ("GEMINI_API_KEY", "dummy"),
                ("GEMINI_CLI_TRUST_WORKSPACE", "true"),
            ]);
        },
        shell: |script| ("run_shell_command", json!({ "command": script })),
        read: |file| ("read_file", json!({ "file_path": file })),
        write: |file, line| {
            ("write_file", json!({ "file_path": file, "content": format!("{line}\n") }))
        },
        edit: |file, old, new| {
            (
                "replace",
                json!({ "file_path": file, "old_string": old, "new_string": new, "instruction": "Replace it." }),
            )
        },
        subagent: None,
        mcp: Some(("mcp_interlock_", "")),
    },
    Kind {
        code: "opencode",
        protocol: Protocol::Completions,
        arguments: "run go",
        resuming: "run --continue go",
        connect: |command, _, url| {
            let options = json!({ "baseURL": format!("{url}/v1"), "apiKey": "dummy" });
            let models = json!({ "m": {}, "gpt-5.5": {} });
            let provider =
                json!({ "npm": "@ai-sdk/openai-compatible", "options": options, "models": models });
            let config = json!({ "model": "s/m", "provider": { "s": provider } });
            let features = ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"];
            command.envs(features.map(|feature| (format!("OPENCODE_DISABLE_{feature}"), "1")));
            command.env("OPENCODE_CONFIG_CONTENT", config.to_string());
            command.env("npm_config_offline", "true");
        },
        shell: |script| ("bash", json!({ "command": script })),
        read: |file| ("read", json!({ "filePath": file })),
        write: |file, line| ("write", json!({ "filePath": file, "content": format!("{line}\n") })),
        edit: |file, old, new| {
            ("edit", json!({ "filePath": file, "oldString": old, "newString": new }))
        },
        subagent: Some(|prompt| {
            ("task", json!({ "description": "help", "subagent_type": "general", "prompt": prompt }))
        }),
        mcp: Some(("interlock_", "")),
    },
    Kind {
        code: "copilot",
        protocol: Protocol::Completions,
        arguments: "-p go --allow-all-tools --allow-all-paths --trust-folder -s",
        resuming: "--continue -p go --allow-all-tools -s",
        connect: |command, _, url| {
            // It unpacks over 200 MiB there.
            let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("copilot");
            command
                .env("COPILOT_PROVIDER_BASE_URL", format!("{url}/v1"))
                .env("COPILOT_CACHE_HOME", cache);
            command.envs([
                ("COPILOT_OFFLINE", "true"),
                ("COPILOT_AUTO_UPDATE", "false"),
                ("COPILOT_MODEL", "m"),
            ]);
        },
        shell: |script| ("bash", json!({ "command": script, "description": "Run it" })),
        read: |file| ("view", json!({ "path": file })),
        write: |file, line| ("create", json!({ "path": file, "file_text": format!("{line}\n") })),
        edit: |file, old, new| ("edit", json!({ "path": file, "old_str": old, "new_str": new })),
        subagent: Some(|prompt| {
            let kind = "general-purpose";
            (
                "task",
                json!({ "description": "help", "name": prompt, "agent_type": kind, "prompt": prompt }),
            )
        }),
        mcp: Some((
            "interlock-",
            r#"--additional-mcp-config '{"mcpServers": {"interlock": {"command": "interlock", "args": ["mcp"], "tools": ["*"]}}}'"#,
        )),
    },
    Kind {
        code: "pi",
        protocol: Protocol::Completions,
        arguments: "-p go",
        resuming: "--continue -p go",
        connect: |command, home, url| {
            let provider = json!({
                "baseUrl": format!("{url}/v1"), "api": "openai-completions", "apiKey": "dummy", "models": [{ "id": "m" }],
            });
            home.write(
                ".pi/agent/models.json",
                json!({ "providers": { "s": provider } }).to_string(),
            );
            command.env("PI_OFFLINE", "1").args(["--provider", "s", "--model", "m"]);
        },
        shell: |script| ("bash", json!({ "command": script })),
        // It drops the sign.
        read: |file| ("read", json!({ "path": format!("@{}", file.display()) })),
        write: |file, line| ("write", json!({ "path": file, "content": format!("{line}\n") })),
        edit: |file, old, new| {
            ("edit", json!({ "path": file, "edits": [{ "oldText": old, "newText": new }] }))
        },
        subagent: None,
        mcp: None,
    },
];
