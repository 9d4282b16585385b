//! Replays the trace of real runs on a model of a disk, cuts the power after each step, writes out
//! what such a disk might hold, and recovers that for real.
//!
//! The model loses any write that no later flush covered. A change of names is whole or lost, and is
//! covered once all its folders are flushed. It survives only with the earlier changes of the same
//! names, and a file survives only with the folder that it is in.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use super::scenario::*;
use super::tree::{Node, Tree};
use super::*;

type Inode = usize;
type Name = (Inode, OsString);

#[derive(Clone)]
enum Effect {
    Name(Name, Option<Inode>),
    Write(Inode, usize, Vec<u8>),
    Mode(Inode, u32),
}

/// Inode 0 is the top folder.
#[derive(Clone)]
struct Files {
    inodes: Vec<Node>,
    names: BTreeMap<Name, Inode>,
}

struct Write {
    effects: Vec<Effect>,
    needs: Vec<usize>,
    unflushed: BTreeSet<Inode>,
}

struct Disk {
    start: Files,
    now: Files,
    writes: Vec<Write>,
}

impl Files {
    fn name(&self, path: &Path) -> Option<Name> {
        let folder =
            self.find(path.parent()?).filter(|&inode| self.inodes[inode] == Node::Folder)?;
        Some((folder, path.file_name()?.to_owned()))
    }

    fn find(&self, path: &Path) -> Option<Inode> {
        path.iter().try_fold(0, |folder, name| self.names.get(&(folder, name.into())).copied())
    }

    fn play(&mut self, effect: &Effect) {
        match (effect.clone(), &mut self.inodes) {
            (Effect::Name(name, Some(inode)), _) => drop(self.names.insert(name, inode)),
            (Effect::Name(name, None), _) => drop(self.names.remove(&name)),
            (Effect::Write(inode, offset, data), inodes) => {
                let Node::File(_, bytes) = &mut inodes[inode] else { unreachable!() };
                bytes.resize(offset, 0);
                bytes.extend(data);
            }
            (Effect::Mode(inode, new), inodes) => {
                let Node::File(mode, _) = &mut inodes[inode] else { unreachable!() };
                *mode = new;
            }
        }
    }

    fn tree(&self) -> Tree {
        let (mut nodes, mut folders) = (BTreeMap::new(), vec![(0, PathBuf::new())]);
        while let Some((folder, path)) = folders.pop() {
            let inside = (folder, OsString::new())..(folder + 1, OsString::new());
            for ((_, name), &inode) in self.names.range(inside) {
                nodes.insert(path.join(name), (inode as u64, self.inodes[inode].clone()));
                folders.push((inode, path.join(name)));
            }
        }
        Tree::from_inodes(nodes)
    }
}

impl Disk {
    fn holding(tree: &Tree) -> Self {
        let mut files = Files { inodes: vec![Node::Folder], names: BTreeMap::new() };
        for (path, node) in &tree.0 {
            files.names.insert(files.name(path).unwrap(), files.inodes.len());
            files.inodes.push(node.clone());
        }
        Self { start: files.clone(), now: files, writes: Vec::new() }
    }

