//! What the commands print under `--json`. A key is never removed or renamed.

mod changes;
mod prove;
#[cfg(test)]
mod schema;
mod state;
mod workers;

use std::collections::BTreeMap;

pub(super) use self::changes::*;
pub(super) use self::prove::*;
pub(super) use self::state::*;
pub(super) use self::workers::*;
use crate::json::{Code, objects};
use crate::{ErrorKind, Severity};

objects! {
    /// One of Interlock's own failures, as a line on standard error.
    Failure {
        error: Problem,
    }

    Problem {
        code: Code<ErrorKind>,
        message: String,
        /// The next step.
        hint: String,
    }

    /// A line on standard error, such as on whom the command waits for.
    Notice {
        notice: String,
    }

    Id {
        id: String,
    }

    Checkup {
        /// Whether Interlock can work here.
        ok: bool,
        checks: Vec<Check>,
    }

    Check {
        name: &'static str,
        severity: Code<Severity>,
        detail: String,
        hint: Option<String>,
    }

    /// Guarded Git, and the folder to put first on PATH.
    Shim {
        git: String,
        folder: String,
    }

    Setup {
        agents: Vec<AgentSetup>,
        /// Only where it is turned on or off.
        #[serde(skip_serializing_if = "Option::is_none")]
        trace: Option<Tracing>,
    }

    #[derive(Clone)]
    Tracing {
        on: bool,
        /// What it changes about how commands run.
        notes: Vec<String>,
    }

    AgentSetup {
        agent: &'static str,
        /// Those that have changed.
        files: Vec<String>,
        /// What is left to the user.
        next: Vec<String>,
    }
}

/// Each actor's value, the latest, or their sum.
#[derive(serde::Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged)]
pub(super) enum Fact {
    ByActor(BTreeMap<String, String>),
    Latest(Option<String>),
    Sum(serde_json::Number),
}
