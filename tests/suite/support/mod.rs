//! A throwaway home with repositories in it, and the means to force overlaps.

mod actors;
mod disk;
mod gate;
pub mod postgres;
mod process;
mod schema;
mod terminal;

use std::fs;
use std::os::unix::fs::PermissionsExt as _;
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub use actors::{noise, project};
pub use disk::Disk;
pub use gate::Gate;
pub use process::{Hold, Outcome, Run, Running, is_reaped, is_running, signal};
pub use schema::schema_errors;
use serde_json::Value;
pub use terminal::{Terminal, open_terminal};

/// Only ends a test that has already failed.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// Whether the command has the POSIX back end. docs/guarantees.md lists where that promises less.
pub const POSIX: bool = cfg!(posix_backend);
pub const LINUX: bool = cfg!(target_os = "linux");
const NOBODY: u32 = 65534;

/// Waits for a state that nothing announces.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// All of a long sweep's cases. With `INTERLOCK_TEST_HALF` set to 0 or 1 it is every other one, so that two
/// runs can share the sweep.
pub fn share_of<T>(cases: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
    let half = std::env::var("INTERLOCK_TEST_HALF").ok().map(|half| half.parse().unwrap());
    cases.into_iter().skip(half.unwrap_or(0)).step_by(if half.is_some() { 2 } else { 1 })
}

/// Says what was not tested, past the test runner's capture.
pub fn skip(what: &str) {
    std::io::Write::write_all(&mut std::io::stderr(), format!("skipped: {what}\n").as_bytes())
        .unwrap();
}

/// A folder, and commands that run in it.
#[derive(Clone)]
pub struct Dir {
    pub path: PathBuf,
    home: std::sync::Arc<Home>,
}

struct Home {
    path: PathBuf,
    /// Whom commands run as, where that is not the test's own user.
    user: Option<u32>,
    store: std::sync::OnceLock<String>,
    _folder: tempfile::TempDir,
}

/// An empty folder outside Git.
pub fn sandbox() -> Dir {
    new_home(None)
}

/// A repository with one commit of `a.txt` on `main`.
pub fn repository() -> Dir {
    sandbox().init("repo")
}

/// A sandbox whose commands are bound by permissions, even when root runs the tests.
pub fn unprivileged_sandbox() -> Dir {
    new_home(rustix::process::geteuid().is_root().then_some(NOBODY))
}

