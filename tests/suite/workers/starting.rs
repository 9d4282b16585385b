use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::process::ExitStatusExt as _;

use rustix::process::Signal;

use super::pausing;
use crate::support::{
    Run as _, Terminal, project, repository, sandbox, signal, unprivileged_sandbox,
};

#[test]
fn a_worker_has_its_own_branch_worktree_actor_temp_folder_and_guarded_git() {
    let repo = project();
    repo.write("f", "uncommitted");
    let script = "pwd; git branch --show-current; echo $INTERLOCK_ACTOR; command -v git; \
        stat -c %a $TMPDIR; echo $TMPDIR; echo $INTERLOCK_SOURCE; echo $INTERLOCK_WORKER; head -1 f; touch new";
    let printed =
        repo.wrap("run --name 'fix lexer'", script).env("GIT_DIR", repo.path.join(".git")).ok();
    let [top, branch, actor, git, mode, temp, source, id, line] =
        printed.lines().collect::<Vec<_>>()[..]
    else {
        panic!("{printed}")
    };
    assert_eq!(top, format!("{}.workers/fix-lexer", repo.text()));
    assert_eq!(
        [branch, actor, mode, source, line],
        ["interlock/fix-lexer", "fix lexer", "700", repo.text(), "1"]
    );
    assert!(git.ends_with("interlock/bin/git") && !repo.has(temp));
    assert_eq!((repo.changes(), repo.at(top).changes()), (" M f".into(), "?? new".into()));
    let worker = repo.worker(id);
    assert_eq!(
        [&worker["state"], &worker["worktree"], &worker["branch"]],
        ["succeeded", top, branch]
    );
    assert_eq!(worker["attempts"], 1);
}

#[test]
fn it_starts_from_the_given_revision_in_the_same_subfolder() {
    let repo = project();
    repo.sh("git switch -qc side && mkdir d && echo side > d/x && git add . && git commit -qm side && git switch -q main && mkdir -p d").ok();
    assert_eq!(repo.at("d").wrap("run --name a --from side", "cat x").ok(), "side");
    assert_eq!(repo.worker("a")["target"], "side");
    assert_eq!(repo.at("d").wrap("run --name b --from main~1", "ls").ok(), "a.txt");
    assert_eq!(repo.worker("b")["target"], "main");
}

#[test]
fn in_place_it_stays_in_the_folder_and_passes_on_streams_and_status() {
    for place in [repository(), sandbox()] {
        let outcome = place.sh("echo in | interlock run --in-place --name w -- sh -c 'pwd; cat; echo err >&2; exit 7'").run();
        assert_eq!((outcome.code(), &outcome.stderr[..]), (Some(7), "err\n"));
        assert_eq!(outcome.stdout, format!("{}\nin\n", place.text()));
        let worker = place.worker("w");
        assert!(
            worker["worktree"].is_null() && worker["exit_code"] == 7 && worker["state"] == "failed"
        );
        assert!(place.interlock("worker logs w").ok().contains("err"));
        let killed = place.wrap("run --in-place", "kill -USR1 $$").run();
        assert_eq!(killed.status.signal(), Some(libc::SIGUSR1));
    }
}

#[test]
fn an_interactive_command_has_the_terminal_and_ctrl_c_is_its_own() {
    let repo = repository();
    let terminal = Terminal::new(&repo, 80, 24);
    repo.script("../chat", "test -t 0 -a -t 1 || exit 9; trap 'echo caught' INT; echo ready\nuntil read -r line; do :; done; echo \"got $line\"; trap - INT; echo again; read -r line");
    let running =
        terminal.start(&format!("run --name w --retries 3 -- {}/chat", repo.home().text()));
    terminal.shows(&["ready"]);
    terminal.press("\x03");
    terminal.shows(&["caught"]);
    terminal.press("hello\n");
    terminal.shows(&["got hello"]);
    terminal.shows(&["again"]);
    terminal.press("\x03");
    assert_eq!(running.finish().status.signal(), Some(libc::SIGINT));
    let worker = repo.worker("w");
    assert!(worker["state"] == "cancelled" && worker["attempts"] == 1, "{worker}");
}

