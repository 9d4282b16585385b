//! What a shell command says of the files that it will write and show. In doubt it may write any.
//!
//! A wrong guess costs little: a change stays the user's, or the agent is asked to read a file again.

mod programs;
#[cfg(test)]
mod tests;
mod words;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use bstr::ByteSlice as _;

use self::programs::{Effect, effect};
use self::words::{Argument, Variables};
use crate::guard::shell::{self, Item, Output};
use crate::guard::tools::evidence::{Footprint, Name, Naming};

const MOST_NAMES: usize = 2000;
/// Of scripts inside scripts.
const DEEPEST: usize = 4;

#[derive(Default)]
pub(super) struct Script {
    pub(super) may_write: bool,
    pub(super) has_background: bool,
    pub(super) footprint: Footprint,
    /// What it deletes with all that is in it.
    pub(super) removes: Vec<Name>,
    /// The words that may name a file whose content it prints.
    pub(super) shows: Vec<PathBuf>,
    /// Where the programs run that may write any file, and where Git does.
    pub(super) folders: Vec<PathBuf>,
    /// Each is a name, or an absolute path.
    pub(super) programs: Vec<PathBuf>,
    /// Whether one of them is a Git or an Interlock that does more than read.
    pub(super) changes_by_git: bool,
}

#[derive(Clone)]
struct Scope {
    folder: PathBuf,
    /// After a `cd` to somewhere unknown.
    is_lost: bool,
    variables: Variables,
    depth: usize,
}

impl Script {
    pub(super) fn read(text: &[u8], folder: &Path) -> Self {
        let mut scope =
            Scope { folder: folder.into(), is_lost: false, variables: Variables::new(), depth: 0 };
        scope.set(b"HOME", &std::env::home_dir().unwrap_or_default());
        scope.set(b"PWD", folder);
        let mut words = text.split(|byte| !(byte.is_ascii_alphanumeric() || b"_.".contains(byte)));
        let mut script = Self::default();
        script.footprint.uses_git = words.any(|word| word == b"git" || word == b"interlock");
        script.add_script(text, scope);
        script
    }

    fn add_script(&mut self, text: &[u8], mut scope: Scope) {
        let parsed = shell::parse(text);
        self.has_background |= parsed.has_background;
        if parsed.has_gaps {
            self.may_write_anything(&scope);
        }
        let (mut outer, mut functions) = (Vec::new(), Vec::new());
        // What a pipeline has so far: the files that it would show, and the text that it passes on.
        let (mut shown, mut piped) = (Vec::new(), None);
        for item in &parsed.items {
            let expand = |words: &[shell::Word]| -> Vec<Argument> {
                words.iter().flat_map(|word| Argument::expand(word, &scope.variables)).collect()
            };
            match item {
                Item::Enter => outer.push(scope.clone()),
                Item::Leave => scope = outer.pop().unwrap_or(scope),
                Item::Function(name) => functions.push(name),
                Item::Assign(name, values) => {
                    _ = scope.variables.insert(name.clone(), expand(values))
                }
                Item::Redirect(file) => {
                    let mut files = expand(std::slice::from_ref(file));
                    files.retain(|file| !file.text().starts_with(b"/dev/"));
                    self.may_write |= !files.is_empty();
                    self.add_names(&files, Naming::Target, &scope);
                }
                Item::Command(command) if functions.contains(&&command.words[0].text()) => {}
                Item::Command(command) => {
                    let input = command.input.as_deref().or(piped.take());
                    match self.add_command(&expand(&command.words), input, &mut scope) {
                        Some(files) => shown.extend(files),
                        None => shown.clear(),
                    }
                    match command.output {
                        Output::Shown => self.shows.append(&mut shown),
                        Output::Piped => piped = input,
                        Output::Redirected => shown.clear(),
                    }
                }
            }
        }
    }

