//! The rule, for one file: somebody's uncommitted change is still there, and still uncommitted.
//!
//! A change is *pending* while the diff from HEAD's version to the file has its lines. That holds
//! wherever the lines have moved, and whatever else HEAD and the file have gained.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use bstr::ByteSlice as _;

use crate::apply::merge::changes;
use crate::repo::entry::{Entry, Kind, is_binary};

/// How often each line or word occurs, by its hash.
type Counts = BTreeMap<u64, i64>;

/// Its added lines, and its removed ones.
type Hunk<'a> = [Vec<&'a [u8]>; 2];

/// Enough of one change to know it again.
#[derive(Debug, BorshSerialize, BorshDeserialize)]
pub(crate) struct Change {
    /// Where it has changed the mode.
    is_executable: Option<bool>,
    content: Content,
}

#[derive(Debug, BorshSerialize, BorshDeserialize)]
enum Content {
    /// A binary file, a symlink, or no file.
    Whole(Option<u64>),
    Lines(Diff),
    /// A file that HEAD lacks, whatever it holds.
    New,
}

#[derive(Debug, Default, BorshSerialize, BorshDeserialize)]
struct Diff {
    added: Counts,
    removed: Counts,
    /// Those of the added lines, less those of the removed ones.
    words: Counts,
}

impl Change {
    pub(crate) const NEW_FILE: Self = Self { is_executable: None, content: Content::New };

    pub(crate) fn is_any_new_file(&self) -> bool {
        matches!(self.content, Content::New)
    }

    /// The change from `without` to `with`, where HEAD has `head`. `None` if other changes in
    /// `with` cancel it.
    pub(crate) fn between([head, without, with]: [Option<&Entry>; 3]) -> Option<Self> {
        let content = match (text(without), with.and(text(with))) {
            (Some(old), Some(new)) => {
                let all = Diff::between(text(head).unwrap_or_default(), new, |hunk| hunk);
                Content::Lines(Diff::between(old, new, telling).within(&all))
            }
            _ if digest(without) == digest(with) => Content::Lines(Diff::default()),
            _ => Content::Whole(digest(with)),
        };
        let modes = is_executable(without).zip(is_executable(with));
        let is_executable = modes.filter(|(old, new)| old != new).map(|(_, new)| new);
        let change = Self { is_executable, content };
        (without != with && change.is_pending(head, with)).then_some(change)
    }

    pub(crate) fn is_pending(&self, head: Option<&Entry>, file: Option<&Entry>) -> bool {
        self.holds(head, file, |wanted, found| {
            covers(&found.added, &wanted.added) && covers(&found.removed, &wanted.removed)
        })
    }

    /// The same, after a formatter may have changed spaces, line breaks and punctuation.
    pub(crate) fn is_pending_in_any_form(
        &self,
        head: Option<&Entry>,
        file: Option<&Entry>,
    ) -> bool {
        self.is_pending(head, file)
            || self.holds(head, file, |wanted, found| {
                let adds = wanted.words.values().any(|&count| count > 0);
                let sign = if adds { 1 } else { -1 };
                let found = |word| sign * found.words.get(word).copied().unwrap_or(0);
                let mut words = wanted.words.iter().filter(|&(_, count)| sign * count > 0);
                words.all(|(word, count)| found(word) >= sign * count)
            })
    }

    fn holds(
        &self,
        head: Option<&Entry>,
        file: Option<&Entry>,
        has: impl Fn(&Diff, &Diff) -> bool,
    ) -> bool {
        let has_mode =
            |mode| is_executable(file) == Some(mode) && is_executable(head) != Some(mode);
        let has_content = || match &self.content {
            Content::Whole(whole) => digest(file) == *whole && digest(head) != *whole,
            Content::New => head.is_none(),
            Content::Lines(wanted) => {
                let [old, new] = [head, file].map(|file| text(file).unwrap_or_default());
                file.is_some() && has(wanted, &Diff::between(old, new, |hunk| hunk))
            }
        };
        head != file && self.is_executable.is_none_or(has_mode) && has_content()
    }
}

impl Diff {
    /// `counted` chooses among a hunk's added and removed lines.
    fn between(old: &[u8], new: &[u8], counted: for<'a> fn(Hunk<'a>) -> Hunk<'a>) -> Self {
        let [old, new] = [old, new].map(|text| text.lines_with_terminator().collect::<Vec<_>>());
        let mut diff = Self::default();
        for hunk in changes(&old, &new) {
            let hunk = [new[hunk.new].to_vec(), old[hunk.old].to_vec()];
            for (lines, sign) in hunk.iter().zip([1, -1]) {
                let words = lines.iter().flat_map(|line| line.split(|&byte| !is_letter(byte)));
                for word in words.filter(|word| !word.is_empty()) {
                    *diff.words.entry(hash(word)).or_default() += sign;
                }
            }
            for (lines, counts) in counted(hunk).iter().zip([&mut diff.added, &mut diff.removed]) {
                for line in lines {
                    *counts
                        .entry(hash(line.trim_end_with(|end| "\r\n".contains(end))))
                        .or_default() += 1;
                }
            }
        }
        diff
    }

    /// Only what the diff of the whole file shows too.
    fn within(mut self, all: &Self) -> Self {
        for (own, all) in [
            (&mut self.added, &all.added),
            (&mut self.removed, &all.removed),
            (&mut self.words, &all.words),
        ] {
            own.retain(|key, count| {
                let shown = all.get(key).copied().unwrap_or(0);
                *count = shown.clamp((*count).min(0), (*count).max(0));
                *count != 0
            });
        }
        self
    }
}