    /// `None` for a step that fails or changes nothing.
    fn step(&mut self, top: &Path, line: &str) -> Option<()> {
        let fields: Vec<&str> = line.split('\t').collect();
        let (action, hex) = (fields[0], fields[fields.len() - 1]);
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        let data: Vec<u8> = (0..hex.len()).step_by(2).map(byte).collect();
        let mode = || u32::from_str_radix(hex, 16).unwrap();
        let path = |field: usize| Path::new(fields[field]).strip_prefix(top).ok();
        let (name, found) = (self.now.name(path(1)?), self.now.find(path(1)?));
        let other = path(2).and_then(|path| self.now.name(path));
        let displaced = path(2).and_then(|path| self.now.find(path));
        let effects = match (action, found) {
            ("fsync", Some(inode)) => {
                self.writes.iter_mut().for_each(|write| _ = write.unflushed.remove(&inode));
                return Some(());
            }
            ("create", None) => self.create(name?, Node::File(mode(), "".into())),
            ("mkdir", None) => self.create(name?, Node::Folder),
            ("symlink", None) => self.create(name?, Node::Link(OsStr::from_bytes(&data).into())),
            ("write", Some(inode)) => {
                let Node::File(_, bytes) = &self.now.inodes[inode] else { unreachable!() };
                vec![Effect::Write(inode, bytes.len(), data)]
            }
            ("chmod", Some(inode)) => vec![Effect::Mode(inode, mode())],
            ("rmdir", Some(inode)) if self.now.inodes[inode] != Node::Folder => return None,
            ("rmdir", Some(inode)) if self.now.names.keys().any(|name| name.0 == inode) => {
                return None;
            }
            ("unlink" | "rmdir", Some(_)) => vec![Effect::Name(name?, None)],
            ("place" | "link", _) if displaced.is_some() => return None,
            ("link", Some(_)) => vec![Effect::Name(other?, found), Effect::Name(name?, found)],
            ("place" | "rename", Some(_)) => {
                vec![Effect::Name(other?, found), Effect::Name(name?, None)]
            }
            ("exchange", Some(_)) => {
                vec![Effect::Name(other?, found), Effect::Name(name?, Some(displaced?))]
            }
            _ => return None,
        };
        self.record(effects, found.filter(|_| action == "rmdir"));
        Some(())
    }

    fn create(&mut self, name: Name, node: Node) -> Vec<Effect> {
        self.start.inodes.push(node.clone());
        self.now.inodes.push(node);
        vec![Effect::Name(name, Some(self.now.inodes.len() - 1))]
    }

    fn record(&mut self, effects: Vec<Effect>, emptied: Option<Inode>) {
        let is_needed = |earlier: &Effect| {
            let Effect::Name(earlier, _) = earlier else { return false };
            Some(earlier.0) == emptied
                || effects
                    .iter()
                    .any(|effect| matches!(effect, Effect::Name(name, _) if name == earlier))
        };
        let needs =
            (0..self.writes.len()).filter(|&at| self.writes[at].effects.iter().any(is_needed));
        let inode = |effect: &Effect| match effect {
            Effect::Name((inode, _), _) | Effect::Write(inode, ..) | Effect::Mode(inode, _) => {
                *inode
            }
        };
        let write = Write {
            needs: needs.collect(),
            unflushed: effects.iter().map(inode).collect(),
            effects,
        };
        write.effects.iter().for_each(|effect| self.now.play(effect));
        self.writes.push(write);
    }

    /// `survives` is asked about each unflushed write.
    fn after_cut(&self, mut survives: impl FnMut(usize) -> bool) -> Tree {
        let mut stays = vec![false; self.writes.len()];
        for (at, write) in self.writes.iter().enumerate().rev() {
            if stays[at] || write.unflushed.is_empty() || survives(at) {
                write.needs.iter().chain([&at]).for_each(|&needed| stays[needed] = true);
            }
        }
        let mut files = self.start.clone();
        let writes = self.writes.iter().zip(stays).filter(|(_, stays)| *stays);
        writes.flat_map(|(write, _)| &write.effects).for_each(|effect| files.play(effect));
        files.tree()
    }

    /// With none of the unflushed writes, with only the last, and with seeded subsets.
    fn outcomes(&self, subsets: usize) -> Vec<Tree> {
        let mut random = fastrand::Rng::with_seed(self.writes.len() as u64);
        let mut trees =
            vec![self.after_cut(|_| false), self.after_cut(|at| at + 1 == self.writes.len())];
        trees.extend((0..subsets).map(|_| self.after_cut(|_| random.bool())));
        trees
    }
}

struct Recording<'a> {
    scenario: &'a Scenario,
    top: PathBuf,
    image: Tree,
    trace: String,
    /// What the last command reported.
    is_applied: bool,
}

