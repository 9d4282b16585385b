//! Settings, which are Git config keys.
//!
//! Git alone interprets its config, so precedence, conditional includes and its distrust of other
//! users' repositories all hold. Starting Git costs more than a whole bulk change, though, so the
//! files are first searched for the key's words. Where those occur nowhere, the key is unset.

use std::ffi::OsStr;
use std::io::Read as _;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, fs};

use super::command::{self, Launcher};
use crate::repo::duration;
use crate::repo::place::{Root, common_dir_of};
use crate::{Error, ErrorKind, Result, printable};

/// The config as one repository sees it, read at most once.
#[derive(Debug)]
pub(crate) struct Config {
    source: Source,
    /// Every file that Git might read, in lower case. `None` where that cannot be known.
    text: Option<Vec<u8>>,
    entries: OnceLock<Vec<Entry>>,
}

#[derive(Debug)]
enum Source {
    Checkout(PathBuf),
    Launcher(Launcher),
}

#[derive(Debug)]
struct Entry {
    key: Vec<u8>,
    value: Vec<u8>,
}

impl Config {
    pub(crate) fn of(root: &Root) -> Result<Self> {
        let text = all_text(root.git_dir()?.as_deref());
        Ok(Self { source: Source::Checkout(root.path.clone()), text, entries: OnceLock::new() })
    }

    /// Every setting at its default.
    pub(crate) fn empty() -> Self {
        Self {
            source: Source::Checkout(PathBuf::new()),
            text: Some(Vec::new()),
            entries: OnceLock::new(),
        }
    }

    /// As Git sees it when started by `launcher`, in which case its directory is `git_dir`.
    pub(crate) fn seen_by(launcher: &Launcher, git_dir: Option<&Path>) -> Self {
        let on_command_line = |word: &std::ffi::OsString| {
            word == "-c" || word.as_bytes().starts_with(b"--config-env")
        };
        let text = all_text(git_dir).filter(|_| !launcher.globals.iter().any(on_command_line));
        Self { source: Source::Launcher(launcher.clone()), text, entries: OnceLock::new() }
    }

    /// Every value of `section.name`, in Git's order. `key` is in lower case, but for a subsection.
    pub(crate) fn all(&self, key: &str) -> Result<Vec<&[u8]>> {
        let entries = self.entries_mentioning(key)?.iter();
        Ok(entries
            .filter(|entry| entry.key == key.as_bytes())
            .map(|entry| entry.value.as_slice())
            .collect())
    }

    /// The value that wins.
    pub(crate) fn get(&self, key: &str) -> Result<Option<&[u8]>> {
        Ok(self.all(key)?.pop())
    }

    /// A list that an empty value clears, so that a repository can drop the user's entries.
    pub(crate) fn list(&self, key: &str) -> Result<Vec<&[u8]>> {
        let values = self.all(key)?;
        Ok(values.rsplit(|value| value.is_empty()).next().unwrap_or_default().to_vec())
    }

    /// Whether `section.SUBSECTION.name` is set for any subsection.
    pub(crate) fn has_any(&self, section: &str, name: &str) -> Result<bool> {
        let (prefix, suffix) = (format!("{section}."), format!(".{name}"));
        let mut entries = self.entries_mentioning(&format!("{section}.{name}"))?.iter();
        Ok(entries.any(|entry| {
            entry.key.starts_with(prefix.as_bytes()) && entry.key.ends_with(suffix.as_bytes())
        }))
    }

    /// Whether the key has a value other than one of Git's spellings of false.
    pub(crate) fn is_on(&self, key: &str) -> Result<bool> {
        let off = |value: &[u8]| {
            ["", "0", "false", "no", "off", "never"]
                .iter()
                .any(|no| value.eq_ignore_ascii_case(no.as_bytes()))
        };
        Ok(self.get(key)?.is_some_and(|value| !off(value)))
    }

    /// Whether a key that is on by default has been turned off. Git writes some such keys into
    /// every repository as `name = true`, which is told without starting Git.
    pub(crate) fn is_off(&self, key: &str) -> Result<bool> {
        let name = key.rsplit('.').next().unwrap_or(key);
        let is_plainly_on = self.text.as_deref().is_some_and(|text| {
            memchr::memmem::find_iter(text, name)
                .all(|at| text[at + name.len()..].starts_with(b" = true\n"))
        });
        Ok(!is_plainly_on && self.get(key)?.is_some() && !self.is_on(key)?)
    }

