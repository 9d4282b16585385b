//! libpq's password file, with lines of the form `host:port:database:user:password`.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;

use bstr::ByteSlice as _;

/// The password on the first line that matches the host, port, database and user in `wanted`.
pub(super) fn lookup(path: &Path, wanted: [&str; 4]) -> io::Result<Option<Vec<u8>>> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() || metadata.permissions().mode() & 0o077 != 0 {
        return Err(io::Error::other("it must be a regular file with mode 0600"));
    }
    let content = fs::read(path)?;
    let mut lines = content.lines().filter(|line| !line.starts_with(b"#"));
    Ok(lines.find_map(|line| password_if_matching(line, wanted)))
}

fn password_if_matching(mut line: &[u8], wanted: [&str; 4]) -> Option<Vec<u8>> {
    for value in wanted {
        if let Some(rest) = line.strip_prefix(b"*:") {
            line = rest;
            continue;
        }
        let (field, rest) = split_field(line);
        line = rest.filter(|_| field == value.as_bytes())?;
    }
    Some(split_field(line).0)
}

/// The first field without its backslash escapes, and what follows its colon if it has one.
fn split_field(line: &[u8]) -> (Vec<u8>, Option<&[u8]>) {
    let mut field = Vec::new();
    let mut bytes = line.iter();
    while let Some(&byte) = bytes.next() {
        match byte {
            b':' => return (field, Some(bytes.as_slice())),
            b'\\' => field.push(bytes.next().copied().unwrap_or(byte)),
            _ => field.push(byte),
        }
    }
    (field, None)
}
