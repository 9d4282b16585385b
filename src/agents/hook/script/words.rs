//! Expands a word as far as that can be done without running anything.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use bstr::ByteSlice as _;

use crate::guard::shell::{Part, Word};

const MOST_VALUES: usize = 256;
const SPECIAL: &[u8] = b"\\*?[]{},";

/// One argument, as a glob in which a backslash quotes.
#[derive(Clone)]
pub(super) struct Argument {
    glob: Vec<u8>,
    /// False where it holds something that only the shell knows. That part is a `*`.
    pub(super) is_known: bool,
}

pub(super) type Variables = HashMap<Vec<u8>, Vec<Argument>>;

impl Argument {
    pub(super) fn literal(text: &[u8]) -> Self {
        let quote = |&byte: &u8| SPECIAL.contains(&byte).then_some(b'\\').into_iter().chain([byte]);
        Self { glob: text.iter().flat_map(quote).collect(), is_known: true }
    }

    /// For a program that expands globs itself.
    pub(super) fn pattern(text: &[u8]) -> Vec<Self> {
        braces(text.to_vec()).into_iter().map(|glob| Self { glob, is_known: true }).collect()
    }

    /// One for each value of its variables and braces.
    pub(super) fn expand(word: &Word, variables: &Variables) -> Vec<Self> {
        let mut all = vec![Self::literal(b"")];
        let unknown = [Self { glob: b"*".into(), is_known: false }];
        for (position, part) in word.0.iter().enumerate() {
            let value =
                |name: &[u8]| variables.get(name).map_or(&unknown[..], Vec::as_slice).to_vec();
            let values = match part {
                Part::Bare(text) if position == 0 && (text == b"~" || text.starts_with(b"~/")) => {
                    let rest = Self { glob: text[1..].into(), is_known: true };
                    value(b"HOME").iter().map(|home| home.and(&rest)).collect()
                }
                Part::Bare(text) => vec![Self { glob: text.clone(), is_known: true }],
                Part::Quoted(text) => vec![Self::literal(text)],
                Part::Variable(name) => value(name),
                Part::Unknown => unknown.to_vec(),
            };
            let joined = all.iter().flat_map(|start| values.iter().map(|end| start.and(end)));
            all = joined.take(MOST_VALUES).collect();
        }
        let each = |Self { glob, is_known }| {
            braces(glob).into_iter().map(move |glob| Self { glob, is_known })
        };
        all.into_iter().flat_map(each).take(MOST_VALUES).collect()
    }

    pub(super) fn and(&self, end: &Self) -> Self {
        Self { glob: [&self.glob[..], &end.glob].concat(), is_known: self.is_known && end.is_known }
    }

    pub(super) fn text(&self) -> Vec<u8> {
        unquote(&self.glob)
    }

    /// Its last name, with a slash before it.
    pub(super) fn last_name(&self) -> Self {
        let name = self.glob.trim_end_with(|end| end == '/').rsplit_str("/").next();
        Self { glob: [b"/", name.unwrap_or_default()].concat(), is_known: self.is_known }
    }

    /// The path up to the first name with a wildcard, and the glob from there on.
    pub(super) fn split(&self, folder: &Path) -> (PathBuf, Vec<u8>) {
        let wildcard = unquoted(&self.glob).find(|(_, byte)| b"*?[".contains(byte));
        let start = wildcard.map_or(self.glob.len(), |(at, _)| {
            self.glob[..at].rfind_byte(b'/').map_or(0, |slash| slash + 1)
        });
        let glob = self.glob[start..].trim_end_with(|end| end == '/');
        (folder.join(OsStr::from_bytes(&unquote(&self.glob[..start]))), glob.to_vec())
    }
}

/// The bytes that no backslash quotes, with their places.
fn unquoted(glob: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let mut is_quoted = false;
    glob.iter().copied().enumerate().filter(move |&(_, byte)| {
        let counts = !is_quoted && byte != b'\\';
        is_quoted = !is_quoted && byte == b'\\';
        counts
    })
}

fn unquote(glob: &[u8]) -> Vec<u8> {
    let mut bytes = glob.iter().copied();
    std::iter::from_fn(|| {
        bytes.next().and_then(|byte| if byte == b'\\' { bytes.next() } else { Some(byte) })
    })
    .collect()
}

/// `a{b,c}` is `ab` and `ac`. A range such as `{1..9}` becomes a wildcard.
fn braces(glob: Vec<u8>) -> Vec<Vec<u8>> {
    let (mut done, mut pending) = (Vec::new(), vec![glob]);
    while let Some(glob) = pending.pop() {
        let (mut open, mut innermost) = (None, None);
        for (at, byte) in unquoted(&glob) {
            match (byte, &mut open) {
                (b'{', _) => open = Some(vec![at]),
                (b',', Some(cuts)) => cuts.push(at),
                (b'}', Some(cuts)) if cuts.len() > 1 || glob[cuts[0]..at].contains_str("..") => {
                    innermost = Some([&cuts[..], &[at]].concat());
                    break;
                }
                (b'}', _) => open = None,
                _ => {}
            }
        }
        let Some(cuts) = innermost.filter(|_| done.len() + pending.len() < MOST_VALUES) else {
            done.push(glob);
            continue;
        };
        let (start, end) = (&glob[..cuts[0]], &glob[cuts[cuts.len() - 1] + 1..]);
        for cut in cuts.windows(2).rev() {
            let choice = if cuts.len() == 2 { b"*" } else { &glob[cut[0] + 1..cut[1]] };
            pending.push([start, choice, end].concat());
        }
    }
    done
}