impl<'a> Recording<'a> {
    /// An apply under `rules`, and its recovery if it dies.
    fn of(scenario: &'a Scenario, rules: &str) -> Self {
        let repo = scenario.fresh();
        let image = Tree::read(&repo.path, &|_| true);
        scenario.steps(|trace| {
            if scenario.apply(&repo, &format!("{rules}\n{trace}")).run().code().is_none() {
                scenario.command(&repo, "recover", trace).ok();
            }
        });
        let (trace, is_applied) =
            (scenario.home.read("trace"), Tree::of(&repo.path) == scenario.new);
        let mut disk = Disk::holding(&image);
        trace.lines().for_each(|line| _ = disk.step(&repo.path, line));
        assert_eq!(disk.now.tree(), Tree::read(&repo.path, &|_| true), "the model is faithful");
        Self { scenario, top: repo.path, image, trace, is_applied }
    }

    /// Cuts the power after each step for which `cuts` holds, and at the end.
    fn sweep(&self, lines: &[&str], cuts: impl Fn(usize) -> bool) -> Result<(), String> {
        let (mut disk, mut seen) = (Disk::holding(&self.image), HashSet::new());
        for (at, line) in lines.iter().enumerate() {
            if disk.step(&self.top, line).is_some() && cuts(at) {
                for tree in disk.outcomes(2).into_iter().filter(|tree| seen.insert(tree.clone())) {
                    self.settle(&tree).map_err(|why| format!("after {line}: {why}"))?;
                }
            }
        }
        disk.outcomes(12).iter().try_for_each(|tree| match self.settle(tree)? == self.is_applied {
            true => Ok(()),
            false => Err("what was reported did not last".into()),
        })
    }

    fn settle(&self, tree: &Tree) -> Result<bool, String> {
        self.scenario.settle(&self.scenario.restore(tree))
    }
}

#[track_caller]
fn survives(scenario: &Scenario, rules: &str, is_applied: bool) {
    let recording = Recording::of(scenario, rules);
    assert_eq!(recording.is_applied, is_applied);
    let lines: Vec<&str> = recording.trace.lines().collect();
    recording.sweep(&lines, |_| true).unwrap_or_else(|why| panic!("{why}"));
}

#[test]
fn during_and_after_an_apply() {
    survives(&Scenario::new(WITH_EXCHANGE), "", true);
}

#[test]
fn during_and_after_an_apply_without_exchange() {
    survives(&Scenario::new(WITHOUT_EXCHANGE), "", true);
}

#[test]
fn during_and_after_an_apply_that_several_threads_share() {
    let scenario = Scenario::with_files(WITH_EXCHANGE, 40);
    let recording = Recording::of(&scenario, "");
    let lines: Vec<&str> = recording.trace.lines().collect();
    let sealed = lines.iter().position(|line| line.contains("/journal\t")).unwrap();
    let cuts = |at: usize| at.is_multiple_of(if at < sealed { 20 } else { 3 });
    recording.sweep(&lines, cuts).unwrap_or_else(|why| panic!("{why}"));
}

#[test]
fn during_and_after_a_recovery() {
    survives(&Scenario::new(WITH_EXCHANGE), "kill exchange#2", true);
}

#[test]
fn during_and_after_going_back() {
    survives(&Scenario::new(WITH_EXCHANGE), "fail exchange#4", false);
}

#[test]
fn the_sweep_notices_a_missing_flush() {
    let scenario = Scenario::new(WITH_EXCHANGE);
    let recording = Recording::of(&scenario, "");
    let top = recording.top.to_str().unwrap();
    for flushed in ["/0", "/draft", "/effect-0", "/applying", "/keys", "/kept-folder", "/deep", top]
    {
        let is_removed =
            |line: &&str| line.starts_with("fsync") && line.trim_end().ends_with(flushed);
        let lines: Vec<&str> = recording.trace.lines().filter(|line| !is_removed(line)).collect();
        assert!(lines.len() < recording.trace.lines().count(), "{flushed}");
        let is_swapping = |at: usize| lines[at].starts_with("exchange");
        assert!(recording.sweep(&lines, is_swapping).is_err(), "{flushed}");
    }
}

#[test]
fn no_sync_flushes_nothing() {
    let repo = repository();
    let apply = |trace: &str| {
        drop(
            repo.with_patch("apply --no-sync --key K", edits([write("new/file", "")]))
                .fault(trace)
                .ok(),
        )
    };
    assert!(!steps(&repo.home(), apply).iter().any(|step| step.contains("sync")));
}
