//! A live change, and the strangers who get in its way.

use super::*;

/// Changes `a`, deletes `gone/b` and adds `new/deep/c`.
fn change(draft: &mut Draft<'_>) {
    draft.write("a", "new");
    draft.delete("gone/b");
    draft.write("new/deep/c", "new");
}

/// `meddle` runs before the swap of `a`. Returns the path that overtook the change.
fn overtaker(desk: &Desk, meddle: fn(&Path)) -> Option<String> {
    let before_step = move |top: &Path, done, _| {
        if done == 5 {
            meddle(top);
        }
    };
    match desk.commit(change, before_step).unwrap() {
        Commit::Done(_) => None,
        Commit::Raced(path) => Some(String::from_utf8(path).unwrap()),
    }
}

#[test]
fn progress_counts_each_file_when_it_is_staged_and_when_it_is_swapped() {
    let (desk, (sender, steps)) = (Desk::new(&["a", "gone/b"]), std::sync::mpsc::channel());
    let _ = desk.commit(change, move |_, done, all| sender.send((done, all)).unwrap()).unwrap();
    assert_eq!(Vec::from_iter(steps), [0, 1, 2, 4, 5, 6].map(|done| (done, 6)));
    assert_eq!(desk.tree(), "a=new new/deep/c=new");
    assert_eq!((desk.kept(), desk.told()), (vec!["0=old".into(), "1a=old".into()], "".into()));
}

#[test]
fn going_back_removes_the_folders_that_it_made_and_no_others() {
    let desk = Desk::new(&["a", "gone/b"]);
    fs::create_dir(desk.path("new")).unwrap();
    assert_eq!(overtaker(&desk, |top| save(&top.join("a"), "save")).unwrap(), "a");
    assert_eq!(desk.tree(), "a=save gone/b=old new/");
}

#[test]
fn a_file_that_comes_or_goes_stops_the_change() {
    let desk = Desk::new(&["a", "gone/b"]);
    assert_eq!(
        overtaker(&desk, |top| save(&top.join("new/deep/c"), "save")).unwrap(),
        "new/deep/c"
    );
    assert_eq!(desk.tree(), "a=old gone/b=old new/deep/c=save");
    let desk = Desk::new(&["a", "gone/b"]);
    assert_eq!(overtaker(&desk, |top| fs::remove_file(top.join("a")).unwrap()).unwrap(), "a");
    assert_eq!(desk.tree(), "gone/b=old");
}

#[test]
fn a_folder_that_another_change_removes_is_made_again() {
    let desk = Desk::new(&["a", "gone/b"]);
    assert_eq!(overtaker(&desk, |top| fs::remove_dir_all(top.join("new")).unwrap()), None);
    assert_eq!(desk.tree(), "a=new new/deep/c=new");
}

#[test]
fn an_old_file_whose_folder_has_become_a_file_is_kept() {
    let desk = Desk::new(&["a", "gone/b"]);
    let meddle = |top: &Path| {
        fs::remove_dir(top.join("gone")).unwrap();
        ["gone", "a"].iter().for_each(|name| save(&top.join(name), "save"));
    };
    assert_eq!(overtaker(&desk, meddle).unwrap(), "a");
    assert_eq!(desk.tree(), "a=save gone=save");
    assert!(desk.kept().contains(&"1a=old".into()));
}

#[test]
fn a_change_that_would_bury_a_save_is_not_tried_again() {
    let desk = Desk::new(&["a", "b"]);
    let fill = |draft: &mut Draft<'_>| ["a", "b"].iter().for_each(|name| draft.write(name, "new"));
    let save_both = |top: &Path, done, _| {
        ["a", "b"].iter().filter(|_| done == 4).for_each(|name| save(&top.join(name), "save"));
    };
    assert_eq!(desk.commit(fill, save_both).err().unwrap().kind(), ErrorKind::Conflict);
    assert_eq!((desk.tree(), &*desk.kept()[0]), ("a=old b=save".into(), "0.saved=save"));
}

