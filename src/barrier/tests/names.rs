//! What others read about a party.

use super::super::flag::Tag;
use super::super::names::{NameSlots, NameTable};
use super::*;

fn words(chain: &Chain, tag: u64) -> Option<[String; 2]> {
    let name = NameTable::read(chain).name(Tag(tag))?;
    Some([name.actor, name.label].map(Option::unwrap_or_default))
}

#[test]
fn each_party_has_its_own_slot_until_it_leaves() {
    let repo = Checkout::new();
    let chain = repo.chain();
    let ann = NameSlots::publish(&chain, Tag(1), Some("ann"), None);
    let _unnamed = NameSlots::publish(&chain, Tag(2), None, Some("a secret"));
    let _long = NameSlots::publish(&chain, Tag(3), Some(&"a".repeat(600)), Some("label"));
    assert_eq!(words(&chain, 1).unwrap(), ["ann", ""]);
    assert_eq!(words(&chain, 2).unwrap(), ["", "a secret"]);
    assert_eq!(words(&chain, 3).unwrap(), ["a".repeat(128), "label".into()]);
    assert_eq!(ann.descriptors().count(), 1);
    drop(ann);
    assert_eq!(words(&chain, 1), None);
}

#[test]
fn a_torn_slot_of_an_outer_checkout_hides_no_name_of_an_inner_one() {
    let outer = Checkout::new();
    let chain = outer.init("inner").chain();
    let _ann = NameSlots::publish(&chain, Tag(1), Some("ann"), None);
    fs::write(outer.state().path().join("names"), [0; 700]).unwrap();
    assert_eq!(words(&chain, 1).unwrap(), ["ann", ""]);
}

#[test]
fn a_slot_is_owned_by_a_lock_on_its_first_byte() {
    let repo = Checkout::new();
    let _first = NameSlots::publish(&repo.chain(), Tag(1), Some("ann"), None);
    let file = repo.state().open_private("names").unwrap();
    assert_eq!(crate::sys::range_lock::find(file, 0..4096).unwrap(), Some(0..1));
}
