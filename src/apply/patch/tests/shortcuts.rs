//! The quick ways must come to what the ordinary one does, refusals included.

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::apply::merge::render_diff;
use crate::git::{Config, Conversions};

fn memory_with(content: &[u8], is_autocrlf: bool) -> Memory {
    let mut memory = Memory::new(Tree::from([(path("f"), Entry::plain(content))]));
    memory.conversions = is_autocrlf.then(|| {
        let config =
            Config::fixed(&[("core.autocrlf", "true"), ("core.attributesfile", "/nowhere")]);
        Conversions::new("/nowhere".as_ref(), None, config)
    });
    memory
}

fn outcome(memory: &mut Memory, patch: &[u8]) -> Result<Tree, String> {
    memory.apply("", patch).map(|()| memory.current.clone()).map_err(|error| error.to_string())
}

fn words(rng: &mut Rng, count: std::ops::Range<usize>) -> String {
    let letters = ["a", "b", "c", "d", "e", "é", "\n", "ab", "aa"];
    (0..rng.usize(count)).map(|_| rng.choice(letters).unwrap()).collect()
}

/// Most often one that fits, and that touches what an earlier one wrote.
fn replacement(rng: &mut Rng, content: &[u8]) -> Value {
    let text: Vec<char> = String::from_utf8_lossy(content).replace("\r\n", "\n").chars().collect();
    let (start, length) = (rng.usize(..text.len().max(1)), rng.usize(1..14));
    let old: String = text.iter().skip(start).take(length).collect();
    let old = if old.is_empty() { "a".into() } else { old };
    let new = match rng.u8(..40) {
        0 => "\r\n".into(),
        1 => "\u{feff}".into(),
        2..10 => words(rng, 0..3) + &old + &words(rng, 0..3),
        _ => words(rng, 0..12),
    };
    json!({ "op": "replace", "path": "f", "old": old, "new": new, "all": rng.u8(..4) == 0 })
}

#[test]
fn a_series_of_replacements_is_as_one_after_another() {
    let (mut in_series, mut refused) = (0, 0);
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let size = if seed % 3 == 0 { 0..12 } else { 30..150 };
        let text = words(rng, size);
        let content = match seed % 8 {
            0 | 1 => text.replace('\n', "\r\n").into_bytes(),
            2 => text.replacen('\n', "\r\n", 2).into_bytes(),
            3 => format!("\u{feff}{text}").into_bytes(),
            4 => [text.replace('é', "").as_bytes(), b"\xe9"].concat(),
            _ => text.into_bytes(),
        };
        let is_autocrlf = seed % 5 == 0;
        let mut slow = memory_with(&content, is_autocrlf);
        let (mut list, mut expected) = (Vec::new(), Ok(slow.current.clone()));
        for _ in 0..50 {
            let edit = replacement(rng, &slow.current[&path("f")].bytes);
            let step = outcome(&mut slow, edits(&edit.to_string()).as_bytes());
            if expected.is_ok() && (step.is_ok() || (list.len() > 15 && rng.u8(..6) == 0)) {
                list.push(edit);
                expected = step;
            }
        }
        if !list.is_empty() {
            let (mut quick, patch) = (memory_with(&content, is_autocrlf), json!({ "edits": list }));
            assert_eq!(outcome(&mut quick, patch.to_string().as_bytes()), expected, "seed {seed}");
            in_series += usize::from(quick.calls.len() < list.len());
            refused += usize::from(expected.is_err());
        }
    }
    assert!(in_series > 100 && refused > 100, "{in_series} {refused}");
}

#[test]
fn replacements_in_two_files_by_turns_read_each_only_a_few_times() {
    let content: String = (0..100).map(|line| format!("<{line}>\n")).collect();
    let hash = blake3::hash(content.as_bytes()).to_string();
    let edit = |number: usize| {
        let (file, line) = (["f", "g"][number % 2], number / 2);
        json!({ "op": "replace", "path": file, "old": format!("<{line}>"), "new": file, "expect": hash })
    };
    let mut list: Vec<Value> = (0..200).map(edit).collect();
    let before = tree(&[("f", &content), ("g", &content)]);
    let mut memory = Memory::new(before.clone());
    memory.apply("", json!({ "edits": list }).to_string().as_bytes()).unwrap();
    assert_eq!(memory.current, tree(&[("f", &"f\n".repeat(100)), ("g", &"g\n".repeat(100))]));
    assert_eq!(memory.calls.len(), 8);

    list[150]["expect"] = blake3::hash(b"").to_string().into();
    assert_refused(apply(before, json!({ "edits": list }).to_string()), ErrorKind::Stale, "f has");
}

