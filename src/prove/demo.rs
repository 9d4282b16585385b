//! Runs the same work without and with Interlock, and counts what is lost.
//!
//! No collision is left to chance. An agent that reaches its dangerous moment calls `pause`, and
//! nobody goes on until every agent has paused, has ended, or waits in Interlock's line.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{PermissionsExt as _, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::Signal;

use super::Stage;
use super::heat::last_lines;
use super::stage::{Group, interrupted, scratch, unwatchable};
use crate::git::program;
use crate::sys::Backoff;
use crate::{Checkout, Error, ErrorKind, Result, printable};

/// An agent's stdin is the gate, and its stdout counts the pauses.
const PRELUDE: &str = "exec 3<&0 4>&1 </dev/null >&2\n";
const PAUSE: &str = "#!/bin/sh\nprintf . >&4; read -r _ <&3; exit 0\n";
const GIT_CONFIG: &str = "[user]\nname = Demo\nemail = demo@example.invalid\n\
    [init]\ndefaultBranch = main\n[maintenance]\nauto = false\n[core]\nfsync = none\n";
const PATIENCE: Duration = Duration::from_secs(60);

/// Scripts get the agent's number in `$N`. Each pair is without Interlock, and with it.
pub(crate) struct Scene {
    pub(crate) name: &'static str,
    pub(crate) story: &'static str,
    /// What is counted.
    pub(crate) loss: &'static str,
    pub(crate) total: usize,
    /// The command that makes the difference.
    pub(crate) remedy: &'static str,
    /// Makes the files of the first commit.
    files: &'static str,
    agents: usize,
    work: [&'static str; 2],
    /// Whether the agents are killed where they have paused.
    is_cut_short: bool,
    afterwards: [&'static str; 2],
    /// Prints how many of `total` are in order.
    count: &'static str,
}

const SCENES: [Scene; 4] = [
    Scene {
        name: "counter",
        story: "8 agents each add 1 to a counter",
        loss: "increments lost",
        total: 8,
        remedy: "interlock update",
        files: "echo 0 > counter",
        agents: 8,
        work: [
            "read -r n < counter; pause; echo $((n + 1)) > counter",
            "interlock update counter -- sh -c 'read -r n; pause; echo $((n + 1))'",
        ],
        is_cut_short: false,
        afterwards: [":", ":"],
        count: "cat counter",
    },
    Scene {
        name: "commits",
        story: "8 agents each commit a file",
        loss: "commits failed",
        total: 8,
        remedy: "interlock git commit",
        files: "for n in 1 2 3 4 5 6 7 8; do : > $n.txt; done",
        agents: 8,
        work: [
            "echo work > $N.txt; GIT_EDITOR='pause; echo Work >' git commit -q $N.txt",
            "echo work > $N.txt; GIT_EDITOR='pause; echo Work >' interlock git commit -q $N.txt",
        ],
        is_cut_short: false,
        afterwards: [":", ":"],
        count: "git grep -l work HEAD | wc -l",
    },
    Scene {
        name: "reset",
        story: "7 agents edit, an 8th runs git reset --hard",
        loss: "edits lost",
        total: 7,
        remedy: "interlock edit, interlock git",
        files: "for n in 1 2 3 4 5 6 7; do : > $n.txt; done",
        agents: 7,
        work: [
            "echo work > $N.txt",
            "interlock --as agent-$N edit --path $N.txt -- sh -c 'echo work > $N.txt'",
        ],
        is_cut_short: false,
        // 77 is the refusal.
        afterwards: ["git reset --hard", "interlock --as agent-8 git reset --hard || [ $? = 77 ]"],
        count: "grep -l work *.txt | wc -l",
    },
    Scene {
        name: "kill",
        story: "A patch of 100 files is killed at the 50th",
        loss: "files lost",
        total: 100,
        remedy: "interlock apply",
        // Git and Interlock both run a file's filter as they come to write it.
        files: r"n=100; while [ $((n += 1)) -le 200 ]; do
                echo old > $n.txt
                printf -- '--- a/%s\n+++ b/%s\n@@ -1 +1 @@\n-old\n+new\n' $n.txt $n.txt
            done > ../patch
            echo '150.txt filter=slow' > .gitattributes
            git config filter.slow.smudge 'pause; cat'",
        agents: 1,
        work: ["git apply ../patch", "interlock apply ../patch"],
        is_cut_short: true,
        afterwards: [":", "interlock recover"],
        count: "grep -l -e old -e new *.txt | wc -l",
    },
];

/// What one scene came to.
pub(crate) struct Score {
    pub(crate) scene: &'static Scene,
    pub(crate) lost_without: usize,
    pub(crate) lost_with: usize,
}

pub(crate) fn run(stage: &Stage) -> Result<Vec<Score>> {
    let home = scratch()?;
    let (git, own) = (program::find()?, std::env::current_exe().map_err(unwatchable)?);
    furnish(home.path(), &git, &own).map_err(|error| Error::io("write in", home.path(), error))?;
    let score = |scene: &'static Scene| {
        let lost = |side: usize| {
            let folder = home.path().join(format!("{}-{side}", scene.name));
            Take { stage, scene, home: home.path(), folder }.play(side)
        };
        Ok(Score { scene, lost_without: lost(0)?, lost_with: lost(1)? })
    };
    SCENES.iter().map(score).collect()
}

fn furnish(home: &Path, git: &Path, interlock: &Path) -> io::Result<()> {
    let bin = home.join("bin");
    fs::create_dir(&bin)?;
    symlink(git, bin.join("git"))?;
    symlink(interlock, bin.join("interlock"))?;
    fs::write(bin.join("pause"), PAUSE)?;
    fs::set_permissions(bin.join("pause"), fs::Permissions::from_mode(0o755))?;
    fs::write(home.join(".gitconfig"), GIT_CONFIG)
}

/// One side of one scene, in a repository of its own.
struct Take<'a> {
    stage: &'a Stage,
    scene: &'a Scene,
    home: &'a Path,
    folder: PathBuf,
}

