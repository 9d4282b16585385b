//! Answers in pages of a size that the client hands to its model whole.
//!
//! What does not fit is kept in memory under a cursor, for the tool `more`. So no call has to run again, and
//! all pages are of one moment.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use serde_json::{Map, Value};

use crate::agents::adapters;
use crate::{Error, ErrorKind, Result};

/// For a client that is not known.
pub(super) const LARGEST: usize = 48 << 10;
/// For the keys that tell of a cut.
pub(super) const MARGIN: usize = 1000;
const MOST_ITEMS: usize = 200;
const MOST_CURSORS: usize = 16;

type Object = Map<String, Value>;

/// In bytes of JSON.
pub(super) fn size_for(client: &str) -> usize {
    let mut known = adapters::ALL.iter().filter_map(|agent| agent.mcp.as_ref());
    known.find(|known| client.starts_with(known.name)).map_or(LARGEST, |known| known.page)
}

/// The rests of the latest long answers, oldest first.
#[derive(Default)]
pub(super) struct Rests(Mutex<VecDeque<(String, Object)>>);

impl Rests {
    /// Cuts the `answer` to `page` bytes, and says in it how to get the rest.
    pub(super) fn fit(&self, answer: &mut Object, page: usize) {
        let rest = cut(answer, page - MARGIN);
        if rest.is_empty() {
            return;
        }
        let told = rest.iter().take(5).map(|(place, value)| {
            let (count, unit) = match value {
                Value::String(text) => (text.len(), "bytes"),
                Value::Array(items) => (items.len(), "items"),
                other => (other.as_object().map_or(0, Map::len), "keys"),
            };
            format!("the last {count} {unit} of `{}`", &place[..place.floor_char_boundary(100)])
        });
        let cursor = format!("{:08x}", fastrand::u32(..));
        answer
            .extend([("left_out".into(), told.collect()), ("more".into(), cursor.clone().into())]);
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if kept.len() == MOST_CURSORS {
            kept.pop_front();
        }
        kept.push_back((cursor, rest));
    }

    /// Each cursor works once.
    pub(super) fn take(&self, cursor: &str) -> Result<Object> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let place = kept.iter().position(|(known, _)| known == cursor);
        place.and_then(|place| kept.remove(place)).map(|(_, rest)| rest).ok_or_else(|| {
            let hint = "Use the `more` of the latest page. If that is lost, call a tool that only reads again.";
            Error::new(ErrorKind::Invalid, "that cursor has been used, or is too old", hint)
        })
    }
}

pub(super) fn size(value: &(impl serde::Serialize + ?Sized)) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// How long a start of `text` fits into `room` bytes of JSON. It ends with a line, if one does.
pub(super) fn fitting(text: &str, room: usize) -> usize {
    let mut end = text.floor_char_boundary(room);
    while let Some(excess @ 1..) = size(&text[..end]).checked_sub(room.max(2)) {
        // No character takes more than six bytes.
        end = text.floor_char_boundary(end.saturating_sub(excess.div_ceil(6)));
    }
    text[..end].rfind('\n').filter(|_| end < text.len()).map_or(end, |last| last + 1)
}

/// Takes the ends off the largest values until the `answer` fits. Gives each under its place, such as
/// `actors.0.files`.
fn cut(answer: &mut Object, room: usize) -> Object {
    let mut rest = Object::new();
    answer.iter_mut().for_each(|(key, value)| shorten_lists(key, value, &mut rest));
    while let Some(excess @ 1..) = size(answer).checked_sub(room) {
        let Some((key, largest)) = answer.iter_mut().max_by_key(|(_, value)| size(value)) else {
            break;
        };
        if !shrink(key, largest, excess, &mut rest) {
            break;
        }
    }
    rest
}

