//! What only some agents do.

use super::*;

#[test]
fn copilots_permission_rules_match_as_before() {
    let Some(desk) = Desk::bare() else { return };
    desk.set_up("copilot");
    let rules = "-p go -s --allow-tool 'shell(git:*)' --deny-tool 'shell(git branch)'";
    let mut copilot = desk.start_with("copilot", rules);
    copilot.run("git tag allowed");
    assert_says(&copilot.run("git branch denied"), &["denied due to the following rules"]);
    assert_says(&copilot.run("touch asked"), &["Permission denied"]);
    assert_eq!(
        (desk.repo.git("tag"), desk.repo.git("branch")),
        ("allowed".into(), "* main".into())
    );
    assert!(!desk.repo.has("asked"));
    copilot.finish();
}

#[test]
fn patches_and_failed_edits_of_copilot_and_opencode() {
    for (code, model) in [("copilot", "--model gpt-5.5"), ("opencode", "--model s/gpt-5.5")] {
        let Some(desk) = Desk::bare() else { return };
        desk.set_up(code);
        desk.repo.replace_as("bo", "f", "9", "B");
        let mut agent = desk.start_with(code, &format!("{} {model}", kind(code).arguments));
        let mut patch = |body: &str| {
            let (tool, text) = patch_of(body);
            agent.tool(tool, if code == "opencode" { json!({ "patchText": text }) } else { text })
        };
        assert_says(&patch("*** Delete File: f"), &["uncommitted content by bo"]);
        patch("*** Update File: a.txt\n@@\n-missing\n+text");
        eventually("the lease of the failed patch ended", || desk.repo.is_free());
        patch("*** Update File: f\n@@\n-1\n+A\n*** Add File: new\n+made");
        assert_eq!(owners(&desk.repo), format!("bo: f; {}: f new", name_in(&agent.greeting)));
        agent.finish();
    }
}

#[test]
fn what_opencodes_formatter_makes_of_an_edit_is_the_agents() {
    let Some(desk) = Desk::bare() else { return };
    let formatter = json!({ "command": ["sed", "-i", "s/$/;/", "$FILE"], "extensions": [".txt"] });
    let config = json!({ "formatter": { "semicolons": formatter } });
    desk.repo.home().write(".config/opencode/opencode.json", config.to_string());
    desk.set_up("opencode");
    let mut opencode = desk.start("opencode");
    assert!(!opencode.replace("a.txt", "one", "two").contains("Interlock"));
    assert_eq!(desk.repo.read("a.txt"), "two;\n");
    assert_eq!(owners(&desk.repo), format!("{}: a.txt", name_in(&opencode.greeting)));
    opencode.finish();
}

#[test]
fn codex_signs_through_the_server_or_is_told_what_that_lacks() {
    let Some(desk) = Desk::bare() else { return };
    desk.set_up("codex");
    let (repo, home) = (&desk.repo, desk.repo.home());
    // It signs only with the agent's socket, as a key that is nowhere else does.
    home.script(
        "bin/signer",
        "[ -n \"$SSH_AUTH_SOCK\" ] && exec ssh-keygen \"$@\"; echo no agent >&2; exit 1",
    );
    home.sh("ssh-keygen -q -t ed25519 -N '' -f key").ok();
    let key = format!("{}/key", home.text());
    for (name, value) in [
        ("gpg.format", "ssh"),
        ("gpg.ssh.program", "signer"),
        ("user.signingKey", &key),
        ("commit.gpgSign", "true"),
    ] {
        repo.set(name, value);
    }
    let commit = |options: &str| {
        let model = Model::serve(Protocol::Responses);
        let mut command = desk.command("codex", &model);
        command.env("SSH_AUTH_SOCK", home.path.join("none"));
        let mut codex = desk.launch(
            "codex",
            command,
            model,
            &format!("{} {options} {}", kinds::APPROVING, kind("codex").arguments),
        );
        codex.run("echo more >> mine");
        let heard =
            codex.tool("mcp__interlock.commit", json!({ "message": "m", "paths": ["mine"] }));
        codex.finish();
        heard
    };
    assert_says(
        &commit("-c mcp_servers.interlock.env_vars=[]"),
        &["without SSH_AUTH_SOCK", "env_vars"],
    );
    let heard = commit("");
    assert!(repo.git("cat-file commit HEAD").contains("SSH SIGNATURE"), "{heard}");
}
