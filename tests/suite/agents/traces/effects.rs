//! A traced command runs as an untraced one does, but for what `setup --trace` says.

use std::os::unix::process::ExitStatusExt as _;

use rustix::process::Signal;

use super::*;

#[test]
fn status_streams_folder_words_and_signal_state_pass_through() {
    let Some(repo) = traced_stage() else { return };
    let ann = Player::traced(&repo.mkdir("sub folder"), "ann");
    let script = "touch new; grep -E 'Sig(Blk|Ign)' /proc/self/status | cut -c 18-; pwd; cat; ls /proc/self/fd
        printf '[%s]' \"$0\" \"$@\" \"$-\" \"$SHLVL\" 'it'\\''s'; echo error >&2; exit 7";
    for shell in ["bash".into()].into_iter().chain(std::env::var("INTERLOCK_TEST_ZSH")) {
        let run = || {
            let mut command = ann.started_by("sh", "echo input | exec \"$@\" 5< /dev/null");
            let outcome =
                command.args(["-", &shell, "-euc", script, "zero", "", "two words"]).run();
            (outcome.code(), outcome.stdout, outcome.stderr)
        };
        ann.begin(&bash(script));
        let traced = run();
        ann.end(&bash(script));
        assert_eq!(owners(&repo), "ann: sub folder/new");
        repo.sh("rm sub*/new; mv ~/.local/share/interlock/shell/trace.sh ~").ok();
        assert_eq!(traced, run());
        assert_says(&traced.1, &["sub folder\ninput\n", "[zero][][two words]"]);
        repo.sh("rm sub*/new; mv ~/trace.sh ~/.local/share/interlock/shell").ok();
    }
}

