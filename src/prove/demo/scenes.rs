//! Runs the same work without and with Interlock, and counts what is lost.
//!
//! No collision is left to chance. An agent that reaches its dangerous moment calls `pause`, and
//! nobody goes on until every agent has paused, has ended, or waits in Interlock's line.

use std::fs::File;
use std::io;

use rustix::process::Signal;

use super::sandbox::Sandbox;
use crate::prove::stage::{Group, unwatchable};
use crate::{Checkout, Error, Result};

/// An agent's stdin is the gate, and its stdout counts the pauses.
const PRELUDE: &str = "exec 3<&0 4>&1 </dev/null >&2\n";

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

/// `new` gives an empty folder with this name.
pub(super) fn play<'a>(new: impl Fn(&str) -> Result<Sandbox<'a>>) -> Result<Vec<Score>> {
    let score = |scene: &'static Scene| {
        let lost = |side: usize| loss(&new(&format!("{}-{side}", scene.name))?, scene, side);
        Ok(Score { scene, lost_without: lost(0)?, lost_with: lost(1)? })
    };
    SCENES.iter().map(score).collect()
}

/// Plays one side of one scene.
fn loss(sandbox: &Sandbox<'_>, scene: &Scene, side: usize) -> Result<usize> {
    sandbox.start_repository(scene.files)?;
    let pauses = File::create(sandbox.folder.with_extension("pauses"))
        .map_err(|error| Error::io("write beside", &sandbox.folder, error))?;
    let (gate, latch) = io::pipe().map_err(unwatchable)?;
    let start = |number: usize| {
        let mut command = sandbox.shell(&[PRELUDE, scene.work[side]].concat())?;
        command.env("N", number.to_string()).stdin(gate.try_clone().map_err(unwatchable)?);
        command.stdout(pauses.try_clone().map_err(unwatchable)?);
        Group::start(command)
    };
    let mut agents: Vec<Group> = (1..=scene.agents).map(start).collect::<Result<_>>()?;
    let paused = || pauses.metadata().map_or(0, |pauses| pauses.len() as usize);
    sandbox.until(|| {
        let waiting = Checkout::at(&sandbox.folder).status()?.waiters.len();
        Ok(ended(&mut agents) + paused() + waiting >= scene.agents)
    })?;
    if scene.is_cut_short && paused() == 0 {
        return Err(sandbox.failure("never came to its kill"));
    }
    agents.iter().filter(|_| scene.is_cut_short).for_each(|agent| agent.signal(Signal::KILL));
    drop(latch);
    sandbox.until(|| Ok(ended(&mut agents) == scene.agents))?;

    let count =
        sandbox.step(&format!("{{ {}; }} >&2 && {}", scene.afterwards[side], scene.count))?;
    let in_order: usize = count.trim().parse().map_err(|_| sandbox.failure("left no count"))?;
    Ok(scene.total.saturating_sub(in_order))
}

fn ended(agents: &mut [Group]) -> usize {
    agents.iter_mut().map(Group::has_ended).filter(|&has_ended| has_ended).count()
}
