//! Each way to write is seen, or leaves the command to the scans with all that they would have saved.

use super::*;

fn python(code: &str) -> String {
    format!("python3 -c 'import ctypes, mmap, os, socket\nc = ctypes.CDLL(None)\n{code}'")
}

/// `script` replaces the user's fresh `notes` in a way that the supervisor cannot follow.
#[track_caller]
fn falls_back(repo: &Dir, ann: &Player, script: &str) {
    let (scan, typed) = (last_scan(repo), format!("typed {}\n", fastrand::u32(..)));
    std::fs::write(repo.path.join("notes"), &typed).unwrap();
    ann.generates(script);
    assert!(last_scan(repo) != scan && repo.read("notes") != typed, "{script}");
    let rows = repo.json("history notes");
    repo.interlock(&format!(
        "undo {}",
        rows.as_array().unwrap().last().unwrap()["id"].as_str().unwrap()
    ))
    .ok();
    assert_eq!(repo.read("notes"), typed, "{script}");
}

#[test]
fn mappings_descriptors_links_and_rare_calls_are_seen() {
    let Some(repo) = traced_stage() else { return };
    repo.sh("mkdir build; ln -s ../f build/link; ln -s repo ../alias").ok();
    let ann = Player::traced(&repo, "ann");
    let mapped = "d = os.open(\"f\", os.O_RDWR); m = mmap.mmap(d, 0); os.close(d); os.system(\"env true\"); m[0] = 120";
    let how =
        "d = c.syscall(437, -100, b\"f\", (ctypes.c_uint64 * 3)(1, 0, 0), 24); os.write(d, b\"x\")";
    let nameless =
        "d = os.open(\".\", os.O_TMPFILE | os.O_WRONLY); os.write(d, b\"x\"); os.unlink(\"f\")
c.linkat(-100, b\"/proc/self/fd/%d\" % d, -100, b\"f\", 0x400)";
    for script in [
        python(mapped),
        python(how),
        python(nameless),
        python("os.truncate(\"f\", 2)"),
        python("os.fchmod(os.open(\"f\", os.O_RDONLY), 0o755)"),
        python("os.unlink(\"f\", dir_fd=os.open(\".\", os.O_RDONLY))"),
        python(
            "d = os.open(\"new\", os.O_CREAT | os.O_WRONLY, 0o644); os.rename(\"new\", \"f\"); os.system(\"env true\"); os.write(d, b\"x\")",
        ),
        "exec 3< f; echo x >> /dev/fd/3".into(),
        "exec 3>> f; env true; sh -c 'echo x >&3'".into(),
        "echo x >> build/link".into(),
        "cd /; echo x >> ~/alias/build/../f".into(),
    ] {
        ann.is_seen(&script);
        assert_eq!(owners(&repo), "ann: f", "{script}");
        repo.by("ann", "undo").ok();
        assert_eq!(repo.changes(), "", "{script}");
    }

    // The agent itself has opened this one.
    ann.begin(&bash("env sync /; echo x"));
    ann.started_by("sh", "exec bash -c 'env sync /; echo x' >> f").ok();
    ann.end(&bash("env sync /; echo x"));
    assert_eq!(blame(&repo, "f"), "ann:x");
}

#[test]
fn a_call_that_fails_or_only_reads_takes_no_later_save() {
    let Some(repo) = traced_stage() else { return };
    let ann = Player::traced(&repo, "ann");
    let command = ann.pauses(
        "rm -f notes; ln -s x f; mv gone a.txt; flock .gitignore true; echo > new/file; true",
        "",
    );
    repo.sh(
        "mkdir new; for file in notes f a.txt .gitignore new/file; do echo typed >> $file; done",
    )
    .ok();
    command.finish();
    assert_eq!(owners(&repo), "nobody: .gitignore a.txt f new/file notes");
}

#[test]
fn what_cannot_be_followed_is_left_to_the_scans() {
    let Some(repo) = traced_stage() else { return };
    let ann = Player::traced(&repo, "ann");
    repo.sh("touch notes; ln notes ../other-name").ok();
    falls_back(&repo, &ann, "echo x > ../other-name; rm ../other-name");

    // The test plays the daemon, and the ring.
    let gate = repo.gate("served");
    repo.home().script("bin/docker", "");
    let ring = python("c.syscall(425, 4, (ctypes.c_uint32 * 30)())");
    for start in ["docker run image", &ring, &python("c.chroot(b\"/\")")] {
        std::thread::scope(|threads| {
            threads.spawn(|| {
                gate.reached();
                repo.write("notes", "by another\n");
                gate.open();
            });
            falls_back(&repo, &ann, &format!("{start}; {gate}"));
        });
    }
    ann.is_seen("echo x > made");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn so_are_the_calls_of_another_architecture() {
    let Some(repo) = traced_stage() else { return };
    // `creat` and `exit`, as a 32-bit program calls them.
    let source = r#"void _start(void) {
        __asm__ volatile ("int $0x80" :: "a"(8), "b"("notes"), "c"(0644));
        __asm__ volatile ("int $0x80" :: "a"(1), "b"(0)); }"#;
    repo.home().write("old.c", source);
    repo.home().sh("cc -nostdlib -static -o bin/old old.c").ok();
    if repo.home().command("old").run().code() != Some(0) {
        return skip("32-bit system calls, which this kernel lacks");
    }
    falls_back(&repo, &Player::traced(&repo, "ann"), "old && echo x >> notes");
}

#[test]
fn so_is_a_program_that_hides_its_memory() {
    let Some(repo) = unprivileged_stage() else { return };
    let ann = Player::traced(&repo, "ann");
    repo.sh("touch notes").ok();
    let hidden = python("c.prctl(4, 0); open(\"notes\", \"w\").write(\"x\")");
    falls_back(&repo, &ann, &format!("PATH=/usr/bin:$PATH {hidden}"));
}

#[test]
fn a_command_that_names_a_client_is_not_traced() {
    let Some(repo) = traced_stage() else { return };
    let ann = Player::traced(&repo, "ann");
    repo.home().script("bin/docker", "grep Seccomp_filters /proc/self/status > filters");
    ann.traces("timeout 9 docker run image");
    assert_eq!(repo.read("filters").trim(), repo.sh("grep Seccomp_filters /proc/self/status").ok());
    assert_eq!(owners(&repo), "ann: filters");
}

#[test]
fn a_file_that_is_too_large_to_copy_is_left_to_the_scans() {
    let Some(repo) = traced_stage() else { return };
    repo.sh("truncate -s 17M committed uncommitted; git add committed; git commit -qm large").ok();
    let ann = Player::traced(&repo, "ann");
    assert_eq!(ann.generates("rm committed; echo x > small"), Told::default());
    assert_eq!(owners(&repo), "ann: committed small; nobody: uncommitted");
    assert_says(&ann.generates("rm uncommitted").user, &["ann destroyed uncommitted"]);
}

#[test]
fn under_another_listener_a_command_runs_as_without_the_tracer() {
    let Some(repo) = traced_stage() else { return };
    let (outer, ann) =
        (Player::traced(&repo.home().init("other"), "outer"), Player::traced(&repo, "ann"));
    repo.write("notes", "typed\n");
    let script = "rm notes; exit 3";
    ann.begin(&bash(script));
    repo.home().write("inner", script);
    let inner = "cd ../repo; interlock doctor > ../said; unset INTERLOCK_SHELL
        CLAUDE_CODE_SESSION_ID=ann bash -c \"$(cat ../inner)\"; [ $? = 3 ]";
    outer.generates(inner);
    assert_says(&repo.home().read("said"), &["run untraced", "another program already listens"]);
    follow_undo(&repo, &Told::of(&ann.after(&bash(script))).user);
    assert_eq!(repo.read("notes"), "typed\n");
}

#[test]
fn an_agent_whose_shells_never_come_is_scanned_as_before() {
    let Some(repo) = traced_stage() else { return };
    let ann = Player::claude(&repo, "ann");
    for round in 0..2 {
        repo.write("notes", format!("typed {round}"));
        follow_undo(&repo, &ann.hears(&bash("rm notes"), "rm notes").user);
        assert_eq!(repo.read("notes"), format!("typed {round}"));
    }
    // One that stops coming is compared with the last scan, and is scanned for from then on.
    ann.traces("touch first");
    repo.write("earlier", "typed");
    eventually("the clock has ticked", || {
        repo.sh("touch ../now; [ ../now -nt earlier ]").run().code() == Some(0)
    });
    ann.hears(&bash("make"), "touch second");
    assert_eq!(owners(&repo), "ann: first second; nobody: earlier notes");
    ann.traces("touch first");
    repo.write("notes", "fresh");
    follow_undo(&repo, &ann.hears(&bash("rm notes"), "rm notes").user);
    assert!(repo.read("notes") == "fresh" && !has_spools(&repo));
}

fn stop_next_status(repo: &Dir, gate: &Gate) {
    repo.home().script("monitor", &format!("! mkdir ~/once 2> /dev/null || {gate}; false"));
    repo.set("core.fsmonitor", &format!("{}/monitor", repo.home().text()));
}

#[test]
fn a_command_that_falls_back_during_anothers_scan_loses_nothing() {
    let Some(repo) = traced_stage() else { return };
    let ([ann, bo], gate) =
        (["ann", "bo"].map(|name| Player::traced(&repo, name)), repo.gate("scan"));
    repo.home().script("bin/docker", "");
    let paused = ann.pauses("", "docker; rm notes");
    repo.write("notes", "typed");
    stop_next_status(&repo, &gate);
    let scanning = bo.start_hook("PreToolUse", bash("sudo touch other"));
    gate.reached();
    paused.gate.open();
    paused.command.ok();
    gate.open();
    answer(scanning);
    follow_undo(&repo, &Told::of(&ann.after(&bash(&paused.name))).user);
    assert_eq!(repo.read("notes"), "typed");
}

#[test]
fn a_shell_waits_while_another_saves_the_files_for_it() {
    let Some(repo) = traced_stage() else { return };
    let (ann, gate) = (Player::traced(&repo, "ann"), repo.gate("saving"));
    repo.write("notes", "typed");
    ann.begin(&bash("rm notes"));
    stop_next_status(&repo, &gate);
    // No hook has announced this one, so it may be that command in other words.
    let stranger = ann.bash("uname").start();
    gate.reached();
    let mut own = ann.bash("rm notes").start();
    until_it_waits(&repo, &mut own);
    gate.open();
    stranger.ok();
    follow_undo(&repo, &ann.conclude("rm notes", own).user);
    assert_eq!(repo.read("notes"), "typed");
}

#[test]
fn an_agent_that_a_command_starts_keeps_its_own_work() {
    let Some(repo) = traced_stage() else { return };
    let ann = Player::traced(&repo, "ann");
    let event = |name: &str| {
        let mut payload = bash("make");
        (payload["hook_event_name"], payload["session_id"]) = (name.into(), "inner".into());
        format!("echo '{payload}' | CLAUDE_PID=$$ INTERLOCK_ACTOR=inner interlock hook claude")
    };
    let [before, after] = ["PreToolUse", "PostToolUse"].map(event);
    repo.home().script("bin/agent", &format!("{before}; cp f inners; {after}"));
    ann.generates("agent; echo x > outers");
    assert_eq!(owners(&repo), "ann: outers; inner: inners");
}

#[test]
fn a_command_whose_spool_is_removed_goes_on_and_is_scanned() {
    let Some(repo) = traced_stage() else { return };
    let ann = Player::traced(&repo, "ann");
    ann.generates("echo 1 > first; rm -r .git/interlock/traces/*; echo 2 > second");
    assert_eq!(owners(&repo), "ann: first second");
}
