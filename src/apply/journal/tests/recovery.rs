//! What recovery makes of each state that a crash, a power cut and a stranger can leave.

use super::*;

/// Each line of `cases` is about the file `a`, which is changed together with `z`.
///
/// Its words are: the record's name; what `a`, its slot and its aside hold; whether `z` is still
/// waiting, has been swapped or has then been saved; and after the arrow, whether the change is in
/// place, what `a` holds, and its kept copies. `-` is no file, `0` an empty one, `/` a folder, and
/// `=` a second link to `a`.
fn check(before: &[&str], change: fn(&mut Draft<'_>), cases: &str) {
    for case in cases.lines().map(str::trim) {
        let words: Vec<&str> = case.split_whitespace().collect();
        let [phase, file, slot, aside, z, "->", outcome, after, kept @ ..] = &words[..] else {
            panic!("{case}");
        };
        let desk = Desk::new(&[before, &["z"]].concat());
        let folder = desk.crash(0, |draft| {
            change(draft);
            draft.write("z", "new");
        });
        fs::rename(folder.join("journal"), folder.join(phase)).unwrap();
        let places = [desk.path("a"), folder.join("0"), folder.join("0a")];
        for (path, content) in places.iter().zip([file, slot, aside]) {
            let _ = fs::remove_file(path);
            match *content {
                "-" => {}
                "/" => fs::create_dir(path).unwrap(),
                "=" => fs::hard_link(&places[0], path).unwrap(),
                content => save(path, content.trim_start_matches('0')),
            }
        }
        if *z != "waiting" {
            save(&folder.join("1"), "old");
            save(&desk.path("z"), if *z == "saved" { "save" } else { "new" });
        }

        let is_applied = *outcome == "applied";
        assert_eq!(desk.recover(), [is_applied], "{case}");
        let a = format!("a={} ", after.trim_start_matches('0'));
        let z = [["old", "new"][usize::from(is_applied)], "save"][usize::from(*z == "saved")];
        assert_eq!(desk.tree(), format!("{}z={z}", if *after == "-" { "" } else { &a }), "{case}");
        let mut copies = desk.kept();
        assert_eq!(copies.pop_if(|copy| copy == "1=old").is_some(), is_applied, "{case}");
        assert_eq!(copies, kept, "{case}");
        assert_eq!(desk.told().contains("someone else saved a"), case.contains(".saved"), "{case}");
        let leftovers = [APPLYING, KEPT].map(|name| entries(&desk.repo.own.path().join(name)));
        let expected = [0, usize::from(is_applied || !kept.is_empty())];
        assert_eq!(leftovers.map(|folders| folders.unwrap().len()), expected, "{case}");
    }
}

#[test]
fn a_changed_file_on_its_way_in() {
    check(
        &["a"],
        |draft| draft.write("a", "new"),
        "journal old  new  -   waiting -> undone  old
         journal new  old  -   waiting -> applied new  0=old
         journal old  new  -   swapped -> applied new  0=old
         journal new  old  -   swapped -> applied new  0=old
         journal save new  -   swapped -> undone  save
         journal -    new  -   swapped -> undone  -
         journal save old  -   waiting -> applied save 0=old
         journal save new  -   saved   -> applied new  0.saved=save
         journal new  save -   waiting -> applied new  0.saved=save
         journal -    new  old waiting -> applied new  0a=old
         journal save new  old waiting -> applied new  0.saved=save 0a=old
         journal new  =    old waiting -> applied new  0a=old
         done    new  save -   swapped -> applied new  0.saved=save",
    );
}

#[test]
fn a_changed_file_on_its_way_back() {
    check(
        &["a"],
        |draft| draft.write("a", "new"),
        "undoing new  old  -   swapped -> undone old
         undoing save old  -   waiting -> undone old  0.saved=save
         undoing new  save -   waiting -> undone save
         undoing new  0    -   waiting -> undone 0
         undoing last save -   waiting -> undone last 0.saved=save
         undoing -    old  -   waiting -> undone old
         undoing save -    -   waiting -> undone save
         undoing new  -    old waiting -> undone old
         undoing save -    old waiting -> undone old  0.saved=save
         undoing /    -    old waiting -> undone old
         undoing -    new  old waiting -> undone old
         undoing save new  old waiting -> undone save 0a=old
         undoing old  new  =   waiting -> undone old
         undoing new  =    old waiting -> undone old
         undoing last 0    -   waiting -> undone last 0.saved=
         undone  old  new  -   waiting -> undone old",
    );
}

#[test]
fn a_changed_file_whose_draft_met_a_power_cut() {
    check(
        &["a"],
        |draft| draft.write("a", "new"),
        "draft old  -    -   waiting -> undone old
         draft old  0    -   waiting -> undone old
         draft new  old  -   swapped -> undone old
         draft new  0    -   waiting -> undone new
         draft new  save -   waiting -> undone save
         draft last save -   waiting -> undone last 0.saved=save
         draft save -    old waiting -> undone save 0a=old",
    );
}

#[test]
fn an_added_file() {
    check(
        &[],
        |draft| draft.write("a", "new"),
        "journal -    new - swapped -> applied new
         journal /    new - swapped -> applied new
         journal save new - swapped -> undone  save
         journal new  -   - waiting -> applied new
         journal new  =   - waiting -> applied new
         undoing new  -   - waiting -> undone  -
         undoing save -   - waiting -> undone  -    0.saved=save
         draft   save -   - waiting -> undone  save
         draft   new  -   - waiting -> undone  -",
    );
}

#[test]
fn a_deleted_file() {
    check(
        &["a"],
        |draft| draft.delete("a"),
        "journal old  - -   waiting -> undone  old
         journal old  - -   swapped -> applied -    0a=old
         journal -    - old waiting -> applied -    0a=old
         journal -    - -   waiting -> applied -
         journal save - -   swapped -> undone  save
         journal save - old waiting -> applied save 0a=old
         undoing -    - old waiting -> undone  old",
    );
}

#[test]
fn a_change_of_mode_alone_is_told_from_its_old_file() {
    for (swaps, expected) in [(0, 0o600), (1, 0o700)] {
        let desk = Desk::new(&["a", "b"]);
        let names = ["a", "b"].map(|name| desk.path(name));
        names.iter().for_each(|name| set_mode(name, 0o600));
        let executable = Permissions::Exactly(0o100_700);
        desk.crash(swaps, |draft| {
            for name in [b"a", b"b"] {
                draft.put(name, &b"old"[..], 0, executable).unwrap();
            }
        });
        assert_eq!(desk.recover(), [swaps == 1]);
        assert_eq!(names.map(|name| mode(&name)), [expected; 2]);
    }
}

#[test]
fn a_file_whose_mode_a_stranger_changed_is_still_the_new_one() {
    let desk = Desk::new(&["a", "b"]);
    let folder = desk.crash(1, |draft| ["a", "b"].iter().for_each(|name| draft.write(name, "new")));
    set_mode(&folder.join("1"), 0o700);
    assert_eq!((desk.recover(), desk.tree()), (vec![true], "a=new b=new".into()));
}

#[test]
fn effects_and_offers_happen_exactly_if_the_change_does() {
    for swaps in [0, 1] {
        let desk = Desk::new(&["a", "b"]);
        let [installed, removed] =
            ["new", "old"].map(|name| desk.repo.own.path().join("in").join(name));
        save(&removed, "");
        desk.crash(swaps, |draft| {
            ["a", "b"].iter().for_each(|name| draft.write(name, "new"));
            draft.also(Effect::Install("in/new".into()), b"effect".to_vec());
            draft.also(Effect::Remove("in/old".into()), Vec::new());
            draft.also(Effect::Remove("in/absent".into()), Vec::new());
            let version = crate::repo::version::Version::of(0o100_600, b"offer");
            draft.offer(b"c", &version, b"offer").unwrap();
        });
        let is_applied = desk.recover() == [true];
        assert_eq!((is_applied, !removed.exists()), (swaps == 1, swaps == 1));
        assert_eq!(fs::read(installed).ok(), is_applied.then(|| b"effect".to_vec()));
        assert_eq!(desk.kept().last().map(String::as_str), is_applied.then_some("2.saved=offer"));
    }
}

#[test]
fn recovery_makes_new_folders_unless_their_file_has_already_moved() {
    let fill = |draft: &mut Draft<'_>| {
        ["a/new", "b/deep/new", "c/new"].iter().for_each(|name| draft.write(name, "new"));
    };
    let desk = Desk::new(&[]);
    desk.crash(1, fill);
    ["a", "b"].iter().for_each(|name| fs::remove_dir_all(desk.path(name)).unwrap());
    assert_eq!((desk.recover(), desk.tree()), (vec![true], "b/deep/new=new c/new=new".into()));
}

