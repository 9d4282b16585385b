//! `apply`, `plan`, `sync`, `recover` and `kept`.

mod against_git;
mod cases;
mod files;
mod kept;
mod large;
mod library;
mod plans;
mod sync;
mod tree;

// These need the seam for faults.
#[cfg(debug_assertions)]
mod editors;
#[cfg(debug_assertions)]
mod mishaps;
#[cfg(debug_assertions)]
mod power_cut;
#[cfg(debug_assertions)]
mod scenario;
#[cfg(debug_assertions)]
mod settling;
#[cfg(debug_assertions)]
mod sweeps;
#[cfg(debug_assertions)]
mod threads;
#[cfg(debug_assertions)]
mod turns;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

/// A diff that changes a file of one line.
fn change(path: &str, old: &str, new: &str) -> String {
    format!("--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-{old}\n+{new}\n")
}

fn edits(edits: impl serde::Serialize) -> String {
    json!({ "edits": edits }).to_string()
}

fn write(path: &str, content: &str) -> Value {
    json!({ "op": "write", "path": path, "content": content })
}

/// A folder in memory, which is another mount than the sandboxes'. `None` where there is none.
fn other_mount() -> Option<tempfile::TempDir> {
    use std::os::unix::fs::MetadataExt as _;
    let disk = |path: &std::path::Path| path.metadata().unwrap().dev();
    let mut folders = ["/dev/shm", "/tmp"].into_iter().flat_map(tempfile::tempdir_in);
    folders.find(|folder| disk(folder.path()) != disk(&std::env::temp_dir()))
}

trait Applying {
    /// Saves a patch outside the checkout, and returns its path.
    fn save_patch(&self, patch: impl AsRef<[u8]>) -> String;

    /// `interlock ARGUMENTS FILE`, where FILE holds `patch`.
    fn with_patch(&self, arguments: &str, patch: impl AsRef<[u8]>) -> Command;

    fn apply(&self, patch: impl AsRef<[u8]>) -> Command {
        self.with_patch("apply", patch)
    }

    /// The ids of the kept copies that need attention.
    fn attention(&self) -> Vec<String>;
}

impl Applying for Dir {
    fn save_patch(&self, patch: impl AsRef<[u8]>) -> String {
        let name = format!("{}.patch", &blake3::hash(patch.as_ref()).to_hex()[..16]);
        if !self.home().has(&name) {
            self.home().write(&name, patch);
            self.home().chmod(&name, 0o644);
        }
        format!("{}/{name}", self.home().text())
    }

    fn with_patch(&self, arguments: &str, patch: impl AsRef<[u8]>) -> Command {
        self.interlock(&format!("{arguments} {}", self.save_patch(patch)))
    }

    fn attention(&self) -> Vec<String> {
        let copies = self.json("kept list --attention");
        copies.as_array().unwrap().iter().map(|copy| copy["id"].as_str().unwrap().into()).collect()
    }
}

trait Faulty {
    /// With these rules for the seam, one a line.
    fn fault(&mut self, rules: &str) -> &mut Self;

    /// Runs it until it is killed before `step`.
    #[cfg(debug_assertions)]
    fn killed_at(&mut self, step: &str);
}

impl Faulty for Command {
    fn fault(&mut self, rules: &str) -> &mut Self {
        self.env("INTERLOCK_FAULT", rules)
    }

    #[cfg(debug_assertions)]
    #[track_caller]
    fn killed_at(&mut self, step: &str) {
        let outcome = self.fault(&format!("kill {step}")).run();
        assert_eq!(outcome.code(), None, "{outcome:#?}");
    }
}

/// `cargo test --release` runs the other half.
#[test]
fn only_a_debug_build_has_the_seam() {
    let program = std::fs::read(env!("CARGO_BIN_EXE_interlock")).unwrap();
    let mentions_it = memchr::memmem::find(&program, b"INTERLOCK_FAULT").is_some();
    let outcome = repository().apply(change("a.txt", "one", "two")).fault("kill 1").run();
    let obeys_it = !outcome.status.success();
    assert_eq!([mentions_it, obeys_it], [cfg!(debug_assertions); 2]);
}
