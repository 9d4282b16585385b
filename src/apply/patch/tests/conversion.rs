use std::fs;

use super::repository::Repository;
use super::*;
use crate::git::Conversions;
use crate::git::convert::Conversion;

/// Lets Git check the files out, then compares an edit, a deletion and several creations.
fn assert_converts_like_git(attributes: &str, settings: &[(&str, &str)]) -> Tree {
    println!("{attributes:?} {settings:?}");
    let repository = Repository::new();
    repository.commit(&tree(&[("d/f", "$Id$\né\nb\n"), ("d/gone", "x\ny\n")]));
    let mut new = tree(&[
        ("d/f", "$Id$\né\nnew\nb\n"),
        ("d/new", "$Id$\nü\n"),
        ("d/mixed", "a\r\nb\n"),
        ("d/nul", "a\0\nb\n"),
    ]);
    new.insert(path("d/link"), Entry { kind: Kind::Symlink, bytes: b"f".into() });
    repository.commit(&new);
    let patch = repository.git("diff --binary --no-renames HEAD~ HEAD");
    repository.git("reset -q --hard HEAD~");
    for (key, value) in settings {
        repository.configure(key, value);
    }
    repository.write(&tree(&[(".gitattributes", attributes)]));
    repository.git("checkout -q -- d");
    repository.assert_agrees("", &patch)
}

#[test]
fn line_endings_follow_attributes_and_settings() {
    let attributes = [
        "",
        "* text",
        "* text=auto",
        "* -text",
        "* eol=crlf",
        "* text=auto eol=crlf",
        "* text eol=lf",
        "* binary",
        "* crlf=input",
    ];
    for attributes in attributes {
        for setting in [("core.autocrlf", "true"), ("core.autocrlf", "input"), ("core.eol", "crlf")]
        {
            assert_converts_like_git(attributes, &[setting]);
        }
    }
}

#[test]
fn ident_is_expanded_afresh() {
    for attributes in ["* ident", "* ident eol=crlf"] {
        let files = assert_converts_like_git(attributes, &[]);
        assert!(files[&path("d/f")].bytes.starts_with(b"$Id: "));
    }
}

#[test]
fn a_working_tree_encoding_is_read_and_written() {
    for encoding in [
        "UTF-16",
        "UTF-16LE",
        "UTF-16BE",
        "UTF-16LE-BOM",
        "UTF-32LE",
        "ISO-8859-1",
        "CP1252",
        "UTF-8",
    ] {
        assert_converts_like_git(&format!("d/* working-tree-encoding={encoding} eol=crlf"), &[]);
    }
}

#[test]
fn filters_clean_and_smudge() {
    let settings = [
        ("filter.up.clean", "tr A-Y a-y | sed s/.id/\\$Id/"),
        ("filter.up.smudge", "test -n %f && tr a-y A-Y"),
    ];
    let files = assert_converts_like_git("d/* filter=up", &settings);
    assert_eq!(files[&path("d/f")], Entry::plain("$ID$\né\nNEW\nB\n"));
    assert_converts_like_git("d/* filter=broken", &[("filter.broken.smudge", "false")]);
    assert_converts_like_git("d/* filter=undefined", &[]);
}

#[test]
fn a_process_filter_is_spoken_to_and_a_required_one_must_work() {
    let repository = Repository::new();
    repository.write(&tree(&[(".gitattributes", "f filter=p")]));
    let answers = "0016git-filter-server\n000eversion=2\n00000016capability=smudge\n00000013status=success\n00000007out00000000";
    repository.configure("filter.p.process", &format!("printf '{answers}'; cat >.git/request"));
    repository.configure("filter.p.required", "true");
    let patch = b"--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+in\n";
    let request = || fs::read_to_string(repository.top().join(".git/request")).unwrap();
    assert_eq!(repository.resolve("", patch).unwrap()[&path("f")], Entry::plain("out"));
    assert!(request().ends_with("0013command=smudge\n000fpathname=f\n00000007in\n0000"));

    repository.configure("filter.p.process", "false");
    assert_refused(
        repository.resolve("", patch),
        ErrorKind::Io,
        "required filter p cannot smudge f",
    );
    let as_on_disk = repository.resolve("", envelope("*** Add File: f\n+in\n").as_bytes());
    assert_eq!(as_on_disk.unwrap()[&path("f")], Entry::plain("in\n"));
}

#[test]
fn attribute_files_rank_as_in_git() {
    let repository = Repository::new();
    repository.write(&tree(&[
        (".gitattributes", "[attr]dos eol=crlf\n*.b -text\n*.c dos\n*.d dos\n"),
        ("sub/.gitattributes", "/x.c eol=lf\n*.e dos\n"),
    ]));
    fs::create_dir(repository.top().join(".git/info")).unwrap();
    fs::write(repository.top().join(".git/info/attributes"), "*.d eol=lf\n").unwrap();
    let user_file = repository.top().join(".git/user");
    fs::write(&user_file, "*.a eol=crlf\n*.b eol=crlf\n").unwrap();
    repository.configure("core.attributesFile", user_file.to_str().unwrap());
    let names = ["x.a", "x.b", "x.c", "x.d", "x.e", "sub/x.c", "sub/x.e", "sub/deep/x.c"];
    let patch =
        names.map(|name| format!("--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+x\n")).concat();
    let files = repository.assert_agrees("", patch.as_bytes());
    let with_crlf = names.iter().filter(|name| files[&path(name)].bytes == b"x\r\n");
    assert!(with_crlf.eq(&["x.a", "x.c", "sub/x.e", "sub/deep/x.c"]));
}

#[test]
fn settings_never_respell_lines_outside_the_hunks() {
    let repository = Repository::new();
    repository.configure("core.autocrlf", "true");
    repository.write(&tree(&[("f", "a\nb\nc\r\n")]));
    let files = repository.resolve("", diff("@@ -1,2 +1,2 @@\n-a\n+x\n b\n").as_bytes());
    assert_eq!(files.unwrap(), tree(&[("f", "x\nb\nc\r\n")]));
}

#[test]
fn without_attributes_nothing_is_converted() {
    let top = tempfile::tempdir().unwrap();
    let config = crate::git::Config::fixed(&[("core.attributesfile", "/dev/null")]);
    let mut conversions = Conversions::new(top.path(), None, config);
    for name in ["a", "b/c", "b/d"] {
        assert_eq!(conversions.of(&path(name)).unwrap(), Conversion::default());
    }
}
