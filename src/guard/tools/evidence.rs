//! What a shell command's words say of who has changed a file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};
use bstr::ByteSlice as _;
use gix_glob::wildmatch::Mode;

use crate::repo::discover::{resolve, resolve_folders};
use crate::repo::spelling::is_misspelled;

/// The files that a command may write.
#[derive(Clone, Default, BorshSerialize, BorshDeserialize)]
pub(crate) struct Footprint {
    pub(crate) names: Vec<Name>,
    /// Whether it runs a program that may write what it does not name.
    pub(crate) is_opaque: bool,
    /// Git or Interlock, and so perhaps a bulk change.
    pub(crate) uses_git: bool,
}

/// A path or a glob in a command.
#[derive(Clone, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Name {
    /// Absolute, and without symlinks above its last name.
    base: Vec<u8>,
    /// Below that. Empty for none.
    glob: Vec<u8>,
    naming: Naming,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, BorshSerialize, BorshDeserialize)]
pub(crate) enum Naming {
    /// Of a program that is not known.
    Argument,
    /// A string, as in `python -c`.
    InCode,
    /// Of a redirection, or of a program that writes it.
    Target,
    /// A target that is deleted, or moved away.
    Removal,
}

/// Why a command may have changed a file, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Evidence {
    /// It was running.
    Time,
    /// An unknown program was given a folder that holds the file.
    Folder,
    /// Or the file itself.
    Mention,
    Target,
    /// It was seen to write the file.
    Trace,
}

impl Footprint {
    /// `file` is absolute.
    pub(crate) fn evidence(&self, file: &Path) -> Option<Evidence> {
        let of = |name: &Name| {
            Some(match (name.naming, name.reaches(file)?) {
                (Naming::Target | Naming::Removal, _) | (Naming::InCode, Reach::Itself) => {
                    Evidence::Target
                }
                (Naming::Argument, Reach::Itself) => Evidence::Mention,
                (_, Reach::Inside) => Evidence::Folder,
            })
        };
        self.names.iter().filter_map(of).max().or(self.is_opaque.then_some(Evidence::Time))
    }

    pub(super) fn removes(&self, file: &Path) -> bool {
        self.names.iter().any(|name| name.naming == Naming::Removal && name.covers(file))
    }

    pub(super) fn may_write(&self) -> bool {
        self.is_opaque || !self.names.is_empty()
    }

    /// The paths that it surely writes, or for a glob the folder that it starts in.
    pub(super) fn targets(&self) -> impl Iterator<Item = &Path> {
        self.names.iter().filter(|name| name.naming >= Naming::Target).map(Name::base)
    }

    /// The folders in which it surely writes, or in which code of its own names a file.
    pub(crate) fn folders(&self) -> impl Iterator<Item = &Path> {
        let named =
            self.names.iter().filter(|name| name.naming != Naming::Argument).map(Name::base);
        named.filter_map(|path| if path.is_dir() { Some(path) } else { path.parent() })
    }

    /// Whether it spells out this very file.
    pub(super) fn spells_out(&self, file: &Path) -> bool {
        self.names.iter().any(|name| name.glob.is_empty() && name.base() == file)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Itself,
    Inside,
}

impl Name {
    /// Two for a symlink, since a program may replace it or write through it.
    pub(crate) fn at(path: &Path, glob: Vec<u8>, naming: Naming) -> Vec<Self> {
        let is_link =
            glob.is_empty() && !path.as_os_str().as_bytes().ends_with(b"/") && path.is_symlink();
        let link = is_link.then(|| resolve_folders(path)).flatten();
        let name = |base: std::path::PathBuf| Self {
            base: base.as_os_str().as_bytes().to_vec(),
            glob: glob.clone(),
            naming,
        };
        let physical = resolve(path).ok();
        // A command that removes a file may make it again in the spelling that it has typed.
        let typed = physical.as_ref().zip(path.file_name()).filter(|&(physical, typed)| {
            physical.file_name() != Some(typed) && is_misspelled(&physical.with_file_name(typed))
        });
        let typed = typed.map(|(physical, typed)| physical.with_file_name(typed));
        link.into_iter().chain(typed).chain(physical).map(name).collect()
    }

    pub(crate) fn base(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.base))
    }

    /// Whether it stands for `file`, or for a folder above it.
    pub(super) fn covers(&self, file: &Path) -> bool {
        self.reaches(file).is_some()
    }

    fn reaches(&self, file: &Path) -> Option<Reach> {
        let rest = file
            .as_os_str()
            .as_bytes()
            .strip_prefix(self.base.strip_suffix(b"/").unwrap_or(&self.base))?;
        let Some(rest) = rest.strip_prefix(b"/") else {
            return (rest.is_empty() && self.glob.is_empty()).then_some(Reach::Itself);
        };
        if self.glob.is_empty() {
            return Some(Reach::Inside);
        }
        // A wildcard passes over hidden files. One that matches nothing stands for itself.
        let matches = |path: &[u8]| {
            let mode = Mode::NO_MATCH_SLASH_LITERAL;
            path == self.glob
                || ((!path.starts_with(b".") || self.glob.starts_with(b"."))
                    && gix_glob::wildmatch(self.glob.as_bstr(), path.as_bstr(), mode))
        };
        match matches(rest) {
            true => Some(Reach::Itself),
            false => memchr::memchr_iter(b'/', rest)
                .any(|end| matches(&rest[..end]))
                .then_some(Reach::Inside),
        }
    }
}
