//! `run`, `worker`, `land` and `inbox`.

mod arguments;
mod shown;

use std::io::{self, IsTerminal as _, Write};
use std::os::unix::process::ExitStatusExt as _;
use std::process::ExitStatus;

pub(super) use arguments::{Inbox, Land, Run, Worker};

use self::arguments::Receipt;
use self::shown::Row;
use super::objects::{self, Acknowledged, Log, Outcome, WorktreePath};
use super::options::Globals;
use super::{meter, output};
use crate::json;
use crate::state::task::Cancel;
use crate::sys::subreaper::{self, Side};
use crate::workers::control::Listing;
use crate::workers::land::progress::{self, View};
use crate::workers::log::{self, Which};
use crate::workers::supervisor::Starter;
use crate::workers::{self, DETACHED};
use crate::{Conflict, Error, ErrorKind, LandOptions, Result, RunOptions, printable};

fn exit(code: u8) -> ExitStatus {
    ExitStatus::from_raw(i32::from(code) << 8)
}

fn view(globals: &Globals) -> View {
    let lines = |bytes: &[u8]| {
        meter::say(&String::from_utf8_lossy(&output::for_stream(bytes, &io::stderr())))
    };
    match io::stderr().is_terminal() && !globals.output().json {
        true => View::Live { lines, standing: meter::describe },
        false => View::Notice,
    }
}

