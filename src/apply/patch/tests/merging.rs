//! Patches that meet a file which has changed since they were made.

use fastrand::Rng;

use super::*;
use crate::apply::merge::render_diff;
use crate::git::blob::ObjectFormat;

#[derive(Clone, Copy, Debug)]
enum Way {
    Diff,
    DiffWithBlob,
    Envelope,
}
const WAYS: [Way; 3] = [Way::Diff, Way::DiffWithBlob, Way::Envelope];

/// Makes the patch from `base` to `new`, and applies it to `current`.
fn merge(way: Way, base: &str, new: &str, current: &str) -> Result<String> {
    let mut rendered = Vec::new();
    render_diff(&path("f"), Some(&Entry::plain(base)), Some(&Entry::plain(new)), &mut rendered);
    let rendered = String::from_utf8(rendered).unwrap();
    let mut memory = Memory::new(tree(&[("f", current)]));
    let patch = match way {
        Way::Diff => rendered,
        Way::DiffWithBlob => {
            memory.blobs.push(base.into());
            let id = ObjectFormat::Sha1.id(base.as_bytes());
            rendered.replacen('\n', &format!("\nindex {}..1234567 100644\n", &id[..7]), 1)
        }
        Way::Envelope => {
            let hunks = rendered.split_inclusive('\n').skip(3);
            update(
                &hunks
                    .map(|line| if line.starts_with("@@") { "@@\n" } else { line })
                    .collect::<String>(),
            )
        }
    };
    memory.apply("", patch.as_bytes())?;
    Ok(String::from_utf8(memory.current[&path("f")].bytes.clone()).unwrap())
}

#[test]
fn eight_patches_to_neighbouring_lines_land_in_any_order() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let (first, step) = (rng.usize(..4), rng.usize(1..3));
        let base: Vec<String> =
            (0..first + 8 * step + rng.usize(..4)).map(|n| format!("line {n}\n")).collect();
        let mut changes: Vec<(usize, String)> = (0..8)
            .map(|n| {
                let count = if seed % 2 == 0 { 1 } else { rng.usize(..3) };
                (first + n * step, (0..count).map(|part| format!("new {n}.{part}\n")).collect())
            })
            .collect();
        rng.shuffle(&mut changes);
        for way in WAYS {
            let (mut current, mut expected) = (base.concat(), base.clone());
            for (at, text) in &changes {
                let mut new = base.clone();
                (new[*at], expected[*at]) = (text.clone(), text.clone());
                current = merge(way, &base.concat(), &new.concat(), &current)
                    .unwrap_or_else(|error| panic!("seed {seed}, {way:?}, line {at}: {error}"));
                assert_eq!(current, expected.concat(), "seed {seed}, {way:?}");
            }
        }
    }
}

/// Source-like text, where most lines stand many times.
#[test]
fn among_repeated_lines_a_change_lands_in_its_own_place_or_not_at_all() {
    let block = |n| {
        [
            format!("fn f{n}() {{\n"),
            "  open();\n".into(),
            format!("  use({n});\n"),
            "  close();\n".into(),
            "}\n".into(),
            "\n".into(),
        ]
    };
    let base: Vec<String> = (0..5).flat_map(block).collect();
    let (mut landed, mut tried) = (0, 0);
    for (mine, theirs) in
        (0..base.len()).flat_map(|mine| (0..base.len()).map(move |theirs| (mine, theirs)))
    {
        for shift in ["", "// one\n// two\n"] {
            let (mut new, mut current) = (base.clone(), base.clone());
            (new[mine], current[theirs]) = ("mine\n".into(), "theirs\n".into());
            let before = shift.to_owned() + &current.concat();
            current[mine] = new[mine].clone();
            for way in WAYS {
                tried += usize::from(mine != theirs);
                if let Ok(merged) = merge(way, &base.concat(), &new.concat(), &before) {
                    assert_ne!(mine, theirs, "{way:?} overwrote or missed line {mine}:\n{merged}");
                    assert_eq!(
                        merged,
                        shift.to_owned() + &current.concat(),
                        "{way:?} {mine} {theirs}"
                    );
                    landed += 1;
                }
            }
        }
    }
    assert!(landed * 100 >= tried * 99, "only {landed} of {tried} landed");
}