#[test]
fn live_workers_of_any_repository_have_ports_of_their_own() {
    let served = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (repos, first) = ([repository(), repository()], served.local_addr().unwrap().port());
    let (mut ports, mut gates) = (HashSet::from([first]), Vec::new());
    for (number, repo) in repos.iter().cycle().take(4).enumerate() {
        repo.set("interlock.firstPort", &first.to_string());
        let gate = repo.gate(&format!("gate{number}"));
        repo.detach("--in-place", &format!("echo $PORT-$INTERLOCK_PORTS > ~/ports; {gate}"));
        gate.reached();
        let numbers: Vec<u16> =
            repo.noted("ports").split('-').map(|port| port.parse().unwrap()).collect();
        assert_eq!((numbers[0], numbers[2]), (numbers[1], numbers[1] + 19));
        assert!((numbers[1]..=numbers[2]).all(|port| ports.insert(port)));
        gates.push(gate);
    }
}

#[test]
fn listed_ignored_files_are_copied_before_the_hook_and_the_prepare_command() {
    let repo = project();
    repo.sh(
        "mkdir -p build/deep && echo secret > .env && chmod 600 .env && ln -s ../.env build/link \
        && echo x > 'build/deep/:a b' && echo big > build/unlisted && echo plain > untracked \
        && printf '.env\\nbuild/link\\ndeep/\\nuntracked\\nlate\\n' > .worktreeinclude \
        && echo late >> .gitignore && echo late > late",
    )
    .ok();
    repo.script(".git/hooks/post-checkout", "echo hook $3 $(cat .env) >> ~/order");
    repo.set("interlock.prepare", "echo prepare $INTERLOCK_ACTOR >> ~/order; echo noise");
    let outcome = repo
        .wrap("run --name w", "echo command >> ~/order; stat -c %a .env; readlink build/link")
        .run();
    assert_eq!(outcome.ok(), "600\n../.env");
    assert!(
        outcome.stderr.contains("noise") && outcome.stderr.contains("did not copy late"),
        "{outcome:?}"
    );
    assert_eq!(repo.noted("order"), "hook 1 secret prepare w command");
    let tree = repo.worktree("w");
    assert!(tree.has("build/deep/:a b") && !tree.has("build/unlisted") && !tree.has("untracked"));
    assert_eq!(tree.changes(), "");
}

#[test]
fn what_the_preparation_starts_lasts_and_is_logged_until_the_command_ends() {
    let repo = repository();
    let (server, work) = (repo.gate("server"), repo.gate("work"));
    repo.set("interlock.prepare", &format!("({server}; echo serving; {server}) &"));
    repo.detach("--name w", &work.to_string());
    [&server, &work].iter().for_each(|gate| gate.reached());
    server.open();
    server.reached();
    work.open();
    repo.end_of("w");
    assert_eq!(repo.interlock("worker logs w").ok(), "serving");
}

#[test]
fn nothing_is_copied_through_a_link_that_the_branch_has() {
    let repo = project();
    repo.home().mkdir("outside");
    repo.sh("git switch -qc linked && ln -s ~/outside build && git add -f build && git commit -qm link && git switch -q main \
        && mkdir build && echo x > build/x && echo build/ > .worktreeinclude").ok();
    repo.wrap("run --from linked", "true").ok();
    assert!(!repo.home().has("outside/x"));
}

#[test]
fn a_failing_hook_of_an_ignored_hooks_folder_runs_in_the_worktree() {
    let repo = repository();
    repo.write(".husky/_/.gitignore", "*\n");
    repo.script(".husky/_/pre-commit", "echo lint failed >&2; exit 1");
    repo.set("core.hooksPath", ".husky/_");
    let outcome = repo.wrap("run --name w", "echo two > a.txt; git commit -qam mine").run();
    assert!(outcome.code() == Some(1) && outcome.stderr.contains("lint failed"), "{outcome:?}");
    assert!(repo.interlock("land w").run().fails(1, "hook_failed").contains("lint failed"));
    repo.interlock("land w --no-verify -m 'Count on'").ok();
    assert_eq!(repo.git("log -1 --format=%s main^2"), "Count on");
    assert_eq!(repo.git("ls-tree -r --name-only main"), "a.txt");
}