#[test]
fn recovery_makes_no_folder_through_a_symlink() {
    let desk = Desk::new(&["a"]);
    desk.crash(1, |draft| ["a", "d/deep/new"].iter().for_each(|name| draft.write(name, "new")));
    fs::remove_dir_all(desk.path("d")).unwrap();
    fs::create_dir(desk.path("elsewhere")).unwrap();
    std::os::unix::fs::symlink("elsewhere", desk.path("d")).unwrap();
    assert_eq!(
        (desk.recover(), desk.tree()),
        (vec![false], "a=old d->elsewhere elsewhere/".into())
    );
}

#[test]
fn a_bulk_change_settles_the_nested_checkouts_that_it_reaches_and_no_others() {
    let outer = Desk::new(&[]);
    let (inner, apart) = (Desk::at(&outer.path("inner"), &["a", "b"]), Desk::new(&["a", "b"]));
    for desk in [&inner, &apart] {
        desk.crash(1, |draft| ["a", "b"].iter().for_each(|name| draft.write(name, "new")));
    }
    let applying = outer.repo.own.path().join(APPLYING);
    std::os::unix::fs::symlink(apart.repo.root(), applying.join("apart")).unwrap();
    let settle = |level| {
        recover::before_bulk(&Guard::enter(outer.request.clone().with_level(level)).unwrap())
            .unwrap();
        [inner.tree(), apart.tree()]
    };
    assert_eq!(settle(Level::Bulk), ["a=new b=old", "a=new b=old"]);
    assert_eq!(settle(Level::Deep), ["a=new b=new", "a=new b=old"]);
    inner.apply(|draft| draft.delete("a"));
    assert_eq!(listing(&applying, ""), [""; 0]);
}

#[test]
fn a_save_over_a_file_that_was_staged_in_the_tree_is_kept() {
    let desk = Desk::new(&["d/own"]);
    set_mode(&desk.path("d"), 0o2755);
    let folder =
        desk.crash(1, |draft| ["d/a", "z"].iter().for_each(|name| draft.write(name, "new")));
    save(&desk.path("d/a"), "save");
    fs::rename(folder.join("journal"), folder.join("undoing")).unwrap();
    assert_eq!((desk.recover(), desk.tree()), (vec![false], "d/own=old".into()));
    assert_eq!(desk.kept(), ["0.saved=save"]);
}

#[test]
fn emptied_folders_go_even_if_the_innermost_has_gone_already() {
    let desk = Desk::new(&["d/deep/a", "z"]);
    desk.crash(1, |draft| ["d/deep/a", "z"].iter().for_each(|name| draft.delete(name)));
    fs::remove_dir(desk.path("d/deep")).unwrap();
    assert_eq!((desk.recover(), desk.tree()), (vec![true], String::new()));
}
