//! One apply with every kind of change, which can be set up again quickly.

use std::cell::Cell;
use std::fs;
use std::process::Command;

use super::tree::{Node, Tree};
use super::*;

const OLD: &str = "mkdir gone shared was-folder kept-folder
    for name in changed gone/deleted was-file was-folder/inside script shared/old kept-folder/changed; do
        echo \"old $name\" > $name
    done
    seq 20 > moved; ln -s changed link";
const NEW: &str = "rm -r gone was-file was-folder link; mkdir -p was-file deep/er
    for name in changed added deep/er/added was-file/inside was-folder shared/added kept-folder/changed; do
        echo \"new $name\" > $name
    done
    mv moved kept-folder/arrived; chmod +x script; ln -s added link";

pub const WITH_EXCHANGE: &str = "";
/// As on NFS.
pub const WITHOUT_EXCHANGE: &str = "lacks exchange\nlacks place";

pub struct Scenario {
    pub home: Dir,
    pub old: Tree,
    pub new: Tree,
    /// The old files and a state that has been used.
    image: Tree,
    patch: String,
    /// Rules for every command.
    disk: &'static str,
    /// In memory if possible, since these tests only need the order of the flushes.
    scratch: tempfile::TempDir,
    /// Whether the Git directory is on another mount than the files.
    is_split: bool,
    runs: Cell<usize>,
}

impl Scenario {
    pub fn new(disk: &'static str) -> Self {
        Self::with_files(disk, 0)
    }

    /// `None` if there is only one mount.
    pub fn across_mounts() -> Option<Self> {
        other_mount().map(|_| Self { is_split: true, ..Self::new(WITH_EXCHANGE) })
    }

    /// With this many more files that change.
    pub fn with_files(disk: &'static str, more: usize) -> Self {
        let (home, fill) =
            (sandbox(), |word| format!("for n in $(seq {more}); do echo {word} $n > $n; done"));
        let (source, used) = (home.mkdir("source"), home.mkdir("used"));
        source
            .sh(&format!("git init -q; {OLD}; {}; git add -A; git commit -qm old", fill("old")))
            .ok();
        let old = Tree::of(&source.path);
        source.sh(&format!("{NEW}; {}; git add -A", fill("new"))).ok();
        let patch = home.save_patch(source.git("diff --cached -M") + "\n");

        old.write(&used.path);
        used.git("init -q --template=");
        used.with_patch("apply --key first", edits([write("changed", "old changed\n")])).ok();
        used.sh("rm -r .git/interlock/kept/*").ok();
        let (image, new) = (Tree::read(&used.path, &|_| true), Tree::of(&source.path));
        let scratch = other_mount().unwrap_or_else(|| tempfile::tempdir().unwrap());
        Self { home, old, new, image, patch, disk, scratch, is_split: false, runs: Cell::new(0) }
    }

    /// The checkout before the apply. It replaces the last one.
    pub fn fresh(&self) -> Dir {
        let repo = self.restore(&self.image);
        // Its new file has to be staged inside the working tree.
        repo.chmod("shared", 0o2755);
        repo
    }

    pub fn restore(&self, image: &Tree) -> Dir {
        let run = self.runs.replace(self.runs.get() + 1);
        let _ = fs::remove_dir_all(self.scratch.path().join(run.to_string()));
        let repo = self.home.at(self.scratch.path().join((run + 1).to_string()));
        if !self.is_split {
            image.write(&repo.path);
            return repo;
        }
        let (apart, mut parts) =
            (self.home.at(format!("apart-{run}")), [image.clone(), image.clone()]);
        parts[0].0.retain(|path, _| !path.starts_with(".git"));
        parts[1].0.retain(|path, _| path.starts_with(".git"));
        parts[0].write(&repo.path);
        parts[1].write(&apart.path);
        repo.write(".git", format!("gitdir: {}/.git\n", apart.text()));
        repo
    }

    pub fn apply(&self, repo: &Dir, rules: &str) -> Command {
        self.command(repo, &format!("--json apply --key K {}", self.patch), rules)
    }

    pub fn command(&self, repo: &Dir, arguments: &str, rules: &str) -> Command {
        let mut command = repo.interlock(arguments);
        command.fault(&format!("{}\n{rules}", self.disk));
        command
    }

    /// The steps of a command that is given these rules, each as `NAME#N`.
    pub fn steps(&self, run: impl FnOnce(&str)) -> Vec<String> {
        steps(&self.home, run)
    }

    /// Recovers, and checks that all of the apply or none of it is there, with its key, and that
    /// nothing else is left. Returns whether it is there.
    pub fn settle(&self, repo: &Dir) -> Result<bool, String> {
        let recovery = self.command(repo, "recover", "").run();
        let found = Tree::of(&repo.path).files();
        let is_applied = found == self.new.clone().files();
        if !recovery.status.success() || !(is_applied || found == self.old.clone().files()) {
            return Err(format!("{recovery:#?} left {found:?}"));
        }
        if recovery.stderr.contains("someone else") || recovery.stderr.contains("attention") {
            return Err(format!("a false alarm: {recovery:#?}"));
        }
        let again = self.apply(repo, "").run();
        if !again.stdout.contains(&format!("\"repeated\":{is_applied}"))
            || again.stderr.contains("settled")
            || Tree::of(&repo.path).files() != self.new.clone().files()
        {
            return Err(format!("applied: {is_applied}, and then {again:#?}"));
        }
        self.check_copies(repo).map(|()| is_applied)
    }

    fn check_copies(&self, repo: &Dir) -> Result<(), String> {
        let apart = self.home.at(format!("apart-{}", self.runs.get() - 1));
        let state = if self.is_split { &apart } else { repo }.path.join(".git/interlock");
        let kept = Tree::of(&state.join("kept"));
        let is_lost = |&(path, node): &(_, &Node)| {
            *node != Node::Folder
                && self.new.0.get(path) != Some(node)
                && !kept.0.values().any(|copy| copy == node)
        };
        let lost = self.old.0.iter().map(|(path, node)| (path.as_path(), node)).find(is_lost);
        lost.map_or(Ok(()), |lost| Err(format!("there is no copy of {lost:?}")))
    }
}

/// The steps of a command that is given these rules, each as `NAME#N`.
pub fn steps(home: &Dir, run: impl FnOnce(&str)) -> Vec<String> {
    home.write("trace", "");
    run(&format!("trace {}/trace", home.text()));
    let (trace, mut counts) = (home.read("trace"), std::collections::HashMap::new());
    let names = trace.lines().map(|line| line.split('\t').next().unwrap());
    let steps: Vec<String> = names
        .map(|name| format!("{name}#{}", counts.entry(name).and_modify(|n| *n += 1).or_insert(1)))
        .collect();
    assert!(!steps.is_empty());
    steps
}
