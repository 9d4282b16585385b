//! Finds each path's [`Conversion`] in Git's attributes and settings, and converts whole files.

use std::collections::HashMap;
use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt as _, OsStringExt as _};
use std::path::{Path, PathBuf};

use bstr::ByteSlice as _;
use gix_attributes::search::{MetadataCollection, Outcome};
use gix_attributes::{Search, State, StateRef};
use gix_glob::pattern::Case;

use super::encoding::Encoding;
use super::filter::Filter;
use super::sources::{Sources, read_file};
use super::{Conversion, Normalize};
use crate::git::blob::ObjectFormat;
use crate::git::{Config, RepoPath, index};
use crate::repo::entry::{Entry, Kind};
use crate::repo::paths::RepoPaths;
use crate::{Error, ErrorKind, Result, printable};

const NAMES: [&str; 7] =
    ["text", "crlf", "eol", "ident", "working-tree-encoding", "filter", "merge"];

/// The conversions of one checkout. Reads each file once, when it is first needed.
pub(crate) struct Conversions {
    sources: Sources,
    common_dir: Option<PathBuf>,
    config: Config,
    /// Built-in macros, then the system's and the user's file. `None` until the first use.
    global: Option<Search>,
    info: Search,
    folders: HashMap<Vec<u8>, Search>,
    names: MetadataCollection,
    found_a_file: bool,
}

impl Conversions {
    /// As `git add` sees them: a `.gitattributes` that is not on disk is taken from the index.
    pub(crate) fn at(repo: &RepoPaths) -> Result<Self> {
        let sources = Sources::new(repo.root(), repo.git_dir.as_deref().map(index::path));
        let config = Config::of(repo.chain.own())?;
        Ok(Self { sources, ..Self::new(repo.root(), repo.common_dir.as_deref(), config) })
    }

    /// Like `git apply`, this does not read the index, except in a sparse checkout.
    pub(crate) fn for_apply(repo: &RepoPaths) -> Result<Self> {
        let mut conversions = Self::at(repo)?;
        if !conversions.config.is_on("core.sparsecheckout")? {
            conversions.sources = Sources::new(repo.root(), None);
        }
        Ok(conversions)
    }

    pub(crate) fn new(top: &Path, common_dir: Option<&Path>, config: Config) -> Self {
        Self {
            sources: Sources::new(top, None),
            common_dir: common_dir.map(Path::to_owned),
            config,
            global: None,
            info: Search::default(),
            folders: HashMap::new(),
            names: MetadataCollection::default(),
            found_a_file: false,
        }
    }

    /// Notes that the attributes file at `path` is about to get this content. As in `git checkout`,
    /// it then counts for the files that are written with it. Call this before any conversion.
    pub(crate) fn expect(&mut self, path: &RepoPath, content: Option<Vec<u8>>) {
        self.sources.incoming.insert(path.clone(), content);
    }

    /// What `git add` would store for a file on disk. `stored` is what Git has for that path now.
    pub(crate) fn for_git(
        &mut self,
        path: &RepoPath,
        file: Entry,
        stored: Option<&Entry>,
    ) -> Result<Entry> {
        let kind = self.stored_kind(file.kind, stored.map(|stored| stored.kind))?;
        if kind.is_symlink() {
            return Ok(Entry { kind, ..file });
        }
        let mut conversion = self.of(path)?;
        let bytes = conversion.unwrap(path, file.bytes)?;
        if stored.is_some_and(|stored| conversion.keeps_endings_of(&stored.bytes)) {
            return Ok(Entry { kind, bytes });
        }
        Ok(Entry { kind, bytes: conversion.stored_endings(bytes) })
    }

    /// What `git checkout` would write for a file that Git stores.
    pub(crate) fn for_disk(&mut self, path: &RepoPath, file: Entry) -> Result<Entry> {
        if file.kind.is_symlink() {
            let kind = if self.has_symlinks()? { Kind::Symlink } else { Kind::PLAIN };
            return Ok(Entry { kind, ..file });
        }
        Ok(Entry { kind: file.kind, bytes: self.of(path)?.check_out(path, file.bytes)? })
    }

    /// With `core.symlinks` off, a link is on disk as a file that holds its target.
    pub(crate) fn has_symlinks(&self) -> Result<bool> {
        Ok(!self.config.is_off("core.symlinks")?)
    }

