//! OpenCode. Its plugin, `opencode.js`, passes the events on.

use std::path::Path;

use super::generic;
use crate::agents::adapter::{Adapter, Form, McpClient, Settings};
use crate::agents::hook::event::{Action, replacements};
use crate::agents::hook::fields::Fields;
use crate::guard::tools::intent::Intent;

pub(super) static ADAPTER: Adapter = Adapter {
    code: "opencode",
    title: "OpenCode",
    settings: Settings {
        folder: ".config/opencode",
        moved_by: Some(("XDG_CONFIG_HOME", "opencode")),
        user_file: "plugins/interlock.js",
        project_file: ".opencode/plugins/interlock.js",
        form: Form::Module(include_str!("opencode.js")),
        ..Settings::DEFAULT
    },
    read: |payload| generic::read_with(payload, tools),
    mcp: Some(McpClient { name: "opencode", page: 48_000 }),
    ..Adapter::DEFAULT
};

fn tools(tool: &str, input: &Fields<'_>, folder: &Path) -> Option<Option<Action>> {
    const KEYS: [&str; 3] = ["oldString", "newString", "replaceAll"];
    let file = || Some(folder.join(input.path("filePath")?));
    // Input that lacks something is the model's mistake, which the tool reports.
    Some(Some(match tool {
        "read" => Action::Read(vec![file()?]),
        "write" => Action::write(file()?, Intent::Whole(input.bytes("content"))),
        "edit" => Action::write(file()?, replacements(std::slice::from_ref(input), KEYS)?),
        "apply_patch" => Action::patch(&input.bytes("patchText")?, folder),
        "bash" => Action::command(input.bytes("command")?, input.folder("workdir", folder), false),
        _ => Action::mcp(tool.strip_prefix("interlock_")?, input, folder),
    }))
}
