//! pi. Its extension, `pi.js`, passes the events on.

use std::env;
use std::path::{Path, PathBuf};

use super::generic;
use crate::agents::adapter::{Adapter, Form, Settings, Shell};
use crate::agents::hook::event::{Action, replacements};
use crate::agents::hook::fields::Fields;
use crate::guard::tools::intent::Intent;

pub(super) static ADAPTER: Adapter = Adapter {
    code: "pi",
    title: "pi",
    settings: Settings {
        folder: ".pi/agent",
        moved_by: Some(("PI_CODING_AGENT_DIR", "")),
        user_file: "extensions/interlock.ts",
        project_file: ".pi/extensions/interlock.ts",
        form: Form::Module(include_str!("pi.js")),
        ..Settings::DEFAULT
    },
    shell: Shell { marker: Some("PI_CODING_AGENT"), ..Shell::DEFAULT },
    read: |payload| generic::read_with(payload, tools),
    ..Adapter::DEFAULT
};

fn tools(tool: &str, input: &Fields<'_>, folder: &Path) -> Option<Option<Action>> {
    const KEYS: [&str; 3] = ["oldText", "newText", "replaceAll"];
    let file = || Some(folder.join(expanded(&input.get::<String>("path")?)?));
    // Input that lacks something is the model's mistake, which the tool reports.
    Some(Some(match tool {
        "read" => Action::Read(vec![file()?]),
        "write" => Action::write(file()?, Intent::Whole(input.bytes("content"))),
        "edit" => Action::write(file()?, replacements(&input.objects("edits"), KEYS)?),
        "bash" => Action::command(input.bytes("command")?, folder.into(), false),
        _ => return None,
    }))
}

/// The path that pi makes of a model's.
fn expanded(path: &str) -> Option<PathBuf> {
    let is_odd_space = |letter| {
        matches!(letter, '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{205f}' | '\u{3000}')
    };
    let path = path.strip_prefix('@').unwrap_or(path).replace(is_odd_space, " ");
    match path.strip_prefix("~/") {
        _ if path.is_empty() || path.contains('\0') => None,
        Some(below) => Some(env::home_dir()?.join(below)),
        None => Some(path.into()),
    }
}