pub(super) fn run(globals: &Globals, run: Run) -> Result<ExitStatus> {
    let Run {
        name,
        from,
        in_place,
        warm,
        host,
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
        warm,
        host,
        view: (!detach).then(|| view(globals)),
    };
    let (checkout, output) = (globals.checkout(), globals.output());
    let side = detach.then(|| subreaper::detach(DETACHED)).transpose();
    let starter = match side
        .map_err(|error| Error::io("start a supervisor in", ".".as_ref(), error))?
    {
        Some(Side::Caller(status)) => return Ok(status),
        Some(Side::Detached(ready)) => Some(Box::new(move |worker: &crate::Worker| {
            let _ = output.result(|| format!("{}\n", worker.id), || objects::Worker::from(worker));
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
    let list = |rows: &[Row]| {
        output.result(|| shown::table(rows), || Vec::from_iter(rows.iter().map(Row::object)))
    };
    match action {
        Worker::List { all, branches, size } => {
            let rows = || -> Result<Vec<Row>> {
                let workers = workers::control::list_with_stats(
                    &checkout.registry()?,
                    Listing { all, branches },
                )?;
                // A worktree that cannot be read goes without, as it does without its counts.
                let conflicts = checkout.conflicts().unwrap_or_default();
                Ok(workers
                    .into_iter()
                    .map(|worker| Row::measured(worker, size, &conflicts))
                    .collect())
            };
            list(&output.with_progress("counting", rows)?)?;
        }
        Worker::Path { id } => {
            let worker = checkout.worker(&id)?;
            let top = worker.worktree.as_ref().ok_or_else(|| {
                let message = format!("{} has no worktree", printable::text(&worker.name));
                Error::new(ErrorKind::Invalid, message, "See `interlock worker list`.")
            })?;
            let line = [top.as_os_str().as_encoded_bytes(), b"\n"].concat();
            output.result(
                || output::for_stream(&line, &io::stdout()),
                || WorktreePath { path: json::text(top) },
            )?;
        }
        Worker::Show { id } => {
            let worker = checkout.worker(&id)?;
            output.result(|| shown::details(&worker), || objects::Worker::from(&worker))?;
        }
        Worker::Wait { ids, wait } => {
            let ended = output.with_progress("waiting", || checkout.wait_for_workers(ids, wait))?;
            list(&Vec::from_iter(ended.iter().cloned().map(Row::bare)))?;
            return Ok(exit(u8::from(!ended.iter().all(crate::Worker::is_success))));
        }
        Worker::Logs { id, follow, check } => {
            let (registry, mut printer) =
                (checkout.registry()?, LogPrinter { json: output.json, is_gone: false });
            let copied = match check {
                true => progress::copy(&registry, &id, follow, &mut printer),
                false => log::copy(
                    &registry,
                    &id,
                    if follow { Which::Follow } else { Which::SoFar },
                    &mut printer,
                ),
            };
            copied.or_else(|error| if printer.is_gone { Ok(()) } else { Err(error) })?;
        }
        Worker::Diff { id, stat: true } => {
            let files = workers::diff::stat(&checkout.registry()?, &id)?;
            output.result(|| shown::stat(&files), || shown::file_counts(&files))?;
        }
        Worker::Diff { id, .. } => crate::cli::diff::print(globals, &checkout.worker_diff(&id)?)?,
        Worker::Cancel { id } => {
            let worker = checkout.cancel_worker(&id)?;
            output.result(|| format!("{}\n", worker.state), || objects::Worker::from(&worker))?;
        }
        Worker::Remove { id: None, .. } => {
            let removed = output.with_progress("removing", || checkout.remove_landed_workers())?;
            let line =
                |worker: &crate::Worker| format!("removed {}\n", printable::text(&worker.name));
            output.result(
                || removed.iter().map(line).collect::<String>(),
                || Vec::from_iter(removed.iter().map(objects::Worker::from)),
            )?;
        }
        Worker::Remove { id: Some(id), force, .. } => {
            let worker = if force {
                checkout.force_remove_worker(&id)
            } else {
                checkout.remove_worker(&id)
            }?;
            output.result(String::new, || objects::Worker::from(&worker))?;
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
            true => json::line(&Log { log: objects::lossy(bytes) }).into_bytes(),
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
    let (id, all, actor) = (land.id, land.all, land.actor);
    let options = LandOptions {
        check: land.check,
        onto: land.onto,
        push: land.push,
        remote: land.remote,
        message: land.message,
        no_verify: land.no_verify,
        keep: land.keep,
        wait: land.wait,
        strategy: land.strategy,
        pull_request: land.pr,
        base: land.base,
        keep_both: land.keep_both,
        allow_revert: land.allow_revert,
        view: Some(view(globals)),
    };
    let (checkout, output) = (globals.checkout(), globals.output());
    let line = |landing| shown::landing(landing) + "\n";
    if !all {
        let work = || match &actor {
            Some(name) => checkout.land_actor(name, options.clone()),
            None => workers::land::one(
                &checkout.registry()?,
                id.as_deref(),
                &options,
                &Cancel::default(),
            ),
        };
        let landing = output.with_progress("landing", work)?;
        return output
            .result(|| shown::landing(&landing) + "\n", || objects::Landing::from(&landing))
            .map(|()| exit(0));
    }
    let outcomes = output.with_progress("landing", || checkout.land_all(options))?;
    let landed = || outcomes.iter().flatten();
    output.result(
        || landed().map(line).collect::<String>(),
        || Vec::from_iter(landed().map(objects::Landing::from)),
    )?;
    if outcomes.is_empty() {
        output.notice("no worker that has succeeded is left to land");
    }
    let failures: Vec<&Error> =
        outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    failures.iter().for_each(|error| output.error(error));
    Ok(exit(failures.first().map_or(0, |error| error.kind().exit_code())))
}

pub(super) fn conflicts(globals: &Globals) -> Result<()> {
    let (checkout, output) = (globals.checkout(), globals.output());
    let all = output.with_progress("merging", || checkout.conflicts())?;
    if all.is_empty() && !output.json {
        output.notice("no worktree conflicts with another, or with its target");
    }
    let object = |one: &Conflict| objects::Conflict {
        between: one.between.to_vec(),
        paths: json::texts(&one.paths),
    };
    output.result(
        || all.iter().map(shown::conflict).collect::<String>(),
        || Vec::from_iter(all.iter().map(object)),
    )
}

pub(super) fn inbox(globals: &Globals, inbox: Inbox) -> Result<()> {
    let (checkout, output) = (globals.checkout(), globals.output());
    if let Some(Receipt::Ack { ids }) = inbox.receipt {
        ids.iter().try_for_each(|id| checkout.acknowledge_outcome(id))?;
        return output.result(String::new, || Acknowledged { acknowledged: ids });
    }
    let deliveries = match inbox.peek {
        true => checkout.peek_outcomes(inbox.limit)?,
        false => checkout.take_outcomes(inbox.limit, inbox.visibility)?,
    };
    output.result(
        || deliveries.iter().map(shown::delivery).collect::<String>(),
        || Vec::from_iter(deliveries.iter().map(Outcome::from)),
    )
}
