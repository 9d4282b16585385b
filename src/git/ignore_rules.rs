//! Whether a path is ignored, for one who cannot afford to have Git read the index.

use std::io::{self, BufRead as _, BufReader, Write as _};
use std::process::{Child, ChildStdout, Stdio};

use super::Repository;
use crate::{Error, Result};

/// A Git that answers for one path after another. A tracked file counts as any other.
pub(crate) struct IgnoreRules {
    git: Child,
    answers: BufReader<ChildStdout>,
}

impl Repository {
    /// Whether HEAD has a file or a folder there. False before the first commit.
    pub(crate) fn head_has(&self, path: &[u8]) -> Result<bool> {
        let question = self.command("--literal-pathspecs ls-tree --full-tree HEAD --").arg(path);
        Ok(question.try_output()?.is_some_and(|listing| !listing.is_empty()))
    }

    pub(crate) fn ignore_rules(&self) -> Result<IgnoreRules> {
        let mut process = self.command("check-ignore -z --stdin --no-index -v -n").into_process();
        process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let git = process.env("GIT_FLUSH", "1").spawn();
        let mut git = git.map_err(|error| Error::spawn(process.get_program(), error))?;
        let answers = BufReader::new(git.stdout.take().expect("its output is a pipe"));
        Ok(IgnoreRules { git, answers })
    }
}

impl IgnoreRules {
    /// A folder has no slash at its end, which a pattern such as `*` would match.
    pub(crate) fn ignore(&mut self, path: &[u8]) -> Result<bool> {
        let mut ask = || {
            let questions = self.git.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
            // After `./`, a leading colon is part of the name.
            questions.write_all(&[b"./", path, b"\0"].concat())?;
            let fields: Vec<Vec<u8>> =
                (&mut self.answers).split(0).take(4).collect::<io::Result<_>>()?;
            match &fields[..] {
                [_, _, pattern, _] => Ok(pattern.first().is_some_and(|&first| first != b'!')),
                _ => Err(io::ErrorKind::UnexpectedEof.into()),
            }
        };
        ask().map_err(|error| Error::io("ask", "git check-ignore".as_ref(), error))
    }
}

impl Drop for IgnoreRules {
    fn drop(&mut self) {
        // This closes its input first, which ends it.
        let _ = self.git.wait();
    }
}
