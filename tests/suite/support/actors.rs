use std::process::Command;

use serde_json::json;

use super::{Dir, Run as _, repository};

/// A repository whose `f` has the committed lines `1` to `9`, and that ignores `.env` and `build/`.
pub fn project() -> Dir {
    let repo = repository();
    repo.sh(
        "seq 9 > f && printf '.env\\nbuild/\\n' > .gitignore && git add . && git commit -qm second",
    )
    .ok();
    repo
}

/// One line of text that takes about three quarters of `length` however it is compressed.
pub fn noise(seed: u64, length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..length).map(|_| random.alphanumeric()).collect()
}

impl Dir {
    /// `interlock ARGUMENTS` as `actor`. An empty name is no name.
    pub fn by(&self, actor: &str, arguments: &str) -> Command {
        let mut command = self.interlock(arguments);
        command.env("INTERLOCK_ACTOR", actor);
        command
    }

    /// Runs a script on one file, as a recorded edit.
    #[track_caller]
    pub fn edit_as(&self, actor: &str, path: &str, script: &str) {
        self.by(actor, "edit --wait 60").args(["--path", path, "--", "sh", "-c", script]).ok();
    }

    /// Replaces one line through an apply, and returns the apply's id.
    #[track_caller]
    pub fn replace_as(&self, actor: &str, path: &str, old: &str, new: &str) -> String {
        let edit = json!({ "op": "replace", "path": path, "old": format!("{old}\n"), "new": format!("{new}\n") });
        let patch = tempfile::NamedTempFile::new_in(self.home().path).unwrap();
        std::fs::write(&patch, json!({ "edits": [edit] }).to_string()).unwrap();
        self.by(actor, "apply --no-sync --wait 60").arg(patch.path()).ok()
    }

    /// A file, or a Git object such as `HEAD:f` or `:f`, with its lines run together.
    #[track_caller]
    pub fn squeezed(&self, name: &str) -> String {
        let text =
            if name.contains(':') { self.git(&format!("show {name}")) } else { self.read(name) };
        text.replace('\n', "")
    }

    /// `git status --short`, on one line.
    pub fn changes(&self) -> String {
        let status = self.command("git").args(["status", "-s", "-uall"]).run().stdout;
        status.lines().collect::<Vec<_>>().join(",")
    }

    /// Every file's name, mode and bytes, and the index.
    pub fn snapshot(&self) -> String {
        let files = "find . -path ./.git -prune -o ! -type d -printf '%p %M %l\\n' -type f -exec cksum {} + | sort";
        self.sh(&format!("{files}; git ls-files --stage")).ok()
    }
}
