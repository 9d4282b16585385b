use super::*;

const ANN: Owner<'_> = Owner::Named("ann");
const BOB: Owner<'_> = Owner::Named("bob");

/// Texts are written with one letter a line.
fn view(
    first: &str,
    steps: &[(Owner<'static>, &str)],
    chosen: &[Owner<'static>],
) -> Result<String, String> {
    let spell = |text: &str| text.bytes().flat_map(|letter| [letter, b'\n']).collect::<Vec<u8>>();
    let (first, texts): (_, Vec<_>) =
        (spell(first), steps.iter().map(|step| spell(step.1)).collect());
    let steps: Vec<_> = steps.iter().zip(&texts).map(|(step, text)| (step.0, &text[..])).collect();
    match Attributed::new(&first, &steps).with_only(|owner| chosen.contains(&owner)) {
        Ok(text) => Ok(String::from_utf8(text).unwrap().replace('\n', "")),
        Err(owner) => Err(format!("{owner:?}")),
    }
}

#[track_caller]
fn parts(first: &str, steps: &[(Owner<'static>, &str)], anns: &str, bobs: &str) {
    assert_eq!(
        [ANN, BOB].map(|owner| view(first, steps, &[owner])),
        [Ok(anns.into()), Ok(bobs.into())]
    );
}

#[test]
fn separate_and_neighbouring_changes_come_apart() {
    parts("abcde", &[(ANN, "Abcde"), (BOB, "AbcdE")], "Abcde", "abcdE");
    parts("abc", &[(ANN, "Abc"), (BOB, "ABc")], "Abc", "aBc");
    parts("abc", &[(BOB, "aBc"), (ANN, "ABC")], "AbC", "aBc");
    parts("a", &[(ANN, "aX"), (BOB, "aXY"), (ANN, "aXYZ")], "aXZ", "aY");
    parts("abcd", &[(ANN, "acd"), (BOB, "ad")], "acd", "abd");
    parts("", &[(ANN, "X"), (BOB, "XY")], "X", "Y");
}

#[test]
fn unrecorded_changes_are_nobodys_unless_they_rewrite_an_actors_lines() {
    parts("abc", &[(Owner::Nobody, "Ubc"), (ANN, "UXc"), (Owner::Nobody, "UXcV")], "aXc", "abc");
    parts("abc", &[(ANN, "aXc"), (Owner::Nobody, "aYZc")], "aYZc", "abc");
}

#[test]
fn a_change_of_anothers_uncommitted_line_has_to_come_second() {
    let steps = [(ANN, "aXYc"), (BOB, "aXZc")];
    assert_eq!(view("abc", &steps, &[ANN]), Ok("aXYc".into()));
    assert_eq!(view("abc", &steps, &[BOB]), Err(format!("{ANN:?}")));
    let after_anns_commit = [(Owner::Nobody, "abc"), steps[0], steps[1]];
    parts("aXYc", &after_anns_commit, "aXYc", "aXZc");
}

#[test]
fn what_has_been_committed_is_not_committed_again() {
    parts("Abc", &[(Owner::Nobody, "abc"), (ANN, "Abc"), (BOB, "ABc")], "Abc", "ABc");
    parts("Abc", &[(Owner::Nobody, "abc"), (ANN, "Abc"), (BOB, "ABc"), (ANN, "XBc")], "Xbc", "ABc");
}

/// Each actor changes its own lines, and they commit in any order, also between changes.
#[test]
fn every_actor_commits_exactly_its_own_changes() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..500 {
        let mut letters = ('A'..='Z').chain('i'..='z');
        let mut slots: Vec<String> = "abcdefgh".chars().map(String::from).collect();
        let (mut committed, mut steps) = (slots.clone(), vec![(Owner::Nobody, slots.concat())]);
        for _ in 0..10 {
            let slot = random.usize(..slots.len());
            let owner = [ANN, BOB][slot % 2];
            if !slots[slot].is_empty() {
                slots[slot] = letters.by_ref().take(random.usize(..3)).collect();
                steps.push((owner, slots.concat()));
            }
            if random.u8(..3) == 0 {
                let head = committed.concat();
                (slot % 2..slots.len())
                    .step_by(2)
                    .for_each(|own| committed[own] = slots[own].clone());
                let steps: Vec<_> =
                    steps.iter().map(|(owner, text)| (*owner, text.as_str())).collect();
                assert_eq!(
                    view(&head, &steps, &[owner]),
                    Ok(committed.concat()),
                    "{head} {steps:?} {owner:?}"
                );
                assert_eq!(view(&head, &steps, &[ANN, BOB, Owner::Nobody]), Ok(slots.concat()));
            }
        }
    }
}
