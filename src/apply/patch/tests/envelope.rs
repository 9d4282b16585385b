use super::*;

#[test]
fn files_are_added_updated_moved_and_deleted_in_order() {
    let patch = envelope(
        "*** Environment ID: local\n*** Add File: new\n+one\n\n+two\n\n  *** Add File: /top/empty \n\
         *** Update File: new\n*** Move to: ../moved\n@@\n-one\n+1\n*** Delete File: old\n*** Add File: old\n+again\n",
    );
    let mut memory = Memory::new(tree(&[("sub/old", "x")]));
    memory.apply("sub/", format!("apply_patch <<'EOF'\n{patch}EOF\n").as_bytes()).unwrap();
    assert_eq!(
        memory.current,
        tree(&[("empty", ""), ("moved", "1\n\ntwo\n"), ("sub/old", "again\n")])
    );
}

#[test]
fn add_and_move_overwrite_nothing() {
    let before = tree(&[("f", "a\n"), ("g", "mine\n")]);
    for changes in ["*** Add File: g\n+x\n", "*** Update File: f\n*** Move to: g\n-a\n+b\n"] {
        assert_refused(
            apply(before.clone(), envelope(changes)),
            ErrorKind::Conflict,
            "g already exists",
        );
    }
}

#[test]
fn an_anchor_the_end_or_a_neighbour_chooses_among_equal_places() {
    let file = "def a():\n  x\ndef b():\n  x\nend\n  x\n";
    assert_refused(edit(file, update("-  x\n+  y\n")), ErrorKind::Conflict, "at lines 2, 4, 6");
    for (chunks, expected) in [
        ("@@ def b():\n-  x\n+  y\n", "def a():\n  x\ndef b():\n  y\nend\n  x\n"),
        ("@@ def b\n-  x\n+  y\n", "def a():\n  x\ndef b():\n  y\nend\n  x\n"),
        ("@@ def b():\n def b():\n-  x\n+  y\n", "def a():\n  x\ndef b():\n  y\nend\n  x\n"),
        ("-  x\n+  y\n*** End of File\n", "def a():\n  x\ndef b():\n  x\nend\n  y\n"),
        ("-  x\n+  y\n@@\n-def b():\n+def c():\n", "def a():\n  y\ndef c():\n  x\nend\n  x\n"),
        ("-end\n+fin\n@@\n-  x\n+  y\n", "def a():\n  x\ndef b():\n  x\nfin\n  y\n"),
        (
            "-  x\n+  1\n@@\n-  x\n+  2\n@@\n-  x\n+  3\n",
            "def a():\n  1\ndef b():\n  2\nend\n  3\n",
        ),
    ] {
        assert_edit(file, update(chunks), expected);
    }
    assert_refused(
        edit(file, update("@@ def\n-  x\n+  y\n")),
        ErrorKind::Conflict,
        "at lines 2, 4",
    );
    assert_refused(edit(file, update("@@ def z():\n-end\n")), ErrorKind::Conflict, "anchor");
}

#[test]
fn an_anchored_chunk_does_not_slip_into_the_next_block() {
    let file = "def a():\n  p\n  changed\n  q\ndef b():\n  p\n  x\n  q\n";
    assert_refused(
        edit(file, update("@@ def a():\n   p\n-  x\n+  y\n   q\n")),
        ErrorKind::Conflict,
        "at lines 2, 6",
    );
}

#[test]
fn blanks_and_typography_are_overlooked_and_context_keeps_its_bytes() {
    assert_edit("a  \nb\t\n", update(" a\n-b\n+x\n"), "a  \nx\n");
    assert_edit("  a\n  b\n", update(" a\n-b\n+x\n"), "  a\nx\n");
    assert_edit("“a”\nb – c\n", update(" \"a\"\n-b - c\n+x\n"), "“a”\nx\n");
    assert_edit("  b\nb\n", update("-b\n+x\n"), "  b\nx\n");
    assert_edit("a\nb\n", update(" a\n-b\n+x\n \n"), "a\nx\n");
    assert_edit("1\r\n2\r3\n4\r\n", update("-3\n+x\n"), "1\r\n2\rx\n4\r\n");
}

