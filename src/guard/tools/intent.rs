//! What a tool is about to do to one file.

use bstr::ByteSlice as _;

use crate::repo::version::Hash;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Intent {
    /// Replaces or deletes the file, whatever it holds. Has the new content, where that is known.
    Whole(Option<Vec<u8>>),
    /// Replaces pieces of text, one after the other.
    Replace(Vec<Replacement>),
    /// Changes the places that hold these `runs` of whole lines, in this order, as its `chunks` say.
    Patch { runs: Vec<Vec<u8>>, chunks: Vec<u8> },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Replacement {
    pub(crate) old: Vec<u8>,
    pub(crate) new: Vec<u8>,
    pub(crate) everywhere: bool,
}

impl Intent {
    pub(super) fn is_whole(&self) -> bool {
        matches!(self, Self::Whole(_))
    }

    /// Whether all the old text is in the file. Like the agents' own tools, it overlooks line
    /// endings and the space around lines.
    pub(super) fn finds_its_text(&self, file: &[u8]) -> bool {
        match self {
            Self::Whole(_) => false,
            Self::Replace(replacements) => {
                let step = |text: Vec<u8>, Replacement { old, new, .. }: &Replacement| {
                    let old = trimmed(old);
                    text.contains_str(&old).then(|| text.replacen(old, trimmed(new), 1))
                };
                replacements.iter().try_fold(trimmed(file), step).is_some()
            }
            Self::Patch { runs, .. } => {
                let framed = |text: &[u8]| {
                    [&b"\n"[..], &trimmed(text.strip_suffix(b"\n").unwrap_or(text)), b"\n"].concat()
                };
                let file = framed(file);
                let pass =
                    |at: usize, run: Vec<u8>| Some(at + file[at..].find(&run)? + run.len() - 1);
                runs.iter().map(|run| framed(run)).try_fold(0, pass).is_some()
            }
        }
    }

    /// The hash of what the tool will make of `file`, where that is plain.
    pub(super) fn outcome(&self, file: &[u8]) -> Option<Hash> {
        self.applied_to(file).map(|bytes| blake3::hash(&bytes).into())
    }

    pub(crate) fn applied_to(&self, file: &[u8]) -> Option<Vec<u8>> {
        let step = |text: Vec<u8>, Replacement { old, new, everywhere }: &Replacement| {
            let most = if *everywhere { usize::MAX } else { 1 };
            (!old.is_empty() && text.contains_str(old)).then(|| text.replacen(old, new, most))
        };
        match self {
            Self::Whole(content) => content.clone(),
            Self::Replace(replacements) => replacements.iter().try_fold(file.to_vec(), step),
            Self::Patch { chunks, .. } => super::rehearsal::patched(file, chunks),
        }
    }
}

fn trimmed(text: &[u8]) -> Vec<u8> {
    let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
    text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).collect::<Vec<_>>().join(&b'\n')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replace(pairs: &[(&str, &str)]) -> Intent {
        let one = |&(old, new): &(&str, &str)| Replacement {
            old: old.into(),
            new: new.into(),
            everywhere: false,
        };
        Intent::Replace(pairs.iter().map(one).collect())
    }

    #[test]
    fn old_text_is_found_across_line_endings_and_after_earlier_replacements() {
        let file = b"one\r\n  two words\r\nthree";
        assert!(replace(&[("ne\ntwo", "x")]).finds_its_text(file));
        assert!(replace(&[("one", "uno"), ("uno", "eins")]).finds_its_text(file));
        assert!(!replace(&[("one", "uno"), ("one", "eins")]).finds_its_text(file));
    }

    #[test]
    fn a_patch_needs_whole_lines_in_order() {
        let finds = |runs: &[&str]| {
            let runs = runs.iter().map(|&run| run.into()).collect();
            Intent::Patch { runs, chunks: Vec::new() }.finds_its_text(b"1\n22\n3")
        };
        assert!(finds(&["1\n", "22\n3\n"]) && finds(&[]));
        assert!(!finds(&["2\n"]) && !finds(&["3\n", "1\n"]) && !finds(&["1\n", "1\n"]));
    }

    #[test]
    fn the_outcome_is_known_only_for_exact_text() {
        assert_eq!(replace(&[("a", "b")]).outcome(b"aa"), Some(blake3::hash(b"ba").into()));
        assert_eq!(replace(&[("a\n", "b")]).outcome(b"a\r\n"), None);
    }
}
