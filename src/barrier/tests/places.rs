//! Folders that change under a request, and what the barrier keeps in the state.

use super::super::path_list::has_list;
use super::super::{Epoch, sweep_path_lists};
use super::*;

fn skipping(mut request: Request) -> Request {
    request.options = request.options.skip_missing(true);
    request
}

#[test]
fn a_checkout_that_is_replaced_before_the_entry_refusal_even_without_a_wait() {
    let outer = Checkout::new();
    let repo = outer.init("inner");
    let mut plain = repo.ask(Edit).arrives();
    let mut below =
        skipping(Request { path: repo.top.join("not/yet"), ..repo.ask(Edit) }).arrives();
    fs::rename(&repo.top, outer.top.join("old")).unwrap();
    outer.init("inner");
    for admission in [&mut plain, &mut below] {
        assert!(admission.failure().to_string().ends_with("now is another checkout"));
    }
}

#[test]
fn a_checkout_that_appears_during_the_wait_is_noticed() {
    let repo = Checkout::new();
    let holder = repo.ask(Deep).enters();
    let mut waiter = Request { path: repo.top.join("sub"), ..repo.ask(Edit) }.waits();
    repo.init("sub");
    drop(holder);
    assert_eq!(waiter.failure().kind(), ErrorKind::Lookup);
}

#[test]
fn a_checkout_that_is_gone_is_entered_only_on_request() {
    let repo = Checkout::new();
    let (mut plain, mut skips) = (repo.ask(Edit).arrives(), skipping(repo.ask(Edit)).arrives());
    fs::remove_dir_all(&repo.top).unwrap();
    assert!(plain.failure().to_string().ends_with("is gone"));
    assert!(skips.gets_in() && skips.chain.is_none());
}

#[test]
fn a_list_of_paths_goes_with_its_party_or_with_the_next_sweep() {
    let repo = Checkout::new();
    let (holder, waiter) = (repo.ask_for("a").enters(), repo.ask_for("a").waits());
    let (folder, tag) = (repo.state().path().join("paths"), holder.party.id.tag());
    fs::write(folder.join("dead"), "").unwrap();
    sweep_path_lists(&repo.state());
    assert!(has_list(&folder, tag) && has_list(&folder, waiter.party.id.tag()));
    drop((holder, waiter));
    assert!(!has_list(&folder, tag));
    assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
}

fn epoch_record(starts: u64, nonce: u64, check: u64) -> Vec<u8> {
    let words = [starts, nonce, check.wrapping_mul(0x9e37_79b9_7f4a_7c15)];
    [b"interlock-epoch\x01".to_vec(), words.map(u64::to_le_bytes).concat()].concat()
}

#[test]
fn an_epoch_record_counts_only_if_it_is_whole_and_possible() {
    let repo = Checkout::new();
    let number = |record: Vec<u8>| {
        fs::write(repo.state().create_folder("").unwrap().join("epoch"), record).unwrap();
        Epoch::read(&repo.chain()).unwrap().number()
    };
    fs::create_dir(repo.state().path()).unwrap();
    assert_eq!(number(epoch_record(3, 5 << 32, 6)), 6);
    assert_eq!(number(epoch_record(3, 5 << 32, 7)), 0);
    assert_eq!(number(epoch_record(1 << 58, 0, 1 << 58)), 0);
}

#[test]
fn an_epoch_record_that_is_lost_changes_the_token() {
    let repo = Checkout::new();
    let token = || Epoch::read(&repo.chain()).unwrap().token().to_owned();
    let (before, record) = (token(), repo.state().path().join("epoch"));
    assert_eq!(token(), before);
    fs::remove_file(&record).unwrap();
    assert_ne!(token(), before);
    fs::remove_file(&record).unwrap();
    std::os::unix::fs::symlink("epoch", &record).unwrap();
    assert_eq!(Epoch::read(&repo.chain()).unwrap_err().kind(), ErrorKind::Io);
}

#[test]
fn a_token_has_exactly_32_hexadecimal_digits() {
    let is_token = |text: String| Epoch::check_form(&text).is_ok();
    assert_eq!(
        ["a".repeat(32), "a".repeat(31), "x".repeat(32)].map(is_token),
        [true, false, false]
    );
}
