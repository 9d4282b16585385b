//! What a draft reads, holds and refuses.

use super::*;

#[test]
fn a_new_file_takes_the_mode_of_the_old_with_execution_for_its_readers() {
    let (desk, umask) = (Desk::new(&["a"]), disk::umask());
    let mode_after = |name: &str, executable| {
        let permissions = Permissions::Inherited { kind: Kind::File { executable }, origin: None };
        desk.draft(|mut draft| draft.put(name.as_bytes(), &b""[..], 0, permissions).unwrap().mode)
    };
    for (old, executable, new) in [
        (0o640, true, 0o750),
        (0o604, true, 0o705),
        (0o654, true, 0o755),
        (0o744, true, 0o744),
        (0o751, false, 0o640),
        (0o740, false, 0o640),
        (0o654, false, 0o654),
    ] {
        set_mode(&desk.path("a"), old);
        assert_eq!(mode_after("a", executable), 0o100_000 | new, "{old:o}");
    }
    std::os::unix::fs::symlink("a", desk.path("link")).unwrap();
    assert_eq!(mode_after("link", false), 0o100_666 & !umask);
    assert_eq!(mode_after("new", true), 0o100_777 & !umask);
}

#[test]
fn content_is_read_back_from_wherever_the_spool_has_it() {
    let desk = Desk::new(&[]);
    let large = (0..=250).collect::<Vec<u8>>().repeat(2400);
    let files = [("first", &b"one"[..]), ("large", &large), ("next", b"two"), ("last", b"three")];
    desk.apply(|draft| {
        for (name, content) in files {
            draft.put(name.as_bytes(), content, 100_000, PLAIN).unwrap();
        }
        let written = draft.spool.folder.join("draft").metadata().unwrap().len();
        assert!((1..large.len() as u64).contains(&written), "part of it is still in memory");
        for (name, content) in files {
            assert!(draft.current(name.as_bytes()).unwrap().unwrap().bytes == content, "{name}");
        }
    });
    for (name, content) in files {
        assert!(fs::read(desk.path(name)).unwrap() == content, "{name}");
    }
}

#[test]
fn a_draft_lists_only_what_changes_and_leaves_nothing_when_dropped() {
    let desk = Desk::new(&["same", "read", "gone"]);
    desk.draft(|mut draft| {
        draft.write("same", "old");
        draft.write("new", "");
        draft.delete("gone");
        draft.original(b"read").unwrap();
        assert_eq!(draft.last_read(), Some(&b"read"[..]));
        assert_eq!(Vec::from_iter(draft.changed_paths()), [&b"new"[..], b"gone"]);
        let paths = draft.check().unwrap().into_iter().map(|change| change.path);
        assert_eq!(Vec::from_iter(paths), [&b"gone"[..], b"new"]);
    });
    assert_eq!(listing(&desk.repo.own.path().join(APPLYING), ""), [""; 0]);
}

#[test]
fn a_file_that_differs_between_two_readings_overtakes_the_draft() {
    let desk = Desk::new(&["a"]);
    let fill = |draft: &mut Draft<'_>| {
        draft.original(b"a").unwrap();
        save(&desk.path("a"), "save");
        draft.original(b"a").unwrap();
        draft.write("b", "from a");
    };
    assert!(matches!(desk.commit(fill, |_, _, _| {}), Ok(Commit::Raced(path)) if path == b"a"));
    assert_eq!(desk.tree(), "a=save");
}

#[test]
fn a_name_or_path_is_refused_just_past_the_disks_limit() {
    let desk = Desk::new(&[]);
    let refusal = |path: String| {
        let checked = desk.draft(|mut draft| {
            draft.put(path.as_bytes(), &b""[..], 0, PLAIN).and_then(|_| draft.check())
        });
        checked.err().map(|error| error.kind())
    };
    let whole = |length: usize| {
        let below = length - desk.repo.root().as_os_str().len() - 1;
        format!("{}/", "d".repeat(99)).repeat(50)[..below - 1].to_owned() + "f"
    };
    let fits = [format!("new/{}", "n".repeat(255)), whole(4095)];
    assert_eq!(fits.map(refusal), [None; 2]);
    let too_long = ["n".repeat(256), format!("new/{}", "n".repeat(256)), whole(4096), whole(4200)];
    assert_eq!(too_long.map(refusal), [Some(ErrorKind::Invalid); 4]);
}

