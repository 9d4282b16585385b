//! A real Git repository that knows nothing of this machine's settings.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::{OsStrExt as _, OsStringExt as _};
use std::os::unix::fs::{PermissionsExt as _, symlink};
use std::path::Path;
use std::process::{Command, Output};

use super::*;
use crate::git::{Config, Conversions};

pub(super) struct Repository(tempfile::TempDir);

impl Repository {
    pub(super) fn new() -> Self {
        let repository = Self(tempfile::tempdir().unwrap());
        repository.git("init -q --template=");
        repository.configure("core.attributesFile", "/dev/null");
        repository
    }

    pub(super) fn top(&self) -> &Path {
        self.0.path()
    }

    fn run<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Output {
        Command::new("git")
            .args(["-c", "user.name=Test", "-c", "user.email=test@example.com"])
            .args(arguments)
            .current_dir(self.top())
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")])
            .output()
            .unwrap()
    }

    #[track_caller]
    pub(super) fn git(&self, command: &str) -> Vec<u8> {
        let output = self.run(command.split(' '));
        assert!(
            output.status.success(),
            "git {command}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        output.stdout
    }

    pub(super) fn configure(&self, key: &str, value: &str) {
        assert!(self.run(["config", key, value]).status.success());
    }

    /// Makes the checkout hold just these files.
    pub(super) fn write(&self, tree: &Tree) {
        for entry in fs::read_dir(self.top()).unwrap().map(Result::unwrap) {
            if !entry.file_type().unwrap().is_dir() {
                fs::remove_file(entry.path()).unwrap();
            } else if entry.file_name() != ".git" {
                fs::remove_dir_all(entry.path()).unwrap();
            }
        }
        for (path, entry) in tree {
            let file = self.top().join(path.as_path());
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            if entry.kind.is_symlink() {
                symlink(OsStr::from_bytes(&entry.bytes), file).unwrap();
            } else {
                let mode = if entry.kind == EXECUTABLE { 0o755 } else { 0o644 };
                fs::write(&file, &entry.bytes).unwrap();
                fs::set_permissions(file, fs::Permissions::from_mode(mode)).unwrap();
            }
        }
    }

    pub(super) fn read(&self) -> Tree {
        let (mut tree, mut folders) = (Tree::new(), vec![self.top().to_owned()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                let (file, metadata) = (entry.path(), entry.metadata().unwrap());
                if metadata.is_dir() {
                    folders.extend((entry.file_name() != ".git").then_some(file));
                    continue;
                }
                let executable = metadata.permissions().mode() & 0o100 != 0;
                let (kind, bytes) = match fs::read_link(&file) {
                    Ok(target) => (Kind::Symlink, target.into_os_string().into_vec()),
                    Err(_) => (Kind::File { executable }, fs::read(&file).unwrap()),
                };
                let name = file.strip_prefix(self.top()).unwrap();
                tree.insert(path(name.as_os_str().as_bytes()), Entry { kind, bytes });
            }
        }
        tree
    }

    pub(super) fn commit(&self, tree: &Tree) {
        self.write(tree);
        self.git("add -A");
        self.git("commit -q --allow-empty -m change");
    }

    /// What Interlock would make of the files on disk.
    pub(super) fn resolve(&self, prefix: &str, patch: &[u8]) -> Result<Tree> {
        let listing = String::from_utf8(self.run(["config", "--list", "-z"]).stdout).unwrap();
        let settings = listing.split('\0').filter_map(|setting| setting.split_once('\n'));
        let config = Config::fixed(&settings.collect::<Vec<_>>());
        let git_dir = self.top().join(".git");
        let mut memory = Memory::new(self.read());
        memory.conversions = Some(Conversions::new(self.top(), Some(&git_dir), config));
        memory.apply(prefix, patch)?;
        Ok(memory.current)
    }

    /// Applies the patch with Git, and checks that Interlock gives the same files.
    #[track_caller]
    pub(super) fn assert_agrees(&self, prefix: &str, patch: &[u8]) -> Tree {
        let shown = String::from_utf8_lossy(patch);
        let ours = self.resolve(prefix, patch).unwrap_or_else(|error| panic!("{error}\n{shown}"));
        fs::write(self.top().join(".git/patch"), patch).unwrap();
        let up = "../".repeat(prefix.matches('/').count());
        self.git(&format!("-C ./{prefix} apply --unidiff-zero {up}.git/patch"));
        assert_eq!(ours, self.read(), "{shown}");
        ours
    }
}
