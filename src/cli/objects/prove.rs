//! The JSON of `race`, `audit` and `demo`.

use std::os::unix::process::ExitStatusExt as _;

use crate::json::objects;

objects! {
    Race {
        passed: bool,
        racers: usize,
        seed: u64,
        rounds: Vec<Round>,
    }

    Round {
        round: usize,
        passed: bool,
        overlapped: usize,
        peak: usize,
        succeeded: usize,
        failed: usize,
        timed_out: usize,
        killed: usize,
        paused: usize,
        check: Ending,
        /// One racer that failed.
        failure: Option<FailedRacer>,
    }

    Ending {
        exit: Option<i32>,
        signal: Option<i32>,
        timed_out: bool,
        output: String,
    }

    FailedRacer {
        racer: usize,
        #[serde(flatten)]
        ending: Ending,
    }

    Advice {
        /// `separate`, `compare` or `serialize`.
        rung: &'static str,
        reason: &'static str,
        command: Option<String>,
    }

    HistoryAudit {
        shared: Vec<SharedResource>,
    }

    SharedResource {
        /// `file`, `checkout`, `index`, `lock` or `once`.
        kind: &'static str,
        path: Option<String>,
        name: Option<String>,
        actors: Vec<Option<String>>,
        writes: usize,
        waits: usize,
        waited_seconds: f64,
        longest_wait_seconds: f64,
        gave_up: usize,
        conflicts: usize,
        bypassed: usize,
        #[serde(flatten)]
        advice: Advice,
    }

    CommandAudit {
        commands: Vec<AuditedCommand>,
        shared: Vec<SharedFile>,
    }

    AuditedCommand {
        number: usize,
        command: Vec<String>,
        #[serde(flatten)]
        ending: Ending,
    }

    SharedFile {
        path: String,
        /// The commands' numbers.
        writers: Vec<usize>,
        readers: Vec<usize>,
        #[serde(flatten)]
        advice: Advice,
    }

    Demo {
        story: Vec<DemoLine>,
        scenes: Vec<DemoScene>,
        seconds: f64,
    }

    DemoLine {
        who: &'static str,
        command: String,
        output: String,
    }

    DemoScene {
        name: &'static str,
        story: &'static str,
        total: usize,
        lost_without: usize,
        lost_with: usize,
        command: &'static str,
    }
}

impl From<&crate::prove::Ending> for Ending {
    fn from(ending: &crate::prove::Ending) -> Self {
        Self {
            exit: ending.status.code(),
            signal: ending.status.signal(),
            timed_out: ending.timed_out,
            output: super::changes::lossy(&ending.output),
        }
    }
}
