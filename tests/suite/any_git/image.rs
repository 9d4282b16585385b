//! A folder in memory, which is quick to compare and to put back.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::Write as _;
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub struct Image(BTreeMap<PathBuf, Node>);

#[derive(PartialEq)]
enum Node {
    Folder,
    Link(PathBuf),
    File { mode: u32, modified: SystemTime, bytes: Vec<u8> },
}

fn is_in_git(path: &Path) -> bool {
    path.starts_with("origin")
        || path.parent().is_some_and(|folder| folder.iter().any(|name| name == ".git"))
}

impl Image {
    pub fn of(top: &Path) -> Self {
        let (mut nodes, mut unvisited) = (BTreeMap::new(), vec![top.to_owned()]);
        while let Some(folder) = unvisited.pop() {
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                let (path, found) = (entry.path(), entry.metadata().unwrap());
                let node = if found.is_dir() {
                    unvisited.push(path.clone());
                    Node::Folder
                } else if found.is_symlink() {
                    Node::Link(fs::read_link(&path).unwrap())
                } else {
                    Node::File {
                        mode: found.mode(),
                        modified: found.modified().unwrap(),
                        bytes: fs::read(&path).unwrap(),
                    }
                };
                nodes.insert(path.strip_prefix(top).unwrap().to_owned(), node);
            }
        }
        Self(nodes)
    }

    pub fn restore(&self, top: &Path) {
        let now = Self::of(top);
        for (path, node) in
            now.0.iter().rev().filter(|(path, node)| self.0.get(*path) != Some(node))
        {
            let remove = if *node == Node::Folder { fs::remove_dir } else { fs::remove_file };
            remove(top.join(path)).unwrap();
        }
        for (path, node) in self.0.iter().filter(|(path, node)| now.0.get(*path) != Some(node)) {
            match node {
                Node::Folder => fs::create_dir(top.join(path)).unwrap(),
                Node::Link(target) => std::os::unix::fs::symlink(target, top.join(path)).unwrap(),
                Node::File { mode, modified, bytes } => {
                    let mut file = File::create(top.join(path)).unwrap();
                    file.write_all(bytes).unwrap();
                    file.set_permissions(Permissions::from_mode(*mode)).unwrap();
                    file.set_modified(*modified).unwrap();
                }
            }
        }
    }

    /// The working trees' files, each as its mode and its text.
    pub fn files(&self) -> BTreeMap<String, String> {
        let text = |node: &Node| match node {
            Node::Folder => None,
            Node::Link(target) => Some(format!("{}\n", target.display())),
            Node::File { mode, bytes, .. } => {
                Some(format!("{mode:o}\n{}", String::from_utf8_lossy(bytes)))
            }
        };
        let files = self.0.iter().filter(|(path, _)| !is_in_git(path) && path.iter().count() > 1);
        files.filter_map(|(path, node)| Some((path.display().to_string(), text(node)?))).collect()
    }

    /// Whether Git's own files are the same in both, but for its objects.
    pub fn has_gits_files_of(&self, other: &Self) -> bool {
        let counts = |(path, _): &(&PathBuf, &Node)| {
            (is_in_git(path) || path.ends_with(".git"))
                && !path.iter().any(|name| name == "interlock" || name == "objects")
        };
        self.0.iter().filter(counts).eq(other.0.iter().filter(counts))
    }
}
