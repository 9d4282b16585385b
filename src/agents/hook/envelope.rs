//! What an `apply_patch` tool is about to do to each file.
//!
//! This only skims the patch. One that is malformed still names its files, and the tool refuses it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use bstr::ByteSlice as _;

use crate::guard::tools::intent::Intent;

pub(super) fn intents(patch: &[u8], folder: &Path) -> Vec<(PathBuf, Intent)> {
    let mut files: Vec<(PathBuf, Intent)> = Vec::new();
    // The closing marker may be indented, and must not be taken for a line of context.
    let body = match patch.trim_ascii_end().rsplit_once_str("\n") {
        Some((body, last)) if last.trim_ascii() == b"*** End Patch" => body,
        _ => patch,
    };
    for line in body.lines() {
        // In an update, a line that starts with a space is the file's own.
        let is_in_update = matches!(files.last(), Some((_, Intent::Patch { .. })));
        let marker = if is_in_update { line } else { line.trim_ascii_start() };
        let named = |prefix: &str| {
            let name = marker.strip_prefix(prefix.as_bytes())?.trim_ascii();
            Some(folder.join(OsStr::from_bytes(name))).filter(|_| !name.contains(&0))
        };
        if let Some(path) = named("*** Add File:") {
            files.push((path, Intent::Whole(Some(Vec::new()))));
        } else if let Some(path) = named("*** Delete File:") {
            files.push((path, Intent::Whole(None)));
        } else if let Some(path) = named("*** Update File:") {
            files.push((path, Intent::Patch { runs: vec![Vec::new()], chunks: Vec::new() }));
        } else if let Some(path) = named("*** Move to:") {
            // Before its source, which the chunks that follow are about.
            files.insert(files.len().saturating_sub(1), (path, Intent::Whole(None)));
        } else if marker.starts_with(b"*** End Patch") {
            break;
        } else if let Some((_, intent)) = files.last_mut() {
            add_line(intent, line);
        }
    }
    for (_, intent) in &mut files {
        if let Intent::Patch { runs, .. } = intent {
            // Empty lines at the end of a chunk may only be there to separate.
            runs.iter_mut().for_each(|run| run.truncate(run.trim_ascii_end().len()));
            runs.retain(|run| !run.is_empty());
        }
    }
    files
}

fn add_line(intent: &mut Intent, line: &[u8]) {
    if let Intent::Patch { chunks, .. } = intent {
        chunks.extend(line.iter().chain(b"\n"));
    }
    let (text, content) = match (intent, line) {
        (Intent::Whole(Some(content)), [b'+', text @ ..]) => (text, Some(content)),
        (Intent::Patch { runs, .. }, [b'@', b'@', ..]) => return runs.push(Vec::new()),
        (Intent::Patch { runs, .. }, [b' ' | b'-', text @ ..] | text @ []) => {
            (text, runs.last_mut())
        }
        _ => return,
    };
    content.into_iter().for_each(|content| content.extend(text.iter().chain(b"\n")));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_prediction_is_what_codex_writes() {
        let patch = b"*** Begin Patch\n*** Update File: f\n@@ a\n+c\n  *** End Patch\n";
        let (_, intent) = &intents(patch, Path::new("/top"))[0];
        assert_eq!(intent.applied_to(b"a\nb\n").unwrap(), b"a\nb\nc\n");
    }

    #[test]
    fn each_file_has_its_intent() {
        let patch = "*** Begin Patch\r\n*** Add File: new\n+a\n+\n  *** Delete File: /old \n\
            *** Update File: from\n*** Move to: to\n@@ fn x\n 1\n-2\n+b\n\n *** Delete File: text\n\n\
            @@\n+only new\n@@\n-9\n*** End of File\n*** End Patch\n*** Delete File: after\n";
        let runs = vec![b"1\n2\n\n*** Delete File: text".to_vec(), b"9".to_vec()];
        let chunks = patch[patch.find("@@").unwrap()..patch.find("*** End Patch").unwrap()].into();
        assert_eq!(
            intents(patch.as_bytes(), Path::new("/top")),
            [
                ("/top/new".into(), Intent::Whole(Some(b"a\n\n".to_vec()))),
                ("/old".into(), Intent::Whole(None)),
                ("/top/to".into(), Intent::Whole(None)),
                ("/top/from".into(), Intent::Patch { runs, chunks }),
            ]
        );
    }
}
