//! The branch that is landed on, in this repository or in a remote.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use super::LandOptions;
use crate::barrier::Level;
use crate::commit::advance::{self, Advance, Outcome};
use crate::git::command::Launcher;
use crate::git::{objects, worktrees};
use crate::printable::{self, some_of};
use crate::repo::site::Site;
use crate::workers::record::{Record, Route, as_path, short};
use crate::workers::{Registry, bounded, log};
use crate::{Error, ErrorKind, Result};

pub(super) fn route(registry: &Registry, record: &Record, options: &LandOptions) -> Result<Route> {
    let settings = &registry.settings;
    let invalid = |message: String, hint: &str| Error::new(ErrorKind::Invalid, message, hint);
    let chosen =
        options.onto.as_ref().map(|name| [b"refs/heads/", short(name.as_bytes())].concat());
    let target =
        chosen.or(record.tree.as_ref().and_then(|tree| tree.target.clone())).ok_or_else(|| {
            invalid(
                format!("{} did not start from a branch", record.shown()),
                "Name the target with `--onto BRANCH`.",
            )
        })?;
    let name = String::from_utf8_lossy(short(&target));
    let remote = match &options.remote {
        Some(remote) => Some(remote.as_bytes()),
        None if options.push => {
            Some(settings.text(&format!("branch.{name}.remote"))?.unwrap_or(b"origin"))
        }
        None => None,
    };
    if let Some(remote) = remote.map(String::from_utf8_lossy)
        && settings.text(&format!("remote.{remote}.url"))?.is_none()
    {
        let message = format!("there is no remote `{}`", printable::text(&*remote));
        return Err(invalid(message, "See `git remote -v`, and name one with `--remote NAME`."));
    }
    let is_wellformed = gix_validate::reference::name(target[..].into()).is_ok();
    if !is_wellformed
        || (remote.is_none() && objects::resolve(&registry.git()?, &target)?.is_none())
    {
        return Err(no_such_branch(&target));
    }
    if !registry.git()?.ask(["var", "GIT_COMMITTER_IDENT"])?.status.success() {
        let hint = "Set it with `git config user.name NAME` and `git config user.email ADDRESS`.";
        return Err(invalid("Git has no identity to commit as".into(), hint));
    }
    let check = match &options.check {
        Some(check) => Some(check.as_bytes()).filter(|check| !check.is_empty()),
        None => settings.text("interlock.check")?,
    };
    Ok(Route { target, remote: remote.map(<[u8]>::to_vec), check: check.map(<[u8]>::to_vec) })
}

fn no_such_branch(target: &[u8]) -> Error {
    let message = format!("there is no branch `{}`", printable::text(short(target)));
    Error::new(ErrorKind::Invalid, message, "Name the target with `--onto BRANCH`.")
}

impl Route {
    /// The ref of this repository that has the target's latest known commit.
    pub(crate) fn local_name(&self) -> Vec<u8> {
        match &self.remote {
            Some(remote) => [b"refs/remotes/", &remote[..], b"/", short(&self.target)].concat(),
            None => self.target.clone(),
        }
    }
}

pub(super) struct Target<'a> {
    registry: &'a Registry,
    route: &'a Route,
    git: Launcher,
    /// Folders where a checkout may be.
    hints: Vec<PathBuf>,
}

impl<'a> Target<'a> {
    pub(super) fn new(registry: &'a Registry, route: &'a Route, batch: &[Record]) -> Result<Self> {
        let sources = batch.iter().map(|record| as_path(&record.source));
        let hints = sources.chain([registry.site.root()]).map(Path::to_owned).collect();
        Ok(Self { registry, route, git: registry.git()?, hints })
    }

    pub(super) fn tip(&self) -> Result<String> {
        let name = self.route.local_name();
        if let Some(remote) = &self.route.remote {
            let refs = [b"+", &self.route.target[..], b":", &name].concat();
            let options = "fetch --quiet --no-tags --no-write-fetch-head --no-recurse-submodules --no-auto-gc";
            if let Some(why) = self.over_network(options, [b"--", remote, &refs])? {
                let [remote, branch] =
                    [remote, short(&self.route.target)].map(printable::pasteable_bytes);
                let hint = format!(
                    "Check it with `git ls-remote {remote} {branch}`. If the branch is missing, push it first."
                );
                return Err(Error::new(ErrorKind::Unavailable, format!("`git fetch` {why}"), hint));
            }
        } else {
            for site in self.checkouts()?.iter().filter(|site| site.branch() == self.route.target) {
                advance::settle_at(self.registry.request(site.root(), Level::Bulk, "land")?, site)?;
            }
        }
        objects::resolve(&self.git, &name)?.ok_or_else(|| no_such_branch(&self.route.target))
    }

