use std::fs::File;
use std::io::{BufRead as _, BufReader};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt as _;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal};
use serde_json::Value;

use super::PATIENCE;

#[track_caller]
pub fn wait_readable(source: impl AsFd, what: &str) {
    let limit = Timespec::try_from(PATIENCE).unwrap();
    let ready = rustix::io::retry_on_intr(|| {
        rustix::event::poll(&mut [PollFd::new(&source, PollFlags::IN)], Some(&limit))
    });
    assert_eq!(ready, Ok(1), "never heard from {what}");
}

pub fn is_reaped(pid: &str) -> bool {
    let pid = Pid::from_raw(pid.trim().parse().unwrap()).unwrap();
    rustix::process::test_kill_process(pid).is_err()
}

/// False for a zombie too.
pub fn is_running(pid: &str) -> bool {
    let state = if super::LINUX {
        let facts = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
        facts.unwrap_or_default().rsplit(") ").next().unwrap().to_owned()
    } else {
        Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).run().stdout
    };
    !state.trim().is_empty() && !state.starts_with(['Z', 'X'])
}

/// For a process that the test started, or that one of those did.
pub fn signal(pid: u32, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

pub trait Run {
    fn start(&mut self) -> Running;

    #[track_caller]
    fn run(&mut self) -> Outcome {
        self.start().finish()
    }

    /// Its stdout, trimmed.
    #[track_caller]
    fn ok(&mut self) -> String {
        self.run().ok()
    }
}

impl Run for Command {
    fn start(&mut self) -> Running {
        // Files, so that nothing waits for a daemon to close a pipe.
        let (stdout, stderr) = (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap());
        self.stdin(Stdio::null())
            .stdout(stdout.try_clone().unwrap())
            .stderr(stderr.try_clone().unwrap());
        Running {
            child: self.spawn().unwrap(),
            stdout,
            stderr,
            name: format!("{:?}", self.get_args()),
        }
    }
}

/// Leads a process group of its own, which is killed if the test ends first.
pub struct Running {
    child: Child,
    stdout: File,
    stderr: File,
    name: String,
}

fn content(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal_group(&self, signal: Signal) {
        rustix::process::kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn stderr(&self) -> String {
        content(&self.stderr)
    }

    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        #[cfg(target_os = "linux")]
        if self.is_running() {
            let flags = rustix::process::PidfdFlags::empty();
            let end = rustix::process::pidfd_open(Pid::from_child(&self.child), flags).unwrap();
            wait_readable(end, &self.name);
        }
        super::eventually(&self.name.clone(), || !self.is_running());
        Outcome {
            status: self.child.wait().unwrap(),
            stdout: content(&self.stdout),
            stderr: self.stderr(),
        }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        self.finish().ok()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.is_running() {
            self.signal_group(Signal::KILL);
            self.child.wait().unwrap();
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn code(&self) -> Option<i32> {
        self.status.code()
    }

    #[track_caller]
    pub fn ok(&self) -> String {
        assert!(self.status.success(), "{self:#?}");
        self.stdout.trim().to_owned()
    }

    /// Checks that this is Interlock's own failure, in either form, and returns what it says.
    #[track_caller]
    pub fn fails(&self, exit: i32, code: &str) -> String {
        assert_eq!(self.code(), Some(exit), "{self:#?}");
        match serde_json::from_str::<Value>(self.stderr.lines().last().unwrap_or_default()) {
            Ok(object) => {
                assert_eq!(object["error"]["code"], code, "{self:#?}");
                ["message", "hint"].map(|key| object["error"][key].as_str().unwrap()).join("\n")
            }
            Err(_) => {
                assert!(
                    self.stderr.contains(&format!("interlock: {code}: "))
                        && self.stderr.contains("\nhint: "),
                    "{self:#?}"
                );
                self.stderr.clone()
            }
        }
    }
}

/// A process that is inside a section through `--hold`.
pub struct Hold {
    child: Child,
    pub line: Value,
}

impl Hold {
    #[track_caller]
    pub fn enter(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (stdout, mut line) = (child.stdout.take().unwrap(), String::new());
        wait_readable(&stdout, "--hold");
        BufReader::new(stdout).read_line(&mut line).unwrap();
        Self { child, line: serde_json::from_str(&line).expect("it did not get in") }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Makes `command` a descendant.
    pub fn adopt(&self, mut command: Command) -> Command {
        command.env("INTERLOCK_SECTION", self.line["section"].as_str().unwrap());
        command
    }

    /// Tells it to leave, and does not wait for that.
    pub fn dismiss(&mut self) {
        self.child.stdin.take();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn release(mut self) {
        assert!(self.child.wait().unwrap().success());
    }

    pub fn kill(self) {}
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}
