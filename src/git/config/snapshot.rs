//! Asks Git for all of its config, and for the files that this answer depends on.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt as _, OsStringExt as _};
use std::path::{Path, PathBuf};
use std::{env, fs};

use borsh::{BorshDeserialize, BorshSerialize};
use bstr::ByteSlice as _;

use crate::git::{Repository, refs};
use crate::repo::discover::common_dir_of;
use crate::{Error, ErrorKind, Result, printable};

#[derive(Debug, Default, BorshSerialize, BorshDeserialize)]
pub(super) struct Snapshot {
    /// In Git's order, so the last of a key wins.
    pub(super) settings: Vec<Setting>,
    pub(super) system_attributes: Option<Vec<u8>>,
}

#[derive(Debug, BorshSerialize, BorshDeserialize)]
pub(super) struct Setting {
    pub(super) key: Vec<u8>,
    pub(super) value: Vec<u8>,
}

/// The exit status of `git var` for a name that it does not know.
const UNKNOWN_VARIABLE: i32 = 129;

/// The files that a snapshot depends on.
pub(super) struct Sources {
    /// Git has read settings from these.
    pub(super) read: Vec<PathBuf>,
    /// Git has looked for these, and they need not exist.
    pub(super) tried: Vec<PathBuf>,
}

/// Only these sections are cached. Others, such as `remote` and `http`, can hold passwords and
/// tokens, which must not outlive their place in the config or the environment.
const CACHED_SECTIONS: &str =
    "attr checkout commit core extensions filter help hook interlock merge push status";

pub(super) fn is_cached(key: &[u8]) -> bool {
    let section = key.split(|&byte| byte == b'.').next().unwrap_or_default();
    CACHED_SECTIONS.split(' ').any(|cached| cached.as_bytes() == section)
}

/// Every setting, with the file that it comes from.
fn list(git: &Repository) -> Result<Vec<(Setting, Option<PathBuf>)>> {
    let answer = git.command("config --list -z --show-origin").run()?;
    if !answer.status.success() {
        let complaint = printable::text(answer.stderr.trim_ascii());
        return Err(Error::new(
            ErrorKind::Invalid,
            format!("Git cannot read its config: {complaint}"),
            "Correct the config until `git config --list` works.",
        ));
    }
    let fields: Vec<&[u8]> = answer.stdout.split(|&byte| byte == 0).collect();
    let parse = |[origin, setting]: &[&[u8]; 2]| {
        // A key without a value is true.
        let (key, value) = setting.split_once_str("\n").unwrap_or((setting, b"true"));
        let file = origin.strip_prefix(b"file:").map(|file| OsStr::from_bytes(file).into());
        (Setting { key: key.to_vec(), value: value.to_vec() }, file)
    };
    Ok(fields.as_chunks().0.iter().map(parse).collect())
}

/// The files that Git has read because of an `includeIf`, each with whether the repository's own
/// config names it. `git` is at the top of a checkout.
pub(in crate::git) fn conditional_files(git: &Repository) -> Result<Vec<(PathBuf, bool)>> {
    let (settings, top) = (list(git)?, git.folder().unwrap_or(Path::new("")));
    let is_conditional = |key: &[u8]| key.starts_with(b"includeif.") && key.ends_with(b".path");
    let real = |file: &Path| top.join(file).canonicalize().ok();
    let mut files = Vec::new();
    for (place, (setting, origin)) in settings.iter().enumerate() {
        // What is included follows at once.
        let next = settings.get(place + 1).and_then(|(_, next)| next.as_deref());
        if is_conditional(&setting.key)
            && let Some(next) = next.filter(|&next| Some(next) != origin.as_deref())
            && next.file_name() == Path::new(OsStr::from_bytes(&setting.value)).file_name()
        {
            let is_own =
                |(setting, _): &(Setting, _)| setting.key == b"core.repositoryformatversion";
            files.extend(real(next).map(|file| (file, settings[..place].iter().any(is_own))));
        }
    }
    Ok(files)
}

impl Snapshot {
    /// All settings, for one use.
    pub(super) fn complete(git: &Repository) -> Result<Self> {
        let settings = list(git)?.into_iter().map(|(setting, _)| setting).collect();
        Ok(Self { settings, system_attributes: None })
    }

