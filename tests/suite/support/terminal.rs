//! A real pseudo-terminal, with an emulator that says what it shows.

use std::fs::File;
use std::io::{Read as _, Write as _};
use std::num::NonZeroU16;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::{Dir, PATIENCE, Run as _, Running, eventually};

pub struct Terminal {
    keyboard: File,
    _stays_open: std::os::fd::OwnedFd,
    dir: Dir,
    name: String,
    seen: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
}

fn size(number: u16) -> NonZeroU16 {
    NonZeroU16::new(number).unwrap()
}

/// The controlling end of a new terminal, and the path of its other end.
pub fn open_terminal() -> (std::os::fd::OwnedFd, String) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY;
    #[cfg(target_os = "linux")]
    let flags = flags | OpenptFlags::CLOEXEC;
    let ours = openpt(flags).unwrap();
    rustix::io::fcntl_setfd(&ours, rustix::io::FdFlags::CLOEXEC).unwrap();
    grantpt(&ours).and_then(|()| unlockpt(&ours)).unwrap();
    let name = ptsname(&ours, Vec::new()).unwrap().into_string().unwrap();
    (ours, name)
}

impl Terminal {
    pub fn new(dir: &Dir, columns: u16, rows: u16) -> Self {
        let (ours, name) = open_terminal();
        let theirs = rustix::fs::open(&name, OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty());
        let seen = Arc::new(Mutex::new((vt100::Parser::new(size(1), size(1), 0), Vec::new())));
        let (keyboard, shared) = (File::from(ours), Arc::clone(&seen));
        let mut output = keyboard.try_clone().unwrap();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                let (parser, bytes) = &mut *shared.lock().unwrap();
                parser.process(&buffer[..length]);
                bytes.extend(&buffer[..length]);
            }
        });
        let terminal =
            Self { keyboard, _stays_open: theirs.unwrap(), dir: dir.clone(), name, seen };
        terminal.resize(columns, rows);
        terminal
    }

    /// Starts `interlock` as the leader of a session whose terminal this is.
    pub fn start(&self, arguments: &str) -> Running {
        let mut command = std::process::Command::new("setsid");
        let like = self.dir.command("");
        command.env_clear().envs(like.get_envs().map(|(name, value)| (name, value.unwrap())));
        let script = format!("exec interlock {arguments} <> {} >&0", self.name);
        command.args(["sh", "-c", &script]).current_dir(&self.dir.path).env("TERM", "xterm");
        command.start()
    }

    /// Its device.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.seen.lock().unwrap().0.screen_mut().set_size(size(rows), size(columns));
        self.stty(&format!("cols {columns} rows {rows}"));
    }

    pub fn stty(&self, arguments: &str) -> String {
        self.dir.sh(&format!("stty -F {} {arguments}", self.name)).ok()
    }

    pub fn press(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    pub fn screen(&self) -> vt100::Screen {
        self.seen.lock().unwrap().0.screen().clone()
    }

    /// All that was ever written to it.
    pub fn bytes(&self) -> Vec<u8> {
        self.seen.lock().unwrap().1.clone()
    }

    /// Waits until one line has these pieces, in this order.
    #[track_caller]
    pub fn shows(&self, pieces: &[&str]) {
        let has_pieces = |line: String| {
            let after = |rest: String, piece: &&str| Some(rest.split_once(piece)?.1.to_owned());
            pieces.iter().try_fold(line, after).is_some()
        };
        self.until(&pieces.join(" "), |screen| screen.rows(0, u16::MAX).any(has_pieces));
    }

    #[track_caller]
    pub fn hides(&self, text: &str) {
        self.until(&format!("no {text}"), |screen| !screen.contents().contains(text));
    }

    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&vt100::Screen) -> bool) {
        let started = Instant::now();
        eventually(what, || {
            let screen = self.screen();
            assert!(started.elapsed() < PATIENCE / 2, "never {what}:\n{}", screen.contents());
            holds(&screen)
        });
    }
}
