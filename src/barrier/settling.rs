//! What happens once a section is held and before its caller's work starts: the epoch is checked or
//! advanced, and settlers finish unfinished work.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::process::{Command, Stdio};

use super::epoch;
use super::flag::Level;
use super::refusal::Refusal;
use super::section::{Request, RunOnDrop, Section};
use crate::git::{self, Config};
use crate::{Result, printable};

impl Section<'_> {
    /// If a dead writer's work has to be settled first, returns the request with which to enter again.
    pub(super) fn request_to_retry(&self) -> Option<Request> {
        let request = &self.admission.request;
        let may_write = request.level.is_some() && !self.is_bulk() && !request.recovering;
        (may_write && request.caller.duties?.has_unfinished(self)).then(|| request.clone())
    }

    /// Does what comes between admission and the caller's work.
    pub(super) fn begin(&mut self) -> Result<()> {
        self.settle()?;
        // The paths are freed, since there may be very many and the locks need only their hashes.
        self.admission.request.paths = None;
        let wants_checkpoint =
            self.admission.request.options.checkpoint && self.is_bulk() && self.found().is_some();
        if let Some(duties) = self.caller().duties.filter(|_| wants_checkpoint) {
            self.epilogue = RunOnDrop(Some(duties.checkpoint(self)?));
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        let admission = &self.admission;
        if let Some(token) = &admission.request.options.epoch {
            self.epoch()?.require(token)?;
        }
        let duties = admission.request.caller.duties;
        if let (Some(duties), Some(paths), false) =
            (duties, &admission.request.paths, admission.request.options.paths.is_empty())
        {
            self.epilogue = RunOnDrop(duties.watch(self, paths)?);
        }
        let admission = &self.admission;
        let (Some(chain), Some(board), true) =
            (&admission.chain, admission.own_board(), self.is_bulk())
        else {
            return Ok(());
        };
        epoch::start(chain.own(), &admission.boards, board)?;
        duties.map_or(Ok(()), |duties| duties.before_bulk(self))?;

        let already_settled =
            admission.party.claims[board].ancestors.iter().any(|&(_, level)| level >= Level::Bulk);
        if already_settled
            || admission
                .request
                .lineage
                .settling()
                .any(|section| admission.party.has_joined(section))
        {
            return Ok(());
        }
        let config = Config::of(chain.own())?;
        self.settling = true;
        for settler in &self.caller().settlers {
            settler.settle(self)?;
        }
        run_configured_settlers(self, &config)?;
        self.settling = false;
        Ok(())
    }
}

/// Runs the `interlock.settler` commands, in the config's order.
fn run_configured_settlers(section: &Section<'_>, config: &Config) -> Result<()> {
    for script in config.list("interlock.settler")? {
        let epoch = section.epoch()?;
        let chain: Vec<&OsStr> = epoch.chain().iter().map(|root| root.as_os_str()).collect();
        let mut command = Command::new("/bin/sh");
        command.arg("-c").arg(OsStr::from_bytes(script)).current_dir(epoch.root());
        git::clear_repository_variables(&mut command);
        command
            .env("INTERLOCK_ROOT", epoch.root())
            .env("INTERLOCK_CHAIN", chain.join(OsStr::new("\n")))
            .env("INTERLOCK_EPOCH", epoch.number().to_string())
            .env("INTERLOCK_EPOCH_TOKEN", epoch.token());
        // Standard input and output are left to the bulk change's own command.
        command.stdin(Stdio::null()).stdout(std::io::stderr());
        let status = section.run(command)?;
        if !status.success() {
            let reason = format!("`{}` ended with {status}", printable::text(script));
            let hint = "Finish what it reports, then retry. `git config --show-origin --get-all interlock.settler` lists the settlers.";
            return Err(Refusal::new(reason, hint).into());
        }
    }
    Ok(())
}