#[test]
fn a_failed_preparation_fails_the_attempt_and_a_finished_one_is_not_repeated() {
    let repo = repository();
    repo.set("interlock.prepare", "echo p >> ~/runs; test -e ~/mended");
    repo.set("interlock.retryDelay", "1ms");
    let refusal = repo.wrap("run --name w", "echo never >> ~/runs").run().fails(1, "hook_failed");
    assert!(refusal.contains("interlock.prepare exited with 1") && repo.state_of("w") == "failed");
    repo.home().write("mended", "");
    assert_eq!(
        repo.wrap("run --resume w --retries 1", "echo c >> ~/runs; false").run().code(),
        Some(1)
    );
    assert_eq!(repo.noted("runs"), "p p c c");
}

#[test]
fn a_worktree_that_never_got_its_files_lands_no_deletions_and_can_be_resumed() {
    let repo = repository();
    let gate = repo.gate("checkout");
    repo.write(".git/info/attributes", "a.txt filter=stop\n");
    repo.set("filter.stop.smudge", &format!("{gate}; cat"));
    let running = repo.wrap("run --name w", "cat a.txt").start();
    gate.reached();
    running.signal_group(Signal::KILL);
    running.finish();
    repo.git("config --remove-section filter.stop");
    assert!(repo.interlock("land w --keep").ok().contains("nothing"));
    assert_eq!((repo.merges(), repo.interlock("worker diff w").ok()), (0, String::new()));
    assert_eq!(repo.interlock("run --resume w").ok(), "one");
}

#[test]
fn of_two_that_want_one_name_or_one_worktree_one_gets_it() {
    let repo = repository();
    let (gate, working) = (repo.gate("enrol"), repo.gate("working"));
    for options in ["--name w", "--resume w"] {
        let late =
            pausing(&mut repo.wrap(&format!("run {options}"), "true"), "worker-enrol", &gate)
                .start();
        gate.reached();
        let id = repo.detach(options, &working.to_string());
        working.reached();
        gate.open();
        assert!(late.finish().stderr.contains(&id));
        working.open();
        assert_eq!(repo.end_of(&id), "succeeded");
    }
    assert_eq!(repo.json("worker list").as_array().unwrap().len(), 2);
    // Another name with the same spelling in a path, and one whose branch the user has.
    assert_ne!(repo.work("W/../w", "true").path, repo.work("'W w'", "true").path);
    repo.git("branch interlock/mine");
    repo.work("mine", "git commit -q --allow-empty -m work");
    assert_eq!(repo.git("rev-parse interlock/mine"), repo.tip());
}

#[test]
fn sixteen_start_at_once() {
    let repo = repository();
    let started: Vec<_> =
        (0..16).map(|_| repo.wrap("run", "git branch --show-current").start()).collect();
    assert_eq!(started.into_iter().map(|running| running.ok()).collect::<HashSet<_>>().len(), 16);
}

