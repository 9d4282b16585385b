//! Which actor an agent is.

use super::*;

impl Player {
    fn unnamed(repo: &Dir, session: &str, source: &str) -> Self {
        let mut player = Self::new(repo, "claude", "", session);
        player.starts(session, source);
        player
    }

    fn starts(&mut self, session: &str, source: &str) {
        self.session = session.into();
        let told = Told::of(&self.hook("SessionStart", json!({ "source": source })));
        assert_says(&told.model, &[&format!("you are {}.", self.actor())]);
    }

    fn actor(&self) -> String {
        self.shell("interlock edit -- printenv INTERLOCK_ACTOR").ok()
    }
}

#[test]
fn an_agent_keeps_its_name_through_a_clear_and_a_resume() {
    let repo = stage();
    let (mut first, other) =
        (Player::unnamed(&repo, "1", "startup"), Player::unnamed(&repo, "2", "startup"));
    let name = first.actor();
    assert!(name.starts_with("claude-") && other.actor() != name);
    first.starts("3", "clear");
    assert_eq!(first.actor(), name);
    // The conversation that was cleared goes on beside it, so it needs a name of its own.
    assert_ne!(Player::unnamed(&repo, "1", "resume").actor(), name);
    drop(first);
    assert_eq!(Player::unnamed(&repo, "3", "resume").actor(), name);
}

#[test]
fn the_live_view_shows_an_agent_while_it_runs() {
    let repo = stage();
    let agent = Player::claude(&repo, "ann");
    agent.hook("SessionStart", json!({ "source": "startup" }));
    let row = format!("ann  running (claude, pid {})", agent.process.0.id());
    assert!(repo.interlock("watch").ok().contains(&row));
    drop(agent);
    assert!(!repo.interlock("watch").ok().contains("ann"));
}

#[test]
fn hooks_that_race_agree_on_a_name() {
    let repo = stage();
    let agent = Player::new(&repo, "claude", "", "1");
    let calls: Vec<Value> = (0..6).map(|number| write(&number.to_string(), "x")).collect();
    let hooks: Vec<Running> =
        calls.iter().map(|call| agent.start_hook("PreToolUse", call.clone())).collect();
    hooks.into_iter().for_each(|hook| assert_eq!(answer(hook), Value::Null));
    repo.sh("touch 0 1 2 3 4 5").ok();
    calls.iter().for_each(|call| agent.end(call));
    assert_eq!(owners(&repo), format!("{}: 0 1 2 3 4 5", agent.actor()));
}

#[test]
fn an_agent_commits_what_its_subagents_wrote() {
    let repo = stage();
    let (agent, mut change) = (Player::unnamed(&repo, "1", "startup"), edit("f", "1", "A"));
    change["agent_id"] = "explorer".into();
    agent.uses(&change, "sed -i s/1/A/ f");
    agent.shell("interlock commit -m theirs").ok();
    assert_eq!(repo.changes(), "");
}

#[test]
fn an_agent_is_active_until_its_process_ends() {
    let repo = stage();
    let agent = Player::unnamed(&repo, "1", "startup");
    agent.edits("f", "1", "A");
    repo.by("bo", "git reset --hard").run().fails(77, "owned");
    drop(agent);
    repo.by("bo", "git reset --hard").ok();
}

#[test]
fn a_given_name_wins_and_the_users_own_shell_has_none() {
    let repo = stage();
    let agent = Player::claude(&repo, "worker-1");
    agent.edits("f", "1", "A");
    assert_eq!((agent.actor(), owners(&repo)), ("worker-1".into(), "worker-1: f".into()));
    let script = "interlock edit -- sh -c 'echo $INTERLOCK_ACTOR'";
    assert_eq!(agent.shell(script).env("INTERLOCK_ACTOR", "bo").ok(), "bo");
    assert_eq!(repo.sh(script).ok(), "");
}
