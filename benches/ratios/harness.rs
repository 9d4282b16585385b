//! Sandboxes, timing and the table's rows.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

/// A copy of the command that Cargo has built, or of the one that `INTERLOCK_BENCH_PROGRAM` names.
pub const INTERLOCK: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/measured/interlock");
const MARK: &str = "INTERLOCK_BENCH_HOME";

/// A throwaway home, which is also the benchmark's own.
pub struct Bench {
    pub home: PathBuf,
}

impl Bench {
    /// Starts the benchmark again with a clean environment, and returns `None` when that has ended.
    pub fn enter() -> Option<Self> {
        if let Some(home) = env::var_os(MARK) {
            return Some(Self { home: home.into() });
        }
        let built = env!("CARGO_BIN_EXE_interlock").into();
        fs::create_dir_all(Path::new(INTERLOCK).parent().unwrap()).unwrap();
        let _ = fs::remove_file(INTERLOCK);
        fs::copy(env::var_os("INTERLOCK_BENCH_PROGRAM").unwrap_or(built), INTERLOCK).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let in_memory = cfg!(target_os = "linux")
            && rustix::fs::statfs(folder.path()).unwrap().f_type == 0x0102_1994;
        let folder = if in_memory {
            tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
        } else {
            folder
        };
        let home = folder.path().canonicalize().unwrap();
        let config = "[user]\nname = Bench\nemail = bench@example.com\n[init]\ndefaultBranch = main\n[maintenance]\nauto = false\n[gc]\nauto = 0\n";
        fs::write(home.join(".gitconfig"), config).unwrap();
        let path = env::var_os("PATH").unwrap();
        let path = env::join_paths(
            env::split_paths(&path).filter(|folder| !folder.ends_with("interlock/bin")),
        )
        .unwrap();
        let mut again = Command::new(env::current_exe().unwrap());
        again
            .args(env::args_os().skip(1))
            .env_clear()
            .env("PATH", path)
            .env("HOME", &home)
            .env(MARK, &home);
        assert!(again.env("LANG", "C.UTF-8").status().unwrap().success());
        None
    }

    /// A repository with this many small committed files, a hundred to a folder.
    pub fn repository(&self, name: &str, files: usize) -> PathBuf {
        let top = self.home.join(name);
        for number in 0..files {
            let file = top.join(file_name(number));
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, file_content(number)).unwrap();
        }
        shell(&top, "git init -q && git -c core.bigFileThreshold=1 add -A && git commit -qm first");
        top
    }
}

pub fn file_name(number: usize) -> String {
    format!("src/{}/{}/{number}.txt", number / 10_000, number / 100 % 100)
}

pub fn file_content(number: usize) -> String {
    (0..20).map(|line| format!("line {line} of file {number}\n")).collect()
}

pub fn command<A: AsRef<OsStr>>(
    folder: &Path,
    program: &str,
    arguments: impl IntoIterator<Item = A>,
) -> Command {
    // Found once, so that neither side is timed searching PATH for its own program.
    let path = env::var_os("PATH").unwrap();
    let program =
        env::split_paths(&path).map(|folder| folder.join(program)).find(|found| found.is_file());
    let mut command = Command::new(program.expect("a peer is not installed"));
    command.args(arguments).current_dir(folder).stdin(Stdio::null()).stdout(Stdio::null());
    command
}

/// For a peer whose rows are left out without it. It says so in a row.
pub fn is_installed(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap();
    let is_there = env::split_paths(&path).any(|folder| folder.join(program).is_file());
    if !is_there {
        println!("| beside `{program}` | | it is not on PATH | | |");
    }
    is_there
}

pub fn shell(folder: &Path, script: &str) {
    time(&mut command(folder, "sh", ["-c", script]));
}

/// From start to exit. The command must succeed.
pub fn time(command: &mut Command) -> Duration {
    let started = Instant::now();
    assert!(command.status().unwrap().success(), "{command:?}");
    started.elapsed()
}

/// The time of one call, over a batch of them.
pub fn per_call(calls: u32, mut call: impl FnMut()) -> Duration {
    let started = Instant::now();
    (0..calls).for_each(|_| call());
    started.elapsed() / calls
}

/// The medians of both sides, which take turns so that they meet the same noise.
pub fn medians(
    rounds: usize,
    mut ours: impl FnMut() -> Duration,
    mut peer: impl FnMut() -> Duration,
) -> (Duration, Duration) {
    let _warm_up = (ours(), peer());
    let (mut ours, mut peer): (Vec<_>, Vec<_>) = (0..rounds).map(|_| (ours(), peer())).unzip();
    ours.sort();
    peer.sort();
    (ours[rounds / 2], peer[rounds / 2])
}

pub fn report(case: &str, (ours, peer): (Duration, Duration), target: f64) {
    let ratio = ours.as_secs_f64() / peer.as_secs_f64();
    println!(
        "| {case} | {ours:.2?} | {peer:.2?} | {ratio:.2}× | {target}×{} |",
        verdict(ratio <= target)
    );
}

/// The work that no tuning can save, beside the same peer. It has no target.
pub fn report_floor(case: &str, times: (Duration, Duration)) {
    report_ratio(&format!("floor: {case}"), times);
}

/// A case that has no target.
pub fn report_ratio(case: &str, (ours, peer): (Duration, Duration)) {
    let ratio = ours.as_secs_f64() / peer.as_secs_f64();
    println!("| {case} | {ours:.2?} | {peer:.2?} | {ratio:.2}× | |");
}

/// The peak resident memory of the command and its descendants, as GNU time reports it.
pub fn report_memory(case: &str, measured: &Command, target_mib: f64) {
    let mut timed = command(measured.get_current_dir().unwrap(), "time", ["-f", "%M"]);
    let output = timed.arg(measured.get_program()).args(measured.get_args()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let kib: f64 = String::from_utf8_lossy(&output.stderr).lines().last().unwrap().parse().unwrap();
    println!(
        "| {case} | {:.1} MiB | | | {target_mib:.1} MiB{} |",
        kib / 1024.0,
        verdict(kib / 1024.0 < target_mib)
    );
}

pub fn verdict(is_met: bool) -> &'static str {
    if is_met { "" } else { " missed" }
}