#[test]
fn an_insertion_lands_beside_changed_lines() {
    let (base, new) = (lines("a b c d e f"), lines("a b c x d e f"));
    for (current, expected) in [
        ("a b C d e f", "a b C x d e f"),
        ("a b c D1 D2 e f", "a b c x D1 D2 e f"),
        ("n n a b d e F", "n n a b x d e F"),
    ] {
        for way in WAYS {
            assert_eq!(
                merge(way, &base, &new, &lines(current)).unwrap(),
                lines(expected),
                "{way:?}"
            );
        }
    }
}

#[test]
fn a_true_overlap_is_a_conflict() {
    for (base, new, current) in [
        ("a b c d e", "a b X d e", "a b Y d e"),
        ("a b c d e", "a b X d e", "a b d e"),
        ("a b c d e", "a b d e", "a b Y d e"),
        ("a b c d e", "a b x c d e", "a b y c d e"),
        ("a b c d e f", "a b c x d e f", "a b e f"),
        ("a b c d e", "a X e", "a b c y d e"),
        ("p q a c c d e", "p q a X c d e", "p q a Y c d e"),
        (
            "a b c d e 1 2 3 4 5 6 7 8 9 c",
            "a b X d e 1 2 3 4 5 6 7 8 9 c",
            "a b Y d e 1 2 3 4 5 6 7 8 9 c",
        ),
    ] {
        for way in WAYS {
            let result = merge(way, &lines(base), &lines(new), &lines(current));
            assert_refused(result, ErrorKind::Conflict, "f: hunk 1 does not match");
        }
    }
}

#[test]
fn a_conflict_shows_the_current_lines_numbered_and_escaped() {
    let error =
        edit(b"a\n\x1b[2J\xe9\nc\n", diff("@@ -1,3 +1,3 @@\n a\n-b\n+x\n c\n")).unwrap_err();
    assert_eq!(
        error.to_string(),
        "f: hunk 1 does not match the file, which may have changed there\n\
         Its current lines:\n     1 | a\n     2 | \\u{1b}[2J\\xe9\n     3 | c"
    );
}

#[test]
fn an_insertion_is_not_made_twice() {
    for (new, later) in [
        ("x a b c d e f", "x a b c d e f"),
        ("a b c x y d e f", "a b c x y d e f"),
        ("a b c d e f x", "a b c d e f x"),
        ("a b c d e f x", "n a b c d e f x"),
        ("a b c d e f x", "a b c d e f n x"),
        ("a b c x d e f", "a b C x d e f"),
        ("a b c x d e f", "a b c n x d e f"),
        ("a b c c d e f", "a b c c d e f"),
    ] {
        for way in WAYS {
            let result = merge(way, &lines("a b c d e f"), &lines(new), &lines(later));
            assert_refused(result, ErrorKind::Conflict, "f: hunk 1");
        }
    }
    for patch in [
        diff("@@ -1,0 +2 @@\n+x\n"),
        diff("@@ -1 +1,2 @@\n-a\n+a\n+x\n"),
        update("+x\n"),
        replace("a\n", "a\nx\n"),
    ] {
        assert_edit("a\n", &patch, "a\nx\n");
        assert_refused(edit("a\nx\n", &patch), ErrorKind::Conflict, "applied already");
    }
}

