//! Disks on which one file has many spellings, because they ignore letter case or Unicode form.
//!
//! **Resource:** a file's name. **Invariant:** a path that has entered Interlock is spelled as its
//! folders list it, so paths can be compared as bytes. A name that does not exist yet has no such
//! spelling, so locks and claims also compare [keys](Folding::key), and a writer spells its paths
//! again once it holds them.
//!
//! Only the disk decides, and not `core.ignoreCase`, which stays as it was when a repository is
//! copied elsewhere. Inode numbers do not decide either: some disks give each spelling its own.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt as _, OsStringExt as _};
use std::path::{Path, PathBuf};

use caseless::Caseless as _;
use unicode_normalization::UnicodeNormalization as _;

use super::discover::Root;
use crate::sys;

/// Which differences between two names a disk may ignore.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Folding {
    Nothing,
    Form,
    /// Whether such a disk also ignores the form cannot be told without writing to it.
    CaseAndForm,
}

impl Folding {
    /// For a Git checkout on a disk that tells case apart, this is one `lstat`.
    pub(crate) fn of(root: &Root) -> Self {
        let lettered = |path: &PathBuf| path.file_name().and_then(in_other_case).is_some();
        let any_entry =
            || fs::read_dir(&root.path).ok()?.flatten().map(|entry| entry.path()).find(lettered);
        let sample = match root.is_git() {
            true => root.path.join(".git"),
            false => any_entry().unwrap_or_else(|| root.path.clone()),
        };
        let ignores_case = || {
            let (folder, name) = (sample.parent()?, sample.file_name()?);
            let other = in_other_case(name).filter(|other| exists(&folder.join(other)))?;
            Some(Listings::default().name_in(folder, &other) != other)
        };
        match ignores_case() {
            Some(true) => Self::CaseAndForm,
            _ if sys::fs::IGNORES_UNICODE_FORM => Self::Form,
            _ => Self::Nothing,
        }
    }

    /// Equal for all spellings of one path. Bytes that are not UTF-8 stay as they are.
    pub(crate) fn key(self, path: &[u8]) -> Cow<'_, [u8]> {
        match self {
            Self::Nothing => path.into(),
            Self::Form => composed(path),
            Self::CaseAndForm if path.is_ascii() => path.to_ascii_lowercase().into(),
            Self::CaseAndForm => {
                map_text(path, |text| text.nfd().default_case_fold().nfc().collect()).into()
            }
        }
    }
}

/// The path in Unicode's form NFC.
pub(crate) fn composed(path: &[u8]) -> Cow<'_, [u8]> {
    if path.is_ascii() { path.into() } else { map_text(path, |text| text.nfc().collect()).into() }
}

fn map_text(bytes: &[u8], map: impl Fn(&str) -> String) -> Vec<u8> {
    let pieces = bytes.utf8_chunks();
    pieces.flat_map(|piece| [map(piece.valid()).as_bytes(), piece.invalid()].concat()).collect()
}

/// The absolute `path`, with each name that exists spelled as its folder lists it.
pub(crate) fn as_listed(path: PathBuf) -> PathBuf {
    let existing = path.ancestors().find(|ancestor| exists(ancestor)).unwrap_or(Path::new(""));
    match respelled(existing) {
        Some(listed) => listed.iter().chain(path.iter().skip(existing.iter().count())).collect(),
        None => path,
    }
}

/// The same for a path that exists, or `None` if it has no other spelling. The innermost name with
/// letters shows whether case is ignored, so for a path in ASCII that answer takes one `lstat`.
pub(crate) fn respelled(existing: &Path) -> Option<PathBuf> {
    let mut has_tried_case = false;
    let has_others = existing.ancestors().any(|path| {
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { return false };
        let is_worth_trying = !(has_tried_case && name.is_ascii());
        has_tried_case |= name.as_bytes().iter().any(u8::is_ascii_alphabetic);
        is_worth_trying && has_other_spelling(folder, name)
    });
    has_others.then(|| Listings::default().below(Path::new(""), existing))
}

/// Whether the disk finds a file at `path` only by ignoring how its last name is spelled.
pub(crate) fn is_misspelled(path: &Path) -> bool {
    let named = path.parent().zip(path.file_name());
    named.is_some_and(|(folder, name)| Listings::default().name_in(folder, name) != name)
}

/// The names in each folder that had to be listed. It is for one moment's questions.
#[derive(Default)]
pub(crate) struct Listings(HashMap<PathBuf, HashSet<OsString>>);

impl Listings {
    /// The relative `path` as the folders below `top` list it, as far as it exists.
    pub(crate) fn below(&mut self, top: &Path, path: &Path) -> PathBuf {
        let mut listed = PathBuf::new();
        for name in path {
            listed.push(self.name_in(&top.join(&listed), name));
        }
        listed
    }

    /// The entry of `folder` that the disk finds for `name`, or else `name`.
    fn name_in(&mut self, folder: &Path, name: &OsStr) -> OsString {
        if self.0.get(folder).is_some_and(|names| names.contains(name))
            || !(has_other_spelling(folder, name) && exists(&folder.join(name)))
        {
            return name.to_owned();
        }
        let names = self.0.entry(folder.to_owned()).or_insert_with(|| {
            fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .map(|one| one.file_name())
                .collect()
        });
        let key = Folding::CaseAndForm.key(name.as_bytes());
        let is_twin = |listed: &&OsString| Folding::CaseAndForm.key(listed.as_bytes()) == key;
        let twin = || names.iter().filter(is_twin).min();
        names.get(name).or_else(twin).map_or(name, OsString::as_os_str).to_owned()
    }
}

/// Whether `folder` has something under another spelling of `name`. It may be another file.
fn has_other_spelling(folder: &Path, name: &OsStr) -> bool {
    let mut others = Vec::from_iter(in_other_case(name));
    if let Some(text) = name.to_str().filter(|text| !text.is_ascii()) {
        let forms: [String; 2] = [text.nfc().collect(), text.nfd().collect()];
        others.extend(forms.into_iter().filter(|form| form != text).map(OsString::from));
    }
    others.iter().any(|other| exists(&folder.join(other)))
}

/// Only ASCII letters are changed if there are any, since all such disks agree on those.
fn in_other_case(name: &OsStr) -> Option<OsString> {
    let bytes = name.as_bytes();
    let changes: [&dyn Fn() -> Vec<u8>; 4] = [
        &|| bytes.to_ascii_uppercase(),
        &|| bytes.to_ascii_lowercase(),
        &|| map_text(bytes, str::to_uppercase),
        &|| map_text(bytes, str::to_lowercase),
    ];
    changes.into_iter().map(|change| change()).find(|other| other != bytes).map(OsString::from_vec)
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_equal_for_what_a_disk_ignores() {
        let foldings = [Folding::Nothing, Folding::Form, Folding::CaseAndForm];
        for (one, other, expected) in [
            ("src/a", "SRC/A", [false, false, true]),
            ("\u{e9}", "e\u{301}", [false, true, true]),
            ("\u{c9}", "e\u{301}", [false, false, true]),
            ("ΟΔΟΣ", "οδοσ", [false, false, true]),
            ("\u{212a}", "k", [false, false, true]),
            ("e", "\u{e9}", [false; 3]),
        ] {
            let is_equal = |how: Folding| how.key(one.as_bytes()) == how.key(other.as_bytes());
            assert_eq!(foldings.map(is_equal), expected, "{one} {other}");
        }
        assert_eq!(*Folding::CaseAndForm.key(b"A\xe9B\xff"), *b"a\xe9b\xff");
    }
}
