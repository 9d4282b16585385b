//! The settings of workers, with their defaults.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::Strategy;
use crate::git::{Config, RefName};
use crate::{Error, ErrorKind, Result};

const MINUTE: Duration = Duration::from_secs(60);
/// Far beyond any wait, and safe to add to an instant.
const LONGEST: Duration = Duration::from_secs(1 << 32);

pub(crate) struct Settings(pub(crate) Config);

impl Settings {
    /// Fails if any is wrong.
    pub(crate) fn check(&self) -> Result<()> {
        self.cap().and(self.ports()).and(self.log_size()).and(self.batch())?;
        self.strategy().and(self.is_warm())?;
        let durations = [
            self.grace(),
            self.retry_delay(),
            self.patience(None),
            self.visibility(),
            self.check_timeout(),
        ];
        durations.into_iter().try_for_each(|duration| duration.map(drop))
    }

    pub(super) fn cap(&self) -> Result<u32> {
        self.number("interlock.workers", 8, 1..=100_000)
    }

    /// The first port of all, and how many each worker gets.
    pub(super) fn ports(&self) -> Result<(u16, u16)> {
        let first = self.number("interlock.firstport", 20_000, 1..=65_535)?;
        Ok((first as u16, self.number("interlock.ports", 20, 0..=10_000)? as u16))
    }

    pub(super) fn grace(&self) -> Result<Duration> {
        self.duration("interlock.grace", Duration::from_secs(10))
    }

    pub(super) fn retry_delay(&self) -> Result<Duration> {
        self.duration("interlock.retrydelay", Duration::from_secs(1))
    }

    pub(super) fn log_size(&self) -> Result<u64> {
        Ok(self.0.size("interlock.logsize")?.unwrap_or(16 << 20))
    }

    /// The deadline of a wait for other workers' work.
    pub(super) fn patience(&self, chosen: Option<Duration>) -> Result<Duration> {
        chosen.map_or_else(
            || self.duration("interlock.workerwait", 24 * 60 * MINUTE),
            |chosen| Ok(bounded(chosen)),
        )
    }

    pub(super) fn visibility(&self) -> Result<Duration> {
        self.duration("interlock.visibility", MINUTE)
    }

    pub(super) fn check_timeout(&self) -> Result<Duration> {
        crate::side::bounded::check_timeout(&self.0)
    }

    pub(super) fn batch(&self) -> Result<usize> {
        Ok(self.number("interlock.landbatch", 8, 1..=1000)? as usize)
    }

    /// Where Git's own settings forbid merge commits, the default makes none.
    pub(super) fn strategy(&self) -> Result<Strategy> {
        let Some(code) = self.text("interlock.landstrategy")? else {
            let is_linear = self.text("merge.ff")?.is_some_and(|value| value == b"only");
            return Ok(if is_linear { Strategy::Rebase } else { Strategy::Merge });
        };
        Strategy::named(code.to_ascii_lowercase().trim_ascii()).ok_or_else(|| {
            let message = "the setting interlock.landStrategy names no strategy";
            Error::new(ErrorKind::Invalid, message, "Use merge, squash, rebase or ff-only.")
        })
    }

    pub(super) fn is_warm(&self) -> Result<bool> {
        self.0.is_on("interlock.warm")
    }

    pub(super) fn remote_of(&self, branch: &RefName) -> Result<&[u8]> {
        Ok(self.of_branch(branch, "remote")?.unwrap_or(b"origin"))
    }

    /// Where `git push` would send a branch that has started from `base`.
    pub(super) fn push_remote_of(&self, branch: &RefName, base: Option<&RefName>) -> Result<&[u8]> {
        let chosen = self.of_branch(branch, "pushremote")?.or(self.text("remote.pushdefault")?);
        match chosen.or(self.of_branch(branch, "remote")?.filter(|&remote| remote != b".")) {
            Some(remote) => Ok(remote),
            None => self.remote_of(base.unwrap_or(branch)),
        }
    }

    pub(super) fn url_of(&self, remote: &[u8]) -> Result<Option<&[u8]>> {
        self.text(&format!("remote.{}.url", String::from_utf8_lossy(remote)))
    }

    fn of_branch(&self, branch: &RefName, name: &str) -> Result<Option<&[u8]>> {
        self.text(&format!("branch.{}.{name}", String::from_utf8_lossy(branch.short())))
    }

    /// An empty value is none.
    pub(super) fn text(&self, key: &str) -> Result<Option<&[u8]>> {
        Ok(self.0.get(key)?.filter(|value| !value.is_empty()))
    }

    fn duration(&self, key: &str, default: Duration) -> Result<Duration> {
        Ok(self.0.duration(key)?.map_or(default, bounded))
    }

    fn number(&self, key: &str, default: u32, allowed: RangeInclusive<u32>) -> Result<u32> {
        // Git's own numbers read as sizes do.
        let number =
            self.0.get(key)?.map_or(Some(default), |_| self.0.size(key).ok()??.try_into().ok());
        number.filter(|number| allowed.contains(number)).ok_or_else(|| {
            let hint = format!("Use a number from {} to {}.", allowed.start(), allowed.end());
            Error::new(
                ErrorKind::Invalid,
                format!("the setting {key} is not a number in its range"),
                hint,
            )
        })
    }
}

pub(super) fn bounded(duration: Duration) -> Duration {
    duration.min(LONGEST)
}
