//! `setup --trace`, with the real agents.

use super::super::traces::{last_scan, with_tracing};
use super::*;

fn traced_desk(code: &str) -> Option<Desk> {
    let desk = Desk::bare()?;
    desk.set_up(code);
    with_tracing(desk.repo.clone())?;
    desk.repo.home().script("bin/generate", "echo x > \"made-$1\"");
    Some(desk)
}

/// A command that names no file, while the user types and another agent's runs.
fn is_exact(agent: &mut Real) {
    let (repo, name) = (&agent.repo.clone(), name_in(&agent.greeting));
    let (bo, gate) = (Player::claude(repo, "bo"), repo.gate("tests"));
    repo.home().script(
        "bin/tests",
        &format!("sed -i s/1/A/ f; env true; {gate}; echo in ${{PWD##*/}}; exit 3"),
    );
    bo.begin(&bash("make"));
    agent.run("generate first");
    bo.after(&bash("make"));

    let scan = last_scan(repo);
    agent.launch("tests || echo it has failed");
    gate.reached();
    repo.sh("sed -i s/9/typed/ f").ok();
    gate.open();
    assert_says(&agent.listen(), &["in repo", "it has failed"]);
    assert!(last_scan(repo) == scan, "it was scanned for");
    assert_eq!(owners(repo), format!("{name}: f made-first; nobody: f"));
}

fn commits_its_own_lines(mut agent: Real) {
    is_exact(&mut agent);
    agent.run("generate second && git add -A && git commit -m mine");
    assert_eq!(agent.repo.git("show --format= --name-only"), "f\nmade-first\nmade-second");
    assert_eq!(agent.repo.squeezed("HEAD:f"), "A23456789");
    agent.finish();
}

#[test]
fn gemini_opencode_and_pi() {
    for code in ["gemini", "opencode", "pi"] {
        let Some(desk) = traced_desk(code) else { return };
        commits_its_own_lines(desk.start(code));
    }
}

#[test]
fn copilot_with_the_variable_that_doctor_names() {
    let Some(desk) = traced_desk("copilot") else { return };
    let said = finding(&desk.repo, "trace");
    let file = said.split("BASH_ENV=").nth(1).unwrap().split(' ').next().unwrap();
    let model = Model::serve(kind("copilot").protocol);
    let mut command = desk.command("copilot", &model);
    command.env("BASH_ENV", file).arg("--bash-env");
    commits_its_own_lines(desk.launch("copilot", command, model, kind("copilot").arguments));
}

#[test]
fn claude_keeps_its_rules_and_its_folder_and_its_job_outlives_it() {
    let Some(desk) = traced_desk("claude") else { return };
    let (repo, gates) = (&desk.repo, ["server", "job"].map(|name| desk.repo.gate(name)));
    repo.home().script("bin/serve", &format!("{}; generate late", gates[0]));
    repo.home().script(
        "bin/daemon",
        &format!("setsid sh -c '{}; generate last' > /dev/null 2>&1 &", gates[1]),
    );
    let rules =
        ["generate", "tests", "echo", "serve", "daemon"].map(|one| format!("'Bash({one}:*)'"));
    let mut claude = desk.start_with(
        "claude",
        &format!("-p go --permission-mode default --allowedTools {}", rules.join(" ")),
    );
    let name = name_in(&claude.greeting);
    is_exact(&mut claude);
    assert_says(&claude.run("perl -e 1"), &["approval"]);

    repo.mkdir("sub");
    claude.run("cd sub && generate below");
    claude.tool("Bash", json!({ "command": "serve", "run_in_background": true }));
    gates[0].reached();
    gates[0].open();
    eventually("it has written", || repo.has("sub/made-late"));
    claude.run("daemon");
    gates[1].reached();
    claude.finish();
    gates[1].open();
    let expected =
        format!("{name}: f made-first sub/made-below sub/made-last sub/made-late; nobody: f");
    let bo = Player::claude(repo, "bo");
    eventually("another's hook has taken it in", || {
        bo.news();
        owners(repo) == expected
    });
}

#[test]
fn codex_in_its_sandbox_and_with_another_shell() {
    let Some(desk) = traced_desk("codex") else { return };
    let Some(mut codex) = shell::codex_in_sandbox(&desk) else { return };
    let repo = &desk.repo;
    is_exact(&mut codex);

    // One shell is never traced, and the other falls back where it cannot write to the Git folder.
    repo.home().script("bin/docker", "");
    repo.home().script("bin/deploy", "docker; rm notes");
    for input in [
        json!({ "cmd": "rm notes", "shell": "/bin/sh", "login": false }),
        json!({ "cmd": "deploy" }),
    ] {
        repo.write("notes", input.to_string());
        let heard = codex.tool("exec_command", input.clone());
        assert!(!repo.has("notes"), "{heard}");
        follow_undo(repo, &heard);
        assert_eq!(repo.read("notes"), input.to_string());
        codex.run("generate first");
    }
    codex.finish();
    assert_eq!(repo.home().sh("ls tmp | grep -c interlock-trace").run().stdout, "0\n");
}
