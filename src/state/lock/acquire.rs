//! From a request to its grant: the wait, its deadline and what the user is told.

use std::time::{Duration, Instant};

use super::entry::{Ancestor, Entry, MOST_ANCESTORS, MOST_NAMES};
#[cfg(feature = "postgres")]
use super::lease;
use super::order::Verdict;
use super::{LockOptions, LockRequest, key, local};
use crate::repo::duration;
use crate::repo::paths::RepoPaths;
use crate::state::client::{Client, Store, check_name};
use crate::state::task::Cancel;
use crate::store::contention::{self, Outcome, Subject};
use crate::store::records::millis;
use crate::sys::{host, process};
use crate::{Error, ErrorKind, Result};

const TELL_AFTER: Duration = Duration::from_secs(1);
/// How long a killed holder's keeper gets to notice that the command is dead too.
const KEEPER_GRACE: Duration = Duration::from_millis(200);
/// How long even a caller that never waits bears with a store that is busy.
const STALL_GRACE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) enum QueuePosition {
    Local(Box<local::QueuePosition>),
    #[cfg(feature = "postgres")]
    Server(Box<lease::QueuePosition>),
}

/// What one look at the store came to.
pub(super) enum Step {
    Granted(u64),
    Waits(Waiting),
    Deadlock(Vec<LockRequest>),
    /// The store did not answer, but may yet.
    Stalled(Error),
}

pub(super) struct Waiting {
    /// The holder, or else the waiter that comes first.
    awaited: LockRequest,
    /// When to look again even if nothing is heard.
    pub(super) next_look: Duration,
}

impl Step {
    pub(super) fn of(verdict: &Verdict, entries: &[Entry], token: u64) -> Self {
        match verdict {
            Verdict::Grant => Self::Granted(token),
            &Verdict::Wait { behind, may_pass_later, holder } => Self::Waits(Waiting {
                awaited: entries[holder.unwrap_or(behind)].public(),
                next_look: if may_pass_later { Duration::from_millis(250) } else { Duration::MAX },
            }),
            Verdict::Deadlock(cycle) => {
                Self::Deadlock(cycle.iter().map(|&at| entries[at].public()).collect())
            }
        }
    }
}

impl QueuePosition {
    /// Returns the place and its id.
    pub(super) fn new(
        client: &Client,
        kind: &str,
        names: &[String],
        options: &LockOptions,
        ancestors: Vec<Ancestor>,
    ) -> Result<(Self, u64)> {
        names.iter().try_for_each(|name| check_name("a name or key", name))?;
        let mut keys: Vec<u64> = names.iter().map(|name| key(kind, name)).collect();
        keys.sort_unstable();
        keys.dedup();
        if !(1..=MOST_NAMES).contains(&keys.len()) {
            let message = format!("a lock takes 1 to {MOST_NAMES} names, not {}", keys.len());
            return Err(Error::new(
                ErrorKind::Invalid,
                message,
                "Use one name for the whole group.",
            ));
        }
        let (id, pid) = ((host::random() >> 1 & !1).max(2), std::process::id());
        let mut entry =
            Entry { id, shared: options.shared, keys, ancestors, pid, ..Entry::default() };
        let actor = client.caller.actor.as_deref().unwrap_or_default();
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let place = match &client.store {
            Store::Local(state) => {
                entry.describe(kind, actor, "", &names);
                // Until the real deadline is known, which may take a look at the settings.
                entry.deadline = host::uptime_millis() + options.wait.map_or(60_000, millis);
                Self::Local(local::QueuePosition::new(state, entry)?.into())
            }
            #[cfg(feature = "postgres")]
            Store::Server(address) => {
                entry.describe(kind, actor, &host::name(), &names);
                Self::Server(lease::QueuePosition::new(address, entry)?.into())
            }
        };
        Ok((place, id))
    }

    /// Returns the token.
    pub(super) fn await_grant(
        &mut self,
        client: &Client,
        options: &LockOptions,
        cancel: &Cancel,
    ) -> Result<u64> {
        let (started, mut awaited) = (Instant::now(), None);
        let granted = self.wait(client, options, cancel, &mut awaited);
        let outcome = Outcome::waited(started.elapsed(), granted.is_err());
        if let Some(subject) = awaited
            && let Ok(repo) = RepoPaths::find(&client.root.path)
        {
            contention::record(&repo, &client.caller, subject, outcome);
        }
        granted
    }

