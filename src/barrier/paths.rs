//! Path locks: writers of the same file take turns, and all others run in parallel.
//!
//! They use the barrier's own protocol, on one more board: the state's `paths/` folder. Each party
//! first writes there which paths it wants, in a file named by its tag, and then sees only the
//! flags of parties whose paths overlap its own. So any number of paths is taken in one step, in
//! arrival order, and ends with its holder. A list that cannot be read counts as overlapping.
//!
//! A descendant does not see its ancestors, and so borrows their paths. It still raises its own
//! flags, so siblings take turns and an ancestor's death frees nothing that is in use. It passes the
//! strangers in the line, who may be waiting for its ancestor.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use super::board::{Boards as _, Folders};
use super::flag::{Scope, SectionId, Table};
use super::path_list::{FOLDER, list_of};
use super::protocol;
use super::request::RequestBy;
use crate::git::Speller;
use crate::repo::discover::{Chain, resolve};
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::{Error, ErrorKind, Result, printable};

/// Whether the section with this [key](super::Section::key) still holds its paths.
pub(crate) fn holds_paths(state: &State, key: u64) -> bool {
    let (folder, section) = (state.path().join(FOLDER), key & ((1 << SectionId::BITS) - 1));
    // In doubt the answer is yes, since taking a live writer for dead would remove files that it
    // uses.
    match Folders::of_paths(state) {
        Ok(board) => !matches!(protocol::offer(&board, 0, SectionId(section)), Ok(None)),
        Err(_) => folder.exists(),
    }
}

/// Removes the lists of killed parties. Removing one too early only makes others wait for it.
pub(crate) fn sweep_path_lists(state: &State) {
    let folder = state.path().join(FOLDER);
    let Ok(board) = Folders::of_paths(state) else { return };
    let lists: Vec<PathBuf> =
        fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    let flags = [Table::Listed, Table::Held]
        .into_iter()
        .flat_map(|table| board.entries(0, table, table.whole(Scope::ROOT)).unwrap_or_default());
    let live: Vec<PathBuf> = flags.map(|flag| list_of(&folder, flag.tag)).collect();
    for list in lists.iter().filter(|list| !live.contains(list)) {
        let _ = fs::remove_file(list);
    }
}

/// A path that the user named from `here`, as Git spells it below the checkout's top.
pub(crate) fn below_top(chain: &Chain, here: &Path, named: &Path) -> Result<Vec<u8>> {
    let path = resolve(&here.join(named)).map_err(|error| Error::lookup(named, error))?;
    let root = chain.own();
    let is_ours = !root.is_git() || Chain::find(&path).is_ok_and(|found| found.own() == root);
    match path.strip_prefix(&root.path) {
        Ok(below) if is_ours && !enters_git(below) => {
            Ok(Speller::new(root).spell(below.as_os_str().as_bytes()))
        }
        _ => {
            let message = format!(
                "{} is not among the files of {}",
                printable::path(named),
                printable::path(&root.path)
            );
            Err(Error::new(
                ErrorKind::Invalid,
                message,
                "Name a path in this checkout, or pass the other one with -C.",
            ))
        }
    }
}

impl<C> RequestBy<C> {
    /// The same for each of these. As for Git, a symlink stands for itself and not for its target.
    pub(crate) fn files_below_top(
        &self,
        repo: &RepoPaths,
        named: &[PathBuf],
    ) -> Result<Vec<Vec<u8>>> {
        let link = |named: &Path| {
            let name = named.file_name().filter(|_| self.path.join(named).is_symlink())?;
            let folder = below_top(&repo.chain, &self.path, named.parent()?).ok()?;
            let link = Path::new(OsStr::from_bytes(&folder)).join(name);
            Some(Speller::new(repo.chain.own()).spell(link.as_os_str().as_bytes()))
        };
        let one = |named: &PathBuf| {
            link(named).map_or_else(|| below_top(&repo.chain, &self.path, named), Ok)
        };
        named.iter().map(one).collect()
    }

    /// A path below the top as the caller would name it, for a hint.
    pub(crate) fn spelling_of(&self, repo: &RepoPaths, path: &[u8]) -> PathBuf {
        let (file, here) = (repo.file(path), resolve(&self.path).unwrap_or_default());
        file.strip_prefix(here).unwrap_or(&file).to_owned()
    }
}

fn enters_git(path: &Path) -> bool {
    path.iter().any(|name| name.eq_ignore_ascii_case(".git"))
}
