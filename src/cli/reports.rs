//! `epoch`, `status`, `doctor` and `env`.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::process::ExitStatusExt as _;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use serde_json::{Value, json};

use super::output::{self, Output};
use crate::agents::{setup, shells};
use crate::guard::git::shim;
use crate::repo::duration;
use crate::{Checkout, Epoch, Finding, Participant, Result, Severity, printable};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Shell {
    /// Any POSIX shell, such as bash or zsh
    Sh,
    /// The fish shell
    Fish,
}

pub(super) fn epoch(checkout: &Checkout, output: Output) -> Result<()> {
    let epoch = checkout.epoch()?;
    output.result(|| format!("{}\n", epoch.token()), || epoch_json(&epoch))
}

pub(super) fn epoch_json(epoch: &Epoch) -> Value {
    let chain: Value = epoch.chain().iter().map(output::path).collect();
    json!({ "root": output::path(epoch.root()), "chain": chain, "epoch": epoch.number(), "token": epoch.token() })
}

pub(super) fn status(checkout: &Checkout, output: Output) -> Result<()> {
    let status = checkout.status()?;
    // Who holds and who waits matters most just when Git cannot answer.
    let uncommitted = checkout
        .uncommitted()
        .map_err(|error| output.notice(&error.to_string()))
        .unwrap_or_default();
    let mut by_actor: BTreeMap<&str, Vec<&Path>> = BTreeMap::new();
    for (file, actor) in
        uncommitted.iter().flat_map(|file| file.actors.iter().map(move |actor| (file, actor)))
    {
        by_actor.entry(actor).or_default().push(&file.path);
    }
    let unowned: Vec<&Path> =
        uncommitted.iter().filter(|file| file.unowned).map(|file| file.path.as_path()).collect();
    let shared = super::state::Report::of(checkout)?;
    let text = || {
        let mut text =
            format!("{}, epoch {}\n", printable::path(status.epoch.root()), status.epoch.number());
        for participant in status.holders.iter().chain(&status.waiters) {
            let state = if participant.waiting { "waiting" } else { "holding" };
            let age = age(participant)
                .map(|age| format!(", for {}", duration::show(age)))
                .unwrap_or_default();
            let _ = writeln!(text, "{state}: {participant}{age}");
        }
        for command in &status.interrupted {
            let _ = writeln!(text, "interrupted: {command}");
        }
        text.push_str(&shared.text());
        if status.holders.is_empty() && status.waiters.is_empty() && !shared.has_locks() {
            text.push_str("nobody holds or waits\n");
        }
        let owned = by_actor
            .iter()
            .map(|(actor, files)| (format!("changed by {}", printable::text(actor)), files));
        for (heading, files) in
            owned.chain([("unowned".into(), &unowned)]).filter(|(_, files)| !files.is_empty())
        {
            let _ = writeln!(text, "{heading}:");
            text.extend(files.iter().map(|file| format!("  {}\n", printable::path(file))));
        }
        text
    };
    output.result(text, || {
        let mut object = epoch_json(&status.epoch);
        object["holders"] = status.holders.iter().map(participant_json).collect();
        object["waiters"] = status.waiters.iter().map(participant_json).collect();
        object["interrupted"] = status.interrupted.clone().into();
        let paths = |files: &[&Path]| files.iter().map(output::path).collect::<Value>();
        object["actors"] = by_actor
            .iter()
            .map(|(actor, files)| json!({ "actor": actor, "files": paths(files) }))
            .collect();
        object["unowned"] = paths(&unowned);
        shared.add_to(&mut object);
        object
    })
}

fn age(participant: &Participant) -> Option<Duration> {
    participant.since?.elapsed().ok()
}

fn participant_json(participant: &Participant) -> Value {
    json!({
        "kind": participant.kind.code(),
        "root": output::path(&participant.root),
        "pid": participant.pid,
        "actor": participant.actor,
        "command": participant.label,
        "seconds": age(participant).map(|age| age.as_secs_f64()),
    })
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
    let object = |finding: &Finding| json!({ "name": finding.name, "severity": finding.severity.code(), "detail": finding.detail, "hint": finding.hint });
    output.result(
        || findings.iter().map(lines).collect::<String>(),
        || json!({ "ok": works, "checks": findings.iter().map(object).collect::<Value>() }),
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
    output.result(|| lines, || json!({ "git": output::path(&git), "folder": output::path(folder) }))
}
