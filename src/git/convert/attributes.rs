//! Finds each path's [`Conversion`] in Git's attribute files and settings.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use bstr::ByteSlice as _;
use gix_attributes::search::{MetadataCollection, Outcome};
use gix_attributes::{Search, State, StateRef};
use gix_glob::pattern::Case;

use super::filter::Filter;
use super::{Conversion, Normalize};
use crate::git::blob::ObjectFormat;
use crate::git::convert::encoding::Encoding;
use crate::git::path::RelPath;
use crate::{Error, ErrorKind, Result, printable};

const NAMES: [&str; 6] = ["text", "crlf", "eol", "ident", "working-tree-encoding", "filter"];

/// Gives the last value of a Git setting, such as `core.autocrlf`. Section and key come in lower
/// case. A key written without `=` should give `true`.
pub(crate) type ConfigLookup<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

/// The conversions of one checkout. Reads each file and setting once, when it is first needed.
pub(crate) struct Conversions<'a> {
    top: &'a Path,
    common_dir: Option<&'a Path>,
    config: ConfigLookup<'a>,
    settings: HashMap<String, Option<Vec<u8>>>,
    /// Built-in macros, then the system's and the user's file. `None` until the first use.
    global: Option<Search>,
    info: Search,
    folders: HashMap<Vec<u8>, Search>,
    names: MetadataCollection,
    found_a_file: bool,
}

impl<'a> Conversions<'a> {
    pub(crate) fn new(
        top: &'a Path,
        common_dir: Option<&'a Path>,
        config: ConfigLookup<'a>,
    ) -> Self {
        Self {
            top,
            common_dir,
            config,
            settings: HashMap::new(),
            global: None,
            info: Search::default(),
            folders: HashMap::new(),
            names: MetadataCollection::default(),
            found_a_file: false,
        }
    }

    pub(crate) fn of(&mut self, path: &RelPath) -> Result<Conversion> {
        let states = self.attributes(path)?;
        let [text, legacy_text, eol, ident, encoding, filter] =
            states.each_ref().map(State::as_ref);
        let (normalize, crlf) = self.endings([text, legacy_text], value(eol));
        Ok(Conversion {
            normalize,
            crlf,
            ident: ident.is_set().then(|| self.object_format()),
            encoding: value(encoding).map_or(Ok(None), |name| encoding_named(path, name))?,
            filter: value(filter).and_then(|name| self.filter(&name.to_str_lossy())),
        })
    }

