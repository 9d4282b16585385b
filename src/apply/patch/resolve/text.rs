//! Lets hunks in UTF-8 meet a file with a byte-order mark or in another encoding.

use std::borrow::Cow;
use std::cell::LazyCell;

use crate::apply::patch::change::{FileChange, Format};
use crate::apply::patch::fit::{self, Target};
use crate::apply::patch::hunk::Hunk;
use crate::apply::patch::workspace::Workspace;
use crate::git::convert::Conversion;
use crate::git::convert::encoding::{Encoding, UTF8_BOM};
use crate::git::convert::lines::{Ending, Lines, with_lf};
use crate::git::{RepoPath, blob};
use crate::{Error, ErrorKind, Result};

/// What stands between a file's bytes and the text that a patch quotes.
#[derive(Clone, Copy, Default)]
pub(super) struct Spelling {
    encoding: Option<Encoding>,
    /// The file has a UTF-8 byte-order mark that the patch does not show.
    hidden_bom: bool,
}

impl Spelling {
    /// `quoted` is what the patch holds, in pieces.
    pub(super) fn of<'a>(
        content: &[u8],
        conversion: &Conversion,
        quoted: impl Iterator<Item = &'a [u8]> + Clone,
        shows_bom: bool,
    ) -> Self {
        let is_utf8 =
            || quoted.clone().all(|text| str::from_utf8(text).is_ok() && !text.contains(&0));
        let is_ascii = || quoted.clone().all(<[u8]>::is_ascii);
        let wide =
            Encoding::by_bom(content).filter(|_| content.contains(&0) || !content.contains(&b'\n'));
        let encoding = wide.or_else(|| (!is_ascii()).then(|| Encoding::single_byte(content))?);
        Self {
            encoding: encoding.filter(|_| !conversion.has_encoding() && is_utf8()),
            hidden_bom: content.starts_with(UTF8_BOM) && !shows_bom,
        }
    }

    fn of_hunks(content: &[u8], conversion: &Conversion, hunks: &[Hunk<'_>]) -> Self {
        let first_old_line = hunks.first().and_then(|hunk| hunk.old_lines().next());
        let shows_bom = first_old_line.is_some_and(|line| line.text.starts_with(UTF8_BOM));
        Self::of(content, conversion, hunks.iter().map(|hunk| hunk.body), shows_bom)
    }

    pub(super) fn read<'a>(self, path: &RepoPath, content: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        match self.encoding {
            Some(encoding) => encoding.read(path, content).map(Cow::Owned),
            None => Ok(self.without_bom(content).into()),
        }
    }

    fn without_bom(self, content: &[u8]) -> &[u8] {
        content.strip_prefix(UTF8_BOM).filter(|_| self.hidden_bom).unwrap_or(content)
    }

    pub(super) fn write(self, path: &RepoPath, mut text: Vec<u8>) -> Result<Vec<u8>> {
        if self.hidden_bom && !text.starts_with(UTF8_BOM) {
            text.splice(..0, UTF8_BOM.iter().copied());
        }
        match self.encoding {
            Some(encoding) => encoding.write(path, &text),
            None => Ok(text),
        }
    }
}

pub(super) fn apply(
    change: &FileChange<'_>,
    hunks: &[Hunk<'_>],
    conversion: &Conversion,
    content: Vec<u8>,
    workspace: &mut impl Workspace,
) -> Result<Vec<u8>> {
    let (path, header) = (change.source().unwrap_or(&change.path), &change.header);
    let is_base = LazyCell::new(|| {
        header
            .old_id
            .is_some_and(|id| blob::has_id(&content, id) || blob::has_id(&with_lf(&content), id))
    });
    let mut spelling = Spelling::of_hunks(&content, conversion, hunks);
    // A diff that Git made from these very bytes means its own, whatever their encoding.
    if matches!(spelling.encoding, Some(Encoding::Legacy(_))) && *is_base {
        spelling.encoding = None;
    }
    let quotes_nothing = hunks.first().is_some_and(|hunk| hunk.old_lines().next().is_none());
    if spelling.hidden_bom && quotes_nothing && *is_base {
        spelling.hidden_bom = false;
    }
    let is_foreign = hunks.iter().any(|hunk| str::from_utf8(hunk.body).is_err());
    let is_unicode = || {
        Encoding::by_bom(&content).is_some()
            || !content.is_ascii() && str::from_utf8(&content).is_ok()
    };
    if is_foreign && is_unicode() && !*is_base {
        return Err(Error::new(
            ErrorKind::Invalid,
            format!("{path} is Unicode, but the patch for it is not valid UTF-8"),
            "Save the patch as UTF-8.",
        ));
    }

    let text = spelling.read(path, &content)?;
    let target = Target {
        lines: lines_of(&text, header.format, hunks),
        format: header.format,
        checkout_ending: conversion.writes_crlf().then_some(Ending::CrLf),
        is_base: &|| *is_base,
    };
    let base = || {
        let blob = workspace.base(header.old_id.filter(|_| conversion.merges_by_line())?)?;
        spelling.read(path, &blob).ok().map(Cow::into_owned)
    };
    let new = fit::apply(&target, hunks, base)
        .map_err(|misfit| misfit.into_error(path, hunks, target.lines))?;
    spelling.write(path, new)
}

/// Whether the hunks remove exactly this content.
pub(super) fn shows_all(
    path: &RepoPath,
    hunks: &[Hunk<'_>],
    conversion: &Conversion,
    content: &[u8],
) -> bool {
    let is_shown = |text: &[u8]| {
        let removed = hunks.iter().flat_map(|hunk| hunk.old_lines());
        removed.map(|line| line.text).eq(lines_of(text, Format::Git, hunks).map(|line| line.text))
    };
    let decoded = || Spelling::of_hunks(content, conversion, hunks).read(path, content);
    hunks.iter().all(|hunk| hunk.new_lines().next().is_none())
        && (is_shown(content) || decoded().is_ok_and(|text| is_shown(&text)))
}

/// A lone CR ends a line in an envelope's file and in one with no LF, unless the patch quotes one.
fn lines_of<'a>(text: &'a [u8], format: Format, hunks: &[Hunk<'_>]) -> Lines<'a> {
    let has = |byte| memchr::memchr(byte, text).is_some();
    let quotes_cr =
        || hunks.iter().flat_map(|hunk| hunk.lines()).any(|(_, line)| line.text.contains(&b'\r'));
    let split_at_cr = (format == Format::Envelope || !has(b'\n')) && has(b'\r') && !quotes_cr();
    Lines { rest: text, split_at_cr }
}
