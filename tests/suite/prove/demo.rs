use serde_json::{Value, json};

use super::{pick, verdict};
use crate::support::{Run as _, repository, unprivileged_sandbox};

#[test]
fn every_collision_happens_and_only_interlock_survives_it() {
    let home = unprivileged_sandbox();
    let temporary = home.mkdir("temporary files");
    let (code, report) = verdict(home.interlock("--json demo").env("TMPDIR", &temporary.path));
    let scenes = report["scenes"].as_array().unwrap().iter();
    let counts: Value =
        scenes.map(|scene| pick(scene, "name total lost_without lost_with")).collect();
    let expected = json!([
        ["counter", 8, 7, 0],
        ["commits", 8, 7, 0],
        ["reset", 7, 7, 0],
        ["kill", 100, 51, 0]
    ]);
    assert_eq!((code, counts), (Some(0), expected));
    assert_eq!(temporary.sh("ls -A").ok(), "");
}

#[test]
fn it_is_apart_from_the_users_repository_and_settings() {
    let repo = repository();
    repo.write("a.txt", "uncommitted\n");
    repo.git("config --global commit.gpgSign true");
    let before = repo.snapshot();
    let mut demo = repo.sh("eval \"$(interlock env)\"; interlock demo");
    demo.env("GIT_DIR", repo.path.join(".git")).env("INTERLOCK_ACTOR", "ann");
    let text = demo.env("INTERLOCK_STORE", "no such store").ok();
    let line = text.lines().find(|line| line.contains("commits failed")).unwrap();
    assert!(line.contains("7 of 8    0 of 8"), "{text}");
    assert_eq!(repo.snapshot(), before);
}
