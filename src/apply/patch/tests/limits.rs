use super::*;
use crate::apply::patch::{Patch, binary};
use crate::git::blob::ObjectFormat;

fn binary_patch(kind: &str, size: usize, data: &[u8]) -> String {
    let id = ObjectFormat::Sha1.id(b"\0old");
    format!(
        "diff --git a/f b/f\nindex {id}..\nGIT binary patch\n{kind} {size}\n{}\n",
        binary::pack(data)
    )
}

#[test]
fn binary_data_is_held_to_its_stated_size() {
    assert_edit("\0old", binary_patch("literal", 3, b"new"), "new");
    assert_edit("\0old", binary_patch("delta", 7, b"\x04\x04\x91\x01\x03\x01!"), "old!");
    let tebibyte_delta = b"\x04\x80\x80\x80\x80\x80\x20\x90\x04";
    for (patch, words) in [
        (binary_patch("literal", 3, &[0; 100_000]), "damaged"),
        (binary_patch("literal", 1 << 30, b"new"), "damaged"),
        (binary_patch("literal", 1 << 30, b"new").repeat(3), "limit"),
        (binary_patch("delta", 9, tebibyte_delta), "limit"),
        (binary_patch("delta", 4, b"\x04\x09\x90\x09"), "damaged"),
        (binary_patch("delta", 4, b"\x04\x09\x90\x04"), "damaged"),
    ] {
        assert_refused(edit("\0old", patch), ErrorKind::Invalid, words);
    }
}

#[test]
fn a_replacement_may_not_multiply_past_the_limit() {
    let patch = edits(&format!(
        r#"{{"op":"replace","path":"f","old":"a","new":"{}","all":true}}"#,
        "b".repeat(50_000)
    ));
    assert_refused(edit("a".repeat(50_000), patch), ErrorKind::Invalid, "limit");
}

#[test]
fn the_number_of_files_is_limited() {
    let deletions = |count| envelope(&"*** Delete File: f\n".repeat(count));
    assert_eq!(Patch::parse(deletions(250_000).as_bytes()).unwrap().changes.len(), 250_000);
    assert_refused(
        Patch::parse(deletions(250_001).as_bytes()),
        ErrorKind::Invalid,
        "250,000 files",
    );
}
