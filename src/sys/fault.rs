//! The seam for faults. It is compiled into debug builds only.
//!
//! `INTERLOCK_FAULT` holds rules, one a line. A step is its number from 1, or `NAME#N` for the Nth
//! step of that name. The steps are those of `disk.rs`, `atomic.rs` and `backoff.rs`.
//!
//! | Rule | Effect |
//! |---|---|
//! | `fail STEP` | That step fails with EIO. |
//! | `full STEP` | From that step on, whatever needs space fails with ENOSPC. |
//! | `kill STEP` | The process is killed before that step. |
//! | `run STEP SCRIPT` | A shell runs SCRIPT before that step. |
//! | `lacks NAME` | Steps of that name fail with EINVAL. |
//! | `trace FILE` | Each step is appended to FILE: its name, its paths and what it stores in hexadecimal, separated by tabs. |

use std::collections::HashMap;
use std::io::{self, Write as _};
use std::path::Path;
use std::sync::{LazyLock, Mutex, PoisonError};

const VARIABLE: &str = "INTERLOCK_FAULT";

#[derive(Default)]
struct Progress {
    steps: usize,
    by_name: HashMap<&'static str, usize>,
    is_full: bool,
}

pub(super) fn before(name: &'static str, paths: &[&Path], data: &[u8]) -> io::Result<()> {
    static RULES: LazyLock<String> = LazyLock::new(|| std::env::var(VARIABLE).unwrap_or_default());
    static PROGRESS: LazyLock<Mutex<Progress>> = LazyLock::new(Mutex::default);
    if RULES.is_empty() {
        return Ok(());
    }
    let mut progress = PROGRESS.lock().unwrap_or_else(PoisonError::into_inner);
    progress.steps += 1;
    let occurrence = *progress.by_name.entry(name).and_modify(|count| *count += 1).or_insert(1);
    let spellings = [progress.steps.to_string(), format!("{name}#{occurrence}")];
    let mut trace = None;
    for rule in RULES.lines() {
        let mut words = rule.splitn(3, ' ');
        let (effect, subject, rest) =
            (words.next(), words.next().unwrap_or_default(), words.next().unwrap_or_default());
        let is_now = spellings.iter().any(|spelling| spelling == subject);
        match effect {
            Some("fail") if is_now => return Err(io::Error::from_raw_os_error(libc::EIO)),
            Some("full") if is_now => progress.is_full = true,
            Some("kill") if is_now => rustix::process::kill_process(
                rustix::process::getpid(),
                rustix::process::Signal::KILL,
            )?,
            Some("run") if is_now => drop(
                std::process::Command::new("sh")
                    .args(["-c", rest])
                    .env_remove(VARIABLE)
                    .status()?,
            ),
            Some("lacks") if subject == name => {
                return Err(io::Error::from_raw_os_error(libc::EINVAL));
            }
            Some("trace") => trace = Some(subject),
            _ => {}
        }
    }
    let action = name.trim_start_matches("temp-");
    if progress.is_full && matches!(action, "mkdir" | "create" | "symlink" | "write") {
        return Err(io::Error::from_raw_os_error(libc::ENOSPC));
    }
    if let Some(file) = trace {
        let line =
            paths.iter().fold(name.to_owned(), |line, path| format!("{line}\t{}", path.display()));
        let data: String = data.iter().map(|byte| format!("{byte:02x}")).collect();
        std::fs::File::options()
            .append(true)
            .create(true)
            .open(file)?
            .write_all(format!("{line}\t{data}\n").as_bytes())?;
    }
    Ok(())
}
