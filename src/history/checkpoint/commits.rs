//! Commits that lose their last reference.
//!
//! A checkpoint lists every ref before the command runs. Which of them the command loses is only
//! known afterwards, and those objects are then packed into the content store. Until then they are
//! in Git, which keeps unreferenced objects for two weeks.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::Seek as _;
use std::os::unix::ffi::OsStrExt as _;

use super::Record;
use crate::git::command::{self, Launcher};
use crate::git::objects;
use crate::history::gc;
use crate::repo::site::Site;
use crate::repo::version::REGULAR;
use crate::store::content::{self, Batch};
use crate::{Error, Result, printable};

const STASH: &[u8] = b"refs/stash";

/// HEAD, every ref, and every stash.
pub(crate) fn refs(git: &Launcher) -> Result<Vec<(Vec<u8>, String)>> {
    let listing = git.ask(["show-ref", "--head"])?.stdout;
    let parse = |line: &[u8]| {
        memchr::memchr(b' ', line)
            .map(|space| (line[space + 1..].to_vec(), objects::text(&line[..space])))
    };
    let mut refs: Vec<(Vec<u8>, String)> =
        listing.split(|&byte| byte == b'\n').filter_map(parse).collect();
    if refs.iter().any(|(name, _)| name == STASH) {
        refs.extend(stashes(git)?.into_iter().skip(1).map(|oid| (STASH.to_vec(), oid)));
    }
    Ok(refs)
}

/// Newest first.
pub(crate) fn stashes(git: &Launcher) -> Result<Vec<String>> {
    Ok(objects::lines(&git.ask(["rev-list", "--walk-reflogs", "refs/stash", "--"])?.stdout))
}

/// Leaves in `record` only the refs that are lost, with their objects. The caller holds a pin.
pub(crate) fn keep_the_lost(site: &Site, git: &Launcher, record: &mut Record) -> Result<()> {
    if record.refs.is_empty() {
        return Ok(());
    }
    let now: HashSet<String> = refs(git)?.into_iter().map(|(_, oid)| oid).collect();
    let mut moved: Vec<(Vec<u8>, String)> =
        record.refs.iter().filter(|(_, oid)| !now.contains(oid)).cloned().collect();
    // By its branch's name rather than as HEAD.
    moved.sort_by_key(|(name, _)| name == b"HEAD");
    let mut seen = HashSet::new();
    moved.retain(|(name, oid)| seen.insert(oid.clone()) || name != b"HEAD");
    let question = |moved: &[(Vec<u8>, String)]| {
        let wanted = moved.iter().map(|(_, oid)| format!("{oid}\n"));
        wanted.chain(now.iter().map(|oid| format!("^{oid}\n"))).collect::<String>().into_bytes()
    };
    if !moved.is_empty() {
        let unreachable = objects::lines(
            &git.feed(["rev-list", "--ignore-missing", "--stdin"], &question(&moved))?,
        );
        // An annotated tag is an object of its own.
        moved.retain(|(name, oid)| {
            unreachable.contains(oid)
                || (name.starts_with(b"refs/tags/") && !unreachable.is_empty())
        });
    }
    if !moved.is_empty() {
        let failure = |error| Error::state(site.shared.path(), error);
        let mut pack = tempfile::tempfile_in(site.shared.path()).map_err(failure)?;
        let mut command = git.quiet(["pack-objects", "--revs", "--stdout", "-q"]);
        command.stdout(pack.try_clone().map_err(failure)?);
        command::finish(command, &question(&moved))?;
        pack.rewind().map_err(failure)?;
        let mut batch = Batch::new(&site.shared);
        record.pack = Some(batch.add(&pack, u64::MAX, REGULAR)?);
        gc::note_growth(site, batch.size());
        batch.commit()?;
    }
    record.refs = moved;
    Ok(())
}

/// Makes sure that Git has `oid`, which this or a later checkpoint's pack may have to supply.
pub(crate) fn revive_object(site: &Site, git: &Launcher, oid: &str) -> Result<bool> {
    let is_whole = || {
        Ok::<_, Error>(
            git.ask(["rev-list", "--objects", "--quiet", oid, "--not", "--all"])?.status.success(),
        )
    };
    if is_whole()? {
        return Ok(true);
    }
    for pack in Record::all(site)?.into_iter().flatten().filter_map(|record| record.pack) {
        let mut command = git.quiet(["unpack-objects", "-q"]);
        command.stdin(content::open(&site.shared, &pack.hash)?);
        command::finish(command, &[])?;
    }
    is_whole()
}

/// Gives the lost commits a ref again, and returns those refs. No existing ref is moved: a commit
/// whose name is taken gets a branch named after the checkpoint.
pub(crate) fn revive_refs(site: &Site, git: &Launcher, record: &Record) -> Result<Vec<String>> {
    let mut made = Vec::new();
    for (number, (name, oid)) in record.refs.iter().enumerate().rev() {
        let now = refs(git)?;
        if now.iter().any(|(_, known)| known == oid) || !revive_object(site, git, oid)? {
            continue;
        }
        let is_free = name != b"HEAD" && now.iter().all(|(known, _)| known != name);
        let spare = format!("refs/heads/interlock/{}-{number}", record.id).into_bytes();
        let name = if is_free || name == STASH { name } else { &spare };
        match &name[..] {
            STASH => git.feed(
                ["stash", "store", "-m", &format!("restored from checkpoint {}", record.id), oid],
                &[],
            )?,
            name => git.feed(
                [
                    OsStr::new("update-ref"),
                    OsStr::from_bytes(name),
                    OsStr::new(oid),
                    OsStr::new(""),
                ],
                &[],
            )?,
        };
        made.push(printable::text(name));
    }
    Ok(made)
}
