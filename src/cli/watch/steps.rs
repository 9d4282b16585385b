//! What the user asks about one step: its diff, what undoing it would change, and the undo.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::panel::{Row, Tone};
use crate::cli::diff::{self, Part};
use crate::printable::{self, some_of};
use crate::{Checkout, Error, FileChange, UndoOptions};

/// `interlock show` has all of a longer one.
const MOST_LINES: usize = 5000;
/// Nothing else can be asked meanwhile.
const PATIENCE: Duration = Duration::from_secs(10);

/// Each with the step's id.
pub(super) enum Question {
    Diff(String),
    Preview(String),
    Undo(String),
}

/// All text in it is printable.
pub(super) enum Answer {
    Diff(String, Vec<Row>),
    /// The step can be undone, and the text asks whether to do that.
    Confirm(String, String),
    Done(Tone, String),
}

pub(super) fn answer(checkout: &Checkout, question: Question) -> Answer {
    let notices = Arc::new(Mutex::new(Vec::new()));
    let (written, read) = (Arc::clone(&notices), notices);
    let checkout = checkout.clone().with_notices(move |notice| {
        written.lock().unwrap_or_else(PoisonError::into_inner).push(notice.to_owned());
    });
    let notices = || std::mem::take(&mut *read.lock().unwrap_or_else(PoisonError::into_inner));
    let options = |id: &str| UndoOptions::new().operation(id).wait(PATIENCE);
    let failure = |error: Error| Answer::Done(Tone::Trouble, format!("{error}. {}", error.hint()));
    match question {
        Question::Diff(id) => {
            let rows = match checkout.show(&id) {
                Ok(shown) => rows(&id, &shown.diff, notices()),
                Err(error) => vec![Row::new(Tone::Trouble, [error.to_string()])],
            };
            Answer::Diff(id, rows)
        }
        Question::Preview(id) => {
            checkout.preview_undo(options(&id)).map_or_else(failure, |preview| {
                let also: String = notices().iter().map(|notice| format!("; {notice}")).collect();
                let question = format!("Undo {id}? That changes {}{also}.", names(&preview.files));
                Answer::Confirm(id, question)
            })
        }
        Question::Undo(id) => checkout
            .undo(options(&id))
            .map_or_else(failure, |_| Answer::Done(Tone::Busy, notices().join("; "))),
    }
}

fn names(files: &[FileChange]) -> String {
    let paths = files.iter().map(|file| file.path.as_os_str().as_encoded_bytes());
    if files.is_empty() { "no file".into() } else { some_of(paths) }
}

fn rows(id: &str, patch: &[u8], notices: Vec<String>) -> Vec<Row> {
    let mut rows: Vec<Row> =
        notices.iter().map(|notice| Row::new(Tone::Waiting, [notice])).collect();
    // The first line of a file's header names it, and room is short.
    let is_needed = |&(part, line): &(Part, &[u8])| {
        part != Part::Header
            || ![b"--- ", b"+++ ", b"inde"].iter().any(|start| line.starts_with(*start))
    };
    let mut lines = diff::parts(patch).filter(is_needed);
    for (part, line) in lines.by_ref().take(MOST_LINES) {
        let tone = match part {
            Part::Header => Tone::Strong,
            Part::Hunk => Tone::Past,
            Part::Removed => Tone::Trouble,
            Part::Added => Tone::Busy,
            Part::Context => Tone::Plain,
        };
        rows.push(Row::new(tone, [bstr::ByteSlice::replace(line.trim_ascii_end(), "\t", "    ")]));
    }
    match lines.count() {
        0 if rows.is_empty() => rows.push(Row::new(Tone::Past, ["It changed no file."])),
        0 => {}
        more => {
            let rest = format!("{} more: `interlock show {id}`", printable::count(more, "line"));
            rows.push(Row::new(Tone::Waiting, [rest]));
        }
    }
    rows
}
