//! Copies what a command prints into the log, and on to whoever started the worker.
//!
//! A stream that is a terminal is handed to the command as it is, and so is not logged. The others go
//! through a pipe and a thread each. Nothing waits for such a pipe's end, which a stray process could
//! put off for ever.

use std::fs::File;
use std::io::{self, IsTerminal as _, PipeReader, PipeWriter, Read as _, Write as _};
use std::os::fd::AsFd as _;
use std::os::unix::fs::OpenOptionsExt as _;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crate::repo::discover::identity;
use crate::sys::{disk, lifeline};
use crate::workers::log::{NEWER, OLDER};

/// Writes the files that [`log`](crate::workers::log) reads.
pub(super) struct Log {
    folder: PathBuf,
    half: u64,
    /// With its length.
    file: Option<(File, u64)>,
}

impl Log {
    pub(super) fn new(folder: PathBuf, limit: u64) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self { folder, half: limit / 2, file: None }))
    }

    fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() && self.half > 0 {
            let newer = self.folder.join(NEWER);
            if self.file.as_ref().is_some_and(|&(_, length)| length >= self.half) {
                disk::rename(&newer, &self.folder.join(OLDER))?;
                self.file = None;
            }
            let (file, length) = match &mut self.file {
                Some(open) => open,
                None => self.file.insert((
                    File::options().append(true).create(true).mode(0o600).open(&newer)?,
                    0,
                )),
            };
            let (now, later) = bytes.split_at(bytes.len().min((self.half - *length) as usize));
            *length += now.len() as u64;
            file.write_all(now)?;
            bytes = later;
        }
        Ok(())
    }
}

/// Who else gets a command's output.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Audience {
    Nobody,
    /// For a step of the set-up, so that stdout is the command's alone.
    Stderr,
    Both,
}

/// The threads of one command.
pub(super) struct Pumps {
    /// Closing it tells them that all that matters is in their pipes.
    stop: Option<PipeWriter>,
    /// Hangs up when they have all ended.
    done: Receiver<()>,
}

impl Pumps {
    pub(super) fn attach(
        command: &mut Command,
        audience: Audience,
        log: &Arc<Mutex<Log>>,
    ) -> io::Result<Self> {
        let ((stopped, stop), (alive, done)) = (io::pipe()?, mpsc::channel());
        let connect = |onward: Option<File>| -> io::Result<File> {
            let onward = match onward {
                Some(terminal) if terminal.is_terminal() => return Ok(terminal),
                other => other,
            };
            let (source, sink) = io::pipe()?;
            let (log, stopped, alive) = (Arc::clone(log), stopped.try_clone()?, alive.clone());
            std::thread::Builder::new().spawn(move || {
                pump(source, onward, &log, &stopped);
                drop(alive);
            })?;
            Ok(std::os::fd::OwnedFd::from(sink).into())
        };
        let [stdout, stderr] = [io::stdout().as_fd(), io::stderr().as_fd()]
            .map(|own| own.try_clone_to_owned().map(File::from));
        let (stdout, stderr) = (stdout?, stderr?);
        // One pipe for both keeps their order.
        let is_one_file = identity(&stdout.metadata()?) == identity(&stderr.metadata()?);
        let errors = connect((audience != Audience::Nobody).then_some(stderr))?;
        let results = if audience == Audience::Both && !is_one_file {
            connect(Some(stdout))?
        } else {
            errors.try_clone()?
        };
        command.stdout(Stdio::from(results)).stderr(Stdio::from(errors));
        Ok(Self { stop: Some(stop), done })
    }

    /// For when the command and its descendants have ended. Only a reader that lags makes this wait.
    /// Returns whether they have ended too.
    pub(super) fn finish(&mut self, limit: Duration) -> bool {
        self.stop = None;
        self.done.recv_timeout(limit) == Err(mpsc::RecvTimeoutError::Disconnected)
    }
}

fn pump(mut source: PipeReader, mut onward: Option<File>, log: &Mutex<Log>, stopped: &PipeReader) {
    /// The most that a pipe can hold.
    const BACKLOG: usize = 1 << 20;
    let is_ready = |pipe: &PipeReader| lifeline::sleep([pipe.as_fd()], Duration::ZERO);
    let (mut buffer, mut since_stop) = ([0; 16 << 10], 0);
    while since_stop < BACKLOG {
        lifeline::sleep([source.as_fd(), stopped.as_fd()], Duration::MAX);
        let is_stopped = is_ready(stopped);
        let length = match is_ready(&source).then(|| source.read(&mut buffer)) {
            None if !is_stopped => continue,
            Some(Ok(length @ 1..)) => length,
            _ => return,
        };
        since_stop += if is_stopped { length } else { 0 };
        // A full disk costs the log, and not the work.
        let _ = log.lock().unwrap_or_else(PoisonError::into_inner).append(&buffer[..length]);
        // The command then finds its reader gone, as it would without us.
        if onward.as_mut().is_some_and(|onward| {
            crate::sys::fs::write_patiently(onward, &buffer[..length]).is_err()
        }) {
            return;
        }
    }
}
