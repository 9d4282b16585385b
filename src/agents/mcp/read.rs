//! The tool `read`: some lines of a file, and the hash of all the bytes that they came from.

use std::num::NonZeroU64;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt as _;
use std::path::PathBuf;

use serde::Deserialize;

use super::answer::Answer;
use super::call::Call;
use super::pages;
use crate::barrier::below_top;
use crate::repo::version::Found;
use crate::{Checkout, Error, ErrorKind, Options, Result, printable};

/// Some clients cut a text at 2,000 lines.
const MOST_LINES: u64 = 1990;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Read {
    path: PathBuf,
    offset: Option<NonZeroU64>,
    limit: Option<NonZeroU64>,
}

pub(super) fn read(call: &Call<'_>, Read { path, offset, limit }: Read) -> Result<Answer> {
    // As an edit, so that it sees no switch that is half done.
    let options = Options::new().wait(call.patience()?).label("read");
    let edit = Checkout::at(call.top()).with_actor(&call.actor).edit_with(options)?;
    let below = below_top(&call.chain, call.top(), &path)?;
    let file = call.top().join(std::ffi::OsStr::from_bytes(&below));
    let answer = Answer::default()
        .with("path", String::from_utf8_lossy(&below))
        .with("epoch", edit.epoch()?.token());

    let first = offset.map_or(0, |offset| offset.get() - 1);
    let count = limit.map_or(u64::MAX, u64::from).min(MOST_LINES);
    let room = call.page.saturating_sub(2 * pages::MARGIN + pages::size(&answer.0));
    let mut window =
        Window { wanted: first..first.saturating_add(count), room, ..Window::default() };
    let unreadable = |error| Error::io("read", &file, error);
    let found = Found::at(&file).map_err(unreadable)?;
    let version = found.stream(|piece| {
        window.take(piece);
        Ok(())
    });
    match (version.map_err(unreadable)?, found) {
        (_, Found::Nothing) => Ok(answer.with("hash", "absent")),
        (Some(version), Found::File(..)) => {
            Ok(window.describe(answer.with("hash", version.hex()).with("size", version.size)))
        }
        _ => {
            let message = format!("{} is not a regular file", printable::path(&path));
            Err(Error::new(ErrorKind::Invalid, message, "Name a file."))
        }
    }
}

/// Keeps the wanted lines of a stream, as far as they fit. Lines count from zero.
#[derive(Default)]
struct Window {
    wanted: Range<u64>,
    /// In bytes of JSON.
    room: usize,
    line: u64,
    is_inside_line: bool,
    is_binary: bool,
    kept: Vec<u8>,
}

impl Window {
    fn take(&mut self, piece: &[u8]) {
        self.is_binary |= memchr::memchr(0, piece).is_some();
        for part in piece.split_inclusive(|&byte| byte == b'\n') {
            if self.wanted.contains(&self.line) {
                let room = (self.room + 1).saturating_sub(self.kept.len());
                self.kept.extend_from_slice(&part[..part.len().min(room)]);
            }
            self.is_inside_line = !part.ends_with(b"\n");
            self.line += u64::from(!self.is_inside_line);
        }
    }

    fn describe(self, mut answer: Answer) -> Answer {
        if self.is_binary {
            return answer.with("binary", true);
        }
        let lines = self.line + u64::from(self.is_inside_line);
        let mut text = String::from_utf8_lossy(&self.kept).into_owned();
        let is_lossy = str::from_utf8(&self.kept)
            .is_err_and(|error| error.error_len().is_some() || self.kept.len() <= self.room);
        let fits = pages::fitting(&text, self.room);
        if fits < text.len() {
            text.truncate(fits);
            if !text.ends_with('\n') {
                answer = answer.with("left_out", ["the rest of this line"]);
            }
        }
        let next = self.wanted.start.saturating_add(text.split_inclusive('\n').count() as u64);
        if next < lines {
            answer = answer.with("next_offset", next + 1);
        }
        if is_lossy {
            answer = answer.with("lossy", true);
        }
        answer.with("lines", lines).with("content", text)
    }
}
