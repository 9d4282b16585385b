//! One file's change as a Git diff.

use std::ops::Range;

use super::sequence;
use crate::git::RepoPath;
use crate::repo::entry::{Entry, is_binary};

const CONTEXT: usize = 3;

/// Appends the diff, or nothing if the two are equal. Lines are the file's own bytes, unescaped.
pub(crate) fn render_diff(
    path: &RepoPath,
    old: Option<&Entry>,
    new: Option<&Entry>,
    out: &mut Vec<u8>,
) {
    let modes = match (old.map(|old| old.kind), new.map(|new| new.kind)) {
        _ if old == new => return,
        (Some(from), Some(to)) if from.is_symlink() != to.is_symlink() => {
            render_diff(path, old, None, out);
            return render_diff(path, None, new, out);
        }
        (Some(from), Some(to)) if from != to => {
            format!("old mode {}\nnew mode {}\n", from.git_mode(), to.git_mode())
        }
        (None, Some(to)) => format!("new file mode {}\n", to.git_mode()),
        (Some(from), None) => format!("deleted file mode {}\n", from.git_mode()),
        _ => String::new(),
    };
    let [a, b] = [b"a/", b"b/"].map(|prefix| {
        let name = [prefix, path.as_bytes()].concat();
        gix_quote::ansi_c::quote(name.as_slice().into()).to_string()
    });
    out.extend(format!("diff --git {a} {b}\n{modes}").bytes());

    let [(a, old), (b, new)] = [(&*a, old), (&*b, new)]
        .map(|(name, entry)| entry.map_or(("/dev/null", &[][..]), |entry| (name, &entry.bytes)));
    if old == new {
        return;
    }
    if is_binary(old) || is_binary(new) {
        return out.extend(format!("Binary files {a} and {b} differ\n").bytes());
    }
    for (marker, name) in [("---", a), ("+++", b)] {
        // The tab tells other tools where a name with spaces ends.
        let tab = if name.contains(' ') { "\t" } else { "" };
        out.extend(format!("{marker} {name}{tab}\n").bytes());
    }
    render_hunks(old, new, out);
}

fn render_hunks(old: &[u8], new: &[u8], out: &mut Vec<u8>) {
    let [old, new] =
        [old, new].map(|text| text.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
    let changes = sequence::changes(&old, &new);
    for hunk in changes.chunk_by(|one, next| next.old.start - one.old.end <= 2 * CONTEXT) {
        let (first, last) = (&hunk[0], &hunk[hunk.len() - 1]);
        let before = first.old.start.min(CONTEXT);
        let after = (old.len() - last.old.end).min(CONTEXT);
        let old_span = span(first.old.start - before..last.old.end + after);
        let new_span = span(first.new.start - before..last.new.end + after);
        out.extend(format!("@@ -{old_span} +{new_span} @@\n").bytes());
        let mut shown = first.old.start - before;
        for change in hunk {
            render_lines(b' ', &old[shown..change.old.start], out);
            render_lines(b'-', &old[change.old.clone()], out);
            render_lines(b'+', &new[change.new.clone()], out);
            shown = change.old.end;
        }
        render_lines(b' ', &old[shown..shown + after], out);
    }
}

fn span(lines: Range<usize>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => format!("{}", lines.start + 1),
        count => format!("{},{count}", lines.start + 1),
    }
}

fn render_lines(sign: u8, lines: &[&[u8]], out: &mut Vec<u8>) {
    for line in lines {
        out.push(sign);
        out.extend_from_slice(line);
        if !line.ends_with(b"\n") {
            out.extend_from_slice(b"\n\\ No newline at end of file\n");
        }
    }
}
