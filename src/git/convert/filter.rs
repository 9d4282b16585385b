//! Runs the program that a `filter` attribute names.

use std::ffi::OsStr;
use std::io::{self, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt as _;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::thread;

use bstr::ByteSlice as _;

use crate::git::RepoPath;
use crate::{Error, ErrorKind, Result, printable};

const MAX_PACKET_DATA: usize = 65516;
const FLUSH: &[u8] = b"0000";

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Clean,
    Smudge,
}

/// The settings under `filter.<name>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Filter {
    pub(super) name: String,
    pub(super) top: PathBuf,
    pub(super) clean: Option<Vec<u8>>,
    pub(super) smudge: Option<Vec<u8>>,
    pub(super) process: Option<Vec<u8>>,
    pub(super) required: bool,
}

impl Filter {
    /// As in Git, a filter that is not `required` passes the content through when it fails.
    pub(super) fn run(&self, to: Direction, path: &RepoPath, input: Vec<u8>) -> Result<Vec<u8>> {
        let (verb, command) = match to {
            Direction::Clean => ("clean", &self.clean),
            Direction::Smudge => ("smudge", &self.smudge),
        };
        let output = match (&self.process, command) {
            (Some(process), _) => self.talk_to(process, |to, from| {
                request(to, &mut BufReader::new(from), verb, path, &input)
            }),
            (None, Some(command)) => {
                self.talk_to(&with_path(command, path), |to, from| pipe(to, from, &input))
            }
            (None, None) => Err(io::Error::other("it has no command")),
        };
        match output {
            Ok(output) => Ok(output),
            Err(_) if !self.required => Ok(input),
            Err(cause) => {
                let name = printable::text(&self.name);
                Err(Error::new(
                    ErrorKind::Io,
                    format!("the required filter {name} cannot {verb} {path}: {cause}"),
                    "Check its commands with `git config --get-regexp '^filter\\.'`.",
                ))
            }
        }
    }

    fn talk_to(
        &self,
        command: &[u8],
        talk: impl FnOnce(ChildStdin, ChildStdout) -> io::Result<Vec<u8>>,
    ) -> io::Result<Vec<u8>> {
        let mut child: Child = Command::new("sh")
            .arg("-c")
            .arg(OsStr::from_bytes(command))
            .current_dir(&self.top)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let output = match child.stdin.take().zip(child.stdout.take()) {
            Some((to, from)) => talk(to, from),
            None => Err(io::ErrorKind::BrokenPipe.into()),
        };
        match child.wait()? {
            status if status.success() => output,
            status => Err(io::Error::other(status.to_string())),
        }
    }
}

/// Expands `%f` to the quoted path and `%%` to `%`.
fn with_path(command: &[u8], path: &RepoPath) -> Vec<u8> {
    let word = printable::shell_word(path.as_bytes());
    let pieces = command.split_str("%%");
    bstr::join("%", pieces.map(|piece| piece.replace("%f", &word)))
}

fn pipe(mut to: ChildStdin, mut from: ChildStdout, input: &[u8]) -> io::Result<Vec<u8>> {
    thread::scope(|scope| {
        // A filter may stop reading early; its exit status says whether that was a failure.
        thread::Builder::new().spawn_scoped(scope, move || to.write_all(input).is_ok())?;
        let mut output = Vec::new();
        from.read_to_end(&mut output).map(|_| output)
    })
}

/// One file through Git's long-running filter protocol.
fn request(
    mut to: impl Write,
    from: &mut impl Read,
    verb: &str,
    path: &RepoPath,
    input: &[u8],
) -> io::Result<Vec<u8>> {
    let expect = |answer: Vec<u8>, line: &str| match answer.contains_str(line) {
        true => Ok(()),
        false => Err(io::Error::other(format!("it did not answer {line}"))),
    };
    send(&mut to, [&b"git-filter-client\n"[..], b"version=2\n"])?;
    expect(receive(from)?, "version=2")?;
    send(&mut to, [&b"capability=clean\n"[..], b"capability=smudge\n"])?;
    expect(receive(from)?, &format!("capability={verb}"))?;
    let command = format!("command={verb}\n");
    let pathname = [b"pathname=", path.as_bytes(), b"\n"].concat();
    send(&mut to, [command.as_bytes(), &pathname])?;
    send(&mut to, input.chunks(MAX_PACKET_DATA))?;
    expect(receive(from)?, "status=success")?;
    let output = receive(from)?;
    let revised_status = receive(from)?;
    if !revised_status.is_empty() {
        expect(revised_status, "status=success")?;
    }
    Ok(output)
}

fn send<'a>(to: &mut impl Write, packets: impl IntoIterator<Item = &'a [u8]>) -> io::Result<()> {
    for packet in packets {
        to.write_all(format!("{:04x}", packet.len() + 4).as_bytes())?;
        to.write_all(packet)?;
    }
    to.write_all(FLUSH)
}

/// The packets up to the next flush, joined.
fn receive(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut joined = Vec::new();
    loop {
        let mut header = [0; 4];
        from.read_exact(&mut header)?;
        if header == FLUSH {
            return Ok(joined);
        }
        let length = usize::from_str_radix(&header.to_str_lossy(), 16)
            .ok()
            .and_then(|length| length.checked_sub(4))
            .ok_or_else(|| io::Error::other("it sent a malformed packet"))?;
        let start = joined.len();
        joined.resize(start + length, 0);
        from.read_exact(&mut joined[start..])?;
    }
}
