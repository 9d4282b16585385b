//! Subagents are actors, and so are conversations that share a process.

use super::*;

/// Lead has changed line 1 of `f`, its subagent `one` line 5, and `two` line 9.
fn family(kind: &'static str) -> (Dir, [Player; 3]) {
    let repo = stage();
    let lead = Player::new(&repo, kind, "lead", "session");
    let [one, two] = ["one", "two"].map(|thread| lead.child(thread, &repo));
    for (player, script) in [(&lead, "s/1/L/"), (&one, "s/5/O/"), (&two, "s/9/T/")] {
        player.runs(&format!("sed -i {script} f"));
    }
    assert_eq!(owners(&repo), "lead: f; lead/one: f; lead/two: f");
    (repo, [lead, one, two])
}

#[test]
fn a_subagent_commits_its_parents_changes_and_not_its_siblings() {
    for kind in ["claude", "codex"] {
        let (repo, [_lead, one, _two]) = family(kind);
        assert_says(&one.does("git commit -qam x").0, &["left out the changes of lead/two (f)"]);
        assert_eq!(repo.squeezed("HEAD:f"), "L234O6789");
    }
}

#[test]
fn a_subagent_discards_neither_with_a_sweep() {
    let (repo, [lead, one, two]) = family("claude");
    assert_says(&one.tries("git checkout .").0.fails(77, "owned"), &["lead (f), lead/two (f)"]);
    two.does("interlock commit -m two");
    assert_eq!(repo.squeezed("HEAD:f"), "12345678T");
    one.tries("git reset --hard").0.fails(77, "owned");
    lead.runs("mkdir lib && echo x > lib/new");
    assert_says(&one.does("rm -r lib").1.model, &["Put back lib/new"]);
    one.does("git checkout -- f");
    assert_eq!(repo.changes(), "?? lib/new");
}

#[test]
fn a_subagent_that_has_changed_nothing_commits_for_its_parent() {
    let (repo, [lead, ..]) = family("claude");
    lead.child("three", &repo).does("interlock commit -m x");
    assert_eq!(repo.squeezed("HEAD:f"), "L23456789");
}

#[test]
fn a_parent_may_take_its_subagents_changes_and_another_agent_may_not() {
    let (repo, [lead, ..]) = family("claude");
    Player::claude(&repo, "bo").tries("git reset --hard").0.fails(77, "owned");
    lead.does("git reset --hard");
    assert_eq!(repo.changes(), "");
}

#[test]
fn a_parent_inherits_when_its_subagent_stops_until_that_goes_on() {
    let (repo, [_lead, one, two]) = family("claude");
    one.hook("SubagentStop", json!({}));
    assert_eq!(owners(&repo), "lead: f; lead/two: f");
    two.hook("SubagentStop", json!({}));
    repo.by("bo", "git reset --hard").run().fails(77, "owned");
    one.runs("echo x > new");
    assert_eq!(owners(&repo), "lead: f; lead/one: f new");
}

#[test]
fn subagents_in_their_own_worktrees_do_not_swap_stashes() {
    let repo = stage();
    let lead = Player::claude(&repo, "lead");
    let [one, two] = ["one", "two"].map(|name| {
        repo.git(&format!("worktree add -q ../{name}"));
        let child = lead.child(name, &repo.at(format!("../{name}")));
        child.does(&format!("echo {name} >> f && git stash -q"));
        child
    });
    let refusal = one.tries("git stash pop").0.fails(77, "owned");
    one.does(refusal.split('`').nth(1).unwrap());
    two.does("git stash pop");
    assert_eq!(
        [repo.squeezed("../one/f"), repo.squeezed("../two/f")],
        ["123456789one", "123456789two"]
    );
}

#[test]
fn a_shell_is_told_from_its_siblings_by_its_text_and_otherwise_may_not_discard() {
    let (repo, [_lead, one, two]) = family("claude");
    let whoami = "interlock edit -- printenv INTERLOCK_ACTOR";
    two.begin(&bash(&format!("{whoami}; git log")));
    assert_eq!(one.tries(whoami).0.ok(), "lead/one");
    two.news();
    for script in [whoami, "git checkout ."] {
        two.begin(&bash(script));
        let outcome = one.tries(script).0;
        assert!(outcome.stdout == "lead/?\n" || outcome.code() == Some(77), "{outcome:?}");
        two.news();
    }
    assert_eq!(repo.squeezed("f"), "L234O678T");
}

#[test]
fn a_claim_binds_siblings_and_not_a_parent_and_its_subagent() {
    let (_repo, [lead, one, two]) = family("claude");
    lead.does("interlock claim f");
    one.edits("f", "2", "O");
    one.does("interlock claim a.txt");
    assert_says(&two.is_denied(&edit("a.txt", "one", "x")), &["claimed by lead/one"]);
}

#[test]
fn conversations_in_one_process_are_different_actors() {
    for kind in ["claude", "codex"] {
        let repo = stage();
        let first = Player::new(&repo, kind, "", "first");
        let mut second = first.child("", &repo);
        second.session = "second".into();
        for player in [&first, &second] {
            player.hook("SessionStart", json!({ "source": "startup" }));
        }
        first.runs("sed -i s/1/A/ f");
        second.runs("sed -i s/9/B/ f");
        second.tries("git reset --hard").0.fails(77, "owned");
        first.does("git commit -qam first");
        assert_eq!(repo.squeezed("HEAD:f"), "A23456789", "{kind}");
    }
}

#[test]
fn an_agent_keeps_its_changes_through_a_clear_and_a_resume() {
    let repo = stage();
    let mut agent = Player::new(&repo, "claude", "", "first");
    agent.runs("sed -i s/1/A/ f");
    agent.session = "cleared".into();
    agent.hook("SessionStart", json!({ "source": "clear" }));
    agent.runs("sed -i s/9/B/ f");
    drop(agent);
    let resumed = Player::new(&repo, "claude", "", "cleared");
    resumed.hook("SessionStart", json!({ "source": "resume" }));
    assert_eq!(resumed.does("interlock commit -m both").0, "");
    assert_eq!(repo.changes(), "");
}
