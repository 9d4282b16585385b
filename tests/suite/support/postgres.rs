//! A real PostgreSQL of a test's own, behind a cable that the test can cut.

use std::io::{Read as _, Write as _};
use std::net::{Shutdown, TcpListener};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::{fs, thread};

use rustix::process::Signal;

use super::{Dir, Run as _, Running, eventually, signal, unprivileged_sandbox};

/// Names a file in which each test that got a server is listed. With it set, none is skipped.
const ROLL: &str = "INTERLOCK_TEST_POSTGRES";
pub const PASSWORD: &str = "hunter2secret";

pub struct Server {
    pub home: Dir,
    programs: PathBuf,
    process: Option<Running>,
    pub port: u16,
}

impl Server {
    /// `None`, with a word to whoever runs the tests, where PostgreSQL is not installed.
    pub fn start() -> Option<Self> {
        let test = thread::current().name().unwrap().to_owned();
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let path = std::env::var_os("PATH").unwrap();
        let mut folders =
            versions.map(|version| version.path().join("bin")).chain(std::env::split_paths(&path));
        let programs = folders.find(|folder| folder.join("initdb").exists());
        let Some(programs) = programs.filter(|_| cfg!(feature = "postgres")) else {
            assert!(std::env::var_os(ROLL).is_none(), "PostgreSQL is required");
            super::skip(&format!("{test}, for want of PostgreSQL"));
            return None;
        };
        let home = unprivileged_sandbox();
        // `initdb` takes most of a second, so its result is made once and unpacked for each test.
        static CLUSTER: OnceLock<Vec<u8>> = OnceLock::new();
        let cluster = CLUSTER.get_or_init(|| {
            let home = unprivileged_sandbox();
            home.write("password", PASSWORD);
            // SCRAM takes a debug build long, so it is left to the test of TLS.
            let setup = "-D data -U test --pwfile password --auth md5 --no-sync --locale C";
            home.command(programs.join("initdb")).args(setup.split(' ')).ok();
            home.sh("tar -cf data.tar data").ok();
            fs::read(home.path.join("data.tar")).unwrap()
        });
        home.write("data.tar", cluster);
        home.chmod("data.tar", 0o644);
        home.sh("tar -xf data.tar && rm -f data.tar").ok();
        let mut server = Self { home, programs, process: None, port: 5432 };
        server.boot("-c listen_addresses=");
        if let Some(roll) = std::env::var_os(ROLL) {
            let mut roll = fs::File::options().append(true).create(true).open(roll).unwrap();
            roll.write_all(format!("{test}\n").as_bytes()).unwrap();
        }
        Some(server)
    }

    pub fn boot(&mut self, settings: &str) {
        let (folder, port) = (self.home.text(), self.port);
        let arguments = format!("-D data -k {folder} -p {port} -c fsync=off {settings}");
        let mut postgres = self.home.command(self.programs.join("postgres"));
        let process = self.process.insert(postgres.args(arguments.split_whitespace()).start());
        eventually("the server is up", || {
            assert!(process.is_running(), "{}", process.stderr());
            process.stderr().contains("ready to accept")
        });
    }

    /// Restarts it on a free TCP port of the loopback address.
    pub fn listen(&mut self, settings: &str) {
        self.crash();
        self.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        self.boot(&format!("-c listen_addresses=127.0.0.1 {settings}"));
    }

    /// Without a checkpoint, so that the next start is a crash recovery.
    pub fn crash(&mut self) {
        if let Some(process) = self.process.take() {
            signal(process.pid(), Signal::QUIT);
            process.finish();
        }
    }

    pub fn restart(&mut self) {
        self.crash();
        self.boot("-c listen_addresses=");
    }

    pub fn url(&self, lease: &str) -> String {
        url(self.home.text(), lease)
    }

    /// One of PostgreSQL's programs, run as the server's user.
    pub fn program(&self, name: &str) -> std::process::Command {
        self.home.command(self.programs.join(name))
    }

    pub fn sql(&self, sql: &str) -> String {
        let mut psql = self.program("psql");
        let port = self.port.to_string();
        psql.args([
            "-XAt",
            "-h",
            self.home.text(),
            "-p",
            &port,
            "-U",
            "test",
            "postgres",
            "-c",
            sql,
        ]);
        psql.env("PGPASSWORD", PASSWORD).ok()
    }

    /// PgBouncer in transaction mode, with this many sessions for all its clients. It gives each
    /// transaction the session that has been idle longest.
    pub fn pooler(&self, sessions: u32) -> Option<Pooler> {
        let path = std::env::var_os("PATH").unwrap();
        let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
        let mut programs = folders.map(|folder| folder.join("pgbouncer"));
        let Some(program) = programs.find(|program| program.exists()) else {
            assert!(std::env::var_os(ROLL).is_none(), "PgBouncer is required");
            super::skip(&format!("{}, for want of PgBouncer", thread::current().name().unwrap()));
            return None;
        };
        let folder = self.home.mkdir("pooler");
        folder.write("users", format!("\"test\" \"{PASSWORD}\"\n"));
        let settings = format!(
            "[databases]\npostgres = host={} port={}\n[pgbouncer]\nunix_socket_dir = {}\n\
             listen_port = 5432\nauth_type = md5\nauth_file = users\npool_mode = transaction\n\
             default_pool_size = {sessions}\nserver_round_robin = 1\n",
            self.home.text(),
            self.port,
            folder.text(),
        );
        folder.write("pgbouncer.ini", settings);
        for file in ["users", "pgbouncer.ini"] {
            folder.chmod(file, 0o644);
        }
        let mut process = folder.command(program).arg("pgbouncer.ini").start();
        eventually("the pooler is up", || {
            assert!(process.is_running(), "{}", process.stderr());
            process.stderr().contains("process up")
        });
        Some(Pooler { folder, _process: process })
    }