    /// A worker that started from the local branch brings that branch's commits along.
    pub(super) fn tell_what_else_is_pushed(&self, old: &str, new: &str) -> Result<()> {
        let local =
            self.route.remote.as_ref().map(|_| objects::resolve(&self.git, &self.route.target));
        if let Some(local) = local.transpose()?.flatten() {
            let shared = objects::text(&self.git.ask(["merge-base", &local, new])?.stdout);
            if !shared.is_empty() && !objects::is_ancestor(&self.git, &shared, old)? {
                let name = printable::text(short(&self.route.target));
                self.registry.caller.tell(&format!(
                    "this also pushes the commits of the local {name} up to {shared:.12}"
                ));
            }
        }
        Ok(())
    }

    pub(super) fn advance(&self, old: &str, new: &str, group: &[Record]) -> Result<Outcome> {
        let reason = format!("land {}", some_of(group.iter().map(|record| &record.name)));
        let advance =
            Advance { branch: self.route.target.clone(), old: old.into(), new: new.into(), reason };
        self.registry.milestone("land-advance")?;
        let Some(remote) = &self.route.remote else { return self.advance_here(&advance) };
        let lease = [b"--force-with-lease=", &advance.branch[..], b":", old.as_bytes()].concat();
        let refs = [new.as_bytes(), b":", &advance.branch].concat();
        if let Some(why) =
            self.over_network("push --quiet --no-follow-tags", [&lease, b"--", remote, &refs])?
        {
            // It may have gone through all the same.
            match self.tip()? {
                tip if tip == old => {
                    return Err(Error::new(ErrorKind::Conflict, format!("`git push` {why}"), ""));
                }
                tip if !objects::is_ancestor(&self.git, new, &tip)? => return Ok(Outcome::Moved),
                _ => {}
            }
        }
        self.follow(advance);
        Ok(Outcome::Done)
    }

    /// Fast-forwards the local branch after a push. The landing stands whatever happens here.
    fn follow(&self, pushed: Advance) {
        let attempt = || match objects::resolve(&self.git, &pushed.branch)? {
            None => Ok(Outcome::Done),
            Some(old) if objects::is_ancestor(&self.git, &old, &pushed.new)? => {
                self.advance_here(&Advance { old, ..pushed.clone() })
            }
            Some(_) => Ok(Outcome::Moved),
        };
        if !matches!(attempt(), Ok(Outcome::Done)) {
            let name = printable::text(short(&pushed.branch));
            self.registry
                .caller
                .tell(&format!("the local {name} could not follow; `git pull` updates it"));
        }
    }

    fn advance_here(&self, advance: &Advance) -> Result<Outcome> {
        const MOST_LOOKS: usize = 4;
        let registry = self.registry;
        for _ in 0..MOST_LOOKS {
            let checkouts = self.checkouts()?;
            let open: Vec<&Site> =
                checkouts.iter().filter(|site| site.branch() == advance.branch).collect();
            let outcome = match open[..] {
                [site] => advance.with_checkout(
                    registry.request(site.root(), Level::Bulk, &advance.reason)?,
                    site,
                )?,
                [] => self.advance_alone(advance, &checkouts)?,
                _ => {
                    let tops = some_of(open.iter().map(|site| site.root().as_os_str().as_bytes()));
                    return Err(Error::new(
                        ErrorKind::Conflict,
                        format!("the target is open in both {tops}"),
                        "",
                    ));
                }
            };
            if !matches!(outcome, Outcome::Switched) {
                return Ok(outcome);
            }
        }
        Ok(Outcome::Switched)
    }

    fn advance_alone(&self, advance: &Advance, checkouts: &[Site]) -> Result<Outcome> {
        let (registry, common_dir) = (self.registry, self.registry.common_dir()?);
        // A worker stays on its branch, and its long rebase should hold up no landing.
        let home = crate::workers::worktree::home(registry)?;
        let held: Vec<&Path> =
            checkouts.iter().map(Site::root).filter(|top| top.parent() != Some(&home)).collect();
        let mut request = registry.request(common_dir, Level::Edit, &advance.reason)?;
        request.level = None;
        advance.alone(request, common_dir, &held, || self.checkouts().unwrap_or_default())
    }

    fn checkouts(&self) -> Result<Vec<Site>> {
        let hints: Vec<&Path> = self.hints.iter().map(PathBuf::as_path).collect();
        Ok(worktrees::all(self.registry.common_dir()?, &hints))
    }

    /// How it failed, if it did.
    fn over_network<const N: usize>(
        &self,
        options: &str,
        operands: [&[u8]; N],
    ) -> Result<Option<String>> {
        let words = options.split(' ').map(str::as_bytes).chain(operands).map(OsStr::from_bytes);
        let (mut command, output) = (self.git.quiet(words), log::Spool::new()?);
        command.stdout(output.stream()?).stderr(output.stream()?);
        let failure = bounded::run(
            command,
            self.registry.settings.check_timeout()?,
            &[],
            &self.registry.caller,
        )?;
        Ok(failure.map(|how| format!("{how}:{}", output.last_words())))
    }
}
