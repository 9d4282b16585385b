//! What a section tells the layers above.

use super::super::{Guard, Refusal, Section};
use super::*;

#[test]
fn a_section_knows_its_label_its_ancestors_and_whether_it_waited() {
    let repo = Checkout::new();
    let holder = repo.ask(Deep).enters();
    let mut request = repo.ask(Edit).within(&holder);
    request.options = request.options.label("tidy");
    let (member, mut waiter) = (Section::new(request.enters()), repo.ask(Edit).waits());
    assert_eq!((member.label(), member.had_to_wait()), ("tidy", false));
    assert!(member.descends_from(holder.party.id.0) && !member.descends_from(waiter.party.id.0));
    drop(holder);
    assert!(waiter.gets_in() && Section::new(waiter).had_to_wait());
}

#[test]
fn a_change_reaches_only_the_nested_checkouts_that_it_holds_whole() {
    let repo = Checkout::new();
    let [whole, shallow, other] = ["whole", "shallow", "other"].map(|name| repo.init(name).top);
    let section = Section::new(repo.ask(Bulk).and(&whole, Deep).and(&shallow, Bulk).enters());
    let reached = [whole.join("below"), shallow, other].map(|inner| section.reaches(&inner));
    assert_eq!(reached, [true, false, false]);
}

#[test]
fn a_section_of_a_checkout_that_is_gone_can_be_nested() {
    let repo = Checkout::new();
    fs::remove_dir_all(&repo.top).unwrap();
    let mut request = repo.ask(Deep);
    request.options = request.options.skip_missing(true);
    assert!(Guard::enter(request).unwrap().bulk().unwrap().chain().is_empty());
}

#[test]
fn a_thread_still_owns_one_section_when_it_has_left_another() {
    let repo = Checkout::new();
    let at_once = || Request { options: Options::new().wait(Duration::ZERO), ..repo.ask(Deep) };
    let first = Guard::enter(repo.ask(Edit)).unwrap();
    drop(Guard::enter(repo.ask(Edit)).unwrap());
    assert_eq!(Guard::enter(at_once()).unwrap_err().kind(), ErrorKind::Deadlock);
    let _detached = first.detach();
    assert_eq!(Guard::enter(at_once()).unwrap_err().kind(), ErrorKind::Timeout);
}

#[test]
fn an_edit_that_is_derived_from_a_request_takes_only_its_own_paths() {
    let repo = Checkout::new();
    let mut request = repo.ask(Edit).with_level(Deep).and(&repo.top.join(".git"), Index);
    request.options = request.options.path("named");
    assert_eq!(request.level, Some(Deep));
    let edit = request.edit_of([b"own".to_vec()]).enters();
    assert_eq!((edit.request.level, edit.request.extras.len()), (Some(Edit), 0));
    assert_eq!(edit.request.paths.as_deref(), Some(&[b"own".to_vec()][..]));
}

#[test]
fn a_section_is_debugged_without_the_stores_password() {
    let store = Some("postgres://u:hunter2@h".into());
    let caller = Caller { actor: Some("ann".into()), store, ..Caller::default() }.into();
    let repo = Checkout { caller, ..Checkout::new() };
    let shown = format!("{:?}", Section::new(repo.ask(Edit).enters()));
    assert!(shown.contains("RunOnDrop(..)") && shown.contains("Caller { actor: Some(\"ann\")"));
    assert!(!shown.contains("hunter2"));
}

#[test]
fn a_refusal_displays_its_reason() {
    assert_eq!(Refusal::new("half done", "Finish it.").to_string(), "half done");
}
