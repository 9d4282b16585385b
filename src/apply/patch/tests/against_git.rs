use fastrand::Rng;

use super::repository::Repository;
use super::*;
use crate::apply::merge::render_diff;

const NAMES: [&[u8]; 12] = [
    b"a",
    b"a/b",
    b"b/a",
    b"c.txt",
    b"with space",
    b"d/e f/g h",
    b"tab\there",
    b"quo\"te",
    b"caf\xc3\xa9",
    b"latin\xe9",
    b"x b/y",
    b"end ",
];
const LINES: [&[u8]; 14] = [
    b"",
    b"",
    b"}",
    b"same",
    b"same",
    b"- ",
    b"-- a/f",
    b"++ b/f",
    b"@@ -1 +1 @@",
    b"\\ odd",
    b"caf\xc3\xa9",
    b"caf\xe9",
    b"lone\rcr",
    b"\xef\xbb\xbfmark",
];

fn line(rng: &mut Rng, crlf_share: u8) -> Vec<u8> {
    let text = match rng.bool() {
        true => rng.choice(LINES).unwrap().to_vec(),
        false => format!("line {}", rng.u16(..)).into_bytes(),
    };
    [&text[..], if rng.u8(..4) < crlf_share { b"\r\n" } else { b"\n" }].concat()
}

fn entry(rng: &mut Rng) -> Entry {
    let crlf_share = rng.choice([0, 0, 2, 4]).unwrap();
    let bytes = match rng.u8(..10) {
        0 => {
            return Entry { kind: Kind::Symlink, bytes: format!("to/{}", rng.u8(..3)).into() };
        }
        1 => Vec::new(),
        2 | 3 => [0].into_iter().chain((0..rng.usize(..3000)).map(|_| rng.u8(..))).collect(),
        _ => (0..rng.usize(1..40)).flat_map(|_| line(rng, crlf_share)).collect(),
    };
    changed(rng, &Entry::plain(bytes))
}

fn changed(rng: &mut Rng, old: &Entry) -> Entry {
    if old.kind.is_symlink() {
        return entry(rng);
    }
    let mut lines: Vec<Vec<u8>> =
        old.bytes.split_inclusive(|&byte| byte == b'\n').map(Vec::from).collect();
    for _ in 0..rng.usize(..4) {
        let at = rng.usize(..=lines.len());
        let end = lines.len().min(at + rng.usize(..3));
        let added: Vec<_> = (0..rng.usize(..3)).map(|_| line(rng, 1)).collect();
        lines.splice(at..end, added);
    }
    let mut bytes = lines.concat();
    match rng.u8(..12) {
        0 | 1 => drop(bytes.pop()),
        2 => bytes.retain(|&byte| byte != b'\r'),
        _ => {}
    }
    Entry { kind: Kind::File { executable: rng.u8(..5) == 0 }, bytes }
}

fn next_tree(rng: &mut Rng, old: &Tree) -> Tree {
    let mut new = Tree::new();
    for name in NAMES.map(path) {
        let other = rng.choice(old.values()).cloned();
        let entry = match (rng.u8(..8), old.get(&name)) {
            (0, _) => None,
            (1, _) => other,
            (2, _) => other.map(|other| changed(rng, &other)),
            (3, kept) | (4 | 5, kept @ None) => kept.cloned(),
            (_, Some(old)) => Some(changed(rng, old)),
            (_, None) => Some(entry(rng)),
        };
        new.extend(entry.map(|entry| (name, entry)));
    }
    if new.contains_key(&path("a")) {
        new.remove(&path("a/b"));
    }
    new
}

fn trees(seed: u64) -> (Tree, Tree) {
    let mut rng = Rng::with_seed(seed);
    let first = next_tree(&mut rng, &Tree::new());
    let old = next_tree(&mut rng, &first);
    let new = next_tree(&mut rng, &old);
    (old, new)
}

/// `INTERLOCK_TEST_SEEDS` asks for a longer run.
fn seeds(default: u64) -> std::ops::Range<u64> {
    0..std::env::var("INTERLOCK_TEST_SEEDS").map_or(default, |count| count.parse().unwrap())
}

#[test]
fn generated_diffs_give_the_tree_that_git_apply_gives() {
    let repository = Repository::new();
    for seed in seeds(30) {
        println!("seed {seed}");
        let (old, new) = trees(seed);
        repository.commit(&old);
        repository.commit(&new);
        for options in ["--no-renames", "-M"] {
            repository.write(&old);
            let patch = repository.git(&format!("diff --binary {options} HEAD~ HEAD"));
            assert_eq!(repository.assert_agrees("", &patch), new);
        }
        for options in ["-C -C", "-B --no-renames", "-U1 --no-prefix", "-U0", "-D --no-renames"] {
            let patch = repository.git(&format!("diff --binary {options} HEAD~ HEAD"));
            let shown = String::from_utf8_lossy(&patch);
            let result = apply(old.clone(), &patch)
                .unwrap_or_else(|error| panic!("{options}: {error}\n{shown}"));
            assert_eq!(result, new, "{options}\n{shown}");
        }
        // These options swap files, but also rename over one without a word on what it held.
        match apply(old, repository.git("diff --binary -B -M HEAD~ HEAD")) {
            Ok(result) => assert_eq!(result, new),
            refused => drop(assert_refused(refused, ErrorKind::Conflict, "already exists")),
        }
    }
}

