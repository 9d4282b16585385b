//! Bytes outside the hunks never change, in any format.

use super::*;

/// The same change in each format: the line `b` gets the line `new` after it.
fn insertions(new: &str) -> [String; 4] {
    let hunk = format!("@@ -1,3 +1,4 @@\n a\n b\n+{new}\n c\n");
    [
        diff(&hunk),
        format!("diff --git a/f b/f\n{}", diff(&hunk)),
        update(&format!("@@\n a\n b\n+{new}\n c\n")),
        replace("a\nb\nc", &format!("a\nb\n{new}\nc")),
    ]
}

#[test]
fn new_lines_take_the_files_endings_and_the_rest_stays() {
    let cases: [(&[u8], &[u8]); 6] = [
        (b"\xef\xbb\xbfa\r\nb\r\nc\r\n", b"\xef\xbb\xbfa\r\nb\r\nx\r\nc\r\n"),
        (b"a\r\nb\r\nc\r\nd\ne\r\n", b"a\r\nb\r\nx\r\nc\r\nd\ne\r\n"),
        (b"a\nb\nc\ncaf\xe9\n", b"a\nb\nx\nc\ncaf\xe9\n"),
        (b"a\nb\nc\n\xe9 \xc3\xa9\0", b"a\nb\nx\nc\n\xe9 \xc3\xa9\0"),
        (b"a\nb\nc", b"a\nb\nx\nc"),
        (b"a\rb\rc\r", b"a\rb\rx\rc\r"),
    ];
    for patch in insertions("x") {
        for (before, after) in cases {
            assert_edit(before, &patch, after);
        }
    }
}

#[test]
fn among_mixed_endings_a_line_keeps_its_own_and_a_new_one_takes_its_neighbours() {
    let file = "a\r\nb\nc\r\nd\ne\r\n";
    for (start, old, new, expected) in [
        (2, "b", "B", "a\r\nB\nc\r\nd\ne\r\n"),
        (2, "b c d", "B C D", "a\r\nB\nC\r\nD\ne\r\n"),
        (1, "a b", "A B x", "A\r\nB\nx\nc\r\nd\ne\r\n"),
        (1, "a b c d", "a x b c D", "a\r\nx\r\nb\nc\r\nD\ne\r\n"),
        (2, "b c d e", "c d E", "a\r\nc\r\nd\nE\r\n"),
    ] {
        let signed = |sign, words| {
            lines(words).lines().map(|line| format!("{sign}{line}\n")).collect::<String>()
        };
        let body = signed('-', old) + &signed('+', new);
        let (old, new) = (lines(old), lines(new));
        for patch in [
            diff(&format!("@@ -{start} +{start} @@\n{body}")),
            update(&body),
            replace(&old, &new),
            replace(old.trim_end(), new.trim_end()),
        ] {
            assert_edit(file, patch, expected);
        }
    }
    for patch in insertions("x") {
        assert_edit("a\r\nb\nc\r\n", patch, "a\r\nb\nx\nc\r\n");
    }
    assert_edit("a\r\nb\n", update("+c\n"), "a\r\nb\nc\n");
    let everywhere = edits(r#"{"op":"replace","path":"f","old":",","new":"\n","all":true}"#);
    assert_edit("a,b\nc,d,e\r\nf,g", everywhere, "a\nb\nc\r\nd\r\ne\r\nf\r\ng");
}

#[test]
fn new_lines_take_the_files_encoding() {
    for patch in insertions("ü") {
        assert_edit(b"a\nb\nc\n\xe9\x81\n", &patch, b"a\nb\n\xfc\nc\n\xe9\x81\n");
        assert_edit(b"a\nb\nc\n\xe9 \xc3\xa9\n", &patch, b"a\nb\n\xc3\xbc\nc\n\xe9 \xc3\xa9\n");
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            assert_edit(
                utf16("a\r\nb\r\nc\r\n😀", order),
                &patch,
                utf16("a\r\nb\r\nü\r\nc\r\n😀", order),
            );
        }
    }
    assert_edit(b"caf\xe9\n", update("-café\n+thé\n"), b"th\xe9\n");
}

