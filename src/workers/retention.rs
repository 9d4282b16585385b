//! Drops what is left of workers that ended long ago.
//!
//! A worker that still has its worktree stays whole. An outcome that nobody has acknowledged keeps
//! its record, and loses only its log.

use std::fs;
use std::time::Duration;

use super::lifecycle::Post;
use super::record::now;
use super::registry::{FOLDER, Role};
use super::{Registry, land};
use crate::Result;
use crate::apply::journal::entries;
use crate::history::gc;
use crate::store::operation::Id;
use crate::store::records::millis;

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

/// Also removes the folders that no record names, and the worktrees of checks.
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
    land::check::remove_idle(registry).map(|()| swept)
}