    /// The settings that may be cached. There are no sources if an included file cannot be found
    /// without Git.
    pub(super) fn with_sources(
        git: &Repository,
        git_dir: Option<&Path>,
    ) -> Result<(Self, Option<Sources>)> {
        let mut snapshot = Self::default();
        let mut sources = Sources { read: Vec::new(), tried: usual_files(git_dir) };
        let mut is_traceable = true;
        for (setting, file) in list(git)? {
            if is_include(&setting.key) {
                let included = included_file(&setting.value, file.as_deref(), git_dir);
                is_traceable &= included.is_some();
                sources.tried.extend(included);
            }
            if setting.key.starts_with(b"includeif.onbranch:") {
                sources.tried.extend(git_dir.map(refs::file_naming_branch));
            }
            // Only the repository's own files, and what they include, have relative paths.
            sources.read.extend(file.filter(|file| file.is_absolute()));
            if is_cached(&setting.key) {
                snapshot.settings.push(setting);
            }
        }
        sources.read.dedup();

        // Git knows these variables from version 2.42. Before that the usual places have to do.
        let system = git.command("var GIT_ATTR_SYSTEM").run()?;
        if system.status.code() == Some(UNKNOWN_VARIABLE) {
            let is_wanted = env::var_os("GIT_ATTR_NOSYSTEM").is_none();
            snapshot.system_attributes = is_wanted.then(|| b"/etc/gitattributes".to_vec());
        } else {
            snapshot.system_attributes = system.stdout.strip_suffix(b"\n").map(<[u8]>::to_vec);
            for variable in ["GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"] {
                let files = git.command("var").arg(variable).try_output()?.unwrap_or_default();
                sources.tried.extend(files.lines().map(|file| OsStr::from_bytes(file).into()));
            }
        }
        sources.tried.push(git.program().to_owned());
        is_traceable &= sources.tried.iter().all(|file| file.is_absolute());
        Ok((snapshot, is_traceable.then_some(sources)))
    }

    pub(super) fn system_attributes(&self) -> Option<PathBuf> {
        self.system_attributes.clone().map(|file| OsString::from_vec(file).into())
    }
}

fn is_include(key: &[u8]) -> bool {
    key == b"include.path" || (key.starts_with(b"includeif.") && key.ends_with(b".path"))
}

/// The file that an include in `origin` names. `None` where only Git can tell.
fn included_file(value: &[u8], origin: Option<&Path>, git_dir: Option<&Path>) -> Option<PathBuf> {
    let path = |bytes| Path::new(OsStr::from_bytes(bytes));
    match value {
        [b'~', b'/', below @ ..] => Some(variable("HOME")?.join(path(below))),
        [b'~' | b'%', ..] => None,
        [b'/', ..] => Some(path(value).to_owned()),
        _ if origin? == Path::new(".git/config") => Some(git_dir?.join(path(value))),
        _ => Some(origin?.parent()?.join(path(value))),
    }
}

/// Where Git looks for config, unless it was built or is launched to look elsewhere.
fn usual_files(git_dir: Option<&Path>) -> Vec<PathBuf> {
    let mut files = vec![variable("GIT_CONFIG_SYSTEM").unwrap_or_else(|| "/etc/gitconfig".into())];
    if let Some(file) = variable("GIT_CONFIG_GLOBAL") {
        files.push(file);
    } else {
        let home = variable("HOME");
        let base = variable("XDG_CONFIG_HOME").or_else(|| Some(home.as_ref()?.join(".config")));
        files.extend(base.map(|base| base.join("git/config")));
        files.extend(home.map(|home| home.join(".gitconfig")));
    }
    if let Some(git_dir) = git_dir {
        files.push(common_dir_of(git_dir).join("config"));
        files.push(git_dir.join("config.worktree"));
    }
    files
}

/// Whether one of the usual files has the words of `key`, or includes another file. This is only
/// for when Git itself gives no answer.
pub(super) fn may_be_set(key: &str, git_dir: Option<&Path>) -> bool {
    let files = usual_files(git_dir);
    let text: Vec<u8> = files.iter().flat_map(|file| fs::read(file).unwrap_or_default()).collect();
    let text = text.to_ascii_lowercase();
    text.contains_str("[include") || key.split('.').all(|word| text.contains_str(word))
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