    pub(crate) fn duration(&self, key: &str) -> Result<Option<Duration>> {
        let parse = |value: &[u8]| {
            str::from_utf8(value).ok().and_then(duration::parse).ok_or_else(|| {
                let message = format!(
                    "the setting {key} is `{}`, which is not a duration",
                    printable::text(value)
                );
                let hint = format!(
                    "Use {}. `git config --show-origin {key}` shows where it is set.",
                    duration::EXAMPLES
                );
                Error::new(ErrorKind::Invalid, message, hint)
            })
        };
        self.get(key)?.map(parse).transpose()
    }

    /// A number of bytes, with Git's suffixes `k`, `m` and `g`.
    pub(crate) fn size(&self, key: &str) -> Result<Option<u64>> {
        let parse = |value: &[u8]| {
            let text = String::from_utf8_lossy(value).to_ascii_lowercase();
            let (digits, shift) = [("k", 10), ("m", 20), ("g", 30), ("", 0)]
                .into_iter()
                .find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)))?;
            digits.parse::<u64>().ok()?.checked_mul(1 << shift)
        };
        let refuse = |value: &[u8]| {
            let message =
                format!("the setting {key} is `{}`, which is not a size", printable::text(value));
            Error::new(
                ErrorKind::Invalid,
                message,
                "Use a number of bytes, or one that ends in k, m or g.",
            )
        };
        self.get(key)?.map(|value| parse(value).ok_or_else(|| refuse(value))).transpose()
    }

    /// Whether no config file holds this lower-case text. It never starts Git.
    pub(crate) fn surely_lacks(&self, text: &str) -> bool {
        self.text.as_deref().is_some_and(|all| memchr::memmem::find(all, text.as_bytes()).is_none())
    }

    fn entries_mentioning(&self, key: &str) -> Result<&[Entry]> {
        let mut words = key.split('.');
        let words = [words.next(), words.next_back()];
        let mentioned = |text: &[u8]| {
            words.iter().flatten().all(|word| memchr::memmem::find(text, word.as_bytes()).is_some())
        };
        if !self.text.as_deref().is_none_or(mentioned) {
            return Ok(&[]);
        }
        if let Some(entries) = self.entries.get() {
            return Ok(entries);
        }
        let entries = match &self.source {
            Source::Checkout(root) => ask(&Launcher::at(root)?)?,
            Source::Launcher(launcher) => ask(launcher)?,
        };
        Ok(self.entries.get_or_init(|| entries))
    }
}

fn ask(git: &Launcher) -> Result<Vec<Entry>> {
    let output = git.ask(["config", "--list", "-z"])?;
    if !output.status.success() {
        let message =
            format!("Git cannot read its config: {}", printable::text(output.stderr.trim_ascii()));
        return Err(Error::new(
            ErrorKind::Invalid,
            message,
            "Correct the config until `git config --list` works.",
        ));
    }
    let entries =
        output.stdout.split(|&byte| byte == 0).filter(|entry| !entry.is_empty()).map(|entry| {
            let mut parts = entry.splitn(2, |&byte| byte == b'\n');
            Entry {
                key: parts.next().unwrap_or_default().to_vec(),
                value: parts.next().unwrap_or(b"true").to_vec(),
            }
        });
    Ok(entries.collect())
}

fn all_text(git_dir: Option<&Path>) -> Option<Vec<u8>> {
    let mut text = Vec::with_capacity(4096);
    text.extend_from_slice(env::var_os("GIT_CONFIG_PARAMETERS").unwrap_or_default().as_bytes());
    if let Some(count) = env::var_os("GIT_CONFIG_COUNT") {
        for index in 0..count.to_str()?.parse::<u32>().ok()? {
            text.extend_from_slice(env::var_os(format!("GIT_CONFIG_KEY_{index}"))?.as_bytes());
        }
    }
    text.make_ascii_lowercase();
    if memchr::memmem::find(&text, b"include").is_some() {
        return None;
    }
    for file in user_and_system_files() {
        append(&file, &mut text, 0)?;
    }
    if let Some(git_dir) = git_dir {
        append(&common_dir_of(git_dir).join("config"), &mut text, 0)?;
        if memchr::memmem::find(&text, b"worktreeconfig").is_some() {
            append(&git_dir.join("config.worktree"), &mut text, 0)?;
        }
    }
    Some(text)
}

