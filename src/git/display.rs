//! How the user has Git show things on a terminal. Where Git cannot say, the answer is the plainest.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt as _;

use super::Repository;

impl Repository {
    /// A command for the shell.
    pub(crate) fn pager(&self) -> Option<OsString> {
        let pager = self.command("var GIT_PAGER").output().ok()?.trim_ascii().to_vec();
        (!pager.is_empty() && pager != b"cat").then(|| OsString::from_vec(pager))
    }

    pub(crate) fn colours_diffs(&self) -> bool {
        let answer = self.command("config --get-colorbool color.diff true").output();
        answer.is_ok_and(|answer| answer.starts_with(b"true"))
    }

    /// The control code for the colour in the setting `key`.
    pub(crate) fn colour(&self, key: &str, default: &str) -> Vec<u8> {
        self.command("config --get-color").args([key, default]).output().unwrap_or_default()
    }
}
