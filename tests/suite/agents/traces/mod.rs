//! `setup --trace`, with Claude Code's payloads and real shells.

mod authorship;
mod effects;
mod fallbacks;
mod tools;

use super::setup::finding;
use super::*;

/// `None` where nothing can be traced.
pub fn with_tracing(repo: Dir) -> Option<Dir> {
    let said = repo.interlock("setup claude --trace").ok();
    if let Some((_, obstacle)) = said.split_once("untraced here") {
        skip(&format!("the tracer{obstacle}"));
        return None;
    }
    Some(repo)
}

fn traced_stage() -> Option<Dir> {
    with_tracing(stage())
}

fn unprivileged_stage() -> Option<Dir> {
    let repo = unprivileged_sandbox().init("repo");
    repo.home().chmod("bin", 0o777);
    with_tracing(repo)
}

fn start_up_folder(repo: &Dir) -> Dir {
    repo.home().at(".local/share/interlock/shell")
}

/// It differs after each scan.
pub fn last_scan(repo: &Dir) -> Vec<u8> {
    std::fs::read(repo.path.join(".git/interlock/scan")).unwrap()
}

/// Each line of a file with its owner, as in `ann:1 -:2`. Committed lines are left out.
fn blame(repo: &Dir, path: &str) -> String {
    let lines = repo.json(&format!("blame {path}"));
    let one = |line: &Value| {
        format!("{}:{}", line["actor"].as_str().unwrap_or("-"), line["text"].as_str().unwrap())
    };
    Vec::from_iter(lines.as_array().unwrap().iter().map(one)).join(" ")
}

impl Player {
    /// One whose first command has shown that its shells are traced.
    fn traced(repo: &Dir, name: &'static str) -> Self {
        let player = Self::claude(repo, name);
        player.traces("env sync /");
        player
    }

    fn bash(&self, script: &str) -> Command {
        self.started_by("bash", script)
    }

    fn started_by(&self, program: &str, script: &str) -> Command {
        let (mut shell, folder) = (self.repo.command(program), start_up_folder(&self.repo).path);
        shell.env("BASH_ENV", folder.join("env.sh")).env("ZDOTDIR", folder);
        shell.env("CLAUDE_CODE_SESSION_ID", &self.session).args(["-c", script]);
        shell
    }

    /// Calls the first hook, and starts the command.
    fn launch(&self, script: &str) -> Running {
        self.begin(&bash(script));
        self.bash(script).start()
    }

    /// Waits for the command, which must succeed, and calls the second hook.
    #[track_caller]
    fn conclude(&self, script: &str, command: Running) -> Told {
        command.ok();
        Told::of(&self.after(&bash(script)))
    }

    #[track_caller]
    fn is_told(&self, script: &str) -> Told {
        self.conclude(script, self.launch(script))
    }

    #[track_caller]
    fn traces(&self, script: &str) {
        assert_eq!(self.is_told(script), Told::default(), "{script}");
    }

    /// Runs the script as a program whose name says nothing of its files.
    #[track_caller]
    fn generates(&self, script: &str) -> Told {
        let name = format!("generate-{}", self.name);
        self.repo.home().script(&format!("bin/{name}"), script);
        self.is_told(&name)
    }

    /// The same, where the hooks must be silent and make no scan.
    #[track_caller]
    fn is_seen(&self, script: &str) {
        let before = last_scan(&self.repo);
        assert_eq!(self.generates(script), Told::default(), "{script}");
        assert!(last_scan(&self.repo) == before, "scanned: {script}");
    }

    /// Starts such a program, and returns when it has run `first`. It runs `then` when it is finished.
    fn pauses(&self, first: &str, then: &str) -> Paused<'_> {
        let name = format!("pause-{}-{}", self.name, fastrand::u32(..));
        let gate = self.repo.gate(&name);
        // The start of a program makes the supervisor catch up.
        self.repo
            .home()
            .script(&format!("bin/{name}"), &format!("{first}\nenv true\n{gate}\n{then}"));
        let command = self.launch(&name);
        gate.reached();
        Paused { player: self, name, gate, command }
    }
}

struct Paused<'a> {
    player: &'a Player,
    name: String,
    gate: Gate,
    command: Running,
}

impl Paused<'_> {
    #[track_caller]
    fn finish(self) -> Told {
        self.gate.open();
        self.player.conclude(&self.name, self.command)
    }
}

/// Of what the kernel says of a process.
fn field(repo: &Dir, pid: &str, name: &str) -> String {
    let status = repo.read(&format!("/proc/{pid}/status"));
    status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().into()
}

/// Until the process has polled for a while, or has ended without.
fn until_it_waits(repo: &Dir, process: &mut Running) {
    let sleeps = |pid: u32| {
        field(repo, &pid.to_string(), "voluntary_ctxt_switches:").parse::<u32>().unwrap()
    };
    eventually("it waits", || !process.is_running() || sleeps(process.pid()) > 20);
}

fn has_spools(repo: &Dir) -> bool {
    !repo.sh("ls .git/interlock/traces").ok().is_empty()
}

#[test]
fn setup_turns_it_on_and_off_and_says_what_remains() {
    let Some(repo) = traced_stage() else { return };
    let (ann, is_on) = (Player::traced(&repo, "ann"), || start_up_folder(&repo).has("trace.sh"));
    assert_says(
        &repo.interlock("setup claude --trace").ok(),
        &["Tracing: on", "sudo", "Docker", "EINTR", "SIGKILL"],
    );
    assert_says(&finding(&repo, "trace"), &["\"ok\"", "are traced"]);
    repo.interlock("setup claude").ok();
    assert_says(&repo.interlock("setup claude --no-trace --dry-run").ok(), &["would be off"]);
    assert!(is_on());
    let filtered = "grep Seccomp_filters /proc/self/status; touch new";
    let count = || ann.launch(filtered).ok();
    let with = count();
    ann.end(&bash(filtered));

    assert_eq!(repo.json("setup claude --no-trace")["trace"], json!({ "on": false, "notes": [] }));
    let scan = last_scan(&repo);
    assert!(count() != with && last_scan(&repo) != scan && !is_on());
    ann.end(&bash(filtered));
    assert!(!repo.interlock("doctor").run().stdout.contains("are traced"));
    repo.interlock("setup claude --trace").ok();
    assert_says(&repo.interlock("setup --remove").ok(), &["Tracing: off"]);
    assert!(!is_on() && !has_spools(&repo));
}