#[test]
fn added_lines_without_an_anchor_go_to_the_end() {
    assert_edit("a\nb\n", update("@@\n+c\n"), "a\nb\nc\n");
    assert_edit("", update("+c\n"), "c\n");
    assert_edit("a\nb\n", update("+c\n@@\n-a\n+x\n"), "x\nb\nc\n");
}

#[test]
fn added_lines_under_an_anchor_go_right_after_it() {
    let file = "[server]\nport\n\n[client]\nretry";
    for (chunks, expected) in [
        ("@@ [server]\n+host\n", "[server]\nhost\nport\n\n[client]\nretry"),
        ("@@ [client\n+1\n@@ [server]\n+2\n", "[server]\n2\nport\n\n[client]\n1\nretry"),
        ("@@ [server]\n-port\n+1\n@@ [server]\n+2\n", "[server]\n2\n1\n\n[client]\nretry"),
        ("@@ retry\n+1\n", "[server]\nport\n\n[client]\nretry\n1"),
        ("@@ [server]\n+1\n*** End of File\n", "[server]\nport\n\n[client]\nretry\n1"),
    ] {
        assert_edit(file, update(chunks), expected);
    }
    assert_edit("x\na\nx\n", update("-a\n+b\n@@ x\n+1\n"), "x\nb\nx\n1\n");
    assert_edit("x\na\nx\n", update("@@ x\n+1\n@@\n-a\n+b\n"), "x\n1\nb\nx\n");
    for (chunks, words) in [
        ("@@ [\n+host\n", "at lines 1, 4"),
        ("@@ [proxy]\n+host\n", "anchor"),
        ("@@ [proxy]\n+host\n*** End of File\n", "anchor"),
        ("@@ [server]\n+port\n", "applied already"),
    ] {
        assert_refused(edit(file, update(chunks)), ErrorKind::Conflict, words);
    }
}

#[test]
fn an_indented_end_marker_closes_the_envelope_unless_the_update_goes_on() {
    let open = "*** Begin Patch\n*** Update File: f\n-a\n+b\n";
    for end in [" *** End Patch", "\t*** End Patch \n", "\n  *** End Patch\r\nEOF\n- done\n"] {
        assert_edit("a\n", format!("{open}{end}"), "b\n");
    }
    assert_edit("a\n", format!("{open} *** End Patch\n{}", update("-b\n+c\n")), "c\n");

    let file = "a\n*** End Patch\nc\n";
    for end in ["*** End Patch\n", " *** End Patch\n"] {
        assert_edit(file, format!("{open} *** End Patch\n-c\n{end}"), "b\n*** End Patch\n");
        assert_edit(
            "a\na\n*** End Patch\n",
            format!("{open} *** End Patch\n{end}"),
            "a\nb\n*** End Patch\n",
        );
    }
    let cut_off = format!("{open} *** End Patch\n-c\n");
    assert_refused(edit(file, cut_off), ErrorKind::Invalid, "at the end");
}

#[test]
fn malformed_envelopes_are_invalid() {
    for (patch, words) in [
        (envelope(""), "empty"),
        (update(""), "no lines"),
        (update("@@ a\n@@ b\n-b\n"), "no lines"),
        (update("-a\nb\n"), "line 4"),
        (envelope("*** Rename File: f\n"), "expected"),
        (envelope("*** Add File:\n+a\n"), "does not name a file"),
        ("*** Begin Patch\n*** Delete File: f\n".into(), "at the end"),
        (format!("cd sub && apply_patch <<EOF\n{}", update("-a\n")), "`cd`"),
        (update("-a\n") + "*** Delete File: f\n", "outside the envelope"),
        (update("-a\n") + "  *** Delete File: f\n", "outside the envelope"),
    ] {
        assert_refused(edit("a\nb\n", patch), ErrorKind::Invalid, words);
    }
}
