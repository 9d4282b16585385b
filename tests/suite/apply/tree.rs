//! A folder's whole content, to compare or to write again.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::path::{Path, PathBuf};

use bstr::BString;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Folder,
    File(u32, BString),
    Link(PathBuf),
    /// A hard link of this earlier path.
    Twin(PathBuf),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tree(pub BTreeMap<PathBuf, Node>);

impl Tree {
    /// Without `.git`.
    pub fn of(top: &Path) -> Self {
        Self::read(top, &|path| path != Path::new(".git"))
    }

    pub fn read(top: &Path, is_wanted: &dyn Fn(&Path) -> bool) -> Self {
        let (mut nodes, mut folders) = (BTreeMap::new(), vec![PathBuf::new()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(top.join(&folder)).unwrap().map(Result::unwrap) {
                let (path, found) = (folder.join(entry.file_name()), entry.metadata().unwrap());
                if !is_wanted(&path) {
                    continue;
                }
                let node = if found.is_dir() {
                    folders.push(path.clone());
                    Node::Folder
                } else if found.is_symlink() {
                    Node::Link(fs::read_link(entry.path()).unwrap())
                } else {
                    let mode = found.permissions().mode() & 0o7777;
                    Node::File(mode, fs::read(entry.path()).unwrap().into())
                };
                nodes.insert(path, (found.ino(), node));
            }
        }
        Self::from_inodes(nodes)
    }

    pub fn from_inodes(nodes: BTreeMap<PathBuf, (u64, Node)>) -> Self {
        let mut first_names = BTreeMap::new();
        let name = |(path, (inode, node)): (PathBuf, _)| {
            let first = first_names.entry(inode).or_insert_with(|| path.clone());
            let node = if *first == path { node } else { Node::Twin(first.clone()) };
            (path, node)
        };
        Self(nodes.into_iter().map(name).collect())
    }

    pub fn write(&self, top: &Path) {
        for (path, node) in &self.0 {
            let path = top.join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            match node {
                Node::Folder => fs::create_dir_all(path).unwrap(),
                Node::Link(target) => std::os::unix::fs::symlink(target, path).unwrap(),
                Node::Twin(first) => fs::hard_link(top.join(first), path).unwrap(),
                Node::File(mode, bytes) => {
                    fs::write(&path, bytes).unwrap();
                    fs::set_permissions(path, fs::Permissions::from_mode(*mode)).unwrap();
                }
            }
        }
    }

    /// Leaves out the folders, so that an empty one makes no difference.
    pub fn files(mut self) -> Self {
        self.0.retain(|_, node| *node != Node::Folder);
        self
    }
}
