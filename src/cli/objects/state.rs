//! The JSON of who holds what, and of whose changes are uncommitted.

use crate::SectionKind;
use crate::json::{Code, objects, text, texts};

objects! {
    Epoch {
        root: String,
        /// The checkouts around it, and itself.
        chain: Vec<String>,
        epoch: u64,
        token: String,
    }

    /// A section that is held until standard input closes.
    Held {
        root: String,
        chain: Vec<String>,
        /// Null if the checkout is gone.
        epoch: Option<u64>,
        token: Option<String>,
        /// A child that has this in INTERLOCK_SECTION joins.
        section: String,
    }

    Status {
        #[serde(flatten)]
        epoch: Epoch,
        branch: Option<String>,
        holders: Vec<Participant>,
        waiters: Vec<Participant>,
        interrupted: Vec<String>,
        here: Vec<Present>,
        actors: Vec<ActorFiles>,
        /// The files with changes of the user's.
        unowned: Vec<String>,
        changes: Vec<Changes>,
        attention: Vec<Concern>,
        locks: Vec<Lock>,
        claims: Vec<Claim>,
    }

    Participant {
        kind: Code<SectionKind>,
        root: String,
        pid: u32,
        actor: Option<String>,
        command: Option<String>,
        seconds: Option<f64>,
    }

    Present {
        actor: String,
        /// `idle`, `busy` or `waiting`.
        state: &'static str,
        summary: String,
        doing: String,
    }

    ActorFiles {
        actor: String,
        files: Vec<String>,
    }

    /// One owner's uncommitted changes.
    Changes {
        /// Null for the user.
        actor: Option<String>,
        files: usize,
        added: usize,
        removed: usize,
        paths: Vec<ChangedPath>,
    }

    ChangedPath {
        path: String,
        files: usize,
        added: usize,
        removed: usize,
        /// The branch that has all these lines.
        #[serde(skip_serializing_if = "Option::is_none")]
        sent: Option<String>,
    }

    Concern {
        what: String,
        next: String,
    }

    Lock {
        /// `lock` or `once`.
        kind: &'static str,
        names: Vec<String>,
        shared: bool,
        /// Null while it waits.
        token: Option<String>,
        actor: Option<String>,
        pid: u32,
        host: Option<String>,
    }

    Claim {
        token: String,
        actor: String,
        globs: Vec<String>,
        seconds_left: f64,
    }
}

impl From<&crate::Epoch> for Epoch {
    fn from(epoch: &crate::Epoch) -> Self {
        Self {
            root: text(epoch.root()),
            chain: texts(epoch.chain()),
            epoch: epoch.number(),
            token: epoch.token().into(),
        }
    }
}

impl From<&crate::Participant> for Participant {
    fn from(participant: &crate::Participant) -> Self {
        let age = participant.since.and_then(|since| since.elapsed().ok());
        Self {
            kind: participant.kind.code().into(),
            root: text(&participant.root),
            pid: participant.pid,
            actor: participant.actor.clone(),
            command: participant.label.clone(),
            seconds: age.map(|age| age.as_secs_f64()),
        }
    }
}

impl From<&crate::LockRequest> for Lock {
    fn from(lock: &crate::LockRequest) -> Self {
        Self {
            kind: if lock.once { "once" } else { "lock" },
            names: lock.names.clone(),
            shared: lock.shared,
            token: lock.fence.map(|fence| fence.to_string()),
            actor: lock.actor.clone(),
            pid: lock.pid,
            host: lock.host.clone(),
        }
    }
}

impl From<&crate::Claim> for Claim {
    fn from(claim: &crate::Claim) -> Self {
        Self {
            token: claim.fence.to_string(),
            actor: claim.actor.clone(),
            globs: texts(&claim.globs),
            seconds_left: claim.remaining.as_secs_f64(),
        }
    }
}
