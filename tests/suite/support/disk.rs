use std::io::{BufRead as _, BufReader, Read as _};
use std::process::{Child, Stdio};

use super::process::wait_readable;
use super::{Dir, skip};

/// A FUSE mount with the quirks of `disk.py`. It is unmounted when this is dropped, and also when
/// the tests are killed, since its daemon has a process group of its own and watches its input.
pub struct Disk {
    daemon: Child,
    _home: Dir,
}

impl Disk {
    /// Shows the folder `backing` at `name` in its home. `None` where FUSE cannot be mounted.
    pub fn mount(backing: &Dir, name: &str, quirks: &str) -> Option<Self> {
        let home = backing.home();
        let mut daemon = home.command("python3");
        daemon.args(["-ISc", include_str!("disk.py"), backing.text(), home.mkdir(name).text()]);
        daemon.args(quirks.split_whitespace());
        daemon.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let Ok(daemon) = daemon.spawn() else {
            skip("a FUSE mount, which needs python3");
            return None;
        };
        let (mut disk, mut said) = (Self { daemon, _home: home }, String::new());
        let stdout = disk.daemon.stdout.take().unwrap();
        wait_readable(&stdout, "the FUSE daemon");
        BufReader::new(stdout).read_line(&mut said).unwrap();
        if said.is_empty() {
            disk.daemon.stderr.take().unwrap().read_to_string(&mut said).unwrap();
            assert!(said.contains("fusermount3"), "{said}");
            skip("a FUSE mount, which needs fusermount3 and access to /dev/fuse");
            return None;
        }
        Some(disk)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // Waiting closes its input first.
        self.daemon.wait().unwrap();
    }
}
