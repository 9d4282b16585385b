//! `epoch`, `doctor` and `env`.

use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::process::ExitStatusExt as _;
use std::path::Path;
use std::process::ExitStatus;

use super::objects::{self, Check, Checkup, Shim};
use super::output::Output;
use crate::agents::{setup, shells};
use crate::guard::git::shim;
use crate::json::text;
use crate::{Checkout, Finding, Result, Severity, printable};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Shell {
    /// Any POSIX shell, such as bash or zsh
    Sh,
    /// The fish shell
    Fish,
}

pub(super) fn epoch(checkout: &Checkout, output: Output) -> Result<()> {
    let epoch = checkout.epoch()?;
    output.result(|| format!("{}\n", epoch.token()), || objects::Epoch::from(&epoch))
}

/// Exits with 1 if Interlock cannot work here.
pub(super) fn doctor(checkout: &Checkout, here: &Path, output: Output) -> Result<ExitStatus> {
    let mut findings = checkout.doctor()?;
    findings.extend(setup::examine(here));
    let works = findings.iter().all(|finding| finding.severity < Severity::Failure);
    let lines = |finding: &Finding| {
        let hint =
            finding.hint.as_ref().map(|hint| format!("{:18}{hint}\n", "")).unwrap_or_default();
        format!("{:8}{:10}{}\n{hint}", finding.severity.code(), finding.name, finding.detail)
    };
    let object = |finding: &Finding| Check {
        name: finding.name,
        severity: finding.severity.code().into(),
        detail: finding.detail.clone(),
        hint: finding.hint.clone(),
    };
    output.result(
        || findings.iter().map(lines).collect::<String>(),
        || Checkup { ok: works, checks: findings.iter().map(object).collect() },
    )?;
    Ok(ExitStatus::from_raw(i32::from(!works) << 8))
}

pub(super) fn env(shell: Option<Shell>, output: Output) -> Result<()> {
    let git = shim::install()?;
    let folder = git.parent().unwrap_or(&git);
    let uses_fish =
        || std::env::var_os("SHELL").is_some_and(|shell| Path::new(&shell).ends_with("fish"));
    // Each can be run again without growing PATH.
    let lines = match shell.map_or_else(uses_fish, |shell| shell == Shell::Fish) {
        true => {
            let quoted = printable::shell_word(folder.as_os_str().as_bytes());
            [b"fish_add_path --path --move ", &quoted[..], b"\n"].concat()
        }
        false => shells::put_first_on_path(folder),
    };
    output.result(|| lines, || Shim { git: text(&git), folder: text(folder) })
}