#[test]
fn a_file_may_replace_a_folder_only_if_the_change_empties_that() {
    let desk = Desk::new(&["d/a", "d/deep/b"]);
    fs::create_dir_all(desk.path("d/empty/too")).unwrap();
    let fill = |draft: &mut Draft<'_>| {
        draft.delete("d/a");
        draft.write("d", "new");
    };
    let refusal = desk.commit(fill, |_, _, _| {}).err().unwrap();
    assert!(refusal.to_string().starts_with("d is a folder that holds files"));
    desk.apply(|draft| {
        fill(draft);
        draft.delete("d/deep/b");
    });
    assert_eq!(desk.tree(), "d=new");
}

#[test]
fn nothing_is_written_below_a_file_or_behind_a_symlink() {
    let desk = Desk::new(&["a", "d/a"]);
    std::os::unix::fs::symlink("d", desk.path("link")).unwrap();
    for (path, kind) in [("a/deep/new", ErrorKind::Conflict), ("link/a", ErrorKind::Invalid)] {
        let refusal = desk.commit(|draft| draft.write(path, "new"), |_, _, _| {}).err().unwrap();
        assert_eq!(refusal.kind(), kind);
    }
    assert!(desk.draft(|mut draft| draft.version(b"link/a").unwrap().is_none()));
}

/// The symlink `D` stands in for a disk that ignores letter case.
#[test]
fn a_file_that_was_removed_in_another_spelling_is_gone() {
    let desk = Desk::new(&["d/a", "d/b", "d/B", "d/c"]);
    std::os::unix::fs::symlink("d", desk.path("D")).unwrap();
    fs::hard_link(desk.path("d/c"), desk.path("d/C")).unwrap();
    let is_found = |(removed, read): (&str, &str)| {
        desk.draft(|mut draft| {
            draft.delete(removed);
            draft.delete("unrelated");
            draft.original(read.as_bytes()).unwrap().is_some()
        })
    };
    assert!(!is_found(("D/a", "d/a")));
    assert_eq!([("d/a", "d/a"), ("d/B", "d/b"), ("d/C", "d/c")].map(is_found), [true; 3]);
}

#[test]
fn a_draft_becomes_the_operation_of_its_id_and_marks_its_offers() {
    let (desk, mut id) = (Desk::new(&[]), None);
    let fill = |draft: &mut Draft<'_>| {
        id = Some(draft.id());
        draft
            .offer(b"a", &crate::repo::version::Version::of(0o100_600, b"offer"), b"offer")
            .unwrap();
    };
    let Ok(Commit::Done(operation)) = desk.commit(fill, |_, _, _| {}) else { panic!() };
    assert_eq!((Some(operation.id), desk.kept()), (id, vec!["0.saved=offer".into()]));
}

#[test]
fn only_a_file_of_more_than_four_mebibytes_stays_on_the_disk() {
    let desk = Desk::new(&[]);
    let is_large = |length| {
        fs::File::create(desk.path("a")).unwrap().set_len(length).unwrap();
        let opened = desk.draft(|mut draft| draft.open(b"a").unwrap());
        matches!(opened, crate::apply::splice::Opened::Large(_))
    };
    assert_eq!([1, 4 << 20, (4 << 20) + 1].map(is_large), [false, false, true]);
}

#[test]
fn a_folder_that_goes_after_the_reading_overtakes_the_draft_and_a_loop_fails_it() {
    let desk = Desk::new(&[]);
    let commit = |becomes_a_loop: bool| {
        fs::create_dir_all(desk.path("d/deep")).unwrap();
        let fill = |draft: &mut Draft<'_>| {
            draft.write("d/deep/a", "new");
            fs::remove_dir_all(desk.path("d")).unwrap();
            if becomes_a_loop {
                std::os::unix::fs::symlink("d", desk.path("d")).unwrap();
            }
        };
        desk.commit(fill, |_, _, _| {})
    };
    assert!(matches!(commit(false), Ok(Commit::Raced(_))));
    assert!(commit(true).is_err());
}