/// A shell's background job ignores the keyboard's signals, and so would every command of a test.
#[allow(unsafe_code)]
fn heed_the_keyboard() {
    for signal in [libc::SIGINT, libc::SIGQUIT] {
        // SAFETY: the default disposition runs none of our code.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// A copy of the built command. Linux starts that a quarter faster than the file which the linker wrote
/// through a mapping.
fn program() -> &'static Path {
    static COPY: std::sync::LazyLock<PathBuf> = std::sync::LazyLock::new(|| {
        let built = Path::new(env!("CARGO_BIN_EXE_interlock"));
        let copy = built.with_file_name("tested").join("interlock");
        let stamp = |file: &Path| file.metadata().and_then(|file| file.modified()).ok();
        if stamp(built) != stamp(&copy) {
            // By a child, so that no fork inherits a writer. Other test processes may do the same.
            let script = r#"mkdir -p "${1%/*}" && cp -p "$0" "$1.$$" && mv -f "$1.$$" "$1""#;
            Command::new("/bin/sh").args(["-c", script]).args([built, &copy]).ok();
        }
        copy
    });
    &COPY
}

fn new_home(user: Option<u32>) -> Dir {
    heed_the_keyboard();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().canonicalize().unwrap();
    fs::create_dir(path.join("bin")).unwrap();
    let (built, linked) = (program(), path.join("bin/interlock"));
    match user {
        // The build folder may be closed to that user. `cp`, so that no fork inherits a writer.
        Some(_) => assert!(Command::new("cp").arg(built).arg(&linked).status().unwrap().success()),
        None => std::os::unix::fs::symlink(built, &linked).unwrap(),
    }
    let config = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n\
        [protocol \"file\"]\nallow = always\n[maintenance]\nauto = false\n[gc]\nauto = 0\n";
    fs::write(path.join(".gitconfig"), config).unwrap();
    std::os::unix::fs::chown(&path, user, user).unwrap();
    Dir {
        path: path.clone(),
        home: Home { path, user, store: Default::default(), _folder: folder }.into(),
    }
}

impl Dir {
    pub fn at(&self, relative: impl AsRef<Path>) -> Dir {
        Dir { path: self.path.join(relative), home: self.home.clone() }
    }

    pub fn home(&self) -> Dir {
        self.at(&self.home.path)
    }

    pub fn mkdir(&self, relative: &str) -> Dir {
        self.command("mkdir").args(["-p", relative]).ok();
        self.at(relative)
    }

    pub fn init(&self, relative: &str) -> Dir {
        let repo = self.mkdir(relative);
        repo.sh("git init -q && echo one > a.txt && git add a.txt && git commit -qm first").ok();
        repo
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let inherited = std::env::var_os("PATH").unwrap();
        let unshimmed =
            std::env::split_paths(&inherited).filter(|folder| !folder.ends_with("interlock/bin"));
        let folders = Vec::from_iter(std::iter::once(self.home.path.join("bin")).chain(unshimmed));
        // With a full path Rust need not fork this large process.
        let mut candidates = folders.iter().map(|folder| folder.join(program.as_ref()));
        let is_name = !program.as_ref().as_encoded_bytes().contains(&b'/');
        let found = candidates.find(|file| is_name && file.is_file());
        let mut command = Command::new(found.as_deref().map_or(program.as_ref(), Path::as_os_str));
        command.arg0(program).current_dir(&self.path).env_clear().env("HOME", &self.home.path);
        command.env("PATH", std::env::join_paths(folders).unwrap());
        // Loading the rest of a locale would take a fifth of each short run of Git.
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("LC_CTYPE", "C.UTF-8").process_group(0);
        command.envs(self.home.store.get().map(|url| ("INTERLOCK_STORE", url)));
        if let Some(user) = self.home.user {
            command.uid(user).gid(user);
        }
        command
    }

    pub fn sh(&self, script: &str) -> Command {
        let mut command = self.command("sh");
        command.args(["-c", script]);
        command
    }

    /// `interlock` with arguments that are split as a shell would.
    pub fn interlock(&self, arguments: &str) -> Command {
        let mut command = self.command(self.home.path.join("bin/interlock"));
        command.args(shlex::split(arguments).unwrap());
        command
    }

    /// `interlock ARGUMENTS -- sh -c SCRIPT`.
    pub fn wrap(&self, arguments: &str, script: &str) -> Command {
        let mut command = self.interlock(arguments);
        command.args(["--", "sh", "-c", script]);
        command
    }

    /// Plain Git, which must succeed.
    #[track_caller]
    pub fn git(&self, arguments: &str) -> String {
        self.command("git").args(shlex::split(arguments).unwrap()).ok()
    }

    #[track_caller]
    pub fn hold(&self, arguments: &str) -> Hold {
        Hold::enter(self.interlock(arguments).arg("--hold"))
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.interlock(&format!("--json {arguments}")).ok()).unwrap()
    }

    pub fn epoch(&self) -> u64 {
        self.json("epoch")["epoch"].as_u64().unwrap()
    }

    pub fn token(&self) -> String {
        self.interlock("epoch").ok()
    }

    #[track_caller]
    pub fn until_waiters(&self, count: usize) {
        eventually("the waiters lined up", || {
            self.json("status")["waiters"].as_array().unwrap().len() == count
        });
    }

    /// Starts a command, and returns once it is the `position`th in line.
    #[track_caller]
    pub fn queue(&self, position: usize, command: &mut Command) -> Running {
        let running = command.start();
        self.until_waiters(position);
        running
    }

    #[track_caller]
    pub fn admits_edits(&self) -> bool {
        let outcome = self.interlock("--json edit --wait 0 -- true").run();
        if outcome.code() != Some(0) {
            outcome.fails(75, "suspended");
        }
        outcome.code() == Some(0)
    }

    /// Whether a bulk change could start now.
    #[track_caller]
    pub fn is_free(&self) -> bool {
        let outcome = self.interlock("--json bulk --wait 0 -- true").run();
        if outcome.code() != Some(0) {
            outcome.fails(75, "timeout");
        }
        outcome.code() == Some(0)
    }

    /// Takes the lock that `gc` holds while it collects content.
    pub fn lock_as_collector(&self) -> fs::File {
        let name = if POSIX { "content.lock" } else { "content" };
        let lock = fs::File::open(self.path.join(".git/interlock").join(name)).unwrap();
        lock.lock().unwrap();
        lock
    }

    pub fn gate(&self, name: &str) -> Gate {
        Gate::new(&self.home(), name)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.path.join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Written by a child, so that no other test's fork keeps it open for writing.
    pub fn script(&self, relative: &str, body: &str) {
        self.sh("printf '#!/bin/sh\\n%s\\n' \"$1\" > \"$0\" && chmod +x \"$0\"")
            .args([relative, body])
            .ok();
    }

    #[track_caller]
    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path.join(relative)).unwrap()
    }

    pub fn has(&self, relative: &str) -> bool {
        self.path.join(relative).symlink_metadata().is_ok()
    }

    pub fn chmod(&self, relative: &str, mode: u32) {
        fs::set_permissions(self.path.join(relative), fs::Permissions::from_mode(mode)).unwrap();
    }

    pub fn set(&self, key: &str, value: &str) {
        self.command("git").args(["config", "--add", key, value]).ok();
    }

    pub fn text(&self) -> &str {
        self.path.to_str().unwrap()
    }

    /// Adds a branch `other` on which `count` files differ. Checking out `m-stop` stops at `gate`,
    /// halfway through and with `index.lock` held.
    pub fn add_branch(&self, count: usize, gate: Option<&Gate>) {
        for branch in ["main", "other"] {
            self.git(&format!("checkout -qB {branch}"));
            for number in 0..count {
                self.write(
                    &format!("{}/{number}.txt", if number % 2 == 0 { "d" } else { "z" }),
                    format!("{branch}\n"),
                );
            }
            self.write("m-stop", branch);
            self.git("add -A");
            self.git(&format!("commit -qm {branch}"));
        }
        self.git("switch -q main");
        if let Some(gate) = gate {
            self.write(".git/info/attributes", "m-stop filter=stop\n");
            self.set("filter.stop.smudge", &format!("{gate}; cat"));
        }
    }
}

/// Runs a test of the library in a process of its own, whose environment is a sandbox's.
pub fn isolated(test: impl FnOnce(Dir)) {
    const MARK: &str = "INTERLOCK_TEST_IS_ISOLATED";
    let repo = repository();
    if std::env::var_os(MARK).is_some() {
        return test(repo);
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let report = repo
        .home()
        .command(std::env::current_exe().unwrap())
        .args(["--exact", &name])
        .env(MARK, "1")
        .ok();
    assert!(report.contains("1 passed"), "{report}");
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in: {text}");
    }
}