#[test]
fn a_signal_arrives_once_whether_it_is_sent_to_the_process_or_its_group() {
    let Some(repo) = traced_stage() else { return };
    let (ann, gate) = (Player::traced(&repo, "ann"), repo.gate("ready"));
    // Signals of one kind that wait are merged, so this takes each before the next can come.
    let script = format!(
        "exec python3 -c '
import os, signal
wanted = [signal.SIGUSR1, signal.SIGTERM, signal.SIGWINCH]
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
os.system(\"{gate}\")
while (taken := signal.sigwait(wanted)) != signal.SIGWINCH:
    print(taken.name, file=open(\"got\", \"a\"))
signal.pthread_sigmask(signal.SIG_UNBLOCK, wanted)
signal.raise_signal(signal.SIGTERM)'"
    );
    let command = ann.launch(&script);
    gate.reached();
    gate.open();
    // While the stand-in is stopped, only the group's signal can have reached the command.
    signal(command.pid(), Signal::STOP);
    command.signal_group(Signal::TERM);
    eventually("it has arrived", || repo.has("got") && repo.read("got") == "SIGTERM\n");
    signal(command.pid(), Signal::CONT);
    signal(command.pid(), Signal::USR1);
    eventually("it is passed on", || repo.read("got").contains("SIGUSR1"));
    signal(command.pid(), Signal::WINCH);
    assert_eq!(command.finish().status.signal(), Some(libc::SIGTERM));
    assert_eq!(repo.read("got"), "SIGTERM\nSIGUSR1\n");
}

#[test]
fn a_command_dies_with_the_process_that_its_agent_kills_and_keeps_its_credit() {
    let Some(repo) = traced_stage() else { return };
    let ann = Player::traced(&repo, "ann");
    let paused = ann.pauses("echo $$ > ../pid; echo x > made", "");
    signal(paused.command.pid(), Signal::KILL);
    eventually("it has ended", || !is_running(repo.home().read("pid").trim()));
    // No second hook comes.
    eventually("its window is closed", || ann.news() == Told::default() && !has_spools(&repo));
    assert_eq!(owners(&repo), "ann: made");
}

#[test]
fn it_has_the_terminal_and_its_keys() {
    let Some(repo) = traced_stage() else { return };
    let (ann, terminal) = (Player::traced(&repo, "ann"), Terminal::new(&repo, 80, 24));
    let script = "trap 'echo stopped; exit 3' INT; echo ready; read -r line < /dev/tty; echo $line > typed; sh -c 'echo waits; exec cat'";
    ann.begin(&bash(script));
    let mut command = ann.started_by("sh", "exec setsid -wc bash -c \"$1\" <> \"$0\" >&0 2>&0");
    let command = command.args([terminal.name(), script]).start();
    terminal.shows(&["ready"]);
    terminal.press("words\n");
    terminal.shows(&["waits"]);
    terminal.press("\x03");
    assert_eq!(command.finish().code(), Some(3));
    let scan = last_scan(&repo);
    ann.end(&bash(script));
    assert!(last_scan(&repo) == scan && blame(&repo, "typed") == "ann:words");
}

#[test]
fn a_job_outlives_its_command_its_group_and_its_agent() {
    let Some(repo) = traced_stage() else { return };
    let ([ann, bo], gates) = (
        ["ann", "bo"].map(|name| Player::traced(&repo, name)),
        ["1", "2"].map(|one| repo.gate(one)),
    );
    let job = format!(
        "echo $$ > ../pid; {}; echo 1 > first; env true; {}; echo 2 > second",
        gates[0], gates[1]
    );
    repo.home().script("bin/job", &job);
    // The pipe ends only when nothing has the command's output open.
    let script = "setsid job > /dev/null 2>&1 &";
    ann.begin(&bash(script));
    let command = ann.started_by("sh", "bash -c \"$0\" | cat; exec sleep 100").arg(script).start();
    gates[0].reached();
    eventually("its output has ended", || {
        field(&repo, &command.pid().to_string(), "Name:") == "sleep"
    });
    ann.end(&bash(script));
    command.signal_group(Signal::KILL);
    drop(ann);

    // Yama lets only an ancestor read its memory.
    let supervisor = field(&repo, repo.home().read("pid").trim(), "PPid:");
    assert_eq!(field(&repo, &supervisor, "Name:"), "interlock");
    signal(supervisor.parse().unwrap(), Signal::TERM);
    gates[0].open();
    gates[1].reached();
    repo.write("notes", "typed");
    bo.news();
    assert_eq!(owners(&repo), "ann: first; nobody: notes");
    gates[1].open();
    eventually("the supervisor ends", || !is_running(&supervisor));
    bo.news();
    assert_eq!((&*owners(&repo), has_spools(&repo)), ("ann: first second; nobody: notes", false));
}

#[test]
fn a_command_in_the_background_may_start_after_its_second_hook_has() {
    let Some(repo) = traced_stage() else { return };
    let (ann, gate) = (Player::traced(&repo, "ann"), repo.gate("later"));
    repo.home().script("bin/serve", &format!("{gate}; echo x > made"));
    let call = call("Bash", json!({ "command": "serve", "run_in_background": true }));
    ann.begin(&call);
    let mut payload = call.clone();
    (payload["hook_event_name"], payload["session_id"]) = ("PostToolUse".into(), "ann".into());
    repo.home().write("payload", payload.to_string());
    let mut second = repo.sh("exec interlock --as ann hook claude < ~/payload");
    let mut second = second.env("CLAUDE_PID", ann.process.0.id().to_string()).start();
    until_it_waits(&repo, &mut second);
    let command = ann.bash("serve").start();
    answer(second);
    gate.open();
    command.ok();
    ann.news();
    assert_eq!(owners(&repo), "ann: made");
}

#[test]
fn without_its_supervisor_a_command_cannot_write_and_its_model_is_told() {
    let Some(repo) = traced_stage() else { return };
    let ann = Player::traced(&repo, "ann");
    let paused =
        ann.pauses("echo $PPID > ../pid; exec 3>> f; echo more >&3", "echo x > a.txt || exit 5");
    let supervisor = repo.home().read("pid");
    signal(supervisor.trim().parse().unwrap(), Signal::KILL);
    eventually("it has ended", || !is_running(supervisor.trim()));
    paused.gate.open();
    let outcome = paused.command.finish();
    assert!(outcome.code() == Some(5) && outcome.stderr.contains("not implemented"), "{outcome:?}");
    assert_says(&Told::of(&ann.after(&bash(&paused.name))).model, &["supervisor", "was killed"]);
    assert_eq!((&*repo.changes(), &*blame(&repo, "f")), (" M f", "ann:more"));
}

#[test]
fn a_signal_does_not_interrupt_a_call_that_the_supervisor_has() {
    let Some(repo) = traced_stage() else { return };
    let (ann, gate) = (Player::traced(&repo, "ann"), repo.gate("asked"));
    // The supervisor asks Git about the file while the call is held, and Git reads this list.
    repo.sh("mkdir sub; mkfifo sub/.gitignore; touch sub/old").ok();
    let script = format!(
        "exec python3 -c '
import os, signal
signal.signal(signal.SIGUSR1, lambda *_: None)
print(os.getpid(), file=open(\"../pid\", \"w\"))
os.system(\"{gate}\")
os.unlink(\"sub/old\")'"
    );
    let command = ann.launch(&script);
    gate.reached();
    gate.open();
    let pid = repo.home().read("pid");
    let supervisor = field(&repo, pid.trim(), "PPid:");
    eventually("Git is asked", || {
        repo.command("pgrep").args(["-P", &supervisor, "git"]).run().code() == Some(0)
    });
    signal(pid.trim().parse().unwrap(), Signal::USR1);
    eventually("it waits for nothing but its answer", || {
        field(&repo, pid.trim(), "State:").starts_with('D')
    });
    repo.sh(": > sub/.gitignore").ok();
    command.ok();
    assert!(!repo.has("sub/old"));
}

#[test]
fn a_setuid_program_works_where_it_is_named_and_is_reported_where_not() {
    if !rustix::process::geteuid().is_root() {
        return skip("a setuid program, which only root can make");
    }
    let Some(repo) = unprivileged_stage() else { return };
    let program = repo.home().path.join("bin/as-root");
    Command::new("install").args(["-m", "4750", "-g", "65534", "/usr/bin/id"]).arg(&program).ok();
    if repo.command(&program).arg("-u").ok() != "0" {
        return skip("a setuid program, which this disk does not allow");
    }
    let ann = Player::traced(&repo, "ann");
    repo.home().script("bin/inner", "as-root -u > user");
    ann.traces("as-root -u > user");
    assert_eq!(blame(&repo, "user"), "ann:0");
    assert_says(
        &ann.is_told("inner").model,
        &["`as-root` ran without its privileges", "`: sudo;`"],
    );
    assert_eq!(blame(&repo, "user"), "ann:65534");
    ann.traces(": sudo; inner");
    assert_eq!(repo.read("user"), "0\n");
}
