//! Results go to stdout, and everything else to stderr.

use std::io::{self, Write as _};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::meter;
use super::objects::{Failure, Notice, Problem};
use crate::json;
use crate::repo::duration;
use crate::{Error, Result, printable};

#[derive(Clone, Copy, Default)]
pub(super) struct Output {
    pub(super) json: bool,
}

impl Output {
    /// Prints whichever form was asked for. `text` ends in its own line break.
    pub(super) fn result<T: AsRef<[u8]>, J: Serialize>(
        self,
        text: impl FnOnce() -> T,
        object: impl FnOnce() -> J,
    ) -> Result<()> {
        if self.json { print(json::line(&object())) } else { print(text()) }
    }

    /// Shows on a terminal that `work` goes on, if it takes long. It must print nothing but notices.
    pub(super) fn with_progress<T>(self, doing: &'static str, work: impl FnOnce() -> T) -> T {
        if self.json { work() } else { meter::during(doing, work) }
    }

    pub(super) fn notice(self, notice: &str) {
        self.complain(format!("interlock: {notice}"), &Notice { notice: notice.into() });
    }

    pub(super) fn error(self, error: &Error) {
        let (code, hint) = (error.kind().code().into(), error.hint().into());
        let object = Failure { error: Problem { code, message: error.to_string(), hint } };
        self.complain(
            format!("interlock: {}: {error}\nhint: {}", error.kind().code(), error.hint()),
            &object,
        );
    }

    fn complain(self, text: String, object: &impl Serialize) {
        meter::say(&if self.json { json::line(object) } else { text + "\n" });
    }
}

/// A reader that has gone away is no error.
pub(super) fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::io("write to", Path::new("standard output"), error))
        }
        _ => Ok(()),
    }
}

/// Files' own bytes: as they are for a program, and as text for a terminal.
pub(super) fn for_stream(bytes: &[u8], stream: &impl io::IsTerminal) -> Vec<u8> {
    if !stream.is_terminal() {
        return bytes.to_vec();
    }
    let piece = |piece: &[u8]| match piece.split_last() {
        Some((&end @ (b'\n' | b'\t'), text)) => {
            printable::text(text) + if end == b'\n' { "\n" } else { "\t" }
        }
        _ => printable::text(piece),
    };
    bytes
        .split_inclusive(|byte| matches!(byte, b'\n' | b'\t'))
        .map(piece)
        .collect::<String>()
        .into_bytes()
}

pub(super) fn ago(time: SystemTime) -> String {
    let seconds = time.elapsed().unwrap_or_default().as_secs().max(1);
    format!("{} ago", duration::show(Duration::from_secs(seconds)))
}

pub(super) fn size(bytes: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(power, _)| bytes >> power > 0) {
        Some((power, unit)) => format!("{:.2} {unit}", bytes as f64 / (1u64 << power) as f64),
        None => format!("{bytes} B"),
    }
}
