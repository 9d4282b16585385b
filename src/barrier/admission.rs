//! Takes a request from its arrival to the inside of a section, one step at a time, so that a
//! thread and a task can drive the same code.

use std::io;
use std::path::Path;
use std::time::Duration;

use super::board::{Folders, config_lane};
use super::delay::{Awaited, Delay};
use super::epoch::Epoch;
use super::flag::{Flag, Level, SectionId};
use super::names::{NameSlots, NameTable};
use super::party::{Obstacle, Party};
use super::path_list::{PathList, has_list, with_keys};
use super::paths::below_top;
use super::protocol::{self, Verdict};
use super::queue;
use super::request::{RequestBy, Requester};
use super::status::{Participant, SectionKind};
use super::trace::Trace;
use super::wait::{Sleep, Wait, default_wait};
use crate::git::Config;
use crate::repo::discover::Chain;
use crate::repo::duration;
use crate::repo::locks;
use crate::repo::spelling::respelled;
use crate::repo::state::State;
use crate::sys::host;
use crate::{Error, ErrorKind, Result, printable};

/// A party with its folders. Dropping it lowers every flag, whatever its state.
#[derive(Debug)]
pub(super) struct Admission<C: Requester> {
    pub(super) request: RequestBy<C>,
    /// There is no chain if the checkout is gone and the request allows that.
    pub(super) chain: Option<Chain>,
    pub(super) boards: Folders,
    pub(super) party: Party,
    pub(super) name_slots: NameSlots,
    pub(super) waited: bool,
    waits_only_for_paths: bool,
    wait: Option<Wait>,
    delay: Option<Delay>,
    trace: Trace,
}

impl<C: Requester> Admission<C> {
    pub(super) fn arrive(mut request: RequestBy<C>) -> Result<Self> {
        request.options.epoch.as_deref().map(Epoch::check_form).transpose()?;
        let chain = match request.options.skip_missing {
            true => Chain::find_if_any(&request.path)?,
            false => Some(Chain::find(&request.path)?),
        };
        if let Some(chain) = chain.as_ref().filter(|_| !request.options.paths.is_empty()) {
            let paths =
                request.options.paths.iter().map(|path| below_top(chain, &request.path, path));
            request.paths = Some(paths.collect::<Result<_>>()?);
        }
        // On some disks, each spelling of a folder has locks of its own.
        for (folder, _) in &mut request.extras {
            *folder = respelled(folder).unwrap_or_else(|| folder.clone());
        }
        let (mut id, lineage) = (request.lineage.fresh_id(), request.lineage.sections());
        let wanted = wanted_levels(&request, chain.as_ref());
        let mut boards = Folders::open(wanted.iter().map(|&(folder, _)| folder))?;
        if let (Some(chain), Some(paths)) = (&chain, &request.paths) {
            let (state, paths) = (State::of(chain.own())?, with_keys(chain.own(), paths));
            boards = loop {
                match PathList::publish(&state, id.tag(), &paths, &lineage)? {
                    Some(list) => break boards.and_paths(&state, list)?,
                    None => id = request.lineage.fresh_id(),
                }
            };
        }
        if let Some(chain) = &chain {
            // Outside Git, a plain edit works for a user who has no home, and so no state.
            State::of(chain.own()).iter().try_for_each(State::require_locks)?;
        }
        wanted.iter().try_for_each(|(folder, _)| locks::require_on_folder(folder))?;
        let levels = wanted
            .iter()
            .map(|&(_, level)| level)
            .chain(boards.paths_board().map(|_| Level::Index));
        let mut party = Party::new(id, levels);
        party.callers_own.clone_from(&request.callers_own);
        let (actor, label) = (request.caller.actor(), request.options.label.as_deref());
        let name_slots =
            chain.as_ref().map(|chain| NameSlots::publish(chain, party.id.tag(), actor, label));

        let name_slots = name_slots.unwrap_or_default();
        let trace = Trace::ask(party.id.tag(), &request.path, request.level, actor);
        let mut admission = Self {
            request,
            chain,
            boards,
            party,
            name_slots,
            waited: false,
            waits_only_for_paths: false,
            wait: None,
            delay: None,
            trace,
        };
        let closed = admission
            .party
            .join(&admission.boards, &lineage)
            .map_err(|error| admission.boards.failure(error))?;
        admission.request.lineage.remove(&closed);
        Ok(admission)
    }

