use std::fs::File;
use std::io::{Read as _, Write as _};

use super::Dir;
use super::process::wait_readable;

/// A point in a shell script that the test sees reached and lets pass. It displays as that script.
pub struct Gate {
    script: String,
    reached: File,
    open: File,
}

impl Gate {
    pub(super) fn new(home: &Dir, name: &str) -> Self {
        let [reached, open] =
            ["reached", "open"].map(|end| format!("{}/{name}.{end}", home.text()));
        super::Run::ok(home.command("mkfifo").args([&reached, &open]));
        let both_ends = |path: &str| File::options().read(true).write(true).open(path).unwrap();
        // The pipe is opened before arriving, so that a test that ends lets the script go.
        let script = format!("{{ echo > {reached}; read -r _; }} < {open}");
        Self { script, reached: both_ends(&reached), open: both_ends(&open) }
    }

    #[track_caller]
    pub fn reached(&self) {
        wait_readable(&self.reached, &self.script);
        (&self.reached).read_exact(&mut [0]).unwrap();
    }

    /// Lets one script pass.
    pub fn open(&self) {
        (&self.open).write_all(b"\n").unwrap();
    }
}

impl std::fmt::Display for Gate {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.script)
    }
}
