use super::*;

fn path(name: &str) -> RepoPath {
    RepoPath::new(name).unwrap()
}

/// `-` stands for an absent file.
fn merge(name: &str, sides: [&str; 3]) -> Outcome {
    let [base, ours, theirs] = sides.map(|text| (text != "-").then(|| Entry::plain(text)));
    merge_file(&path(name), base.as_ref(), ours.as_ref(), theirs.as_ref())
}

fn take(text: &str) -> Outcome {
    Outcome::Take(Entry::plain(text))
}

#[test]
fn whole_files_are_added_kept_and_deleted() {
    for (sides, outcome) in [
        (["a", "b", "a"], Outcome::Keep),
        (["a", "b", "b"], Outcome::Keep),
        (["a", "-", "a"], Outcome::Keep),
        (["-", "a", "-"], Outcome::Keep),
        (["a", "a", "b"], take("b")),
        (["-", "-", "b"], take("b")),
        (["a", "a", "-"], Outcome::Delete),
        (["a", "b", "-"], Outcome::Conflict),
        (["a", "-", "b"], Outcome::Conflict),
        (["-", "a", "b"], Outcome::Conflict),
        (["\0a", "\0a", "\0b"], take("\0b")),
        (["\0\na\nb\n", "\0\nA\nb\n", "\0\na\nB\n"], Outcome::Conflict),
    ] {
        assert_eq!(merge("f.txt", sides), outcome, "{sides:?}");
    }
}

#[test]
fn lines_merge_even_when_they_are_neighbours() {
    for (sides, outcome) in [
        (["a\nb\n", "A\nb\n", "a\nB\n"], take("A\nB\n")),
        (["a\nb\nc\n", "A\nb\nc\n", "A\nb\nC"], take("A\nb\nC")),
        (["a\nb", "A\nb", "a\nb\nc"], take("A\nb\nc")),
        (["a\nb\n", "a\nx\nb\n", "a\nB\n"], take("a\nx\nB\n")),
        (["a\nb\n", "a\nx\nb\n", "a\ny\nb\n"], Outcome::Conflict),
        (["a\nb\n", "A\nx\nb\n", "a\nx\nb\n"], Outcome::Conflict),
    ] {
        assert_eq!(merge("f.c", sides), outcome, "{sides:?}");
    }
}

#[test]
fn only_prose_merges_by_words() {
    let sides = ["We show a result.\n", "We prove a result.\n", "We show a new result, too.\n"];
    for name in ["paper.tex", "d/README.MD", "notes.txt"] {
        assert_eq!(merge(name, sides), take("We prove a new result, too.\n"));
        assert_eq!(merge(name, ["a cat\n", "a bat\n", "a cap\n"]), Outcome::Conflict);
    }
    for name in ["main.rs", "data.json", "CMakeLists.txt", "requirements-dev.txt", "md"] {
        assert_eq!(merge(name, sides), Outcome::Conflict);
    }
}

#[test]
fn their_line_endings_are_no_change_and_ours_stay() {
    assert_eq!(merge("f", ["a\n", "b\n", "a\r\n"]), Outcome::Keep);
    assert_eq!(merge("f", ["a\n", "-", "a\r\n"]), Outcome::Keep);
    assert_eq!(merge("f", ["-", "a\n", "a\r\n"]), Outcome::Keep);
    assert_eq!(merge("f", ["a\n", "a\r\n", "-"]), Outcome::Delete);
    assert_eq!(merge("f", ["a\n", "a\n", "a\r\nb\r\n"]), take("a\nb\n"));
    assert_eq!(
        merge("f", ["a\nb\n", "\u{feff}a\nb\r\n", "a\nb\nc\n"]),
        take("\u{feff}a\nb\r\nc\r\n")
    );
}

#[test]
fn utf16_and_modes_merge() {
    let entry = |executable, text: &str| Entry {
        kind: Kind::File { executable },
        bytes: format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    };
    let (base, ours, theirs) =
        (entry(false, "a\nb\n"), entry(false, "A\nb\n"), entry(true, "a\nB\n"));
    let outcome = merge_file(&path("f"), Some(&base), Some(&ours), Some(&theirs));
    assert_eq!(outcome, Outcome::Take(entry(true, "A\nB\n")));
}

#[test]
fn a_diff_shows_modes_links_and_binary_files() {
    let render = |old: Option<&Entry>, new: Option<&Entry>| {
        let mut out = Vec::new();
        render_diff(&path("f"), old, new, &mut out);
        String::from_utf8(out).unwrap()
    };
    let link = Entry { kind: Kind::Symlink, bytes: b"to".into() };
    let program = Entry { kind: Kind::File { executable: true }, bytes: vec![0] };
    assert_eq!(render(Some(&link), Some(&link)), "");
    assert_eq!(
        render(None, Some(&link)),
        "diff --git a/f b/f\nnew file mode 120000\n--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+to\n\\ No newline at end of file\n"
    );
    assert_eq!(
        render(Some(&Entry::plain("a")), Some(&program)),
        "diff --git a/f b/f\nold mode 100644\nnew mode 100755\nBinary files a/f and b/f differ\n"
    );
}