    fn endings(&mut self, text: [StateRef<'_>; 2], eol: Option<&[u8]>) -> (Normalize, bool) {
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
        match (declared.map(|(normalize, _)| normalize), crlf) {
            (Some(Normalize::Never), _) => (Normalize::Never, false),
            (normalize, Some(crlf)) => (normalize.unwrap_or(Normalize::Always), crlf),
            (normalize, None) => match (normalize, self.autocrlf()) {
                (_, Some(crlf)) => (normalize.unwrap_or(Normalize::IfText), crlf),
                (Some(normalize), None) => (normalize, self.is("core.eol", "crlf")),
                (None, None) => (Normalize::Never, false),
            },
        }
    }

    /// Whether `core.autocrlf` writes CRLF, if it is on at all.
    fn autocrlf(&mut self) -> Option<bool> {
        if self.is("core.autocrlf", "input") {
            return Some(false);
        }
        self.is_on("core.autocrlf").then_some(true)
    }

    fn object_format(&mut self) -> ObjectFormat {
        match self.is("extensions.objectformat", "sha256") {
            true => ObjectFormat::Sha256,
            false => ObjectFormat::Sha1,
        }
    }

    fn filter(&mut self, name: &str) -> Option<Filter> {
        let [clean, smudge, process] = ["clean", "smudge", "process"].map(|key| {
            let command = self.setting(&format!("filter.{name}.{key}"))?;
            (!command.is_empty()).then(|| command.to_vec())
        });
        let required = self.is_on(&format!("filter.{name}.required"));
        (required || clean.is_some() || smudge.is_some() || process.is_some()).then(|| Filter {
            name: name.to_owned(),
            top: self.top.to_owned(),
            clean,
            smudge,
            process,
            required,
        })
    }

    fn setting(&mut self, key: &str) -> Option<&[u8]> {
        if !self.settings.contains_key(key) {
            self.settings.insert(key.to_owned(), (self.config)(key));
        }
        self.settings.get(key)?.as_deref()
    }

    fn is(&mut self, key: &str, word: &str) -> bool {
        self.setting(key).is_some_and(|value| value.eq_ignore_ascii_case(word.as_bytes()))
    }

    fn is_on(&mut self, key: &str) -> bool {
        self.setting(key).is_some_and(|value| {
            let value = value.to_str_lossy().to_ascii_lowercase();
            matches!(&*value, "true" | "yes" | "on") || value.parse().is_ok_and(|n: i64| n != 0)
        })
    }

    /// The states of [`NAMES`].
    fn attributes(&mut self, path: &RelPath) -> Result<[State; 6]> {
        if self.global.is_none() {
            self.load_shared_files()?;
        }
        let path = path.as_bytes();
        let folders = || memchr::memrchr_iter(b'/', path).chain([0]).map(|end| &path[..end]);
        folders().try_for_each(|folder| self.load_folder(folder))?;
        let mut states = [const { State::Unspecified }; 6];
        if !self.found_a_file {
            return Ok(states);
        }
        let case = match self.is_on("core.ignorecase") {
            true => Case::Fold,
            false => Case::Sensitive,
        };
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
            .map_err(|cause| Error::io("read the attributes of", self.top, cause))?;
        let system =
            env::var_os("GIT_ATTR_NOSYSTEM").is_none().then(|| "/etc/gitattributes".into());
        for file in system.into_iter().chain(self.user_file()) {
            self.load(&mut global, file, None)?;
        }
        self.load_folder(b"")?;
        let mut info = Search::default();
        if let Some(common_dir) = self.common_dir {
            self.load(&mut info, common_dir.join("info/attributes"), None)?;
        }
        (self.global, self.info) = (Some(global), info);
        Ok(())
    }

    fn user_file(&mut self) -> Option<PathBuf> {
        let top = self.top;
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let Some(configured) = self.setting("core.attributesfile") else {
            let folder =
                variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")));
            return Some(folder?.join("git/attributes"));
        };
        let configured = Path::new(OsStr::from_bytes(configured));
        match configured.strip_prefix("~") {
            Ok(below_home) => Some(variable("HOME")?.join(below_home)),
            Err(_) => Some(top.join(configured)),
        }
    }

    fn load_folder(&mut self, folder: &[u8]) -> Result<()> {
        if !self.folders.contains_key(folder) {
            let folder_path = Path::new(OsStr::from_bytes(folder));
            let file = self.top.join(folder_path).join(".gitattributes");
            let mut search = Search::default();
            self.load(&mut search, file, Some(folder))?;
            self.folders.insert(folder.to_vec(), search);
        }
        Ok(())
    }

    /// `folder` is given for a file in the checkout, where Git follows no symlink.
    fn load(&mut self, search: &mut Search, file: PathBuf, folder: Option<&[u8]>) -> Result<()> {
        let metadata = match folder {
            Some(_) => fs::symlink_metadata(&file),
            None => fs::metadata(&file),
        };
        if !metadata.is_ok_and(|metadata| metadata.is_file()) {
            return Ok(());
        }
        let unreadable = |cause| Error::io("read", &file, cause);
        let bytes = match fs::read(&file) {
            // Git also goes on without a file that it may not read.
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => return Ok(()),
            read => read.map_err(unreadable)?,
        };
        self.found_a_file = true;
        let (root, macros) = (folder.map(|_| self.top), folder.is_none_or(<[u8]>::is_empty));
        search
            .add_patterns_buffer(&bytes, file.clone(), root, &mut self.names, macros)
            .map_err(unreadable)
    }
}

fn value(state: StateRef<'_>) -> Option<&[u8]> {
    match state {
        StateRef::Value(value) => Some(value.as_bstr().as_bytes()),
        _ => None,
    }
}

fn encoding_named(path: &RelPath, name: &[u8]) -> Result<Option<Encoding>> {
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
