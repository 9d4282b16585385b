//! What differs between systems, and what must work although the kernel lacks something.

use std::fs;
use std::path::Path;

use crate::support::*;

#[test]
fn only_the_seam_audit_and_the_tracer_know_the_system() {
    fn check(path: &Path, found: &mut Vec<String>) {
        if ["src/sys", "prove/audit", "src/tracer"].iter().any(|folder| path.ends_with(folder)) {
            return;
        }
        let Ok(entries) = fs::read_dir(path) else {
            let text = String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
            let words =
                ["/proc/", "\"/proc", "target_os", "target_env", "posix_backend", "os::linux"];
            let used = words.into_iter().filter(|word| text.contains(word));
            return found.extend(used.map(|word| format!("{}: {word}", path.display())));
        };
        entries.for_each(|entry| check(&entry.unwrap().path(), found));
    }
    let mut found = Vec::new();
    check(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &mut found);
    assert_eq!(found, Vec::<String>::new());
}

/// An orphan with neither the worker's variables nor its descriptors, as Node.js leaves one on macOS.
fn unmarked_orphan(folder: &str, gate: &Gate) -> String {
    let closing = "for fd in $(seq 3 99); do eval \"exec $fd>&-\"; done";
    format!(
        "(cd {folder}; bash -c '{closing}; exec env -i /bin/sh -c \"$0\"' '{gate}' & echo $! > ~/pid)"
    )
}

#[test]
fn an_orphan_without_any_mark_is_found_by_its_session_or_its_folder() {
    for (options, folder) in [("--detach", "/"), ("", ".")] {
        let repo = repository();
        let (left, ending) = (repo.gate("left"), repo.gate("ending"));
        let script = format!("{}; {ending}", unmarked_orphan(folder, &left));
        let worker = repo.wrap(&format!("run --name w {options}"), &script).start();
        left.reached();
        ending.reached();
        ending.open();
        worker.ok();
        repo.interlock("worker wait w").ok();
        assert!(!is_running(&repo.home().read("pid")), "{options}");
    }
}

#[test]
fn a_strangers_process_in_a_workers_worktree_is_left_alone() {
    let repo = repository();
    let (working, visiting) = (repo.gate("working"), repo.gate("visiting"));
    let worker = repo.wrap("run --name w", &working.to_string()).start();
    working.reached();
    let mut stranger =
        repo.at(repo.interlock("worker path w").ok()).sh(&visiting.to_string()).start();
    visiting.reached();
    working.open();
    worker.ok();
    assert!(stranger.is_running());
}

#[test]
#[cfg_attr(not(posix_backend), ignore = "Linux locks the folder itself")]
fn a_waiter_does_not_enter_on_a_lock_file_that_was_removed() {
    let repo = repository();
    let bulk = repo.hold("bulk");
    let waiter = repo.queue(1, &mut repo.wrap("--json bulk", "echo late > a.txt"));
    fs::remove_file(repo.path.join(".git/interlock/checkout.lock")).unwrap();
    let _newcomer = repo.hold("bulk");
    drop(bulk);
    assert_says(&waiter.finish().stderr, &["another checkout"]);
    assert_eq!(repo.read("a.txt"), "one\n");
}

#[test]
fn a_writer_prints_in_order_and_holds_no_guard_while_its_reader_waits() {
    let repo = repository();
    repo.script(".git/hooks/post-commit", "seq 50000 >&2");
    let read = "interlock bulk --wait 30 -- true && sed -n '1p;50000p;$p'";
    let script = format!(
        "interlock git commit --allow-empty -m second 2>&1 | {{ dd bs=1 count=2 2> /dev/null; {read}; }}"
    );
    let lines = repo.sh(&script).ok();
    assert!(lines.starts_with("1\n2\n[main ") && lines.ends_with("] second"), "{lines}");
}

/// Old kernels and some sandboxes have no pidfds.
#[cfg(target_os = "linux")]
mod without_pidfds {
    use std::os::unix::process::CommandExt as _;
    use std::process::Command;

    use super::*;

    /// Makes `pidfd_open` fail for the command and all that it starts.
    #[allow(unsafe_code)]
    fn without(mut command: Command) -> Command {
        let step = |code: u32, k: u32, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
        let mut filter = [
            step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
            step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, libc::SYS_pidfd_open as u32, 1),
            step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0),
            step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        ];
        let install = move || {
            let program = libc::sock_fprog { len: 4, filter: filter.as_mut_ptr() };
            rustix::thread::set_no_new_privs(true)?;
            // SAFETY: the program outlives the call.
            match unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) }
            {
                0 => Ok(()),
                _ => Err(std::io::Error::last_os_error()),
            }
        };
        // SAFETY: `install` makes two system calls, and does not allocate.
        unsafe { command.pre_exec(install) };
        command
    }

    #[test]
    fn a_worker_is_running_until_its_timeout_has_really_stopped_it() {
        let repo = repository();
        let gate = repo.gate("gate");
        let script = format!("echo $$ > ~/pid; {gate}");
        without(repo.wrap("--json run --name w --timeout 1", &script)).run().fails(75, "timeout");
        assert!(!is_running(&repo.home().read("pid")));
    }

    #[test]
    fn a_check_runs_and_is_stopped_at_its_deadline() {
        let repo = repository();
        without(repo.wrap("run --name w", "echo two > a.txt")).ok();
        repo.set("interlock.checkTimeout", "1s");
        let hanging = format!("land w --check 'echo $$ > ~/pid; {}'", repo.gate("g"));
        assert_says(&without(repo.interlock(&hanging)).run().stderr, &["did not end within"]);
        assert!(!is_running(&repo.home().read("pid")));
        repo.git("config --unset interlock.checkTimeout");
        without(repo.interlock("land w --check true")).ok();
        assert_eq!(repo.read("a.txt"), "two\n");
    }

    #[test]
    fn a_section_lasts_as_long_as_its_command_when_its_caller_is_killed() {
        let repo = repository();
        let gate = repo.gate("gate");
        let bulk = without(repo.wrap("bulk", &gate.to_string())).start();
        gate.reached();
        signal(bulk.pid(), rustix::process::Signal::KILL);
        bulk.finish();
        assert!(!repo.admits_edits());
        gate.open();
        eventually("the section ends", || repo.admits_edits());
    }

    #[test]
    fn a_race_sees_its_racers_end() {
        let outcome = without(repository().wrap("--json race -n 3 --check true", "true")).run();
        assert_eq!(outcome.code(), Some(0), "{outcome:#?}");
    }
}