#[test]
fn text_that_the_file_cannot_hold_is_refused() {
    for patch in insertions("日本") {
        assert_refused(edit(b"a\nb\nc\n\xe9\n", &patch), ErrorKind::Invalid, "cannot hold");
        assert_refused(edit(b"\xff\xfea\0\0\xd8", &patch), ErrorKind::Invalid, "not valid UTF-16");
    }
    let latin1_patch = [diff("@@ -1 +1 @@\n-a\n+").as_bytes(), b"\xe9\n"].concat();
    assert_refused(edit("a\né\n", latin1_patch), ErrorKind::Invalid, "not valid UTF-8");
}

#[test]
fn a_difference_that_is_hard_to_see_is_named() {
    let patches = |old: &str| [diff(&format!("@@ -2 +2 @@\n-{old}\n+x\n")), replace(old, "x")];
    for old in ["\tb - c ", "    b - c", "\tb\u{a0}- c", "\tb – c"] {
        for patch in patches(old) {
            assert_refused(
                edit("a\r\n\tb - c\r\n", patch),
                ErrorKind::Conflict,
                "blanks, quotes or dashes",
            );
        }
    }
    for patch in patches("\tb + c") {
        assert_refused(edit("a\n\tb - c\n", patch), ErrorKind::Conflict, "may have changed");
    }
}

#[test]
fn the_final_newline_changes_only_when_a_diff_says_so() {
    for patch in [diff("@@ -2 +2 @@\n-b\n+x\n"), update("-b\n+x\n")] {
        assert_edit("a\nb", patch, "a\nx");
    }
    assert_edit("a\r\nb", update("+c\n"), "a\r\nb\r\nc");
    assert_edit(
        "a\r\nb",
        diff("@@ -2 +2 @@\n-b\n\\ No newline at end of file\n+b\n"),
        "a\r\nb\r\n",
    );
    assert_edit("a\nb\n", diff("@@ -2 +2 @@\n-b\n+b\n\\ No newline at end of file\n"), "a\nb");
}

#[test]
fn a_diff_may_change_endings_or_the_mark_on_purpose() {
    assert_edit("a\r\nb\r\n", diff("@@ -1,2 +1,2 @@\n-a\r\n-b\r\n+a\n+b\n"), "a\nb\n");
    assert_edit("a\nb\n", diff("@@ -1,2 +1,2 @@\n-a\n-b\n+a\r\n+b\r\n"), "a\r\nb\r\n");
    assert_edit("\u{feff}a\n", diff("@@ -1 +1 @@\n-\u{feff}a\n+a\n"), "a\n");
    assert_edit("a\r\nb\r\n", replace("a\r\n", "a\n"), "a\nb\r\n");
}

#[test]
fn an_edit_keeps_the_mode() {
    let script =
        |text: &str| Tree::from([(path("f"), Entry { kind: EXECUTABLE, bytes: text.into() })]);
    let stale_mode =
        format!("diff --git a/f b/f\nindex 1234567..89abcde 100644\n{}", insertions("x")[0]);
    for patch in insertions("x").into_iter().chain([stale_mode]) {
        assert_eq!(apply(script("a\nb\nc"), patch).unwrap(), script("a\nb\nx\nc"));
    }
}

#[test]
fn a_symlink_is_never_edited_as_a_file() {
    let link = Tree::from([(path("f"), Entry { kind: Kind::Symlink, bytes: b"a\nb\nc".into() })]);
    let write = edits(r#"{"op":"write","path":"f","content":"x"}"#);
    for patch in insertions("x").into_iter().chain([write]) {
        assert_refused(apply(link.clone(), patch), ErrorKind::Invalid, "is a symlink");
    }
    let chmod = "diff --git a/f b/f\nold mode 100644\nnew mode 100755\n";
    assert_refused(apply(link, chmod), ErrorKind::Conflict, "is a symlink");
}
