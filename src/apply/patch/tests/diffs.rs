use super::*;
use crate::apply::patch::Patch;

const HUNK: &str = "@@ -1,3 +1,3 @@\n é\n\n-b\n+x\n";

#[test]
fn every_format_is_read_however_it_was_saved() {
    let git = format!("diff --git a/f b/f\n{}", diff(HUNK));
    for patch in [git, diff(HUNK), update("@@\n é\n\n-b\n+x\n"), replace("b", "x")] {
        let crlf = patch.replace('\n', "\r\n");
        let saved: [Vec<u8>; 10] = [
            patch.trim_end().into(),
            format!("\u{feff}{crlf}").into(),
            patch.replace('\n', "\r").into(),
            utf16(&crlf, u16::to_le_bytes),
            utf16(&patch, u16::to_be_bytes),
            utf16(&patch, u16::to_le_bytes)[2..].into(),
            format!("\n// A note.\n{patch}\n\n").into(),
            format!("Here it is:\n\n```diff\n{patch}```\n\n- It renames b.\n").into(),
            format!("Here:\r\n~~~\r\n{crlf}~~~\r\n").into(),
            format!("From 1234 Mon Sep 17 00:00:00 2001\nSubject: x\n\n```\n{patch}```\n").into(),
        ];
        for patch in saved {
            assert_edit("é\n\nb\n", patch, "é\n\nx\n");
        }
    }
}

#[test]
fn wrong_counts_are_corrected() {
    let before = tree(&[("f", "a\nb\nc\n"), ("g", "p\n")]);
    for header in [
        "-1,3 +1,4 @@",
        "-1,1 +1,1 @@",
        "-1,2 +1,1 @@",
        "-1,4 +1,5 @@",
        "-1,30 +1,2 @@",
        "-90,3 +90,4 @@",
        "... @@",
        "",
    ] {
        for trailer in ["", "\n", "-- \n2.47.0\n\n"] {
            let patch = diff(&format!(
                "@@ {header}\n a\n-b\n+x\n+y\n c\n{trailer}--- a/g\n+++ b/g\n@@ -1,2 +1,2 @@\n-p\n+q\n{trailer}"
            ));
            let after =
                apply(before.clone(), &patch).unwrap_or_else(|error| panic!("{error}\n{patch}"));
            assert_eq!(after, tree(&[("f", "a\nx\ny\nc\n"), ("g", "q\n")]), "{patch}");
        }
    }
}

#[test]
fn a_patch_that_would_lose_part_of_itself_is_invalid() {
    let whole = diff("@@ -1 +1 @@\n-a\n+x\n");
    for (patch, words) in [
        (
            diff("@@ -1,3 +1,3 @@\n-a\n+x\nb\n-c\n+y\n"),
            "line 6 of the patch: this line of a hunk has no sign",
        ),
        (diff("@@ -1,3 +1,3 @@\n a\n-b\n"), "cut off"),
        (diff("@@ -1,3 +1,3 @@\n a\n-b\n+par"), "cut off"),
        (diff(""), "expected a hunk"),
        (format!("{whole}and then\n@@ -3 +3 @@\n-c\n+y\n"), "does not follow a file header"),
        (format!("{whole}Binary files a/g and b/g differ\n"), "lacks this file's data"),
        (format!("{whole}diff --cc g\n"), "combined diff"),
        (format!("{whole}{}", update("-c\n+y\n")), "an envelope follows"),
        (
            format!("Content-Transfer-Encoding: quoted-printable\n\n{whole}"),
            "encoded for transport",
        ),
        (
            "diff --git a/g b/g\nnew file mode 100644\nindex 0000000..1234567\n".into(),
            "no hunk follows",
        ),
        ("diff --git a/m b/m\nindex 1234567..89abcde 160000\n".into(), "submodule"),
        ("diff --git a/m b/m\nnew file mode 160000\n".into(), "submodule"),
        ("\x1b[1mdiff --git a/f b/f\x1b[m\n".into(), "colour"),
        ("Sorry, no.\n".into(), "no patch"),
        (" \n".into(), "empty"),
    ] {
        assert_refused(edit("a\nb\nc\n", patch), ErrorKind::Invalid, words);
    }
}

