//! File names in the headers of a diff.

use std::borrow::Cow;

use bstr::ByteSlice as _;

use crate::apply::patch::change::Name;

/// A name that fills the rest of its line, perhaps in C quotes.
pub(super) fn unquote(text: &[u8]) -> Option<Name<'_>> {
    unquote_start(text).map(|(name, _)| name)
}

fn unquote_start(text: &[u8]) -> Option<(Name<'_>, &[u8])> {
    let (name, length) = gix_quote::ansi_c::undo(text.into()).ok()?;
    let name = match name {
        Cow::Borrowed(name) => Cow::Borrowed(name.as_bytes()),
        Cow::Owned(name) => Cow::Owned(name.into()),
    };
    Some((name, text.get(length..)?))
}

/// What follows `--- ` or `+++ `.
pub(super) struct Side<'a> {
    /// `None` for `/dev/null`.
    pub(super) name: Option<Name<'a>>,
    /// `diff -N` dates an absent file at the start of 1970, in local time.
    pub(super) dated_at_epoch: bool,
}

impl<'a> Side<'a> {
    pub(super) fn parse(text: &'a [u8]) -> Option<Self> {
        let (name, date) = if text.starts_with(b"\"") {
            unquote_start(text)?
        } else if let Some((name, date)) = text.split_once_str("\t") {
            (name.into(), date)
        } else {
            let date = text.find_iter(" ").find(|&at| starts_with_date(&text[at + 1..]));
            let (name, date) = text.split_at(date.unwrap_or(text.len()));
            (name.trim_ascii().into(), date)
        };
        let date = date.trim_ascii();
        Some(Self {
            name: Some(name).filter(|name| **name != *b"/dev/null"),
            dated_at_epoch: date.starts_with(b"1970-01-01 ") || date.starts_with(b"1969-12-31 "),
        })
    }
}

fn starts_with_date(text: &[u8]) -> bool {
    let shape = b"0000-00-00 00:00:00";
    let fits = |(byte, shape): (&u8, &u8)| byte == shape || *shape == b'0' && byte.is_ascii_digit();
    text.len() >= shape.len() && text.iter().zip(shape).all(fits)
}

/// The two names after `diff --git `, with their prefixes. `None` where spaces leave it open.
pub(super) fn git_pair(text: &[u8]) -> Option<(Name<'_>, Name<'_>)> {
    if text.starts_with(b"\"") {
        let (old, rest) = unquote_start(text)?;
        return Some((old, unquote(rest.trim_ascii_start())?));
    }
    if let Some(at) = text.find(" \"") {
        return Some((text[..at].into(), unquote(&text[at + 1..])?));
    }
    let same_file =
        |text: &[u8], at: usize| after_prefix(&text[..at]) == after_prefix(&text[at + 1..]);
    // Blanks at the end belong to the name only if the first name has them too.
    [text, text.trim_ascii_end()].into_iter().find_map(|text| {
        let spaces = || text.find_iter(" ").take(4096);
        let only_space = || spaces().next().filter(|_| spaces().count() == 1);
        let at = spaces().find(|&at| same_file(text, at)).or_else(only_space)?;
        Some((text[..at].into(), text[at + 1..].into()))
    })
}

fn after_prefix(name: &[u8]) -> &[u8] {
    name.split_once_str("/").map_or(name, |(_, rest)| rest)
}

/// Whether two names start with `a/` and `b/`, or with other folders that alone tell them apart.
pub(super) fn have_prefixes(old: &[u8], new: &[u8]) -> bool {
    let relative_and_nested = |name: &[u8]| name.find_byte(b'/').is_some_and(|at| at > 0);
    old.starts_with(b"a/") && new.starts_with(b"b/")
        || old != new
            && relative_and_nested(old)
            && relative_and_nested(new)
            && after_prefix(old) == after_prefix(new)
}

pub(super) fn strip_prefix_if(strip: bool, name: Name<'_>) -> Name<'_> {
    match name {
        _ if !strip => name,
        Cow::Borrowed(name) => after_prefix(name).into(),
        Cow::Owned(name) => after_prefix(&name).to_vec().into(),
    }
}
