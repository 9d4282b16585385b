//! Overlapping commands, hand edits and subagents, with the real agents.

use super::*;

const SANDBOX: &str =
    "exec -s workspace-write -c \"mcp_servers.interlock.default_tools_approval_mode='approve'\" go";

/// `None` where Codex's sandbox cannot start.
pub(super) fn codex_in_sandbox(desk: &Desk) -> Option<Real> {
    let mut codex = desk.start_with("codex", SANDBOX);
    if codex.run("true").contains("bwrap") {
        skip("Codex's sandbox, which cannot start here");
        return None;
    }
    Some(codex)
}

/// `writer` works through the shell while `tester` runs one long command and the user types.
fn overlap(desk: &Desk, mut writer: Real, mut tester: Real) {
    let (repo, gate) = (&desk.repo, desk.repo.gate("tests"));
    let [writers, testers] = [&writer, &tester].map(|agent| name_in(&agent.greeting));
    repo.home().script("bin/run-tests", &gate.to_string());
    tester.launch("echo t > by-tester && run-tests");
    gate.reached();
    repo.sh("sed -i s/9/typed/ f && echo secret > .env && echo draft > notes").ok();
    writer.run("(mkdir src && cd src && cat > new <<'END'\nnew\nEND\nsed -i s/1/W/ ../f)");
    assert_says(&writer.run("rm by-tester .env"), &["Put back by-tester", "of the user in .env"]);
    gate.open();
    assert_says(&tester.listen(), &["not credited to you: f, notes"]);
    let mut expected = [format!("{writers}: f src/new"), format!("{testers}: by-tester")];
    expected.sort();
    assert_eq!(owners(repo), format!("{}; nobody: f notes", expected.join("; ")));

    assert_says(&tester.run("git checkout ."), &["interlock: owned", "the user (f)"]);
    assert_says(&tester.run("git add -A && git commit -m tested"), &["the user (f, notes)"]);
    assert_eq!(repo.git("show --format= --name-only"), "by-tester");
    repo.by(&writers, "undo").ok();
    assert_eq!(
        (repo.read(".env"), repo.squeezed("f")),
        ("secret\n".into(), "W2345678typed".into())
    );
    writer.finish();
    tester.finish();
}

#[test]
fn claude_writes_beside_geminis_tests() {
    let Some(desk) = Desk::new() else { return };
    overlap(&desk, desk.start("claude"), desk.start("gemini"));
}

#[test]
fn gemini_writes_beside_codexs_tests() {
    let Some(desk) = Desk::new() else { return };
    desk.trust_the_hooks();
    overlap(&desk, desk.start("gemini"), desk.start("codex"));
}

#[test]
fn codex_writes_from_its_sandbox_beside_claudes_tests() {
    let Some(desk) = Desk::new() else { return };
    desk.trust_the_hooks();
    let Some(codex) = codex_in_sandbox(&desk) else { return };
    overlap(&desk, codex, desk.start("claude"));
}

#[test]
fn codex_is_credited_in_the_folder_that_it_gives_a_command() {
    let Some(desk) = Desk::new() else { return };
    desk.trust_the_hooks();
    desk.repo.mkdir("src");
    let mut codex = desk.start("codex");
    codex.tool(
        "exec_command",
        json!({ "cmd": "echo x > new", "workdir": desk.repo.path.join("src") }),
    );
    assert_eq!(owners(&desk.repo), format!("{}: src/new", name_in(&codex.greeting)));
    codex.finish();
}

#[test]
fn claude_is_credited_with_what_its_background_command_writes_later() {
    let Some(desk) = Desk::new() else { return };
    let (mut claude, gates) =
        (desk.start("claude"), ["start", "end"].map(|one| desk.repo.gate(one)));
    let command = format!("{}; echo late > made; {}", gates[0], gates[1]);
    claude.tool("Bash", json!({ "command": command, "run_in_background": true }));
    gates[0].reached();
    gates[0].open();
    gates[1].reached();
    claude.run("git add -A && git commit -m made");
    assert_eq!(desk.repo.squeezed("HEAD:made"), "late");
    gates[1].open();
    claude.finish();
}

#[test]
fn claudes_subagents_in_their_own_worktrees_get_their_own_stashes() {
    let Some(desk) = Desk::new() else { return };
    let mut claude = desk.start("claude");
    for lane in 1..=2 {
        claude.spawn(lane, true);
        claude.run(&format!("echo work-{lane} >> f"));
        claude.run("git stash");
    }
    assert_says(&claude.on(1).run("git stash pop"), &["interlock: owned", "stash@{1}"]);
    claude.run("git stash pop 'stash@{1}'");
    claude.on(2).run("git stash pop");
    for lane in 1..=2 {
        let heard = claude.on(lane).run("grep -c work f; tail -n1 f");
        assert_says(&heard, &[&format!("1\\nwork-{lane}")]);
        claude.say(Vec::new());
    }
    claude.finish();
}

#[test]
fn a_subagent_of_codex_commits_its_own_lines_from_the_sandbox() {
    let Some(desk) = Desk::new() else { return };
    desk.trust_the_hooks();
    let Some(mut codex) = codex_in_sandbox(&desk) else { return };
    let [_, two] = [1, 2].map(|lane| name_in(&codex.spawn(lane, false)));
    codex.on(1).run("sed -i s/1/ONE/ f");
    codex.on(2).run("sed -i s/9/TWO/ f");
    let heard = codex.on(1).tool("mcp__interlock.commit", json!({ "message": "one" }));
    assert_eq!(desk.repo.squeezed("HEAD:f"), "ONE23456789", "{heard}");
    assert_eq!(owners(&desk.repo), format!("{two}: f"));
    (1..=2).for_each(|lane| codex.on(lane).say(Vec::new()));
    codex.finish();
}

#[test]
fn each_hears_of_blame_when_a_command_fails_and_can_try_its_own_changes() {
    let Some(desk) = Desk::new() else { return };
    desk.trust_the_hooks();
    desk.repo.replace_as("bo", "f", "9", "broken");
    desk.repo.mkdir("build").script("tests", "if grep -q broken f; then echo 1 failed; false; fi");
    for kind in ["claude", "codex", "gemini"] {
        let mut agent = desk.start(kind);
        assert!(!agent.run("build/tests > /dev/null || true").contains("--blame"), "{kind}");
        let heard = agent.run("build/tests");
        assert!(heard.contains("interlock try --blame"), "{kind}: {heard}");
        let own = format!(
            "echo {kind} > {kind}; interlock try -- sh -c 'build/tests && tr a-z A-Z < {kind}'"
        );
        assert_says(&agent.run(&own), &[&kind.to_uppercase()]);
        assert_says(
            &agent.run("interlock try --blame -- build/tests"),
            &["The changes of bo make it fail"],
        );
        agent.finish();
    }
}