impl Take<'_> {
    /// Returns the loss.
    fn play(&self, side: usize) -> Result<usize> {
        let scene = self.scene;
        let unwritable = |error| Error::io("write in", self.home, error);
        fs::create_dir(&self.folder).map_err(unwritable)?;
        self.step(&format!(
            "set -e; git init -q; {}; git add .; git commit -qm Start",
            scene.files
        ))?;

        let pauses = File::create(self.folder.with_extension("pauses")).map_err(unwritable)?;
        let (gate, latch) = io::pipe().map_err(unwatchable)?;
        let start = |number: usize| {
            let mut command = self.shell(&[PRELUDE, scene.work[side]].concat())?;
            command.env("N", number.to_string()).stdin(gate.try_clone().map_err(unwatchable)?);
            command.stdout(pauses.try_clone().map_err(unwatchable)?);
            Group::start(command)
        };
        let mut agents: Vec<Group> = (1..=scene.agents).map(start).collect::<Result<_>>()?;
        let paused = || pauses.metadata().map_or(0, |pauses| pauses.len() as usize);
        self.until(|| {
            let waiting = Checkout::at(&self.folder).status()?.waiters.len();
            Ok(ended(&mut agents) + paused() + waiting >= scene.agents)
        })?;
        if scene.is_cut_short && paused() == 0 {
            return Err(self.failure("never came to its kill"));
        }
        agents.iter().filter(|_| scene.is_cut_short).for_each(|agent| agent.signal(Signal::KILL));
        drop(latch);
        self.until(|| Ok(ended(&mut agents) == scene.agents))?;

        let count =
            self.step(&format!("{{ {}; }} >&2 && {}", scene.afterwards[side], scene.count))?;
        let in_order: usize = count.trim().parse().map_err(|_| self.failure("left no count"))?;
        Ok(scene.total.saturating_sub(in_order))
    }

    /// Nothing of the user's reaches it: no config, no hook, no actor and no store.
    fn shell(&self, script: &str) -> Result<std::process::Command> {
        let inherited = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        let mut path = self.home.join("bin").into_os_string();
        path.extend([":".as_ref(), inherited.as_os_str()]);
        let log = File::options().append(true).create(true).open(self.log());
        let mut command = self.stage.shell(script);
        command
            .env_clear()
            .env("PATH", path)
            .env("HOME", self.home)
            .env("GIT_CONFIG_NOSYSTEM", "1");
        command.stderr(log.map_err(|error| Error::io("write", &self.log(), error))?);
        command.current_dir(&self.folder).stdin(std::process::Stdio::null());
        Ok(command)
    }

    /// Runs a script that must succeed, and returns what it printed.
    fn step(&self, script: &str) -> Result<String> {
        let answer = self.folder.with_extension("answer");
        let mut command = self.shell(script)?;
        command.stdout(File::create(&answer).map_err(|error| Error::io("write", &answer, error))?);
        let mut group = Group::start(command)?;
        self.until(|| Ok(group.has_ended()))?;
        match group.reap()?.success() {
            true => fs::read_to_string(&answer).map_err(|error| Error::io("read", &answer, error)),
            false => Err(self.failure("failed")),
        }
    }

    fn until(&self, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
        let backoff = Backoff::up_to(PATIENCE);
        while !holds()? {
            if self.stage.interrupts.have_come() {
                return Err(interrupted());
            } else if !backoff.pause() {
                return Err(self.failure("did not end in time"));
            }
        }
        Ok(())
    }

    fn log(&self) -> PathBuf {
        self.folder.with_extension("log")
    }

    fn failure(&self, what: &str) -> Error {
        let (name, output) = (self.scene.name, printable::text(last_lines(&self.log())));
        let hint = "Set TMPDIR to a folder on a local disk where programs may run, and see `interlock doctor`.";
        Error::new(ErrorKind::Io, format!("the demo's scene `{name}` {what}: {output}"), hint)
    }
}

fn ended(agents: &mut [Group]) -> usize {
    agents.iter_mut().map(Group::has_ended).filter(|&has_ended| has_ended).count()
}
