//! Writes the library's `tracing` events where `INTERLOCK_LOG` says.
//!
//! An event may name paths, refs and actors. It never holds a file's content, a user's command line
//! or an error's message, since the last two can quote content.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt as _;
use std::path::Path;
use std::sync::Arc;
use std::{env, io};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::layer::SubscriberExt as _;

use crate::printable;

/// Starts logging if the user has asked for it. The span must stay entered until the process ends.
pub(super) fn start() -> Option<tracing::span::EnteredSpan> {
    let value = env::var_os("INTERLOCK_LOG")?;
    let writer = match value.as_encoded_bytes() {
        b"" | b"0" | b"false" | b"off" => return None,
        name if name.contains(&b'/') => file(value.as_ref())?,
        _ => BoxMakeWriter::new(io::stderr),
    };
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).log_internal_errors(false);
    // The events of other crates are left out: they hold whole requests and rows.
    let ours = Targets::new().with_target("interlock", LevelFilter::TRACE);
    let subscriber = tracing_subscriber::registry().with(lines).with(ours);
    tracing::subscriber::set_global_default(subscriber).ok()?;
    let span = tracing::info_span!("process", pid = std::process::id()).entered();
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "start");
    Some(span)
}

/// Each event is one appending write, so many processes can share the file.
fn file(path: &Path) -> Option<BoxMakeWriter> {
    // A relative path would leave a log in every folder where a hook or a worker runs.
    let opened = if path.is_absolute() {
        File::options().append(true).create(true).mode(0o600).open(path)
    } else {
        Err(io::Error::other("the path must be absolute"))
    };
    // A log that cannot be written is no reason to stop the command.
    let warn = |error: &io::Error| {
        let warning =
            format!("interlock: INTERLOCK_LOG: cannot open {}: {error}\n", printable::path(path));
        let _ = io::Write::write_all(&mut io::stderr(), warning.as_bytes());
    };
    opened.inspect_err(warn).ok().map(|file| BoxMakeWriter::new(Arc::new(file)))
}
