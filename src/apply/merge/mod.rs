//! Compares and merges versions of one file.

mod lines;
mod render;
mod sequence;
#[cfg(test)]
mod tests;
mod text;

use std::borrow::Cow;

pub(crate) use lines::{Merged, merge_lines, merge_path, mixes_content};
pub(crate) use render::render_diff;
pub(crate) use sequence::{Change, changes};
pub(super) use text::{Grain, merge_text};

use crate::git::RepoPath;
use crate::git::convert::encoding::{Encoding, UTF8_BOM};
use crate::git::convert::lines::with_lf;
use crate::repo::entry::{Entry, Kind, is_binary};

const PROSE_EXTENSIONS: [&str; 13] = [
    "adoc", "asciidoc", "latex", "ltx", "markdown", "md", "org", "qmd", "rmd", "rst", "tex",
    "text", "txt",
];
/// Starts of names that end like prose but hold code or data.
const NOT_PROSE: [&str; 4] = ["cmakelists.", "requirements", "constraints", "robots."];

/// What to do with our file.
#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Outcome {
    Keep,
    Take(Entry),
    Delete,
    Conflict,
}

/// Merges their changes since `base` into ours. `None` is an absent file.
pub(crate) fn merge_file(
    path: &RepoPath,
    base: Option<&Entry>,
    ours: Option<&Entry>,
    theirs: Option<&Entry>,
) -> Outcome {
    if alike(base, theirs) || alike(ours, theirs) {
        return Outcome::Keep;
    }
    match (base, ours, theirs) {
        (None, None, Some(theirs)) => Outcome::Take(theirs.clone()),
        (_, _, None) if alike(base, ours) => Outcome::Delete,
        (Some(base), Some(ours), Some(theirs)) => match merge_entries(path, base, ours, theirs) {
            Some(merged) if merged == *ours => Outcome::Keep,
            Some(merged) => Outcome::Take(merged),
            None => Outcome::Conflict,
        },
        _ => Outcome::Conflict,
    }
}

fn merge_entries(path: &RepoPath, base: &Entry, ours: &Entry, theirs: &Entry) -> Option<Entry> {
    if [ours, theirs].iter().any(|side| side.kind.is_symlink() != base.kind.is_symlink()) {
        return (base == ours).then(|| theirs.clone());
    }
    let bytes = match [base, ours, theirs].map(Text::of) {
        [Some(base), Some(ours), Some(theirs)] => {
            ours.respell(merge_text(&base.body, &ours.body, &theirs.body, grain(path)).ok()?)?
        }
        _ if base.bytes == ours.bytes => theirs.bytes.clone(),
        _ if base.bytes == theirs.bytes || ours.bytes == theirs.bytes => ours.bytes.clone(),
        _ => return None,
    };
    let kind = if ours.kind == base.kind { theirs.kind } else { ours.kind };
    Some(Entry { kind, bytes })
}

/// Equal, or text that differs only in how it is spelled on disk.
fn alike(one: Option<&Entry>, other: Option<&Entry>) -> bool {
    one == other
        || one.zip(other).is_some_and(|(one, other)| {
            let texts = Text::of(one).zip(Text::of(other));
            one.kind == other.kind
                && texts.is_some_and(|(one, other)| with_lf(&one.body) == with_lf(&other.body))
        })
}

fn grain(path: &RepoPath) -> Grain {
    let name = path.as_path().file_name().unwrap_or_default();
    let name = name.to_string_lossy().to_ascii_lowercase();
    let is_data = name.ends_with(".txt") && NOT_PROSE.iter().any(|start| name.starts_with(start));
    match name.rsplit_once('.') {
        Some((_, extension)) if PROSE_EXTENSIONS.contains(&extension) && !is_data => Grain::Words,
        _ => Grain::Lines,
    }
}

/// A text file without its byte-order mark, and out of UTF-16.
struct Text<'a> {
    body: Cow<'a, [u8]>,
    wide: Option<Encoding>,
    utf8_bom: bool,
}

impl<'a> Text<'a> {
    fn of(entry: &'a Entry) -> Option<Self> {
        let wide = Encoding::by_bom(&entry.bytes);
        let unmarked = entry.bytes.strip_prefix(UTF8_BOM);
        let body: Cow<'_, [u8]> = match wide {
            Some(encoding) => encoding.decode(&entry.bytes)?.into_bytes().into(),
            None => unmarked.unwrap_or(&entry.bytes).into(),
        };
        let utf8_bom = unmarked.is_some();
        (entry.kind != Kind::Symlink && !is_binary(&body)).then_some(Self { body, wide, utf8_bom })
    }

    /// Another body, spelled as this file is.
    fn respell(&self, body: Vec<u8>) -> Option<Vec<u8>> {
        match self.wide {
            Some(encoding) => encoding.encode(&body),
            None if self.utf8_bom => Some([UTF8_BOM, &body].concat()),
            None => Some(body),
        }
    }
}
