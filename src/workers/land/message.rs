//! The messages of the commits that a landing makes.

use bstr::ByteSlice as _;

use crate::git::{Author, Commit};

/// Starts the message for uncommitted work that nobody has described.
pub(super) const UNDESCRIBED: &str = "Work of ";
const CO_AUTHOR: &str = "Co-authored-by: ";
/// These only count at a message's end.
const TRAILERS: [&str; 2] = [CO_AUTHOR, "Signed-off-by: "];

/// The author and the message of one commit in the place of several. It is the first one's, with the
/// other messages as a list and the other authors as trailers. `chosen` replaces the text.
pub(super) fn joined<'a>(
    commits: &[&'a Commit],
    chosen: Option<&[u8]>,
) -> (Option<&'a Author>, Vec<u8>) {
    let commits = some(commits, |commit| !commit.is_merge());
    let described = some(&commits, |commit| !commit.message.starts_with_str(UNDESCRIBED));
    let author = described.first().map(|commit| &commit.author);
    if let ([only], None) = (&commits[..], chosen) {
        return (author, only.message.clone());
    }
    let is_trailer = |line: &&[u8]| {
        TRAILERS.iter().any(|key| {
            line.get(..key.len()).is_some_and(|it| it.eq_ignore_ascii_case(key.as_bytes()))
        })
    };
    let text = |message: &[u8]| {
        bstr::join("\n", message.lines().filter(|line| !is_trailer(line))).trim_ascii().to_vec()
    };
    let list = || bstr::join("\n\n* ", described.iter().map(|commit| text(&commit.message)));
    let mut message = chosen.map_or_else(list, text);
    let others = commits.iter().map(|commit| &commit.author);
    let others = others.filter(|other| author.is_some_and(|author| author.email != other.email));
    let others =
        others.map(|other| [CO_AUTHOR.as_bytes(), &other.name, b" <", &other.email, b">"].concat());
    let messages = chosen.into_iter().chain(commits.iter().map(|commit| &commit.message[..]));
    let mut trailers: Vec<Vec<u8>> = Vec::new();
    for line in
        messages.flat_map(|one| one.lines().filter(is_trailer)).map(<[u8]>::to_vec).chain(others)
    {
        if !trailers.iter().any(|known| known.eq_ignore_ascii_case(&line)) {
            trailers.push(line);
        }
    }
    if !trailers.is_empty() {
        message.extend([b"\n\n", &bstr::join("\n", trailers)[..]].concat());
    }
    message.push(b'\n');
    (author, message)
}

/// Those that are wanted, or all if none is.
fn some<'a>(commits: &[&'a Commit], is_wanted: impl Fn(&Commit) -> bool) -> Vec<&'a Commit> {
    let wanted: Vec<&Commit> = commits.iter().copied().filter(|commit| is_wanted(commit)).collect();
    if wanted.is_empty() { commits.to_vec() } else { wanted }
}
