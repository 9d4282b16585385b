//! The plugin in this repository, installed by the agents' own commands.

use super::conformance::counts_once;
use super::*;

/// With no `setup`.
fn with_plugin(code: &'static str, install: &str) -> Option<Desk> {
    let desk = Desk::bare()?;
    let (home, model) = (desk.repo.home(), Model::serve(kind(code).protocol));
    home.write(".codex/config.toml", CODEX.replace("plugins = false, ", ""));
    // Only what the marketplace needs, so that nothing copies a build folder.
    let mut copy =
        home.mkdir("market").sh(r#"cp -R "$0/.claude-plugin" "$0/.agents" "$0/plugin" ."#);
    copy.arg(env!("CARGO_MANIFEST_DIR")).ok();
    desk.command(code, &model)
        .args(["plugin", "marketplace", "add"])
        .arg(home.path.join("market"))
        .ok();
    desk.command(code, &model).args(["plugin", install, "interlock@interlock"]).ok();
    Some(desk)
}

#[test]
fn claude_is_guarded_by_the_plugin_and_setup_adds_nothing_twice() {
    let Some(desk) = with_plugin("claude", "install") else { return };
    let (repo, model) = (&desk.repo, Model::serve(Protocol::Messages));
    desk.command("claude", &model).args(["plugin", "validate", "../market"]).ok();
    assert_says(&finding(repo, "claude"), &["have not run yet"]);
    repo.replace_as("bo", "f", "9", "B");
    let mut claude = desk.start("claude");
    assert_says(&finding(repo, "claude"), &["\"ok\"", "the plugin's hooks are active"]);
    assert_says(&claude.greeting, &["interlock:interlock"]);
    assert_says(&claude.run("touch new; git reset --hard"), &["interlock: owned"]);
    assert_eq!(owners(repo), format!("bo: f; {}: new", name_in(&claude.greeting)));
    claude.finish();

    desk.set_up("claude");
    counts_once(desk.start("claude"));
}

#[test]
fn codex_is_guarded_by_the_plugin_and_setup_adds_nothing_twice() {
    let Some(desk) = with_plugin("codex", "add") else { return };
    desk.trust_all_hooks();
    desk.repo.replace_as("bo", "f", "9", "B");
    let mut codex = desk.start("codex");
    assert_says(&codex.greeting, &["interlock:interlock"]);
    assert_says(&codex.write("f", "everything"), &["uncommitted content by bo"]);
    codex.run("touch new");
    assert_eq!(owners(&desk.repo), format!("bo: f; {}: new", name_in(&codex.greeting)));
    assert_says(&finding(&desk.repo, "codex"), &["Git is unguarded", "interlock setup codex"]);
    codex.finish();

    desk.set_up("codex");
    counts_once(desk.start("codex"));
}
