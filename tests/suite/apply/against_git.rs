//! For generated trees, `interlock apply` of `git diff --binary` gives what `git apply` gives.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::PathBuf;

use fastrand::Rng;

use super::tree::{Node, Tree};
use super::*;

/// Few, so that files, folders and symlinks take each other's places.
const NAMES: [&[u8]; 7] = [b"a", b"b", b"c.txt", b"with space", b"caf\xc3\xa9", b"\xe9\"\t", b"-x"];
const LINES: [&[u8]; 8] =
    [b"", b"}", b"same", b"-- a/x", b"@@ -1 +1 @@", b"caf\xe9", b"\\ No", b"```"];

fn path(random: &mut Rng) -> PathBuf {
    (0..random.usize(1..=3))
        .map(|_| OsStr::from_bytes(NAMES[random.usize(..NAMES.len())]))
        .collect()
}

fn line(random: &mut Rng, ending: &[u8]) -> Vec<u8> {
    let unique = format!("line {}", random.u32(..)).into_bytes();
    [LINES.get(random.usize(..2 * LINES.len())).copied().unwrap_or(&unique), ending].concat()
}

fn node(random: &mut Rng) -> Node {
    let (mode, ending) =
        ([0o644, 0o755][random.usize(..2)], [&b"\n"[..], b"\r\n"][random.usize(..2)]);
    let mut bytes: Vec<u8> = match random.u8(..8) {
        0 => return Node::Link(path(random)),
        1 => (0..random.usize(..3000)).map(|_| random.u8(..)).collect(),
        2 => Vec::new(),
        _ => (0..random.usize(..40)).flat_map(|_| line(random, ending)).collect(),
    };
    bytes.truncate(bytes.len().saturating_sub(usize::from(random.u8(..4) == 0)));
    Node::File(mode, bytes.into())
}

fn edited(random: &mut Rng, node: &Node) -> Node {
    let Node::File(mode, bytes) = node else { return node.clone() };
    let mut lines: Vec<Vec<u8>> =
        bytes.split_inclusive(|&byte| byte == b'\n').map(Vec::from).collect();
    for _ in 0..random.usize(..4) {
        let start = random.usize(..=lines.len());
        let end = lines.len().min(start + random.usize(..3));
        let ending = [&b"\n"[..], b"\r\n"][random.usize(..2)];
        lines.splice(
            start..end,
            Vec::from_iter((0..random.usize(..3)).map(|_| line(random, ending))),
        );
    }
    Node::File(if random.u8(..5) == 0 { mode ^ 0o111 } else { *mode }, lines.concat().into())
}

/// Replaces whatever is in the way.
fn put(tree: &mut Tree, path: PathBuf, node: Node) {
    tree.0.retain(|other, _| !other.starts_with(&path) && !path.starts_with(other));
    tree.0.insert(path, node);
}

fn trees(random: &mut Rng) -> [Tree; 2] {
    let [mut old, mut new] = [Tree::default(), Tree::default()];
    for _ in 0..20 {
        put(&mut old, path(random), node(random));
    }
    for (name, file) in &old.0 {
        match random.u8(..8) {
            0 => {}
            1 => put(&mut new, path(random), edited(random, file)),
            2 => put(&mut new, name.clone(), node(random)),
            _ => put(&mut new, name.clone(), edited(random, file)),
        }
    }
    for _ in 0..3 {
        put(&mut new, path(random), node(random));
    }
    [old, new]
}

/// `INTERLOCK_TEST_SEEDS=5000` searches further.
#[test]
fn generated_trees_end_as_with_git_apply() {
    let seeds = std::env::var("INTERLOCK_TEST_SEEDS").map_or(40, |seeds| seeds.parse().unwrap());
    let (home, mut compared) = (sandbox(), 0);
    home.git("init -q --bare store");
    for seed in 0..seeds {
        let [old, new] = trees(&mut Rng::with_seed(seed));
        let case = home.mkdir(&seed.to_string());
        for (name, tree) in [("new", &new), ("ours", &old), ("gits", &old)] {
            tree.write(&case.path.join(name));
        }
        let renames = ["--no-renames", "-M", "-C -C"][seed as usize % 3];
        let script = format!(
            "set -e; umask 022
            tree() {{ GIT_INDEX_FILE=$PWD/$1.index GIT_DIR=~/store GIT_WORK_TREE=$1 sh -c 'git add -A && git write-tree'; }}
            git -C ~/store diff --binary {renames} $(tree ours) $(tree new) > patch
            git init -q --template= ours; interlock -C ours apply --no-sync ../patch
            cd gits; git apply ../patch || true"
        );
        let outcome = case.sh(&script).run();
        assert!(outcome.status.success(), "seed {seed}: {outcome:#?}");
        let ours = Tree::of(&case.path.join("ours"));
        assert_eq!(ours, Tree::of(&case.path.join("new")), "seed {seed}");
        // Git turns down some of its own patches, in which a folder and a file change places.
        if !outcome.stderr.contains("error: ") {
            assert_eq!(ours.files(), Tree::of(&case.path.join("gits")).files(), "seed {seed}");
            compared += 1;
        }
        std::fs::remove_dir_all(&case.path).unwrap();
    }
    assert!(2 * compared > seeds, "Git applied only {compared}");
}
