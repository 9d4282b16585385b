//! Git's objects, and files in the form that Git stores.

use std::collections::HashMap;
use std::io::{self, BufRead as _, BufReader, Read};
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;
use std::process::Stdio;

use super::command::{self, Launcher};
use super::status::Dirty;
use crate::apply::content::{Conversions, Entry, Kind, RelPath};
use crate::apply::patching::with_conversions;
use crate::repo::site::Site;
use crate::repo::version::{Found, REGULAR, SYMLINK, Version};
use crate::store::content::Batch;
use crate::store::operation::IndexEntry;
use crate::{Error, Result};

pub(crate) fn text(output: &[u8]) -> String {
    String::from_utf8_lossy(output.trim_ascii()).into_owned()
}

pub(crate) fn lines(output: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(output).lines().map(str::to_owned).collect()
}

/// The object that a revision names, if any.
pub(crate) fn resolve(git: &Launcher, revision: &[u8]) -> Result<Option<String>> {
    let question = [&b"rev-parse"[..], b"-q", b"--verify", b"--end-of-options", revision]
        .map(std::ffi::OsStr::from_bytes);
    let answer = git.ask(question)?;
    Ok(answer.status.success().then(|| text(&answer.stdout)))
}

pub(crate) fn is_ancestor(git: &Launcher, ancestor: &str, commit: &str) -> Result<bool> {
    Ok(git.ask(["merge-base", "--is-ancestor", ancestor, commit])?.status.success())
}

/// Hands each object that exists to `consume`, with its size, without holding it in memory.
pub(crate) fn stream(
    git: &Launcher,
    oids: &[&str],
    mut consume: impl FnMut(&str, u64, &mut dyn Read) -> Result<()>,
) -> Result<()> {
    if oids.is_empty() {
        return Ok(());
    }
    let failure = |error| Error::io("read objects with", &git.program, error);
    let mut command = git.quiet(["cat-file", "--batch", "--buffer"]);
    command::give_input(&mut command, (oids.join("\n") + "\n").as_bytes())?;
    let mut child =
        command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().map_err(failure)?;
    let read_all = |output| {
        let mut output = BufReader::new(output);
        oids.iter().try_for_each(|oid| {
            let mut header = String::new();
            output.read_line(&mut header).map_err(failure)?;
            match header.trim_end().rsplit(' ').next() {
                Some("missing") => Ok(()),
                size => {
                    let size = size
                        .and_then(|size| size.parse().ok())
                        .ok_or_else(|| failure(io::ErrorKind::UnexpectedEof.into()))?;
                    let mut content = (&mut output).take(size);
                    consume(oid, size, &mut content)?;
                    io::copy(&mut content, &mut io::sink())
                        .and_then(|_| output.read_exact(&mut [0]))
                        .map_err(failure)
                }
            }
        })
    };
    let outcome = child.stdout.take().map_or(Ok(()), read_all);
    child.wait().map_err(failure).and(outcome)
}

/// The files that some index entries stand for.
pub(crate) struct Blobs(HashMap<String, Vec<u8>>);

impl Blobs {
    pub(crate) fn read<'a>(
        git: &Launcher,
        entries: impl IntoIterator<Item = &'a IndexEntry>,
    ) -> Result<Self> {
        let mut oids: Vec<&str> = entries
            .into_iter()
            .filter(|entry| !entry.is_submodule())
            .map(|entry| entry.oid.as_str())
            .collect();
        oids.sort_unstable();
        oids.dedup();
        let mut blobs = HashMap::new();
        stream(git, &oids, |oid, _, content| {
            let bytes = blobs.entry(oid.to_owned()).or_default();
            content
                .read_to_end(bytes)
                .map(drop)
                .map_err(|error| Error::io("read objects with", &git.program, error))
        })?;
        match oids.iter().find(|&&oid| !blobs.contains_key(oid)) {
            Some(oid) => {
                Err(Error::io("find Git's object", Path::new(oid), io::ErrorKind::NotFound.into()))
            }
            None => Ok(Self(blobs)),
        }
    }

    /// `None` for no entry, and for a submodule.
    pub(crate) fn file(&self, entry: Option<&IndexEntry>) -> Option<Entry> {
        let entry = entry.filter(|entry| !entry.is_submodule())?;
        let kind = if entry.mode == 0o120_000 {
            Kind::Symlink
        } else {
            Kind::File { executable: entry.mode & 0o100 != 0 }
        };
        Some(Entry { kind, bytes: self.0.get(&entry.oid)?.clone() })
    }
}

/// Stores the bytes of these files as they are, and returns their ids.
pub(crate) fn store_files<P: AsRef<Path>>(git: &Launcher, files: &[P]) -> Result<Vec<String>> {
    let mut oids = Vec::new();
    for files in files.chunks(1000) {
        let options = ["hash-object", "-w", "--no-filters", "--"].map(Path::new);
        oids.extend(lines(
            &git.feed(options.into_iter().chain(files.iter().map(AsRef::as_ref)), &[])?,
        ));
    }
    Ok(oids)
}

/// Stores files that are in Git's form, and returns an index entry for each.
pub(crate) fn store(git: &Launcher, files: &[Option<&Entry>]) -> Result<Vec<Option<IndexEntry>>> {
    let failure = |error| Error::io("write to", &std::env::temp_dir(), error);
    let write = |file: &&Entry| {
        let mut copy = tempfile::NamedTempFile::new()?;
        io::Write::write_all(&mut copy, &file.bytes).map(|()| copy.into_temp_path())
    };
    let copies =
        files.iter().flatten().map(write).collect::<io::Result<Vec<_>>>().map_err(failure)?;
    let mut oids = store_files(git, &copies)?.into_iter();
    let entry = |file: &Option<&Entry>| {
        IndexEntry::parse((*file)?.kind.git_mode().as_bytes(), oids.next()?.as_bytes(), 0)
    };
    Ok(files.iter().map(entry).collect())
}