    /// Where the disk is not trusted to say what kind a file is, Git keeps the kind that it has.
    fn stored_kind(&self, on_disk: Kind, stored: Option<Kind>) -> Result<Kind> {
        Ok(match (on_disk, stored) {
            (Kind::Symlink, _) => on_disk,
            (_, Some(Kind::Symlink)) if !self.has_symlinks()? => Kind::Symlink,
            _ if !self.config.is_off("core.filemode")? => on_disk,
            (_, Some(stored @ Kind::File { .. })) => stored,
            _ => Kind::PLAIN,
        })
    }

    pub(crate) fn of(&mut self, path: &RepoPath) -> Result<Conversion> {
        let states = self.attributes(path)?;
        let [text, legacy_text, eol, ident, encoding, filter, merge] =
            states.each_ref().map(State::as_ref);
        let (normalize, crlf) = self.endings([text, legacy_text], value(eol))?;
        Ok(Conversion {
            normalize,
            crlf,
            ident: if ident.is_set() { Some(self.object_format()?) } else { None },
            encoding: value(encoding).map_or(Ok(None), |name| encoding_named(path, name))?,
            filter: value(filter).map_or(Ok(None), |name| self.filter(&name.to_str_lossy()))?,
            is_indivisible: self.is_indivisible(merge)?,
        })
    }

    /// Whether the `merge` attribute forbids merging by lines, or leaves it to a program.
    fn is_indivisible(&self, merge: StateRef<'_>) -> Result<bool> {
        let driver = match merge {
            StateRef::Set => return Ok(false),
            StateRef::Unset => return Ok(true),
            StateRef::Unspecified => self.config.get("merge.default")?,
            StateRef::Value(_) => value(merge),
        };
        let Some(driver) = driver.map(<[u8]>::to_str_lossy) else { return Ok(false) };
        Ok(driver == "binary" || self.config.get(&format!("merge.{driver}.driver"))?.is_some())
    }

