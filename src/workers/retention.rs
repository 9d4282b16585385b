//! Drops what is left of workers that ended long ago.
//!
//! A worker that still has its worktree stays whole. An outcome that nobody has acknowledged keeps
//! its record, and loses only its log.

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::Registry;
use super::lifecycle::Post;
use super::record::now;
use super::registry::{FOLDER, Role};
use crate::apply::journal::entries;
use crate::git::worktrees;
use crate::history::gc;
use crate::store::operation::Id;
use crate::store::records::millis;
use crate::sys::{self, range_lock};
use crate::{Error, Result};

/// Returns how many workers it took something of. Usually this is one read of an index.
pub(super) fn sweep(registry: &Registry, most: u64) -> Result<usize> {
    let before = now().saturating_sub(millis(gc::retention(&registry.settings.0)?));
    if registry.read(|table| table.idle(before, 1))?.is_empty() {
        return Ok(0);
    }
    let swept = registry.write(|table| {
        let mut swept = Vec::new();
        for mut record in table.idle(before, most)? {
            if registry.is_attended(record.id, Role::Supervisor)? {
                continue;
            }
            record.has_files = false;
            match record.life.post {
                Post::Acknowledged => table.delete(record.id)?,
                _ => table.put(&record)?,
            }
            swept.push(record.id);
        }
        Ok(swept)
    })?;
    swept.iter().for_each(|&id| drop(fs::remove_dir_all(registry.folder(id))));
    Ok(swept.len())
}

/// Also removes the folders that no record names.
pub(crate) fn collect(registry: &Registry) -> Result<usize> {
    if registry.is_unused() {
        return Ok(0);
    }
    registry.look_at_all(registry.read(|table| table.listed(0))?)?;
    let swept = sweep(registry, u64::MAX)?;
    for folder in entries(&registry.repo.shared.path().join(FOLDER)).unwrap_or_default() {
        let id = folder.file_name().and_then(|name| Id::parse(name.to_str()?));
        if let Some(id) = id.filter(|id| id.age() > Duration::from_secs(3600))
            && !registry.is_attended(id, Role::Supervisor)?
            && !registry.read(|table| table.get(id))?.is_some_and(|record| record.has_files)
        {
            let _ = fs::remove_dir_all(folder);
        }
    }
    remove_old_checks(registry).map(|()| swept)
}

/// The first release ran its checks in worktrees, each with a numbered lock.
pub(super) fn is_old_check(top: &Path) -> bool {
    top.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".check-"))
}

fn remove_old_checks(registry: &Registry) -> Result<()> {
    let linked =
        registry.repo.common_dir.iter().flat_map(|common_dir| worktrees::linked(common_dir));
    for linked in linked.filter(|linked| is_old_check(&linked.top)) {
        let number = linked.top.to_string_lossy().rsplit('-').next().map(str::parse::<u32>);
        let Some(Ok(number)) = number else { continue };
        let Ok(lock) = fs::File::options()
            .write(true)
            .open(registry.repo.shared.path().join(format!("{FOLDER}/check-{number}")))
        else {
            continue;
        };
        if range_lock::try_exclude(&lock, range_lock::ALL).unwrap_or(false) {
            sys::fs::remove_any(&linked.top)
                .map_err(|error| Error::io("remove", &linked.top, error))?;
            worktrees::remove_entry(&linked.git_dir)?;
        }
    }
    Ok(())
}