    pub fn cable(&self) -> Cable {
        let cable = Cable { folder: self.home.mkdir("cable"), state: Arc::default() };
        let listener = UnixListener::bind(cable.folder.path.join(".s.PGSQL.5432")).unwrap();
        let (server, state) = (self.home.path.join(".s.PGSQL.5432"), Arc::clone(&cable.state));
        thread::spawn(move || {
            for near in listener.incoming().flatten().take_while(|_| !state.is_gone.load(SeqCst)) {
                let Ok(far) = UnixStream::connect(&server) else { continue };
                let (near, far) = (Arc::new(near), Arc::new(far));
                state.ends.lock().unwrap().push(Arc::downgrade(&near));
                let number = state.opened.fetch_add(1, SeqCst);
                for (from, to) in [(near.clone(), far.clone()), (far, near)] {
                    let state = Arc::clone(&state);
                    thread::spawn(move || state.carry(number, &from, &to));
                }
            }
        });
        cable
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.crash();
    }
}

fn url(socket_folder: &str, lease: &str) -> String {
    format!(
        "postgres://test:{PASSWORD}@/postgres?host={socket_folder}&namespace=test&lease={lease}"
    )
}

pub struct Pooler {
    folder: Dir,
    _process: Running,
}

impl Pooler {
    pub fn url(&self, lease: &str) -> String {
        url(self.folder.text(), lease)
    }
}

pub struct Cable {
    folder: Dir,
    state: Arc<Wires>,
}

#[derive(Default)]
struct Wires {
    opened: AtomicUsize,
    /// Connections with a lower number carry nothing.
    first_working: AtomicUsize,
    is_gone: AtomicBool,
    ends: Mutex<Vec<std::sync::Weak<UnixStream>>>,
}

impl Wires {
    fn carry(&self, number: usize, mut from: &UnixStream, mut to: &UnixStream) {
        let mut buffer = [0; 8192];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if number >= self.first_working.load(SeqCst) && to.write_all(&buffer[..length]).is_err()
            {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    }
}

impl Cable {
    pub fn url(&self, lease: &str) -> String {
        url(self.folder.text(), lease)
    }

    /// Drops all traffic from now on, and tells neither end.
    pub fn silence(&self) {
        self.state.first_working.store(usize::MAX, SeqCst);
    }

    /// The same, but only for the connections that are open now.
    pub fn strand(&self) {
        self.state.first_working.store(self.state.opened.load(SeqCst), SeqCst);
    }

    /// Closes every connection. New ones work.
    pub fn reset(&self) {
        for end in self.state.ends.lock().unwrap().drain(..).filter_map(|end| end.upgrade()) {
            let _ = end.shutdown(Shutdown::Both);
        }
        self.state.first_working.store(0, SeqCst);
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        self.state.is_gone.store(true, SeqCst);
        let _ = UnixStream::connect(self.folder.path.join(".s.PGSQL.5432"));
    }
}

/// Makes three tests of each function, which takes a repository: on the local store, on PostgreSQL,
/// and on PostgreSQL behind a pooler.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod local {
            $(#[test]
            fn $test() {
                super::$test($crate::support::repository());
            })*
        }

        mod postgres {
            $(#[test]
            fn $test() {
                let Some(server) = $crate::support::postgres::Server::start() else { return };
                super::$test($crate::support::repository().on_store(server.url("4s")));
            })*
        }

        mod pgbouncer {
            $(#[test]
            fn $test() {
                let Some(server) = $crate::support::postgres::Server::start() else { return };
                let Some(pooler) = server.pooler(3) else { return };
                super::$test($crate::support::repository().on_store(pooler.url("4s")));
            })*
        }
    };
}
pub(crate) use on_both_stores;

impl Dir {
    /// Makes every command in this home use the store.
    pub fn on_store(self, url: String) -> Self {
        self.home.store.set(url).unwrap();
        self
    }

    /// Returns once this many hold or wait for named locks and `once` keys.
    #[track_caller]
    pub fn until_lockers(&self, count: usize) {
        eventually("the lockers lined up", || {
            self.json("status")["locks"].as_array().unwrap().len() == count
        });
    }

    /// Starts a command, and returns once it is the `position`th to hold or wait for a lock.
    #[track_caller]
    pub fn line_up(&self, position: usize, command: &mut std::process::Command) -> Running {
        let running = command.start();
        self.until_lockers(position);
        running
    }
}