    /// `awaited` gets what stood in the way first.
    fn wait(
        &mut self,
        client: &Client,
        options: &LockOptions,
        cancel: &Cancel,
        awaited: &mut Option<Subject>,
    ) -> Result<u64> {
        let started = Instant::now();
        let (mut known_patience, mut told) = (None, false);
        loop {
            let waiting = match self.step()? {
                Step::Granted(token) => return Ok(token),
                Step::Deadlock(cycle) => return Err(deadlock(&cycle)),
                Step::Waits(waiting) => Ok(waiting),
                Step::Stalled(error) => Err(error),
            };
            let patience = match known_patience {
                Some(patience) => patience,
                None => {
                    let patience = options.wait.map_or_else(|| client.default_wait(), Ok)?;
                    self.wait_at_most(patience)?;
                    *known_patience.insert(patience)
                }
            };
            let mut tell = |whom: &dyn std::fmt::Display| {
                if !told && (TELL_AFTER..patience).contains(&started.elapsed()) {
                    client
                        .caller
                        .tell(&format!("waiting up to {} for {whom}", duration::show(patience)));
                    told = true;
                }
                told
            };
            let waiting = match waiting {
                Ok(waiting) => waiting,
                Err(error) if started.elapsed() >= patience.max(STALL_GRACE) => return Err(error),
                Err(error) => {
                    tell(&format_args!("the store: {error}"));
                    cancel.check()?;
                    continue;
                }
            };
            awaited.get_or_insert_with(|| {
                let names = waiting.awaited.names.join(" ");
                if waiting.awaited.once { Subject::Once(names) } else { Subject::Lock(names) }
            });
            let is_dying = waiting.awaited.host.is_none() && process::is_gone(waiting.awaited.pid);
            let end = if is_dying { patience.max(KEEPER_GRACE) } else { patience };
            if started.elapsed() >= end {
                return Err(timeout(&waiting.awaited, patience));
            }
            loop {
                let is_telling_due = !tell(&waiting.awaited) && started.elapsed() < TELL_AFTER;
                let until = if is_telling_due { end.min(TELL_AFTER) } else { end };
                let limit = until.saturating_sub(started.elapsed());
                if self.sleep(&waiting, limit, cancel)? || started.elapsed() >= end {
                    break;
                }
            }
        }
    }

    fn step(&mut self) -> Result<Step> {
        match self {
            Self::Local(place) => place.step(),
            #[cfg(feature = "postgres")]
            Self::Server(place) => place.step(),
        }
    }

    fn wait_at_most(&mut self, limit: Duration) -> Result<()> {
        match self {
            Self::Local(place) => place.wait_at_most(limit),
            // A paused waiter's lease ends.
            #[cfg(feature = "postgres")]
            Self::Server(_) => Ok(()),
        }
    }

    fn sleep(&mut self, waiting: &Waiting, limit: Duration, cancel: &Cancel) -> Result<bool> {
        match self {
            Self::Local(place) => place.sleep(waiting, limit, cancel),
            #[cfg(feature = "postgres")]
            Self::Server(place) => place.sleep(waiting, limit, cancel),
        }
    }
}

/// Naming a lock proves nothing: only one that is held in this store counts as an ancestor.
pub(super) fn keep_listed_ancestors(entry: &mut Entry, entries: &[Entry]) -> Result<()> {
    let is_held = |id: u64| entries.iter().any(|listed| listed.id == id && listed.holds());
    entry.ancestors.retain(|ancestor| is_held(ancestor.id));
    if entry.ancestors.len() <= MOST_ANCESTORS {
        return Ok(());
    }
    let message = format!("locks nest at most {MOST_ANCESTORS} deep");
    Err(Error::new(ErrorKind::Invalid, message, "Take several names in one lock."))
}

fn timeout(awaited: &LockRequest, patience: Duration) -> Error {
    Error::new(
        ErrorKind::Timeout,
        format!("gave up after {} of waiting for {awaited}", duration::show(patience)),
        "Retry, or allow a longer wait with `--wait 5m`. `interlock status` shows who is there.",
    )
}

fn deadlock(cycle: &[LockRequest]) -> Error {
    let links = [" waits for ", ", inside which "].into_iter().cycle();
    let path: String = cycle.iter().zip(links).map(|(one, link)| format!("{one}{link}")).collect();
    Error::new(
        ErrorKind::Deadlock,
        format!("this would wait for ever: {path}the first was asked for"),
        "Take all the names in the outermost lock, as in `interlock lock A B -- CMD`.",
    )
}
