//! Reading and storing blobs.

use std::collections::HashMap;
use std::io::{self, BufRead as _, BufReader, Read};
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;

use super::{IndexEntry, ObjectId, RepoPath, Repository};
use crate::repo::entry::{Entry, Kind};
use crate::{Error, Result};

/// How many paths go on one command line.
const CHUNK: usize = 1000;

/// The files that some index entries stand for, in the form that Git stores.
pub(crate) struct Blobs(HashMap<ObjectId, Vec<u8>>);

impl Blobs {
    /// `None` for no entry, and for a submodule.
    pub(crate) fn file(&self, entry: Option<&IndexEntry>) -> Option<Entry> {
        let entry = entry.filter(|entry| !entry.is_submodule())?;
        let kind = if entry.is_regular_file() {
            Kind::File { executable: entry.mode & 0o100 != 0 }
        } else {
            Kind::Symlink
        };
        Some(Entry { kind, bytes: self.0.get(&entry.oid)?.clone() })
    }
}

impl Repository {
    /// The blob that `name` stands for, which may be a short id or `TREE:PATH`.
    pub(crate) fn blob(&self, name: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        Ok(self.command("cat-file blob --end-of-options").arg(name).try_output()?)
    }

    /// Fails if Git lacks one of them.
    pub(crate) fn blobs<'a>(
        &self,
        entries: impl IntoIterator<Item = &'a IndexEntry>,
    ) -> Result<Blobs> {
        self.blobs_and_any_of(entries, [])
    }

    /// The same, with those of `optional` that Git still has.
    pub(crate) fn blobs_and_any_of<'a>(
        &self,
        entries: impl IntoIterator<Item = &'a IndexEntry>,
        optional: impl IntoIterator<Item = &'a IndexEntry>,
    ) -> Result<Blobs> {
        let id_of = |entry: &'a IndexEntry| (!entry.is_submodule()).then_some(&entry.oid);
        let required: Vec<&ObjectId> = entries.into_iter().filter_map(id_of).collect();
        let mut ids: Vec<&ObjectId> = optional.into_iter().filter_map(id_of).collect();
        ids.extend(&required);
        ids.sort_unstable();
        ids.dedup();
        let mut blobs = HashMap::new();
        self.stream_objects(&ids, |id, _, content| {
            let bytes = blobs.entry(id.clone()).or_default();
            content.read_to_end(bytes).map(drop).map_err(|error| self.read_failure(error))
        })?;
        match required.iter().find(|&&id| !blobs.contains_key(id)) {
            Some(id) => Err(Error::io(
                "find Git's object",
                id.as_str().as_ref(),
                io::ErrorKind::NotFound.into(),
            )),
            None => Ok(Blobs(blobs)),
        }
    }

    /// Hands each object that exists to `consume`, with its size, without holding it in memory.
    pub(crate) fn stream_objects(
        &self,
        ids: &[&ObjectId],
        mut consume: impl FnMut(&ObjectId, u64, &mut dyn Read) -> Result<()>,
    ) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let failure = |error| self.read_failure(error);
        let input: String = ids.iter().map(|id| format!("{id}\n")).collect();
        self.command("cat-file --batch --buffer").input(input.as_bytes()).converse(|_, output| {
            let mut output = BufReader::new(output);
            for id in ids {
                let mut header = String::new();
                output.read_line(&mut header).map_err(failure)?;
                let size = header.trim_end().rsplit(' ').next().unwrap_or_default();
                if size == "missing" {
                    continue;
                }
                let size =
                    size.parse().map_err(|_| failure(io::ErrorKind::UnexpectedEof.into()))?;
                let mut content = (&mut output).take(size);
                consume(id, size, &mut content)?;
                io::copy(&mut content, &mut io::sink()).map_err(failure)?;
                // A line break follows each object.
                output.read_exact(&mut [0]).map_err(failure)?;
            }
            Ok(())
        })
    }

    /// Whether Git has the blob that it would store if the file at `path` held `content`.
    pub(crate) fn has_blob_for(&self, path: &[u8], content: &[u8]) -> Result<bool> {
        let id = self.command("hash-object --stdin --path").arg(path).input(content).output()?;
        Ok(self.command("cat-file -e").arg(id.trim_ascii()).try_output()?.is_some())
    }

    /// The ids that these files of the working tree would get if they were staged.
    pub(crate) fn hash_files(&self, paths: &[RepoPath]) -> Result<Vec<ObjectId>> {
        let mut ids = Vec::new();
        for paths in paths.chunks(CHUNK) {
            ids.extend(ObjectId::each_line(&self.command("hash-object --").args(paths).output()?));
        }
        Ok(ids)
    }

    /// Stores the bytes of these files as they are.
    pub(crate) fn store_files<P: AsRef<Path>>(&self, files: &[P]) -> Result<Vec<ObjectId>> {
        let mut ids = Vec::new();
        for files in files.chunks(CHUNK) {
            let files = files.iter().map(|file| file.as_ref().as_os_str().as_bytes());
            let listing = self.command("hash-object -w --no-filters --").args(files).output()?;
            ids.extend(ObjectId::each_line(&listing));
        }
        Ok(ids)
    }

    /// Stores files that are in Git's form, and returns an index entry for each.
    pub(crate) fn store<'a>(
        &self,
        files: impl IntoIterator<Item = Option<&'a Entry>>,
    ) -> Result<Vec<Option<IndexEntry>>> {
        let files: Vec<Option<&Entry>> = files.into_iter().collect();
        let write = |file: &&Entry| {
            let mut copy = tempfile::NamedTempFile::new()?;
            io::Write::write_all(&mut copy, &file.bytes).map(|()| copy.into_temp_path())
        };
        let copies = files.iter().flatten().map(write).collect::<io::Result<Vec<_>>>();
        let copies = copies.map_err(|error| Error::io("write to", &std::env::temp_dir(), error))?;
        let mut ids = self.store_files(&copies)?.into_iter();
        let entry = |file: Option<&Entry>| {
            IndexEntry::parse(file?.kind.git_mode().as_bytes(), ids.next()?.as_ref(), 0)
        };
        Ok(files.into_iter().map(entry).collect())
    }

    /// The same, for one file or none.
    pub(crate) fn store_one(&self, file: Option<&Entry>) -> Result<Option<IndexEntry>> {
        Ok(self.store([file])?.pop().flatten())
    }

    fn read_failure(&self, error: io::Error) -> Error {
        Error::io("read objects with", self.program(), error)
    }
}
