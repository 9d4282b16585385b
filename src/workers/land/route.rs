//! Where and how a worker is to land, from the options, the settings and its own record.

use std::os::unix::ffi::OsStrExt as _;

use super::{LandOptions, Strategy, remote};
use crate::git::RefName;
use crate::workers::record::{Method, Record, Route};
use crate::workers::{Registry, external};
use crate::{Error, ErrorKind, Result, printable};

fn invalid(message: String, hint: &str) -> Error {
    Error::new(ErrorKind::Invalid, message, hint)
}

pub(super) fn no_such_branch(target: &RefName) -> Error {
    let message = format!("there is no branch `{}`", printable::text(target.short()));
    invalid(message, "Name the target with `--onto BRANCH`. With `--push` it may be a new one.")
}

pub(super) fn of(registry: &Registry, record: &Record, options: &LandOptions) -> Result<Route> {
    let (settings, git) = (&registry.settings, registry.git()?);
    let branch = |name: &std::ffi::OsString| RefName::branch(name.as_bytes());
    let home = options.base.as_ref().map(branch).or_else(|| record.tree.as_ref()?.target.clone());
    let target = match options.onto.as_ref().map(branch) {
        None if options.pull_request => Some(own_branch(record)),
        chosen => chosen.or(home.clone()),
    };
    let target = target.ok_or_else(|| {
        invalid(
            format!("{} did not start from a branch", record.shown()),
            "Name the target with `--onto BRANCH`.",
        )
    })?;
    let remote = match &options.remote {
        Some(remote) => Some(remote.as_bytes()),
        None if options.pull_request => Some(settings.push_remote_of(&target, home.as_ref())?),
        None if options.push => Some(settings.remote_of(&target)?),
        None => None,
    };
    if let Some(remote) = remote
        && settings.url_of(remote)?.is_none()
    {
        let message = format!("there is no remote `{}`", printable::text(remote));
        return Err(invalid(message, "See `git remote -v`, and name one with `--remote NAME`."));
    }
    if !target.is_valid() || (remote.is_none() && git.resolve(&target)?.is_none()) {
        return Err(no_such_branch(&target));
    }
    if remote.is_none() && record.held().is_some_and(|tree| tree.branch == target) {
        return Err(invalid(
            format!("{} is the target itself", record.shown()),
            "Name another with `--onto BRANCH`.",
        ));
    }
    if !git.has_identity()? {
        let hint = "Set it with `git config user.name NAME` and `git config user.email ADDRESS`.";
        return Err(invalid("Git has no identity to commit as".into(), hint));
    }
    let check = match &options.check {
        Some(check) => Some(check.as_bytes()).filter(|check| !check.is_empty()),
        None => settings.text("interlock.check")?,
    };
    if options.keep_both && check.is_none() {
        let message = "keeping both sides can break the code, so it needs a check";
        return Err(Error::new(
            ErrorKind::Usage,
            message,
            "Add `--check CMD`, or set `interlock.check`.",
        ));
    }
    let method = Method {
        strategy: options.strategy.map_or_else(|| settings.strategy(), Ok)?,
        keeps_both: options.keep_both
            || (check.is_some() && settings.0.is_on("interlock.landkeepboth")?),
        may_revert: options.allow_revert,
        base: remote
            .map(|remote| base(registry, record, options, remote, &target, home))
            .transpose()?
            .flatten(),
    };
    Ok(Route {
        target,
        remote: remote.map(<[u8]>::to_vec),
        check: check.map(<[u8]>::to_vec),
        method,
    })
}

/// The branch that `target` is proposed for, if it is the worker's own, is new in the remote, or was so
/// for this worker.
fn base(
    registry: &Registry,
    record: &Record,
    options: &LandOptions,
    remote: &[u8],
    target: &RefName,
    home: Option<RefName>,
) -> Result<Option<RefName>> {
    let home = home.or(external::default_target(registry.common_dir()?));
    let earlier = record.landing.as_ref().map(|entry| &entry.route);
    let earlier =
        earlier.filter(|route| route.target == *target && route.remote.as_deref() == Some(remote));
    match home.filter(|home| home != target && home.is_valid()) {
        None if options.pull_request => Err(invalid(
            format!(
                "a pull request from {} has no other branch to go into",
                printable::text(target.short())
            ),
            "`--onto` names its new branch, and `--base` the one that it is for.",
        )),
        None => Ok(None),
        home if options.base.is_some() || *target == own_branch(record) => Ok(home),
        _ if let Some(base) = earlier.and_then(|route| route.method.base.clone()) => Ok(Some(base)),
        home if options.pull_request || !remote::has_branch(registry, remote, target)? => Ok(home),
        Some(_) => Ok(None),
    }
}

fn own_branch(record: &Record) -> RefName {
    match record.tree.as_ref().filter(|tree| tree.branch.is_branch()) {
        Some(tree) => tree.branch.clone(),
        None => RefName::branch(format!("interlock/{}", record.id)),
    }
}

impl Route {
    /// The ref of this repository that has the target's latest known commit.
    pub(crate) fn local_name(&self) -> RefName {
        match &self.remote {
            Some(remote) => self.target.in_remote(remote),
            None => self.target.clone(),
        }
    }

    /// The command that takes this route again.
    pub(super) fn command(&self, record: &Record, options: &LandOptions) -> String {
        let mut command = match record.is_actors() {
            true => format!("interlock land --actor={}", printable::pasteable(&record.name)),
            false => format!("interlock land {}", record.id),
        };
        let is_own_target =
            record.tree.as_ref().is_some_and(|tree| tree.target.as_ref() == Some(&self.target));
        let values = [
            ("--onto", Some(self.target.short()).filter(|_| !is_own_target)),
            ("--push --remote", self.remote.as_deref()),
            ("--base", options.base.as_ref().map(|base| base.as_bytes())),
            ("--strategy", options.strategy.map(Strategy::code).map(str::as_bytes)),
            ("--check", self.check.as_deref()),
            (
                "--message",
                options.message.as_ref().filter(|_| record.is_actors()).map(|text| text.as_bytes()),
            ),
        ];
        for (flag, value) in values {
            command.extend(
                value.map(|value| format!(" {flag}={}", printable::pasteable_bytes(value))),
            );
        }
        let flags = [
            (" --pr", options.pull_request),
            (" --keep-both", options.keep_both),
            (" --keep", options.keep),
        ];
        command.extend(flags.into_iter().filter_map(|(flag, is_on)| is_on.then_some(flag)));
        command
    }
}