fn user_and_system_files() -> Vec<PathBuf> {
    // Git's system file is in /etc or under the prefix that it was installed to.
    static UNDER_PREFIX: OnceLock<Option<PathBuf>> = OnceLock::new();
    let variable =
        |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let mut files = Vec::new();
    match variable("GIT_CONFIG_SYSTEM") {
        Some(file) => files.push(file),
        None => {
            let find = || {
                Some(
                    fs::canonicalize(command::find().ok()?)
                        .ok()?
                        .parent()?
                        .parent()?
                        .join("etc/gitconfig"),
                )
            };
            files.push("/etc/gitconfig".into());
            files.extend(UNDER_PREFIX.get_or_init(find).clone());
        }
    }
    match variable("GIT_CONFIG_GLOBAL") {
        Some(file) => files.push(file),
        None => {
            let home = variable("HOME");
            let base = variable("XDG_CONFIG_HOME").or_else(|| Some(home.as_ref()?.join(".config")));
            files.extend(base.map(|base| base.join("git/config")));
            files.extend(home.map(|home| home.join(".gitconfig")));
        }
    }
    files
}

/// Adds a file and all that it might include, under any condition.
fn append(file: &Path, text: &mut Vec<u8>, depth: usize) -> Option<()> {
    const GITS_DEEPEST_INCLUDE: usize = 10;
    let start = text.len();
    // Through `take`, reading does not ask for the file's size first.
    if let Ok(opened) = fs::File::open(file) {
        opened.take(u64::MAX).read_to_end(text).ok()?;
    }
    let own = text[start..].to_vec();
    text[start..].make_ascii_lowercase();
    if memchr::memmem::find(&text[start..], b"[include").is_none() {
        return Some(());
    }
    for included in included_paths(&own).filter(|_| depth < GITS_DEEPEST_INCLUDE)? {
        let included = match included.strip_prefix(b"~/") {
            Some(under_home) => {
                PathBuf::from(env::var_os("HOME")?).join(OsStr::from_bytes(under_home))
            }
            None if matches!(included.first(), Some(b'~' | b'%')) => return None,
            None => file.parent()?.join(OsStr::from_bytes(included)),
        };
        append(&included, text, depth + 1)?;
    }
    Some(())
}

/// The value of every key named `path`. `None` if one is written in a way that only Git can read.
fn included_paths(config: &[u8]) -> Option<Vec<&[u8]>> {
    let lower = config.to_ascii_lowercase();
    let mut paths = Vec::new();
    for at in memchr::memmem::find_iter(&lower, b"path") {
        let starts_a_word = at == 0 || !config[at - 1].is_ascii_alphanumeric();
        let Some(rest) =
            config[at + 4..].trim_ascii_start().strip_prefix(b"=").filter(|_| starts_a_word)
        else {
            continue;
        };
        let value = rest.split(|&byte| byte == b'\n').next()?.trim_ascii();
        let value =
            value.strip_prefix(b"\"").and_then(|value| value.strip_suffix(b"\"")).unwrap_or(value);
        if value.iter().any(|byte| b"\"\\#;\t".contains(byte)) {
            return None;
        }
        paths.push(value);
    }
    Some(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_includes_are_found_and_odd_ones_are_left_to_git() {
        let config = b"[include]\n\tPath = a b\n[includeIf \"gitdir:/x\"] path=\"~/c\"\r\n[core]\nhooksPath = h\n";
        assert_eq!(included_paths(config).unwrap(), [&b"a b"[..], b"~/c"]);
        assert_eq!(included_paths(b"[include]\npath = a ; note"), None);
        assert_eq!(included_paths(b"[include]\npath = a\\\nb"), None);
    }
}