    fn endings(&self, text: [StateRef<'_>; 2], eol: Option<&[u8]>) -> Result<(Normalize, bool)> {
        let declared = text.into_iter().find_map(|state| match (state, value(state)) {
            (StateRef::Set, _) => Some((Normalize::Always, None)),
            (StateRef::Unset, _) => Some((Normalize::Never, None)),
            (_, Some(b"auto")) => Some((Normalize::IfText, None)),
            (_, Some(b"input")) => Some((Normalize::Always, Some(false))),
            _ => None,
        });
        let crlf = match eol {
            Some(b"crlf") => Some(true),
            Some(b"lf") => Some(false),
            _ => declared.and_then(|(_, crlf)| crlf),
        };
        Ok(match (declared.map(|(normalize, _)| normalize), crlf) {
            (Some(Normalize::Never), _) => (Normalize::Never, false),
            (normalize, Some(crlf)) => (normalize.unwrap_or(Normalize::Always), crlf),
            (normalize, None) => match (normalize, self.autocrlf()?) {
                (_, Some(crlf)) => (normalize.unwrap_or(Normalize::IfText), crlf),
                (Some(normalize), None) => (normalize, self.is("core.eol", "crlf")?),
                (None, None) => (Normalize::Never, false),
            },
        })
    }

    /// Whether `core.autocrlf` writes CRLF, if it is on at all.
    fn autocrlf(&self) -> Result<Option<bool>> {
        if self.is("core.autocrlf", "input")? {
            return Ok(Some(false));
        }
        Ok(self.config.is_on("core.autocrlf")?.then_some(true))
    }

    fn object_format(&self) -> Result<ObjectFormat> {
        let is_sha256 = self.is("extensions.objectformat", "sha256")?;
        Ok(if is_sha256 { ObjectFormat::Sha256 } else { ObjectFormat::Sha1 })
    }

    fn filter(&self, name: &str) -> Result<Option<Filter>> {
        let command = |key: &str| -> Result<Option<Vec<u8>>> {
            let command = self.config.get(&format!("filter.{name}.{key}"))?;
            Ok(command.filter(|command| !command.is_empty()).map(<[u8]>::to_vec))
        };
        let filter = Filter {
            name: name.to_owned(),
            top: self.sources.top.clone(),
            clean: command("clean")?,
            smudge: command("smudge")?,
            process: command("process")?,
            required: self.config.is_on(&format!("filter.{name}.required"))?,
        };
        let has_command =
            [&filter.clean, &filter.smudge, &filter.process].iter().any(|it| it.is_some());
        Ok((filter.required || has_command).then_some(filter))
    }

    fn is(&self, key: &str, word: &str) -> Result<bool> {
        Ok(self.config.get(key)?.is_some_and(|value| value.eq_ignore_ascii_case(word.as_bytes())))
    }

    /// The states of [`NAMES`].
    fn attributes(&mut self, path: &RepoPath) -> Result<[State; NAMES.len()]> {
        if self.global.is_none() {
            self.load_shared_files()?;
        }
        let path = path.as_bytes();
        let folders = || memchr::memrchr_iter(b'/', path).chain([0]).map(|end| &path[..end]);
        folders().try_for_each(|folder| self.load_folder(folder))?;
        let mut states = [const { State::Unspecified }; NAMES.len()];
        if !self.found_a_file {
            return Ok(states);
        }
        let case = if self.config.is_on("core.ignorecase")? { Case::Fold } else { Case::Sensitive };
        let mut outcome = Outcome::default();
        outcome.initialize_with_selection(&self.names, NAMES);
        let nearest_first = folders().filter_map(|folder| self.folders.get(folder));
        for search in [&self.info].into_iter().chain(nearest_first).chain(&self.global) {
            if !outcome.is_done() {
                search.pattern_matching_relative_path(path.into(), case, Some(false), &mut outcome);
            }
        }
        for (state, found) in states.iter_mut().zip(outcome.iter_selected()) {
            *state = found.assignment.state.to_owned();
        }
        Ok(states)
    }

    /// Loads the files that may define macros, weakest first, since the last definition wins.
    fn load_shared_files(&mut self) -> Result<()> {
        let mut global = Search::new_globals(None::<PathBuf>, &mut Vec::new(), &mut self.names)
            .map_err(|cause| Error::io("read the attributes of", &self.sources.top, cause))?;
        for file in self.config.system_attributes()?.into_iter().chain(self.user_file()?) {
            self.add(&mut global, read_file(&file)?, file, None)?;
        }
        self.load_folder(b"")?;
        let mut info = Search::default();
        if let Some(file) = self.common_dir.as_ref().map(|folder| folder.join("info/attributes")) {
            self.add(&mut info, read_file(&file)?, file, None)?;
        }
        self.global = Some(global);
        self.info = info;
        Ok(())
    }

    fn user_file(&self) -> Result<Option<PathBuf>> {
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let Some(configured) = self.config.get("core.attributesfile")? else {
            let folder =
                variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")));
            return Ok(folder.map(|folder| folder.join("git/attributes")));
        };
        let configured = Path::new(OsStr::from_bytes(configured));
        Ok(match configured.strip_prefix("~") {
            Ok(below_home) => variable("HOME").map(|home| home.join(below_home)),
            Err(_) => Some(self.sources.top.join(configured)),
        })
    }

    fn load_folder(&mut self, folder: &[u8]) -> Result<()> {
        if self.folders.contains_key(folder) {
            return Ok(());
        }
        let chosen = env::var_os("GIT_ATTR_SOURCE").map(|tree| tree.into_vec());
        let tree = chosen.as_deref().or(self.config.get("attr.tree")?);
        let content = self.sources.read(folder, tree)?;
        let file = self.sources.top.join(OsStr::from_bytes(folder)).join(".gitattributes");
        let mut search = Search::default();
        self.add(&mut search, content, file, Some(folder))?;
        self.folders.insert(folder.to_vec(), search);
        Ok(())
    }

    /// `folder` is given for a file in the checkout, whose patterns count from there.
    fn add(
        &mut self,
        search: &mut Search,
        content: Option<Vec<u8>>,
        file: PathBuf,
        folder: Option<&[u8]>,
    ) -> Result<()> {
        let Some(content) = content else { return Ok(()) };
        self.found_a_file = true;
        let root = folder.map(|_| self.sources.top.as_path());
        let may_define_macros = folder.is_none_or(<[u8]>::is_empty);
        search
            .add_patterns_buffer(&content, file.clone(), root, &mut self.names, may_define_macros)
            .map_err(|cause| Error::io("read", &file, cause))
    }
}

fn value(state: StateRef<'_>) -> Option<&[u8]> {
    match state {
        StateRef::Value(value) => Some(value.as_bstr().as_bytes()),
        _ => None,
    }
}

fn encoding_named(path: &RepoPath, name: &[u8]) -> Result<Option<Encoding>> {
    match Encoding::named(name) {
        _ if name.is_empty() => Ok(None),
        Some(Encoding::Legacy(encoding)) if encoding == encoding_rs::UTF_8 => Ok(None),
        Some(encoding) => Ok(Some(encoding)),
        None => Err(Error::new(
            ErrorKind::Invalid,
            format!("{path} has the unknown working-tree-encoding {}", printable::text(name)),
            "Correct the name in .gitattributes, or apply this patch with `interlock git apply`.",
        )),
    }
}
