//! Puts Interlock's hooks into a JSON file or takes them out. All other text stays as it is.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::file::SettingsFile;
use crate::agents::Agent;
use crate::agents::adapter::{Commands, Layout};
use crate::{Error, ErrorKind, Result, printable};

/// Fails if the agent would reject the file.
pub(super) fn check(commands: &Commands, file: &SettingsFile) -> Result<()> {
    parse(commands, file).map(drop)
}

/// Whether Interlock is to make the agent's worktrees: as `chosen`, or else as the file has it.
pub(super) fn makes_worktrees(
    agent: Agent,
    commands: &Commands,
    file: &SettingsFile,
    chosen: Option<bool>,
) -> Result<bool> {
    let Some(event) = commands.worktree_events.first() else {
        return Ok(false);
    };
    let settings = file.json();
    let entries = settings["hooks"][event].as_array().into_iter().flatten();
    let handlers = entries.flat_map(|entry| commands.layout.handlers(entry));
    let (ours, theirs): (Vec<_>, Vec<_>) =
        handlers.partition(|handler| agent.program_of(handler).is_some());
    // The agent would run both, and use one of the two worktrees.
    if chosen == Some(true) && !theirs.is_empty() {
        let message = format!("{} has a {event} hook already", printable::path(&file.path));
        return Err(Error::new(
            ErrorKind::Conflict,
            message,
            "Remove that one, or leave out `--worktrees`.",
        ));
    }
    Ok(chosen.unwrap_or(!ours.is_empty()))
}

/// Leaves the file with exactly these of Interlock's hooks.
pub(super) fn set(
    agent: Agent,
    commands: &Commands,
    file: SettingsFile,
    wanted: &[(&str, Value)],
) -> Result<SettingsFile> {
    let (root, layout) = (parse(commands, &file)?, commands.layout);
    let before = root.to_serde_value();
    let not_a = |what: &str, kind: &str| file.unparsable(format_args!("{what} is not {kind}"));
    let top = root.object_value_or_create().ok_or_else(|| not_a("it", "an object"))?;
    if wanted.is_empty() && top.get("hooks").is_none() {
        return Ok(file);
    }
    if layout == Layout::Handlers && top.properties().is_empty() {
        top.append("version", CstInputValue::Number("1".into()));
    }
    let hooks = top.object_value_or_create("hooks").ok_or_else(|| not_a("`hooks`", "an object"))?;
    // The agent would read the last of two, and this would change the first.
    if let Some(name) =
        repeated_key(&top).filter(|name| name == "hooks").or_else(|| repeated_key(&hooks))
    {
        return Err(file.unparsable(format_args!("`{name}` is there twice")));
    }
    for event in hooks.properties() {
        let is_wanted =
            wanted.iter().any(|(name, _)| event.decoded_name().as_deref() == Some(name));
        if let Some(groups) = event.array_value().filter(|_| !is_wanted)
            && set_in(agent, layout, &groups, None)
            && groups.elements().is_empty()
        {
            event.remove();
        }
    }
    for (event, group) in wanted {
        let groups = hooks.array_value_or_create(event);
        set_in(
            agent,
            layout,
            &groups.ok_or_else(|| not_a(&format!("`hooks.{event}`"), "a list"))?,
            Some(group),
        );
    }
    if root.to_serde_value() == before {
        return Ok(file);
    }
    if let Some(key) = top.get("hooks")
        && hooks.properties().is_empty()
        && layout == Layout::Groups
    {
        key.remove();
    }
    let text = root.to_string();
    let squeezed: String = text.split_whitespace().collect();
    let is_bare =
        matches!(&*squeezed, "{}" | r#"{"version":1,"hooks":{}}"#) && !file.path.is_symlink();
    Ok(file.with_text(if is_bare { "" } else { &text }))
}

/// Returns whether it took anything out.
fn set_in(agent: Agent, layout: Layout, groups: &CstArray, wanted: Option<&Value>) -> bool {
    let mut wanted = wanted.map(|wanted| with_users_keys(agent, layout, groups, wanted));
    let is_ours = |handler: &CstNode| {
        handler.to_serde_value().is_some_and(|handler| agent.program_of(&handler).is_some())
    };
    let mut has_removed = false;
    for group in groups.elements().iter().filter_map(CstNode::as_object) {
        let handlers = match layout {
            Layout::Groups => group.array_value("hooks").map(|list| list.elements()),
            Layout::Handlers => Some(vec![group.clone().into()]),
        };
        let (ours, theirs): (Vec<CstNode>, Vec<CstNode>) =
            handlers.into_iter().flatten().partition(is_ours);
        if ours.is_empty() {
            continue;
        }
        // In place, since an agent may know the hooks that it trusts by their position.
        match wanted.take_if(|_| theirs.is_empty()) {
            Some(wanted) if group.to_serde_value().as_ref() == Some(&wanted) => {}
            Some(wanted) => drop(group.replace_with(input(&wanted))),
            None if theirs.is_empty() => {
                group.remove();
                has_removed = true;
            }
            None => ours.into_iter().for_each(CstNode::remove),
        }
    }
    if let Some(wanted) = wanted {
        groups.append(input(&wanted));
    }
    has_removed
}

/// `wanted`, with the keys that the user has added to Interlock's handler and to its group.
fn with_users_keys(agent: Agent, layout: Layout, groups: &CstArray, wanted: &Value) -> Value {
    let fill = |new: &mut Value, old: &Value| {
        for (key, value) in old.as_object().into_iter().flatten() {
            if key != "matcher" && new.get(key).is_none() {
                new[key] = value.clone();
            }
        }
    };
    let mut merged = wanted.clone();
    for group in groups.elements().iter().filter_map(CstNode::to_serde_value) {
        let handlers = layout.handlers(&group).iter();
        for ours in handlers.filter(|handler| agent.program_of(handler).is_some()) {
            if layout == Layout::Groups {
                fill(&mut merged["hooks"][0], ours);
            }
            fill(&mut merged, &group);
        }
    }
    merged
}

/// As strictly as the agent: hooks in a file that it rejects would never run.
fn parse(commands: &Commands, file: &SettingsFile) -> Result<CstRootNode> {
    if !commands.allows_comments && !file.text().trim().is_empty() {
        serde_json::from_str::<IgnoredAny>(file.text()).map_err(|error| file.unparsable(error))?;
    }
    let options = ParseOptions {
        allow_comments: true,
        allow_loose_object_property_names: false,
        allow_trailing_commas: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    CstRootNode::parse(file.text(), &options).map_err(|error| file.unparsable(error))
}

fn repeated_key(object: &CstObject) -> Option<String> {
    let mut names = std::collections::HashSet::new();
    object
        .properties()
        .iter()
        .filter_map(|key| key.decoded_name())
        .find(|name| !names.insert(name.clone()))
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(values) => CstInputValue::Array(values.iter().map(input).collect()),
        // Backwards, which puts `matcher` before `hooks` and `type` before `command`.
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().rev().map(|(name, value)| (name.clone(), input(value))).collect(),
        ),
    }
}
