//! The same through the library.

use std::sync::{Arc, Mutex};

use interlock::{Action, ApplyOptions, Checkout, ErrorKind, Options, SyncOptions};

use super::*;

#[test]
fn apply_plan_and_restore() {
    isolated(|repo| {
        let (checkout, steps) = (Checkout::at(&repo.path), Arc::new(Mutex::new(Vec::new())));
        let seen = Arc::clone(&steps);
        let options = ApplyOptions::new()
            .key("K")
            .progress(move |done, total| seen.lock().unwrap().push((done, total)));
        let patch = change("a.txt", "one", "two");
        let receipt = checkout.apply(patch.as_bytes(), options.clone()).unwrap();
        assert_eq!((receipt.files[0].action, receipt.repeated), (Action::Modified, false));
        assert!(checkout.apply(patch.as_bytes(), options).unwrap().repeated);
        assert_eq!(*steps.lock().unwrap(), [(0, 2), (2, 2)]);

        let plan =
            checkout.plan(change("a.txt", "two", "three").as_bytes(), ApplyOptions::new()).unwrap();
        assert_eq!(checkout.apply_plan(&plan.id, ApplyOptions::new()).unwrap().files, plan.files);
        let copy = checkout
            .kept()
            .unwrap()
            .into_iter()
            .find(|copy| copy.id.starts_with(&receipt.id))
            .unwrap();
        assert!(checkout.kept_diff(&copy.id).unwrap().ends_with(b"-three\n+one\n"));
        checkout.restore_kept(&copy.id, ApplyOptions::new().durable(false)).unwrap();
        assert!(repo.read("a.txt") == "one\n" && checkout.recover().unwrap().is_empty());
    });
}

#[test]
fn a_section_lends_its_paths_and_waiting_for_ones_own_is_a_deadlock() {
    isolated(|repo| {
        let (checkout, patch) = (Checkout::at(&repo.path), change("a.txt", "one", "two"));
        let edit = checkout.edit_with(Options::new().path("a.txt")).unwrap();
        assert_eq!(
            checkout.apply(patch.as_bytes(), ApplyOptions::new()).unwrap_err().kind(),
            ErrorKind::Deadlock
        );
        edit.apply(patch.as_bytes(), ApplyOptions::new()).unwrap();
        drop(edit);
        checkout
            .bulk()
            .unwrap()
            .apply(change("a.txt", "two", "three").as_bytes(), ApplyOptions::new())
            .unwrap();
        assert_eq!(repo.read("a.txt"), "three\n");
    });
}

#[test]
fn threads_lose_no_edit() {
    isolated(|repo| {
        let checkout = Checkout::at(&repo.path);
        let append = |line: String| {
            let patch =
                format!("*** Begin Patch\n*** Update File: a.txt\n@@\n+{line}\n*** End Patch\n");
            checkout.apply(patch.as_bytes(), ApplyOptions::new().durable(false)).unwrap();
        };
        std::thread::scope(|scope| {
            for thread in 0..8 {
                scope.spawn(move || (0..10).for_each(|turn| append(format!("{thread}.{turn}"))));
            }
        });
        assert_eq!(repo.read("a.txt").lines().count(), 81);
    });
}

#[test]
fn sync_reports_conflicts_without_failing() {
    isolated(|repo| {
        let checkout = Checkout::at(&repo.path);
        repo.home().write("copy/a.txt", "other\n");
        let report = checkout.sync("paper", "../copy", SyncOptions::new()).unwrap();
        assert_eq!(report.conflicts, [std::path::Path::new("a.txt")]);
        let report = checkout.sync("paper", "../copy", SyncOptions::new().theirs("a.txt")).unwrap();
        assert!(report.conflicts.is_empty() && repo.read("a.txt") == "other\n");
    });
}
