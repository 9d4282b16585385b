//! Makes a copy of installed packages lead to its own tree.
//!
//! A virtual environment's scripts and an editable install name the checkout that they were made in.
//! Left as they are, a worktree's tests would run that checkout's code, and pass whatever it changed.

use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;

use bstr::ByteSlice as _;

use crate::repo::entry::is_binary;

const LARGEST: u64 = 1 << 20;

/// Launchers, and the files that extend Python's search path.
pub(super) fn may_name_its_tree(path: &Path, size: u64) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let is_launcher =
        path.parent().is_some_and(|folder| folder.ends_with("bin") || folder.ends_with(".bin"));
    let is_search_path = name.starts_with(b"__editable__")
        || [".pth", ".egg-link", "direct_url.json", "pyvenv.cfg"]
            .iter()
            .any(|end| name.ends_with_str(end));
    size <= LARGEST && (is_launcher || is_search_path)
}

/// Only text is changed, and only where `old` is a whole path or the start of one.
pub(super) fn rewrite(bytes: Vec<u8>, old: &Path, new: &Path) -> Vec<u8> {
    if is_binary(&bytes) {
        return bytes;
    }
    let (old, new) = (old.as_os_str().as_bytes(), new.as_os_str().as_bytes());
    let is_in_name =
        |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte) || !byte.is_ascii();
    let (mut text, mut done) = (Vec::new(), 0);
    for start in bytes.find_iter(old) {
        let end = start + old.len();
        if !bytes[..start].last().is_some_and(is_in_name) && !bytes.get(end).is_some_and(is_in_name)
        {
            text.extend([&bytes[done..start], new].concat());
            done = end;
        }
    }
    [&text, &bytes[done..]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_tree_itself_is_renamed() {
        let text =
            "#!/r/app/.venv/bin/python\n'/r/app' /r/app2 /r/app.workers/w /x/r/app file:///r/app";
        let new = rewrite(text.into(), "/r/app".as_ref(), "/w".as_ref());
        assert_eq!(new, b"#!/w/.venv/bin/python\n'/w' /r/app2 /r/app.workers/w /x/r/app file:///w");
    }
}
