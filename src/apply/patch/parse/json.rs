//! JSON edits, as `docs/edits.schema.json` defines them.

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::reader::{Reader, is_fence};
use crate::apply::patch::change::{Body, Change, Format, Header, Name, Operation, Parsed, push};
use crate::apply::patch::edit::{Action, Edit, Expect, Text, invalid};
use crate::repo::entry::Kind;
use crate::{Error, Result};

const SHAPE: &str = r#"Write {"edits":[…]}, where each edit has an "op" (write, replace, delete or rename) and a "path"; see docs/patch-formats.md."#;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with \"edits\"")]
struct Document<'a> {
    #[serde(rename = "$schema", borrow, default, deserialize_with = "not_null")]
    _schema: Option<Text<'a>>,
    #[serde(default, deserialize_with = "not_null")]
    version: Option<u64>,
    #[serde(borrow)]
    edits: Vec<&'a RawValue>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Op {
    Write,
    Replace,
    Delete,
    Rename,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields<'a> {
    op: Op,
    #[serde(borrow)]
    path: Text<'a>,
    #[serde(default, deserialize_with = "not_null")]
    expect: Option<Text<'a>>,
    #[serde(default, deserialize_with = "not_null")]
    content: Option<Text<'a>>,
    #[serde(default, deserialize_with = "not_null")]
    content_base64: Option<Text<'a>>,
    #[serde(default, deserialize_with = "not_null")]
    executable: Option<bool>,
    #[serde(default, deserialize_with = "not_null")]
    old: Option<Text<'a>>,
    #[serde(default, deserialize_with = "not_null")]
    new: Option<Text<'a>>,
    #[serde(default, deserialize_with = "not_null")]
    all: Option<bool>,
    #[serde(default, deserialize_with = "not_null")]
    to: Option<Text<'a>>,
}

/// `"expect": null` could mean "absent" or "anything", so no key takes `null`.
fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

pub(super) fn starts(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    line.starts_with(b"{") || line.starts_with(b"[{") || line == b"["
}

pub(super) fn parse(mut reader: Reader<'_>) -> Result<Vec<Parsed<'_>>> {
    let text = reader.lines.rest;
    if !text.trim_ascii_start().starts_with(b"{") {
        return Err(invalid("they are a list, not an object", SHAPE));
    }
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<Document<'_>>();
    let document = match values.next().transpose() {
        Ok(Some(document)) => document,
        Ok(None) => return Err(invalid("they are empty", SHAPE)),
        Err(cause) => {
            let line = reader.line_number() + cause.line().saturating_sub(1);
            return Err(invalid(&format!("line {line}: {}", without_position(&cause)), SHAPE));
        }
    };
    reader.lines.rest = &text[values.byte_offset()..];
    refuse_more_json(reader)?;
    if document.version.is_some_and(|version| version != 1) {
        return Err(invalid("only version 1 is known", "Upgrade Interlock, or write version 1."));
    }
    if document.edits.is_empty() {
        return Err(invalid("the list is empty", SHAPE));
    }
    let mut changes = Vec::new();
    for (index, edit) in document.edits.iter().enumerate() {
        let refuse = |problem: &str| invalid(&format!("edit {}: {problem}", index + 1), SHAPE);
        if !edit.get().starts_with('{') {
            return Err(refuse("expected an object"));
        }
        let fields =
            serde_json::from_str(edit.get()).map_err(|cause| refuse(&without_position(&cause)))?;
        push(&mut changes, change(fields, refuse)?)?;
    }
    Ok(changes)
}

/// Only a closing fence and prose may follow: a second list would otherwise be dropped.
fn refuse_more_json(mut reader: Reader<'_>) -> Result<()> {
    let mut fence_closed = false;
    while let Some(line) = reader.peek() {
        fence_closed |= is_fence(line);
        if starts(line) || !fence_closed && !line.trim_ascii().is_empty() {
            return Err(reader
                .malformed("more follows the JSON edits", "Put all edits in one `edits` list."));
        }
        reader.advance();
    }
    Ok(())
}

fn change<'a>(mut fields: Fields<'a>, refuse: impl Fn(&str) -> Error) -> Result<Parsed<'a>> {
    let mut path: Name<'a> = fields.path.bytes()?;
    let mut header = Header::of(Format::Json);
    let required =
        |text: Option<Text<'a>>, key| text.ok_or_else(|| refuse(&format!("missing field `{key}`")));
    let (operation, action) = match fields.op {
        Op::Write => {
            header.new_kind = fields.executable.take().map(|executable| Kind::File { executable });
            let action = match (fields.content.take(), fields.content_base64.take()) {
                (Some(text), None) => Action::Write(text),
                (None, Some(text)) => Action::WriteBase64(text),
                _ => return Err(refuse("a write needs either `content` or `content_base64`")),
            };
            (Operation::CreateOrEdit, action)
        }
        Op::Replace => {
            let (old, new) =
                (required(fields.old.take(), "old")?, required(fields.new.take(), "new")?);
            if old.is_empty() {
                return Err(refuse("`old` is empty"));
            }
            let all = fields.all.take().unwrap_or(false);
            (Operation::Edit, Action::Replace { old, new, all })
        }
        Op::Delete => (Operation::Delete, Action::KeepContent),
        Op::Rename => {
            let source = std::mem::replace(&mut path, required(fields.to.take(), "to")?.bytes()?);
            (Operation::RenameFrom(source), Action::KeepContent)
        }
    };
    let left_over = [
        ("content", fields.content.is_some()),
        ("content_base64", fields.content_base64.is_some()),
        ("executable", fields.executable.is_some()),
        ("old", fields.old.is_some()),
        ("new", fields.new.is_some()),
        ("all", fields.all.is_some()),
        ("to", fields.to.is_some()),
    ];
    if let Some((key, _)) = left_over.iter().find(|(_, present)| *present) {
        return Err(refuse(&format!("`{key}` does not belong to this `op`")));
    }
    let expect = match fields.expect.map(Text::bytes).transpose()?.as_deref() {
        None => None,
        Some(b"absent") if matches!(fields.op, Op::Write) => Some(Expect::Absent),
        Some(hex) => match blake3::Hash::from_hex(hex) {
            Ok(hash) if !hex.iter().any(u8::is_ascii_uppercase) => Some(Expect::Hash(hash)),
            _ => {
                return Err(refuse(
                    "`expect` takes a BLAKE3 hash of 64 lower-case hex digits or, for a write, \"absent\"",
                ));
            }
        },
    };
    let body = Body::Json(Box::new(Edit { expect, action }));
    Ok(Change { path, operation, body, header })
}

fn without_position(cause: &serde_json::Error) -> String {
    let message = cause.to_string();
    let problem = message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem);
    problem.chars().take(300).collect()
}