#[test]
fn names_are_read_with_or_without_prefixes_and_dates() {
    for (old, new, name) in [
        ("d/f", "d/f", "d/f"),
        ("a/d/f", "b/d/f", "d/f"),
        ("old/d/f\t2024-01-01 10:00:00.0 +0100", "new/d/f\t2024-01-02 10:00:00.0 +0100", "d/f"),
        ("my f  2024-01-01 10:00:00", "my f  2024-01-02 10:00:00", "my f"),
        ("f.orig", "f", "f"),
        ("f", "f.new", "f"),
        ("./f\t(revision 3)", "./f\t(working copy)", "f"),
        ("/top/d/f", "/top/d/f", "d/f"),
        (r#""a/caf\303\251\t""#, r#""b/caf\303\251\t""#, "café\t"),
    ] {
        let patch = format!("--- {old}\n+++ {new}\n@@ -1 +1 @@\n-a\n+b\n");
        assert_eq!(apply(tree(&[(name, "a\n")]), patch).unwrap(), tree(&[(name, "b\n")]));
    }
}

#[test]
fn plain_diffs_create_and_delete() {
    for absent in ["/dev/null", "a/f\t1969-12-31 16:00:00.0 -0800"] {
        let create = format!("--- {absent}\n+++ b/f\n@@ -0,0 +1 @@\n+a\n");
        let delete = format!("--- a/f\n+++ {}\n@@ -1 +0,0 @@\n-a\n", absent.replace("a/", "b/"));
        assert_eq!(apply(tree(&[]), &create).unwrap(), tree(&[("f", "a\n")]));
        assert_edit("a\n", &create, "a\n");
        assert_refused(edit("other\n", &create), ErrorKind::Conflict, "already exists");
        assert_eq!(apply(tree(&[("f", "a\r\n")]), &delete).unwrap(), tree(&[]));
        assert_refused(edit("a\nmore\n", &delete), ErrorKind::Conflict, "2 | more");
        assert_refused(apply(tree(&[]), &delete), ErrorKind::Conflict, "does not exist");
    }
    let from_nothing = diff("@@ -0,0 +1 @@\n+a\n");
    assert_eq!(apply(tree(&[]), &from_nothing).unwrap(), tree(&[("f", "a\n")]));
    assert_refused(edit("other\n", from_nothing), ErrorKind::Conflict, "1 | other");
}

fn rename(from: &str, to: &str) -> String {
    format!(
        "diff --git a/{from} b/{to}\nsimilarity index 100%\nrename from {from}\nrename to {to}\n"
    )
}

#[test]
fn renames_swap_within_a_diff_and_follow_each_other_across_diffs() {
    let two = tree(&[("f", "1\n"), ("g", "2\n")]);
    let swapped = apply(two.clone(), rename("f", "g") + &rename("g", "f"));
    assert_eq!(swapped.unwrap(), tree(&[("f", "2\n"), ("g", "1\n")]));
    let moved_twice = apply(two.clone(), rename("f", "h") + &rename("h", "i"));
    assert_eq!(moved_twice.unwrap(), tree(&[("g", "2\n"), ("i", "1\n")]));
    let edited_first = apply(two.clone(), diff("@@ -1 +1 @@\n-1\n+3\n") + &rename("f", "h"));
    assert_eq!(edited_first.unwrap(), tree(&[("g", "2\n"), ("h", "3\n")]));
    assert_refused(apply(two, rename("f", "g")), ErrorKind::Conflict, "g already exists");
}

#[test]
fn each_file_is_read_once_and_names_are_freed_first() {
    let mut memory = Memory::new(tree(&[("f", "1\n"), ("g", "2\n")]));
    let patch = diff("@@ -1 +1 @@\n-1\n+3\n") + &rename("g", "h");
    memory.apply("", patch.as_bytes()).unwrap();
    assert_eq!(
        memory.calls,
        ["remove g", "current f", "put f", "original g", "current h", "put h from g"]
    );
    let patch = Patch::parse(patch.as_bytes()).unwrap();
    assert!(patch.locate(b"sub", &|_| None).unwrap().paths().eq(&["sub/f", "g", "h"].map(path)));
}

#[test]
fn a_bad_path_is_refused_in_every_format_before_any_file_is_read() {
    for name in ["../x", "/elsewhere/x", "/top/../x", "/top/.git/config", "sub/.GIT/hooks/x"] {
        for patch in [
            format!("--- /dev/null\n+++ {name}\n@@ -0,0 +1 @@\n+a\n"),
            rename("f", name),
            rename(name, "f"),
            envelope(&format!("*** Delete File: f\n*** Add File: {name}\n+a\n")),
            edits(&format!(r#"{{"op":"rename","path":"f","to":"{name}"}}"#)),
        ] {
            let mut memory = Memory::new(tree(&[("f", "")]));
            assert_refused(memory.apply("", patch.as_bytes()), ErrorKind::Invalid, "the path");
            assert!(memory.calls.is_empty());
        }
    }
}