    /// Tries to enter. Returns `None` once inside, and otherwise the sleep before the next try.
    pub(super) fn poll_enter(&mut self) -> Result<Option<Sleep<'_>>> {
        while !self.can_sleep()? {
            match self
                .party
                .look(&self.boards, host::uptime_millis)
                .map_err(|error| self.boards.failure(error))?
            {
                Verdict::Go => {
                    self.boards.forget_harmless();
                    if self
                        .party
                        .try_enter(&self.boards)
                        .map_err(|error| self.boards.failure(error))?
                    {
                        self.delay.iter_mut().for_each(Delay::end);
                        self.end_wait()?;
                        self.look_up_again()?;
                        self.trace.enter();
                        return Ok(None);
                    }
                    // Another party raised its flags at the same time, so the queue decides.
                    self.start_waiting()?;
                }
                Verdict::Deadlock(board, level) => return Err(self.deadlock(board, level)),
                Verdict::Blocked(_) if self.wait.is_none() => self.start_waiting()?,
                Verdict::Blocked(obstacle) => {
                    self.delay = self.delay.take().or_else(|| self.delay_by(&obstacle));
                    self.wait_for(obstacle)?;
                }
            }
        }
        Ok(self.wait.as_ref().map(Wait::next_sleep))
    }

    pub(super) fn close(&self) -> Result<()> {
        self.party.close(&self.boards).map_err(|error| self.boards.failure(error))
    }

    /// Checks for members after `close`. Returns `None` once all have left, and otherwise the sleep
    /// before the next check.
    pub(super) fn poll_members(&mut self) -> Result<Option<Sleep<'_>>> {
        while !self.can_sleep()? {
            let Some(member) =
                self.party.member(&self.boards).map_err(|error| self.boards.failure(error))?
            else {
                return Ok(None);
            };
            if self.wait.is_none() {
                // A short `--wait` limits the wait to enter, and must not cut short the work of
                // members.
                let asked = self.request.options.wait.unwrap_or_default();
                self.wait =
                    Some(Wait::begin(self.party.id.tag(), self.setting(default_wait)?.max(asked)));
            }
            self.wait_for(member)?;
        }
        Ok(self.wait.as_ref().map(Wait::next_sleep))
    }

    /// The board of the checkout that was asked for, if the request has one.
    pub(super) fn own_board(&self) -> Option<usize> {
        self.request.level.and(self.chain.as_ref()).map(|chain| chain.roots().len() - 1)
    }

    fn can_sleep(&mut self) -> Result<bool> {
        let answer = self.wait.as_mut().map_or(Ok(false), |wait| wait.can_sleep(&self.boards));
        answer.map_err(|error| self.boards.failure(error))
    }

    /// Starts the wait, if it has not started.
    fn start_waiting(&mut self) -> Result<()> {
        if self.wait.is_some() {
            return Ok(());
        }
        let mut timeout = self.timeout()?;
        // Writers of one file take turns even where an edit does not wait for a bulk change.
        if timeout.is_zero()
            && self.request.options.wait.is_none()
            && self.boards.paths_board().is_some()
        {
            (timeout, self.waits_only_for_paths) = (self.setting(default_wait)?, true);
        }
        let wait = Wait::begin(self.party.id.tag(), timeout);
        self.mark_out_of_order().map_err(|error| self.boards.failure(error))?;
        if !wait.timeout.is_zero() {
            queue::enqueue(&mut self.party, &self.boards, wait.until())
                .map_err(|error| self.boards.failure(error))?;
        }
        self.wait = Some(wait);
        self.waited = true;
        Ok(())
    }

    fn wait_for(&mut self, obstacle: Obstacle) -> Result<()> {
        let Some(wait) = &mut self.wait else { return Ok(()) };
        if self.waits_only_for_paths && Some(obstacle.board) != self.boards.paths_board() {
            wait.timeout = Duration::ZERO;
        }
        let timeout = wait.timeout;
        if wait.is_over(&obstacle) {
            return Err(self.refusal(&obstacle, timeout));
        }
        wait.watch(&self.boards, obstacle).map_err(|error| self.boards.failure(error))?;
        if wait.is_time_to_tell() {
            let notice = format!(
                "waiting up to {} for {}",
                duration::show(timeout),
                self.describe(&obstacle)
            );
            self.request.caller.on_long_wait(&notice);
        }
        Ok(())
    }

    fn delay_by(&self, obstacle: &Obstacle) -> Option<Delay> {
        let awaited = match &self.request.paths {
            Some(paths) if Some(obstacle.board) == self.boards.paths_board() => {
                Awaited::Paths(paths.clone())
            }
            _ if obstacle.flag.level == Level::Index => Awaited::Index,
            _ => Awaited::Checkout,
        };
        Some(Delay::begin(self.chain.as_ref()?, awaited))
    }

    fn end_wait(&mut self) -> Result<()> {
        self.waits_only_for_paths = false;
        let stopped = self.wait.take().map_or(Ok(()), |mut wait| wait.stop_watching(&self.boards));
        stopped.map_err(|error| self.boards.failure(error))
    }

    fn timeout(&self) -> Result<Duration> {
        // Inside its own bulk change an edit is admitted, so it waits for a sibling's to end.
        let inside_bulk = self.party.ancestors().any(|(_, level)| level >= Level::Bulk);
        match self.request.options.wait {
            Some(limit) => Ok(limit),
            None if self.request.level == Some(Level::Edit) && !inside_bulk => self
                .setting(|config| Ok(config.duration("interlock.editwait")?.unwrap_or_default())),
            None => self.setting(default_wait),
        }
    }

    fn setting(&self, read: impl Fn(&Config) -> Result<Duration>) -> Result<Duration> {
        // The change that is being waited for may be removing the checkout.
        let config = self.chain.as_ref().and_then(|chain| Config::of(chain.own()).ok());
        read(&config.unwrap_or_else(|| Config::fixed(&[])))
    }

    /// Checkouts and the config that they share are taken together, so a waiter for one may be
    /// waiting for an ancestor that holds the other.
    fn mark_out_of_order(&mut self) -> io::Result<()> {
        let lineage = self.request.lineage.sections();
        let holds_config = self.holds_config(&lineage)?;
        let holds_elsewhere = lineage
            .iter()
            .chain(&self.party.callers_own)
            .any(|&section| !self.party.has_joined(section));
        let holds_paths = self.boards.paths_board().is_some_and(|board| {
            lineage.iter().any(|section| has_list(self.boards.path(board), section.tag()))
        });
        let own_board = self.own_board();
        for (board, claim) in self.party.claims.iter_mut().enumerate() {
            claim.out_of_order = holds_config
                || (holds_elsewhere && Some(board) > own_board)
                || (holds_paths && Some(board) == self.boards.paths_board());
        }
        Ok(())
    }

    fn holds_config(&self, lineage: &[SectionId]) -> io::Result<bool> {
        let common_dir = self
            .chain
            .as_ref()
            .filter(|_| !lineage.is_empty())
            .and_then(|chain| chain.own().common_dir().ok()?);
        let Some(lane) =
            common_dir.and_then(|folder| Folders::open([config_lane(&folder).as_path()]).ok())
        else {
            return Ok(false);
        };
        for &section in lineage {
            if protocol::offer(&lane, 0, section)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Checks that the caller's paths still lead to the folders that were locked, which may have
    /// been moved or removed during the wait.
    fn look_up_again(&mut self) -> Result<()> {
        let (Some(chain), Some(own)) = (&self.chain, self.own_board()) else {
            return Ok(());
        };
        let path = &self.request.path;
        if (0..=own).all(|board| self.boards.is_in_place(board))
            && (!self.waited || Chain::find_if_any(path)?.as_ref() == Some(chain))
        {
            return Ok(());
        }
        let is_gone = !path.exists() && !chain.own().path.exists();
        if is_gone && self.request.options.skip_missing {
            self.chain = None;
            return Ok(());
        }
        let (what, hint) = match is_gone {
            true => (
                "is gone",
                "Pass --skip-missing to `interlock bulk` if the change should run without it.",
            ),
            false => (
                "now is another checkout",
                "Check that this is still the checkout that you mean, then run the command again.",
            ),
        };
        Err(Error::new(ErrorKind::Lookup, format!("{} {what}", printable::path(path)), hint))
    }

    fn describe(&self, obstacle: &Obstacle) -> Participant {
        let names = self.chain.as_ref().map(NameTable::read).unwrap_or_default();
        match self.chain.as_ref().filter(|_| Some(obstacle.board) == self.boards.paths_board()) {
            Some(chain) => Participant::new(
                &chain.own().path,
                Flag { level: Level::Edit, ..obstacle.flag },
                &names,
            ),
            None => Participant::new(self.boards.path(obstacle.board), obstacle.flag, &names),
        }
    }

    fn refusal(&self, obstacle: &Obstacle, timeout: Duration) -> Error {
        let who = self.describe(obstacle);
        let status = format!("`interlock -C {} status`", printable::pasteable(&self.request.path));
        if self.request.level == Some(Level::Edit)
            && timeout.is_zero()
            && Some(obstacle.board) != self.boards.paths_board()
        {
            let hint = format!(
                "Retry when it has ended, or queue with `--wait 30s`. {status} shows who is there."
            );
            return Error::new(ErrorKind::Suspended, format!("edits are suspended by {who}"), hint);
        }
        let message = format!("gave up after {} of waiting for {who}", duration::show(timeout));
        Error::new(
            ErrorKind::Timeout,
            message,
            format!("Retry, or allow a longer wait. {status} shows who is there."),
        )
    }

    fn deadlock(&self, board: usize, level: Level) -> Error {
        if Some(board) == self.boards.paths_board() {
            let message = "this would wait for ever: the caller itself holds one of these paths";
            return Error::new(
                ErrorKind::Deadlock,
                message,
                "Write through the guard that holds it, or drop that guard first.",
            );
        }
        let (own, root) =
            (SectionKind::of(level).phrase(), printable::path(self.boards.path(board)));
        let hint = match level {
            Level::Bulk | Level::Deep => {
                "Nest the change through the guard that holds the section, or drop that guard first."
            }
            _ => "Let that section end first, or make it `interlock bulk` of that checkout.",
        };
        Error::new(
            ErrorKind::Deadlock,
            format!("this would wait for ever: the caller is itself inside {own} in {root}"),
            hint,
        )
    }
}

impl<C: Requester> Drop for Admission<C> {
    fn drop(&mut self) {
        // If this fails, closing the folders lowers the flags anyway.
        let _ = self.party.leave(&self.boards);
        // The wait is reported only now, so that writing the report keeps nobody else waiting.
        if let Some(delay) = &self.delay {
            self.request.caller.after_waiting(delay);
        }
    }
}

/// Returns the folders to lock, starting with the chain of checkouts from the outermost. No folder
/// comes twice, or a party would wait for itself.
fn wanted_levels<'a, C>(
    request: &'a RequestBy<C>,
    chain: Option<&'a Chain>,
) -> Vec<(&'a Path, Level)> {
    let mut wanted = Vec::new();
    if let (Some(chain), Some(level)) = (chain, request.level) {
        let level_on = |root| if root == chain.own() { level } else { Level::Inner };
        wanted.extend(chain.roots().iter().map(|root| (root.path.as_path(), level_on(root))));
    }
    for (folder, level) in &request.extras {
        match wanted.iter_mut().find(|(known, _)| known == folder) {
            Some((_, known)) => *known = (*known).max(*level),
            None => wanted.push((folder, *level)),
        }
    }
    wanted
}
