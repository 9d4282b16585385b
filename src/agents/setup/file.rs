//! One of an agent's settings files, and what is to become of it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::git::Repository;
use crate::repo::discover::resolve;
use crate::sys::{self, Durability, PendingFile};
use crate::{Error, ErrorKind, Result, printable};

const BOM: &str = "\u{feff}";

pub(crate) struct SettingsFile {
    pub(crate) path: PathBuf,
    /// Empty where there is no file.
    pub(crate) old: String,
    /// Empty where there is to be none.
    pub(crate) new: String,
}

impl SettingsFile {
    pub(in crate::agents) fn read(path: PathBuf) -> Result<Self> {
        let old = read(&path)?;
        Ok(Self { path, new: old.clone(), old })
    }

    /// Without a byte order mark.
    pub(in crate::agents) fn text(&self) -> &str {
        self.old.strip_prefix(BOM).unwrap_or(&self.old)
    }

    /// `Null` if it is no JSON.
    pub(in crate::agents) fn json(&self) -> serde_json::Value {
        let root = jsonc_parser::cst::CstRootNode::parse(self.text(), &Default::default());
        root.ok().and_then(|root| root.to_serde_value()).unwrap_or_default()
    }

    /// Keeps the file's byte order mark and its line endings.
    pub(in crate::agents) fn with_text(self, text: &str) -> Self {
        let count = |ending: &str| self.old.matches(ending).count();
        let unix = text.replace("\r\n", "\n");
        let new = match text {
            _ if unix == self.text().replace("\r\n", "\n") => return self,
            _ if text.trim().is_empty() => String::new(),
            _ if count("\n") > 0 && count("\n") == count("\r\n") => unix.replace('\n', "\r\n"),
            _ => text.to_owned(),
        };
        let mark = if self.old.starts_with(BOM) && !new.is_empty() { BOM } else { "" };
        Self { new: format!("{mark}{new}"), ..self }
    }

    pub(in crate::agents) fn unparsable(&self, why: impl fmt::Display) -> Error {
        unparsable(&self.path, why)
    }

    /// Fails where [`write`](Self::write) must not or could not.
    pub(super) fn check(&self, may_be_tracked: bool) -> Result<()> {
        let (target, name) = (self.target()?, printable::path(&self.path));
        if !target.exists() {
            return Ok(());
        }
        if !sys::fs::is_writable(&target) {
            let hint = "Make it writable, or add what `interlock setup --dry-run` shows where the file is made.";
            return Err(Error::new(ErrorKind::ReadOnly, format!("{name} is read-only"), hint));
        }
        let Some((folder, file)) = target.parent().zip(target.file_name()) else { return Ok(()) };
        if !may_be_tracked && Repository::at(folder)?.is_tracked(file.as_encoded_bytes())? {
            let message = format!("{name} is tracked by Git; nothing was changed");
            return Err(Error::new(
                ErrorKind::Usage,
                message,
                "Add --tracked to change it anyway.",
            ));
        }
        Ok(())
    }

    /// Replaces the file in one step. A symlink to it, its mode and its owner stay.
    pub(super) fn write(&self) -> Result<()> {
        let target = self.target()?;
        let failure = |error| Error::io("write", &self.path, error);
        let folder = target.parent().unwrap_or(&target);
        fs::create_dir_all(folder).map_err(failure)?;
        let keep_access = |new: &File| {
            target.metadata().map_or(Ok(()), |old| sys::atomic::copy_access(&old, new))
        };
        let pending =
            PendingFile::write_in(folder, &[self.new.as_bytes()], Durability::Synced, keep_access)
                .map_err(failure)?;
        // Agents take no lock on their settings, so the check for a change comes as late as it can.
        match read(&self.path)? {
            now if now == self.new => Ok(()),
            now if now != self.old => {
                let message = format!(
                    "{} has just been changed by another program",
                    printable::path(&self.path)
                );
                Err(Error::new(ErrorKind::Stale, message, "Run the command again."))
            }
            _ if self.new.is_empty() && !self.path.is_symlink() => {
                fs::remove_file(&target).map_err(failure)
            }
            _ => pending.replace(&target).map_err(failure),
        }
    }

    fn target(&self) -> Result<PathBuf> {
        let resolved = std::path::absolute(&self.path).and_then(|path| resolve(&path));
        resolved.map_err(|error| Error::lookup(&self.path, error))
    }
}

fn read(path: &Path) -> Result<String> {
    match fs::read(path) {
        Ok(bytes) => String::from_utf8(bytes).map_err(|_| unparsable(path, "it is not UTF-8")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(Error::io("read", path, error)),
    }
}

fn unparsable(path: &Path, why: impl fmt::Display) -> Error {
    let message =
        format!("cannot parse {}: {}", printable::path(path), printable::text(why.to_string()));
    Error::new(
        ErrorKind::Invalid,
        message,
        "Correct the file, and run `interlock setup` again. Nothing was changed.",
    )
}
