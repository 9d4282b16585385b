//! The latest run under a key, and where it is kept. The encoding is part of the format.

use std::os::unix::process::ExitStatusExt as _;
use std::process::ExitStatus;
use std::{fs, io};

use super::Outcome;
use crate::repo::state::State;
use crate::state::client::{Client, Store, file_name, publish, wall_clock};
use crate::state::lock::Lock;
#[cfg(feature = "postgres")]
use crate::store::records::Access;
use crate::store::records::millis;
use crate::{Error, ErrorKind, Result, printable};

pub(super) const FOLDER: &str = "once";
const MAGIC: &[u8; 7] = b"ionce\0\0";
const VERSION: u8 = 1;
const STILL_RUNNING: u64 = u64::MAX;
/// How long a run stays after it has expired, for those who waited for it.
pub(super) const LINGERS: u64 = 86_400_000;

#[derive(Debug, PartialEq)]
pub(super) struct Run {
    pub(super) key: String,
    pub(super) id: u64,
    pub(super) command: [u8; 32],
    /// Milliseconds since 1970, on the store's clock.
    pub(super) written: u64,
    pub(super) keep: u64,
    /// `None` until it has ended.
    pub(super) outcome: Option<Outcome>,
}

impl Run {
    /// The run under `key`, and the time.
    pub(super) fn read(client: &Client, key: &str) -> Result<(Option<Self>, u64)> {
        let (bytes, now) = match &client.store {
            Store::Local(state) => (read_file(state, &file_name(key))?, millis(wall_clock())),
            #[cfg(feature = "postgres")]
            Store::Server(_) => client.transaction(Access::Shared, |reading| {
                let sql = "SELECT run FROM runs WHERE namespace = $1 AND key = $2";
                let rows = reading.query(sql, [key.into()])?;
                Ok((rows.first().map(|row| row.bytes(0).to_vec()), reading.now))
            })?,
        };
        let unreadable = || {
            let message = format!(
                "the run of `{}` is damaged, or from a newer Interlock",
                printable::text(key)
            );
            Error::new(ErrorKind::Invalid, message, "Upgrade Interlock, or use another key.")
        };
        Ok((bytes.map(|bytes| Self::decode(bytes).ok_or_else(unreadable)).transpose()?, now))
    }

    /// Stamps it and stores it durably, unless `lock` has been lost.
    #[cfg_attr(not(feature = "postgres"), allow(unused_variables))]
    pub(super) fn write(&mut self, client: &Client, lock: &Lock) -> Result<()> {
        match &client.store {
            Store::Local(state) => {
                self.written = millis(wall_clock());
                let path = state.create_folder(FOLDER)?.join(file_name(&self.key));
                let [stdout, stderr] = self.streams();
                // A result is often a credential.
                publish(state, &path, &[&self.head(), stderr, stdout], 0o600)
            }
            #[cfg(feature = "postgres")]
            Store::Server(_) => client.transaction(Access::Exclusive, |turn| {
                if !crate::state::lock::is_held(client, turn, lock.fence())? {
                    let message = "the lease on the key has ended";
                    return Err(Error::new(ErrorKind::Fenced, message, "Run the command again."));
                }
                self.written = turn.now;
                let [stdout, stderr] = self.streams();
                let bytes = [&self.head(), stderr, stdout].concat();
                let long_ago = turn.now.saturating_sub(LINGERS);
                turn.query(
                    "DELETE FROM runs WHERE namespace = $1 AND expires < $2",
                    [long_ago.into()],
                )?;
                turn.query(
                    "INSERT INTO runs VALUES ($1, $2, $3, $4)
                     ON CONFLICT (namespace, key) DO UPDATE SET expires = $3, run = $4",
                    [self.key.as_str().into(), self.expires().into(), bytes.as_slice().into()],
                )
                .map(drop)
            }),
        }
    }

    pub(super) fn expires(&self) -> u64 {
        self.written.saturating_add(self.keep)
    }

    fn streams(&self) -> [&[u8]; 2] {
        self.outcome.as_ref().map_or([&[], &[]], |outcome| [&outcome.stdout, &outcome.stderr])
    }

    /// What comes before stderr and stdout.
    fn head(&self) -> Vec<u8> {
        let status =
            self.outcome.as_ref().map(|outcome| u64::from(outcome.status.into_raw() as u32));
        let [stdout, stderr] = self.streams().map(|stream| stream.len() as u64);
        let (status, key) = (status.unwrap_or(STILL_RUNNING), self.key.as_bytes());
        let words = [self.id, self.written, self.keep, status, key.len() as u64, stderr, stdout];
        [MAGIC, &[VERSION][..], &self.command, &words.map(u64::to_le_bytes).concat(), key].concat()
    }

    pub(super) fn decode(mut bytes: Vec<u8>) -> Option<Self> {
        let rest = bytes.strip_prefix(MAGIC)?.strip_prefix(&[VERSION])?;
        let (&command, rest) = rest.split_first_chunk()?;
        let (words, rest) = rest.split_first_chunk::<56>()?;
        let [id, written, keep, status, key, stderr, stdout] =
            std::array::from_fn(|at| u64::from_le_bytes(words.as_chunks().0[at]));
        let (key, rest) = rest.split_at_checked(key as usize)?;
        let (stderr, rest) = rest.split_at_checked(stderr as usize)?;
        let (key, stderr) = (String::from_utf8(key.to_vec()).ok()?, stderr.to_vec());
        let start = (rest.len() as u64 == stdout).then_some(bytes.len() - rest.len())?;
        bytes.drain(..start);
        let outcome = (status != STILL_RUNNING).then(|| Outcome {
            status: ExitStatus::from_raw(status as i32),
            stdout: bytes,
            stderr,
            ran: false,
        });
        Some(Self { key, id, command, written, keep, outcome })
    }
}

fn read_file(state: &State, name: &str) -> Result<Option<Vec<u8>>> {
    let path = state.path().join(FOLDER).join(name);
    match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(|error| Error::io("read", &path, error)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_reads_back_whole_or_not_at_all() {
        let (status, stdout, stderr) = (ExitStatus::from_raw(256), b"out".into(), b"\xff".into());
        let outcome = Some(Outcome { status, stdout, stderr, ran: false });
        let run = Run { key: "k".into(), id: 1, command: [2; 32], written: 3, keep: 4, outcome };
        let bytes = [&run.head()[..], b"\xffout"].concat();
        for length in 0..bytes.len() {
            assert_eq!(Run::decode(bytes[..length].to_vec()), None);
        }
        assert_eq!(Run::decode(bytes), Some(run));
    }
}
