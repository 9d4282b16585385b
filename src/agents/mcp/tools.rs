//! From each tool's arguments to its command. `tools.json` describes the same arguments to models.
//!
//! The server runs outside the agent's sandbox. So `tools.json` marks a tool as destructive and
//! open-world, which makes a client ask first, if it can run a Git hook or filter, or a worker's
//! `--notify` command.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::answer::Answer;
use super::call::{Call, Words};
use super::read::read;
use crate::{Error, ErrorKind, Result, printable};

type Tool = fn(&Call<'_>, Value) -> Result<Answer>;

pub(super) fn named(name: &str) -> Option<Tool> {
    Some(match name {
        "status" => |call, arguments| status(call, parse(arguments)?),
        "read" => |call, arguments| read(call, parse(arguments)?),
        "apply" => |call, arguments| apply(call, parse(arguments)?),
        "claim" => |call, arguments| claim(call, parse(arguments)?),
        "release" => |call, arguments| release(call, parse(arguments)?),
        "checkpoint" => |call, arguments| checkpoint(call, parse(arguments)?),
        "undo" => |call, arguments| undo(call, parse(arguments)?),
        "restore" => |call, arguments| restore(call, parse(arguments)?),
        "history" => |call, arguments| history(call, parse(arguments)?),
        "show" => |call, arguments| show(call, parse(arguments)?),
        "blame" => |call, arguments| blame(call, parse(arguments)?),
        "commit" => |call, arguments| commit(call, parse(arguments)?),
        "try" => |call, arguments| try_command(call, parse(arguments)?),
        "land" => |call, arguments| land(call, parse(arguments)?),
        "conflicts" => |call, arguments| conflicts(call, parse(arguments)?),
        "facts" => |call, arguments| facts(call, parse(arguments)?),
        "inbox" => |call, arguments| inbox(call, parse(arguments)?),
        "more" => |call, arguments| more(call, parse(arguments)?),
        _ => return None,
    })
}

/// Some models fill in every argument, with `null` for those that they do not mean.
fn parse<T: DeserializeOwned>(mut arguments: Value) -> Result<T> {
    if let Value::Object(object) = &mut arguments {
        object.retain(|_, value| !value.is_null());
    }
    serde_json::from_value(arguments).map_err(|error| usage(&printable::text(error.to_string())))
}

fn usage(message: &str) -> Error {
    Error::new(ErrorKind::Usage, message, "Call it again, with the arguments of its description.")
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Status {}

fn status(call: &Call<'_>, _: Status) -> Result<Answer> {
    Ok(call.run(Words::new("status"))?.with("you", &*call.actor))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Apply {
    edits: Option<Vec<Map<String, Value>>>,
    patch: Option<String>,
    key: Option<String>,
    epoch: Option<String>,
    fence: Option<String>,
}

fn apply(call: &Call<'_>, Apply { edits, patch, key, epoch, fence }: Apply) -> Result<Answer> {
    let patch = match (edits, patch) {
        (None, Some(patch)) => patch,
        (Some(mut edits), None) => {
            for edit in &mut edits {
                edit.retain(|_, value| !value.is_null());
                // A model replaces no whole file that it has not read.
                if edit.get("op").is_some_and(|op| op == "write") {
                    edit.entry("expect").or_insert("absent".into());
                }
            }
            json!({ "edits": edits }).to_string()
        }
        _ => return Err(usage("exactly one of `edits` and `patch` is needed")),
    };
    let words = call.writing("apply")?.option("--key", key).option("--epoch", epoch);
    call.feed(words.option("--fence", fence), patch.as_bytes(), "")
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Claim {
    globs: Vec<String>,
    ttl: Option<String>,
}

fn claim(call: &Call<'_>, Claim { globs, ttl }: Claim) -> Result<Answer> {
    call.run(Words::new("claim").option("--ttl", ttl).operands(globs))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Release {
    #[serde(default)]
    globs: Vec<String>,
}

fn release(call: &Call<'_>, Release { globs }: Release) -> Result<Answer> {
    call.run(Words::new("release").operands(globs))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Checkpoint {
    action: String,
    id: Option<String>,
    label: Option<String>,
    #[serde(default)]
    pin: bool,
    #[serde(default)]
    paths: Vec<String>,
    #[serde(default)]
    dry_run: bool,
}

fn checkpoint(call: &Call<'_>, checkpoint: Checkpoint) -> Result<Answer> {
    let Checkpoint { action, id, label, pin, paths, dry_run } = checkpoint;
    match (&*action, id) {
        ("save", _) => {
            call.run(Words::new("checkpoint save").option("--label", label).flag("--pin", pin))
        }
        ("list", _) => newest_first(call, "checkpoints", Words::new("checkpoint list")),
        ("diff", Some(id)) => call.run(Words::new("checkpoint diff").operands([id])),
        ("restore", Some(id)) => {
            let words = call.writing("checkpoint restore")?.flag("--dry-run", dry_run);
            call.run(words.operands([id].into_iter().chain(paths)))
        }
        _ => Err(usage("`action` is `save` or `list`, or `diff` or `restore` with an `id`")),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Undo {
    id: Option<String>,
    actor: Option<String>,
    since: Option<String>,
    #[serde(default)]
    dry_run: bool,
    #[serde(default)]
    skip_conflicts: bool,
}

fn undo(
    call: &Call<'_>,
    Undo { id, actor, since, dry_run, skip_conflicts }: Undo,
) -> Result<Answer> {
    // Some models send an empty text for an argument that they do not mean, and this one would
    // stand for all the user's steps.
    let actor = actor.filter(|name| !name.is_empty());
    let words = call.writing("undo")?.option("--actor", actor).option("--since", since);
    call.run(words.flag("--dry-run", dry_run).flag("--skip-conflicts", skip_conflicts).operands(id))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Restore {
    paths: Vec<String>,
    at: String,
    #[serde(default)]
    dry_run: bool,
}

fn restore(call: &Call<'_>, Restore { paths, at, dry_run }: Restore) -> Result<Answer> {
    let words = call.writing("restore")?.option("--at", Some(at));
    call.run(words.flag("--dry-run", dry_run).operands(paths))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct History {
    #[serde(default)]
    paths: Vec<String>,
    actor: Option<String>,
    since: Option<String>,
    limit: Option<usize>,
}

fn history(call: &Call<'_>, History { paths, actor, since, limit }: History) -> Result<Answer> {
    const USUAL: usize = 20;
    let words = Words::new("history").option("--limit", Some(limit.unwrap_or(USUAL).to_string()));
    let words = words.option("--actor", actor.filter(|name| !name.is_empty()));
    newest_first(call, "events", words.option("--since", since).operands(paths))
}

/// So that a long list loses its oldest.
fn newest_first(call: &Call<'_>, name: &str, words: Words) -> Result<Answer> {
    let mut answer = call.run_into(name, words)?;
    if let Some(Value::Array(items)) = answer.field(name) {
        items.reverse();
    }
    Ok(answer)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Show {
    id: String,
}

fn show(call: &Call<'_>, Show { id }: Show) -> Result<Answer> {
    call.run(Words::new("show").operands([id]))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Blame {
    path: String,
}

fn blame(call: &Call<'_>, Blame { path }: Blame) -> Result<Answer> {
    call.run_into("lines", Words::new("blame").operands([path]))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Commit {
    message: String,
    #[serde(default)]
    paths: Vec<String>,
}

fn commit(call: &Call<'_>, Commit { message, paths }: Commit) -> Result<Answer> {
    let words = call.writing("commit")?.option("--message", Some(message));
    call.run_committing(words.operands(paths), false)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Try {
    command: String,
    actor: Option<String>,
    #[serde(default)]
    clean: bool,
    #[serde(default)]
    blame: bool,
}

fn try_command(call: &Call<'_>, Try { command, actor, clean, blame }: Try) -> Result<Answer> {
    let words = Words::new("try").flag("--clean", clean).flag("--blame", blame);
    let words = words.option("--actor", actor.filter(|name| !name.is_empty()));
    let words = words.operands(["sh".into(), "-c".into(), command]);
    if blame { call.run(words) } else { call.pass_through(&words) }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Land {
    message: String,
    onto: Option<String>,
    check: Option<String>,
    #[serde(default)]
    push: bool,
    #[serde(default)]
    pr: bool,
}

fn land(call: &Call<'_>, Land { message, onto, check, push, pr }: Land) -> Result<Answer> {
    // An empty text that a model does not mean would turn the project's check off.
    let [onto, check] = [onto, check].map(|value| value.filter(|text| !text.is_empty()));
    let words = call.writing("land")?.option("--actor", Some(call.actor.clone()));
    let words =
        words.option("--message", Some(message)).option("--onto", onto).option("--check", check);
    call.run_committing(words.flag("--push", push).flag("--pr", pr), push || pr)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Conflicts {}

fn conflicts(call: &Call<'_>, _: Conflicts) -> Result<Answer> {
    call.run_into("conflicts", Words::new("conflicts"))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Facts {
    action: String,
    key: Option<String>,
    value: Option<String>,
    merge: Option<String>,
}

fn facts(call: &Call<'_>, Facts { action, key, value, merge }: Facts) -> Result<Answer> {
    match (&*action, key, value) {
        ("get", key, _) => {
            call.run_into("facts", Words::new("facts get").option("--merge", merge).operands(key))
        }
        ("put", Some(key), Some(value)) => call.run(Words::new("facts put").operands([key, value])),
        ("drop", Some(key), _) => call.run(Words::new("facts drop").operands([key])),
        _ => Err(usage(
            "`action` is `get`, `put` with a `key` and a `value`, or `drop` with a `key`",
        )),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Inbox {
    ack: Option<String>,
}

fn inbox(call: &Call<'_>, Inbox { ack }: Inbox) -> Result<Answer> {
    // What is taken is hidden from everyone else, so no more than a model can deal with.
    const MOST: usize = 10;
    match ack {
        Some(id) => call.run(Words::new("inbox ack").operands([id])),
        None => {
            call.run_into("outcomes", Words::new("inbox").option("--limit", Some(MOST.to_string())))
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct More {
    cursor: String,
}

fn more(call: &Call<'_>, More { cursor }: More) -> Result<Answer> {
    call.rests.take(&cursor).map(Answer)
}