fn some_line(rng: &mut Rng, kind: u64) -> Vec<u8> {
    let text: &[u8] = match (kind % 7, rng.u8(..12)) {
        (0, 0) => b"caf\xe9",
        (1, 0) => "café".as_bytes(),
        (2, 0) => b"lone\rcr",
        (_, 1..4) => b"same",
        _ => &[b'a' + rng.u8(..26), b'a' + rng.u8(..26)],
    };
    let ending = match kind % 4 {
        0 => "\r\n",
        1 if rng.bool() => "\r\n",
        _ => "\n",
    };
    [text, ending.as_bytes()].concat()
}

/// The same change without context, which leaves the most to the lines around it.
fn without_context(patch: &[u8]) -> Vec<u8> {
    let (mut bare, mut at, mut is_open) = (Vec::new(), 0, false);
    for line in patch.split_inclusive(|&byte| byte == b'\n') {
        if let Some(rest) = line.strip_prefix(b"@@ -") {
            let digits = rest.split(|byte| !byte.is_ascii_digit()).next().unwrap();
            (at, is_open) =
                (str::from_utf8(digits).unwrap().parse::<usize>().unwrap().max(1), false);
        } else if at > 0 && line.starts_with(b" ") {
            (at, is_open) = (at + 1, false);
        } else if at == 0 || is_open || !line.starts_with(b"\\") {
            if at > 0 && !std::mem::replace(&mut is_open, true) {
                let old =
                    if line.starts_with(b"-") { format!("{at}") } else { format!("{},0", at - 1) };
                bare.extend(format!("@@ -{old} +{at} @@\n").bytes());
            }
            at += usize::from(at > 0 && line.starts_with(b"-"));
            bare.extend(line);
        }
    }
    bare
}

#[test]
fn a_file_in_pieces_is_patched_as_one_in_memory() {
    let (mut in_pieces, mut whole) = (0, 0);
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let old: Vec<Vec<u8>> = (0..rng.usize(1..60)).map(|_| some_line(rng, seed)).collect();
        let mut new = old.clone();
        for _ in 0..rng.usize(1..4) {
            let at = if rng.u8(..4) == 0 { new.len() } else { rng.usize(..=new.len()) };
            let kind = if rng.bool() { seed } else { rng.u64(..) };
            let added = Vec::from_iter((0..rng.usize(..3)).map(|_| some_line(rng, kind)));
            new.splice(at.saturating_sub(rng.usize(..3))..at, added);
        }
        let mark = if seed % 11 == 0 { "\u{feff}" } else { "" };
        let [old, new] = [old, new].map(|lines| {
            let text = [mark.as_bytes(), &lines.concat()].concat();
            Entry::plain(if rng.u8(..4) == 0 { text.trim_ascii_end() } else { &text })
        });
        let mut patch = Vec::new();
        render_diff(&path("f"), Some(&old), Some(&new), &mut patch);
        if rng.bool() {
            patch = without_context(&patch);
        }
        if rng.bool() {
            patch.drain(..patch.len().min("diff --git a/f b/f\n".len()));
        }
        let file = match rng.u8(..8) {
            0 => new.bytes,
            1 => [b"moved\n", &old.bytes[..]].concat(),
            2 => [&old.bytes[..], b"\n\xe9\n"].concat(),
            3 => old.bytes.iter().map(|&byte| if byte == b'\n' { b'\r' } else { byte }).collect(),
            _ => old.bytes,
        };
        let [mut slow, mut quick] = [(); 2].map(|()| memory_with(&file, seed % 5 == 0));
        quick.all_are_large = true;
        assert_eq!(outcome(&mut quick, &patch), outcome(&mut slow, &patch), "seed {seed}");
        *(if quick.calls.contains(&"splice f".into()) { &mut in_pieces } else { &mut whole }) += 1;
    }
    assert!(in_pieces > 600 && whole > 600, "{in_pieces} {whole}");
}
