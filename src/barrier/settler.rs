//! Settlers: what runs inside a bulk section before the change.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt as _;
use std::process::{Command, Stdio};

use super::Section;
use crate::git::command;
use crate::git::config::Config;
use crate::{Error, ErrorKind, Result, printable};

/// Finishes unfinished work before a bulk change, or refuses the change.
///
/// A closure of the same shape is a settler too.
pub trait Settler: Send + Sync {
    /// Runs inside the bulk change's `section`, which gives the chain and the epoch. Edits made
    /// and commands run through it join the section, and run no settlers again.
    ///
    /// # Errors
    ///
    /// A refusal ends the section. The caller gets [`ErrorKind::RecoveryRequired`].
    fn settle(&self, section: &Section<'_>) -> Result<(), Refusal>;
}

impl<F: Fn(&Section<'_>) -> Result<(), Refusal> + Send + Sync> Settler for F {
    fn settle(&self, section: &Section<'_>) -> Result<(), Refusal> {
        self(section)
    }
}

/// Why a settler will not let a bulk change run.
#[derive(Debug)]
pub struct Refusal {
    reason: String,
    hint: String,
}

impl Refusal {
    /// `reason` says what is unfinished, and `hint` how to finish it.
    pub fn new(reason: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { reason: reason.into(), hint: hint.into() }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.reason)
    }
}

impl std::error::Error for Refusal {}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::new(error.to_string(), error.hint())
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let message =
            format!("a settler refused the bulk change: {}", printable::text(refusal.reason));
        Self::new(ErrorKind::RecoveryRequired, message, printable::text(refusal.hint))
    }
}

/// Runs the `interlock.settler` commands, in the config's order.
pub(super) fn run_configured(section: &Section<'_>, config: &Config) -> Result<()> {
    for script in config.list("interlock.settler")? {
        let epoch = section.epoch()?;
        let chain: Vec<&OsStr> = epoch.chain().iter().map(|root| root.as_os_str()).collect();
        let mut command = Command::new("/bin/sh");
        command.arg("-c").arg(OsStr::from_bytes(script)).current_dir(epoch.root());
        command::forget_repository(&mut command);
        command
            .env("INTERLOCK_ROOT", epoch.root())
            .env("INTERLOCK_CHAIN", chain.join(OsStr::new("\n")))
            .env("INTERLOCK_EPOCH", epoch.number().to_string())
            .env("INTERLOCK_EPOCH_TOKEN", epoch.token());
        // Input and output belong to the change itself.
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
