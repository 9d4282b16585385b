//! Records that are damaged, missing or not to be trusted.

use std::io::Read as _;

use super::*;
use crate::apply::journal::record::{Missing, Record};
use crate::repo::version::Version;

fn half_done() -> (Desk, PathBuf) {
    let desk = Desk::new(&["a", "b"]);
    let folder = desk.crash(1, |draft| {
        draft.write("a", "first");
        draft.write("b", "second");
    });
    (desk, folder)
}

fn load(desk: &Desk, folder: &Path) -> Option<Record> {
    Transaction::load(&desk.repo, folder.to_owned()).ok().map(|loaded| loaded.record)
}

#[test]
fn a_record_that_leads_out_of_the_checkout_or_the_state_is_damaged() {
    let harms: [fn(&mut Record); 6] = [
        |record| record.operation.changes[0].path = b"../a".to_vec(),
        |record| record.operation.changes[0].path.clear(),
        |record| record.offers.push((b"/a".to_vec(), Version::of(0, b""))),
        |record| record.effects.push(Effect::Install("../a".into())),
        |record| record.effects.push(Effect::Remove("/a".into())),
        |record| record.places.truncate(1),
    ];
    for harm in harms {
        let (desk, folder) = half_done();
        let mut record = load(&desk, &folder).unwrap();
        let is_sound = |record: &Record| {
            fs::write(folder.join("journal"), record.trailer(0).unwrap()).unwrap();
            load(&desk, &folder).is_some()
        };
        assert!(is_sound(&record));
        harm(&mut record);
        assert!(!is_sound(&record));
    }
}

#[test]
fn only_a_draft_may_be_torn() {
    let (desk, folder) = half_done();
    let load = || Transaction::load(&desk.repo, folder.clone()).err().unwrap();
    fs::write(folder.join("journal"), "torn").unwrap();
    assert!(matches!(load(), Missing::Unreadable(_)));
    fs::rename(folder.join("journal"), folder.join("draft")).unwrap();
    assert!(matches!(load(), Missing::NeverBegun));
    std::os::unix::fs::symlink("draft", folder.join("done")).unwrap();
    assert!(matches!(load(), Missing::Unreadable(_)));
    fs::remove_file(folder.join("done")).unwrap();
    assert!(desk.recover().is_empty() && !folder.exists());
}

#[test]
fn a_folder_without_a_record_is_set_aside_only_if_it_has_slots() {
    for slots in [0, 2] {
        let (desk, folder) = half_done();
        for name in ["0", "1", "journal"].iter().skip(slots) {
            fs::remove_file(folder.join(name)).unwrap();
        }
        assert!(desk.recover().is_empty() && !folder.exists());
        assert_eq!(desk.repo.shared.path().join("abandoned").exists(), slots > 0);
    }
}

#[test]
fn a_journal_among_the_kept_copies_is_done_and_has_its_new_content() {
    let (desk, folder) = half_done();
    let is_done =
        |folder: &Path| Transaction::load(&desk.repo, folder.into()).ok().unwrap().is_done();
    assert!(!is_done(&folder));
    let kept = desk.repo.shared.create_folder(KEPT).unwrap().join("id");
    fs::rename(folder, &kept).unwrap();
    assert!(is_done(&kept));

    let transaction = Transaction::load(&desk.repo, kept.clone()).ok().unwrap();
    let (file, mut content) = (fs::File::open(transaction.record_file()).unwrap(), String::new());
    transaction.new_content(&file, 1).unwrap().read_to_string(&mut content).unwrap();
    assert_eq!(content, "second");
    fs::rename(kept.join("journal"), kept.join("undone")).unwrap();
    assert!(!is_done(&kept));
}

#[test]
fn a_note_that_names_a_folder_of_the_users_removes_nothing() {
    let desk = Desk::new(&["d/own"]);
    let folder = desk.crash(0, |draft| draft.write("a", "new"));
    std::os::unix::fs::symlink("d", folder.join("beside-0")).unwrap();
    assert_eq!((desk.recover(), desk.tree()), (vec![false], "d/own=old".into()));
}

#[test]
fn neither_a_live_draft_nor_a_stray_file_is_abandoned() {
    let desk = Desk::new(&[]);
    save(&desk.repo.own.path().join(APPLYING).join("stray"), "");
    desk.draft(|_live| assert!(recover::abandoned(&desk.repo.own).is_empty()));
    let folder = desk.crash(0, |draft| draft.write("a", "new"));
    recover::before_bulk(&Guard::enter(desk.request.clone().with_level(Level::Deep)).unwrap())
        .unwrap();
    assert!(!folder.exists());
}

#[test]
fn a_transaction_that_another_has_settled_meanwhile_is_passed_over() {
    let desk = Desk::new(&[]);
    desk.crash(0, |draft| draft.write("a", "new"));
    let later = desk.repo.own.path().join(APPLYING).join("later");
    fs::create_dir(&later).unwrap();
    let listener = Arc::new(move |_: &str| fs::remove_dir(&later).unwrap());
    let mut request = desk.request.clone();
    request.caller = Caller { listener: Some(listener), ..Caller::default() }.into();
    assert_eq!(recover::all(&request).unwrap().len(), 1);
}

#[test]
fn what_cannot_be_looked_at_is_not_taken_for_missing() {
    let desk = Desk::new(&["d/a", "z"]);
    let folder = desk.crash(1, |draft| ["d/a", "z"].iter().for_each(|name| draft.delete(name)));
    fs::rename(folder.join("journal"), folder.join("undoing")).unwrap();
    fs::remove_dir(desk.path("d")).unwrap();
    std::os::unix::fs::symlink("d", desk.path("d")).unwrap();
    assert_eq!(recover::all(&desk.request).unwrap_err().kind(), ErrorKind::RecoveryRequired);
    assert!(entries(&desk.path("d")).is_err() && folder::exists(&desk.path("d/a")).is_err());
}