#[test]
fn bad_input_is_refused_and_leaves_nothing() {
    let repo = repository();
    for (line, exit, code) in [
        ("run", 2, "usage"),
        ("run --in-place --land -- true", 2, "usage"),
        ("run --from nowhere -- true", 65, "invalid"),
        ("run --detach --from=--all -- true", 65, "invalid"),
        ("run --name '' -- true", 65, "invalid"),
        ("run --name 'a\x1b[2J' -- true", 65, "invalid"),
        ("run --resume nobody", 65, "invalid"),
        ("land", 2, "usage"),
        ("land nobody", 65, "invalid"),
        ("inbox ack 0123456789abcdef", 65, "invalid"),
    ] {
        repo.interlock(line).run().fails(exit, code);
    }
    for action in ["show", "wait", "logs", "diff", "cancel", "remove"] {
        let refusal =
            repo.interlock(&format!("worker {action} \"x' OR 1=1\"")).run().fails(65, "invalid");
        assert!(refusal.contains("there is no worker"), "{refusal}");
    }
    for setting in [
        "interlock.workers=0",
        "interlock.worktrees=inside",
        "interlock.grace=soon",
        "interlock.ports=99999",
    ] {
        let (key, value) = setting.split_once('=').unwrap();
        repo.set(key, value);
        repo.wrap("run", "true").run().fails(65, "invalid");
        assert_eq!(
            repo.interlock("doctor").run().code(),
            Some(i32::from(key != "interlock.worktrees"))
        );
        repo.git(&format!("config --unset {key}"));
    }
    assert_eq!(
        (repo.interlock("worker list --all").ok(), repo.git("branch")),
        (String::new(), "* main".into())
    );
    sandbox().wrap("run", "true").run().fails(2, "usage");
    let unborn = sandbox();
    unborn.git("init -q");
    unborn.wrap("run", "true").run().fails(65, "invalid");
    repo.interlock("run --name w -- no-such-program").run().fails(127, "command_not_found");
    assert!(repo.worker("w")["reason"].as_str().unwrap().contains("no-such-program"));
}

#[test]
fn commands_and_logs_are_shown_as_text() {
    let repo = repository();
    let word = std::ffi::OsStr::from_bytes(b"\x1b]0;x\x07\xff");
    assert_eq!(
        repo.sh("interlock run --in-place --name w -- printf %s \"$0\" | od -An -tx1")
            .arg(word)
            .ok(),
        "1b 5d 30 3b 78 07 ff"
    );
    assert!(
        !(repo.interlock("worker list").ok() + &repo.interlock("worker show w").ok())
            .contains('\x1b')
    );
    let terminal = Terminal::new(&repo, 80, 24);
    terminal.start("worker logs w").ok();
    terminal.shows(&["]0;x"]);
}

#[test]
fn worktrees_go_where_the_setting_says_or_where_they_can() {
    let home = unprivileged_sandbox();
    let repo = home.init("closed/repo");
    home.chmod("closed", 0o555);
    assert!(
        repo.work("a", "true").path.starts_with(home.path.join(".local/share/interlock/workers"))
    );
    home.chmod("closed", 0o755);
    repo.set("interlock.worktrees", "~/trees");
    assert_eq!(repo.work("b", "true").path, home.path.join("trees/b"));
    assert_eq!(repo.worktree("b").work("c", "true").path, home.path.join("trees/c"));
    assert!(!repo.init("inner").work("d", "true").path.starts_with(&repo.path));
    assert!(
        repo.wrap("run --in-place", "command -v git")
            .env("HOME", "/nonexistent")
            .ok()
            .ends_with("interlock/bin/git")
    );
}

#[test]
fn an_in_place_worker_owns_its_changes_for_as_long_as_it_lives() {
    let repo = project();
    let gate = repo.gate("gate");
    let id = repo.detach(
        "--in-place --name w",
        &format!("interlock edit --path f -- sh -c 'echo 10 >> f'; {gate}"),
    );
    gate.reached();
    repo.by("bob", "git checkout -- f").run().fails(77, "owned");
    signal(repo.supervisor(&id), Signal::TERM);
    assert_eq!(repo.end_of(&id), "cancelled");
    crate::support::eventually("it was inactive", || {
        repo.by("bob", "git checkout -- f").run().code() == Some(0)
    });
}

#[test]
fn the_diff_has_all_its_work_and_leaves_its_index_alone() {
    let repo = project();
    let tree = repo.work("w", "echo c > committed; git add .; git commit -qm c; sed -i s/5/five/ f; printf '\\0' > 'new *'; echo x > .env; rm a.txt");
    repo.sh("echo later > later && git add . && git commit -qm later").ok();
    let before = tree.snapshot();
    repo.sh("interlock worker diff w > ~/patch && git apply ~/patch").ok();
    assert_eq!(repo.changes(), " D a.txt, M f,?? committed,?? \"new *\"");
    assert_eq!(tree.snapshot(), before);
    repo.sh("git reset -q --hard && git clean -qfd && interlock land w && interlock worker diff w | cmp - ~/patch").ok();
}