/// The lines by which a hunk is known again.
fn telling([added, removed]: Hunk<'_>) -> Hunk<'_> {
    // HEAD may go back to before the lines that a hunk has replaced, and the hunk stays.
    let removed = if added.is_empty() { removed } else { Vec::new() };
    // A diff may match a blank line or a lone bracket with any other, so those count only alone.
    [added, removed].map(|mut lines| {
        let has_words = |line: &&[u8]| line.iter().copied().any(is_letter);
        if lines.iter().any(has_words) {
            lines.retain(has_words);
        }
        lines
    })
}

fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii()
}

fn covers(found: &Counts, wanted: &Counts) -> bool {
    wanted.iter().all(|(line, count)| found.get(line) >= Some(count))
}

/// `None` for what has no lines. No file is an empty text.
fn text(file: Option<&Entry>) -> Option<&[u8]> {
    match file {
        Some(file) if file.kind.is_symlink() || is_binary(&file.bytes) => None,
        file => Some(file.map_or(&[], |file| &file.bytes)),
    }
}

fn is_executable(file: Option<&Entry>) -> Option<bool> {
    match file?.kind {
        Kind::File { executable } => Some(executable),
        Kind::Symlink => None,
    }
}

fn digest(file: Option<&Entry>) -> Option<u64> {
    file.map(|file| hash(&file.bytes) ^ u64::from(file.kind.is_symlink()))
}

fn hash(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(*blake3::hash(bytes).as_bytes().first_chunk().expect("a hash has 32 bytes"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A space stands for a line break, and `-` for no file.
    fn file(lines: &str) -> Option<Entry> {
        (lines != "-").then(|| Entry::plain(lines.replace(' ', "\n") + "\n"))
    }

    fn change(versions: [&str; 3]) -> Change {
        Change::between(versions.map(file).each_ref().map(Option::as_ref)).unwrap()
    }

    #[test]
    fn a_change_is_pending_until_it_is_discarded_or_committed() {
        for (versions, head, now, is_pending) in [
            (["1 2 3", "1 2 B", "A 2 B"], "1 2 B", "A 2 B", true),
            (["1 2 3", "1 2 B", "A 2 B"], "1 2 3", "A 2 3", true),
            (["1 2 3", "1 2 B", "A 2 B"], "0 2 3", "A 2 B", true),
            (["1 2 3", "1 2 B", "A 2 B"], "1 2 3", "1 2 B", false),
            (["1 2 3", "1 2 B", "A 2 B"], "A 2 3", "A 2 B", false),
            (["1 2 3", "1 2 B", "A 2 B"], "1 2 3", "-", false),
            (["1 2 3", "1 2 3", "1 3"], "1 2 3 4", "1 3 4", true),
            (["1 2 3", "1 2 3", "1 3"], "1 2 3", "1 2 3 4", false),
            (["1 2 3", "1 2 3", "1 3"], "1 3", "1 3 4", false),
            (["1 2 3 4", "1 2 3 4", "A 2 4"], "1 2 3 4", "A 2 3 4", false),
            (["1 } 2", "1 } 2", "1 } 2 }"], "1 } 2", "0 1 } 2", false),
            (["1 } 2 3", "1 } 2 3", "1 } 2 3 A }"], "1 } 2 3", "2 3 A }", true),
            (["1", "1", "-"], "1", "2", false),
            (["1", "1", "-"], "-", "-", false),
            (["-", "-", "A"], "A", "A B", false),
            (["\0", "\0", "\0A"], "\0", "\0B", false),
            (["\0", "\0", "\0A"], "\0B", "\0A", true),
        ] {
            let found = change(versions).is_pending(file(head).as_ref(), file(now).as_ref());
            assert_eq!(found, is_pending, "{versions:?}, then {head:?} and {now:?}");
        }
    }

    #[test]
    fn a_mode_is_a_change_too() {
        let [plain, executable] = [false, true]
            .map(|executable| Entry { kind: Kind::File { executable }, bytes: b"1\n".to_vec() });
        let change = Change::between([Some(&plain), Some(&plain), Some(&executable)]).unwrap();
        assert!(!change.is_pending(Some(&plain), file("2").as_ref()));
        assert!(change.is_pending(file("2").as_ref(), Some(&executable)));
    }

    #[test]
    fn a_formatter_keeps_the_words() {
        let (change, head) = (change(["1 2", "1 2", "1 f(a,b) 2"]), file("1 2"));
        assert!(!change.is_pending(head.as_ref(), file("1 f( a, b); 2").as_ref()));
        assert!(change.is_pending_in_any_form(head.as_ref(), file("1 f( a, b); 2").as_ref()));
        assert!(!change.is_pending_in_any_form(head.as_ref(), file("1 f(a) 2").as_ref()));
    }
}