#[test]
fn a_program_that_still_writes_the_old_file_or_the_new_is_named() {
    let desk = Desk::new(&["a", "b"]);
    let open = |name| fs::File::options().append(true).open(desk.path(name)).unwrap();
    let old = open("a");
    if !disk::has_writer(&fs::File::open(desk.path("a")).unwrap()) {
        return;
    }
    desk.apply(|draft| draft.write("a", "new"));
    assert!(desk.told().contains("still has the old a open"));
    drop(old);

    let folder = desk.crash(1, |draft| ["b", "c"].iter().for_each(|name| draft.write(name, "new")));
    let _new = open("b");
    fs::rename(folder.join("journal"), folder.join("undoing")).unwrap();
    assert_eq!(desk.recover(), [false]);
    assert!(
        desk.told().contains("still has the old b open") && desk.kept().contains(&"0=new".into())
    );
}

#[test]
fn a_new_file_is_staged_in_a_folder_that_shapes_it_and_others_are_not() {
    let desk = Desk::new(&["top/shared/old"]);
    set_mode(&desk.path("top/shared"), 0o2755);
    let folder = desk.crash(0, |draft| {
        for name in ["top/plain", "top/shared/deep/new", "top/shared/old"] {
            draft.write(name, "new");
        }
    });
    let transaction = Transaction::load(&desk.repo, folder).ok().unwrap();
    let places = transaction.record.places.iter().map(|place| (place.beside, place.new_folders));
    assert_eq!(Vec::from_iter(places), [(None, 0), (Some(2), 1), (None, 0)]);
    assert!(desk.tree().contains("/.gitignore=*\\n"));
    assert_eq!((desk.recover(), desk.tree()), (vec![false], "top/shared/old=old".into()));
}

#[test]
fn what_leaves_another_mount_is_copied_with_its_mode() {
    let (home, Ok(memory)) = (Desk::new(&[]), tempfile::tempdir_in("/dev/shm")) else { return };
    save(&memory.path().join(".git"), &format!("gitdir: {}", home.path(".git").display()));
    let desk = Desk::at(memory.path(), &["d/deep/a", "z"]);
    if disk::mount_of(memory.path()).unwrap() == disk::mount_of(home.repo.root()).unwrap() {
        return;
    }
    std::os::unix::fs::symlink("z", desk.path("link")).unwrap();
    set_mode(&desk.path("d/deep/a"), 0o640);
    let fill = |draft: &mut Draft<'_>| {
        ["d/deep/a", "link"].iter().for_each(|name| draft.delete(name));
        draft.write("z", "new");
    };
    desk.crash(0, fill);
    assert_eq!((desk.recover(), desk.kept()), (vec![false], vec![]));
    let folder = desk.crash(1, fill);
    save(&folder.join("0a"), "an earlier try");
    assert!(
        desk.tree().ends_with("d/deep/ link->z z=old"),
        "all is staged at the top of the mount"
    );
    assert_eq!((desk.recover(), desk.tree()), (vec![true], "z=new".into()));
    assert_eq!(desk.kept(), ["0a=old", "1a->z", "2=old"]);
    let kept = entries(&desk.repo.shared.path().join(KEPT)).unwrap();
    assert_eq!(mode(&kept[0].join("0a")), 0o640);
}

#[test]
fn no_folder_is_removed_through_a_symlink_that_is_in_the_way() {
    let desk = Desk::new(&["a", "gone/b"]);
    fs::create_dir_all(desk.path("own/empty")).unwrap();
    let link =
        |top: &Path| std::os::unix::fs::symlink("../../own", top.join("new/deep/c")).unwrap();
    assert_eq!(overtaker(&desk, link).unwrap(), "new/deep/c");
    assert!(desk.path("own/empty").exists());
}
