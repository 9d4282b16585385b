//! Files that are patched without being held in memory.

use super::*;

fn content(first: &str, mebibytes: usize) -> String {
    format!("{first}\n") + &format!("{:1023}\n", "filler").repeat(mebibytes << 10)
}

#[test]
fn a_file_larger_than_memory_is_patched_and_kept() {
    let repo = repository();
    repo.write("large", content("old", 24));
    repo.chmod("large", 0o750);
    let patch = repo.save_patch(change("large", "old", "newer"));
    repo.sh(&format!("ulimit -d 16384 && interlock apply --no-sync {patch}")).ok();
    assert!(repo.read("large") == content("newer", 24));
    assert_eq!(repo.sh("stat -c %a large").ok(), "750");
    let id = repo.json("kept list")[0]["id"].as_str().unwrap().to_owned();
    repo.interlock("kept restore --no-sync").arg(id).ok();
    assert!(repo.read("large") == content("old", 24));
}

#[test]
fn a_hunk_that_has_moved_is_still_found() {
    let repo = repository();
    repo.write("large", content("added\nold", 5));
    repo.with_patch("apply --no-sync", change("large", "old", "new")).ok();
    assert!(repo.read("large") == content("added\nnew", 5));
    repo.with_patch("apply --no-sync", change("large", "old", "new")).run().fails(73, "conflict");
}

#[cfg(debug_assertions)]
#[test]
fn a_save_that_is_taken_back_during_the_copy_does_not_get_into_the_result() {
    let repo = repository();
    repo.write("large", content("old", 5));
    let size = content("old", 5).len();
    let rules =
        format!("run write#1 echo passing >> large\nrun exchange#1 truncate -s {size} large");
    repo.with_patch("apply --no-sync", change("large", "old", "new")).fault(&rules).ok();
    assert!(repo.read("large") == content("new", 5));
}