#[test]
fn a_series_of_mails_gives_its_last_tree() {
    let repository = Repository::new();
    for seed in seeds(12) {
        println!("seed {seed}");
        let (first, mut last) = trees(seed);
        repository.commit(&first);
        for step in 0..3 {
            last = next_tree(&mut Rng::with_seed(1000 + seed + step), &last);
            repository.commit(&last);
        }
        for command in ["format-patch --stdout -M", "log -p --binary --reverse -M"] {
            let patch = repository.git(&format!("{command} HEAD~3.."));
            assert_eq!(apply(first.clone(), patch).unwrap(), last);
        }
    }
}

#[test]
fn git_applies_a_rendered_diff() {
    let repository = Repository::new();
    for seed in seeds(15) {
        let (mut old, mut new) = trees(seed);
        for tree in [&mut old, &mut new] {
            tree.retain(|_, entry| !entry.bytes.contains(&0));
        }
        let mut patch = Vec::new();
        for name in NAMES.map(path) {
            render_diff(&name, old.get(&name), new.get(&name), &mut patch);
        }
        repository.write(&old);
        std::fs::write(repository.top().join(".git/patch"), patch).unwrap();
        repository.git("apply .git/patch");
        assert_eq!(repository.read(), new, "seed {seed}");
    }
}

#[test]
fn only_a_git_diff_names_files_from_the_top() {
    let repository = Repository::new();
    repository.write(&tree(&[("f", "a\n"), ("sub/f", "a\n")]));
    repository.assert_agrees("sub/", diff("@@ -1 +1 @@\n-a\n+b\n").as_bytes());
    let git = b"diff --git a/sub/f b/sub/f\n--- a/sub/f\n+++ b/sub/f\n@@ -1 +1 @@\n-b\n+c\n";
    assert_eq!(repository.assert_agrees("sub/", git), tree(&[("f", "a\n"), ("sub/f", "c\n")]));
}

#[test]
fn a_sha256_repository_has_binary_patches_too() {
    let repository = Repository::new();
    std::fs::remove_dir_all(repository.top().join(".git")).unwrap();
    repository.git("init -q --template= --object-format=sha256");
    let (old, new) = (tree(&[("f", "\0a")]), tree(&[("f", "\0b")]));
    repository.commit(&old);
    repository.write(&new);
    let patch = repository.git("diff --binary");
    assert_eq!(apply(old, &patch).unwrap(), new);
    assert_refused(apply(new, &patch), ErrorKind::Conflict, "not the binary file");
}

#[test]
fn mutated_patches_never_panic_or_print_control_codes() {
    let repository = Repository::new();
    let text = tree(&[("f", &lines("a b c a b c é"))]);
    let mut samples = vec![
        (text.clone(), diff("@@ -2,3 +2,3 @@ a\n b\n-c\n+x\n a\n@@\n c\n+y\n é\n").into_bytes()),
        (text.clone(), update("*** Move to: g\n@@ a\n b\n+x\n c\n@@\n-é\n+y\n*** End of File\n").into_bytes()),
        (text, edits(r#"{"op":"replace","path":"f","old":"b\nc","new":"\ud83d\ude00","all":true},{"op":"write","path":"g","content_base64":"AAEC"}"#).into_bytes()),
    ];
    for (old, new) in (0..3).map(trees) {
        repository.commit(&old);
        repository.commit(&new);
        samples.push((old, repository.git("diff --binary -M HEAD~ HEAD")));
    }
    let mut rng = Rng::with_seed(1);
    let mut accepted = 0;
    for _ in seeds(30).flat_map(|_| 0..200) {
        let (before, mut patch) = rng.choice(&samples).unwrap().clone();
        for _ in 0..rng.usize(1..4) {
            let (at, from) = (rng.usize(..=patch.len()), rng.usize(..=patch.len()));
            let inserted = match rng.bool() {
                true => patch[from..patch.len().min(from + rng.usize(..20))].to_vec(),
                false => vec![*rng.choice(b"\n\r\0\x1b\xff\\\"@+- 09").unwrap()],
            };
            patch.splice(at..patch.len().min(at + rng.usize(..6)), inserted);
        }
        match apply(before, &patch) {
            Ok(_) => accepted += 1,
            Err(error) => assert!(
                !error.to_string().contains(|c: char| c.is_control() && c != '\n'),
                "{error:?}"
            ),
        }
    }
    assert!(accepted > 100, "the mutations never get past the parser");
}