#[test]
fn a_line_number_a_neighbour_or_a_heading_chooses_among_equal_places() {
    let file = lines("top a b mid a b end");
    assert_edit(&file, diff("@@ -5,2 +5,2 @@\n a\n-b\n+x\n"), lines("top a b mid a x end"));
    assert_refused(
        edit(&file, diff("@@ -4,2 +4,2 @@\n a\n-b\n+x\n")),
        ErrorKind::Conflict,
        "at lines 2, 5",
    );
    assert_edit(&file, diff("@@ -4,2 +4,2 @@ mid\n a\n-b\n+x\n"), lines("top a b mid a x end"));
    assert_edit(
        &file,
        diff("@@ -11 +11 @@\n-top\n+T\n@@ -15,2 +15,2 @@\n a\n-b\n+x\n"),
        lines("T a b mid a x end"),
    );
    assert_edit(
        &file,
        diff("@@ -12,2 +12,2 @@\n a\n-b\n+x\n@@ -17 +17 @@\n-end\n+E\n"),
        lines("top a x mid a b E"),
    );
}

#[test]
fn a_hunk_does_not_slip_to_the_twin_of_a_changed_block() {
    let (base, new) =
        (lines("1 a b c d e f g 2 a b c d e f g"), lines("1 a b c X e f g 2 a b c d e f g"));
    let current = lines("1 a b C d e f g 2 a b c d e f g");
    assert_refused(merge(Way::Diff, &base, &new, &current), ErrorKind::Conflict, "at lines 2, 10");
    let merged = merge(Way::DiffWithBlob, &base, &new, &current);
    assert_eq!(merged.unwrap(), lines("1 a b C X e f g 2 a b c d e f g"));
}

#[test]
fn hunks_may_come_in_any_order_but_not_cross() {
    let file = lines("a b c");
    assert_edit(&file, diff("@@ -3 +3 @@\n-c\n+C\n@@ -1 +1 @@\n-a\n+A\n"), lines("A b C"));
    let crossing = diff("@@ -1,2 +1 @@\n-a\n-b\n+A\n@@ -2 +2 @@\n-b\n+B\n");
    assert_refused(edit(&file, crossing), ErrorKind::Conflict, "another hunk");
}

#[test]
fn the_base_is_fetched_only_when_a_hunk_does_not_fit() {
    let patch = format!(
        "diff --git a/f b/f\nindex 1234567..89abcde\n{}",
        diff("@@ -1,2 +1,2 @@\n a\n-b\n+x\n")
    );
    for (current, fetches) in [("a b", false), ("n a b", false), ("A b", true)] {
        let mut memory = Memory::new(tree(&[("f", &lines(current))]));
        memory.apply("", patch.as_bytes()).unwrap();
        assert_eq!(memory.calls.contains(&"base".into()), fetches);
    }
}

#[test]
fn generated_insertions_land_once_whatever_else_has_changed() {
    let (mut landed, mut tried) = (0, 0);
    for seed in 0..1500 {
        let mut rng = Rng::with_seed(seed);
        let line = |n| match rng.choice(["", "}", "again", "unique", "unique"]).unwrap() {
            "unique" => format!("line {n}\n"),
            common => format!("{common}\n"),
        };
        let base: Vec<String> = (0..16).map(line).collect();
        let (at, other) = (rng.usize(..=16), rng.usize(..16));
        let (mut new, mut current) = (base.clone(), base.clone());
        current[other] = ["theirs\n", "theirs\nand more\n"][rng.usize(..2)].into();
        let mut expected = current.clone();
        new.insert(at, "mine\n".into());
        expected.insert(at, "mine\n".into());
        let [base, new, current, expected] =
            [base, new, current, expected].map(|lines| lines.concat());
        for way in WAYS {
            tried += 1;
            if let Ok(merged) = merge(way, &base, &new, &current) {
                assert_eq!(merged, expected, "seed {seed}, {way:?}");
                landed += 1;
            }
            for applied in [&new, &expected] {
                let again = merge(way, &base, &new, applied);
                assert_refused(again, ErrorKind::Conflict, "f: hunk 1");
            }
        }
    }
    assert!(landed * 100 >= tried * 95, "only {landed} of {tried} landed");
}