/// Every file of a commit.
pub(crate) fn tree(git: &Launcher, commit: Option<&str>) -> Result<HashMap<Vec<u8>, IndexEntry>> {
    let listing = commit
        .map(|commit| git.feed(["ls-tree", "-r", "-z", "--full-tree", commit], &[]))
        .transpose()?;
    Ok(parse_tree(&listing.unwrap_or_default()).collect())
}

pub(crate) fn parse_tree(listing: &[u8]) -> impl Iterator<Item = (Vec<u8>, IndexEntry)> {
    listing.split(|&byte| byte == 0).filter_map(|line| {
        let (facts, path) = line.split_at(memchr::memchr(b'\t', line)?);
        let mut facts = facts.split(|&byte| byte == b' ');
        Some((path[1..].to_vec(), IndexEntry::parse(facts.next()?, facts.nth(1)?, 0)?))
    })
}

/// A path's entry in two trees.
pub(crate) type Difference = (Vec<u8>, Option<IndexEntry>, Option<IndexEntry>);

pub(crate) fn differences(git: &Launcher, old: Option<&str>, new: &str) -> Result<Vec<Difference>> {
    let Some(old) = old else {
        return Ok(tree(git, Some(new))?
            .into_iter()
            .map(|(path, entry)| (path, None, Some(entry)))
            .collect());
    };
    let listing = git.feed(
        [
            "diff-tree",
            "-r",
            "-z",
            "--no-renames",
            "--no-abbrev",
            "--end-of-options",
            old,
            new,
            "--",
        ],
        &[],
    )?;
    let fields: Vec<&[u8]> = listing.split(|&byte| byte == 0).collect();
    let difference = |[facts, path]: &[&[u8]; 2]| match facts
        .strip_prefix(b":")?
        .split(|&byte| byte == b' ')
        .collect::<Vec<_>>()[..]
    {
        [old_mode, mode, old_oid, oid, _] => Some((
            path.to_vec(),
            IndexEntry::parse(old_mode, old_oid, 0),
            IndexEntry::parse(mode, oid, 0),
        )),
        _ => None,
    };
    Ok(fields.as_chunks().0.iter().filter_map(difference).collect())
}

/// Turns files on disk into what Git stores, and back.
pub(crate) struct Forms<'a>(pub(crate) Conversions<'a>);

impl Forms<'_> {
    /// `stored` is what Git has for that path. If that has CRLF, Git leaves the endings alone.
    pub(crate) fn for_git(
        &mut self,
        path: &[u8],
        file: Entry,
        stored: Option<&Entry>,
    ) -> Result<Entry> {
        if file.kind.is_symlink() {
            return Ok(file);
        }
        let path = RelPath::recorded(path);
        let mut conversion = self.0.of(&path)?;
        let bytes = conversion.unwrap(&path, file.bytes)?;
        let keeps_endings =
            stored.is_some_and(|stored| memchr::memmem::find(&stored.bytes, b"\r\n").is_some());
        Ok(Entry {
            kind: file.kind,
            bytes: if keeps_endings { bytes } else { conversion.stored_endings(bytes) },
        })
    }

    pub(crate) fn for_disk(&mut self, path: &[u8], file: Entry) -> Result<Entry> {
        if file.kind.is_symlink() {
            return Ok(file);
        }
        let path = RelPath::recorded(path);
        Ok(Entry { kind: file.kind, bytes: self.0.of(&path)?.check_out(&path, file.bytes)? })
    }
}

/// Stores HEAD's version of each file, as Git would check it out.
pub(crate) fn save_committed(
    site: &Site,
    git: &Launcher,
    files: &[&Dirty],
    batch: &mut Batch<'_>,
) -> Result<Vec<Option<Version>>> {
    let blobs = Blobs::read(git, files.iter().filter_map(|file| file.head.as_ref()))?;
    with_conversions(site, |conversions| {
        let mut forms = Forms(conversions);
        let mut save = |path: &[u8], head: Entry| {
            let Entry { kind, bytes } = forms.for_disk(path, head)?;
            let mode = match kind {
                Kind::Symlink => SYMLINK,
                Kind::File { executable } => REGULAR | if executable { 0o755 } else { 0o644 },
            };
            batch.add_bytes(&bytes, mode)
        };
        let mut one = |file: &Dirty| {
            blobs.file(file.head.as_ref()).map(|head| save(&file.path, head)).transpose()
        };
        files.iter().map(|file| one(file)).collect()
    })
}

/// What is at `path` in the working tree, unless a symlink leads there.
pub(crate) fn find(site: &Site, path: &[u8]) -> Result<Found> {
    let file = site.file(path);
    let is_behind_link =
        file.ancestors().skip(1).take_while(|&folder| folder != site.root()).any(Path::is_symlink);
    if is_behind_link {
        Ok(Found::Nothing)
    } else {
        Found::at(&file).map_err(|error| Error::io("read", &file, error))
    }
}

pub(crate) fn read(site: &Site, path: &[u8]) -> Result<Option<Entry>> {
    let read =
        find(site, path)?.read().map_err(|error| Error::io("read", &site.file(path), error))?;
    Ok(read.map(|(version, bytes)| Entry::of(&version, bytes)))
}
