//! The protocol of `interlock hook generic`, which docs/hook.schema.json describes. The modules that
//! `setup` writes speak it too, with their own agents' tools.

use std::path::Path;

use serde_json::{Value, json};

use crate::agents::adapter::Adapter;
use crate::agents::hook::event::{Action, Event, Moment, Payload, Report, Use, replacements};
use crate::agents::hook::fields::Fields;
use crate::agents::hook::reply::{Answer, Reply};
use crate::agents::{shells, traces};
use crate::guard::tools::intent::Intent;
use crate::store::presence::WORKER;
use crate::{Error, ErrorKind, Result};

const VERSION: u32 = 1;

pub(super) static ADAPTER: Adapter =
    Adapter { code: "generic", title: "Any other agent, or an editor", ..Adapter::DEFAULT };

/// What a tool's name and input mean in a folder. The inner `None` is for input that lacks something.
pub(super) type Tools = fn(&str, &Fields<'_>, &Path) -> Option<Option<Action>>;

pub(in crate::agents) fn read(payload: &Payload<'_>) -> Result<Event> {
    let kind: String = payload.fields.get("agent").unwrap_or_else(|| "agent".into());
    let is_plain = kind.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
    if !is_plain || !(1..=20).contains(&kind.len()) || kind == WORKER {
        return Err(invalid(
            "an `agent` of up to 20 small letters and digits, other than `worker`",
        ));
    }
    Ok(Event { kind: Some(kind), ..read_with(payload, tools)? })
}

pub(super) fn read_with(payload: &Payload<'_>, tools: Tools) -> Result<Event> {
    let (fields, folder) = (&payload.fields, payload.folder());
    if fields.get("version") != Some(f64::from(VERSION)) {
        return Err(invalid("`\"version\": 1`, the only one that this release speaks"));
    }
    let name = fields.text("event");
    let tool = || tool_use(fields, &folder, tools);
    let saved =
        || fields.path("path").map(|path| folder.join(path)).ok_or_else(|| invalid("a `path`"));
    let moment = match name.as_str() {
        "session_start" => Moment::Start { continues: fields.is_true("continues") },
        "session_end" => Moment::End,
        "subagent_start" => Moment::SubagentStart,
        "subagent_stop" => Moment::SubagentStop,
        "prompt" => Moment::Between { is_stop: false },
        "stop" => Moment::Between { is_stop: true },
        "before_tool" => tool()?.map_or(Moment::Other, Moment::Before),
        "after_tool" => tool()?.map_or(Moment::Other, |tool| Moment::After(tool, report(fields))),
        "before_save" => Moment::BeforeSave(saved()?),
        "after_save" => Moment::AfterSave(saved()?),
        _ => Moment::Other,
    };
    let (session, thread) = (fields.text("session"), fields.text("subagent"));
    let is_agents = !matches!(moment, Moment::Other | Moment::BeforeSave(_) | Moment::AfterSave(_));
    if is_agents && session.is_empty() {
        return Err(invalid("a `session`"));
    }
    Ok(Event { name, session, thread, folder, moment, pid: fields.get("pid"), ..Event::default() })
}

fn tool_use(fields: &Fields<'_>, folder: &Path, tools: Tools) -> Result<Option<Use>> {
    let tool: String = fields.get("tool").ok_or_else(|| invalid("a `tool`"))?;
    let Some(action) = tools(&tool, &fields.object("input"), folder) else { return Ok(None) };
    let action = action.ok_or_else(|| invalid(&format!("the whole `input` of `{tool}`")))?;
    let id = fields.bytes("id").ok_or_else(|| invalid("an `id`, as a string"))?;
    Ok(Some(Use { tool, id, replaces: None, action }))
}

fn tools(tool: &str, input: &Fields<'_>, folder: &Path) -> Option<Option<Action>> {
    let file = input.path("path").map(|path| folder.join(path));
    let write = |intent: Option<Intent>| Some(Action::write(file.clone()?, intent?));
    Some(match tool {
        "read" => file.clone().map(|file| Action::Read(vec![file])),
        "write" => write(Some(Intent::Whole(input.bytes("content")))),
        "delete" => write(Some(Intent::Whole(None))),
        "edit" => write(replacements(&input.objects("edits"), ["old", "new", "all"])),
        "patch" => input.bytes("patch").map(|patch| Action::patch(&patch, folder)),
        "shell" => input.bytes("command").map(|text| {
            Action::command(text, input.folder("cwd", folder), input.is_true("background"))
        }),
        _ => return None,
    })
}

fn report(fields: &Fields<'_>) -> Report {
    Report {
        has_failed: fields.is_true("failed"),
        seems_failed: fields.get::<i64>("exit_code").is_some_and(|status| status != 0),
        replaced: fields.bytes("replaced"),
        is_formatted: fields.is_true("formatted"),
        ran: fields.millis("duration_ms"),
        goes_on: fields.is_true("still_running"),
    }
}

fn invalid(lack: &str) -> Error {
    let hint = "See docs/hooks.md in Interlock's manual.";
    Error::new(ErrorKind::Invalid, format!("the hook's input needs {lack}"), hint)
}

pub(in crate::agents) fn write(answer: &Answer<'_>) -> Vec<Value> {
    let denial = if let Reply::Deny(reason) = answer.reply { Some(reason.clone()) } else { None };
    let texts = [
        ("actor", answer.actor.map(str::to_owned)),
        ("deny", denial),
        ("for_model", answer.for_model()),
        ("for_user", answer.for_user()),
    ];
    let mut output: Value =
        texts.into_iter().filter_map(|(key, text)| Some((key, text?))).collect();
    output["version"] = VERSION.into();
    if matches!(answer.reply, Reply::Duplicate) {
        output["duplicate"] = true.into();
    }
    if let (Moment::Before(Use { action: Action::Command { .. }, .. }), Some(actor)) =
        (&answer.event.moment, answer.actor)
    {
        output["env"] = json!({ shells::AGENT: actor });
        if let Some(path) = shells::guarded_path() {
            output["env"]["PATH"] = path.into();
        }
        let variables = traces::is_on().then(shells::start_up_variables).and_then(Result::ok);
        for (name, path) in variables.unwrap_or_default() {
            path.to_str().into_iter().for_each(|path| output["env"][name] = path.into());
        }
    }
    vec![output]
}