    /// Returns the files that it prints, if it only passes on what it reads.
    fn add_command(
        &mut self,
        words: &[Argument],
        input: Option<&[u8]>,
        scope: &mut Scope,
    ) -> Option<Vec<PathBuf>> {
        let (program, arguments) = words.split_first()?;
        let path = program.text();
        // A project's own `./test` is not the system's.
        let name = match path.rsplit_once_str("/") {
            Some((folder, name)) if folder.ends_with(b"bin") && folder.starts_with(b"/") => name,
            Some((_, name)) if name.starts_with(b"python") => name,
            _ => &path,
        };
        self.has_background |= programs::is_among("nohup setsid", name);
        if programs::is_among("cd pushd popd", name) {
            scope.enter(arguments.last());
            return None;
        }
        let (effect, file) =
            (effect(name, arguments, input, &scope.folder), Path::new(OsStr::from_bytes(&path)));
        self.programs.push(if path.contains(&b'/') {
            scope.folder.join(file)
        } else {
            file.into()
        });
        self.changes_by_git |=
            programs::is_among("git interlock", name) && !matches!(effect, Effect::Nothing);
        match effect {
            Effect::Shows(files) => {
                let files = files.into_iter().map(|file| file.split(&scope.folder));
                return Some(files.filter(|(_, glob)| glob.is_empty()).map(|one| one.0).collect());
            }
            Effect::Nothing => {}
            Effect::Runs(words) if scope.depth < DEEPEST => {
                return self.add_command(words, input, &mut scope.nested());
            }
            Effect::Script(text) if scope.depth < DEEPEST => self.add_script(&text, scope.nested()),
            Effect::Runs(_) | Effect::Script(_) => self.may_write_anything(scope),
            Effect::Writes(files) => {
                self.may_write = true;
                self.add_names(&files, Naming::Target, scope);
                self.folders.extend(files.is_empty().then(|| scope.folder.clone()));
            }
            Effect::Moves { from, to } => {
                self.may_write = true;
                self.add_names(&from, Naming::Removal, scope);
                self.add_names(&to, Naming::Target, scope);
            }
            Effect::Removes { targets, folders_too } => {
                self.may_write = true;
                let names = self.add_names(&targets, Naming::Removal, scope);
                self.removes.extend(names.into_iter().filter(|_| folders_too));
            }
            Effect::Unknown(in_code, given) => {
                self.may_write_anything(scope);
                self.add_names(&in_code, Naming::InCode, scope);
                let known = given.iter().filter(|word| word.is_known);
                let globs = known.clone().flat_map(|word| Argument::pattern(&word.text()));
                self.add_names(
                    &Vec::from_iter(known.cloned().chain(globs)),
                    Naming::Argument,
                    scope,
                );
            }
        }
        None
    }

    fn may_write_anything(&mut self, scope: &Scope) {
        (self.may_write, self.footprint.is_opaque) = (true, true);
        self.folders.push(scope.folder.clone());
    }

    /// Returns them as they are spelled, without what a symlink leads to.
    fn add_names(&mut self, words: &[Argument], naming: Naming, scope: &Scope) -> Vec<Name> {
        let mut spelled = Vec::new();
        for word in words {
            let text = word.text();
            let is_known = word.is_known && (!scope.is_lost || text.starts_with(b"/"));
            if !is_known || self.footprint.names.len() >= MOST_NAMES {
                self.may_write_anything(scope);
            } else if !text.is_empty() {
                let (base, glob) = word.split(&scope.folder);
                let mut names = Name::at(&base, glob, naming);
                spelled.extend(names.first().cloned());
                names.retain(|name| !self.footprint.names.contains(name));
                self.footprint.names.append(&mut names);
            }
        }
        spelled
    }
}

impl Scope {
    fn set(&mut self, variable: &[u8], path: &Path) {
        let value = Argument::literal(path.as_os_str().as_bytes());
        self.variables.insert(variable.into(), vec![value]);
    }

    fn nested(&self) -> Self {
        Self { depth: self.depth + 1, ..self.clone() }
    }

    fn enter(&mut self, target: Option<&Argument>) {
        let known = target.filter(|target| target.is_known && target.text() != b"-");
        match known.map(|target| (target.text(), target.split(&self.folder))) {
            Some((text, (folder, glob))) if glob.is_empty() => {
                self.is_lost &= !text.starts_with(b"/");
                self.set(b"PWD", &folder);
                self.folder = folder;
            }
            _ => self.is_lost = true,
        }
    }
}
