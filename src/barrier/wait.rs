//! Sleeping until an obstacle may have gone.
//!
//! A waiter raises a watching flag and *then* checks that the obstacle still stands. A party lowers
//! its flag and *then* rings its watchers. So either the waiter sees the flag gone, or it is rung.
//! A party that dies rings nobody, but its process is watched too. Across a sandbox's border
//! neither may work, so a waiter also checks by itself, less often the longer it has waited.

use std::io;
use std::time::{Duration, Instant};

use super::board::{Boards as _, Folders};
use super::flag::{Flag, Level, Table, Tag};
use super::party::Obstacle;
use crate::Result;
use crate::git::Config;
use crate::sys::alarm::Alarm;
use crate::sys::{host, process};

const TELL_AFTER: Duration = Duration::from_secs(1);
/// How long a killed party's keeper gets to notice that the command is dead too.
const KEEPER_GRACE: Duration = Duration::from_millis(200);

/// The deadline of every wait but an edit's.
pub(crate) fn default_wait(config: &Config) -> Result<Duration> {
    Ok(config.duration("interlock.wait")?.unwrap_or(Duration::from_secs(60)))
}

#[derive(Debug)]
pub(super) struct Wait {
    tag: Tag,
    started: Instant,
    pub(super) timeout: Duration,
    alarm: Alarm,
    watched: Option<(Obstacle, Instant)>,
    told: bool,
}

/// One sleep, which may end early.
#[must_use]
pub(super) struct Sleep<'a> {
    alarm: &'a Alarm,
    limit: Duration,
}

impl Sleep<'_> {
    pub(super) fn run(self) {
        self.alarm.sleep(self.limit);
    }

    #[cfg(feature = "tokio")]
    pub(super) async fn run_async(self) {
        self.alarm.sleep_async(self.limit).await;
    }
}

impl Wait {
    pub(super) fn begin(tag: Tag, timeout: Duration) -> Self {
        Self {
            tag,
            started: Instant::now(),
            timeout,
            alarm: Alarm::new(tag.0),
            watched: None,
            told: false,
        }
    }

    /// Returns the deadline in milliseconds of uptime, which is how other parties read it.
    pub(super) fn until(&self) -> u64 {
        let left = self.timeout.saturating_sub(self.started.elapsed()).as_millis();
        host::uptime_millis().saturating_add(left.try_into().unwrap_or(u64::MAX))
    }

    pub(super) fn is_over(&self, obstacle: &Obstacle) -> bool {
        let waited = self.started.elapsed();
        waited >= self.timeout
            && (waited >= KEEPER_GRACE || !process::is_gone(obstacle.flag.tag.pid()))
    }

    /// Returns true once, when the wait has become long enough to tell the user about it.
    pub(super) fn is_time_to_tell(&mut self) -> bool {
        let due = !self.told && self.started.elapsed() >= TELL_AFTER;
        self.told |= due;
        due
    }

    pub(super) fn watch(&mut self, boards: &Folders, obstacle: Obstacle) -> io::Result<()> {
        self.stop_watching(boards)?;
        boards.raise(obstacle.board, self.watching(&obstacle).range())?;
        self.alarm.watch(obstacle.flag.tag.pid());
        self.watched = Some((obstacle, Instant::now()));
        Ok(())
    }

    pub(super) fn stop_watching(&mut self, boards: &Folders) -> io::Result<()> {
        match self.watched.take() {
            Some((obstacle, _)) => boards.lower(obstacle.board, self.watching(&obstacle).range()),
            None => Ok(()),
        }
    }

    /// Returns whether the obstacle is still there and nothing else is due. This is far cheaper
    /// than reading the whole queue again.
    pub(super) fn can_sleep(&mut self, boards: &Folders) -> io::Result<bool> {
        let Some((obstacle, since)) = self.watched else {
            return Ok(false);
        };
        self.alarm.reset();
        let has_news = self.is_over(&obstacle)
            || since.elapsed() >= TELL_AFTER * 2
            || (!self.told && self.started.elapsed() >= TELL_AFTER)
            || obstacle.until.is_some_and(|until| until <= host::uptime_millis());
        Ok(!has_news && boards.find(obstacle.board, obstacle.flag.range())?.is_some())
    }

    pub(super) fn next_sleep(&self) -> Sleep<'_> {
        // Behind another waiter, the turn is far off, and a long line would keep the processors busy.
        let is_behind = self.watched.is_some_and(|(obstacle, _)| obstacle.until.is_some());
        let [instant, shortest, longest] =
            [1, if is_behind { 20 } else { 1 }, 100].map(Duration::from_millis);
        let waited = self.started.elapsed();
        let left = self.timeout.saturating_sub(waited).max(instant);
        let limit = (waited / 4).clamp(shortest, longest).min(left);
        Sleep { alarm: &self.alarm, limit }
    }

    fn watching(&self, obstacle: &Obstacle) -> Flag {
        Flag {
            table: Table::Watching,
            scope: obstacle.flag.tag.scope(),
            level: Level::Inner,
            tag: self.tag,
        }
    }
}

#[cfg(test)]
mod tests;
