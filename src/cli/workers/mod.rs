//! `run`, `worker`, `land` and `inbox`.

mod arguments;
mod shown;

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt as _;
use std::process::ExitStatus;

pub(super) use arguments::{Inbox, Land, Run, Worker};
use serde_json::{Value, json};

use self::arguments::Receipt;
use super::options::Globals;
use super::output;
use crate::state::task::Cancel;
use crate::sys::subreaper::{self, Side};
use crate::workers::log::{self, Which};
use crate::workers::supervisor::Starter;
use crate::workers::{self, DETACHED};
use crate::{Delivery, Error, LandOptions, Result, RunOptions};

fn exit(code: u8) -> ExitStatus {
    ExitStatus::from_raw(i32::from(code) << 8)
}

pub(super) fn run(globals: &Globals, run: Run) -> Result<ExitStatus> {
    let Run {
        name,
        from,
        in_place,
        resume,
        detach,
        timeout,
        grace,
        retries,
        coalesce,
        land,
        check,
        notify,
        command,
    } = run;
    let options = RunOptions {
        name,
        from,
        in_place,
        resume,
        timeout,
        grace,
        retries,
        coalesce,
        land,
        check,
        notify,
        program: None,
    };
    let (checkout, output) = (globals.checkout(), globals.output());
    let side = detach.then(|| subreaper::detach(DETACHED)).transpose();
    let starter =
        match side.map_err(|error| Error::io("start a supervisor in", ".".as_ref(), error))? {
            Some(Side::Caller(status)) => return Ok(status),
            Some(Side::Detached(ready)) => Some(Box::new(move |worker: &crate::Worker| {
                let _ = output.result(|| format!("{}\n", worker.id), || worker.to_json());
                ready.notify_ready();
            }) as Starter<'_>),
            None => None,
        };
    let (status, landing) = checkout.supervise(&command, &options, starter)?;
    landing.inspect(|landing| output.notice(&shown::landing(landing)));
    Ok(status)
}

pub(super) fn worker(globals: &Globals, action: Worker) -> Result<ExitStatus> {
    let (checkout, output) = (globals.checkout(), globals.output());
    let list = |workers: &[crate::Worker]| {
        output.result(
            || shown::table(workers),
            || workers.iter().map(crate::Worker::to_json).collect(),
        )
    };
    match action {
        Worker::List { all } => {
            list(&if all { checkout.all_workers() } else { checkout.workers() }?)?
        }
        Worker::Show { id } => {
            let worker = checkout.worker(&id)?;
            output.result(|| shown::details(&worker), || worker.to_json())?;
        }
        Worker::Wait { ids, wait } => {
            let ended = output.with_progress("waiting", || checkout.wait_for_workers(ids, wait))?;
            list(&ended)?;
            return Ok(exit(u8::from(!ended.iter().all(crate::Worker::is_success))));
        }
        Worker::Logs { id, follow, check } => {
            let which = if check {
                Which::Check
            } else if follow {
                Which::Follow
            } else {
                Which::SoFar
            };
            let mut printer = LogPrinter { json: output.json, is_gone: false };
            log::copy(&checkout.registry()?, &id, which, &mut printer)
                .or_else(|error| if printer.is_gone { Ok(()) } else { Err(error) })?;
        }
        Worker::Diff { id } => crate::cli::diff::print(globals, &checkout.worker_diff(&id)?)?,
        Worker::Cancel { id } => {
            let worker = checkout.cancel_worker(&id)?;
            output.result(|| format!("{}\n", worker.state), || worker.to_json())?;
        }
        Worker::Remove { id, force } => {
            let worker = if force {
                checkout.force_remove_worker(&id)
            } else {
                checkout.remove_worker(&id)
            }?;
            output.result(String::new, || worker.to_json())?;
        }
    }
    Ok(ExitStatus::default())
}

/// Prints each piece of a log: for a terminal as text, and under `--json` as one object a line.
struct LogPrinter {
    json: bool,
    is_gone: bool,
}

impl Write for LogPrinter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut stdout = io::stdout().lock();
        let shown = match self.json {
            true => format!("{}\n", json!({ "log": String::from_utf8_lossy(bytes) })).into_bytes(),
            false => output::for_stream(bytes, &stdout),
        };
        let written = stdout.write_all(&shown).and_then(|()| stdout.flush());
        self.is_gone =
            written.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
        written.map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn land(globals: &Globals, land: Land) -> Result<ExitStatus> {
    let Land { id, all, check, onto, push, remote, message, no_verify, keep, wait } = land;
    let options = LandOptions { check, onto, push, remote, message, no_verify, keep, wait };
    let (checkout, output) = (globals.checkout(), globals.output());
    let line = |landing| shown::landing(landing) + "\n";
    if !all {
        let work = || {
            workers::land::one(&checkout.registry()?, id.as_deref(), &options, &Cancel::default())
        };
        let landing = output.with_progress("landing", work)?;
        return output
            .result(|| shown::landing(&landing) + "\n", || shown::landing_json(&landing))
            .map(|()| exit(0));
    }
    let outcomes = output.with_progress("landing", || checkout.land_all(options))?;
    let landed = || outcomes.iter().flatten();
    output.result(
        || landed().map(line).collect::<String>(),
        || landed().map(shown::landing_json).collect(),
    )?;
    if outcomes.is_empty() {
        output.notice("no worker that has succeeded is left to land");
    }
    let failures: Vec<&Error> =
        outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    failures.iter().for_each(|error| output.error(error));
    Ok(exit(failures.first().map_or(0, |error| error.kind().exit_code())))
}

pub(super) fn inbox(globals: &Globals, inbox: Inbox) -> Result<()> {
    let (checkout, output) = (globals.checkout(), globals.output());
    if let Some(Receipt::Ack { ids }) = inbox.receipt {
        ids.iter().try_for_each(|id| checkout.acknowledge_outcome(id))?;
        return output.result(String::new, || json!({ "acknowledged": ids }));
    }
    let deliveries = match inbox.peek {
        true => checkout.peek_outcomes(inbox.limit)?,
        false => checkout.take_outcomes(inbox.limit, inbox.visibility)?,
    };
    output.result(
        || deliveries.iter().map(shown::delivery).collect::<String>(),
        || deliveries.iter().map(Delivery::to_json).collect::<Value>(),
    )
}