fn shorten_lists(place: &str, value: &mut Value, rest: &mut Object) {
    match value {
        Value::Array(items) => {
            if items.len() > MOST_ITEMS {
                keep(rest, place, items.split_off(MOST_ITEMS).into());
            }
            for (index, item) in items.iter_mut().enumerate() {
                shorten_lists(&format!("{place}.{index}"), item, rest);
            }
        }
        Value::Object(object) => {
            for (key, value) in object {
                shorten_lists(&format!("{place}.{key}"), value, rest);
            }
        }
        _ => {}
    }
}

/// Returns whether it took anything. Something always stays, so that each page gets further.
fn shrink(place: &str, value: &mut Value, excess: usize, rest: &mut Object) -> bool {
    // At most half, since other values may be nearly as large.
    let room = size(value).saturating_sub(excess).max((size(value) / 2).min(LARGEST)).max(16);
    let fit = |sizes: &mut dyn Iterator<Item = usize>| {
        let totals = sizes.scan(0, |total, size| {
            *total += size + 1;
            Some(*total)
        });
        totals.take_while(|&total| total < room).count().max(1)
    };
    let tail = match value {
        Value::String(text) => match fitting(text, room) {
            end if end == text.len() => return false,
            end => text.split_off(end).into(),
        },
        Value::Array(items) => match fit(&mut items.iter().map(size)) {
            count if count < items.len() => items.split_off(count).into(),
            _ => {
                let inner = |item| shrink(&format!("{place}.0"), item, excess, rest);
                return items.first_mut().is_some_and(inner);
            }
        },
        Value::Object(object) if object.len() > MOST_ITEMS / 4 => {
            let count = fit(&mut object.iter().map(|entry| size(&entry))).min(object.len() - 1);
            let later = Vec::from_iter(object.keys().skip(count).cloned());
            later.iter().filter_map(|key| object.remove_entry(key)).collect()
        }
        Value::Object(object) => {
            let largest = object.iter_mut().max_by_key(|(_, value)| size(value));
            return largest.is_some_and(|(key, value)| {
                shrink(&format!("{place}.{key}"), value, excess, rest)
            });
        }
        _ => return false,
    };
    keep(rest, place, tail);
    true
}

/// Puts `tail` before what has been taken from that place already.
fn keep(rest: &mut Object, place: &str, mut tail: Value) {
    match (&mut tail, rest.remove(place)) {
        (Value::String(text), Some(Value::String(later))) => text.push_str(&later),
        (Value::Array(items), Some(Value::Array(later))) => items.extend(later),
        (Value::Object(object), Some(Value::Object(later))) => object.extend(later),
        _ => {}
    }
    rest.insert(place.to_owned(), tail);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Every letter `x` in a text.
    fn count(value: &Value) -> usize {
        match value {
            Value::String(text) => text.matches('x').count(),
            Value::Array(items) => items.iter().map(count).sum(),
            Value::Object(object) => object.values().map(count).sum(),
            _ => 0,
        }
    }

    #[test]
    fn each_page_fits_and_together_they_have_everything() {
        let many = |count: usize, item: Value| Value::from(vec![item; count]);
        let keys: Object = (0..3000).map(|key| (key.to_string(), json!({ "ann": "x" }))).collect();
        let answers = [
            json!({ "diff": "x\u{1}€\"\n".repeat(20_000) }),
            json!({ "diff": "x".repeat(100_000), "files": many(5000, json!({ "path": "x" })) }),
            json!({ "events": many(30, json!({ "label": "x", "files": many(900, json!("xx")) })) }),
            json!({ "lines": many(3, json!({ "text": "x".repeat(40_000) })) }),
            json!({ "facts": keys }),
        ];
        for answer in answers {
            let (rests, mut page, mut total) = (Rests::default(), answer.clone(), 0);
            for number in 0.. {
                let object = page.as_object_mut().unwrap();
                rests.fit(object, 10_000);
                assert!(size(object) <= 10_000 && number < 200, "{} at {number}", size(object));
                object.remove("left_out");
                let cursor = object.remove("more");
                total += count(&page);
                let Some(cursor) = cursor else { break };
                page = rests.take(cursor.as_str().unwrap()).unwrap().into();
            }
            assert_eq!(total, count(&answer));
        }
    }
}
